"""What belongs to a table, what survives a reload, and what an exception leaves behind."""

import json
import threading

import pytest
from ipywidgets.widgets.widget import _instances

from tests.ui.user import User, make_table
from wineclass.ui import app
from wineclass.ui.pages import PAGES, data, your_table
from wineclass.ui.state import TableState
from wineclass.ui.view import View


@pytest.fixture
def configured(user):
    """A user with an uploaded table that has a role, steps, samples, priors and a pin."""
    table = make_table(row_count=45)
    user.upload_table(table, "first.csv")
    user.edit_column("f0", "role", "ignored")
    user.edit_column("f1", "log scale", True)
    user.edit_column("f2", "use", False)
    user.open_page("New samples", error_percent=2, has_priors=True)
    user.move_controls(priors={"kind 0": 20})
    user.upload_file("new.csv", table[:5].drop(columns="class"))
    user.app.store.handle_event(user.app.store.update_table, pins=(user.state.method,))
    return user


@pytest.mark.slow
def test_second_table_starts_clean_and_first_is_restored(configured):
    user, first, verdicts = configured, configured.state.table, configured.get_numbers("verdicts")
    user.upload_table(make_table(class_count=2, seed=1), "second.csv")
    assert user.state.table == TableState(user.state.training)
    assert user.state.data.features == ["f0", "f1", "f2", "f3"]
    view = user.open_page("New samples")
    assert view.summary.sentence.startswith("Upload samples")
    assert view.downloads["verdicts"].dimmed
    assert user.get_control("error_percent").value == 0
    user.select_table("first.csv")
    assert user.state.table == first
    assert user.get_numbers("verdicts").equals(verdicts)


@pytest.mark.slow
def test_unusable_table_clears_the_sample_editor(user):
    user.open_page("Uncertainty")
    assert user.get_entries()
    user.upload_table(make_table(class_count=1))
    assert "only one class" in user.open_page("Uncertainty").summary.sentence
    assert not user.get_entries()


def test_upload_same_name_keeps_both_tables(user):
    user.upload_table(make_table())
    user.edit_column("f0", "use", False)
    user.upload_table(make_table(seed=1))
    assert user.get_selected_label("table_index") == "mine.csv (2)"
    user.upload_table(make_table())
    assert user.get_selected_label("table_index") == "mine.csv"
    assert "f0" not in user.state.data.features
    user.click_button("remove")
    names = [table.training.source.name for table in user.state.tables]
    assert names.count("mine.csv") == 1


@pytest.mark.slow
def test_pins_and_samples_can_be_removed(configured):
    user = configured
    assert user.click_button("remove").summary.sentence.startswith("Upload samples")
    user.select_page("Compare")
    checklist = user.get_control("methods")
    [name] = checklist.removable
    checklist.receive_message(remove=name)
    assert name not in checklist.names
    assert user.state.table.pins == ()


def test_changed_label_discards_priors_and_their_pins(user):
    user.upload_table(make_table().assign(site=["north", "south"] * 45))
    user.open_page("Neighbors")
    user.click_button("pin")
    [general_pin] = user.state.table.pins
    user.set_controls(metric="mahalanobis", covariance_of="class kind 1")
    user.click_button("pin")
    user.open_page("New samples", has_priors=True)
    user.open_page("Your table", label="site")
    assert (user.state.table.pins, user.state.table.priors) == ((general_pin,), None)
    user.open_page("Neighbors")
    user.assert_complete()


@pytest.mark.slow
def test_reload_restores_the_state(configured):
    restored = configured.reload()
    restored.assert_complete()
    assert restored.app.storage.snapshot == configured.app.storage.snapshot
    assert restored.state.table.pins == configured.state.table.pins
    assert restored.get_numbers("verdicts").equals(configured.get_numbers("verdicts"))
    restored.app.close()


def set_item(state, path, value):
    *parents, last = path
    for key in parents:
        state = state[key]
    state[last] = value


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["seed"], -1),
        (["table_index"], 50),
        (["page"], "Nowhere"),
        (["tables"], []),
        (["tables", 0, "pins"], ["print('text')"]),
        (["tables", 0, "pins"], ["('no such family', {})"]),
        (["tables", 0, "priors"], {"1": -2}),
        (["tables", 0, "training", "source", "content"], "table.csv"),
        (["tables", 0, "training", "dropped_features"], "Hue"),
    ],
)
def test_reload_invalid_snapshot_keeps_the_state(user, path, value):
    state, snapshot = user.state, json.loads(user.app.storage.snapshot)
    set_item(snapshot, path, value)
    user.app.storage.receive_message(snapshot=json.dumps(snapshot))
    assert "could not be restored" in user.app.alert.text
    assert user.state is state


def test_reload_invalid_settings_fall_back(user):
    snapshot = json.loads(user.app.storage.snapshot) | {"page": "Neighbors"}
    settings = {"metric": ["cosine"], "n_neighbors": 10**9, "scaling": "other", "cell": 3}
    snapshot["tables"][0]["settings"] = {"Neighbors": settings}
    user.app.storage.receive_message(snapshot=json.dumps(snapshot))
    user.assert_complete()
    assert [user.get_control(name).value for name in ("metric", "n_neighbors")] == ["euclidean", 25]


def raise_key_error(*_):
    raise KeyError("<f1>")


def test_handler_exception_shows_a_message_and_keeps_the_state(user, monkeypatch):
    state = user.state
    monkeypatch.setattr(your_table, "_set_membership", raise_key_error)
    user.edit_column("Hue", "use", False)
    assert "unexpected error occurred in wineclass (KeyError: '<f1" in user.app.alert.text
    assert user.state is state
    user.set_controls(seed=1)
    user.assert_complete()


@pytest.mark.parametrize("function", ["find_default_pair", "append_unit"], ids=["controls", "draw"])
def test_view_exception_shows_a_message(user, monkeypatch, function):
    monkeypatch.setattr(data, function, raise_key_error)
    assert "unexpected error" in user.open_page("Data").summary.sentence
    assert user.get_content("pair")["title"] == "No result"
    monkeypatch.undo()
    user.set_controls(matrix="covariance")
    user.assert_complete()


def test_second_view_gets_a_tab_and_its_own_settings(user, monkeypatch):
    class RowsView(View):
        page, title, grid = "Data", "Rows", "rows 1fr / 1fr"

        def add_controls(self, form, state):
            form.add_number("count", "Rows", (1, len(state.data)), "How many to list.", 5)

        def draw(self, state, settings):
            self.cards["rows"].show_table("Rows", state.data.X.head(settings["count"]))
            self.summary.show_text("The first rows.")

    monkeypatch.setitem(app.PAGES, "Data", [*PAGES["Data"], RowsView])
    user.open_view("Data", "Rows", count=170)
    user.select_table("iris")
    assert len(user.get_numbers("rows")) == 5
    user.select_table("wine")
    assert len(user.get_numbers("rows")) == 170


@pytest.mark.slow
def test_close_releases_threads_and_widgets():
    widget_ids, threads = set(_instances), set(threading.enumerate())
    user = User()
    user.upload_table(make_table())
    user.open_page("Data")
    user.open_page("Uncertainty", has_priors=True)
    user.select_table("iris")
    for title in PAGES:
        user.select_page(title)
    user.app.close()
    assert set(_instances) <= widget_ids
    new_threads = set(threading.enumerate()) - threads
    # The library's shared pools outlive any dashboard.
    assert not [t for t in new_threads if isinstance(t, threading.Timer) or "view" in t.name]
