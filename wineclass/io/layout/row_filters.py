"""Removing rows that are not samples: empty rows, comments, repeated headers and footers."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import is_number, is_value, match_cells
from wineclass.io.cells.table import Block, Row, format_cell
from wineclass.io.names.matching import normalize_text
from wineclass.io.names.remarks import parse_remark

COMMENT = r"^\s*(#($|[^A-Z]|[A-Z][a-z_ ,;\t]|[A-Z]+($|[^A-Z/!?]))|%|//|```)"  # not #N/A or #REF!
is_comment = re.compile(COMMENT).match
MAX_HEADER_CANDIDATES = 20  # per block; every id can equal the name of its column
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|mean|average|avg|median|min(imum)?|max(imum)?|count|"
    r"r?s\.?d\.?|st(d|andard)?\.? ?(dev(iation)?)?\.?|mittelwert|moyenne",
    re.IGNORECASE,
)
# Alone, SD and STD can also be a class, such as South Dakota.
_SHORT_DEVIATION = r"(?i)^ *(sd|std)[ :]*$"
_DEVIATION = r"(?i)^[ %]*(s\.d\.|rsd|st(d|andard)?\.? ?dev(iation)?\.?)[ (%):]*$"


def is_sentence(text: str) -> bool:
    """Return whether a cell is prose rather than an id or a label."""
    return len(text.split()) > 3 or ": " in text or bool(parse_remark(text))


def filter_rows(
    block: Block, header_rows: Sequence[Row], has_comments: bool, notes: Notes
) -> Block:
    """Return the block without empty rows, comments, repeated headers, statistics and footer."""
    keep = ~_match_rows(block, [""] * block.cells.num_columns)
    if not keep.all():
        is_inside = np.logical_or.accumulate(keep[::-1])[::-1] | (block.progress < 1)
        notes.add_rows("Left out as empty", block.row_numbers[~keep & is_inside])
    masks = {}
    # Skipping the columns that hold only numbers saves a third of the time to read a file.
    text_indices = [i for i, cells in enumerate(block.cells.columns[:2]) if _may_hold_words(cells)]
    if header_rows:
        is_header = np.any([_match_rows(block, row) for row in header_rows], axis=0)
        _check_changed_header(block, text_indices, header_rows[0], is_header)
        masks["a repeat of the header"] = is_header
    # Comment marks sort before the digits, so most files need no regular expression search.
    first = block.cells[0]
    if has_comments and pc.any(pc.less(first, "0")).as_py():
        masks["a comment"] = match_cells(first, COMMENT)
        for comment in first.filter(masks["a comment"]).unique().to_pylist():
            notes.add_remark([comment])
    masks["a mean or standard deviation of other rows"] = _find_statistics(block, text_indices)
    for kind, mask in masks.items():
        notes.add_rows(f"Left out as {kind}", block.row_numbers[mask & keep])
        keep &= ~mask
    for index in np.flatnonzero(keep)[:0:-1] if block.progress == 1 else []:
        if not (footer := _get_footer_text(block, index, follows_gap=not keep[index - 1])):
            break
        message = f"Left out below the table, starting {quote_text(footer)}"
        notes.add_rows(message, [block.row_numbers[index]])
        notes.add_remark([footer])
        keep[index] = False
    return block if keep.all() else block.take(np.flatnonzero(keep))


def _may_hold_words(cells: pa.ChunkedArray) -> bool:
    """Return False if every cell starts with a sign, a decimal mark or a digit."""
    extremes = pc.min_max(cells).as_py()
    return extremes["min"] is not None and (extremes["min"] < "+" or extremes["max"] >= ":")


def _find_statistics(block: Block, text_indices: Sequence[int]) -> np.ndarray:
    """Return which rows hold statistics: RSD below a sample, or Mean and SD below a class."""
    mask = np.zeros(len(block.row_numbers), bool)
    for column in block.cells.select(text_indices).columns:
        if not match_cells(column, f"{_DEVIATION}|{_SHORT_DEVIATION}").any():
            continue
        cells = pd.Series(column.to_numpy()).str.strip()
        mask |= match_cells(column, _DEVIATION)
        is_short = match_cells(column, _SHORT_DEVIATION)
        ids = cells[~is_short].dropna()
        if 1 < is_short.sum() <= len(ids) and ids.is_unique:
            mask |= is_short
        is_summary = match_cells(column, f"(?i)^ *({_SUMMARY.pattern})[ :]*$")
        runs = np.cumsum(~is_summary)[is_summary]
        mask[is_summary] |= cells[is_summary].groupby(runs).transform("nunique").to_numpy() > 1
    return mask


def _match_rows(block: Block, row: Row) -> np.ndarray:
    """Return which rows of the block equal `row`, in any letter case."""
    mask = np.ones(len(block.row_numbers), bool)
    for column, cell in zip(block.cells, row, strict=True):
        mask &= _match_text(column, cell)
        if not mask.any():
            break
    return mask


def _match_text(column: pa.ChunkedArray, text: str) -> np.ndarray:
    keys = pc.ascii_lower(pc.utf8_trim_whitespace(column))
    return pc.equal(keys, pc.ascii_lower(text)).fill_null(not text).to_numpy()


def _check_changed_header(
    block: Block, text_indices: Sequence[int], header: Row, is_repeat: np.ndarray
) -> None:
    """Refuse a row that resembles the header, since the rows below it hold other features."""
    for position in (index for index in text_indices if not is_value(header[index])):
        is_candidate = _match_text(block.cells[position], header[position]) & ~is_repeat
        for index in np.flatnonzero(is_candidate)[:MAX_HEADER_CANDIDATES]:
            row = [(column[index].as_py() or "").strip() for column in block.cells]
            changes = [(old, new) for old, new in zip(header, row, strict=True) if old != new]
            is_typed_alike = all(is_number(old) == is_number(new) for old, new in changes)
            if is_typed_alike and (len(changes) < len(row) - 1 or not any(map(is_number, row))):
                old, new = max(changes, key=all)
                raise InputError(
                    f"row {block.row_numbers[index]} is another header, with {quote_text(new)} in"
                    f" place of {quote_text(old)}; give the table one header with all columns."
                )


def _get_footer_text(block: Block, index: int, follows_gap: bool) -> str | None:
    """Return the first cell of a row at the table's end, if the row is a total or a footnote."""
    cells = ((column, normalize_text(format_cell(column[index].as_py()))) for column in block.cells)
    filled = ((column, cell) for column, cell in cells if cell)
    column, cell = next(filled, (block.cells[0], ""))
    if _SUMMARY.fullmatch(cell.rstrip(":")):  # unless "average" is one of the classes
        return cell if pc.sum(pc.equal(column, column[index])).as_py() == 1 else None
    is_note = is_sentence(cell) or (follows_gap and " " in cell and not cell[-1].isdigit())
    return cell if is_note and next(filled, None) is None else None
