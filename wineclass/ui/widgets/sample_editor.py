"""One sample's values and errors: a line per feature, with the classes' distributions."""

from collections.abc import Callable
from typing import Any, TypedDict

from wineclass.ui.widgets.component import Channel, Component

MAX_ERROR_DEVIATIONS = 3.0
MAX_ERROR_PERCENT = 50.0


class Entry(TypedDict):
    """One feature of the sample, in the feature's raw unit."""

    name: str
    value: float | None
    error: float
    limit: int
    measured: bool
    is_edited: bool


class SampleEditor(Component):
    """`entries` parallels `features`. An edit calls `on_edit(old_entry, new_entry)`."""

    kind = "editor"
    entries: list[Entry]

    def __init__(self, channel: Channel, on_edit: Callable[[Entry, Entry], None]) -> None:
        limits = {"max_deviations": MAX_ERROR_DEVIATIONS, "max_percent": MAX_ERROR_PERCENT}
        super().__init__(channel, **limits)
        self._on_edit = on_edit
        self.show_sample([], [], False)

    def show_sample(
        self, features: list[dict[str, Any]], entries: list[Entry], percent: bool
    ) -> None:
        self.set_properties(features=features, entries=entries, percent=percent)

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        for entry in self.entries:
            if entry["name"] == message["name"]:
                self.channel.handle_event(self._on_edit, entry, entry | message["changes"])
