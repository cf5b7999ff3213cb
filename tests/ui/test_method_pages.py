import base64
import io

import numpy as np
import pandas as pd
import pytest
from _plotly_utils import png
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix, log_loss, silhouette_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from tests.ui.user import User, make_table
from wineclass.ui import figures
from wineclass.ui.pages import PAGES, kmeans, neighbors, network

METHOD_PAGES = ["Uncertainty", "Neighbors", "K-means", "Network"]
REGIONS = "Decision regions"


def open_view(user, page, title, **values):
    user.app.store.handle_event(user.app.store.open_page, page, title)
    return user.set_controls(**values)


def get_trace(user, name):
    traces = user.get_content("regions")["figure"]["data"]
    return next(trace for trace in traces if trace["name"] == name)


def get_sample_position(user):
    return [get_trace(user, "sample")[axis][0] for axis in "xy"]


def fit_neighbors(train, *arguments, **options):
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(*arguments, **options))
    return peer.fit(train.X, train.y)


@pytest.mark.slow
@pytest.mark.parametrize("page", METHOD_PAGES)
def test_views_draw_and_restore_a_table_with_gaps(user, page):
    user.upload_table(make_table(missing_fraction=0.1).assign(constant=1.0))
    for view in PAGES[page]:
        open_view(user, page, view.title)
        user.assert_complete()
        if view.title == REGIONS:
            user.set_controls(components=not user.get_control("components").value)
            user.click_card("regions", x=1.5, y=0.5)
            user.assert_complete()
            restored = user.reload()
            assert restored.get_content("regions") == user.get_content("regions")
            restored.app.close()


@pytest.mark.slow
@pytest.mark.parametrize("page", METHOD_PAGES)
@pytest.mark.parametrize("uses_components", [False, True])
def test_regions_script_reproduces_the_grid(user, page, uses_components):
    user.edit_column("Proline", "log scale", True)
    open_view(user, page, REGIONS, components=uses_components)
    if page == "Uncertainty":
        user.edit_sample("Ash", limit=-1)
        user.edit_sample("Hue", measured=False)
    regions, shown = user.run_script()[0]["regions"], user.get_numbers("regions")
    pd.testing.assert_frame_equal(regions.swaplevel().reset_index(), shown, atol=1e-9)
    assert regions["predicted"].nunique() > 1


@pytest.mark.slow
def test_regions_of_two_features_match_scikit_learn(user):
    open_view(user, "Neighbors", REGIONS, components=False, x="Hue", y="Alcohol")
    train, grid = user.state.split.train, user.get_numbers("regions")
    X = pd.DataFrame([train.X.median()] * len(grid)).assign(**grid[["Hue", "Alcohol"]])
    assert (grid["predicted"] == fit_neighbors(train, 1).predict(X)).all()
    assert "other 11 features held at the training medians" in user.get_content("regions")["title"]


@pytest.mark.slow
def test_regions_of_components_match_scikit_learn(user):
    open_view(user, "Neighbors", REGIONS)
    train, grid = user.state.split.train, user.get_numbers("regions")
    pca = make_pipeline(StandardScaler(), PCA()).fit(train.X)
    scores = pca.transform(pd.DataFrame([train.X.median()] * len(grid)))
    scores[:, :2] = grid[["PC1", "PC2"]]
    X = pd.DataFrame(pca.inverse_transform(scores), columns=train.features)
    assert (grid["predicted"] == fit_neighbors(train, 1).predict(X)).all()
    assert_allclose(get_trace(user, "1")["x"], pca.transform(train.X)[train.y == 1, 0])


@pytest.mark.slow
def test_regions_clip_negative_values_for_chi2(user):
    open_view(user, "Neighbors", REGIONS, metric="chi2")
    user.click_card("regions", x=-30.0, y=30.0)
    user.assert_complete()
    assert get_sample_position(user) == [-30, 30]


def test_regions_need_two_features(user):
    user.upload_table(make_table(feature_count=1))
    assert "two or more numeric features" in open_view(user, "Neighbors", REGIONS).summary.sentence


