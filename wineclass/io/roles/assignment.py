"""Assigning a role to every column of a table."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import format_names, quote_text
from wineclass.data.reading import ROLES, ErrorColumn
from wineclass.io.cells.columns import Column
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.table import Table
from wineclass.io.names import matching, patterns
from wineclass.io.names.channels import group_channels
from wineclass.io.roles import identifiers, labels, text_features
from wineclass.io.roles.companions import (
    Companion,
    apply_settings,
    check_coverage_factor,
    detect_companions,
    detect_correlations,
)


@dataclass(frozen=True)
class RoleSettings:
    """The user's settings for the columns, as `read_table` takes them."""

    label: str | int | None = None
    roles: Mapping[str, str] | None = None
    group: str | int | None = None
    error_columns: Mapping[str, ErrorColumn] | None = None
    coverage_factor: float | None = None
    # A function gets the names in the header, like `usecols` in pandas but all at once.
    keep: Sequence[str | int] | Callable[[Sequence[str]], list[str]] = ()
    text_features: bool = False

    def resolve_roles(self, columns: Sequence[str]) -> dict[str, str]:
        """Return the roles that the settings state, under the file's own column names."""
        roles = {}
        for column, role in (self.roles or {}).items():
            if role not in ROLES:
                raise InputError(
                    f"{quote_text(role)} is not a role; choose from {format_names(ROLES, 20)}."
                )
            name = matching.find_column(column, columns)
            roles[name] = "feature" if role == "categorical" else role
        roles = dict.fromkeys(self.resolve_error_columns(columns), "error") | roles
        for role, choice in (("group", self.group), ("label", self.label)):
            if choice is not None and choice is not False:
                roles = {name: "ignored" if old == role else old for name, old in roles.items()}
                roles[matching.find_column(choice, columns)] = role
        for role in ("label", "id", "group", "weight"):
            if len(several := [name for name in roles if roles[name] == role]) > 1:
                raise InputError(f"only one of {format_names(several)} can be the {role}.")
        if self.coverage_factor is not None:
            check_coverage_factor(self.coverage_factor)
        return roles

    def resolve_categorical_columns(self, columns: Sequence[str]) -> set[str]:
        """Return the columns with the role "categorical", which `resolve_roles` makes features."""
        roles = (self.roles or {}).items()
        return {matching.find_column(n, columns) for n, role in roles if role == "categorical"}

    def resolve_kept_columns(self, columns: Sequence[str]) -> list[str]:
        """Return `keep` under the file's own column names."""
        if callable(self.keep):
            return self.keep(columns)
        kept = [self.keep] if isinstance(self.keep, str) else self.keep or ()
        return [matching.find_column(name, columns) for name in kept]

    def resolve_error_columns(self, columns: Sequence[str]) -> dict[str, ErrorColumn]:
        """Return `error_columns` under the file's own column names."""
        return {
            matching.find_column(name, columns): replace(
                setting, feature=setting.feature and matching.find_column(setting.feature, columns)
            )
            for name, setting in (self.error_columns or {}).items()
        }


@dataclass
class ColumnRoles:
    """The role of every column, and the features that other columns describe."""

    roles: dict[str, str]
    companions: dict[str, Companion] = field(default_factory=dict)
    correlations: dict[str, tuple[str, str]] = field(default_factory=dict)
    label_candidates: list[str] = field(default_factory=list)
    categorical_features: list[str] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)  # those that `text_features` takes

    def get_column(self, role: str) -> str | None:
        """Return the column with a role that only one column can have."""
        return next((name for name in self.roles if self.roles[name] == role), None)


