"""After each of a few hundred actions, the app shows what a fresh app shows for that state."""

import json
import random
from collections import Counter
from functools import cache, wraps

import joblib
import pytest

import wineclass as wc
from tests.ui.user import make_spectra, make_table
from wineclass.evaluation import plan
from wineclass.inference import label_shift, suspects
from wineclass.inference.model_file import encode_model
from wineclass.models import model as model_module
from wineclass.ui import app
from wineclass.ui.pages import VIEWS, kmeans, method_choice, regions, uncertainty
from wineclass.ui.widgets import controls
from wineclass.uncertainty.verdicts import class_model

ACTION_COUNT = 300
FAST_METHODS = "Neighbors (euclidean)", "Linear discriminant"
SLOW_CONTROLS = {"part", "tune", "search_steps", "neurons", "repeats", "trainer"}
SLOW_CONTROLS |= {"max_epochs", "table_index"}
# The walk tests the state, not the precision of results, so each computation can be smaller.
SMALL_CONSTANTS = {
    plan: {"DEFAULT_REPEATS": 1},
    class_model: {"FOLD_COUNT": 2},
    suspects: {"FOLD_COUNT": 2},
    model_module: {"FOLD_COUNT": 2},
    label_shift: {"DRAW_COUNT": 40},
    kmeans: {"SEED_COUNT": 1, "SWEEP_POINT_COUNT": 3},
    regions: {"GRID_SIZE": 8},
    uncertainty: {"GRID_SIZE": 8, "ERROR_SIZES": [0, 1]},
    app: {"EXAMPLES": ["iris"]},
}


@cache
def create_tables():
    with_errors = make_table(24, 3, 2, seed=1).assign(f1_err=0.2, site=["n", "s", "w"] * 8)
    with_gaps = make_table(33, 4, 3, missing_fraction=0.05, seed=2)
    with_gaps.loc[:3, "class"] = None
    data = wc.read_table(with_errors.to_csv(index=False).encode(), label="class")
    model = wc.fit_model(wc.Method("linear_discriminant"), data.log_scale(["f0"]))
    return {
        "errors.csv": with_errors,
        "gaps.csv": with_gaps,
        "spectra.csv": make_spectra(20, 20),
        "one class.csv": make_table(12, 3, 1),
        "model.wcm": encode_model(model),
        "invalid.csv": with_gaps[:0],
    }


def memoize_fit(fit):
    """Reuse fits by the content of their inputs, which is independent of the app's cache keys."""
    fitted_states = {}

    @wraps(fit)
    def fit_once(self, *arguments, **keywords):
        key = joblib.hash((self.get_params(), arguments, keywords))
        if key not in fitted_states:
            fitted_states[key] = dict(vars(fit(self, *arguments, **keywords)))
        vars(self).update(fitted_states[key])
        return self

    return fit_once


def return_to_view(action):
    """Go back after the action, to a view whose results it may have made stale."""

    @wraps(action)
    def act_and_return(user, rng):
        view = user.app.view
        action(user, rng)
        if rng.random() < 0.7:
            user.app.store.handle_event(user.app.store.open_page, view.page, view.title)

    return act_and_return


def capture_screen(user):
    """Return all that the visible view shows, except measured times."""
    view, screen = user.view, {}
    undo_buttons = [field for name, field in view.form.fields.items() if name.startswith("undo")]
    for field in (*user.app.header.children, *view.form.children):
        if field not in undo_buttons:  # a removed table is never stored
            screen[len(screen)] = dict(field.properties)
    for name, card in view.cards.items():
        if name == "editor":
            screen[name] = card.features, card.entries, card.percent
        elif card.numbers is not None and "seconds" in card.numbers:
            screen[name] = card.numbers.drop(columns="seconds").to_csv(), card.dimmed
        else:
            screen[name] = json.loads(card.content), card.dimmed
    summary = view.summary
    return screen | {"summary": (summary.sentence, summary.note, summary.script, summary.dimmed)}


def upload_table(user, rng):
    name, table = rng.choice(list(create_tables().items()))
    user.upload_table(table, name)


@return_to_view
def upload_samples(user, rng):
    user.open_view("New samples", rng.choice(["Verdicts", "Claims", "Selection"]))
    if user.view.form.children:  # a table of one class has none on most views
        table = user.state.training.source.table
        samples = table.raw.X.sample(5, replace=True, random_state=rng.randrange(100))
        samples = samples.iloc[:, rng.choice([0, 0, 0, 1]) :].rename_axis("id").reset_index()
        user.upload_file("new.csv", samples.assign(claim=str(user.state.training.classes[0])))


@return_to_view
def derive_feature(user, rng):
    view = user.open_view("Your table", "Derived features")
    if view.form.children:
        first, second = rng.choices(user.state.training.extended_table.features, k=2)
        user.set_controls(
            definition=f"d{rng.randrange(3)} = `{first}` {rng.choice('-/(')} `{second}`"
        )
        if rng.random() < 0.7:
            user.click_button("add")
        elif user.state.training.derived_features:
            view.cards["derived"].receive_message(event="edit", row=0, column="remove", value=True)


