"""Drives a Dashboard as a browser would, through its components' messages."""

import contextlib
import io
import json
import uuid
from unittest import mock

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import wineclass as wc
from wineclass.ui.widgets.card import Card
from wineclass.ui.widgets.controls import Menu
from wineclass.ui.widgets.files import Download

TIMEOUT = 300


def make_table(row_count=90, feature_count=4, class_count=3, missing_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    class_indices = np.arange(row_count) % class_count
    centers = 20 + 2 * rng.normal(size=(class_count, feature_count))
    X = centers[class_indices] + rng.normal(size=(row_count, feature_count))
    X[rng.random(X.shape) < missing_fraction] = np.nan
    table = pd.DataFrame(X.round(3)).add_prefix("f")
    table.insert(0, "id", [f"s{index:03}" for index in range(row_count)])
    return table.assign(**{"class": [f"kind {index}" for index in class_indices]})


def make_spectra(row_count=40, channel_count=30, seed=0):
    """Two classes that differ in a peak at 1020, under a random gain and offset."""
    rng, positions = np.random.default_rng(seed), 1000 + 2 * np.arange(channel_count)
    class_indices = np.arange(row_count) % 2
    X = np.sin(positions / 15) + 0.5 * class_indices[:, None] * np.exp(
        -(((positions - 1020) / 4) ** 2)
    )
    X = X * rng.uniform(1, 2, (row_count, 1)) + rng.uniform(3, 4, (row_count, 1))
    table = pd.DataFrame((X + rng.normal(0, 0.02, X.shape)).round(4), columns=positions.astype(str))
    return table.assign(**{"class": np.array(["beef", "pork"])[class_indices]})


class User:
    def __init__(self, data=None, page="Your table"):
        self.app = wc.Dashboard(data, page)
        self.app.channel.receive_message({"request": ""}, [])  # as a page does when it loads
        self.uploads = {}
        self.directory = None  # where to save each upload, for the scripts to read

    @property
    def state(self):
        return self.app.store.state

    @property
    def view(self):
        """The visible view, once it is idle."""
        self.app.view.worker.wait(TIMEOUT)
        return self.app.view

    def select_page(self, title):
        for tabs in self.app.navigation.children:
            tabs.receive_message(value=title)
        assert self.state.page == title

    def open_page(self, title, **values):
        self.select_page(title)
        return self.set_controls(**values)

    def open_view(self, page, title, **values):
        self.select_page(page)
        self.app.view_tabs.children[0].receive_message(value=title)
        return self.set_controls(**values)

    def select_table(self, name):
        [index] = [key for key, label in self.get_control("table_index").options if label == name]
        return self.set_controls(table_index=index)

    def get_control(self, name):
        forms = self.app.view.form, self.app.view.footer, self.app.header, self.app.view_tabs
        [control] = [form.fields[name] for form in forms if form.fields.get(name) in form.children]
        return control

    def get_selected_label(self, name):
        menu = self.get_control(name)
        return dict(menu.options)[menu.value]

    def get_help(self, name):
        return self.app.view.form.fields[name].help

    def move_controls(self, **values):
        for name, value in values.items():
            control = self.get_control(name)
            assert not hasattr(control, "options") or value in dict(control.options), value
            control.receive_message(value=value)

    def set_controls(self, **values):
        self.move_controls(**values)
        return self.view

    def click_button(self, name):
        self.get_control(name).receive_message()
        return self.view

    def get_content(self, card_name):
        return json.loads(self.view.cards[card_name].content)

    def get_numbers(self, card_name):
        return self.view.cards[card_name].numbers

    def click_card(self, card_name, **details):
        self.view.cards[card_name].receive_message(event="click", **details)
        return self.view

    def edit_column(self, name, column, value):
        row = self.get_numbers("columns")["column"].tolist().index(name)
        self.view.cards["columns"].receive_message(
            event="edit", row=row, column=column, value=value
        )
        return self.view

    def get_entries(self):
        return {entry["name"]: entry for entry in self.view.cards["editor"].entries}

    def edit_sample(self, name, **changes):
        assert name in self.get_entries()
        self.view.cards["editor"].receive_message(name=name, changes=changes)
        return self.view

    def upload_file(self, name, content, field="upload"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        file_id = uuid.uuid4().hex
        self.uploads[file_id] = content.encode() if isinstance(content, str) else content
        if self.directory:
            (self.directory / name).write_bytes(self.uploads[file_id])
        send_file(self.get_control(field), name, file_id, self.uploads[file_id])
        return self.view

    def upload_table(self, table, name="mine.csv"):
        self.open_view("Your table", "Columns")
        return self.upload_file(name, table)

    def download_file(self, widget, **message):
        """Return the bytes that the widget sends to the browser, or None."""
        with mock.patch.object(widget, "send_event") as send:
            widget.receive_message(**message)
            if isinstance(widget, Download):
                widget.worker.wait(TIMEOUT)
                assert not widget.problem
        return send.call_args.args[1] if send.called else None

    def reload(self):
        """Return the user of a new app that is given what the browser has stored."""
        restored, results = User(), self.app.storage.properties.get("results", "{}")
        for file_id in self.app.storage.upload_ids:
            send_file(restored.app.storage, "upload", file_id, self.uploads[file_id])
        restored.app.storage.receive_message(snapshot=self.app.storage.snapshot, results=results)
        return restored

    def get_cards(self):
        return {name: card for name, card in self.view.cards.items() if isinstance(card, Card)}

    def assert_complete(self):
        """No problem is reported, no card is blank or stale, and plotly accepts every figure."""
        summary = self.view.summary
        assert not self.app.alert.text
        assert not summary.problem, summary.sentence
        assert summary.sentence
        assert not any([summary.busy, summary.stopped, summary.dimmed])
        for field in self.view.form.children:
            assert not isinstance(field, Menu) or field.value in dict(field.options), "a blank menu"
        for name, card in self.get_cards().items():
            content = self.get_content(name)
            assert content["title"], name
            assert not any([card.is_stale, card.dimmed]), name
            if "figure" in content:
                assert go.Figure(content["figure"]).data

    def run_script(self):
        """Return the variables of the copied script, and its output."""
        variables, output = {}, io.StringIO()
        with contextlib.redirect_stdout(output):
            exec(self.view.summary.script, variables)
        return variables, output.getvalue()


def send_file(receiver, name, file_id, content):
    receiver.receive_message(content, name=name, file_id=file_id, size=len(content), offset=0)
