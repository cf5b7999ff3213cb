"""A timer, a result record and synthetic tables, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# (n_rows, n_features, n_classes)
SHAPES = {
    "tall": (200_000, 13, 3),
    "wide": (500, 600, 5),
    "few features": (100_000, 4, 3),
    "many classes": (30_000, 13, 30),
}


@dataclass(frozen=True)
class Timing:
    """Our time and the fastest peer's. A time budget is recorded as a peer with `target` 1."""

    workload: str
    interface: str  # library, command line or dashboard
    seconds: float
    peer: str
    peer_seconds: float
    target: float
    results_match: bool | None = None  # None if the workload has no results to compare

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def measure_time[Result](
    function: Callable[[], Result], budget: float = 1.0
) -> tuple[float, Result]:
    """Return the median wall time of `function` over about `budget` seconds, and its result.

    The first call is a warm-up, unless it alone takes more than ten times `budget`.
    """
    time.sleep(0.1)  # lets the spin-waiting threads of the previous measurement block
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 50):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if times[0] > 10 * budget:
            return times[0], result
    return statistics.median(times[1:]), result


def measure_cpu_time(function, *arguments):
    """Return the least CPU time of up to five calls within about two seconds, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def make_clustered_data(
    n_rows: int, n_features: int, n_classes: int, seed: int = 0
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return positive `X` and `y` for overlapping classes of three correlated Gaussians each."""
    rng = np.random.default_rng(seed)
    components = rng.integers(3 * n_classes, size=n_rows)
    class_centers = 1.5 * rng.normal(size=(n_classes, n_features)).repeat(3, axis=0)
    centers = class_centers + rng.normal(size=class_centers.shape)
    X = centers[components] + 0.7 * rng.normal(size=(n_rows, n_features))
    for component in range(len(centers)):
        rows = components == component
        X[rows] += rng.normal(size=(rows.sum(), 3)) @ (0.6 * rng.normal(size=(3, n_features)))
    return X - X.min(axis=0) + 0.1, components // 3