def assign_roles(
    table: Table, columns: Mapping[str, Column], settings: RoleSettings
) -> ColumnRoles:
    """Detect a role for every column that neither the user nor the file has given one."""
    stated, notes = settings.resolve_roles(table.names), table.notes
    declared = {name: role for name, role in table.declared_roles.items() if name in columns}
    declared_label = next((name for name in declared if declared[name] == "label"), None)
    overridden = {"label", *stated.values()} - {"ignored"}
    roles = {n: "ignored" if r in overridden else r for n, r in declared.items() if r != "label"}
    roles |= stated

    def get_unassigned() -> list[Column]:
        return [column for name, column in columns.items() if name not in roles]

    def ignore_columns(reason: str, is_ignored: Callable[[Column], object]) -> None:
        for column in list(filter(is_ignored, get_unassigned())):
            roles[column.name] = "ignored"
            notes.add_names(f"Left out as {reason}", [column.name])

    def assign_first(role: str, candidates: Sequence[Column]) -> None:
        if candidates and role not in roles.values():
            roles[candidates[0].name] = role

    ignore_columns("empty", lambda c: not c.filled_count and not c.is_undetected)
    companions, correlations = detect_companions(columns, table.units), detect_correlations(columns)
    ignore_columns("flags", lambda c: c.name in companions and companions[c.name].kind == "other")
    roles = {name: companion.role for name, companion in companions.items()} | roles
    roles = dict.fromkeys(correlations, "correlation") | roles
    coordinates = find_coordinates(get_unassigned())
    ignore_columns("coordinates, which could cause target leakage", coordinates.__contains__)
    ignore_columns(
        "acquisition data", lambda c: is_acquisition_data(c) and c.name != declared_label
    )
    if any(map(patterns.SURVEY_MAGNITUDE_NAME.match, columns)):
        ignore_columns("acquisition data", lambda c: patterns.SURVEY_COUNT_NAME.fullmatch(c.name))
    for column in get_unassigned():  # a detection in a sample makes it an outlier
        if column.is_undetected and not matching.is_label_name(column.name):
            roles[column.name] = "feature"
    assign_first("weight", list(filter(_is_weight, get_unassigned())))

    first = next(iter(columns.values()))
    label = next((columns[name] for name in stated if stated[name] == "label"), None)
    candidates = [
        column
        for column in columns.values()
        if (column.name not in roles or column is label)
        and (not identifiers.is_serial(column, first) or matching.is_label_name(column.name))
    ]
    ranks = labels.rank_labels(candidates, declared_label)
    if label is None and settings.label is not False:
        label = labels.choose_label(ranks)
    if label:
        roles[label.name] = "label"
    elif settings.label is not False:
        notes.add_sentence("No column looks like a label, so the table has no classes.")
    assign_first("id", ids := identifiers.rank_ids(get_unassigned(), first, label))
    assign_first("group", identifiers.find_groups(get_unassigned(), label))
    ignore_columns("ids or row numbers", lambda c: c in ids or identifiers.has_id_name(c))
    texts = [column for column in get_unassigned() if not column.is_numeric]
    text_columns = text_features.choose_text_features(texts, label, notes)
    roles |= {column.name: "ignored" for column in texts}
    if settings.text_features:
        roles |= dict.fromkeys(text_columns, "feature")
    else:
        text_features.note_unused_columns(text_columns, notes)
    ignore_columns(
        "unused columns of classes",
        lambda c: c in ranks and _is_label(c, ranks[c], label, notes),
    )
    ignore_columns("sequence numbers or dates", _is_sequence_number)
    if channels := set().union(*group_channels(c.name for c in get_unassigned()).values()):
        ignore_columns("no channels of the spectrum", lambda c: c.name not in channels)
    for column in get_unassigned():
        if column.words in ("weight", "weights"):
            notes.add_sentence(
                f"{quote_text(column.name)} is a feature; if it holds the weights of the rows,"
                " give it the role “weight”."
            )

    roles = {name: roles.get(name, "feature") for name in columns}
    _check_wide_layout([c for c in columns.values() if c.name not in stated], roles)
    error_columns = settings.resolve_error_columns(table.names)
    features = (column for name, column in columns.items() if roles[name] == "feature")
    coded = settings.resolve_categorical_columns(table.names)
    categorical = [c for c in features if c.name in coded or text_features.is_categorical(c)]
    text_features.note_leaks(categorical, label, notes)
    names = [column.name for column in categorical]
    assigned = pair_columns(roles, companions, correlations, stated, error_columns, names)
    assigned.text_columns = text_columns
    unpaired = [name for name in roles if assigned.roles[name] != roles[name]]
    notes.add_names("Left out as errors, limits or correlations that no feature uses", unpaired)
    assigned.label_candidates = [column.name for column in dict.fromkeys([label, *ranks]) if column]
    return assigned


def pair_columns(
    roles: Mapping[str, str],
    companions: Mapping[str, Companion],
    correlations: Mapping[str, tuple[str, str] | None],
    stated: Collection[str],
    error_columns: Mapping[str, ErrorColumn],
    categorical_features: list[str],
) -> ColumnRoles:
    """Pair errors, limits and correlations with numeric features, and ignore the others."""
    paired: dict[str, Companion] = {}
    errors_by_feature: dict[str, list[str]] = {}
    numeric = {name for name in roles if roles[name] == "feature"} - set(categorical_features)
    previous_feature = ""
    for name, role in roles.items():
        previous_feature = name if name in numeric else previous_feature
        if role not in ("error", "limit"):
            continue
        companion = companions.get(name, Companion(previous_feature))
        if role == "error":
            companion = apply_settings(companion, error_columns.get(name, ErrorColumn()))
        elif companion.role != "limit":
            companion = replace(companion, kind="limit")
        if not companion.feature:
            raise InputError(
                f"the {role}s in {quote_text(name)} belong to no feature; put the column to the"
                " right of its feature, or name it after the feature.",
                hint="Or name the feature with {option}." if role == "error" else "",
                option=Option("error_columns"),
            )
        if companion.feature in numeric:
            paired[name] = companion
            if role == "error":
                errors_by_feature.setdefault(companion.feature, []).append(name)
    for candidates in errors_by_feature.values():
        # One column is used, or the two sides of an asymmetric error. e_X is the lower side of E_X.
        best, *others = sorted(candidates, key=lambda name: (name not in stated, name[:2] != "E_"))
        side = paired[best].side
        partners = [n for n in others if side and (paired[n].side == -side or n == f"e{best[1:]}")]
        partners.sort(key=lambda n: paired[n].coverage_factor != paired[best].coverage_factor)
        for name in set(others) - set(partners[:1]):
            del paired[name]
    correlated = {
        name: pair
        for name, pair in correlations.items()
        if pair and roles[name] == "correlation" and errors_by_feature.keys() >= set(pair)
    }
    companion_names = {n for n, role in roles.items() if role in ("error", "limit", "correlation")}
    unpaired = companion_names - paired.keys() - correlated.keys()
    roles = {**roles, **dict.fromkeys(unpaired, "ignored")}
    return ColumnRoles(roles, paired, correlated, categorical_features=categorical_features)


