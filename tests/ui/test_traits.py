"""The traits through which other widgets drive a Dashboard or a Chart."""

import json

import ipywidgets
import numpy as np
import plotly.graph_objects as go
import pytest
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc


@pytest.fixture
def dashboard(user):
    user.open_page("Neighbors")
    return user.app


def compute_expected_counts(**parameters):
    train, _, test = wc.random_split(wc.load_wine(), 0)
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(**parameters))
    return confusion_matrix(test.y, peer.fit(train.X, train.y).predict(test.X)).tolist()


def test_settings_move_the_controls_and_result_follows_once(dashboard, user):
    settings_changes, result_changes = [], []
    dashboard.observe(settings_changes.append, "settings")
    dashboard.observe(result_changes.append, "result")
    before = dashboard.result["confusion"].to_numpy().tolist()
    dashboard.settings = {"p": 1, "n_neighbors": np.int64(9), "metric": "minkowski"}
    counts = dashboard.wait_for_result()["confusion"].to_numpy().tolist()
    assert before != counts == compute_expected_counts(n_neighbors=9, p=1)
    assert user.get_control("n_neighbors").value == 9
    assert dashboard.settings["weights"] == "uniform"
    assert len(settings_changes) == len(result_changes) == 1


def test_settings_link_to_a_slider_in_both_directions(dashboard, user):
    slider = ipywidgets.IntSlider(3, min=1, max=25)
    transform = (lambda k: {"n_neighbors": k}, lambda settings: settings["n_neighbors"])
    ipywidgets.link((slider, "value"), (dashboard, "settings"), transform)
    slider.value = 5
    assert user.get_control("n_neighbors").value == 5
    user.set_controls(n_neighbors=8)
    assert slider.value == 8


@pytest.mark.parametrize(
    "invalid", [{"k": 3}, {"metric": "taxi"}, {"n_neighbors": 0}, {"n_neighbors": "3"}, {"p": 2}]
)
def test_settings_reject_an_invalid_entry_and_change_nothing(dashboard, user, invalid):
    before = dict(dashboard.settings)
    with pytest.raises(wc.InputError, match=repr(*invalid)):
        dashboard.settings = {"weights": "distance", **invalid}
    assert dashboard.settings == user.view.form.values == before
    user.assert_complete()


def test_settings_edited_in_place_apply_when_assigned(dashboard, user):
    settings = dashboard.settings
    settings["n_neighbors"] = 4
    dashboard.settings = settings
    assert user.get_control("n_neighbors").value == 4


def test_traits_follow_the_visible_page(dashboard, user):
    user.open_page("Data")
    assert "matrices" in dashboard.result
    assert "n_neighbors" not in dashboard.settings
    user.open_page("Neighbors")  # already drawn
    assert dashboard.result["confusion"].to_numpy().tolist() == compute_expected_counts(
        n_neighbors=1
    )
    assert dashboard.result["summary"] == user.view.summary.sentence


def test_result_logs_a_failing_observer(dashboard, user, caplog):
    dashboard.observe(lambda change: change.new["no such card"], "result")
    dashboard.settings = {"n_neighbors": 2}
    user.assert_complete()
    assert "no such card" in caplog.text


def test_chart_sends_each_assigned_figure():
    chart = wc.Chart(go.Figure(go.Bar(y=[1, 2])), "Counts")
    chart.figure = go.Figure(go.Bar(y=[3, 4]), layout_margin_l=5)
    content = json.loads(chart.channel.components[1].content)
    chart.close()
    assert content["title"] == "Counts"
    assert content["figure"]["data"][0]["y"] == [3, 4]
    assert content["figure"]["layout"]["margin"]["l"] == 5
