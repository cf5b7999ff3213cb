"""The one mutable reference to the application state."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wineclass.core.cancellation import Cancelled, cancel_on
from wineclass.ui.messages import format_error
from wineclass.ui.state.application import AppState, SampleDraft

logger = logging.getLogger(__name__)


class Store:
    """Holds the state. `on_event` renders it, and gets the event's error message or ""."""

    def __init__(self, state: AppState, on_event: Callable[[str], None]) -> None:
        self.state = state
        self.jobs: dict[str, Any] = {}  # the long job that the views of a page share
        self.saved_results: dict[str, list[Any]] = {}
        self.on_results: Callable[[], None] = lambda: None
        self._on_event = on_event

    def handle_event(self, handler: Callable[..., object], /, *args: Any, **kwargs: Any) -> bool:
        """Run a handler and render the new state; return whether the handler succeeded.

        Every event from the browser passes through here. An exception restores the previous
        state and becomes a message on the page. Stop also restores it.
        """
        previous = self.state
        try:
            handler(*args, **kwargs)
            self._on_event("")
        except (Exception, Cancelled) as error:
            logger.debug("An event handler failed", exc_info=True)
            self.state = previous
            with cancel_on(None):
                self._on_event("" if isinstance(error, Cancelled) else format_error(error))
            return False
        return True

    def save_results(self, key: str, rows: list[Any]) -> None:
        """Keep JSON values across a reload. They are not state, which is sent at every event."""
        self.saved_results[key] = list(rows)
        self.on_results()

    def update(self, **changes: Any) -> None:
        """Replace fields of the AppState."""
        self.state = replace(self.state, **changes)

    def update_table(self, **changes: Any) -> None:
        """Replace fields of the selected TableState."""
        self.state = self.state.with_table(replace(self.state.table, **changes))

    def update_training(self, **changes: Any) -> None:
        """Replace fields of the selected TrainingTable, or raise InputError if it is unusable."""
        self.state = self.state.with_table(self.state.table.with_training(**changes))

    def explain_sample(self, draft: SampleDraft) -> None:
        """Open a sample on the Uncertainty page."""
        self.update_table(draft=draft)
        self.open_page("Uncertainty")

    def open_page(self, page: str, view: str = "") -> None:
        """Show a view of a page, or else its default view."""
        self.update(page=page, views=self.state.views | {page: view})
