"""Validation of errors, limits, covariances, weights and priors, for `Dataset` and estimators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray

COVARIANCE_TOLERANCE = 1e-3  # relative; catalogues round their correlations to three digits

type Features = list[Any] | pd.Index


def check_errors(errors: Any, n_rows: int, features: Features) -> FloatArray | None:
    """Return one error per value, with NaN where none is stated."""
    if errors is None:
        return None
    errors = _broadcast_to_cells(errors, "errors", n_rows, features)
    _refuse_cells(errors < 0, errors, features, "errors", "a standard deviation cannot be negative")
    return errors


def check_limits(limits: Any, n_rows: int, features: Features) -> FloatArray | None:
    """Return one flag per value, with 0 where none is stated."""
    if limits is None:
        return None
    limits = np.nan_to_num(_broadcast_to_cells(limits, "limits", n_rows, features))
    check_limit_flags(limits, features)
    return limits


def check_limit_flags(flags: NDArray[Any], features: Features) -> None:
    """Refuse a table that holds anything but -1, 0 and 1."""
    is_invalid = (flags != 0) & (flags != 1) & (flags != -1)
    rule = "use -1 (upper limit), 0 (measured) or 1 (lower limit)"
    _refuse_cells(is_invalid, flags, features, "limits", rule)


def check_error_covariances(
    covariances: Any, errors: FloatArray | None, X: FloatArray, features: Features
) -> tuple[FloatArray, FloatArray]:
    """Return the errors, completed from the diagonals, and one covariance matrix per row of X."""
    covariances = convert_to_floats(covariances, "error_covariances")
    shape = (*X.shape, X.shape[1])
    if covariances.shape not in [shape, shape[1:], (1, *shape[1:])]:
        raise InputError(
            f"error_covariances has shape {covariances.shape}: give one matrix of shape "
            f"{shape[1:]}, or one for each row, shape {shape}."
        )
    if covariances.shape != shape:
        covariances = np.broadcast_to(covariances, shape)
    variances = np.einsum("ijj->ij", covariances)
    rule = "a variance cannot be negative"
    _refuse_cells(variances < 0, variances, features, "error_covariances", rule)
    deviations = np.sqrt(np.fmax(variances, 0))  # NaN adds no width
    implied = np.where(deviations > 0, deviations, np.nan)
    if errors is None:
        return implied, covariances
    differs = (np.abs(errors - deviations) > COVARIANCE_TOLERANCE * errors) & ~np.isnan(X)
    rule = "that differs from the diagonal of error_covariances, so pass only one of them"
    _refuse_cells(differs, errors, features, "errors", rule)
    return np.where(np.isnan(errors), implied, errors), covariances


def compute_correlations(covariances: FloatArray | None) -> FloatArray | None:
    """Return the correlations with a zero diagonal, or None if there are none.

    They are reduced just enough to be positive definite, and an invalid matrix is refused.
    """
    if covariances is None:
        return None
    deviations = np.sqrt(np.einsum("ijj->ij", covariances))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = covariances / deviations[:, :, None] / deviations[:, None, :]
    # A covariance beside a zero variance becomes ±2, which fails the test of the eigenvalues.
    correlations = np.nan_to_num(correlations, copy=False, posinf=2, neginf=-2)
    np.einsum("ijj->ij", correlations)[:] = 0
    if not correlations.any():
        return None
    if np.abs(correlations - correlations.mT).max() > COVARIANCE_TOLERANCE:
        raise InputError("error_covariances holds a matrix that is not symmetric.")
    correlations = (correlations + correlations.mT) / 2
    smallest_eigenvalues = 1 + np.linalg.eigvalsh(correlations)[:, 0]  # with the unit diagonal
    deficits = np.maximum(-smallest_eigenvalues, 0)
    if deficits.max() > COVARIANCE_TOLERANCE:
        raise InputError(
            "error_covariances holds a matrix that is not positive semidefinite: it implies a "
            "negative variance for some combination of the features."
        )
    return correlations / (1 + 1e-12 + deficits)[:, None, None]


def check_weights(weights: Any, n_rows: int, parameter: str = "sample_weight") -> FloatArray:
    """Return one finite, non-negative weight per row."""
    weights = convert_to_floats(1 if weights is None else weights, parameter)
    if weights.shape not in [(), (n_rows,)]:
        raise InputError(
            f"{parameter} has shape {weights.shape}: give one weight for each of {n_rows} rows."
        )
    weights = np.broadcast_to(weights, n_rows)
    if (is_invalid := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"{parameter} holds {weights[is_invalid][0]} at index {is_invalid.argmax()}: "
            "a weight must be a finite number, and not negative."
        )
    return weights


def check_priors(priors: Any, classes: list[Any], class_weights: FloatArray) -> FloatArray:
    """Return the prior probability of each class."""
    if priors is None:
        fractions = class_weights
    elif isinstance(priors, str) and priors == "uniform":
        fractions = np.ones(len(classes))
    elif isinstance(priors, Mapping | pd.Series):
        priors = dict(priors)
        if unknown := [name for name in priors if name not in classes]:
            raise InputError(f"priors names the unknown class {unknown[0]!r}: use {classes}.")
        if absent := [name for name in classes if name not in priors]:
            raise InputError(f"priors is missing class {absent[0]!r}: give every class a prior.")
        fractions = convert_to_floats([priors[name] for name in classes], "priors")
    else:
        raise InputError(f"priors is {priors!r}: use None, 'uniform' or a dict by class.")
    if (is_invalid := ~np.isfinite(fractions) | (fractions < 0)).any():
        raise InputError(
            f"priors gives class {classes[is_invalid.argmax()]!r} {fractions[is_invalid][0]:g}: "
            "a prior must be a finite number, and not negative."
        )
    if not fractions.any():
        raise InputError("The priors are all zero: give some class a positive prior.")
    return fractions / fractions.sum()


def convert_to_floats(argument: Any, parameter: str) -> FloatArray:
    """Return an argument as an array of floats, in which pandas' missing values are NaN."""
    try:
        if isinstance(argument, pd.Series | pd.DataFrame):
            return argument.to_numpy(float, na_value=np.nan)
        return np.asarray(argument, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{parameter} must hold only numbers ({error}).") from None


def _broadcast_to_cells(
    argument: Any, parameter: str, n_rows: int, features: Features
) -> FloatArray:
    """Broadcast a scalar, a row or a table to all cells. A feature not named gets NaN."""
    if isinstance(argument, Mapping | pd.Series | pd.DataFrame):
        argument = _align_by_name(argument, parameter, list(features))
    array, shape = convert_to_floats(argument, parameter), (n_rows, len(features))
    if array.shape not in [(), shape[1:], (1, shape[1]), shape]:
        raise InputError(
            f"{parameter} has shape {array.shape}: give one number, one for each of the "
            f"{len(features)} features, or one for each value, shape {shape}."
        )
    return np.broadcast_to(array, shape)


def _align_by_name(argument: Any, parameter: str, features: list[Any]) -> Any:
    argument = pd.Series(argument) if isinstance(argument, Mapping) else argument
    names = argument.axes[-1]
    if names.tolist() == features:
        return argument
    if names.has_duplicates:
        raise InputError(f"{parameter} names {names[names.duplicated()][0]!r} twice: keep one.")
    if len(unknown := names.difference(features, sort=False)):
        raise InputError(
            f"{parameter} names {unknown[0]!r}, which is not a feature: "
            "use the column names of X, or an array in their order."
        )
    return argument.reindex(features, axis=argument.ndim - 1)


def _refuse_cells(
    is_invalid: NDArray[np.bool_], cells: NDArray, features: Features, parameter: str, rule: str
) -> None:
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        name = list(features)[column]
        raise InputError(f"{parameter} holds {cells[row, column]} in column {name!r}: {rule}.")
