"""Reading limit flags, and finding a detection limit for each non-detect."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wineclass.core.validation import FloatArray
from wineclass.io.cells.columns import Column, build_columns
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import match_cells
from wineclass.io.cells.table import Block, Table
from wineclass.io.roles.companions import LOWER_LIMIT_FLAG, UPPER_LIMIT_FLAG, Companion
from wineclass.io.roles.identifiers import has_id_name
from wineclass.io.values.missing import TrainingValues

LIMIT_NOTES = {
    -1: "Read as upper limits; a method that needs a value uses half the limit",
    1: "Read as lower limits; a method that needs a value uses the limit",
}
LIMIT_ROW_NAME = (
    r"(?i)^(lo[dq]|mdl|(lower |method )?detection limits?|limit of detection)( ?\(.*)?$"
)
METHOD_ROW_NAME = r"(?i)^(analy\w+ )?(method|units?)( code| symbol)?$"
LIMIT_ROW_SEARCH_COUNT = 10  # rows at each end of a block


def build_sample_columns(
    table: Table, block: Block, detection_limits: dict[str, float]
) -> tuple[Block, dict[str, Column]]:
    """Return a block without its row of detection limits, and its columns.

    Such a row updates `detection_limits`, which applies to later blocks too.
    """
    row_count, name = len(block.row_numbers), table.names[0]
    top = min(row_count, LIMIT_ROW_SEARCH_COUNT)
    bottom = max(top, row_count - LIMIT_ROW_SEARCH_COUNT)
    ends, cells = np.r_[:top, bottom:row_count], block.cells[0]
    cells = pa.chunked_array([*cells[:top].chunks, *cells[bottom:].chunks], cells.type)
    first = Column(name, cells, block.row_numbers[ends], heading=name)
    limit_rows = ends[match_cells(first.text, LIMIT_ROW_NAME)]
    rows = np.union1d(limit_rows, ends[match_cells(first.text, METHOD_ROW_NAME)])
    is_limit_row = 0 < len(limit_rows) < 3 and len(rows) < len(ends)
    # Among measurements, LOD marks a non-detect.
    if is_limit_row and (has_id_name(first) or not first.is_numeric):
        limit_cells = build_columns(table, block.take(limit_rows[:1]))
        detection_limits |= {name: cell.numbers.values[0] for name, cell in limit_cells.items()}
        treatment = "Read as detection limits or methods, not as samples"
        table.notes.add_rows(treatment, block.row_numbers[rows])
        block = block.take(np.delete(np.arange(row_count), rows))
    columns = build_columns(table, block)
    for name, limit in detection_limits.items():
        columns[name].detection_limit = limit
    return block, columns


def read_limit_flags(column: Column, companion: Companion) -> NDArray[np.int8]:
    """Return -1 where a flag marks an upper limit, +1 for a lower limit, else 0."""
    flags = match_cells(column.text, LOWER_LIMIT_FLAG).astype(np.int8)
    flags -= match_cells(column.text, UPPER_LIMIT_FLAG)
    if "lim" in companion.marker or companion.marker == "ul":
        # As in the NASA Exoplanet Archive, 1 is an upper limit and -1 a lower one.
        flags[match_cells(column.text, r"(?i)^(1(\.0*)?|t|true|y|yes)$")] = -companion.side or -1
        flags[match_cells(column.text, r"^-1(\.0*)?$")] = 1
    return flags


def estimate_detection_limit(values: FloatArray, flags: NDArray[np.number] | None) -> float:
    """Return the median of the stated upper limits, else the lowest positive value, else 0."""
    if flags is not None and len(stated := values[(flags < 0) & (values > 0)]):
        return float(np.median(stated))
    detected = values[values > 0]
    if len(detected):
        return float(detected.min())
    return np.nan if (values < 0).any() else 0.0  # 0 is no limit for a signed quantity


def fill_limits(
    column: Column,
    values: FloatArray,
    flags: NDArray[np.int8] | None,
    stated_limits: Mapping[str, FloatArray],
    training: TrainingValues | None,
    notes: Notes,
) -> NDArray[np.int8] | None:
    """Set each non-detect and over-range cell in `values` to a limit, and return all limit flags.

    `stated_limits` holds the numbers in the feature's "limit" and "error" columns.
    """
    cells, is_over_range = column.numbers, np.isposinf(column.numbers.values)
    has_nondetects = cells.is_nondetect is not None or cells.may_be_nondetect is not None
    if flags is None and not has_nondetects and not is_over_range.any():
        return None
    flags = np.zeros(len(values), np.int8) if flags is None else flags.copy()
    is_nondetect = (flags < 0) & np.isnan(column.numbers.values)
    if cells.is_nondetect is not None:
        is_nondetect |= cells.is_nondetect
    if cells.may_be_nondetect is not None and not training and column.is_undetected:
        is_nondetect |= cells.may_be_nondetect
    if training:
        fallback = training.detection_limits[column.name]
        source = "the training table's stated limit or lowest detected value"
    else:
        fallback = estimate_detection_limit(values, flags)
        has_stated_limit = (values[flags < 0] > 0).any()
        source = "the median stated limit" if has_stated_limit else "the lowest detected value"
    if fallback == 0:
        source = "0, since no limit is stated and no value was detected"
    sources = {
        "the limit in the row's limit column": stated_limits.get("limit", np.nan),
        "the limit in the row's error column": stated_limits.get("error", np.nan),
        "the limit in the row of detection limits": column.detection_limit,
        source: fallback,
    }
    for index, (phrase, limits) in enumerate(sources.items()):
        # n.d. also means "not determined", so it is a non-detect only if its row has a limit.
        is_candidate = is_nondetect
        if index < 2 and cells.may_be_nondetect is not None:
            is_candidate = is_nondetect | cells.may_be_nondetect
        is_filled = (
            is_candidate & np.isnan(values) & (limits >= 0 if phrase == source else limits > 0)
        )
        np.copyto(values, limits, where=is_filled)
        flags[is_filled] = -1
        notes.add_rows(
            f"Non-detects are below {phrase}", column.row_numbers[is_filled], column.name
        )
    highest = training.ranges[column.name][1] if training else np.fmax.reduce(values)
    values[is_over_range], flags[is_over_range] = highest, 1
    treatment = "Over-range cells are above the training table's highest value"
    notes.add_rows(treatment, column.row_numbers[is_over_range], column.name)
    flags[np.isnan(values)] = 0
    for side, treatment in LIMIT_NOTES.items():
        notes.add_rows(treatment, column.row_numbers[flags == side], column.name)
    return flags if flags.any() else None


def find_unreadable_cells(column: Column, training: TrainingValues) -> NDArray[np.bool_]:
    """Return which cells of a sample could hide a value outside the training table's range."""
    values, is_text = column.numbers.values, column.numbers.is_text
    # A lower limit at the highest training value looks typical, however far above it the value is.
    is_unbounded = np.isneginf if column.name in training.right_censored else np.isinf
    return is_unbounded(values) if is_text is None else is_unbounded(values) | is_text