def test_plot_regions_colors_and_orientation():
    index = pd.MultiIndex.from_product([[0.0, 1.0], [0.0, 2.0]])
    columns = {"predicted": ["a", "a", "b", "b"], "verdict": ["clear"] * 3 + ["none"]}
    grid = pd.DataFrame(columns | {"p_a": [1, 0.5, 0, 0], "p_b": [0, 0.5, 1, 1]}, index)
    points = wc.Dataset(pd.DataFrame({"x": [0.0, 2], "y": [0.0, 1]}), ["a", "b"])
    [image] = figures.plot_regions(grid, points).layout.images
    assert (image.x, image.sizex, image.y, image.sizey) == (-1, 4, 1.5, 2)
    content = io.BytesIO(base64.b64decode(image.source.split(",")[1]))
    (orange, gray), (blue, pale) = np.reshape([*png.Reader(file=content).read()[2]], (2, 2, 3))
    assert orange[0] > orange[2]
    assert blue[0] < blue[2]
    assert np.ptp(gray) < 5
    assert gray.max() < 240 < pale.min()


@pytest.mark.slow
def test_uncertainty_regions_blur_and_lose_outliers_as_errors_grow(user):
    user.select_table("moons")
    open_view(user, "Uncertainty", REGIONS, size=0.05)
    sharp = user.get_numbers("regions")
    user.set_controls(size=1.5)
    blurred = user.get_numbers("regions")
    assert (blurred["p_A"] - 0.5).abs().mean() < (sharp["p_A"] - 0.5).abs().mean() / 1.5
    assert (sharp["verdict"] == "none").mean() > 0.3 > (blurred["verdict"] == "none").mean()


@pytest.mark.slow
def test_uncertainty_regions_with_colors_have_correlated_errors():
    table = make_table(feature_count=3).set_index("id")
    X = table.drop(columns="class").set_axis(["u", "g", "r"], axis=1)
    errors = pd.DataFrame({"u": 0.1, "g": 0.5, "r": 0.2}, X.index)
    data = wc.Dataset(X, table["class"], errors).derive({"ug": "u - g", "gr": "g - r"})
    user = User(data.select(["ug", "gr"]))
    open_view(user, "Uncertainty", REGIONS, x="ug")
    user.click_card("regions", x=1.0, y=-2.0)
    assert_allclose(get_sample_position(user), [1, -2], atol=2e-3)
    ellipse = get_trace(user, "68% error")
    offsets = np.column_stack([ellipse["x"], ellipse["y"]]) - get_sample_position(user)
    precision = np.linalg.inv([[0.26, -0.25], [-0.25, 0.29]])
    assert_allclose(np.vecdot(offsets @ precision, offsets), -2 * np.log(0.32))
    user.app.close()


@pytest.mark.slow
def test_uncertainty_click_changes_only_the_plotted_features(user):
    user.edit_column("Proline", "log scale", True)
    open_view(user, "Uncertainty", REGIONS, x="Hue", y="Proline")
    user.edit_sample("Hue", measured=False)
    user.edit_sample("Ash", measured=False)
    expected = user.get_entries()
    expected["Hue"] |= {"value": 0.7, "measured": True}
    expected["Proline"] |= {"value": 1000, "error": pytest.approx(0, abs=1000), "is_edited": True}
    user.click_card("regions", x=0.7, y=3.0)
    assert user.get_entries() == expected


@pytest.mark.slow
def test_neighbors_minkowski_with_distance_weights_matches_scikit_learn(user):
    user.open_page("Neighbors", metric="minkowski", p=4, weights="distance")
    user.click_card("by_k", x=5.8)
    train, _, test = user.state.split
    peers = [fit_neighbors(train, k, p=4, weights="distance") for k in range(1, 26)]
    expected = [peer.score(test.X, test.y) for peer in peers]
    assert_allclose(user.get_numbers("by_k")["test rows"], expected)
    assert_allclose(user.get_numbers("metrics").loc["minkowski"], expected[5])
    assert user.get_control("n_neighbors").value == 6


