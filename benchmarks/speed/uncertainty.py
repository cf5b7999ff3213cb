"""The uncertainty classifier beside NumPy, KernelDensity and a forest averaged over the errors."""

from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KernelDensity

from benchmarks.harness import SHAPES, Timing, make_clustered_data, measure_time
from benchmarks.league import PEER_DRAW_COUNT, average_over_errors
from wineclass import UncertaintyClassifier
from wineclass.core.threads import get_thread_count, run_in_blocks

TRAINING_ROW_COUNT, SAMPLE_COUNT = 2000, 50_000
PEER_SUBSAMPLING = 5  # the peers' time is linear in the samples, so they get a fifth


def predict_by_broadcasting(X, y, samples, errors):
    probabilities, in_class = np.empty((len(samples), y.max() + 1)), np.eye(y.max() + 1)[y]

    def process_rows(rows):
        z = (samples[rows, None] - X) / errors[rows, None]
        probabilities[rows] = softmax(-0.5 * np.einsum("ijk,ijk->ij", z, z), axis=1) @ in_class

    run_in_blocks(process_rows, len(samples), 16)
    return probabilities


def predict_by_kernel_density(X, y, samples, errors):
    """Use one error per feature. With all rows in one leaf it is exact, and fastest."""
    logs = np.empty((len(samples), y.max() + 1))
    models = [KernelDensity(leaf_size=len(X)).fit(X[y == k] / errors) for k in np.unique(y)]

    def process_rows(rows):
        logs[rows] = np.transpose([model.score_samples(samples[rows] / errors) for model in models])

    run_in_blocks(process_rows, len(samples), 1000)
    return softmax(logs + np.log(np.bincount(y)), axis=1)


def run():
    X, y = make_clustered_data(TRAINING_ROW_COUNT + SAMPLE_COUNT, 13, 3)
    X, y, samples = X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT], X[TRAINING_ROW_COUNT:]
    errors = X.std(axis=0) * np.random.default_rng(0).uniform(0.1, 0.5, samples.shape)
    subset, size = slice(SAMPLE_COUNT // PEER_SUBSAMPLING), "50,000 × 2,000 × 13"

    plain = UncertaintyClassifier(smoothing=0).fit(X, y)
    for name, peer, stated, peer_stated in [
        ("NumPy broadcasting", predict_by_broadcasting, errors, errors[subset]),
        ("KernelDensity", predict_by_kernel_density, errors[0], errors[0]),
    ]:
        seconds, actual = measure_time(partial(plain.predict_proba, samples, stated))
        peer_seconds, expected = measure_time(partial(peer, X, y, samples[subset], peer_stated))
        results_match = np.allclose(actual[subset], expected, atol=1e-7)
        workload = f"plain p_k, {size}"
        yield Timing(
            workload, "library", seconds, name, PEER_SUBSAMPLING * peer_seconds, 20, results_match
        )

    model = UncertaintyClassifier().fit(X, y)
    forest = RandomForestClassifier(200, n_jobs=get_thread_count(), random_state=0).fit(X, y)
    seconds, _ = measure_time(lambda: model.assess(samples, errors))
    rng = np.random.default_rng(0)
    peer_seconds, _ = measure_time(
        lambda: average_over_errors(forest.predict_proba, samples, errors, rng), budget=0.1
    )
    peer = f"forest over {PEER_DRAW_COUNT} draws"
    yield Timing(f"assess, {size}", "library", seconds, peer, peer_seconds, 2)

    for name, (X, y), fit_budget, explain_budget in [
        ("the wines", load_wine(return_X_y=True), 0.1, 0.01),
        ("100,000 rows", make_clustered_data(100_000, 13, 3), 10, 0.5),
        ("600 features", make_clustered_data(*SHAPES["wide"]), 10, 0.5),
    ]:
        seconds, model = measure_time(partial(UncertaintyClassifier().fit, X, y), budget=0.3)
        yield Timing(f"uncertainty fit, {name}", "library", seconds, "budget", fit_budget, 1)
        seconds, _ = measure_time(partial(model.explain, X[0], 2 * X.std(axis=0)))
        yield Timing(f"explain, {name}", "library", seconds, "budget", explain_budget, 1)
