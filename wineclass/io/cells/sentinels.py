"""The codes, such as -99, that stand for a missing value."""

from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wineclass.core.validation import FloatArray
from wineclass.io.cells.columns import Column

SENTINEL_VALUES = frozenset(
    sign * float(f"{'9' * integer_digits}.{'9' * decimals}")
    for sign in (-1, 1)
    for integer_digits in range(2, 10)
    for decimals in range(6)
)
# In single precision 99.99 is another number, and the longest codes round to a power of ten.
SENTINEL_VALUES |= {code for code in np.array([*SENTINEL_VALUES], np.float32).tolist() if code % 10}
SENTINEL_VALUES |= {-(2.0**15), -(2.0**31), -1e30}  # the fill values of binary formats
_SENTINEL_ARRAY = pa.array(SENTINEL_VALUES)
SHORT_SENTINELS = [
    float(dtype(f"-9.{'9' * decimals}")) for decimals in range(6) for dtype in (float, np.float32)
]


def match_sentinels(values: FloatArray) -> NDArray[np.bool_]:
    """Return which values are -99, 999, 99.9 or similar."""
    mask = np.abs(values) >= 99
    mask[mask] = pc.is_in(pa.array(values[mask]), _SENTINEL_ARRAY).to_numpy(False)
    return mask


def read_finite_values(column: Column) -> FloatArray:
    """Return the numbers, with NaN for infinities and negative codes such as -99."""
    values = column.numbers.values
    if values.min() > -99 and values.max() < inf:
        return values
    return np.where(np.isinf(values) | ((values < 0) & match_sentinels(values)), np.nan, values)
