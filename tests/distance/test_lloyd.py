import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from wineclass.core.centroids import Partition, make_mean_update, make_median_update
from wineclass.distance.lloyd import Lloyd
from wineclass.metrics import METRICS
from wineclass.search.index import count_labels


def make_lloyd(X, k, name="euclidean"):
    return Lloyd(np.asarray(X, float), METRICS[name], k, max_iter=300)


@pytest.mark.parametrize("n_rows", [200, pytest.param(20_000, marks=pytest.mark.slow)])
def test_run_iterations_matches_scikit_learn(n_rows):
    X, _ = make_blobs(n_rows, 5, centers=3, cluster_std=3, random_state=0)
    expected = KMeans(4, init=X[:4], n_init=1, tol=0).fit(X)
    actual = make_lloyd(X, 4).run_iterations(X[None, :4].copy())
    np.testing.assert_allclose(actual.centers, expected.cluster_centers_)
    assert actual.cost == pytest.approx(expected.inertia_)


@pytest.mark.parametrize(("name", "fraction"), [("euclidean", 9 / 10), ("cityblock", 3 / 4)])
def test_seed_centers_draws_in_proportion_to_cost(name, fraction):
    draws = np.zeros((1000, 2, 1))
    draws[:, 1, 0] = np.arange(1000) / 1000
    second_centers = make_lloyd([[0], [1], [3]], 2, name).seed_centers(draws)[:, 1, 0]
    assert (second_centers == 3).mean() == pytest.approx(fraction, abs=0.002)
    assert 0 not in second_centers


def test_assign_rows_refills_empty_clusters():
    centers = np.array([[[0.0], [-50], [-60]]])
    result = make_lloyd([[0], [1], [2], [10], [30]], 3).run_iterations(centers)
    assert result.centers.ravel().tolist() == [1, 30, 10]


def test_relocate_center_escapes_local_minimum():
    X = np.array([0, 0.1, 0.2, 0.3, 10, 10.1, 20, 20.1, 50, 50.1])[:, None]
    search = make_lloyd(X, 4)
    local_minimum = search.run_iterations(np.array([[[0.0], [0.3], [15], [50]]]))
    improved = search.run_iterations(search.relocate_center(local_minimum, np.array([[0, 0.5]])))
    np.testing.assert_allclose(np.sort(improved.centers.ravel()), [0.15, 10.05, 20.05, 50.05])
    assert local_minimum.cost > 100


@pytest.mark.parametrize(
    ("rule", "formula"), [(make_mean_update, np.mean), (make_median_update, np.median)]
)
@pytest.mark.parametrize(("n_rows", "k"), [(30, 4), (5000, 300)])
def test_centroid_rules_match_numpy(rule, formula, n_rows, k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3)).round(1)
    labels = rng.integers(k, size=(2, n_rows))
    labels[:, :k] = np.arange(k)
    expected = [[formula(X[row == cluster], axis=0) for cluster in range(k)] for row in labels]
    np.testing.assert_allclose(rule(X)(labels, count_labels(labels, k), None), expected, atol=1e-14)


def test_mean_update_avoids_cancellation():
    X = np.random.default_rng(0).random((100_000, 2))
    X[0] = 1e25
    compute_means, before = make_mean_update(X), np.arange(len(X))[None] % 2
    last = Partition(
        before, count_labels(before, 2), compute_means(before, count_labels(before, 2), None)
    )
    after = before.copy()
    after[0, 0] = 1
    centers = compute_means(after, count_labels(after, 2), last)
    np.testing.assert_allclose(centers[0, 0], X[2::2].mean(axis=0))
