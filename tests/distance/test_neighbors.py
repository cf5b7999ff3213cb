import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import wineclass as wc
from wineclass import NearestNeighborClassifier
from wineclass.metrics import METRICS

TRAIN, _, TEST = wc.random_split(wc.load_wine(), 0)


@pytest.mark.slow
@parametrize_with_checks(
    [
        NearestNeighborClassifier(),
        NearestNeighborClassifier("cityblock", 5),
        NearestNeighborClassifier("mahalanobis"),
        NearestNeighborClassifier("minkowski", 3, p=3, weights="distance"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 4, 7])
@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "cosine", "correlation"])
def test_predict_proba_matches_scikit_learn(metric, k, weights):
    model = NearestNeighborClassifier(metric, k, weights=weights).fit(TRAIN.X, TRAIN.y)
    reference = KNeighborsClassifier(k, metric=metric, weights=weights, algorithm="brute").fit(
        TRAIN.X, TRAIN.y
    )
    expected = reference.predict_proba(TEST.X)
    np.testing.assert_allclose(model.predict_proba(TEST.X), expected)
    untied = (expected == expected.max(axis=1, keepdims=True)).sum(axis=1) == 1
    assert (model.predict(TEST.X) == reference.predict(TEST.X))[untied].all()


def test_kneighbors_mahalanobis_of_one_class():
    inverse = np.linalg.inv(TRAIN.X[TRAIN.y == 3].cov())
    reference = KNeighborsClassifier(3, metric="mahalanobis", metric_params={"VI": inverse})
    model = NearestNeighborClassifier("mahalanobis", 3, covariance_of=3)
    results = [each.fit(TRAIN.X, TRAIN.y).kneighbors(TEST.X) for each in (model, reference)]
    np.testing.assert_allclose(*results)


@pytest.mark.parametrize(
    ("labels", "winner"), [("ba", "b"), ("cab", "c"), ("baab", "b"), ("cbaab", "b"), ("baa", "a")]
)
def test_predict_breaks_tie_by_nearest_neighbor(labels, winner):
    X = np.arange(len(labels))[:, None]
    model = NearestNeighborClassifier(n_neighbors=len(labels)).fit(X, list(labels))
    assert model.predict([[-1]]).tolist() == [winner]
    assert model.classes_[model.predict_proba([[-1]]).argmax()] == winner


def test_kneighbors_ranks_equidistant_rows_by_index():
    model = NearestNeighborClassifier().fit([[5], [1], [-1], [1]], list("abcd"))
    assert model.kneighbors([[0]], n_neighbors=3)[1].tolist() == [[1, 2, 3]]


def test_fit_copies_training_data():
    X = np.array([[0.0], [1.0]])
    model = NearestNeighborClassifier().fit(X, ["a", "b"])
    X[0] = 9
    assert model.predict([[0.0]]).tolist() == ["a"]


@pytest.mark.slow
def test_pickle_omits_search_caches():
    X = np.random.default_rng(0).random((2000, 4))
    model = NearestNeighborClassifier().fit(X, X[:, 0] > 0.5)
    size, predicted = len(pickle.dumps(model)), model.predict(X)
    assert len(pickle.dumps(model)) == size
    assert (pickle.loads(pickle.dumps(model)).predict(X) == predicted).all()


@pytest.mark.slow
def test_grid_search_over_metrics():
    pipeline = make_pipeline(wc.Scaler("l2"), NearestNeighborClassifier())
    grid = {"nearestneighborclassifier__metric": list(METRICS)}
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(TRAIN.X, TRAIN.y)
    assert search.cv_results_["mean_test_score"].min() > 0.8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "hamming"}, "cityblock.*euclidean"),
        ({"n_neighbors": 0}, "n_neighbors .* 0"),
        ({"n_neighbors": 2.5}, "n_neighbors .* 2.5"),
        ({"n_neighbors": 119}, "only 118 training samples for 119 neighbors"),
        ({"metric": "mahalanobis", "covariance_of": "x"}, "'x'"),
        ({"weights": "rank"}, "uniform.*distance"),
        *(({"metric": "minkowski", "p": p}, "p must be") for p in (0.5, 21, np.nan, "2", None)),
    ],
)
def test_fit_rejects_invalid_parameters(settings, message):
    with pytest.raises(wc.InputError, match=message):
        NearestNeighborClassifier(**settings).fit(TRAIN.X, TRAIN.y)


@pytest.mark.slow
def test_wines_do_not_load_numba():
    script = """
import sys, wineclass as wc
from wineclass.metrics import METRICS
wine = wc.load_wine()
for name, metric in METRICS.items():
    wc.NearestNeighborClassifier(name, 5).fit(wine.X, wine.y).predict(wine.X)
    for k in (2, 3, 40) if metric.centroid else ():
        wc.KMeansClassifier(k, name, n_init=10).fit(wine.X, wine.y).predict(wine.X)
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 20, np.inf])
def test_kneighbors_minkowski_matches_scikit_learn(p, unit):
    rows, queries = np.random.default_rng(0).normal(size=(2, 60, 4))
    y = np.arange(60) % 3
    expected = KNeighborsClassifier(5, p=p).fit(rows, y).kneighbors(queries)
    model = NearestNeighborClassifier("minkowski", 5, p=p).fit(unit * rows, y)
    distances, indices = model.kneighbors(unit * queries)
    np.testing.assert_allclose((distances / unit, indices), expected)


def test_kneighbors_minkowski_rejects_overflow():
    model = NearestNeighborClassifier("minkowski", p=20).fit([[0], [1]], ["a", "b"])
    with pytest.raises(wc.InputError, match=r"Row 2 .* overflows"):
        model.predict([[0], [1e30]])


def test_predict_proba_distance_weights_at_zero_distance():
    X, y = [[0], [0], [0], [1], [1]], list("abbcc")
    model = NearestNeighborClassifier(n_neighbors=5, weights="distance").fit(X, y)
    expected = KNeighborsClassifier(5, weights="distance").fit(X, y).predict_proba([[0], [1]])
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), expected)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_score_by_k_matches_score(weights):
    model = NearestNeighborClassifier(weights=weights).fit(TRAIN.X, TRAIN.y)
    y = TEST.y.replace(1, 0)  # a class that the training table lacks
    accuracies = model.score_by_k(TEST.X, y, 12)
    expected = {k: model.set_params(n_neighbors=k).score(TEST.X, y) for k in range(1, 13)}
    assert accuracies.to_dict() == expected
    assert accuracies.nunique() > 1


@pytest.mark.slow
@given(
    arrays(float, (24, 2), elements=st.integers(0, 3), fill=st.nothing()),
    st.sampled_from([1, 2, 3, np.inf]),
    st.integers(1, 20),
    st.sampled_from(["uniform", "distance"]),
)
def test_neighbors_properties(X, p, k, weights):
    rows, queries = X[:20], X[20:]
    model = NearestNeighborClassifier("minkowski", k, p=p, weights=weights)
    probabilities = model.fit(rows, np.arange(20) % 3).predict_proba(queries)
    expected = cdist(queries, rows, "minkowski", p=p).argsort(axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(model.kneighbors(queries)[1], expected)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(queries), probabilities.argmax(axis=1))
