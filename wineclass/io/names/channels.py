"""Finding the channels of a spectrum among column names, and interpolating between axes."""

import re
from collections.abc import Iterable

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.preprocessing.channels import get_channel_positions

# Fewer numbered names can be a series of analytes, such as the alkanes C10 to C40.
MIN_NAMED_CHANNEL_COUNT = 50
MAX_GAP_STEPS = 5  # an axis that was converted from nm to cm-1 is uneven by about this factor
_POSITION = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?")


def group_channels(names: Iterable[str]) -> dict[str, list[str]]:
    """Return the names of each spectral axis, by the text around their number."""
    groups: dict[str, list[str]] = {}
    for name in filter(_POSITION.search, names):
        groups.setdefault(_POSITION.sub("", name, count=1).strip("Xx_ "), []).append(name)
    return {
        affix: members
        for affix, members in groups.items()
        if get_channel_positions(members) is not None
        and (not affix or len(members) >= MIN_NAMED_CHANNEL_COUNT)
    }


def find_covered_positions(axis: FloatArray, positions: FloatArray) -> np.ndarray:
    """Return which `positions` lie within a step of the range of `axis`, and in no gap of it."""
    axis = np.sort(axis)
    step = np.median(np.diff(axis))
    upper = np.searchsorted(axis, positions).clip(1, len(axis) - 1)
    distances = np.minimum(np.abs(positions - axis[upper - 1]), np.abs(axis[upper] - positions))
    is_inside = (axis[0] - step < positions) & (positions < axis[-1] + step)
    return is_inside & (distances < MAX_GAP_STEPS * step)


def interpolate_rows(axis: FloatArray, rows: FloatArray, positions: FloatArray) -> FloatArray:
    """Interpolate `rows`, of shape (n_rows, len(axis)), linearly to `positions`."""
    order = np.argsort(axis)
    return np.array([np.interp(positions, axis[order], row[order]) for row in rows])
