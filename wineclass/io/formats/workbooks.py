"""Excel and OpenDocument workbooks."""

import re
import struct
import zipfile
from typing import cast

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import quote_text
from wineclass.io.cells.numbers import is_number
from wineclass.io.cells.size_limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit
from wineclass.io.cells.table import Input, Table, select_sheet
from wineclass.io.formats.base import translate_parser_errors
from wineclass.io.formats.percentages import (
    SHEET_PATH,
    convert_percent_cells,
    find_xls_percent_cells,
    format_percent,
)
from wineclass.io.layout.grid import HEAD_ROWS, format_rows, read_grid, read_transposed
from wineclass.io.layout.transposition import has_samples_in_columns

MODEL_MESSAGE = "is a model file, not a table; give it in place of the training table."
ZIP_MESSAGE = "is a zip archive but no workbook; if it holds tables, give it the suffix .zip."
OLE_MESSAGE = (
    "is a workbook with a password, or another program's compound file, such as Shimadzu's or"
    " JASCO's; remove the password, or export it as text."
)
OLE_ROOT = "Root Entry".encode("utf-16-le")
OLE_WORKBOOK_STREAM = b"(?i)" + "book\0".encode("utf-16-le")


def read_workbook(source: Input) -> Table:
    """Read the selected sheet, or else the first visible one that holds a table."""
    stream, options, is_open_document = source.stream, source.options, False
    with translate_parser_errors():
        if is_archive := stream.read(2) == b"PK":
            _check_size(archive := zipfile.ZipFile(stream))
            is_open_document = "content.xml" in archive.namelist()
            if not is_open_document and not any(
                "workbook" in n.lower() for n in archive.namelist()
            ):
                raise FileError(
                    MODEL_MESSAGE if source.name.lower().endswith(".wcm") else ZIP_MESSAGE
                )
            stream = convert_percent_cells(archive) or stream
        elif not re.search(OLE_WORKBOOK_STREAM, content := stream.read()) and OLE_ROOT in content:
            raise FileError(OLE_MESSAGE)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        default = _find_table_sheet(book) if options.sheet is None else 0
        name = book.sheet_names[
            select_sheet(book.sheet_names, options.sheet, default, source.notes)
        ]
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_open_document)
    if not sheet.end:
        raise InputError(
            f"its sheet {quote_text(name)} is empty.",
            hint="Choose another with {option}.",
            option=Option("sheet"),
        )
    _check_cell_count(sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False)
    with translate_parser_errors():
        for row_index, index in [] if is_archive else find_xls_percent_cells(stream, name):
            rows[row_index][index] = format_percent(cast(float, rows[row_index][index]))
    for (top, left), (bottom, _) in [] if is_open_document else sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:  # a label merged across rows belongs to each
            row[left : left + 1] = rows[top][left : left + 1]
    if first_column := (sheet.start or (0, 0))[1]:
        rows = [row[first_column:] for row in rows]
    description, width = f"a workbook, sheet {quote_text(name)}", len(rows[0])
    if has_samples_in_columns(format_rows(rows[:HEAD_ROWS]), width, options):
        return read_transposed(description, format_rows(rows), width, source)
    return read_grid(description, rows, source)


def _find_table_sheet(book: CalamineWorkbook) -> int:
    """Return the index of the first visible sheet that holds numbers rather than notes."""

    def count_numbers(sheet: CalamineSheet) -> int:
        rows = format_rows([row[:20] for row in sheet.to_python(nrows=40)])
        return sum(is_number(cell) for row in rows for cell in row)

    counts = {
        index: count_numbers(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
        for index, sheet in enumerate(book.sheets_metadata)
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    }
    if not counts:
        raise FileError(
            "has no visible sheet.", hint="Name one with {option}.", option=Option("sheet")
        )
    return next(index for index, count in counts.items() if 4 * count >= max(counts.values()))


def _check_size(archive: zipfile.ZipFile) -> None:
    """calamine allocates a full rectangle, so one distant cell could exhaust the memory."""
    unpacked_size = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked_size, MAX_UNPACKED_BYTES, "bytes when unpacked", "save the sheet as CSV")
    if "content.xml" in archive.namelist():
        for xml in archive.read("content.xml").split(b"<table:table "):
            _check_open_document_size(xml)
    for name in filter(SHEET_PATH.fullmatch, archive.namelist()):
        height = width = 0
        with archive.open(name) as sheet:
            if name.endswith(".bin"):  # its BrtWsDim record holds the first and last indices
                if record := re.search(rb"(?s)\x94\x01\x10(.{16})", sheet.read(1000)):
                    _check_cell_count(*struct.unpack("<4I", record[1])[1::2])
                continue
            while xml := sheet.read(2**22):
                cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', xml)
                width = max([width, *map(_parse_column_letters, {column for column, _ in cells})])
                height = max(height, int(cells[-1][1]) if cells else 0)
                _check_cell_count(height, width)


def _check_open_document_size(sheet: bytes) -> None:
    height = width = 0
    for row in sheet.split(b"<table:table-row")[1:]:
        height += max(map(int, re.findall(rb'rows-repeated="(\d+)"', row)), default=1)
        if cells := row.rpartition(b"office:value-type")[0]:  # up to the last filled cell
            repeats = [int(n) - 1 for n in re.findall(rb'columns-repeated="(\d+)"', cells)]
            width = max(width, cells.count(b"<table:table-cell") + sum(repeats))
            _check_cell_count(height, width)


def _check_cell_count(height: int, width: int) -> None:
    hint = "delete any cells far from the table, or save it as CSV"
    check_limit(height * width, MAX_SHEET_CELLS, "cells in a sheet", hint)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
