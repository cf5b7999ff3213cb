"""An input file, and its cells under their column names, independent of its format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.exceptions import FileError, InputError
from wineclass.core.text import format_count, format_names, quote_text
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.size_limits import MAX_CELLS, check_column_count, check_limit

type Row = list[str]

NO_ROWS_MESSAGE = "has no rows of data; add a row for each sample."


@dataclass(frozen=True)
class Options:
    """The user's settings for reading a file. None means auto-detect."""

    encoding: str | None = None
    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    transpose: bool | None = None
    expected_names: Sequence[str] = ()  # the training table's features, to locate the header


@dataclass(frozen=True)
class Input:
    """A seekable, unpacked file. `directory` is None for an upload."""

    stream: BinaryIO
    name: str
    options: Options
    directory: Path | None = None
    notes: Notes = field(default_factory=Notes)
    usual_decimal_marks: str = ""  # those that occur with its delimiter, if it is text

    def get_size(self) -> int:
        """Return the size in bytes, and rewind the stream."""
        size = self.stream.seek(0, 2)
        self.stream.seek(0)
        return size


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table."""

    cells: pa.Table  # strings, booleans, integers, floats or times; null if empty or masked
    row_numbers: NDArray[np.int64]  # in the file, from 1
    progress: float = 1.0  # the fraction of the file that was read; 1 only in the last block

    @classmethod
    def from_rows(
        cls, rows: Sequence[Sequence[Any]], row_numbers: Iterable[int], width: int
    ) -> Block:
        """Return a block of text columns."""
        columns = [
            pa.array([format_cell(row[index]) or None for row in rows], pa.string())
            for index in range(width)
        ]
        cells = pa.table(columns, names=make_default_names(width))
        return cls(cells, np.fromiter(row_numbers, np.int64))

    def take(self, indices: NDArray[np.intp]) -> Block:
        """Return the rows with these indices."""
        return Block(self.cells.take(indices), self.row_numbers[indices], self.progress)


def concatenate_blocks(blocks: Sequence[Block]) -> Block:
    """Return one block with the rows of all `blocks`."""
    cells = pa.concat_tables([block.cells for block in blocks], promote_options="permissive")
    row_numbers = np.concatenate([block.row_numbers for block in blocks])
    return Block(cells, row_numbers, blocks[-1].progress)


def format_cell(cell: Any) -> str:
    """Return a cell as a spreadsheet displays it: 7, not 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e19:
        return str(int(cell))
    return "" if cell is None else str(cell)


def trim_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip whitespace, and the quotes that the parser kept because a space preceded them."""
    if pc.utf8_trim_whitespace(cells).equals(cells):
        return cells
    trimmed = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1"))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def select_sheet(
    names: Sequence[str],
    sheet: str | int | None,
    default_index: int,
    notes: Notes | None,
    kind: str = "sheet",
) -> int:
    """Return the index of the sheet, or other part of a file, with this name or position."""
    indices = [i for i, name in enumerate(names) if str(sheet).casefold() == name.casefold()]
    indices += [index for index in range(len(names)) if str(sheet) == str(index)]
    if sheet is not None and not indices:
        raise FileError(f"has no {kind} {quote_text(sheet)}; choose from {format_names(names)}.")
    index = default_index if sheet is None else indices[0]
    if notes is not None:
        notes.add_names(f"Other {kind}s are left out", [*names[:index], *names[index + 1 :]])
    return index


def make_ragged_row_error(row: Row, number: int, width: int, is_last: bool = False) -> InputError:
    """Return the error for a row with too few or too many cells."""
    advice = (
        "the file seems to be truncated" if is_last and len(row) < width else "correct that row"
    )
    cells = format_count(len(row), "cell")
    return InputError(f"row {number} has {cells} where the others have {width}; {advice}.")


def count_filled(row: Row) -> int:
    """Return the number of cells that are not empty."""
    return len(row) - row.count("")


def make_default_name(index: int) -> str:
    """Return the name of a column that the file does not name."""
    return f"column {index}"


def make_default_names(width: int) -> list[str]:
    """Return the column names of a file without a header."""
    return list(map(make_default_name, range(width)))


@dataclass
class Table:
    """An open file: its rows, which can be iterated once, and what it states about its columns."""

    description: str  # the format, with its delimiter and encoding or its sheet
    names: list[str]
    blocks: Iterator[Block]
    notes: Notes
    has_header: bool = True
    units: dict[str, str] = field(default_factory=dict)  # those stated apart from the names
    decimal_marks: dict[str, str] = field(default_factory=dict)  # a point for unlisted columns
    declared_roles: dict[str, str] = field(default_factory=dict)
    column_descriptions: dict[str, str] = field(default_factory=dict)
    axis_unit: str = ""  # of the positions that name the channels of a spectrum
    quotes_text: bool = False  # all text is in quotes, as R writes it, so a bare NA is missing
    # The columns in which quotes or a type declare NA to be text, such as the code of Namibia.
    # For delimited text, it is complete once all rows have been read.
    literal_na_columns: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        check_column_count(len(self.names))
        if not self.names:
            raise FileError("has no column of numbers or text; add one for each feature.")
        for name, count in Counter(self.names).items():
            if count > 1:
                raise InputError(
                    f"{count} columns are named {quote_text(name)}; rename all but one."
                )

    def iter_chunks(self, min_cell_count: float) -> Iterator[Block]:
        """Yield the rows in blocks of at least `min_cell_count` cells, except for the last."""
        blocks, cell_count, has_rows = [], 0, False
        for block in self.blocks:
            raise_if_cancelled()
            if len(block.row_numbers):
                blocks.append(block)
                cell_count, has_rows = cell_count + len(block.row_numbers) * len(self.names), True
                check_limit(cell_count, MAX_CELLS, "cells", "keep fewer rows or columns")
            if cell_count >= min_cell_count:
                yield concatenate_blocks(blocks)
                blocks, cell_count = [], 0
        if not has_rows:
            raise FileError(NO_ROWS_MESSAGE)
        if blocks:
            yield concatenate_blocks(blocks)

    def read_all(self) -> Block:
        """Return all rows as one block."""
        return next(self.iter_chunks(inf))
