import numpy as np
import pytest

import wineclass as wc
from tests.ui.user import make_table


@pytest.fixture
def table(script_user):
    table = make_table(30, 3).assign(f0_err=0.3, f1_err=0.4)
    script_user.upload_table(table)
    script_user.open_view("Your table", "Derived features")
    return table


def test_definition_is_previewed_before_it_is_added(user, table):
    user.set_controls(definition="color = f0 - f1")
    user.assert_complete()
    assert user.get_numbers("preview")["color"].iloc[0] == f"{table.f0[0] - table.f1[0]:.4g} ± 0.5"
    assert "color" not in user.state.data.features
    user.click_button("add")
    assert user.get_control("definition").value == ""
    np.testing.assert_allclose(user.run_script()[0]["data"].X["color"], table.f0 - table.f1)


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("c = f0 - (f1", "▶(f1"),
        ("c = f0 - g", "reads 'g'"),
        ("f1 = 2 * f0", "f1"),
        ("f0 + 1", "NAME ="),
    ],
)
def test_invalid_definition_is_marked_and_refused(user, table, definition, expected):
    summary = user.set_controls(definition=definition).summary
    assert summary.problem
    assert expected in summary.sentence
    user.click_button("add")
    assert user.app.alert.text
    assert user.state.training.derived_features == ()


def test_adjacent_colors_are_replayed_on_samples(user, table):
    user.click_button("colors")
    user.click_button("only_derived")
    assert user.state.data.features == ["f0 − f1", "f1 − f2"]
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table[:3].drop(columns="class"))
    np.testing.assert_allclose(user.state.samples.error_covariances[0, 0], [0.25, -0.16])
    assert user.run_script()[0]["verdicts"].equals(user.get_numbers("verdicts"))


def test_removal_respects_dependent_features(user, table):
    for definition in "a = f0 / f1", "b = log10(a)":
        user.set_controls(definition=definition)
        user.click_button("add")
    user.click_button("only_derived")
    remove = user.view.cards["derived"].receive_message
    remove(event="edit", row=0, column="remove", value=True)
    assert "remove it first" in user.app.alert.text
    for row in 1, 0:
        remove(event="edit", row=row, column="remove", value=True)
        user.assert_complete()
    assert user.state.data.features == ["f0", "f1", "f2"]


def test_expression_is_added_only_once(user, table):
    for definition in "color = (f0-`f1`)", "copy = f0 - f1":
        user.set_controls(definition=definition)
        user.click_button("add")
    assert "“color” already has this expression" in user.app.alert.text
    user.click_button("colors")
    user.click_button("colors")
    assert user.state.data.features == ["f0", "f1", "f2", "color", "f1 − f2"]


def test_adjacent_colors_do_not_replace_a_definition(user, table):
    user.set_controls(definition="f0 − f1 = f0 * f1")
    user.click_button("add")
    user.click_button("colors")
    assert "'f0 − f1' exists" in user.app.alert.text
    assert user.state.training.derived_features == (("f0 − f1", "f0 * f1"),)


def test_plot_shows_two_different_features(user):
    table = make_table(30, 2)
    user.upload_table(table.assign(f0=table["f0"] + 50 * (table.index % 3)))
    user.open_view("Your table", "Derived features")
    assert user.get_content("plot")["title"] == "f0 against f1"
    user.set_controls(definition="a = f0 + f1")
    user.click_button("add")
    user.click_button("only_derived")
    assert user.get_content("plot")["title"] == "a against f0"


@pytest.mark.parametrize("expression", ["log(-Hue)", "Ash / (Hue - Hue)"])
def test_feature_without_values_is_refused(user, expression):
    view = user.open_view("Your table", "Derived features", definition=f"empty = {expression}")
    assert "has no value in any row" in view.summary.sentence
    user.click_button("add")
    assert "has no value in any row" in user.app.alert.text
    assert user.state.training.derived_features == ()


@pytest.mark.parametrize("errors", [{}, {"f0_err": 0.3}])
def test_preview_reads_back_with_its_limits(user, errors):
    table = make_table(30, 3).astype({"f0": object}).assign(**errors)
    table.loc[:1, "f0"] = ["<3", ">25"]
    user.upload_table(table)
    for definition, name, expected in ("", "f0", [3, 25]), ("d = 2 * f0", "d", [6, 50]):
        view = user.open_view("Your table", "Derived features", definition=definition)
        saved = wc.read_table(user.download_file(view.cards["preview"], event="csv"), label=False)
        assert saved.X[name].tolist()[:2] == expected
        assert saved.limits[name].tolist()[:3] == [-1, 1, 0]
