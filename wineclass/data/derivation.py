"""Derived columns, with their first-order errors, error covariances and limits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import combinations

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray
from wineclass.data.expressions import Expression, Linearization, parse_expression

MAX_COVARIANCE_SIZE = 100_000_000  # samples × features², 800 MB
# Relative distances from a limit at which monotonicity is tested.
_PROBE_DISTANCES = np.concatenate([[1e-3, 1e-2], np.geomspace(0.05, 20, 22), [1e2, 1e4]])

type Expressions = Mapping[str, Expression]
type Variables = dict[str, Linearization]
type Gradient = Mapping[int, FloatArray | float]


def derive_measurements(
    measurements: Measurements,
    expressions: Mapping[str, str],
    *,
    columns: Sequence[str] | None = None,
) -> Measurements:
    """Append derived columns, and propagate errors, covariances and limits to them.

    An error that is not stated counts as zero, unless no input of the expression has one. A result
    that is not finite, or whose error is not, is missing. So is one that is not monotonic in a
    limit, or whose limits conflict. A positive upper limit is taken to bound a positive quantity.

    `columns` are those to return, by default all. Expressions that they do not need are not
    evaluated, and their inputs may be absent. An expression may read earlier ones.
    """
    X = measurements.X
    columns = [*X.columns, *expressions] if columns is None else list(columns)
    required = _parse_required(expressions, list(X.columns), columns)
    input_values = X.to_numpy(dtype=float)
    variables = _evaluate_expressions(required, dict(zip(X.columns, input_values.T, strict=True)))
    outputs = [variables[name] for name in columns]
    values = _stack_columns((output.values for output in outputs), len(X))
    positions = {name: index for index, name in enumerate(X.columns)}

    limits = errors = covariances = None
    if measurements.limits is not None:
        limits = np.zeros_like(values)
        for index, name in enumerate(columns):
            if name in positions:
                limits[:, index] = measurements.limits[:, positions[name]]
                continue
            inputs = [positions[column] for column in variables[name].gradient]
            rows = np.flatnonzero(measurements.limits[:, inputs].any(axis=1))
            if rows.size:
                limits[rows, index] = _propagate_limits(
                    _select_expressions(required, [name]),
                    X.iloc[rows, inputs],
                    measurements.limits[np.ix_(rows, inputs)],
                )
        values[np.isnan(limits)] = np.nan
    if measurements.errors is not None:
        gradients = [
            {positions[column]: partial for column, partial in output.gradient.items()}
            for output in outputs
        ]
        with np.errstate(all="ignore"):
            errors = _stack_columns((_propagate_errors(g, measurements) for g in gradients), len(X))
            is_derived = np.isin(columns, list(required))
            values[np.isinf(errors) & is_derived] = np.nan
            errors[np.isnan(values) & is_derived] = np.nan
            covariances = _propagate_covariances(gradients, measurements, errors)
    if limits is not None:
        limits[np.isnan(values)] = 0
    return Measurements(pd.DataFrame(values, X.index, columns), errors, limits, covariances)


def _stack_columns(columns: Iterable[FloatArray], row_count: int) -> FloatArray:
    return np.column_stack([np.empty((row_count, 0)), *columns])


def _parse_required(
    expressions: Mapping[str, str], input_names: list[str], columns: list[str]
) -> Expressions:
    """Return the expressions that `columns` need, after checking every name in them."""
    parsed = {name: parse_expression(text) for name, text in expressions.items()}
    required = _select_expressions(parsed, columns)
    available = dict.fromkeys(input_names)
    for name, expression in required.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"The name of a derived feature must be text, got {name!r}.")
        if name in available:
            raise InputError(f"A column named {name!r} exists; give the derived one another name.")
        _check_names(expression.columns, available, f"The expression {expression.text!r} reads")
        available[name] = None
    _check_names(columns, available, "The selection has")
    return required


def _check_names(names: Iterable[str], available: Mapping[str, None], context: str) -> None:
    for name in names:
        if name not in available:
            by_lowercase = {str(column).lower(): column for column in available}
            nearest = get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5)
            advice = (
                f"Did you mean {by_lowercase[nearest[0]]!r}?"
                if nearest
                else f"The features begin with {', '.join(map(repr, list(available)[:10]))}."
            )
            raise InputError(f"{context} {name!r}, which is not a feature. {advice}")


def find_dependencies(expressions: Expressions, columns: Iterable[str]) -> dict[str, None]:
    """Return `columns` and all names that their expressions read, as an ordered set."""
    required = dict.fromkeys(columns)
    for name in reversed(list(expressions)):
        if name in required:
            required |= dict.fromkeys(expressions[name].columns)
    return required


def _select_expressions(expressions: Expressions, columns: Iterable[str]) -> Expressions:
    required = find_dependencies(expressions, columns)
    return {name: expression for name, expression in expressions.items() if name in required}


def _evaluate_expressions(expressions: Expressions, inputs: Mapping[str, FloatArray]) -> Variables:
    variables = {name: Linearization(values, {name: 1.0}) for name, values in inputs.items()}
    for name, expression in expressions.items():
        variables[name] = expression.evaluate(variables)
    return variables


def _propagate_limits(expressions: Expressions, X: pd.DataFrame, limits: FloatArray) -> FloatArray:
    """Return the last expression's limit flag for each row, or NaN if it has no one-sided bound."""
    # Interval arithmetic would be exact, but too wide to bound a hardness ratio (h - s) / (h + s).
    bounds = X.to_numpy(dtype=float)
    is_detection_limit = (limits < 0) & (bounds > 0)
    steps = limits * np.where(is_detection_limit, bounds, np.maximum(np.abs(bounds), 1))
    increases, decreases = np.zeros((2, len(X)), dtype=bool)
    previous = np.full(len(X), np.nan)
    for distance in (0.0, *_PROBE_DISTANCES):
        probes = bounds + steps * np.where(is_detection_limit, distance / (1 + distance), distance)
        variables = _evaluate_expressions(expressions, dict(zip(X.columns, probes.T, strict=True)))
        values, gradient = variables[list(expressions)[-1]]
        with np.errstate(all="ignore"):
            changes = [gradient[name] * limits[:, index] for index, name in enumerate(X.columns)]
            # The derivative keeps its sign across a pole, but the value does not.
            is_constant = np.isclose(values, previous, rtol=1e-9, atol=1e-9)
            changes.append(np.where(is_constant, 0, values - previous))
        increases |= (np.array(changes) > 0).any(axis=0) & ~np.isnan(values)
        decreases |= (np.array(changes) < 0).any(axis=0) & ~np.isnan(values)
        previous = values
    return np.select([increases & decreases, increases, decreases], [np.nan, 1.0, -1.0], 0.0)