def is_acquisition_data(column: Column) -> bool:
    """Return whether a column describes the measurement, and not the sample."""
    words = column.words
    # A survey numbers its fields, but a magnetic field is measured.
    if words == "field" or patterns.FLAG_NAME.fullmatch(words):
        return column.is_integer or (words != "field" and not column.is_numeric)
    return bool(
        patterns.ACQUISITION_NAME.fullmatch(words)
        or patterns.COVERAGE_NAME.fullmatch(words)
        or patterns.SURVEY_NAME.fullmatch(column.name)
        or patterns.INTERNAL_STANDARD_NAME.match(column.name)
    )


def _is_sequence_number(column: Column) -> bool:
    """Return whether a column's integers number vials, injections or dates."""
    if column.is_integer and patterns.YEAR_NAME.fullmatch(column.words):
        is_year = (column.finite_values >= 1800) & (column.finite_values <= 2200)
        return bool(is_year.mean() > 0.5 or column.words == "year")
    return column.is_integer and bool(patterns.SEQUENCE_NAME.fullmatch(column.words))


def _check_wide_layout(columns: Sequence[Column], roles: Mapping[str, str]) -> None:
    """Refuse one row per sample and analyte, which would be read as replicates of one feature."""
    results = [c for c in columns if patterns.RESULT_NAME.fullmatch(c.words) and c.is_numeric]
    analytes = [c for c in columns if results and patterns.ANALYTE_NAME.fullmatch(c.words)]
    ids = [c for c in columns if analytes and roles[c.name] in ("id", "group")]
    if ids and analytes[0].distinct_count > 1 and identifiers.has_repeated_cells(ids[0]):
        raise FileError(
            f"has one row per sample and {quote_text(analytes[0].name)}; pivot it to one row per"
            " sample.",
            hint=f"To read it as it is, name {quote_text(results[0].name)} with {{option}}.",
            option=Option("roles", "feature"),
        )


def _is_weight(column: Column) -> bool:
    if not patterns.WEIGHT_NAME.fullmatch(column.words) or not column.is_numeric:
        return False
    # In a laboratory, "Sample weight (g)" is a measurement.
    return not matching.split_unit(column.name)[1] and column.name.casefold() != "sample weight"


def find_coordinates(columns: Sequence[Column]) -> set[Column]:
    all_words = "\n".join(column.words for column in columns)
    coordinates: set[Column] = set()
    for axes in patterns.COORDINATE_AXES:
        if all(axis.search(all_words) for axis in axes):
            first, second = (
                {c: axis.sub("", c.words, 1) for c in columns if axis.search(c.words)}
                for axis in axes
            )
            shared = set(first.values()) & set(second.values())
            # A proper motion is a measurement.
            shared = {rest for rest in shared if not re.search(r"\b(pm|mu|motion)\b", rest)}
            coordinates |= {c for c in columns if {first.get(c), second.get(c)} & shared}
    by_name = {column.name: column for column in columns}
    # These letters also name colors and brain waves, so the values must be in range for angles.
    for pair in (("l", "b"), ("alpha", "delta")):
        angles = [by_name[name] for name in pair if name in by_name and by_name[name].is_numeric]
        if len(angles) == 2 and not {"a", "beta"} & by_name.keys():
            x, y = (column.finite_values for column in angles)
            is_in_range = x.min() >= 0 and x.max() <= 360 and abs(y).max() <= 90
            if is_in_range and (coordinates or x.max() > 90):
                coordinates |= set(angles)
    return coordinates


def _is_label(column: Column, rank: labels.Rank, label: Column | None, notes: Notes) -> bool:
    """Return whether a column of numbers holds other classes, or encodes those of `label`."""
    if rank >= labels.Rank.TEXT:
        return True
    if label is None or column.distinct_count < 2:
        return False
    low, high = column.finite_values.min(), column.finite_values.max()
    if (low, high) == (0, 1):
        # An indicator is a feature, unless it is named after the label or one of its classes.
        label_words = {label.words, *label.sample.keys.unique().to_pylist()}
        if {word for word in column.words.split() if len(word) > 1} & label_words:
            return labels.is_nested(label, column)
        if labels.is_nested(column, label):
            notes.add_sentence(
                f"The feature {quote_text(column.name)} alone determines the class; if it was"
                " derived from the label, ignore it to avoid target leakage."
            )
        return False
    is_code = low in (0, 1) and high - low == column.distinct_count - 1
    is_same_size = column.distinct_count == label.distinct_count
    return bool(is_code or is_same_size) and labels.is_nested(column, label)
