"""Reading each feature's errors and limits, from its own cells and from its companion columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import format_names, quote_text
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT, ErrorColumn
from wineclass.io.cells.columns import Column, choose_sample_indices
from wineclass.io.cells.numbers import match_cells
from wineclass.io.cells.sentinels import SHORT_SENTINELS, read_finite_values
from wineclass.io.cells.table import Table
from wineclass.io.names import matching, patterns
from wineclass.io.names.grammar import parse_value_name
from wineclass.io.names.remarks import choose_coverage_factor, parse_description
from wineclass.io.names.units import compute_conversion_factor, is_known_unit, is_same_unit
from wineclass.io.roles.assignment import ColumnRoles
from wineclass.io.roles.companions import Companion, InvalidErrorUnit, resolve_unit
from wineclass.io.values import censoring
from wineclass.io.values.missing import (
    TrainingValues,
    check_non_negative,
    note_missing_cells,
)

FACTOR_NOTE = "The coverage factor of the errors is taken from"
# Random errors cannot exceed the scatter, but a laboratory's systematic ones can, severalfold.
# A mistaken unit gives a factor of 100 or 1,000.
MAX_ERROR_TO_SCATTER = 10
MIN_DEGREES_OF_FREEDOM = 8  # by chance, the scatter is then that small in 1 of 10 million features


class AnnotationReader:
    """Reads the errors and limits in the blocks of one table."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Column],
        assigned: ColumnRoles,
        coverage_factor: float | None,
        training: TrainingValues | None,
    ) -> None:
        self.notes, self.coverage_factor, self.training = table.notes, coverage_factor, training
        self.ignored = [name for name, role in assigned.roles.items() if role == "ignored"]
        unused = [columns[name] for name in self.ignored]
        factors = [c for c in unused if patterns.COVERAGE_NAME.fullmatch(c.words) and c.is_numeric]
        self.coverage_column = factors[0].name if factors else None
        self.unit_column = next((c.name for c in unused if c.words in ("unit", "units")), None)
        self.row_unit = ""
        self._read_row_unit(columns)
        self.feature_units: dict[str, str] = {}
        self.companions: dict[str, dict[str, Companion]] = {}
        self.error_columns: dict[str, ErrorColumn] = {}
        self.percent_error_columns: list[str] = []
        self.statements = dict(self.notes.coverage_statements)
        described = {} if coverage_factor else self._read_descriptions(table, assigned)
        errors = [c for c in assigned.companions.values() if c.role == "error"]
        self.features_without_factor = {
            matching.split_unit(c.feature)[0]
            for c in errors
            if c.coverage_factor is None and c.feature not in described
        }
        self.features_with_errors = {matching.split_unit(c.feature)[0] for c in errors}
        for name, companion in assigned.companions.items():
            feature = columns[companion.feature]
            unit = table.units.get(feature.name) or parse_value_name(feature.name).unit
            if not unit and self.row_unit:
                unit = table.units[feature.name] = self.row_unit
            if not unit and training:
                unit = training.units.get(feature.name, "")
            self.feature_units[feature.name] = unit or ("%" if _has_percent_signs(feature) else "")
            if companion.role == "error":
                factor = companion.coverage_factor or described.get(feature.name)
                companion = replace(companion, coverage_factor=factor)
                companion = self._resolve_error_column(columns, name, companion)
            self.companions.setdefault(feature.name, {})[name] = companion
        self._note_conversions()

    def _read_descriptions(self, table: Table, assigned: ColumnRoles) -> dict[str, float]:
        """Return, by feature, the factor in the description of its errors, or else in its own."""
        texts, factors = table.column_descriptions, {}
        statements: dict[str, dict[str, list[float]]] = {}
        for name, companion in assigned.companions.items() if not self.coverage_column else ():
            if companion.role == "error" and companion.coverage_factor is None:
                stated = parse_description(texts.get(name, ""), "error", companion.side)
                statements.setdefault(companion.feature, {}).update(stated)
        for feature, stated in statements.items():
            stated = stated or parse_description(texts.get(feature, ""), "feature")
            if factor := choose_coverage_factor(stated):
                factors[feature] = factor
                self.notes.add_names(FACTOR_NOTE, stated)
        return factors

    def _read_row_unit(self, columns: Mapping[str, Column]) -> None:
        """Read the unit that a column such as Niton's Units states, which all rows must share."""
        if self.unit_column is None:
            return
        stated = [*columns[self.unit_column].text.drop_null().unique().to_pylist(), self.row_unit]
        units = list(filter(is_known_unit, dict.fromkeys(stated)))
        if not all(is_same_unit(unit, units[0]) for unit in units):
            raise InputError(
                f"its rows are in different units ({format_names(units)} in"
                f" {quote_text(self.unit_column)}); export them all in one unit."
            )
        self.row_unit = next(iter(units), "")

    def _resolve_error_column(
        self, columns: Mapping[str, Column], name: str, companion: Companion
    ) -> Companion:
        """Return the companion with its final unit and coverage factor, and record both."""
        unit = reported_unit = resolve_unit(name, companion, self.feature_units[companion.feature])
        cells = columns[name].numbers
        is_percent = (
            cells.is_percent is not None and np.isnan(cells.values[~cells.is_percent]).all()
        )
        if is_percent and not _has_percent_signs(columns[companion.feature]):
            self.percent_error_columns.append(name)
            reported_unit = RELATIVE_PERCENT
        factor = reported_factor = companion.coverage_factor
        if factor is None and self.coverage_column:
            factors = np.unique(columns[self.coverage_column].finite_values)
            reported_factor = float(factors[0]) if len(factors) == 1 and factors[0] > 0 else None
        elif factor is None:
            factor = reported_factor = self._choose_factor() or companion.default_factor
        self.error_columns[name] = ErrorColumn(companion.feature, reported_factor, reported_unit)
        return replace(companion, unit=unit, coverage_factor=factor)

    def _choose_factor(self) -> float | None:
        """Return the factor of errors whose column states none: the user's, else a remark's."""
        if self.coverage_factor:
            return self.coverage_factor
        if factor := choose_coverage_factor(
            self.statements, self.features_without_factor, self.features_with_errors, self.ignored
        ):
            self.notes.add_names(FACTOR_NOTE, self.statements)
        return factor

    def _note_conversions(self) -> None:
        for name, column in self.error_columns.items():
            siblings, add_note = self.companions[str(column.feature)], self.notes.add_names
            if column.coverage_factor != 1 or column.unit:
                scale = column.format_scale()
                add_note(f"Errors are converted to one standard deviation from {scale}", [name])
            if siblings[name].kind == "bound":
                add_note("Bounds are read as errors, by their distance from the value", [name])
            if sum(sibling.role == "error" for sibling in siblings.values()) > 1:
                add_note("Upper and lower errors are symmetrized by taking their mean", [name])

    def get_error_cells(self, columns: Mapping[str, Column]) -> dict[str, FloatArray]:
        """Return, by feature, the numbers in its error column as the file states them."""
        return {
            feature: columns[name].numbers.values
            for feature, companions in self.companions.items()
            for name, companion in companions.items()
            if companion.kind == "error" and companion.side >= 0
        }

    def read_block(
        self,
        columns: Mapping[str, Column],
        features: Sequence[Column],
        matrix: FloatArray,
        incomplete: Collection[int],
    ) -> tuple[dict[int, FloatArray], dict[int, NDArray[np.int8]]]:
        """Return the errors and limits by feature index, and fill the non-detects in `matrix`."""
        self._read_row_unit(columns)
        has_inline_errors = any(feature.numbers.errors is not None for feature in features)
        row_factors: FloatArray | float = 1.0
        if has_inline_errors or self.features_without_factor:
            self._check_late_statements()
            row_factors = self._choose_factor() or 1.0
        if self.coverage_column:
            stated = columns[self.coverage_column].numbers.values
            row_factors = np.where(stated > 0, stated, row_factors)
        errors, limits = {}, {}
        for index, (feature, values) in enumerate(zip(features, matrix, strict=True)):
            is_plain = feature.numbers.is_plain and index not in incomplete
            if is_plain and feature.name not in self.companions:
                continue
            sides, flags, stated_limits = [], feature.numbers.limits, {}
            for name, companion in self.companions.get(feature.name, {}).items():
                if companion.kind == "flag":
                    stated_flags = censoring.read_limit_flags(columns[name], companion)
                    flags = stated_flags if flags is None else np.where(flags, flags, stated_flags)
                    continue
                stated = self._read_amounts(columns[name], companion, feature, values)
                stated_limits[companion.role] = stated
                if companion.role == "error":
                    sides.append(stated / (companion.coverage_factor or row_factors))
            if sides:  # the mean of both sides, or the only one that is stated
                errors[index] = (np.fmin(*sides) + np.fmax(*sides)) / 2 if sides[1:] else sides[0]
            if (inline := feature.numbers.errors) is not None:
                stated = errors.get(index, np.full(len(values), np.nan))
                errors[index] = np.where(np.isnan(stated), inline / row_factors, stated)
            if index in errors:
                errors[index][np.isnan(values)] = np.nan  # a non-detect's error is its limit
            if sides and flags is None and patterns.CENSORED_MAGNITUDE_NAME.fullmatch(feature.name):
                flags = np.isnan(errors[index]).astype(np.int8)  # fainter than the value
            flags = censoring.fill_limits(
                feature, values, flags, stated_limits, self.training, self.notes
            )
            if flags is not None:
                limits[index] = flags
            if (has_mark := feature.numbers.has_thousands_mark) is not None:
                mark = "point" if feature.decimal == "," else "comma"
                treatment = f"A {mark} is read as a thousands separator"
                self.notes.add_rows(treatment, feature.row_numbers[has_mark], feature.name)
        return errors, limits

    def check_error_scale(self, data: Dataset, exempt_names: Collection[str]) -> None:
        """Refuse a training table whose values scatter far less than their errors predict."""
        for name, column in self.error_columns.items():
            feature = str(column.feature)
            if is_same_unit(matching.split_unit(name)[1], self.feature_units[feature]):
                continue  # nothing was guessed
            if data.errors is None or name in exempt_names:
                continue
            errors = data.errors[feature].to_numpy()
            is_measured = errors > 0
            if data.limits is not None:
                is_measured &= data.limits[feature].to_numpy() == 0
            rows = np.flatnonzero(is_measured)
            rows = rows[choose_sample_indices(len(rows))]
            values = data.X[feature].iloc[rows]
            labels = np.zeros(len(rows)) if data.y is None else data.y.iloc[rows].to_numpy()
            classes = values.groupby(labels, dropna=False)
            if (degrees_of_freedom := len(rows) - classes.ngroups) < MIN_DEGREES_OF_FREEDOM:
                continue
            residuals = values.to_numpy() - classes.transform("mean").to_numpy()
            scatter = np.sqrt(np.sum(residuals**2) / degrees_of_freedom)
            error = np.median(errors[rows])
            if classes.nunique().max() > 1 and error > MAX_ERROR_TO_SCATTER * scatter:
                raise _make_scale_error(
                    name,
                    f"read as {column.format_scale()}, they are typically {error:.3g}, but"
                    f" {quote_text(feature)} scatters by only {scatter:.3g} within a class",
                )

    def _check_late_statements(self) -> None:
        late = self.notes.coverage_statements.keys() - self.statements.keys()
        if late and not self.coverage_factor:
            raise FileError(
                f"states {format_names(late)} below rows that were already classified; move"
                " that line to the top of the table.",
                hint="Or set the factor with {option}.",
                option=Option("coverage_factor"),
            )

    def _read_amounts(
        self, column: Column, companion: Companion, feature: Column, values: FloatArray
    ) -> FloatArray:
        """Return errors or detection limits in the feature's unit, without the coverage factor."""
        amounts, cells = read_finite_values(column), column.numbers.values
        scale = compute_conversion_factor(companion.unit, self.feature_units[feature.name]) or 1.0
        if companion.kind == "limit":
            return amounts * scale
        if companion.side < 0 and companion.kind == "error":  # often negative, and -99 by chance
            amounts = np.abs(np.where(cells > -999, cells, amounts))
        treatment = "treated as an unstated error, not as a missing value"
        note_missing_cells(column, np.isnan(amounts) & ~np.isnan(values), self.notes, treatment)
        if companion.kind == "bound":
            return np.abs(amounts * scale - values)
        if (amounts < 0).any():
            amounts = np.where(match_cells(column.text, r"^\(.*\)$"), -amounts, amounts)
            for code in np.intersect1d(amounts, [-1, *SHORT_SENTINELS]):
                rows = column.row_numbers[amounts == code]
                treatment = f"An error of {code:g} is treated as not stated"
                self.notes.add_rows(treatment, rows, column.name)
                amounts[amounts == code] = np.nan
            check_non_negative(amounts, column, "an error")
        if companion.marker == "ivar":
            values[amounts == 0] = np.nan
            treatment = "Values with an inverse variance of 0 are treated as missing"
            self.notes.add_rows(treatment, column.row_numbers[amounts == 0], feature.name)
            amounts = np.where(amounts > 0, amounts, np.nan) ** -0.5
        scales: FloatArray | float = scale
        is_fraction = companion.unit == RELATIVE and column.numbers.is_percent is None
        if (
            is_fraction
            and not companion.has_stated_unit
            and (amounts > 1).sum() > (amounts <= 1).sum()
        ):
            raise _make_scale_error(column.name, "as fractions, most exceed the value itself")
        if companion.unit in (RELATIVE, RELATIVE_PERCENT):
            scales = np.abs(values) / (100 if companion.unit == RELATIVE_PERCENT else 1)
        # A cell such as 2% is relative, unless its value has a percent sign too.
        is_percent = column.numbers.is_percent
        if is_percent is not None and (companion.unit or not _has_percent_signs(feature)):
            scales = np.where(is_percent, np.abs(values) / 100, scales)
        return amounts * scales


