"""Locating the title, the header, the units and the first row of data in a sheet or text file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wineclass.core.exceptions import FileError, InputError
from wineclass.io.cells.numbers import detect_decimal_marks, is_number, is_value
from wineclass.io.cells.size_limits import MAX_COLUMNS, MAX_SHEET_CELLS, check_limit
from wineclass.io.cells.table import (
    Block,
    Input,
    Row,
    Table,
    count_filled,
    format_cell,
    make_default_names,
    make_ragged_row_error,
)
from wineclass.io.layout.header import (
    apply_unit_row,
    find_header,
    has_only_values,
    is_unit,
    make_column_names,
    merge_qtegra_header,
    parse_orange_roles,
)
from wineclass.io.layout.row_filters import filter_rows, is_comment
from wineclass.io.layout.transposition import AXIS_NAME, is_table_row, move_names_first

HEAD_ROWS = 120
EDGE_COLUMNS = 8  # at each end of a row: enough to distinguish data from a header


@dataclass(frozen=True)
class Layout:
    """The structure of a table, as its first rows show it."""

    table: Table  # without its rows
    header_rows: list[Row]  # the names and the units, as in the file
    start: int  # the number of rows above the data
    has_comments: bool  # False if the ids themselves start with #

    def attach_blocks(self, blocks: Iterable[Block]) -> Table:
        """Return the table of `blocks`, without the rows that are not samples."""
        self.table.blocks = (
            filter_rows(block, self.header_rows, self.has_comments, self.table.notes)
            for block in blocks
        )
        return self.table


def format_rows(rows: Iterable[Sequence[Any]]) -> list[Row]:
    """Return the cells as stripped text."""
    return [[format_cell(cell).strip() for cell in row] for row in rows]


def read_grid(description: str, rows: Sequence[Sequence[Any]], source: Input) -> Table:
    """Return the table in a rectangle of cells."""
    head, width = format_rows(rows[:HEAD_ROWS]), len(rows[0])
    layout = find_layout(description, head, width, source)
    block = Block.from_rows(rows[layout.start :], range(layout.start + 1, len(rows) + 1), width)
    return layout.attach_blocks([block])


def read_transposed(description: str, rows: Iterable[Row], width: int, source: Input) -> Table:
    """Return the table whose samples are the columns of `rows`."""
    options, notes = source.options, source.notes
    kept: list[Row] = []
    for number, row in enumerate(rows, 1):
        if not kept and len(row) == width - 1 > 2 and all(row) and not is_comment(row[0]):
            row = ["", *row]  # R writes no name for its row names
        has_cells = any(map(is_number, row[1:])) or count_filled(row) > 1
        is_data = kept and has_cells and not is_comment(row[0])
        if is_table_row(row, width) or (is_data and len(row) == width):
            kept.append(row)
            check_limit(len(kept), MAX_COLUMNS, "rows of features", "keep fewer features")
            check_limit(len(kept) * width, MAX_SHEET_CELLS, "cells", "put the samples in rows")
        elif is_data:
            raise make_ragged_row_error(row, number, width)
        elif any(row):
            notes.add_rows("Left out before transposing", [number])
            notes.add_remark(row)
    if not kept:
        raise FileError("has no full row to transpose; use one column per sample.")
    kept = move_names_first(kept)
    notes.add_sentence("Each column is read as a sample, so later row numbers count the columns.")
    if options.transpose is None and options.header is None:  # it was detected from the names
        source = replace(source, options=replace(options, header=True))
    if AXIS_NAME.match(kept[0][0]) and len(set(kept[0])) == width:
        kept[0][0] = "sample"  # the corner names the axis, not the ids beside it
    columns = list(zip(*kept, strict=True))
    return read_grid(f"{description}, transposed", columns, source)


def find_layout(description: str, head: Sequence[Row], width: int, source: Input) -> Layout:
    """Find the header and the first row of data among a file's first rows."""
    options, notes = source.options, source.notes
    head, roles = merge_qtegra_header(head)
    full = [index for index, row in enumerate(head) if len(row) == width and any(row)]
    has_comments = not _have_comment_like_ids([head[index] for index in full])
    full = [index for index in full if not (has_comments and is_comment(head[index][0]))]
    first_index, numeric_columns = _find_first_data_row(head, full, width)
    below = [head[index] for index in full if index > first_index]
    orange_roles = parse_orange_roles(head, width) if options.header is not False else None
    header_index = (
        0 if orange_roles else find_header(head, first_index, below, numeric_columns, options)
    )

    units: dict[str, str] = {}
    if header_index is None:
        names, start = make_default_names(width), first_index
        while start - 1 in full and has_only_values(head[start - 1], numeric_columns):
            start -= 1
        if options.header is False:
            start = min([start, *(i for i in full if count_filled(head[i]) > width / 2)])
    else:
        last_is_empty = not any(head[index][-1] for index in full)
        names = make_column_names(head, header_index, width, last_is_empty)
        start = 3 if orange_roles else header_index + 1
        while start < first_index and _is_unit_row(
            head[start], head[header_index], numeric_columns
        ):
            names, stated_units = apply_unit_row(names, head[start])
            units = units or stated_units
            start += 1
        meaning = "Orange's types and roles" if orange_roles else "units"
        row_numbers = [index + 1 for index in range(header_index + 1, start) if any(head[index])]
        notes.add_rows(f"Read as {meaning}, not as a sample", row_numbers)
    above = range(start if header_index is None else header_index)
    notes.add_rows("Left out above the table", [index + 1 for index in above if any(head[index])])
    notes.add_remark(["\n".join(" ".join(filter(None, head[index])) for index in above)])
    body = [head[index] for index in full if index >= start]
    marks = detect_decimal_marks(names, body, source)
    roles |= {name: role for name, role in zip(names, orange_roles or [], strict=False) if role}
    header_rows = [] if header_index is None else head[header_index:start]
    if "," in marks.values():
        description += ", with decimal commas"
    if not header_rows:
        description += ", without a header"
    table = Table(description, names, iter(()), notes, bool(header_rows), units, marks, roles)
    header_rows = [row for row in header_rows if len(row) == width and any(row)]
    return Layout(table, header_rows, start, has_comments)