def test_split_percents_reach_the_page_and_its_script(user):
    user.open_page("Neighbors")
    user.move_controls(test_percent=50)
    user.move_controls(validation_percent=0)
    variables, output = user.run_script()
    assert len(variables["split"].validation) == 0
    assert len(variables["test"]) == user.get_numbers("confusion").sum(axis=None) == 90
    assert str(user.get_numbers("confusion")) in output
    user.move_controls(validation_percent=50)
    assert "50% validation rows and 50% test rows" in user.view.summary.sentence


def test_kmeans_iterations_step_to_the_fit_and_start_again(user):
    open_view(user, "K-means", "Iterations", n_init=1)
    objectives = user.get_numbers("objective")["objective"]
    assert objectives.is_monotonic_decreasing
    for _ in objectives[1:]:
        user.click_button("next")
    kmeans = user.run_script()[0]["model"].classifier
    assert user.view.summary.sentence.startswith(f"Iteration {kmeans.n_iter_} of {kmeans.n_iter_}")
    assert objectives.iloc[-1] == pytest.approx(kmeans.inertia_)
    assert "text" not in user.get_content("clusters")["figure"]["data"][-1]["mode"]
    assert user.click_button("next").summary.sentence.startswith("Iteration 0 ")


@pytest.mark.slow
def test_kmeans_silhouettes_match_scikit_learn(user):
    open_view(user, "K-means", "Choosing k", metric="cityblock")
    X = StandardScaler().fit_transform(user.state.split.train.X)
    table, clusters = user.get_numbers("elbow"), user.get_numbers("silhouettes")["cluster"]
    assert_allclose(table.loc[3, "silhouette"], silhouette_score(X, clusters, metric="cityblock"))
    assert_allclose(table.loc[1, "objective"], np.abs(X - np.median(X, axis=0)).sum(), rtol=0.01)
    assert_allclose(table, user.run_script()[0]["scores"])
    user.click_card("elbow", x=0.2)
    user.assert_complete()


def test_network_controls_reach_the_classifier(user):
    settings = {"activation": "relu", "learning_rate": "0.03", "alpha": "1", "max_epochs": 5}
    user.open_page("Network", trainer="gd", **settings)
    classifier = user.run_script()[0]["model"].classifier
    assert (classifier.learning_rate, classifier.alpha_, classifier.activation) == (0.03, 1, "relu")
    assert_allclose(user.get_numbers("curves")["train"], classifier.curves_["train"])


@pytest.mark.parametrize("max_weights", [network.MAX_HISTORY_WEIGHTS, 400])
def test_network_player_shows_the_weights_of_an_epoch(script_user, monkeypatch, max_weights):
    monkeypatch.setattr(network, "MAX_HISTORY_WEIGHTS", max_weights)
    user = script_user
    user.upload_table(make_table(missing_fraction=0.05))
    view = user.open_page("Network", max_epochs=12)
    curves = user.get_numbers("curves")
    view.player.receive_message(value=6)
    user.assert_complete()
    epoch = 5 if max_weights == 400 else 6  # 400 weights are those of 4 epochs
    assert view.summary.note.startswith(f"These are the weights after epoch {epoch};")
    assert (view.player.bounds, view.player.drawn_value) == ((0, 12), 6)
    variables, output = user.run_script()
    assert str(user.get_numbers("confusion")) in output
    # The weights are those of that epoch if they give its point of the validation curve.
    model, validation = variables["model"], user.state.split.validation
    probabilities = model.predict_proba(validation)
    assert log_loss(validation.y, probabilities) == pytest.approx(curves["validation"][epoch])
    outputs = user.get_numbers("diagram").query("layer == 2")["a"]
    assert_allclose(outputs, model.predict_proba(user.state.split.test)[0])


def test_network_epoch_is_shared_by_the_views_until_the_network_changes(user):
    user.select_table("moons")
    user.open_page("Network").player.receive_message(value=2)
    view = open_view(user, "Network", REGIONS)
    assert view.player.value == 2
    early = view.cards["regions"].content, view.cards["neurons"].content
    view.player.receive_message(value=0)
    assert user.view.cards["regions"].content not in early
    assert view.cards["neurons"].content not in early
    view.player.receive_message(value=2)
    assert user.set_controls(neurons=3).player.value == 0


