import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from tests.ui.user import make_table
from wineclass.core.exceptions import InputError
from wineclass.evaluation import plan
from wineclass.network import NETWORKS, TRAINERS
from wineclass.ui.pages import PAGES


@pytest.mark.slow
@pytest.mark.parametrize("title", PAGES)
def test_pages_draw_both_examples(user, title, monkeypatch):
    monkeypatch.setattr(plan, "DEFAULT_REPEATS", 1)
    user.open_page(title)
    user.assert_complete()
    user.select_table("iris")
    user.assert_complete()


def test_dashboard_unknown_page():
    with pytest.raises(InputError, match=r"Neighbors.*got 'Nowhere'"):
        wc.Dashboard(page="Nowhere")


def test_heatmaps_match_numpy(user):
    X, y = load_wine(return_X_y=True)
    user.open_page("Data", normalized=True, matrix="covariance")
    traces = user.get_content("matrices")["figure"]["data"]
    X = X / np.linalg.norm(X, axis=0)
    for trace, rows in zip(traces, [X, X[y == 0], X[y == 1], X[y == 2]], strict=True):
        np.testing.assert_allclose(trace["z"], np.cov(rows.T), atol=1e-15)


def test_heatmap_click_plots_the_pair(user):
    user.open_page("Data")
    user.click_card("matrices", trace=2, x=0, y=4)
    assert user.get_content("pair")["title"] == "Magnesium against Alcohol"
    assert user.get_content("pair")["figure"]["data"][0]["y"] == load_wine().data[:59, 4].tolist()


def test_neighbors_match_scikit_learn(user):
    view = user.open_page("Neighbors", seed=7, metric="cityblock", n_neighbors=3)
    train, _, test = wc.random_split(wc.load_wine(), 7)
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(3, metric="cityblock"))
    expected = confusion_matrix(test.y, peer.fit(train.X, train.y).predict(test.X))
    assert user.get_numbers("confusion").to_numpy().tolist() == expected.tolist()
    assert view.summary.sentence.startswith(f"{expected.trace()} of 40 ")
    assert user.get_numbers("metrics").loc["cityblock", "accuracy"] == expected.trace() / 40


def test_neighbors_standard_split_matches_the_study(user):
    user.open_page("Neighbors", standard_split=True, scaling="none")
    bars = user.get_numbers("metrics")["accuracy"]
    assert bars[["cityblock", "euclidean", "chi2", "cosine"]].tolist() == [0.85, 0.8, 0.9, 0.875]


def test_confusion_click_lists_the_samples(user):
    user.open_page("Neighbors", n_neighbors=3)
    user.click_card("confusion", trace=0, x=1, y=1)
    listed = user.get_numbers("samples")
    assert len(listed) == user.get_numbers("confusion").iloc[1, 1]
    assert {*listed["true"], *listed["predicted"]} == {"2"}
    assert (listed.iloc[:, -1].str.count(";") == 2).all()
    user.click_card("confusion", trace=0, x=3, y=1)
    assert user.get_content("samples")["title"] == "Misclassified test rows"


def test_invalid_combinations_are_disabled_with_a_reason(user):
    view = user.open_page("Neighbors", scaling="standard")
    assert np.isnan(user.get_numbers("metrics").loc["chi2", "accuracy"])
    assert user.get_control("covariance_of").disabled
    user.set_controls(metric="chi2")
    assert "standard" not in dict(user.get_control("scaling").options)
    assert "needs values of 0 or more" in user.get_help("scaling")
    user.assert_complete()
    user.set_controls(metric="mahalanobis")
    assert not user.get_control("covariance_of").disabled
    for rows in "class 2", "all rows":
        user.set_controls(covariance_of=rows)
        user.assert_complete()
        assert ("covariance_of=2" in view.summary.script) == (rows == "class 2")


def test_input_error_replaces_the_charts(user):
    user.upload_table(make_table().assign(f0=lambda table: table["f0"] - 20))
    assert user.open_page("Neighbors", metric="chi2").summary.problem
    assert "negative" in user.get_content("confusion")["lines"][0]
    user.set_controls(metric="cosine")
    user.assert_complete()


@pytest.mark.parametrize("title", ["Neighbors", "K-means", "Network", "Uncertainty"])
def test_table_too_small_to_split_shows_the_reason(user, title):
    user.upload_table(make_table(row_count=4, class_count=2))
    assert "No rows are left to test on" in user.open_page(title).summary.sentence
    user.set_controls(seed=1)
    assert "No rows are left to test on" in user.open_page(title).summary.sentence


@pytest.mark.slow
@pytest.mark.parametrize("trainer", TRAINERS)
def test_network_draws_each_trainer(user, trainer):
    user.open_page("Network", trainer=trainer)
    user.assert_complete()
    assert user.get_help("trainer").replace("&#x27;", "'") == TRAINERS[trainer].help


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_network_diagram_limits_units_and_shows_a_cascade(user, network):
    user.open_page("Network", trainer="rp", network=network, max_epochs=2, layers=3, neurons=350)
    user.assert_complete()
    traces = user.get_content("diagram")["figure"]["data"]
    assert max(len(trace["x"]) for trace in traces if "markers" in trace["mode"]) == 13
    arcs = [trace for trace in traces if trace.get("name") == "cascade"]
    assert len(arcs) == (6 if network == "cascade" else 0)
    assert len(user.get_numbers("diagram")) == 13 + 3 * 350 + 3


@pytest.mark.slow
def test_compare_runs_a_pin_and_explains_a_suspect_without_it(script_user):
    user = script_user
    table = make_table(75, 6)
    table.loc[0, "class"] = "kind 1"
    user.upload_table(table)
    user.open_page("Neighbors", metric="cosine", n_neighbors=7)
    user.click_button("pin")
    user.open_page("Compare", repeats=1)
    assert "Neighbors (cosine, k=7)" in user.get_numbers("scores")["method"].tolist()
    suspect = str(user.get_numbers("suspects")["id"].iloc[0])
    user.click_card("suspects", row=0)
    assert user.state.page == "Uncertainty"
    assert user.get_selected_label("sample").startswith(f"{suspect} (labelled")
    assert suspect not in user.get_numbers("members")["sample"].tolist()
    expected = user.run_script()[0]["explanation"].probabilities
    assert user.get_numbers("probabilities")["probability"].tolist() == expected.tolist()


def test_data_with_one_class_exports_and_plots_only_that_class(user):
    view, wine = user.open_page("Data", shown="only 2", x="Hue", y="Ash"), wc.load_wine()
    rows = wine.X[wine.y == 2]
    np.testing.assert_allclose(user.get_numbers("matrices"), rows.corr())
    np.testing.assert_allclose(user.get_numbers("means"), rows.mean().to_frame())
    traces = user.get_content("pair")["figure"]["data"]
    assert [trace["x"] for trace in traces] == [[], rows["Hue"].tolist(), []]
    assert f"{rows['Hue'].corr(rows['Ash']):.2f}" in view.summary.note
    output = user.run_script()[1]
    assert f"{rows['Alcohol'].corr(rows['Proline']):.6f}" in output
    assert f"{wine.X['Alcohol'].mean():.6f}" not in output