def _find_first_data_row(head: Sequence[Row], full: list[int], width: int) -> tuple[int, set[int]]:
    """Return the index of the first row of mostly numbers, and those of the numeric columns."""
    edges = [c for c in range(width) if c < EDGE_COLUMNS or c >= width - EDGE_COLUMNS]
    numbers = {index: {c for c in edges if is_number(head[index][c])} for index in full}
    if not any(numbers.values()):  # every value of a sample may be a non-detect
        numbers = {i: {c for c in edges if head[i][c] and is_value(head[i][c])} for i in full}
    votes = Counter(column for columns in numbers.values() for column in columns)
    if not votes:
        return _find_first_text_row(head, full, width), set()
    numeric_columns = {column for column, count in votes.items() if 4 * count > max(votes.values())}
    candidates = [index for index in full if numbers[index]]
    min_filled = min(2, np.median([count_filled(head[index]) for index in candidates]) / 2)
    data_indices = (
        index
        for index in candidates
        if len(numbers[index]) > _count_words(head[index], numeric_columns)
        and count_filled(head[index]) > min_filled
    )
    return next(data_indices, candidates[0]), numeric_columns


def _find_first_text_row(head: Sequence[Row], full: list[int], width: int) -> int:
    """Return the index of the first row of data in a table of text. Unlike names, levels repeat."""
    start = next((i for i, index in enumerate(full) if count_filled(head[index]) > width / 2), None)
    if start is None or start == len(full) - 1 or width < 2:
        raise InputError(
            "no rows of numbers were found; expected one row per sample, with a column per feature."
        )
    columns = zip(*(head[index] for index in full[start:]), strict=True)
    repeated_count = sum(first in others for first, *others in columns)
    return full[start] if repeated_count > width / 2 else full[start + 1]


def _have_comment_like_ids(rows: Sequence[Row]) -> bool:
    """Return whether most rows of numbers start like a comment, as samples #1 and #2 do."""
    are_marked = [bool(is_comment(row[0])) for row in rows if any(map(is_number, row[1:]))]
    return 2 * sum(are_marked) > len(are_marked)


def _count_words(row: Row, columns: set[int]) -> int:
    return sum(not is_value(row[column]) for column in columns if column < len(row))


def _is_unit_row(row: Row, header: Row, numeric_columns: set[int]) -> bool:
    """Return whether a row under the header holds units, a horizontal rule or nothing."""
    if not "".join(row).strip("-–=|: "):
        return True
    if is_comment(row[0]) or not _count_words(row, numeric_columns) or any(map(is_number, row)):
        return False
    new = {
        index for index, cell in enumerate(row) if cell and cell not in header[index : index + 1]
    }
    return new <= numeric_columns or 2 * sum(bool(is_unit(row[index])) for index in new) >= len(new)
