"""Matching the columns of new samples to those of a training table, and their roles."""

from collections.abc import Mapping
from dataclasses import replace

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import format_count, format_names
from wineclass.data.dataset import Dataset
from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT
from wineclass.io.cells.columns import Column
from wineclass.io.cells.table import Table
from wineclass.io.names import matching
from wineclass.io.roles import identifiers
from wineclass.io.roles.assignment import (
    ColumnRoles,
    RoleSettings,
    is_acquisition_data,
    pair_columns,
)
from wineclass.io.roles.companions import Companion, detect_companions, detect_correlations

_SAMPLE_ROLES = dict.fromkeys(["feature", "label", "weight"], "ignored")  # others are unchanged


def _get_training_roles(training: Dataset) -> dict[str, str]:
    roles = dict(training.reading.roles) if training.reading else {}
    if training.y is not None and "label" not in roles.values():
        roles[str(training.y.name)] = "label"
    return roles | dict.fromkeys(training.features, "feature")


def match_names(table: Table, training: Dataset) -> dict[str, str]:
    """Return the table's name for each column of the training table that it has."""
    finder = matching.ColumnFinder(table.names)
    expected = _get_training_roles(training)
    matches = {name: name for name in expected if name in finder.names}
    matched = set(matches)
    for name in expected:
        if name not in matches and (match := finder.find(str(name))) and match not in matched:
            matches[name] = match
            matched.add(match)
    if missing := [feature for feature in training.features if feature not in matches]:
        raise FileError(
            f"has no column {format_names(missing)}, which {training.name} has; add it, empty"
            " if it was not measured.",
            hint="Or leave it out of the training table with {option}.",
            option=Option("roles", "ignored"),
        )
    return matches


def match_positions(columns: Mapping[str, Column], training: Dataset) -> dict[str, str]:
    """Match columns without names to the training table's, with or without its label and id."""
    if training.reading is None or training.reading.has_header:
        raise InputError(
            f"no row names its columns; add a header with {format_names(training.features)}."
        )
    roles = _get_training_roles(training)
    for present in (list(columns), [name for name in columns if columns[name].filled_count]):
        for omitted in ((), ("label",), ("label", "id"), set(roles.values()) - {"feature"}):
            if len(expected := [n for n in roles if roles[n] not in omitted]) == len(present):
                return dict(zip(expected, present, strict=True))
    raise FileError(
        f"has {format_count(len(columns), 'column')} and no header; give it the {len(roles)}"
        f" columns of {training.name}, with or without the label."
    )


def assign_sample_roles(
    table: Table,
    columns: Mapping[str, Column],
    training: Dataset,
    matches: Mapping[str, str],
    settings: RoleSettings,
) -> ColumnRoles:
    """Give columns the role that they have in the training table, else a stated or detected one."""
    training_roles = {
        matches[n]: role for n, role in _get_training_roles(training).items() if n in matches
    }
    stated = settings.resolve_roles(table.names)
    companions, correlations = detect_companions(columns, table.units), detect_correlations(columns)
    if reading := training.reading:
        for name in reading.error_columns.keys() & matches.keys():
            column = reading.error_columns[name]
            if (feature := matches.get(str(column.feature))) is None:
                training_roles[matches[name]] = "ignored"
                continue
            companion = companions.get(matches[name], Companion(feature))
            unit, factor = companion.unit, column.coverage_factor or 1.0
            if (
                unit in ("", RELATIVE, RELATIVE_PERCENT)
                and name not in reading.percent_error_columns
            ):
                unit = column.unit or ""
                companion = replace(companion, has_stated_unit=unit == RELATIVE)
            companions[matches[name]] = replace(
                companion, feature=feature, unit=unit, default_factor=factor
            )
    roles = {name: companion.role for name, companion in companions.items()}
    roles |= dict.fromkeys(correlations, "correlation")
    for name, role in training_roles.items():
        # A column that was ignored only for being empty can hold errors here.
        if role != "ignored" or name not in roles:
            roles[name] = _SAMPLE_ROLES.get(role, role)
    for role in ("id", "group"):
        if role in stated.values():
            roles = {name: "ignored" if old == role else old for name, old in roles.items()}
    roles |= {name: _SAMPLE_ROLES.get(role, role) for name, role in stated.items()}
    roles |= {matches[feature]: "feature" for feature in training.features}

    kept = settings.resolve_kept_columns(table.names)
    others = [
        column
        for name, column in columns.items()
        if name not in roles
        and not is_acquisition_data(column)
        and (name not in kept or identifiers.has_id_name(column))
    ]
    ids = [
        name for name, role in table.declared_roles.items() if role == "id" and name not in roles
    ]
    ids += [c.name for c in identifiers.rank_ids(others, next(iter(columns.values())), None)]
    if ids and "id" not in roles.values():
        roles[ids[0]] = "id"
    others = [column for column in others if column.name not in roles]
    if "group" not in roles.values() and (groups := identifiers.find_groups(others, None)):
        roles[groups[0].name] = "group"
    roles = {name: roles.get(name, "ignored") for name in columns}
    error_columns = settings.resolve_error_columns(table.names)
    preferred = stated.keys() | {name for name in training_roles if training_roles[name] == "error"}
    categorical = [matches[name] for name in training.categorical_features]
    return pair_columns(roles, companions, correlations, preferred, error_columns, categorical)