@return_to_view
def add_step(user, rng):
    if user.open_view("Data", "Spectra and preprocessing").form.children:
        if user.state.training.is_spectra and rng.random() < 0.4:
            user.click_card("before", low=rng.uniform(990, 1010), high=rng.uniform(1010, 1040))
        elif not user.state.training.source.model:
            user.set_controls(add=rng.choice(["snv", "normalize", "savgol", "range"]))


@return_to_view
def edit_column(user, rng):
    user.open_view("Your table", "Columns")
    if user.state.training.source.model:
        return
    name = rng.choice(user.get_numbers("columns")["column"].tolist())
    source = user.state.training.source
    has_role = source.is_file and name in source.table.reading.roles
    column = rng.choice(["use", "log scale", "role"] if has_role else ["use", "log scale"])
    roles = ["ignored", "feature", "feature", "label", "id"]
    user.edit_column(name, column, rng.choice(roles if column == "role" else [True, False]))


def change_view(user, rng):
    """Open one of the views that have been shown least often."""
    view = min(VIEWS, key=lambda view: (user.visits[view], rng.random()))
    user.app.store.handle_event(user.app.store.open_page, view.page, view.title)


def switch_table(user, rng):
    user.move_controls(
        table_index=rng.randrange(min(1, len(user.state.tables) - 1), len(user.state.tables))
    )


@return_to_view
def pin_method(user, rng):
    user.select_page(rng.choice(["Neighbors", "K-means", "Uncertainty"]))
    if user.app.view.form.fields.get("pin") in user.app.view.form.children:
        user.get_control("pin").receive_message()


def move_control(user, rng):
    forms = user.app.view.form, user.app.header
    shown = [(name, f) for form in forms for name, f in form.fields.items() if f in form.children]
    match control := rng.choice([field for name, field in shown if name not in SLOW_CONTROLS]):
        case controls.Menu():
            control.receive_message(value=rng.choice(control.options)[0])
        case controls.Checkbox():
            control.receive_message(value=not control.value)
        case controls.Button():
            control.receive_message()
        case controls.Priors():
            control.receive_message(value={rng.choice(list(control.value)): rng.randint(1, 9)})
        case controls.NumberBox(bounds=(low, high)):
            control.receive_message(value=rng.uniform(low, min(high, low + 4)))


def click_result(user, rng):
    cards = user.view.cards
    for name in {"verdicts", "suspects", "figures", "features"} & cards.keys():
        if user.get_content(name).get("table", {}).get("rows") and cards[name].numbers is not None:
            user.click_card(name, row=rng.randrange(len(cards[name].numbers)))
            return
    if user.view.title == "Selection" and "figure" in user.get_content("curve"):
        user.click_card("curve", x=rng.random())
    if "editor" in cards and user.get_entries() and not user.view.summary.problem:
        name = rng.choice(list(user.get_entries()))
        user.edit_sample(name, value=rng.uniform(1, 25), error=rng.random(), measured=True)


def stop_and_resume(user, rng):
    move_control(user, rng)
    user.app.view.summary.receive_message(event="stop")
    if user.view.summary.stopped:
        user.view.summary.receive_message(event="resume")


ACTIONS = {
    upload_table: 1,
    upload_samples: 3,
    edit_column: 2,
    derive_feature: 2,
    add_step: 1,
    change_view: 6,
    switch_table: 2,
    pin_method: 1,
    move_control: 8,
    click_result: 2,
    stop_and_resume: 2,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # about the small classes
def test_random_walk_matches_a_fresh_app(request, monkeypatch):
    methods = {name: method_choice._list_default_methods()[name] for name in FAST_METHODS}
    monkeypatch.setattr(method_choice, "_list_default_methods", lambda: methods)
    for module, constants in SMALL_CONSTANTS.items():
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
    fit = memoize_fit(wc.UncertaintyClassifier.fit)
    monkeypatch.setattr(wc.UncertaintyClassifier, "fit", fit)
    user, rng = request.getfixturevalue("user"), random.Random(0)
    user.visits, fresh_screens = Counter(), {}
    user.upload_table(create_tables()["gaps.csv"], "gaps.csv")
    for step in range(ACTION_COUNT):
        [action] = rng.choices(list(ACTIONS), list(ACTIONS.values()))
        action(user, rng)
        context = f"step {step}, {action.__name__}, on {user.state.page}: {user.view.title}"
        screen, snapshot = capture_screen(user), user.app.storage.snapshot
        if snapshot not in fresh_screens:
            fresh = user.reload()
            fresh_screens[snapshot] = capture_screen(fresh)
            fresh.app.close()
        assert screen["summary"][2] == fresh_screens[snapshot]["summary"][2], context  # as a diff
        assert screen == fresh_screens[snapshot], context
        assert "unexpected error" not in f"{user.app.alert.text} {screen['summary']}", context
        assert not any(card.is_stale for card in user.get_cards().values()), context
        user.visits[type(user.view)] += 1
    assert user.visits.keys() == set(VIEWS)
