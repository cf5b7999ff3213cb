"""The dashboard: a header that applies to every page, and views that are built when first shown."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import traitlets

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.examples import EXAMPLES
from wineclass.ui import TABLE_VARIABLE
from wineclass.ui.form import Form
from wineclass.ui.pages import PAGE_GROUPS, PAGES, get_default_view
from wineclass.ui.pages.classifier import ClassifierView
from wineclass.ui.state import AppState, DataSource, Store, TableState, TrainingTable
from wineclass.ui.state.application import MAX_SEED, Settings
from wineclass.ui.view import Request, View
from wineclass.ui.widgets.card import Card
from wineclass.ui.widgets.component import Box
from wineclass.ui.widgets.controls import Control, Tabs
from wineclass.ui.widgets.host import ComponentHost
from wineclass.ui.widgets.storage import BrowserStorage

SPLITS = {False: "random", True: "standard, as in the wine study"}
SPLIT_PERCENTS = {"validation_percent": "Validation rows, %", "test_percent": "Test rows, %"}

logger = logging.getLogger(__name__)


class Dashboard(ComponentHost):
    """The interactive pages, as a notebook widget.

    Parameters
    ----------
    data : Dataset, str or Path, default=None
        The training table, or its path. By default, the wines.
    page : str, default="Data"
        The page to open first: "Your table", "Data", "Compare", "New samples", "Uncertainty",
        "Neighbors", "K-means", "Network" or "Study".

    Attributes
    ----------
    settings : dict
        A trait with the values of the visible view's controls, by name. Assigning a dict moves
        the controls that it names. An unknown name or an invalid value raises InputError.
    result : dict
        A read-only trait that changes when the visible view has been drawn, which happens in
        another thread. It has the view's sentence as "summary", and a DataFrame for each card
        that has a CSV button.

    Examples
    --------
    >>> import wineclass as wc
    >>> dashboard = wc.Dashboard(wc.load_iris(), page="Neighbors")
    >>> dashboard.settings = {**dashboard.settings, "n_neighbors": 15}
    >>> dashboard.wait_for_result()["confusion"].shape
    (3, 3)
    >>> dashboard.close()
    """

    settings = traitlets.Dict()
    result = traitlets.Dict(read_only=True)

    def __init__(self, data: Dataset | str | Path | None = None, page: str = "Data") -> None:
        self.views: dict[type[View], View] = {}
        self.store = Store(_create_state(data, page), self._render)
        self._published_request: Request | None = None
        super().__init__(self.store.handle_event)
        channel = self.channel
        root = Box(channel, "wc-app")  # the browser renders the first component
        self.storage = BrowserStorage(channel, self.store, PAGES)
        self.header = Form(channel, self.store.update, "wc-settings")
        self.navigation = Form(channel, self.store.update, "wc-navigation")
        self.view_tabs = Form(channel, self.store.update, "wc-view-tabs")
        self.alert = Box(channel, "wc-alert", role="alert")
        self._stack = Box(channel, "wc-pages")
        brand = Box(channel, "wc-brand", text="wineclass")
        header = Box(channel, "wc-header", brand, self.navigation, self.header)
        root.set_children([header, self.view_tabs, self.alert, self._stack])
        self._render("")
        self.view.worker.wait()  # so that the first state sent to the browser is complete

    def close(self) -> None:
        """Stop all work, and release the threads and widgets. The dashboard is then unusable.

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Dashboard(page="Your table").close()
        """
        super().close()  # first, so that no message creates another view
        while self.views:
            self.views.popitem()[1].close()

    def wait_for_result(self, timeout: float | None = None) -> dict[str, Any]:
        """Wait until the visible view has been drawn for the current settings.

        Parameters
        ----------
        timeout : float, default=None
            The seconds after which to raise TimeoutError. By default, there is no limit.

        Returns
        -------
        dict
            The value of `result`.
        """
        self.view.worker.wait(timeout)
        return self.result

    @traitlets.validate("settings")
    def _apply_settings(self, proposal: Any) -> Settings:
        """Move the controls whose values differ, and return the values of all the controls."""
        with self.channel.batch():
            previous, values = self.store.state, self.view.form.values
            changes = {
                name: value
                for name, value in proposal.value.items()
                if name not in values or values[name] != value
            }
            if not changes:
                return dict(values)
            try:
                self._render_pages("")  # a registry, such as METRICS, may have new entries
                while changes:
                    # One control can add another, as the metric "minkowski" adds "p".
                    name = min(changes, key=lambda name: name not in self.view.form.values)
                    _set_control(self.view, name, value := changes.pop(name))
                    self._render_pages("")
                    if self.view.form.values.get(name) != value:
                        raise InputError(f"{value!r} is not a valid value of the setting {name!r}.")
            except BaseException:
                self.store.state = previous
                self._render_pages("")
                raise
            return dict(self.view.form.values)

    def _publish_result(self) -> None:
        """Set `result` if the visible view has finished a request that is not yet published."""
        view = self.view
        if view.summary.busy or view.request is self._published_request:
            return
        self._published_request = view.request
        tables = {
            name: card.numbers.copy(deep=False)  # the view's caches hold the original
            for name, card in view.cards.items()
            if isinstance(card, Card) and card.numbers is not None and not card.is_stale
        }
        sentence = "" if view.summary.is_stale else view.summary.sentence
        self._publish_trait("result", {"summary": sentence, **tables})

    def _publish_trait(self, name: str, value: dict[str, Any]) -> None:
        try:
            self.set_trait(name, value)
        except Exception:  # the user's code must not break the page
            logger.exception("An observer of Dashboard.%s failed", name)

    def _render(self, error_message: str) -> None:
        with self.channel.batch():
            self._render_pages(error_message)
            self._publish_trait("settings", self.view.form.values)
            self._publish_result()

    def _render_pages(self, error_message: str) -> None:
        state = self.store.state
        self.alert.set_properties(text=error_message)
        view_classes = {view.title: view for view in PAGES[state.page]}
        view_class = view_classes.get(state.views.get(state.page, ""), get_default_view(state))
        if view_class not in self.views:
            self.views[view_class] = view_class(self.store, self.channel)
            self.views[view_class].on_finish = self._publish_result
        self.view = self.views[view_class]
        self.view.render(state)
        table_name = state.training.source.name if self.view.uses_table else "wine"
        settings = self.view.form.describe_settings()
        if isinstance(self.view, ClassifierView):
            settings += [("Split", SPLITS[state.standard_split], False)]
            settings += [("Seed", str(state.seed), state.seed != 0)]
        for card in self.view.cards.values():
            if isinstance(card, Card):  # for the names and titles of exports
                card.set_properties(subject=f"{table_name}, {state.page}", settings=settings)
        for view in self.views.values():
            view.box.set_properties(hidden=view is not self.view)
            if view is not self.view:
                view.suspend(state)
        self._stack.set_children([view.box for view in self.views.values()])
        self._render_header(state, list(view_classes))
        self.storage.save_state(state)

    def _render_header(self, state: AppState, view_titles: list[str]) -> None:
        update = self.store.update
        with self.navigation.render({}):
            for group, pages in PAGE_GROUPS.items():
                _add_tabs(self.navigation, group, pages, state.page, lambda page: update(page=page))
        with self.view_tabs.render({}):
            if len(view_titles) > 1:
                _add_tabs(self.view_tabs, "", view_titles, self.view.title, self._select_view)
            if isinstance(self.view, ClassifierView):
                for name, label in SPLIT_PERCENTS.items():
                    value = getattr(state, name)
                    self.view_tabs.add_number(
                        name, label, (0, 95), "", value, step=0.1, slider=False
                    )
        names = [table.training.source.name for table in state.tables]
        labels = {
            index: f"{name} ({count + 1})" if (count := names[:index].count(name)) else name
            for index, name in enumerate(names)
        }
        with (form := self.header).render({}):
            help = "The training table of every page"
            form.add_choice(
                "table_index", "Data", labels, help, state.table_index, on_change=self._select_table
            )
            help = "How each class is divided into training, validation and test rows"
            help += ". The standard split sorts the rows first."
            form.add_choice("standard_split", "Split", SPLITS, help, state.standard_split)
            help = "Determines the random split and every random initialization"
            form.add_number("seed", "Seed", (0, MAX_SEED), help, state.seed, slider=False)

    def _select_table(self, index: int) -> None:
        self.store.update(table_index=index, rejected_table=None)
        self.store.state.training.validate()  # a restored table is read when first selected

    def _select_view(self, title: str) -> None:
        state = self.store.state
        self.store.update(views=state.views | {state.page: title})


def check_served_file(file: str, name: str, **options: Any) -> None:
    """Raise InputError if the dashboard could not open this file with these reading options."""
    TrainingTable(DataSource.from_path(file, name, **options)).validate()


def _set_control(view: View, name: str, value: Any) -> None:
    """Pass `value` to the handler of a view's control, as a change in the browser would."""
    if name not in view.form.values:
        names = ", ".join(map(repr, view.form.values)) or "none"
        raise InputError(f"The {view.page} page has no setting {name!r}. Its settings: {names}.")
    control = view.form.fields.get(name)
    if not isinstance(control, Control):  # a value without a control, such as a selected row
        view.update_settings(**{name: value})
        return
    with suppress(TypeError):  # the caller reports a value that has not been applied
        control.on_change(control.parse_value(value))


def _add_tabs(form: Form, group: str, titles: list[str], selected: str, on_change: Any) -> None:
    options = [(title, title) for title in titles]
    form.add_field(Tabs, group, group, "", on_change, options=options, value=selected)


def _create_state(data: Dataset | str | Path | None, page: str) -> AppState:
    if page not in PAGES:
        raise InputError(f"page must be one of {', '.join(map(repr, PAGES))}, got {page!r}.")
    sources = [DataSource.from_example(name) for name in EXAMPLES]
    if isinstance(data, Dataset):
        sources.append(DataSource.from_dataset(data))
    elif data is not None:
        sources.append(DataSource.from_path(str(data), str(data)))
    elif served := os.environ.get(TABLE_VARIABLE):
        sources.append(DataSource.from_path(**json.loads(served)))
    tables = tuple(map(TableState.from_source, sources))
    state = AppState(tables, len(EXAMPLES) if len(sources) > len(EXAMPLES) else 0, page=page)
    state.training.validate()
    return state
