"""A view of a page: controls on the left, and a summary and cards on the right."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple
from weakref import WeakSet

from wineclass.core.cancellation import Cancelled, cancel_on
from wineclass.core.exceptions import InputError
from wineclass.ui.form import Form
from wineclass.ui.messages import format_error
from wineclass.ui.state import AppState, Store
from wineclass.ui.state.application import Settings
from wineclass.ui.widgets.card import Card
from wineclass.ui.widgets.component import Box, Channel, Component
from wineclass.ui.widgets.files import Download
from wineclass.ui.widgets.result import Result, Revisions
from wineclass.ui.widgets.sample_editor import SampleEditor
from wineclass.ui.widgets.summary import Summary
from wineclass.ui.worker import Worker

REDRAW_INTERVAL = 0.25  # seconds between the partial results of a long computation
DIM_DELAY = 0.3  # seconds before a stale result is dimmed, so that quick redraws do not flicker

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Request:
    """The state and settings of one draw. Each result records the `revision` that produced it."""

    revision: int
    state: AppState
    settings: Settings
    error: Exception | None = None  # raised by `add_controls`


class NextStep(NamedTuple):
    """A pointer below the cards: a sentence, and a button that opens a view."""

    text: str
    page: str
    view: str = ""


class View:
    """A subclass sets the class attributes, and overrides `add_controls` and `draw`.

    It keeps no state of its own: handlers change the store, and `cache_by` keeps results.

    Attributes
    ----------
    page, title : str
        The page that has this view, and the view's tab if that page has several.
    grid : str
        A line per row with the names of its cards and its height, then "/" and the widths.
    uses_table : bool
        Whether the settings are stored with the selected table.
    shares_settings : bool
        Whether controls of the same name have the same value in all such views of the page.
    min_classes : int
        With fewer classes in the table, the view only says so.
    needs_numbers : bool
        Whether the view only says so if all features are categorical.
    """

    page: ClassVar[str]
    title: ClassVar[str] = "Overview"
    grid: ClassVar[str]
    uses_table: ClassVar[bool] = True
    shares_settings: ClassVar[bool] = False
    min_classes: ClassVar[int] = 2
    needs_numbers: ClassVar[bool] = False

    def __init__(self, store: Store, channel: Channel) -> None:
        self.store, self.channel, self.worker = store, channel, Worker()
        self._settings_key = self.page if self.shares_settings else f"{self.page}/{self.title}"
        self.request: Request | None = None
        self.on_finish: Callable[[], None] = lambda: None  # called after the latest request's draw
        self.form = Form(channel, self.update_settings, "wc-controls")
        self.summary = Summary(channel, {"stop": self._stop, "resume": self._resume})
        areas, widths = self.grid.split("/")
        rows = [row.strip().rpartition(" ") for row in areas.strip().splitlines()]
        names = dict.fromkeys(name for row, _, _ in rows for name in row.split())
        self.cards: dict[str, Any] = {name: self.create_card(name) for name in names}
        self.downloads: dict[str, Download] = {}
        self._revisions = Revisions()
        self._timers: WeakSet[threading.Timer] = WeakSet()
        self._last_redraw = 0.0
        for result in self.summary, *self.cards.values():
            result.revisions = self._revisions
        layout = {
            "gridTemplateAreas": " ".join(f'"{row}"' for row, _, _ in rows),
            "gridTemplateRows": " ".join(f"minmax(0, {height})" for _, _, height in rows),
            "gridTemplateColumns": " ".join(f"minmax(0, {width})" for width in widths.split()),
        }
        cards = Box(channel, "wc-cards", *self.cards.values(), style=layout)
        self.footer = Form(channel, self.update_settings, "wc-next-step")
        self.results = Box(channel, "wc-results", self.summary, cards, self.footer)
        page, title = (name.lower().replace(" ", "-") for name in (self.page, self.title))
        self.box = Box(channel, f"wc-page wc-page-{page} wc-view-{title}", self.form, self.results)

    @classmethod
    def is_default(cls, state: AppState) -> bool:
        """Return whether its page opens on this view, rather than on the first one."""
        return False

    def get_next_step(self, state: AppState) -> NextStep | None:
        """Return where a newcomer goes from here."""
        return None

    def add_controls(self, form: Form, state: AppState) -> None:
        """Add the controls for this state. It runs on every event, so it must be quick."""

    def draw(self, state: AppState, settings: Settings) -> None:
        """Fill the summary and the cards. It runs in the view's own thread."""
        raise NotImplementedError

    def create_card(self, name: str) -> Component:
        """Return the card `name`, with the methods `click_<name>` and `edit_<name>` as handlers."""
        handlers = (getattr(self, f"{event}_{name}", None) for event in ("click", "edit"))
        return Card(self.channel, name, *handlers)

    def add_download(self, name: str, label: str, help: str) -> None:
        """Add a button that is disabled until `draw` calls `downloads[name].offer_file`."""
        self.downloads[name] = self.form.add_field(Download, name, label, help)
        self.downloads[name].revisions = self._revisions

    def update_settings(self, **changes: Any) -> None:
        """Store new values for this view's controls."""
        state, key = self.store.state, self._settings_key
        stored = state.table.settings if self.uses_table else state.settings
        update = self.store.update_table if self.uses_table else self.store.update
        update(settings=stored | {key: stored.get(key, {}) | changes})

    def checkpoint(self, progress: float | None = None) -> bool:
        """Raise Cancelled if the work is stopped or replaced; return whether a redraw is due."""
        self.worker.raise_if_cancelled()
        return self._report_progress(progress)

    def render(self, state: AppState) -> None:
        """Update the controls now, and start a draw if its inputs have changed."""
        stored, error = state.table.settings if self.uses_table else state.settings, None
        with self.form.render(stored.get(self._settings_key, {})):
            try:
                self._check_table(state)
                self.add_controls(self.form, state)
            except Exception as raised:
                error = raised
                for card in self.cards.values():
                    if isinstance(card, SampleEditor):  # it may hold another table's sample
                        card.show_sample([], [], False)
        with self.footer.render({}):
            if step := self.get_next_step(state):
                open_view = partial(self.store.open_page, step.page, step.view)
                self.footer.add_button("next", f"{step.view or step.page} →", step.text, open_view)
        previous, settings = self.request, self.form.values
        if previous is None or not self._is_same(self._get_inputs, previous, state, settings):
            self._submit_request(state, settings, error)

    def suspend(self, state: AppState) -> None:
        """While the view is hidden, cancel and dim whatever `state` has made obsolete."""
        request = self.request
        if request and not self._is_same(self._get_task, request, state, request.settings):
            self.request = None
            self.worker.submit(lambda: None)
            self._dim_results(self._revisions.advance())

    def close(self) -> None:
        self.worker.close()
        for download in self.downloads.values():
            download.worker.close()
        for timer in list(self._timers):
            timer.cancel()
            timer.join()

    def _check_table(self, state: AppState) -> None:
        if self.uses_table and len(state.training.classes) < self.min_classes:
            raise InputError(
                f"{state.data.name} has only one class, and this view needs two or more. One class "
                "is enough to verify claims, under New samples."
            )
        if self.needs_numbers and not state.data.numeric.features:
            raise InputError(f"{state.data.name} has no numeric feature, which this view needs.")

    def _get_inputs(self, state: AppState, settings: Settings) -> object:
        """Return all that `draw` can depend on."""
        table = replace(state.table, settings={}), state.split_settings, state.rejected_table
        return settings, state.seed, self.uses_table and table

    def _get_task(self, state: AppState, settings: Settings) -> object:
        """Return the inputs whose change cancels the running work."""
        return self._get_inputs(state, settings)

    def _is_same(
        self, get_key: Callable[..., object], request: Request, state: AppState, settings: Settings
    ) -> bool:
        if request.error is not None:
            get_key = self._get_inputs  # the settings are incomplete
        return get_key(request.state, request.settings) == get_key(state, settings)

    def _stop(self) -> None:
        """Show the work as stopped now, although its thread runs until the next checkpoint."""
        if self.summary.busy:
            self.worker.stop()
            self.summary.set_properties(busy=False, stopped=True, progress=None)

    def _resume(self) -> None:
        self.request = None  # the render that follows every event starts the work again

    def _acquire_worker(self) -> Request | None:
        """Return the request that the worker was last given."""
        return self.request

    def _submit_request(self, state: AppState, settings: Settings, error: Exception | None) -> None:
        with self.channel.batch():
            previous = self._acquire_worker()
            is_same_task = (
                previous and not error and self._is_same(self._get_task, previous, state, settings)
            )
            self.request = request = Request(self._revisions.advance(), state, settings, error)
            self.summary.set_properties(busy=True, stopped=False)
            self.worker.submit(partial(self._run_request, request), replace=not is_same_task)
        self._timers.add(timer := threading.Timer(DIM_DELAY, self._dim_results, [request.revision]))
        timer.start()

    def _run_request(self, request: Request) -> None:
        self._last_redraw, self._revisions.drawing = time.monotonic(), request.revision
        is_stopped = False
        try:
            if request.error is not None:
                raise request.error
            self._execute_request(request)
        except Cancelled:
            is_stopped = True
        except Exception as error:
            logger.debug("The %s page failed", self.page, exc_info=True)
            if not self.worker.is_replaced:
                self._show_error(format_error(error))
        with self.channel.batch():
            if request is self.request:
                self._dim_results(request.revision)
                self.summary.set_properties(busy=False, stopped=is_stopped, progress=None)
                self.on_finish()

    def _execute_request(self, request: Request) -> None:
        self.draw(request.state, request.settings)

    def _report_progress(self, progress: float | None) -> bool:
        """Return whether a partial result is due. None is while the browser lags behind."""
        if time.monotonic() - self._last_redraw < REDRAW_INTERVAL or self.summary.is_frame_pending:
            return False
        self._last_redraw = time.monotonic()
        self.summary.show_progress(progress)
        return True

    def _dim_results(self, revision: int) -> None:
        """Dim the results that were produced before `revision`."""
        with self.channel.batch():
            self._revisions.dim_before = max(self._revisions.dim_before, revision)
            for result in [self.summary, *self.cards.values(), *self.downloads.values()]:
                if isinstance(result, Result):
                    result.update_dimming()

    def _show_error(self, message: str) -> None:
        self.summary.show_text(message, problem=True)
        for card in self.cards.values():
            if isinstance(card, Card):
                card.show_text("No result", message)


