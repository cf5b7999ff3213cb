"""Collecting the notes on how a file was read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from numpy.typing import NDArray

from wineclass.core.text import format_count, format_names
from wineclass.io.names.remarks import parse_remark

MAX_LISTED_ROWS = 5
MAX_LISTED_NAMES = 20


@dataclass
class _Locations:
    """The cells, rows or names to which a note applies."""

    count: int = 0
    names: dict[str, None] = field(default_factory=dict)
    first_rows: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.count:
            return format_names(self.names, MAX_LISTED_NAMES)
        ellipsis = ", …" if self.count > len(self.first_rows) == MAX_LISTED_ROWS else ""
        numbers = ", ".join(map(str, self.first_rows))
        rows = f"{'rows' if len(self.first_rows) > 1 else 'row'} {numbers}{ellipsis}"
        if not self.names:
            return rows
        return f"{format_count(self.count, 'cell')} of {format_names(self.names, 5)} ({rows})"


class Notes:
    """Collects notes, merging the cells that were treated in the same way into one sentence."""

    def __init__(self) -> None:
        self._locations: dict[str, _Locations] = defaultdict(_Locations)
        self.coverage_statements: dict[str, list[float]] = {}

    def __len__(self) -> int:
        return len(self._locations)

    def add_sentence(self, sentence: str) -> None:
        """Record a full sentence, once."""
        self._locations[sentence] = _Locations()

    def add_names(self, treatment: str, names: Iterable[str]) -> None:
        """Record the treatment of whole columns, sheets or files, if there are any."""
        for name in names:
            self._locations[treatment].names[name] = None

    def add_rows(
        self, treatment: str, rows: NDArray | Sequence[int], column: str | None = None
    ) -> None:
        """Record the treatment of these rows of the file, or of their cells in `column`."""
        if not len(rows):
            return
        locations = self._locations[treatment]
        locations.count += len(rows)
        first_rows = {*locations.first_rows, *map(int, rows[:MAX_LISTED_ROWS])}
        locations.first_rows = sorted(first_rows)[:MAX_LISTED_ROWS]
        if column is not None:
            locations.names[column] = None

    def add_remark(self, cells: Iterable[str]) -> None:
        """Record what a title, comment or footnote states about the errors."""
        self.coverage_statements |= parse_remark(" ".join(cells))

    def format_sentences(self) -> list[str]:
        """Return the notes in the order in which they were first recorded."""
        return [
            f"{text}: {locations}." if locations.count or locations.names else text
            for text, locations in self._locations.items()
        ]