def _multiply_stated(coefficient: FloatArray | float, moment: FloatArray) -> FloatArray:
    """Return the product, or zero where `moment` is zero or NaN, whatever the coefficient."""
    return np.where((np.abs(moment) > 0) & (coefficient != 0), coefficient * moment, 0.0)


def _compute_covariance(first: Gradient, second: Gradient, inputs: Measurements) -> FloatArray:
    assert inputs.errors is not None
    total = np.zeros(len(inputs.X))
    for i, partial in first.items():
        if inputs.error_covariances is not None:
            for j, other in second.items():
                total += _multiply_stated(partial * other, inputs.error_covariances[:, i, j])
        elif i in second:
            total += _multiply_stated(partial * second[i], inputs.errors[:, i] ** 2)
    return total


def _propagate_errors(gradient: Gradient, inputs: Measurements) -> FloatArray:
    assert inputs.errors is not None
    variances = _compute_covariance(gradient, gradient, inputs)
    variances[np.isnan(variances)] = np.inf
    is_unstated = np.isnan(inputs.errors[:, list(gradient)]).all(axis=1)
    return np.where(is_unstated, np.nan, np.sqrt(np.maximum(variances, 0)))


def _propagate_covariances(
    gradients: Sequence[Gradient], inputs: Measurements, errors: FloatArray
) -> FloatArray | None:
    """Return J C Jᵀ for each row, or None if it is diagonal in every row."""
    row_count, column_count = errors.shape
    readers = defaultdict(list)  # uncorrelated inputs only correlate the outputs that share one
    for index, gradient in enumerate(gradients):
        for position in gradient if inputs.error_covariances is None else [0]:
            readers[position].append(index)
    covariances = None
    has_error = np.isfinite(errors)
    for i, j in {pair for indices in readers.values() for pair in combinations(indices, 2)}:
        covariance = _compute_covariance(gradients[i], gradients[j], inputs)
        covariance[~(has_error[:, i] & has_error[:, j])] = 0
        if not covariance.any():
            continue
        if covariances is None:
            if row_count * column_count**2 > MAX_COVARIANCE_SIZE:
                raise InputError(
                    f"The error covariances of {row_count:,} rows and {column_count:,} features "
                    f"exceed the limit of {MAX_COVARIANCE_SIZE:,} values. Select fewer features "
                    "before deriving, or use fewer rows at a time."
                )
            covariances = np.zeros((row_count, column_count, column_count))
            covariances[:, *np.diag_indices(column_count)] = errors**2
        covariances[:, i, j] = covariances[:, j, i] = covariance
    return covariances
