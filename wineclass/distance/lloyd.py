"""Lloyd's algorithm under any metric that has a centroid rule.

The first axis of each array is the restart. On a small table the restarts share each NumPy
call; on a large one they run separately, in threads.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from wineclass.core.centroids import Partition
from wineclass.core.exceptions import InputError, Option
from wineclass.core.threads import run_in_blocks
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.metrics import MIN_MAGNITUDE, Metric
from wineclass.search.index import MAX_NUMPY_TERMS, MIN_THREAD_TERMS, Index

MAX_NUMPY_VALUES = 2**12  # a larger table is worth loading Numba
MAX_BATCHED_ROWS = 2**13  # with more rows, the overhead per call is negligible
RESTART_TOLERANCE = 1e-4  # a restart stops when an iteration's relative gain is below this
DIRECTION_TOLERANCE = 1e-24  # unit rows at this squared distance differ only by rounding


class Clustering(NamedTuple):
    """The result of one restart."""

    cost: float
    centers: FloatArray
    labels: IndexArray
    n_iter: int
    is_final: bool  # False if it stopped at the tolerance
    initial_centers: FloatArray


def normalize_centers(metric: Metric, centers: FloatArray) -> FloatArray:
    """Scale the centers to unit length if the metric compares directions."""
    if metric.normalize is None:
        return centers
    norms = np.sqrt(np.vecdot(centers, centers))[..., None]
    if norms.min() > MIN_MAGNITUDE:
        return centers / norms
    # Rows that sum to zero have the same total distance to every direction.
    fallback = metric.normalize(np.arange(1.0, centers.shape[-1] + 1)[None])[0]
    return normalize_centers(metric, np.where(norms > MIN_MAGNITUDE, centers, fallback))


class Lloyd:
    """Partitions the embedded rows `X` into `k` clusters."""

    def __init__(self, X: FloatArray, metric: Metric, k: int, max_iter: int) -> None:
        assert metric.centroid is not None
        self.index = Index(metric.term, X, compiled=X.size > MAX_NUMPY_VALUES)
        self.X, self.metric, self.k, self.max_iter = self.index.rows, metric, k, max_iter
        if k > len(X):
            raise self._make_count_error(f"There are only {len(X)} sample(s)")
        self.compute_centroids = metric.centroid(self.X)
        is_medium = self.index.compiled and len(X) < MAX_BATCHED_ROWS
        batch_terms = MIN_THREAD_TERMS if is_medium else MAX_NUMPY_TERMS
        self.batch_size = max(1, batch_terms // (X.size * k))

    def find_clustering(self, n_init: int, rng: np.random.Generator) -> Clustering:
        """Run plain k-means++ once, or greedy k-means++ `n_init` times and then relocation."""
        if n_init == 1:
            return self.run_iterations(self.seed_centers(rng.random((1, self.k, 1))))
        trial_count = 2 + int(np.log(self.k))
        best = self.run_restarts(self.seed_centers, rng.random((n_init, self.k, trial_count)))
        for _ in range(min(n_init, (self.k - 1) // 3)):
            draws = rng.random((2, min(self.k, 3 * trial_count)))
            candidate = self.run_restarts(partial(self.relocate_center, best), draws)
            best = candidate if candidate.cost < best.cost else best
        if best.is_final:
            return best
        final = self.run_iterations(best.centers[None], first_iteration=best.n_iter + 1)
        return final._replace(initial_centers=best.initial_centers)

    def run_restarts(
        self, initialize: Callable[[FloatArray], FloatArray], draws: FloatArray
    ) -> Clustering:
        """Return the best restart. Draws are made in advance, so threads cannot affect it."""

        def run_batch(batch: slice) -> Clustering:
            return self.run_iterations(initialize(draws[batch]), RESTART_TOLERANCE)

        results = run_in_blocks(run_batch, len(draws), self.batch_size)
        return min(results, key=lambda result: result.cost)

    def seed_centers(self, draws: FloatArray) -> FloatArray:
        """Return k-means++ centers for uniform `draws` of shape (n_restarts, k, n_trials)."""
        rows = np.empty(draws.shape[:2], np.intp)
        rows[:, 0] = draws[:, 0, 0] * len(self.X)
        costs = self.index.compute_sums(self.X[rows[:, 0]])
        for count in range(1, self.k):
            rows[:, count], costs = self._draw_center(costs, draws[:, count], count)
        return self.X[rows]

    def relocate_center(self, clustering: Clustering, draws: FloatArray) -> FloatArray:
        """Reseed one of the six most redundant centers, to escape a local minimum."""
        points = normalize_centers(self.metric, clustering.centers)
        sums, pairs = Index(self.metric.term, points).nearest(points, 2)
        sizes = np.bincount(clustering.labels)[pairs]
        merge_costs = sums[:, 1] * sizes.prod(axis=1) / sizes.sum(axis=1)  # Ward's criterion
        redundant = merge_costs.argsort(kind="stable")[:6]
        moved = redundant[(draws[:, 0] * len(redundant)).astype(int)]
        costs = self.index.assign_rows(np.array([np.delete(points, i, axis=0) for i in moved]))[0]
        rows, _ = self._draw_center(costs, draws[:, 1:], self.k - 1)
        centers = clustering.centers[None].repeat(len(draws), axis=0)
        centers[np.arange(len(draws)), moved] = self.X[rows]
        return centers

    def run_iterations(
        self, centers: FloatArray, tolerance: float = 0, first_iteration: int = 1
    ) -> Clustering:
        """Iterate from each set of `centers` until no label changes, and return the best result."""
        totals, labels, sizes = self.assign_rows(centers)
        initial, results, last = centers, [], None
        for n_iter in range(first_iteration, self.max_iter + 1):
            centers = self.compute_centroids(labels, sizes, last)
            last, thresholds = Partition(labels, sizes, centers.copy()), (1 - tolerance) * totals
            totals, labels, sizes = self.assign_rows(centers)
            is_final = (labels == last.labels).all(axis=1) | (n_iter == self.max_iter)
            stops = is_final | (totals > thresholds) if tolerance else is_final
            if stops.any():
                i = np.where(stops, totals, np.inf).argmin()
                results.append(
                    Clustering(totals[i], centers[i], labels[i], n_iter, is_final[i], initial[i])
                )
                if stops.all():
                    break
                totals, labels, sizes = totals[~stops], labels[~stops], sizes[~stops]
                initial, last = initial[~stops], None
        return min(results, key=lambda result: result.cost)

    def assign_rows(self, centers: FloatArray) -> tuple[FloatArray, IndexArray, IndexArray]:
        """Return each restart's total cost, labels and cluster sizes.

        An empty cluster's center is moved, in place, to the row farthest from its own center.
        """
        while True:
            costs, labels, sizes = self.index.assign_rows(normalize_centers(self.metric, centers))
            if sizes.all():
                return costs.sum(axis=1), labels, sizes
            sets = np.flatnonzero(~sizes.all(axis=1))
            self._check_costs(costs[sets].sum(axis=1), int((sizes[sets[0]] > 0).sum()))
            centers[sets, sizes[sets].argmin(axis=1)] = self.X[costs[sets].argmax(axis=1)]

    def _draw_center(
        self, costs: FloatArray, draws: FloatArray, center_count: int
    ) -> tuple[IndexArray, FloatArray]:
        """Draw rows in proportion to `costs`. Return the best as a center, and the new costs."""
        cumulative = costs.cumsum(axis=1)
        self._check_costs(cumulative[:, -1], center_count)
        quantiles = (1 - draws) * cumulative[:, -1:]
        trials = np.array([*map(np.ndarray.searchsorted, cumulative, quantiles, strict=True)])
        new_costs = self.index.compute_sums(self.X[trials.ravel()]).reshape(*trials.shape, -1)
        np.minimum(new_costs, costs[:, None], out=new_costs)
        best = np.arange(len(trials)), new_costs.sum(axis=2).argmin(axis=1)
        return trials[best], new_costs[best]

    def _check_costs(self, totals: FloatArray, center_count: int) -> None:
        """Raise if every row coincides with a center, so that no row can seed another."""
        if totals.min() <= (DIRECTION_TOLERANCE * len(self.X) if self.metric.normalize else 0):
            raise self._make_count_error(f"The metric finds only {center_count} distinct sample(s)")

    def _make_count_error(self, cause: str) -> InputError:
        return InputError(
            f"{cause}, too few for {self.k} clusters.",
            hint="Reduce {option}.",
            option=Option("n_clusters"),
        )
