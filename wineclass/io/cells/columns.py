"""One column of cells: its type, and its content as text or as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wineclass.io.cells import background
from wineclass.io.cells.numbers import MISSING_MARKERS, Numbers, match_cells, parse_numbers
from wineclass.io.cells.table import Block, Table, make_default_name, trim_cells
from wineclass.io.names.matching import split_words
from wineclass.io.names.units import is_same_unit

SAMPLE_ROW_COUNT = 2000
MIN_THREADED_ROWS = 20_000


@lru_cache(maxsize=1)
def choose_sample_indices(row_count: int) -> NDArray[np.intp]:
    """Return at most SAMPLE_ROW_COUNT sorted indices from the whole of a column."""
    if row_count <= SAMPLE_ROW_COUNT:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, SAMPLE_ROW_COUNT, replace=False))


@dataclass(eq=False)
class Column:
    """The cells of one column. The properties that describe its type use a sample of them."""

    name: str
    cells: pa.ChunkedArray
    row_numbers: NDArray[np.int64]
    decimal: str = "."
    heading: str | None = None  # None without a name; "" if first and blank, as row names are
    detection_limit: float = np.nan  # from a row of the table that states it

    def __post_init__(self) -> None:
        self.stored_cells = self.cells
        if pa.types.is_temporal(self.cells.type) or pa.types.is_boolean(self.cells.type):
            self.cells = self.cells.cast(pa.string())

    @cached_property
    def words(self) -> str:
        return split_words(self.heading or "")

    @cached_property
    def numbers(self) -> Numbers:
        return parse_numbers(self.cells, self.decimal)

    @cached_property
    def text(self) -> pa.ChunkedArray:
        return trim_cells(self.cells.cast(pa.string()))

    @property
    def sample(self) -> Column:
        """Enough of the filled cells to determine the type."""
        return self if len(self.cells) <= SAMPLE_ROW_COUNT else self._sample

    @cached_property
    def _sample(self) -> Column:
        if not self.cells.null_count:
            return self.take(choose_sample_indices(len(self.cells)))
        filled = np.flatnonzero(self.cells.is_valid())
        return self.take(filled[choose_sample_indices(len(filled))])

    def take(self, indices: NDArray[np.intp]) -> Column:
        return Column(self.name, self.cells.take(indices), self.row_numbers[indices], self.decimal)

    @cached_property
    def finite_values(self) -> NDArray[np.float64]:
        values = self.sample.numbers.values
        return values[np.isfinite(values)]

    @cached_property
    def is_numeric(self) -> bool:
        is_text = self.sample.numbers.is_text
        return len(self.finite_values) >= max(1, 0 if is_text is None else int(is_text.sum()))

    @cached_property
    def is_integer(self) -> bool:
        values = self.finite_values
        return self.is_numeric and values[0].is_integer() and not (values % 1).any()

    @property
    def is_undetected(self) -> bool:
        """Whether the column holds no numbers, and only markers such as <LOD."""
        if self.is_numeric:
            return False
        cells = self.sample.numbers
        if cells.is_nondetect is None and cells.may_be_nondetect is None:
            return False
        return cells.is_text is None

    @property
    def has_na_among_numbers(self) -> bool:
        """Whether the column shows that its file writes NA for a missing value."""
        if not self.is_numeric or self.filled_count == len(self.sample.cells):
            return False
        return "NA" in self.sample.text.to_pylist()

    @cached_property
    def keys(self) -> pa.ChunkedArray:
        """The text in lowercase, null where it marks a missing value."""
        keys = pc.utf8_lower(self.text)
        return pc.if_else(pc.is_in(keys, pa.array(list(MISSING_MARKERS))), None, keys)

    @cached_property
    def filled_count(self) -> int:
        return len(self.finite_values) if self.is_numeric else len(self.sample.keys.drop_null())

    @cached_property
    def distinct_count(self) -> int:
        # Above 2**53, different integers become the same float.
        if self.is_numeric and np.abs(self.finite_values).max() < 2**53:
            return len(np.unique(self.finite_values))
        count = _count_categories(self.sample.keys)
        # A single key can hide several classes: AA and Aa, or EU and NA.
        return _count_categories(self.sample.text) if count == 1 else count


def _count_categories(cells: pa.ChunkedArray) -> int:
    """Count distinct cells. Where most repeat, a few that occur once are typos and do not count."""
    counts = pc.value_counts(cells.drop_null()).field("counts").to_numpy()
    cell_count, single_count = int(counts.sum()), int(np.sum(counts == 1))
    is_categorical = cell_count > 4 and 3 * single_count <= cell_count
    return len(counts) - (min(single_count, 1 + cell_count // 50) if is_categorical else 0)


def build_columns(table: Table, block: Block) -> dict[str, Column]:
    """Return the block's columns by name, in the file's order."""
    columns = {}
    for index, (name, cells) in enumerate(zip(table.names, block.cells.columns, strict=True)):
        blank_heading = "" if table.has_header and not index else None
        heading = blank_heading if name == make_default_name(index) else name
        decimal = table.decimal_marks.get(name, ".")
        columns[name] = Column(name, cells, block.row_numbers, decimal, heading)
    return columns


def strip_unit(column: Column, unit: str) -> Column:
    """Return the column without the `unit` that follows some of its numbers, as in 2 500 mg."""
    if not unit or column.numbers.is_text is None:
        return column
    parts = pc.extract_regex(column.text, r"^(?P<number>[^\pL]*\d)\s?(?P<unit>\pL.*)$")
    numbers, suffixes = (pc.struct_field(parts, name) for name in ("number", "unit"))
    equal_units = [s for s in suffixes.drop_null().unique().to_pylist() if is_same_unit(s, unit)]
    is_stripped = pc.is_in(suffixes, pa.array(equal_units, pa.string())).to_numpy()
    # These cells had no part in detecting the decimal mark, so 2,500 mg stays ambiguous.
    is_stripped = is_stripped & ~match_cells(
        numbers, rf"^\D*[1-9]\d?\d?{',' if column.decimal == '.' else '[.,]'}\d{{3}}$"
    )
    return replace(column, cells=pc.if_else(is_stripped, numbers, column.cells))


def stack_values(columns: Sequence[Column]) -> NDArray[np.float64]:
    """Return a new matrix with the values of one column per row."""
    matrix = np.empty((len(columns), len(columns[0].cells)))
    map_columns = background.map_ahead if matrix.shape[1] > MIN_THREADED_ROWS else map
    for index, numbers in enumerate(map_columns(attrgetter("numbers"), columns)):
        matrix[index] = numbers.values
    return matrix
