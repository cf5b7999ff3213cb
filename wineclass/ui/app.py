"""The dashboard: a header that applies to every page, and views that are built when first shown."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from traitlets import Unicode

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.examples import EXAMPLES
from wineclass.ui import TABLE_VARIABLE
from wineclass.ui.form import Form
from wineclass.ui.pages import PAGE_GROUPS, PAGES, get_default_view
from wineclass.ui.pages.classifier import ClassifierView
from wineclass.ui.state import AppState, DataSource, Store, TableState, TrainingTable
from wineclass.ui.state.application import MAX_SEED
from wineclass.ui.view import View
from wineclass.ui.widgets import read_assets
from wineclass.ui.widgets.card import Card
from wineclass.ui.widgets.component import Box, Channel
from wineclass.ui.widgets.controls import Tabs
from wineclass.ui.widgets.storage import BrowserStorage
from wineclass.ui.worker import MessageQueue

SPLITS = {False: "random", True: "standard, as in the wine study"}
SPLIT_PERCENTS = {"validation_percent": "Validation rows, %", "test_percent": "Test rows, %"}


class Dashboard(AnyWidget):
    """The interactive pages, as a notebook widget.

    Parameters
    ----------
    data : Dataset, str or Path, default=None
        The training table, or its path. By default, the wines.
    page : str, default="Data"
        The page to open first: "Your table", "Data", "Compare", "New samples", "Uncertainty",
        "Neighbors", "K-means", "Network" or "Study".

    Examples
    --------
    >>> import wineclass as wc
    >>> dashboard = wc.Dashboard(wc.load_iris(), page="Your table")
    >>> dashboard.view.summary.sentence
    'iris: 150 labelled rows, 4 features, 3 classes and 0 missing values.'
    >>> dashboard.close()
    """

    _esm = read_assets(".js")
    _css = read_assets("style.css")
    comm_id = Unicode().tag(sync=True)

    def __init__(self, data: Dataset | str | Path | None = None, page: str = "Data") -> None:
        self.views: dict[type[View], View] = {}
        self.store = Store(_create_state(data, page), self._render)
        super().__init__(model_id=(comm_id := uuid.uuid4().hex), comm_id=comm_id)
        self.channel = channel = Channel(self.send, self.store.handle_event)
        self._messages = MessageQueue(channel.receive_message)
        self.on_msg(lambda _, content, buffers: self._messages.put(content, buffers))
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
        if self.comm is not None:
            self._messages.close()
            while self.views:
                self.views.popitem()[1].close()
            self.layout.close()
        super().close()

    def _render(self, error_message: str) -> None:
        state = self.store.state
        self.alert.set_properties(text=error_message)
        view_classes = {view.title: view for view in PAGES[state.page]}
        view_class = view_classes.get(state.views.get(state.page, ""), get_default_view(state))
        if view_class not in self.views:
            self.views[view_class] = view_class(self.store, self.channel)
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
    tables = tuple(TableState(TrainingTable(source)) for source in sources)
    state = AppState(tables, len(EXAMPLES) if len(sources) > len(EXAMPLES) else 0, page=page)
    state.training.validate()
    return state
