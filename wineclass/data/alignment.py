"""Aligning the parts of a Dataset with its values, by column name and row id."""

from typing import Any

import numpy as np
import pandas as pd

from wineclass.core import inputs
from wineclass.core.categories import (
    convert_to_text,
    get_categorical_features,
    mask_categories,
    replace_columns,
)
from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray


def check_values(X: Any) -> pd.DataFrame:
    """Return X as a DataFrame with distinct column names, of floats and of categories of text."""
    X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    if X.columns.has_duplicates:
        name = X.columns[X.columns.duplicated()][0]
        raise InputError(f"X has several columns named {name!r}: rename all but one.")
    advice = " For a categorical feature, give its column the dtype 'category'."
    numbers = _convert_to_float(mask_categories(X), "X", advice)
    # One block: pandas' readers give one per column, which makes `take` slow on wide tables.
    numbers = pd.DataFrame(numbers.to_numpy(), X.index, X.columns, copy=False)
    categorical = get_categorical_features(X)
    return replace_columns(numbers, {name: convert_to_text(X[name]) for name in categorical})


def align_rows[T: (pd.Series, pd.DataFrame)](part: T, index: pd.Index, name: str) -> T:
    """Return the rows of `part` in the order of `index`."""
    if len(part) != len(index):
        raise InputError(f"{name} has {len(part):,} rows, but X has {len(index):,}.")
    if part.index.equals(index):
        return part
    if index.is_unique and index.isin(part.index).all():
        return part.reindex(index)
    raise InputError(
        f"The index of {name} does not match the index of X: "
        "use the same row ids, or pass an array to align by position."
    )


def align_series(part: Any, X: pd.DataFrame, name: str) -> pd.Series:
    """Return one entry per row of X. A Series aligns by id, and an array by position."""
    if isinstance(part, pd.Series):
        return align_rows(part, X.index, name)
    if np.shape(part) != (len(X),):
        raise InputError(f"{name} has shape {np.shape(part)}, but X has {len(X):,} rows.")
    return pd.Series(part, X.index)


def align_errors(errors: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Return one standard deviation per value, NaN for features that `errors` omits."""
    errors = _convert_to_float(_align_frame(errors, X, "errors", np.nan), "errors")
    inputs.check_errors(errors.to_numpy(), len(X), X.columns)
    return replace_columns(errors, dict.fromkeys(get_categorical_features(X), np.nan))


def align_limits(limits: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Return -1, 0 or 1 per value, 0 for features that `limits` omits."""
    limits = _align_frame(limits, X, "limits", 0)
    inputs.check_limit_flags(limits.to_numpy(), X.columns)
    return replace_columns(limits, dict.fromkeys(get_categorical_features(X), np.int8(0)))


def align_weights(weights: Any, X: pd.DataFrame) -> pd.Series:
    """Return one finite, non-negative weight per row."""
    weights = _convert_to_float(align_series(weights, X, "weights"), "weights")
    inputs.check_weights(weights, len(X), "weights")
    return weights


def check_covariances(
    covariances: Any, X: pd.DataFrame, errors: pd.DataFrame | None
) -> tuple[FloatArray, pd.DataFrame]:
    """Return the error covariances, and the errors that their diagonals imply."""
    stated = None if errors is None else errors.to_numpy()
    stated, covariances = inputs.check_error_covariances(
        covariances, stated, mask_categories(X).to_numpy(), X.columns
    )
    if (is_categorical := X.columns.isin(get_categorical_features(X))).any():
        stated = np.where(is_categorical, np.nan, stated)
        covariances = np.where(is_categorical | is_categorical[:, None], 0, covariances)
    return covariances, pd.DataFrame(stated, X.index, X.columns)


def _align_frame(part: Any, X: pd.DataFrame, name: str, fill_value: float) -> pd.DataFrame:
    if not isinstance(part, pd.DataFrame):
        if np.shape(part) != X.shape:
            raise InputError(f"{name} has shape {np.shape(part)}, but X has shape {X.shape}.")
        return pd.DataFrame(part, X.index, X.columns)
    if not part.columns.equals(X.columns):
        if len(invalid := part.columns[~part.columns.isin(X.columns) | part.columns.duplicated()]):
            raise InputError(f"The column {invalid[0]!r} of {name} is repeated, or is not in X.")
        part = part.reindex(columns=X.columns, fill_value=fill_value)
    return align_rows(part, X.index, name)


def _convert_to_float[T: (pd.Series, pd.DataFrame)](part: T, name: str, advice: str = "") -> T:
    try:
        return part.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers ({error}).{advice}") from None