class _Outcome(NamedTuple):
    job: Any = None
    result: Any = None
    is_complete: bool = False


@dataclass
class _SharedJob:
    """The worker and latest outcome of a job, and the view that last requested it."""

    worker: Worker
    view: JobView
    outcome: _Outcome = field(default_factory=_Outcome)


class JobView(View):
    """A view with one long job, which continues while settings that it does not use change.

    A subclass overrides `get_job`, `run_job` and `draw_result` instead of `draw`. A stopped job
    keeps its partial result until "Finish" runs it again. Views that share their settings also
    share the job, whether it is running, stopped or complete.
    """

    def __init__(self, store: Store, channel: Channel) -> None:
        super().__init__(store, channel)
        self._shared = store.jobs.setdefault(self._settings_key, _SharedJob(self.worker, self))
        self.worker = self._shared.worker

    def get_job(self, state: AppState, settings: Settings) -> Any:
        """Return all the inputs of the job, as a value that compares by equality."""
        raise NotImplementedError

    def run_job(self, job: Any, state: AppState, publish: Callable[..., None]) -> Any:
        """Return the result. Call `publish(partial, progress)` and check `self.worker` often."""
        raise NotImplementedError

    def draw_result(self, state: AppState, settings: Settings, result: Any) -> None:
        """Fill the summary and the cards from a partial or complete result."""
        raise NotImplementedError

    def _get_task(self, state: AppState, settings: Settings) -> object:
        return self.get_job(state, settings)

    def _acquire_worker(self) -> Request | None:
        previous_view, self._shared.view = self._shared.view, self
        request = previous_view.request
        if previous_view is not self:
            previous_view.request = None  # it requests the job again when it is shown
        return request

    def _execute_request(self, request: Request) -> None:
        job, shared = self.get_job(request.state, request.settings), self._shared
        try:
            if not (shared.outcome.job == job and shared.outcome.is_complete):
                self.worker.raise_if_cancelled()
                result = self.run_job(job, request.state, partial(self._publish_result, job))
                shared.outcome = _Outcome(job, result, not self.worker.is_cancelled)
                self.worker.raise_if_cancelled()
        except Cancelled:
            if shared.outcome.job == job:
                self._draw_outcome()
            raise
        self._draw_outcome()

    def _publish_result(
        self, job: Any, result: Any, progress: float | None = None, force_redraw: bool = False
    ) -> None:
        self._shared.outcome, view = _Outcome(job, result, False), self._shared.view
        has_new_request = view._revisions.drawing != view._revisions.latest
        if view._report_progress(progress) or has_new_request or force_redraw:
            view._draw_outcome()

    def _draw_outcome(self) -> None:
        """Draw for the latest request, which has the same job unless the worker is replaced."""
        with self.channel.batch():
            request = self.request
            if request is None or self.worker.is_replaced:
                return
            self._revisions.drawing = request.revision
        with cancel_on(None):  # the result of a stopped job is drawn too
            self.draw_result(request.state, request.settings, self._shared.outcome.result)
