"""The search index: NumPy or SciPy for a small workload, and compiled loops for a large one."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import cdist

from wineclass.core.threads import run_in_blocks
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.metrics import METRICS, Term, compute_absolute_difference, compute_squared_difference

if TYPE_CHECKING:
    from wineclass.search.kernels import Kernels, Tree

MAX_NUMPY_TERMS = 2**19  # covers all pairs of wines, which then need not wait for Numba to load
MIN_THREAD_TERMS = 2**23  # a smaller workload finishes before a thread starts
BLOCK_QUERIES = 128  # share each tile that is loaded, and stay in the cache themselves

SCIPY_METRICS: dict[Term, str] = {
    compute_absolute_difference: "cityblock",
    compute_squared_difference: "sqeuclidean",
}


class Index:
    """Rows to search by the sum of `term` over the features.

    `rows` is not copied, so it must not change afterwards. `compiled=True` uses the Numba kernels
    for small workloads too, which is faster when many calls follow.
    """

    def __init__(self, term: Term, rows: FloatArray, compiled: bool = False) -> None:
        self.term, self.rows, self.compiled = term, _make_contiguous(rows), compiled

    def __getstate__(self) -> dict[str, Any]:
        return {"term": self.term, "rows": self.rows, "compiled": self.compiled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, **state)

    def compute_sums(self, points: FloatArray) -> FloatArray:
        """Return the sum of terms for each pair, with shape (n_points, n_rows)."""
        if not self._is_small(len(points)):
            sums = self._kernels.compute_sums(points, self._tiles)
            return sums.reshape(len(points), -1)[:, : len(self.rows)]
        if self.term in SCIPY_METRICS:
            return cdist(points, self.rows, SCIPY_METRICS[self.term])
        return self.term(points.T[:, :, None], self.rows.T.copy()[:, None, :]).sum(axis=0)

    def assign_rows(self, centers: FloatArray) -> tuple[FloatArray, IndexArray, IndexArray]:
        """For each set of centers, return each row's lowest sum and label, and the label counts."""
        (set_count, k, feature_count), row_count = centers.shape, len(self.rows)
        if self._is_small(set_count * k):
            sums = self.compute_sums(centers.reshape(-1, feature_count)).reshape(set_count, k, -1)
            labels = sums.argmin(axis=1)
            return sums.min(axis=1), labels, count_labels(labels, k)
        shape = set_count, *self._tiles[:, 0].shape
        costs, labels = np.empty(shape), np.empty(shape, np.int32)
        sizes = np.zeros((set_count, k), np.intp)
        for i in range(set_count):
            self._kernels.assign_rows(centers[i], self._tiles, costs[i], labels[i], sizes[i])
        sizes[:, 0] -= costs[0].size - row_count  # the padding
        costs, labels = costs.reshape(set_count, -1), labels.reshape(set_count, -1)
        return costs[:, :row_count], labels[:, :row_count], sizes

    def nearest(self, queries: FloatArray, k: int) -> tuple[FloatArray, IndexArray]:
        """Return each query's `k` lowest sums and their rows, sorted by sum and then by row."""
        best, indices = allocate_neighbors(len(queries), k)
        if self._is_small(len(queries)):
            sums, all_queries = self.compute_sums(queries), np.arange(len(queries))
            for rank in range(k):
                indices[:, rank] = rows = sums.argmin(axis=1)
                best[:, rank] = sums[all_queries, rows]
                sums[all_queries, rows] = np.inf
            return best, indices

        queries, tree = _make_contiguous(queries), tuple(self._tree)
        search = self._kernels.search_tree
        run_in_blocks(
            lambda block: search(tree, queries[block], best[block], indices[block]),
            len(queries),
            BLOCK_QUERIES,
        )
        return best, indices

    def _is_small(self, point_count: int) -> bool:
        return not self.compiled and point_count * self.rows.size <= MAX_NUMPY_TERMS

    @cached_property
    def _kernels(self) -> Kernels:
        from wineclass.search.kernels import get_kernels

        return get_kernels(self.term)

    @cached_property
    def _tiles(self) -> FloatArray:
        from wineclass.search.kernels import build_tiles

        return build_tiles(self.rows, np.arange(len(self.rows)))

    @cached_property
    def _tree(self) -> Tree:
        from wineclass.search.kernels import build_tree

        return build_tree(self.rows)


def count_labels(labels: IndexArray, label_count: int, weights: FloatArray | None = None) -> Any:
    """Apply `numpy.bincount` to each row of `labels`."""
    size = len(labels) * label_count
    bins = (labels + np.arange(0, size, label_count)[:, None]).ravel()
    counts = np.bincount(bins, None if weights is None else weights.ravel(), size)
    return counts.reshape(-1, label_count)


def allocate_neighbors(query_count: int, k: int) -> tuple[FloatArray, IndexArray]:
    """Return the initial sums and row indices that a search fills in."""
    return np.full((query_count, k), np.inf), np.zeros((query_count, k), np.intp)


def _make_contiguous(X: FloatArray) -> FloatArray:
    """Return a writable C-contiguous array, because Numba recompiles for any other layout."""
    return X if X.flags.carray else np.array(X, order="C")


def compile_kernels() -> None:
    """Compile every metric's kernels into Numba's disk cache, so that later processes load them.

    Examples
    --------
    >>> from wineclass import search
    >>> search.compile_kernels()  # doctest: +SKIP
    """
    rows = np.ones((2, 2))
    for metric in METRICS.values():
        index = Index(metric.term, rows, compiled=True)
        index.nearest(rows, 1)
        if metric.centroid:
            index.compute_sums(rows)
            index.assign_rows(rows[None])
