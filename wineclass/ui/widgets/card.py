"""A titled panel that holds a chart, a table or text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec
import pandas as pd

from wineclass.io.writing import to_csv
from wineclass.ui.figures.style import FigureSpec
from wineclass.ui.formatting import format_cells, select_first_rows
from wineclass.ui.widgets import read_plotly_script
from wineclass.ui.widgets.component import Channel
from wineclass.ui.widgets.result import Result

MAX_ROWS = 700
_ENCODER = msgspec.json.Encoder(enc_hook=lambda array: array.tolist())  # NaN becomes null


class Card(Result):
    """`on_click` gets a chart's `trace`, `x` and `y`, or a table's `row`.

    With `on_edit`, a table's booleans are checkboxes, its `{"value", "options"}` cells are
    menus and its `{"value"}` cells are text boxes. The handler gets `row`, `column` and `value`.
    """

    kind = "card"
    content: str  # JSON

    def __init__(
        self,
        channel: Channel,
        name: str,
        on_click: Callable[..., object] | None = None,
        on_edit: Callable[..., object] | None = None,
    ) -> None:
        super().__init__(channel, name=name, content='{"lines": []}')
        self.numbers: pd.DataFrame | None = None
        self._on_click, self._on_edit = on_click, on_edit
        self._is_draggable = False  # a drag continues while its own redraws are pending

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        match message.pop("event"):
            case "plotly":
                self.send_event("plotly", read_plotly_script())
            case "csv":
                self.channel.handle_event(self._send_numbers)
            case "click" if self._on_click and (self._is_draggable or not self.is_stale):
                self.channel.handle_event(self._on_click, **message)
            case "edit" if self._on_edit:
                if self.dimmed or not self.channel.handle_event(self._on_edit, **message):
                    self.send_event("redraw")  # undoes the edit in the browser

    def show_chart(
        self,
        title: str,
        figure: FigureSpec,
        numbers: pd.DataFrame | None = None,
        *,
        pointer: Literal["point", "range", "threshold"] | None = None,
        threshold: float | None = None,
        help: str = "",
    ) -> None:
        """Show a figure's `.spec`. `numbers` is the CSV download, and `help` the title's tooltip.

        `pointer` replaces the clicks on traces. In the coordinates of the first axes, `on_click`
        then gets `x` and `y` of a click anywhere ("point"), `low` and `high` of a dragged x range
        ("range"), or `x` to which the vertical line at `threshold` is dragged ("threshold").
        """
        self._is_draggable = pointer == "threshold"
        body = {"figure": figure, "pointer": pointer, "threshold": threshold, "help": help}
        self._set_content(title, numbers, **body)

    def show_table(
        self,
        title: str,
        table: pd.DataFrame,
        numbers: pd.DataFrame | None = None,
        *,
        severities: Sequence[str] = (),
        column_help: Mapping[str, str] | None = None,
        row_count: int = 0,
    ) -> None:
        """Show the first rows of `table`. The CSV download is `numbers`, or else all of `table`.

        `severities` colors each row: "", "warning" or "danger". `column_help` has the headers'
        tooltips. `row_count` is the full length, if `table` holds only the first rows.
        """
        head, row_count = select_first_rows(table, MAX_ROWS), max(len(table), row_count)
        footer = f"The first {len(head):,} of {row_count:,} rows. The CSV has them all."
        content = {
            "columns": [str(name) for name in head.columns],
            "numeric": [dtype.kind in "if" for dtype in head.dtypes],
            "rows": format_cells(head, (bool, dict) if self._on_edit else ()),
            "clickable": self._on_click is not None,
            "footer": footer if len(head) < row_count else "",
            "severities": list(severities[:MAX_ROWS]),
            "help": [(column_help or {}).get(name, "") for name in head.columns],
        }
        self._set_content(title, table if numbers is None else numbers, table=content)

    def show_text(self, title: str, *lines: str) -> None:
        self._set_content(title, None, lines=lines)

    def _set_content(self, title: str, numbers: pd.DataFrame | None, **body: Any) -> None:
        content = {"title": title, "csv": numbers is not None, **body}
        self.numbers = numbers
        self.set_result(content=_ENCODER.encode(content).decode())

    def _send_numbers(self) -> None:
        self.check_current()
        if self.numbers is not None:
            self.send_event("save", to_csv(self.numbers))
