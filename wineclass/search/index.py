"""The search index, which selects the fastest algorithm for each workload."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import cdist

from wineclass.core.threads import get_thread_count, run_in_blocks
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.metrics import METRICS, Term, compute_absolute_difference, compute_squared_difference

if TYPE_CHECKING:
    from wineclass.search.kernels import Kernels
    from wineclass.search.prefilter import Prefilter
    from wineclass.search.tree import Tree

MAX_NUMPY_TERMS = 2**19  # covers all pairs of wines; a larger workload loads Numba
MIN_THREAD_TERMS = 2**23  # a smaller workload finishes before a thread starts
SCAN_BLOCK_VALUES = 2**15  # a block of queries of this size stays in the cache
MIN_PREFILTER_FEATURES = 48
MIN_TREE_ROWS, MIN_TREE_QUERIES = 512, 128  # with fewer, building the tree costs more than it saves
SCAN_COST, PREFILTER_COST = 1 / 3, 1 / 8  # per tile, relative to a tile visited in the tree

SCIPY_METRICS: dict[Term, str] = {
    compute_absolute_difference: "cityblock",
    compute_squared_difference: "sqeuclidean",
}

type Search = Callable[[FloatArray, FloatArray, IndexArray], object]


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
            sums = np.empty((len(points), self._tiles[:, 0].size))
            self._kernels.compute_sums(points, self._tiles, sums)
            return sums[:, : len(self.rows)]
        if self.term in SCIPY_METRICS:
            return cdist(points, self.rows, SCIPY_METRICS[self.term])
        return self.term(points.T[:, :, None], self.rows.T.copy()[:, None, :]).sum(axis=0)

    def assign_rows(self, centers: FloatArray) -> tuple[FloatArray, IndexArray, IndexArray]:
        """For each set of centers, return each row's lowest sum and label, and the label counts."""
        (set_count, k, feature_count), row_count = centers.shape, len(self.rows)
        if self._is_small(set_count * k):
            sums = self.compute_sums(centers.reshape(-1, feature_count)).reshape(set_count, k, -1)
            labels = sums.argmin(axis=1)
            return sums.min(axis=1), labels, count_codes(labels, k)
        shape = set_count, *self._tiles[:, 0].shape
        costs, labels = np.empty(shape), np.empty(shape, np.int32)
        counts = np.zeros((set_count, k, shape[2]), np.intp)
        for i in range(set_count):
            self._kernels.assign_rows(centers[i], self._tiles, costs[i], labels[i], counts[i])
        sizes = counts.sum(axis=2)
        sizes[:, 0] -= costs[0].size - row_count  # the padding lanes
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

        queries = _make_contiguous(queries)
        search, max_block_size = self._select_search(queries, k)
        block_count = max(-(-len(queries) // max_block_size), 1)
        if len(queries) * self.rows.size > MIN_THREAD_TERMS:
            block_count += -block_count % get_thread_count()
        run_in_blocks(
            lambda block: search(queries[block], best[block], indices[block]),
            len(queries),
            -(-len(queries) // block_count),
        )
        return best, indices

    def _select_search(self, queries: FloatArray, k: int) -> tuple[Search, int]:
        """Return the fastest search for `queries`, and its maximum number of queries per call."""
        row_count, feature_count = self.rows.shape
        is_wide = feature_count >= MIN_PREFILTER_FEATURES and row_count > 16 * k
        can_prefilter = is_wide and self.term is compute_squared_difference
        repays_tree = row_count >= MIN_TREE_ROWS and len(queries) >= MIN_TREE_QUERIES
        if repays_tree or "_tree" in vars(self):
            # How much the tree prunes depends on the data, so it is measured on a subsample.
            sample = queries[:: len(queries) // 8 + 1].copy()
            search = partial(self._tree.search, self.term)
            visit_count = search(sample, *allocate_neighbors(len(sample), k))
            cost = visit_count / len(sample) / len(self._tree.tiles)
            if cost < (PREFILTER_COST if can_prefilter else SCAN_COST):
                return search, 2**14
        if can_prefilter:
            return self._prefilter.search, 512
        block_size = max(256, SCAN_BLOCK_VALUES // feature_count)
        return partial(self._kernels.scan_tiles, self._tiles), block_size

    def _is_small(self, point_count: int) -> bool:
        return not self.compiled and point_count * self.rows.size <= MAX_NUMPY_TERMS

    @cached_property
    def _kernels(self) -> Kernels:
        from wineclass.search.kernels import get_kernels

        return get_kernels(self.term)

    @cached_property
    def _prefilter(self) -> Prefilter:
        from wineclass.search.prefilter import Prefilter

        return Prefilter(self.rows)

    @cached_property
    def _tiles(self) -> FloatArray:
        from wineclass.search.kernels import allocate_tiles, fill_tiles

        tiles = allocate_tiles(*self.rows.shape)
        fill_tiles(tiles, self.rows, np.arange(len(self.rows)))
        return tiles

    @cached_property
    def _tree(self) -> Tree:
        from wineclass.search.tree import build_tree

        return build_tree(self.rows)


def count_codes(codes: IndexArray, code_count: int, weights: FloatArray | None = None) -> Any:
    """Apply `numpy.bincount` to each row of `codes`."""
    size = len(codes) * code_count
    bins = (codes + np.arange(0, size, code_count)[:, None]).ravel()
    counts = np.bincount(bins, None if weights is None else weights.ravel(), size)
    return counts.reshape(-1, code_count)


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
    rows = np.random.default_rng(0).random((MIN_TREE_ROWS, 2))
    for metric in METRICS.values():
        index = Index(metric.term, rows, compiled=True)
        index.nearest(rows[:1], 1)
        index.nearest(rows, 1)
        if metric.centroid:
            index.compute_sums(rows[:1])
            index.assign_rows(rows[None, :1])
    wide_rows = rows.repeat(MIN_PREFILTER_FEATURES, axis=1)
    Index(compute_squared_difference, wide_rows, compiled=True).nearest(wide_rows[:1], 1)
