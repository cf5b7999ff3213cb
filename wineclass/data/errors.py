"""Assumed measurement errors, for values that state none."""

import math
from copy import replace

import numpy as np

from wineclass.core.categories import mask_categories
from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.steps import Derive


def with_errors(samples: Dataset, error: str | float | None) -> Dataset:
    """Return the samples with this error wherever they state none.

    The error applies to the raw values, and is propagated to logarithms and derived features.

    Parameters
    ----------
    samples : Dataset
        The samples, with or without stated errors.
    error : str, float or None
        One standard deviation: a percentage of each value, such as ``"2%"``, or a number in the
        features' own units. None returns `samples` unchanged.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.with_errors(wc.Dataset({"Fe": [50.0, 200.0]}), "2%").errors["Fe"].tolist()
    [1.0, 4.0]
    """
    if error is None:
        return samples
    size, is_relative = parse_error(error)
    raw = samples.raw
    X = mask_categories(raw.X)
    assumed = size * X.abs() if is_relative else size + 0 * X
    filled = samples.replay(_fill_errors(raw, assumed.to_numpy()))
    if filled.errors is None:
        return filled
    # A derived error is a sum, to which the assumed errors add terms. That no longer holds for
    # values that have changed since they were derived, as by `disturb`.
    if any(isinstance(step, Derive) for step in samples.steps):
        values, replayed = mask_categories(samples.X), mask_categories(filled.X)
        if np.allclose(values, replayed, rtol=1e-12, atol=0, equal_nan=True):
            return filled
    return replace(_fill_errors(samples, filled.errors.to_numpy()), source=filled.source)


def parse_error(error: str | float) -> tuple[float, bool]:
    """Return the size of an error such as "2%" or 0.05, and whether it is relative."""
    text = str(error).strip()
    try:
        size = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise InputError(
            f"{error!r} is not a measurement error: give a percentage (2%) or a number (0.05)."
        )
    return (size / 100, True) if text.endswith("%") else (size, False)


def replace_errors(data: Dataset, errors: np.ndarray) -> Dataset:
    """Return the data with these errors, which add independent variance to any covariances."""
    covariances = data.error_covariances
    if covariances is not None:
        covariances, diagonal = covariances.copy(), np.arange(errors.shape[1])
        covariances[:, diagonal, diagonal] = np.nan_to_num(errors) ** 2
    return replace(data, errors=errors, error_covariances=covariances)


def _fill_errors(data: Dataset, assumed: np.ndarray) -> Dataset:
    if data.errors is not None:
        assumed = np.where(data.errors.isna(), assumed, data.errors)
    return replace_errors(data, assumed)
