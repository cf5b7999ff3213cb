"""Validation of estimator input, by scikit-learn, with one-sentence errors."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wineclass.core.exceptions import InputError

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.intp]


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}: choose one of {', '.join(choices)}.")


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < minimum:
        raise InputError(f"{name} cannot be {value!r}: give a whole number of {minimum} or more.")
    return int(value)


def check_columns(estimator: Any, X: Any, *, fitting: bool) -> FloatArray:
    """Return X as a float64 array, possibly without copying, if it has the fitted columns."""
    from sklearn.base import is_classifier  # deferred: reading a table needs no scikit-learn
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data

    if not fitting:
        check_is_fitted(estimator, "classes_" if is_classifier(estimator) else None)
        _check_column_names(estimator, X)
    try:
        # check_array inspects each column of a DataFrame, which takes 10 ms on a spectrum.
        values = X.to_numpy(na_value=np.nan) if isinstance(X, pd.DataFrame) else X
        rows = check_array(values, dtype=np.float64, ensure_all_finite=False)
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
    except ValueError as error:
        message = _describe_text_cell(X) if "could not convert" in str(error) else str(error)
        raise InputError(message) from None
    return rows


def check_rows(estimator: Any, X: Any, *, fitting: bool, allow_nan: bool = False) -> FloatArray:
    """Return `check_columns` of X, after checking that every value is finite."""
    rows = check_columns(estimator, X, fitting=fitting)
    if np.isfinite(rows).all():
        return rows
    if (infinite := np.isinf(rows)).any():
        raise InputError(f"{describe_first_cell(infinite, X)} is infinite: correct or remove it.")
    if not allow_nan:
        raise InputError(
            f"{describe_first_cell(np.isnan(rows), X)} is missing (NaN), and "
            f"{type(estimator).__name__} needs complete rows: impute it or drop the row."
        )
    return rows


def describe_first_cell(mask: NDArray[np.bool_], X: Any = None) -> str:
    """Return the subject of a message about the first true cell of `mask`, counting from 1."""
    row, column = np.argwhere(mask)[0]
    name = repr(X.columns[column]) if isinstance(X, pd.DataFrame) else column + 1
    return f"The value in row {row + 1}, column {name}"


def encode_labels(y: ArrayLike | None, n_rows: int) -> tuple[NDArray[Any], IndexArray]:
    """Return the sorted classes, and each row's index into them."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None: give labels.")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list) and pd.isna(np.array(y, object)).any():
        labels = np.array(y, object)  # NumPy has turned NaN into the text "nan"
    if labels.ndim != 1:
        from sklearn.utils.validation import column_or_1d

        labels = column_or_1d(labels, warn=True)
    if len(labels) != n_rows:
        raise InputError(f"There are {n_rows} rows but {len(labels)} labels: expected one per row.")

    indices, classes = pd.factorize(labels)
    if indices.min() < 0:
        raise InputError(f"Row {indices.argmin() + 1} has no label (NaN): label it or drop it.")
    if classes.dtype.kind == "f" and (np.isinf(classes) | (classes != classes.round())).any():
        raise InputError("The labels are continuous values, not classes: name the classes instead.")
    try:
        order = classes.argsort()
    except TypeError:
        raise InputError("The labels mix text and numbers: use one type for all.") from None
    return classes[order], order.argsort()[indices]


def encode_classes(y: ArrayLike | None, n_rows: int) -> tuple[NDArray[Any], IndexArray]:
    """Return `encode_labels` of y, after checking that there are at least two classes."""
    classes, indices = encode_labels(y, n_rows)
    if len(classes) < 2:
        raise InputError(
            f"The rows hold only one class, {classes.tolist()[0]!r}: add rows of a second one."
        )
    return classes, indices


def check_groups(groups: Any, n_rows: int) -> IndexArray:
    """Return each row's group, numbered from 0. A row without one has a group of its own."""
    if groups is None:
        return np.arange(n_rows)
    if np.shape(groups) != (n_rows,):
        raise InputError(
            f"groups has shape {np.shape(groups)}: give one group for each of {n_rows} rows."
        )
    indices = pd.factorize(pd.Series(groups))[0]
    return pd.factorize(np.where(indices < 0, n_rows + np.arange(n_rows), indices))[0]


def _describe_text_cell(X: Any) -> str:
    cells = pd.DataFrame(X)
    is_text = (cells.apply(pd.to_numeric, errors="coerce").isna() & cells.notna()).to_numpy()
    return (
        f"{describe_first_cell(is_text, X)} is {cells.to_numpy(object)[is_text][0]!r}, not a "
        "number: correct it or leave that column out."
    )


def _check_column_names(estimator: Any, X: Any) -> None:
    """Name a mismatch of the columns in one sentence, where scikit-learn lists them all."""
    if not (hasattr(estimator, "feature_names_in_") and isinstance(X, pd.DataFrame)):
        return
    fitted, given = estimator.feature_names_in_.tolist(), X.columns.tolist()
    if given == fitted:
        return
    if absent := [name for name in fitted if name not in given]:
        mismatch = f"The column {absent[0]!r} is absent"
    elif extra := [name for name in given if name not in fitted]:
        mismatch = f"The column {extra[0]!r} is new"
    else:
        mismatch = "The columns are in another order"
    raise InputError(
        f"{mismatch}: give the columns that the model was fitted on, in the same order."
    )
