"""Pairing features with the columns that hold their errors, limits and correlations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import quote_text
from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT, ErrorColumn
from wineclass.io.cells.columns import Column
from wineclass.io.cells.numbers import match_cells
from wineclass.io.cells.sentinels import SHORT_SENTINELS
from wineclass.io.names import grammar
from wineclass.io.names.matching import ColumnFinder, split_unit
from wineclass.io.names.units import (
    compute_conversion_factor,
    is_concentration_unit,
    is_known_unit,
    is_same_unit,
)

UPPER_LIMIT_FLAG = r"(?i)^([<≤]=? ?[a-z]*|ul?|nd|bdl|upper)$"
LOWER_LIMIT_FLAG = r"(?i)^([>≥]=? ?[a-z]*|ll|lower)$"
# Beside X_mean, or without a stem, these can also describe the sample: a texture's contrast.
_SPREAD_MARKERS = {"sd", "std", "stdev", "stddev", "deviation", "error", *grammar.AMBIGUOUS_MARKERS}
_RARE_EARTHS = {"la", "ce", "nd", "sm", "gd", "yb"}  # beside these, dy and eu are elements too
_ROLES_BY_KIND = {"error": "error", "bound": "error", "flag": "limit", "limit": "limit"}


@dataclass(frozen=True)
class Companion:
    """A column that describes a feature."""

    feature: str
    kind: str = "error"  # or "bound", "flag" (marks limits), "limit" (detection limits), "other"
    marker: str = ""
    side: int = 0
    coverage_factor: float | None = None
    unit: str = ""
    default_factor: float = 1.0  # applies if neither the file nor the user states one
    has_stated_unit: bool = False  # by the user

    @property
    def role(self) -> str:
        return _ROLES_BY_KIND.get(self.kind, "ignored")


def detect_companions(
    columns: Mapping[str, Column], units: Mapping[str, str]
) -> dict[str, Companion]:
    """Return the columns whose name and content both suggest that they describe another."""
    matches = grammar.find_companions(list(columns), lambda name: _can_be_feature(columns[name]))
    sides = {(feature, parsed.kind, parsed.side) for feature, parsed in matches.values()}
    companions, unconfirmed, confirmed_markers = {}, set(), set()
    for name, (feature, parsed) in matches.items():
        column, values = columns[name], columns[feature]
        if parsed.kind == "bound" and (feature, "bound", -parsed.side) not in sides:
            continue
        if not (kind := _confirm_kind(column, values, parsed)):
            continue
        unit = units.get(name) or parsed.unit
        feature_name = grammar.parse_value_name(feature)
        if parsed.is_relative:
            unit = RELATIVE_PERCENT if "%" in unit + parsed.unit else RELATIVE
        elif unit.lower() in feature_name.qualifiers and not is_concentration_unit(unit):
            unit = units.get(name, "")  # both names have it, as the gas mode in Fe [He] SD
        has_other_statistic = feature_name.statistic != parsed.statistic
        if parsed.marker in _SPREAD_MARKERS and (has_other_statistic or not parsed.stem):
            if kind != "error" or unit or _is_plausible_error(column, values):
                confirmed_markers.add(parsed.marker)
            unconfirmed.add(name)
        factor = parsed.coverage_factor
        companions[name] = Companion(feature, kind, parsed.marker, parsed.side, factor, unit)
    companions = {
        name: companion
        for name, companion in companions.items()
        if name not in unconfirmed or companion.marker in confirmed_markers
    }
    return companions | _detect_prefixed_errors(columns, units, companions)


def _detect_prefixed_errors(
    columns: Mapping[str, Column], units: Mapping[str, str], companions: Mapping[str, Companion]
) -> dict[str, Companion]:
    """Return columns such as dmag and eRV, unless they look like differences or estimates."""
    excluded = {*companions, *(c.feature for c in companions.values() if c.role == "error")}
    if not _RARE_EARTHS.isdisjoint(columns):
        excluded |= {"dy", "eu", "er"}
    names_by_stem = {split_unit(name)[0]: name for name in columns if name not in excluded}
    errors = {}
    for stem, name in names_by_stem.items():
        if not stem.startswith(("d", "e")) or stem[1:].lstrip("_") not in names_by_stem:
            continue
        column, feature = columns[name], columns[names_by_stem[stem[1:].lstrip("_")]]
        unit, feature_unit = (units.get(c.name) or split_unit(c.name)[1] for c in (column, feature))
        negatives = {value for value in column.finite_values if -99 < value < 0}
        if column.is_numeric and feature.is_numeric and negatives <= {-1, *SHORT_SENTINELS}:
            scale = compute_conversion_factor(unit, feature_unit) or 1.0
            if _is_plausible_error(column, feature, scale):
                errors[name] = Companion(feature.name, unit=unit)
    return errors


def _can_be_feature(column: Column) -> bool:
    return column.is_numeric or not column.filled_count or column.is_undetected


def _confirm_kind(column: Column, feature: Column, parsed: grammar.ParsedName) -> str | None:
    """Return the kind of companion that fits the cells, or None."""
    if parsed.kind in ("limit", "flag"):
        text = column.sample.text.drop_null()
        has_signs = match_cells(text, f"{UPPER_LIMIT_FLAG}|{LOWER_LIMIT_FLAG}").any()
        if parsed.kind == "flag" or parsed.marker == "l":
            if has_signs or not len(text):
                return "flag"
            is_code = column.is_integer and column.distinct_count <= max(2, column.filled_count / 2)
            return "other" if is_code or not column.is_numeric else None
        is_boolean = match_cells(text, r"(?i)^(-?[01](\.0*)?|t|f|true|false|y|n|yes|no)$").all()
        if has_signs or (is_boolean and parsed.marker.endswith(("lim", "lims", "limit", "ul"))):
            return "flag"
    if not column.filled_count:
        return parsed.kind
    if not column.is_numeric:
        return None
    if parsed.kind == "error" or not parsed.side:
        return parsed.kind
    differences = (column.numbers.values - feature.numbers.values) * parsed.side
    return "bound" if np.sum(differences < 0) <= 0.1 * np.sum(differences >= 0) else None


def _is_plausible_error(column: Column, feature: Column, scale: float = 1.0) -> bool:
    if not column.is_numeric or not feature.is_numeric:
        return True
    low, median, high = np.percentile(feature.finite_values, [25, 50, 75])
    error = scale * np.median(column.finite_values)
    if error < 0 and not match_cells(column.sample.text, r"^\(").any():
        return False
    return bool(abs(error) < max(abs(median), high - low) / 2)


def apply_settings(companion: Companion, setting: ErrorColumn) -> Companion:
    """Return a column of errors with the fields that `setting` states."""
    if setting.coverage_factor is not None:
        check_coverage_factor(setting.coverage_factor)
    changes = {name: value for name, value in vars(setting).items() if value is not None}
    kind = "bound" if companion.kind != "error" and companion.side else "error"
    return replace(companion, kind=kind, has_stated_unit="unit" in changes, **changes)


def check_coverage_factor(factor: float) -> None:
    """Raise InputError unless `factor` is a positive number."""
    if not isinstance(factor, int | float | np.number) or not 0 < factor < inf:
        raise InputError(f"the coverage factor must be a positive number, but is {factor!r}.")


class InvalidErrorUnit(InputError):
    """The errors in `column` have a unit that is implausible, or that cannot be converted."""

    def __init__(self, cause: str, column: str = "", hint: str = "") -> None:
        super().__init__(cause, hint=hint, option=Option("error_columns"))
        self.column = column


def resolve_unit(name: str, companion: Companion, feature_unit: str) -> str:
    """Return "", a relative unit, or a unit that differs from the feature's and converts to it."""
    if not (unit := companion.unit) or is_same_unit(unit, feature_unit):
        return ""
    if unit == "%":
        return RELATIVE_PERCENT
    if unit in (RELATIVE, RELATIVE_PERCENT) or compute_conversion_factor(unit, feature_unit):
        return unit
    is_qualifier = feature_unit.isalpha() and not is_known_unit(feature_unit)  # as in Zn (total)
    if companion.has_stated_unit or (feature_unit and not (is_qualifier and is_known_unit(unit))):
        target = quote_text(feature_unit) if feature_unit else "not stated"
        raise InvalidErrorUnit(
            f"the unit {quote_text(unit)} of {quote_text(name)} cannot be converted to the unit of"
            f" {quote_text(companion.feature)}, which is {target}.",
            name,
            hint="Set the unit of the errors with {option}.",
        )
    return ""


def detect_correlations(columns: Mapping[str, Column]) -> dict[str, tuple[str, str] | None]:
    """Return the columns named `a_b_corr`, each with its two columns if the table has both."""
    correlations: dict[str, tuple[str, str] | None] = {}
    stems = {n: n[:-5] for n in columns if n[-5:].lower() == "_corr" and "_" in n[1:-6]}
    finder = ColumnFinder(columns if stems else ())
    for name, stem in stems.items():
        values = columns[name].finite_values
        if finder.find(stem) or (np.abs(values[values > -99]) > 1).any():
            continue  # a corrected value
        splits = (
            (finder.find(stem[: gap.start()]), finder.find(stem[gap.end() :]))
            for gap in re.finditer("_", stem)
        )
        correlations[name] = next(((a, b) for a, b in splits if a and b and a != b), None)
    return correlations