@pytest.mark.parametrize("kind", ["pattern", "cascade"])
def test_network_neuron_maps_match_the_forward_pass(user, kind):
    user.select_table("moons")
    open_view(user, "Network", REGIONS, network=kind, layers=2, neurons=3, max_epochs=5)
    classifier = user.run_script()[0]["model"].classifier
    table = user.get_numbers("neurons").iloc[::100]
    for _, row in table.iterrows():
        _, first, second, _ = classifier.trace(row[user.state.data.features].to_numpy())
        assert_allclose(row.iloc[2:], [*first.a, *second.a])
    labels = user.get_content("neurons")["figure"]["data"][0]["text"]
    assert labels == ["1.1", "1.2", "1.3", "2.1", "2.2", "2.3"]


def test_study_normalized_mahalanobis_matches_the_neighbors_page(user):
    user.open_page("Study")
    published = user.get_numbers("figures").set_index(["data", "metric"])["published"]
    user.open_page("Neighbors", standard_split=True, metric="mahalanobis", scaling="none")
    for rows in "all rows", "class 1", "class 2", "class 3":
        user.set_controls(covariance_of=rows)
        name = f"mahalanobis_{rows.removeprefix('class ').removesuffix(' rows')}"
        accuracy = 100 * user.get_numbers("metrics").loc["mahalanobis", "accuracy"]
        assert accuracy == pytest.approx(published["normalized", name])


def test_neighbors_scores_part_of_a_large_test_set_unless_asked(user, monkeypatch):
    monkeypatch.setattr(neighbors, "MAX_SCORED_ROWS", 15)
    train, _, test = wc.random_split(wc.load_wine(), 0)
    peer = fit_neighbors(train, 1)
    for stride in 3, 1:
        view = user.open_page("Neighbors", all_rows=stride == 1)
        expected = confusion_matrix(test.y.iloc[::stride], peer.predict(test.X.iloc[::stride]))
        np.testing.assert_array_equal(user.get_numbers("confusion"), expected)
        accuracy = expected.trace() / expected.sum()
        assert user.get_numbers("metrics").loc["euclidean", "accuracy"] == accuracy
        assert user.get_numbers("by_k").loc[1, "test rows"] == accuracy
        assert ("One test row in 3" in view.summary.note) == (stride == 3)
        assert str(user.get_numbers("confusion")) in user.run_script()[1]


@pytest.mark.slow
def test_kmeans_sweeps_a_large_table_with_one_seed(user, monkeypatch):
    monkeypatch.setattr(kmeans, "MAX_REPEATED_VALUES", 100)
    user.open_page("K-means")
    counts, by_k = user.get_numbers("confusion").to_numpy(), user.get_numbers("by_k")
    assert by_k.loc[3].to_dict() == {"seed 0": counts.trace() / counts.sum()}
    assert "range" not in user.get_content("by_k")["title"]


@pytest.mark.slow
def test_kmeans_hover_names_each_point_by_its_sample(user):
    user.select_table("moons")
    user.open_page("K-means", scaling="none")
    figure, X = user.get_content("clusters")["figure"], user.state.data.X.rename(index=str)
    assert figure["layout"]["xaxis"]["title"]["text"] == "x1, as clustered"
    for trace in figure["data"][1:3]:
        np.testing.assert_allclose(X.loc[trace["text"]].T, [trace["x"], trace["y"]])


def test_default_pair_is_not_a_feature_and_its_logarithm(user):
    table = make_table(row_count=300)
    table["f0"] += 9 * (table["class"] == "kind 1")
    user.upload_table(
        table.assign(
            f1=np.exp(table["f0"]), f2=table["f0"].sample(frac=1, random_state=0).to_numpy()
        )
    )
    values = user.open_view("Data", "Overview").form.values
    assert values["x"] == "f0"
    assert values["y"] != "f1"


@pytest.mark.slow
def test_votes_are_not_labelled_as_probabilities(user):
    user.open_view("Neighbors", "Decision regions")
    figure = user.get_content("probabilities")["figure"]
    assert sorted(figure["data"][0]["text"]) == ["0%", "0%", "100%"]
    assert figure["layout"]["xaxis"]["title"]["text"] == "fraction of the vote"
