"""Removing rows that are not samples: empty rows, comments, repeated headers and footers."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wineclass.core.text import quote_text
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import is_number, match_cells, parse_float
from wineclass.io.cells.table import Block, Row, format_cell
from wineclass.io.names.matching import normalize_text
from wineclass.io.names.remarks import parse_remark

COMMENT = r"^\s*(#($|[^A-Z]|[A-Z][a-z_ ,;\t]|[A-Z]+($|[^A-Z/!?]))|%|//|```)"  # not #N/A or #REF!
is_comment = re.compile(COMMENT).match
_SUMMARY = re.compile(
    r"(grand )?totals?|sum|summe|mean|average|avg|median|min(imum)?|max(imum)?|count|"
    r"r?s\.?d\.?|st(d|andard)?\.? ?(dev(iation)?)?\.?|mittelwert|moyenne",
    re.IGNORECASE,
)
_DEVIATIONS = pa.array(
    spelling
    for word in ("sd", "s.d.", "std", "stdev", "std dev", "std. dev.", "standard deviation", "rsd")
    for spelling in (word, word.upper(), word.title(), word.capitalize())
)


def is_sentence(text: str) -> bool:
    """Return whether a cell is prose rather than an id or a label."""
    return len(text.split()) > 3 or ": " in text or bool(parse_remark(text))


def filter_rows(block: Block, header: Row | None, has_comments: bool, notes: Notes) -> Block:
    """Return the block without empty rows, comments, repeated headers, statistics and footer."""
    keep = ~_match_rows(block, [""] * block.cells.num_columns)
    if not keep.all():
        is_inside = np.logical_or.accumulate(keep[::-1])[::-1] | (block.progress < 1)
        notes.add_rows("Left out as empty", block.row_numbers[~keep & is_inside])
    masks = {}
    if header is not None and len(header) == block.cells.num_columns:
        masks["a repeat of the header"] = _match_rows(block, header)
    # Comment marks sort before the digits, so most files need no regular expression search.
    first = block.cells[0]
    if has_comments and first.type == pa.string() and pc.any(pc.less(first, "0")).as_py():
        masks["a comment"] = match_cells(first, COMMENT)
        for comment in first.filter(masks["a comment"]).unique().to_pylist():
            notes.add_remark([comment])
    masks["a mean or standard deviation of other rows"] = _find_statistics(block)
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


def _find_statistics(block: Block) -> np.ndarray:
    """Return which rows are in a run of statistics, such as Mean and SD below each class."""
    mask = np.zeros(len(block.row_numbers), bool)
    for column in block.cells.columns[:2]:
        if column.type != pa.string() or not pc.any(pc.is_in(column, _DEVIATIONS)).as_py():
            continue
        is_summary = match_cells(column, f"(?i)^({_SUMMARY.pattern}):?$")
        runs = np.cumsum(~is_summary)[is_summary]
        # One word alone can be a class or an id, as SD is for South Dakota.
        words = pd.Series(column.to_numpy()[is_summary])
        mask[is_summary] |= words.groupby(runs).transform("nunique").to_numpy() > 1
    return mask


def _match_rows(block: Block, row: Row) -> np.ndarray:
    """Return which rows of the block equal `row`."""
    mask = np.ones(len(block.row_numbers), bool)
    # The first column is usually text, which is slower to compare than floats.
    for index in [*range(1, len(row)), 0]:
        column, cell = block.cells[index], row[index]
        if column.type == pa.string():
            mask &= pc.equal(pc.utf8_trim_whitespace(column), cell).fill_null(not cell).to_numpy()
        elif not cell:
            mask &= column.null_count > 0 and column.is_null().to_numpy()
        else:
            mask &= is_number(cell) and column.to_numpy() == parse_float(cell)
        if not mask.any():
            break
    return mask


def _get_footer_text(block: Block, index: int, follows_gap: bool) -> str | None:
    """Return the first cell of a row at the table's end, if the row is a total or a footnote."""
    cells = ((column, normalize_text(format_cell(column[index].as_py()))) for column in block.cells)
    filled = ((column, cell) for column, cell in cells if cell)
    column, cell = next(filled, (block.cells[0], ""))
    if _SUMMARY.fullmatch(cell.rstrip(":")):  # unless "average" is one of the classes
        return cell if pc.sum(pc.equal(column, column[index])).as_py() == 1 else None
    is_note = is_sentence(cell) or (follows_gap and " " in cell and not cell[-1].isdigit())
    return cell if is_note and next(filled, None) is None else None
