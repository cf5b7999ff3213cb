"""Finding the row that names the columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.io.cells.numbers import is_number, is_value, parse_float
from wineclass.io.cells.table import Options, Row, count_filled, make_default_name
from wineclass.io.layout.row_filters import is_comment
from wineclass.io.names.grammar import is_error_marker
from wineclass.io.names.matching import (
    ColumnFinder,
    is_label_name,
    normalize_text,
    split_unit,
    split_words,
)
from wineclass.io.names.patterns import ID_NAME
from wineclass.preprocessing.channels import is_monotonic

AXIS_CELLS = 40  # enough to distinguish wavelengths from a spectrum
is_unit = re.compile(
    r"[(\[].*[)\]]|.*%.*|-+|.{0,5}/.{1,7}|°.?|[mµμunkcd]?[gmlLs]\^?[23²³]?|pp[mbt]|mag|deg|mas|units?"
).fullmatch
_is_qualifier = re.compile(r"(?i)lo[dq]|m?dl|flags?|q|qual(ifier)?|units?").fullmatch
_SERIAL_PART = re.compile(r"\d+|^[A-Z]$")
ORANGE_TYPES = {"c", "continuous", "d", "discrete", "s", "string", "text", "t", "time"}
ORANGE_ROLES = {"class": "label", "weight": "weight", "ignore": "ignored", "meta": "ignored"}
ORANGE_ROLES |= {flag[0]: role for flag, role in ORANGE_ROLES.items()}


def find_header(
    head: Sequence[Row],
    first_index: int,
    below: Sequence[Row],
    numeric_columns: Collection[int],
    options: Options,
) -> int | None:
    """Return the header's index, given the first row of numbers and the rows `below` it."""
    first_row = head[first_index]
    width = len(first_row)
    if options.header is False:
        return None
    if expected_names := options.expected_names:
        finder = ColumnFinder(expected_names)
        match_counts = list(map(finder.count_matches, head[: first_index + 1]))
        index = int(np.argmax(match_counts))
        if 2 * match_counts[index] > len(expected_names) and len(head[index]) == width:
            return index
    if _is_axis(first_row, below) or _has_role_name(first_row, below):
        return first_index
    used_count = sum(map(any, zip(first_row, *below, strict=True)))
    below = [row for row in below if any(map(is_number, row))]  # no repeats of the header
    data_rows = [first_row, *below[:10], *below[-2:]]
    rows = {index: _uncomment_row(row, width) for index, row in enumerate(head[:first_index])}

    def is_plain(index: int) -> bool:
        return not (head[index] and is_comment(head[index][0]))

    def is_sample(row: Row) -> bool:
        has_values = len(row) == width and has_only_values(row, numeric_columns)
        return has_values and not _has_role_name(row, data_rows)

    candidates = [
        index
        for index, row in rows.items()
        if width - is_plain(index) <= len(row) <= width
        and count_filled(row) > used_count / 2
        and not is_sample(row)
    ]
    if len(candidates) > 1:
        return max(candidates, key=lambda i: (_count_names(rows[i], data_rows), is_plain(i), i))
    if candidates:
        return candidates[0]
    above = head[first_index - 1] if first_index else []
    is_filled = count_filled(above) > max(2, used_count / 2)
    if len(above) != width and is_filled and not is_comment(above[0]):
        raise InputError(
            f"row {first_index} names {len(above)} columns, but row {first_index + 1} has {width}"
            " cells; make them match, and put quotes around text that contains the delimiter."
        )
    return first_index if options.header else None


def parse_orange_roles(head: Sequence[Row], width: int) -> list[str] | None:
    """Return each column's role or "", if rows 2 and 3 hold Orange's types and flags."""
    if len(head) < 4 or ORANGE_TYPES.isdisjoint(head[1][:width]):
        return None
    types, flag_cells = ((row + [""] * width)[:width] for row in head[1:3])
    flags = [re.sub(r"\S+=(\\ |\S)*", "", cell).split() for cell in flag_cells]
    if not (
        # A discrete type can also be a list of its values.
        all(cell in ORANGE_TYPES or not cell or " " in cell for cell in types)
        and all(flag in ORANGE_ROLES for cell in flags for flag in cell)
    ):
        return None
    roles = [ORANGE_ROLES[cell[0]] if cell else "" for cell in flags]
    for index, role in enumerate(roles):
        if flags[index] in (["m"], ["meta"]) and types[index] in ("s", "string", "text"):
            roles[index] = ""  # it may be the id
        elif role and role in roles[:index]:
            roles[index] = "ignored"
    return roles


def merge_qtegra_header(head: Sequence[Row]) -> tuple[Sequence[Row], dict[str, str]]:
    """Replace Qtegra's rows of blocks, zeros, analytes and units, if `head` starts with them.

    Each block repeats all analytes. The calibrated block, or else the raw one, holds the features.
    Returns the rows, and the role "ignored" for the columns of the other blocks.
    """
    source = next((s for s in ("ExtCal", "Raw") if f"{s}.Average" in head[0]), None)
    if source is None or len(head) < 5 or len(set(map(len, head[:4]))) > 1:
        return head, {}
    markers = {f"{source}.Average": "", f"{source}.STD": " SD", f"{source}.RSD": " RSD"}
    names, roles = [], {}
    for block, analyte in zip(head[0], head[2], strict=True):
        if block in markers or block in ("", "|"):
            names.append(analyte + markers[block] if block in markers else "")
        else:
            names.append(f"{block} {analyte}")
            roles[names[-1]] = "ignored"
    return [[], [], names, [split_unit(cell)[1] for cell in head[3]], *head[4:]], roles