def _make_scale_error(name: str, evidence: str) -> InputError:
    return InvalidErrorUnit(
        f"the errors in {quote_text(name)} are implausibly large: {evidence}. Put their unit in"
        " the column's name, as in “Fe_err (%)” or “Fe_err (ppm)”.",
        name,
        hint="Or set it with {option}.",
    )


def _has_percent_signs(column: Column) -> bool:
    return column.numbers.is_percent is not None


def build_covariances(
    errors: FloatArray, correlations: Mapping[tuple[int, int], Column]
) -> FloatArray:
    """Return an array of shape (n_samples, n_features, n_features). A missing correlation is 0."""
    deviations = np.nan_to_num(errors)
    matrices = np.tile(np.eye(errors.shape[1]), (len(errors), 1, 1))
    for (first, second), column in correlations.items():
        values = np.nan_to_num(read_finite_values(column))
        if (is_invalid := np.abs(values) > 1).any():
            raise InputError(
                f"row {column.row_numbers[is_invalid][0]} of {quote_text(column.name)} is"
                f" {values[is_invalid][0]:g}, but a correlation lies between -1 and 1."
            )
        matrices[:, first, second] = matrices[:, second, first] = values
    # Rounded or incomplete correlations can be inconsistent, so shrink them until they are not.
    if len(correlations) > 1:
        indices = np.unique(list(correlations))
        lowest = np.linalg.eigvalsh(matrices[:, indices[:, None], indices])[:, 0]
        shift, identity = -lowest[lowest < 0, None, None], np.eye(errors.shape[1])
        matrices[lowest < 0] = (matrices[lowest < 0] + shift * identity) / (1 + shift)
    matrices *= deviations[:, :, None]
    matrices *= deviations[:, None, :]
    return matrices
