"""Validation of a network's parameters, size and input."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wineclass.core.exceptions import InputError, Option
from wineclass.core.validation import FloatArray, IndexArray, check_choice, check_count, check_rows
from wineclass.network.activations import ACTIVATIONS
from wineclass.network.gauss_newton import count_errors
from wineclass.network.model import NETWORKS, Network
from wineclass.network.targets import TARGETS
from wineclass.network.trainers import TRAINERS

MAX_WEIGHTS = 5_000_000
MAX_MATRIX_ORDER = 5000  # 200 MB


def check_hidden_sizes(sizes: Any) -> list[int]:
    """Return `hidden_layer_sizes` as a list."""
    sizes = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    return [check_count("A size in hidden_layer_sizes", size) for size in sizes]


def check_parameters(model: Any) -> None:
    """Check the parameters that need no conversion."""
    check_choice("network", model.network, NETWORKS)
    check_choice("trainer", model.trainer, TRAINERS)
    check_choice("activation", model.activation, ACTIVATIONS)
    check_choice("target", model.target, TARGETS)
    check_count("max_epochs", model.max_epochs)
    if model.patience is not None:
        check_count("patience", model.patience)
    if model.alpha != "auto":
        _check_number("alpha", model.alpha, allow_zero=True)
    _check_number("tol", model.tol, allow_zero=True)


def check_trainer_options(model: Any) -> dict[str, float]:
    """Return `trainer_options`, with `learning_rate` as the default of any option "rate"."""
    options = {} if model.trainer_options is None else model.trainer_options
    if not isinstance(options, Mapping):
        raise InputError(f"trainer_options must be a dict or None, got {options!r}.")
    valid_names = TRAINERS[model.trainer].options
    for name, value in options.items():
        if name not in valid_names:
            raise InputError(
                f"The {model.trainer} trainer has no option {name!r}. "
                f"Its options are: {', '.join(valid_names) or 'none'}."
            )
        _check_number(name, value)
    if model.learning_rate is not None:
        _check_number("learning_rate", model.learning_rate)
    return {"rate": model.learning_rate, **options} if "rate" in valid_names else {**options}


def check_memory(trainer: str, network: Network, row_count: int) -> None:
    """Reject a network whose weights or Gauss-Newton matrix exceed the limits."""
    weight_count = network.weight_count
    if weight_count > MAX_WEIGHTS:
        raise InputError(
            f"This network has {weight_count:,} weights, but the limit is {MAX_WEIGHTS:,}.",
            hint="Reduce {option}.",
            option=Option("hidden_layer_sizes"),
        )
    if not TRAINERS[trainer].least_squares:
        return
    error_count = count_errors(network, row_count)
    if (order := min(weight_count, error_count)) > MAX_MATRIX_ORDER:
        raise InputError(
            f"{TRAINERS[trainer].name} would need a matrix of {8e-6 * order**2:,.0f} MB for "
            f"{weight_count:,} weights and {error_count:,} errors, but the limit is "
            f"{8e-6 * MAX_MATRIX_ORDER**2:.0f} MB.",
            hint="Use fewer neurons, or set {option} to bfg or scg.",
            option=Option("trainer"),
        )


def check_validation_set(
    model: Any, X: Any, y: ArrayLike | None
) -> tuple[FloatArray, IndexArray] | None:
    """Return the rows and their indices into `classes_`, or None if there are no rows."""
    if (X is None) != (y is None):
        raise InputError("X_val and y_val must be passed together.")
    if X is None:
        return None
    labels = np.ravel(np.asarray(y))
    if len(X) != len(labels):
        raise InputError(f"X_val has {len(X)} rows but y_val has {len(labels)} labels.")
    if len(X) == 0:
        return None
    indices = {label: index for index, label in enumerate(model.classes_.tolist())}
    try:
        class_indices = np.array([indices[label] for label in labels.tolist()])
    except KeyError as error:
        raise InputError(
            f"Class {error} is in the validation set but not in the training set."
        ) from None
    return check_rows(model, X, fitting=False), class_indices


def check_single_sample(model: Any, x: Any) -> FloatArray:
    """Convert a list, a Series or a one-row table to an array of shape (1, n_features)."""
    if not isinstance(x, pd.DataFrame):
        row = np.atleast_2d(x)
        names = getattr(model, "feature_names_in_", [])
        if len(names) and isinstance(x, pd.Series):
            names = x.index
        x = pd.DataFrame(row, columns=names) if len(names) == row.shape[1] else row
    if len(x) != 1:
        raise InputError(f"x must be a single sample, got {len(x)} rows.")
    return check_rows(model, x, fitting=False)


def _check_number(name: str, value: Any, allow_zero: bool = False) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf and (value or allow_zero)):
        sign = "non-negative" if allow_zero else "positive"
        raise InputError(f"{name} must be a finite, {sign} number, got {value!r}.")
