"""Delimited text, parsed in parts on several threads."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.io.cells.background import map_ahead
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import is_number
from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.cells.table import (
    Block,
    Input,
    Row,
    Table,
    concatenate_blocks,
    make_default_names,
    make_ragged_row_error,
)
from wineclass.io.formats.dialect import DELIMITERS, Dialect, detect_dialect, detect_width
from wineclass.io.formats.spectra import read_spectrum_file
from wineclass.io.formats.text import (
    has_odd_quote_count,
    iter_parts,
    open_text,
    read_head,
    read_whole_lines,
)
from wineclass.io.layout.grid import find_layout, read_transposed
from wineclass.io.layout.row_filters import is_comment, is_sentence
from wineclass.io.layout.transposition import has_samples_in_columns
from wineclass.preprocessing.channels import parse_headers

USUAL_DECIMAL_MARKS = {",": ".", ";": ","}  # by delimiter; the others occur with both


def read_delimited(source: Input) -> Table:
    """Open delimited text, detecting its dialect and layout from the first lines."""
    options, notes = source.options, source.notes
    size, text = source.get_size(), open_text(source)
    lines = read_head(text)
    dialect = detect_dialect(lines, options.delimiter)
    head = list(dialect.split_rows(lines))
    check_column_count(width := detect_width(head, dialect.delimiter))
    head = [dialect.trim_row(row, width) for row in head]
    is_spectrum = (
        width == 2 < len(options.expected_names)
        and sum(bool(row) and is_number(row[0]) for row in head) > 2
    )
    if is_spectrum and parse_headers(options.expected_names) is not None:
        return read_spectrum_file(source)
    source = replace(source, usual_decimal_marks=USUAL_DECIMAL_MARKS.get(dialect.delimiter, ".,"))
    delimiter_name = DELIMITERS.get(dialect.delimiter, quote_text(dialect.delimiter))
    description = f"{text.encoding.lower().removesuffix('-sig')} text separated by {delimiter_name}"
    if has_samples_in_columns(head, width, options):
        rows = dialect.split_rows(chain(lines, iter(lambda: read_whole_lines(text, 0), "")))
        rows = (dialect.trim_row(row, width) for row in rows)
        return read_transposed(description, rows, width, source)

    layout = find_layout(description, head, width, source)
    table = layout.table
    texts = iter_parts(text, dialect.skip_rows(layout.start, lines), dialect.quote, size, width)

    def iter_blocks() -> Iterator[Block]:
        row_offset = layout.start
        parts = map_ahead(lambda item: (_Part(item[0], dialect, width), item[1]), texts)
        for part, progress in parts:
            table.literal_na_columns |= {table.names[index] for index in part.quoted_na_indices}
            yield replace(part.make_block(row_offset, notes), progress=progress)
            row_offset += part.row_count

    quoted_word = re.compile(rf"{dialect.quote}[^\W\d]\w*{dialect.quote}")
    table.quotes_text = any(map(quoted_word.search, lines[layout.start :]))
    return layout.attach_blocks(iter_blocks())


class _Part:
    """The parsed rows of one part of the text, whose position in the file is not yet known."""

    def __init__(self, text: str, dialect: Dialect, width: int) -> None:
        self.dialect, self.width = dialect, width
        self.ragged_rows: dict[int, str] = {}  # by their numbers within the part
        self.cells = self._parse_cells(text, null_values=[""])
        self.row_count = len(self.cells) + len(self.ragged_rows)
        self.ends_with_newline = text.endswith("\n")
        self.ends_in_quotes = _ends_in_quotes(text, dialect)
        self.quoted_na_indices = []
        if dialect.quote in text and f"{dialect.quote}NA{dialect.quote}" in text:
            cells = self._parse_cells(text, null_values=["NA"], quoted_strings_can_be_null=False)
            self.quoted_na_indices = [i for i, c in enumerate(cells) if c.index("NA").as_py() >= 0]

    def _parse_cells(self, text: str, **options: object) -> pa.Table:
        def skip_row(row: csv.InvalidRow) -> str:
            self.ragged_rows[row.number] = row.text
            return "skip"

        # Arrow reuses its memory, whereas new bytes objects cost page faults.
        data = pa.scalar(self.dialect.clean_text(text), pa.large_string()).as_buffer()
        types = dict.fromkeys(names := make_default_names(self.width), pa.string())
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote,
                ignore_empty_lines=False,
                invalid_row_handler=skip_row,
            ),
            csv.ConvertOptions(column_types=types, strings_can_be_null=True, **options),
        )

    def make_block(self, row_offset: int, notes: Notes) -> Block:
        """Return the rows of data, numbered as in the file."""
        last = row_offset + self.row_count
        if self.ends_in_quotes:
            raise InputError(f"a quote in row {last} is never closed; the file may be truncated.")
        row_numbers = np.delete(np.arange(row_offset, last) + 1, [n - 1 for n in self.ragged_rows])
        block = Block(self.cells, row_numbers)
        trimmed_rows = {}
        for index, line in self.ragged_rows.items():
            number = row_offset + index
            row = self.dialect.trim_row(next(self.dialect.split_rows([line])), self.width)
            if len(row) == self.width:
                trimmed_rows[number] = row
            elif any(row):
                self._check_comment(row, number, number == last and not self.ends_with_newline)
                notes.add_rows("Left out as a comment", [number])
                notes.add_remark(row)
        if not trimmed_rows:
            return block
        rest = Block.from_rows(list(trimmed_rows.values()), trimmed_rows, self.width)
        block = concatenate_blocks([block, rest])
        return block.take(np.argsort(block.row_numbers))

    def _check_comment(self, row: Row, number: int, is_unterminated: bool) -> None:
        """Refuse a ragged row unless it is prose, since any of its cells could be misplaced."""
        is_prose = not any(map(is_number, row)) and len(row) <= self.width / 2 + 1
        if not (is_comment(row[0]) or (is_prose and (is_sentence(row[0]) or not is_unterminated))):
            raise make_ragged_row_error(row, number, self.width, is_unterminated)


def _ends_in_quotes(text: str, dialect: Dialect) -> bool:
    """Return whether an unpaired quote opens a cell, and is not inside one as in 5" disk."""
    quote, delimiter = dialect.quote, re.escape(dialect.delimiter)
    quoted_cell = rf"(?<![^\n{delimiter}]){quote}(?:[^{quote}]|{quote}{quote})*+({quote}?)"
    return has_odd_quote_count(text, quote) and not all(re.findall(quoted_cell, text))
