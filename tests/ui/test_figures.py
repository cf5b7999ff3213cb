import base64

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from _plotly_utils import png
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.tree import DecisionTreeClassifier

import wineclass as wc
from wineclass.ui import figures
from wineclass.ui.figures.style import assign_class_markers, compute_range, shorten_names
from wineclass.ui.formatting import format_accuracy, format_probability


def test_confusion_matrix_margins_match_scikit_learn():
    X, y = load_iris(return_X_y=True)
    predicted = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y).predict(X)
    figure = figures.confusion_matrix(wc.confusion(y, predicted))
    assert isinstance(figure, go.Figure)
    labels = np.reshape(figure.data[1].text, (4, 4))
    assert labels[:3, :3].astype(int).tolist() == confusion_matrix(y, predicted).tolist()
    for margin, score in (labels[:3, 3], recall_score), (labels[3, :3], precision_score):
        assert margin.tolist() == [f"{ratio:.0%}" for ratio in score(y, predicted, average=None)]
    assert labels[3, 3] == "<b>96%</b>"


def test_network_diagram_weight_signs():
    iris = wc.load_iris()
    network = wc.NetworkClassifier((2, 3), network="cascade", random_state=0).fit(iris.X, iris.y)
    lines = figures.network_diagram(network, iris.X.iloc[0]).data[:4]
    positive = sum(
        np.isfinite(trace.x).sum() // 2 for trace in lines if "140,29,64" in trace.line.color
    )
    sizes = zip(network.thetas_, [4, 2, 3], strict=True)
    assert positive == sum((theta[:, -input_count:] > 0).sum() for theta, input_count in sizes)


def test_format_accuracy_and_probability():
    counts = wc.confusion([0] * 40, [0] * 38 + [1] * 2)
    assert format_accuracy(counts) == "38 of 40 test rows correct: 95.0% (95% interval 83–99%)."
    counts = wc.confusion([0] * 22_471, [0] * 22_469 + [1] * 2)
    assert "99.991% (95% interval 99.97–over 99.99%)" in format_accuracy(counts)
    assert [format_probability(p) for p in (1, 0.995, 0.5, 0.02, 0)] == [
        "over 99.9%",
        "99.5%",
        "50%",
        "2.0%",
        "under 0.1%",
    ]


def test_shorten_names_keeps_names_distinct():
    names = [f"Denominazione di origine controllata {town}" for town in ("Barolo", "Bardolino")]
    assert list(shorten_names(names, 14).values()) == ["…Barolo", "…Bardolino"]
    names = ["first of the long names", "second one, batch 17", "second one, batch 18", 4]
    shortened = shorten_names(names, 14).values()
    assert len(set(shortened)) == 4
    assert max(map(len, shortened)) == 14


def test_heatmaps_compress_only_widely_different_variances():
    wine = wc.load_wine()
    [linear] = figures.heatmaps({"all": wine.X.corr()}).data
    np.testing.assert_array_equal(linear.z, wine.X.corr())
    [compressed] = figures.heatmaps({"all": wine.X.cov()}).data
    np.testing.assert_array_equal(compressed.customdata, wine.X.cov())
    np.testing.assert_array_equal(np.sign(compressed.z), np.sign(wine.X.cov()))
    assert np.median(np.abs(compressed.z)) > 0.15 * compressed.z.max()


def test_assign_class_markers_differ_past_the_palette():
    markers = assign_class_markers(range(60)).values()
    assert len({(marker["color"], marker["symbol"]) for marker in markers}) == 60


def test_compute_range_holds_every_value_with_little_margin():
    rng = np.random.default_rng(0)
    for scale in 10.0 ** np.arange(-12, 13, 3):
        values = scale * rng.normal(rng.normal(0, 50), 1, 20)
        low, high = compute_range([*values, np.nan])
        assert low < values.min() < values.max() < high
        assert high - low < 1.35 * np.ptp(values)
    assert compute_range([2.0])[0] < 2 < compute_range([2.0])[1]


def test_feature_pair_draws_a_small_table_as_markers():
    labels = np.repeat(["common", "rare"], [500, 40])
    data = wc.Dataset({"a": np.arange(len(labels)), "b": np.ones(len(labels))}, labels)
    figure = figures.feature_pair(data, "a", "b")
    assert [len(trace.x) for trace in figure.data] == [500, 40]
    assert not figure.layout.images


def test_feature_pair_draws_every_complete_row_of_a_sparse_table():
    labels = np.repeat(["common", "rare"], [1500, 40])
    values = np.where(np.arange(len(labels)) < 1000, np.nan, 1)
    data = wc.Dataset({"a": np.arange(len(labels)), "b": values}, labels)
    assert [len(trace.x) for trace in figures.feature_pair(data, "a", "b").data] == [500, 40]


def test_feature_pair_draws_every_row_of_a_large_table():
    rng, labels = np.random.default_rng(0), np.repeat(["common", "rare"], [25_000, 40])
    X = rng.normal(size=(len(labels), 2)) + 9 * (labels == "rare")[:, None]
    X[1234], X[7, 0] = [-8, 12], np.nan
    figure = figures.feature_pair(wc.Dataset(pd.DataFrame(X, columns=["a", "b"]), labels), "a", "b")
    common, rare = figure.data
    assert [len(common.x), len(rare.x)] == [45, 40]
    assert (-8, 12) in zip(common.x, common.y, strict=True)

    [image] = figure.layout.images
    _, height, rows, _ = png.Reader(bytes=base64.b64decode(image.source.split(",")[1])).read()
    pixels = np.array(list(rows)).reshape(height, -1, 3)
    edges = [image.y - image.sizey, image.y], [image.x, image.x + image.sizex]
    assert edges == (list(figure.layout.yaxis.range), list(figure.layout.xaxis.range))
    common_counts, rare_counts = (
        np.histogram2d(*X[labels == label].T[::-1], pixels.shape[:2], edges)[0][::-1]
        for label in ("common", "rare")
    )
    is_blue, is_orange = pixels[..., 2] > pixels[..., 0], pixels[..., 2] < pixels[..., 0]
    np.testing.assert_array_equal(is_blue, common_counts > 0)
    np.testing.assert_array_equal(is_orange, rare_counts > 0)


def test_accuracy_bars_highlight_only_the_chosen_name():
    accuracies = pd.Series({"cosine": 0.95, "chi2": np.nan, "euclidean": 0.9})
    bars, highlight = figures.accuracy_bars(accuracies, "euclidean").data
    assert list(bars.text) == ["95.0%", "not possible", "90.0%"]
    assert list(highlight.x) == [0, 0, 0.9]
