"""Each search algorithm is compared with sorting all distances."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from wineclass.metrics import METRICS, compute_absolute_difference, compute_squared_difference
from wineclass.search import Index, compile_kernels
from wineclass.search.index import allocate_neighbors
from wineclass.search.kernels import build_tree, get_kernels

pytestmark = pytest.mark.slow  # loads or compiles the Numba kernels

TERMS = list(dict.fromkeys(metric.term for metric in METRICS.values()))
DISTRIBUTIONS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "constant": lambda rng, shape: np.ones(shape),
    "sorted": lambda rng, shape: np.sort(rng.random(shape), axis=0),
    "heavy tails": lambda rng, shape: np.exp(8 * rng.normal(size=shape)),
    "distant clusters": lambda rng, shape: (
        rng.random(shape) + 1e7 * rng.integers(3, size=(shape[0], 1))
    ),
    "tiny": lambda rng, shape: 1e-100 * rng.random(shape),
}


def draw_rows(distribution, n_rows, n_queries, n_features):
    X = DISTRIBUTIONS[distribution](np.random.default_rng(n_rows), (n_rows + n_queries, n_features))
    return X[n_queries:], X[:n_queries]


def compute_all_sums(term, rows, queries):
    return sum(term(x[:, None], y) for x, y in zip(queries.T, rows.T, strict=True))


def sort_neighbors(sums, k):
    indices = sums.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(sums, indices, axis=1), indices


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("term", TERMS)
def test_nearest_bit_identical_to_numpy(term, distribution):
    shapes = (1, 1, 1), (64, 2, 64), (65, 13, 5), (400, 100, 5), (2049, 4, 70), (33_000, 3, 3)
    for n_rows, n_features, k in shapes:
        rows, queries = draw_rows(distribution, n_rows, 13, n_features)
        expected = sort_neighbors(compute_all_sums(term, rows, queries), k)
        np.testing.assert_array_equal(
            Index(term, rows, compiled=True).nearest(queries, k), expected
        )


@pytest.mark.parametrize("distribution", ["uniform", "ties", "constant", "sorted"])
def test_tree_prunes_most_tiles(distribution):
    rows, queries = draw_rows(distribution, 50_000, 100, 3)
    tree = build_tree(rows)
    search = get_kernels(compute_squared_difference).search_tree
    visit_count = search(tuple(tree), queries, *allocate_neighbors(len(queries), 5))
    assert visit_count < 0.06 * len(queries) * len(tree.tiles)


@pytest.mark.parametrize("shape", [(5000, 600, 3), (900, 300, 20), (700, 150, 70), (9, 40_000, 2)])
@pytest.mark.parametrize("term", [compute_absolute_difference, compute_squared_difference])
def test_nearest_matches_scipy(term, shape):
    rows, queries = draw_rows("uniform", *shape)
    sums = cdist(
        queries, rows, "cityblock" if term is compute_absolute_difference else "sqeuclidean"
    )
    read_only = np.asfortranarray(queries)
    read_only.flags.writeable = False
    np.testing.assert_allclose(
        Index(term, rows).nearest(read_only, 4), sort_neighbors(sums, 4), 1e-12
    )


@pytest.mark.parametrize("distribution", ["uniform", "ties"])
@pytest.mark.parametrize("compiled", [False, True])
def test_assign_rows_matches_scipy(distribution, compiled):
    rows, centers = draw_rows(distribution, 77, 10, 3)
    sums = cdist(centers, rows, "cityblock").reshape(2, 5, 77)
    costs, labels, sizes = Index(compute_absolute_difference, rows, compiled).assign_rows(
        centers.reshape(2, 5, 3)
    )
    np.testing.assert_allclose(costs, sums.min(axis=1))
    np.testing.assert_array_equal(labels, sums.argmin(axis=1))
    assert sizes.tolist() == [np.bincount(row, minlength=5).tolist() for row in labels]


def test_get_kernels_cache_key_per_term():
    assert len({get_kernels(term).search_tree.__qualname__ for term in TERMS}) == len(TERMS)


def test_compile_kernels_covers_all_workloads():
    compile_kernels()
    script = """
import numpy as np, wineclass as wc
from numba.core.event import install_recorder
from wineclass.metrics import METRICS
with install_recorder("numba:compile") as recorder:
    for shape in (3000, 3), (40_000, 2), (300, 60), (400, 13):
        X, y = np.random.default_rng(0).random(shape[::-1]).T, np.arange(shape[0]) % 2
        X.flags.writeable = False
        for name, metric in METRICS.items():
            wc.NearestNeighborClassifier(name, 3).fit(X, y).predict(X[:300])
            wc.NearestNeighborClassifier(name, 1).fit(X, y).predict(X[:300])
            if metric.centroid:
                wc.KMeansClassifier(2, name, n_init=2, max_iter=3).fit(X, y).predict(X)
assert not recorder.buffer, recorder.buffer[0][1].data
"""
    subprocess.run([sys.executable, "-c", script], check=True)