def has_only_values(row: Row, numeric_columns: Collection[int]) -> bool:
    """Return whether a row has a value, such as <LOD, and no word in the numeric columns."""
    cells = [row[index] for index in numeric_columns]
    return any(cells) and all(map(is_value, cells))


def _count_names(row: Row, data_rows: Sequence[Row]) -> int:
    """Count the cells that are not units, values or text that occurs in the data."""
    columns = list(zip(*data_rows, strict=True))
    # S1 resembles the ids S2 and S3 below it, and A resembles B and C.
    id_pattern, *id_patterns = (_SERIAL_PART.sub("0", cell) for cell in (row[0], *columns[0]))
    is_id = id_pattern != row[0] and row[0] not in columns[0] and set(id_patterns) == {id_pattern}
    return -is_id + sum(
        cell not in column and not is_unit(cell) and not is_value(cell)
        for cell, column in zip(row, columns, strict=False)
    )


def _has_role_name(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a row of mostly numbers has "Class" or "ID" above different cells."""
    return bool(below) and any(
        (is_label_name(cell) or ID_NAME.fullmatch(split_words(cell)))
        and not re.search(r"\d", cell)
        and all(not other[index].startswith(cell[:2]) for other in below)
        for index, cell in enumerate(row[:AXIS_CELLS])
    )


def _uncomment_row(row: Row, width: int) -> Row:
    """Remove the comment mark with which NumPy and TOPCAT start a header."""
    if not row or not is_comment(row[0]):
        return row
    first_name = row[0].lstrip("#%/ ")
    return [first_name, *row[1:]] if first_name else row[len(row) > width :]


def _is_axis(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a row's numbers name the columns, as wavelengths or positions do."""
    indices = [index for index, cell in enumerate(row[:AXIS_CELLS]) if is_number(cell)]
    axis = np.array([parse_float(row[index]) for index in indices])
    if len(axis) < 3 or not below or not is_monotonic(axis):
        return False
    others = np.array([[parse_float(other[index]) for index in indices] for other in below[:20]])
    is_regular = np.allclose(np.diff(axis), axis[1] - axis[0], atol=0)
    if not any(map(is_monotonic, others)) and (len(axis) >= 10 or (len(axis) >= 5 and is_regular)):
        return True
    if row[:AXIS_CELLS] == [str(index) for index in range(len(row[:AXIS_CELLS]))]:  # from pandas
        return bool((others % 1 > 0).mean() > 0.5)
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    is_distant = np.maximum(low - axis, axis - high) > 10 * (high - low)
    is_long_or_named = len(axis) >= 10 or len(axis) < len(row[:AXIS_CELLS])
    return len(others) >= 5 and is_long_or_named and is_distant.mean() > 0.6


def make_column_names(head: Sequence[Row], index: int, width: int, last_is_empty: bool) -> Row:
    """Return the header's names. Repeated ones are completed from the rows above or a neighbor."""
    names = [normalize_text(cell) for cell in _uncomment_row(head[index], width)]
    if len(names) < width:  # R writes no name for its row names
        names = [*names, ""] if last_is_empty else ["", *names]
    for row in reversed(head[:index]):
        if len(row) != width or count_filled(row) < 2:
            break
        above = [normalize_text(cell) for cell in row]
        groups: Iterator[str] = accumulate(above, lambda left, cell: cell or left)
        counts = Counter(names)
        names = [
            f"{group} {re.sub('(?i)^(mean|value)$', '', name)}".strip()
            if name and counts[name] > 1
            else name or cell_above
            for name, group, cell_above in zip(names, groups, above, strict=True)
        ]
        if len(set(names) - {""}) == count_filled(names):
            break
    counts, feature = Counter(names), ""
    for position, name in enumerate(names):
        is_repeated = counts[name] > 1 or name in ("±", "+/-")
        if feature and is_repeated and (is_error_marker(name) or _is_qualifier(name)):
            names[position] = f"{feature} {name}"
        else:
            feature = name
    return [name or make_default_name(index) for index, name in enumerate(names)]


def apply_unit_row(names: Row, row: Row) -> tuple[Row, dict[str, str]]:
    """Return the names, extended by error markers such as 2σ in `row`, and the units."""
    names, units = names.copy(), {}
    for index, cell in enumerate(cell.strip("()[]-– ") for cell in row[: len(names)]):
        is_named = names[index] != make_default_name(index)
        if index and is_error_marker(cell) and (not is_named or re.search(r"\d", cell)):
            names[index] = f"{names[index if is_named else index - 1]} {cell}"
        elif cell:
            units[names[index]] = cell
    return names, units
