"""Recognizing tables that hold one sample per column."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.io.cells.numbers import is_number, is_value, parse_float
from wineclass.io.cells.table import Options, Row, count_filled
from wineclass.io.layout.header import is_unit
from wineclass.io.layout.row_filters import is_comment
from wineclass.io.names.matching import ColumnFinder, is_label_name, split_words
from wineclass.io.names.patterns import LIKELY_LABEL_NAME
from wineclass.preprocessing.channels import is_monotonic

AXIS_NAME = re.compile(
    r"(?i)\W*(wave[ _.]?(length|number|len)s?|wellen(länge|zahl)|lambda|λ"
    r"|(raman|chemical)[ _.]?shift|(nm|ppm|cm\^?[-⁻][1¹]|1/cm|m/z|2.?theta|2θ)\W*$)(?!.*(max|peak))"
)
MIN_AXIS_LENGTH = 7
_is_type_name = re.compile(
    r"(?i)[cdst]|u?int.*|float.*|double|real|num.*|str(ing)?|text|continuous|discrete|cps|counts"
).fullmatch


def is_table_row(row: Row, width: int) -> bool:
    """Return whether a row can be the first of the table, and is no title or comment."""
    return len(row) == width and count_filled(row) > width / 2 and not is_comment(row[0])


def has_samples_in_columns(head: Sequence[Row], width: int, options: Options) -> bool:
    """Return the user's setting, or else whether an outer column names the features.

    That is so if it holds the training table's features, a spectral axis, or unique names of which
    one starts a row of repeated labels.
    """
    if options.transpose is not None:
        return options.transpose
    rows = [row for row in head if is_table_row(row, width)]
    if len(rows) < 3 or width < 2:
        return False
    return _has_name_column(rows, options) or _has_name_column(move_names_first(rows), options)


def move_names_first(rows: list[Row]) -> list[Row]:
    """Move the last column to the front, if it holds unique names and the first holds numbers."""
    names = {row[-1] for row in rows if not is_number(row[-1])}
    if len(names) == len(rows) and 2 * sum(is_number(row[0]) for row in rows) >= len(rows):
        return [[row[-1], *row[:-1]] for row in rows]
    return rows


def _has_name_column(rows: Sequence[Row], options: Options) -> bool:
    first_column = [row[0] for row in rows]
    if options.expected_names:
        finder = ColumnFinder(options.expected_names)
        match_count = finder.count_matches(set(first_column[1:]))
        if 2 * match_count > min(len(options.expected_names), len(rows)):
            return 2 * finder.count_matches(rows[0]) <= match_count
    if any(map(is_label_name, rows[0][1:4] + rows[0][1:][-1:])):
        return False
    if 2 * sum(all(map(is_value, row[1:8] + row[1:][-8:])) for row in rows[1:]) < len(rows) - 1:
        return False  # a text column, such as the label of each row
    return _has_axis_column(rows) or (len(set(first_column)) == len(rows) and _has_label_row(rows))


def _has_axis_column(rows: Sequence[Row]) -> bool:
    start = next((index for index, row in enumerate(rows) if is_number(row[0])), 0)
    axis = np.array([parse_float(row[0]) for row in rows[start:]])
    if len(axis) < MIN_AXIS_LENGTH or not start or not is_monotonic(axis):
        return False
    if any(AXIS_NAME.match(row[0]) for row in rows[:start]):
        if any(AXIS_NAME.match(cell) for row in rows[:start] for cell in row[2:3]):
            raise InputError(
                "each spectrum has an axis column of its own; keep only the first, with one row"
                " of sample names, or save each spectrum to its own file."
            )
        return True
    # Without a name, an axis must differ from row numbers in its start and its step.
    steps = np.abs(np.diff(axis))
    is_regular = np.ptp(steps) < 0.05 * steps[0] and steps[0] != 1
    return bool(rows[0][0] in ("", "x", "X") and is_regular and axis.min() >= 100)


def _has_label_row(rows: Sequence[Row]) -> bool:
    for name, *cells in [*rows[:5], rows[-1]]:
        is_repeated = (
            1 < len(set(cells) - {""}) <= len(cells) / 2 and cells.count("") < len(cells) / 4
        )
        is_likely = len(name) > 1 and LIKELY_LABEL_NAME.fullmatch(split_words(name))  # Y is yttrium
        if is_repeated and (is_likely or is_label_name(name)):
            return True
    # Under any other name, the labels must follow the ids and be no units or data types.
    counts = Counter(rows[1][1:])
    return (
        len(set(rows[0])) == len(rows[0])
        and min(len(counts), *counts.values()) > 1
        and not any(is_value(c) or is_unit(c) or _is_type_name(c) for c in [rows[1][0], *counts])
    )
