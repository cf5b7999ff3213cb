"""A classifier's state: the costly part of its fit, as named arrays for a model file.

`export_state()` returns it, and `fit(X, y, state=state)` on the same rows repeats only the cheap
part. The names are part of the file format, so they do not follow a renamed attribute.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray, IndexArray

type State = Mapping[str, ArrayLike]
type Shape = tuple[int | None, ...]  # None stands for any length

MAX_FLOAT = np.finfo(float).max


def read_array(state: State, name: str, shape: Shape, kinds: str) -> NDArray[Any]:
    """Return the array `name`, if it has this shape and one of these NumPy dtype kinds."""
    if name not in state:
        raise InputError(f"The array {name!r} is absent.")
    array = np.asarray(state[name])
    has_shape = array.ndim == len(shape) and all(
        expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
    )
    if not has_shape or array.dtype.kind not in kinds:
        raise InputError(
            f"The array {name!r} has shape {array.shape} and dtype {array.dtype}: expected shape "
            f"{shape} and a dtype of kind {kinds!r}."
        )
    return array


def read_floats(
    state: State, name: str, shape: Shape, low: float = -MAX_FLOAT, high: float = MAX_FLOAT
) -> FloatArray:
    """Return an array of floats from `low` to `high`, which by default means finite."""
    return _check_range(name, read_array(state, name, shape, "fiu").astype(float), low, high)


def read_number(state: State, name: str, low: float = -MAX_FLOAT, high: float = MAX_FLOAT) -> float:
    """Return one float from `low` to `high`."""
    return float(read_floats(state, name, (), low, high))


def read_indices(state: State, name: str, shape: Shape, count: int) -> IndexArray:
    """Return an array of indices into a sequence of `count` items."""
    return _check_range(name, read_array(state, name, shape, "iu").astype(np.intp), 0, count - 1)


def _check_range(name: str, array: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    if not ((low <= array) & (array <= high)).all():  # NaN fails too
        raise InputError(f"The array {name!r} has a value outside the range {low:g} to {high:g}.")
    return array
