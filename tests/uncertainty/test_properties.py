"""Invariances and error rates that hold for every kernel."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine, make_circles, make_moons
from sklearn.model_selection import RepeatedStratifiedKFold

from wineclass.uncertainty import UncertaintyClassifier


def make_spectra():
    rng, y = np.random.default_rng(0), np.arange(160) % 4
    bands = np.exp(-200 * (np.linspace(0, 1, 200) - rng.random((8, 1))) ** 2)
    heights = rng.normal(size=(4, 8))[y] + rng.normal(size=(160, 8))
    baselines = 3 * rng.normal(size=(160, 1))
    return heights @ bands + baselines + 0.1 * rng.normal(size=(160, 200)), y


TABLES = {
    "wine": load_wine(return_X_y=True),
    "moons": make_moons(800, noise=0.15, random_state=0),
    "spectra": make_spectra(),
}
SETTINGS = [{}, {"smoothing": 0}, {"shape": "round"}, {"shape": "class-shaped", "smoothing": 0.6}]


@pytest.fixture(params=SETTINGS, ids=str)
def fit_model(request):
    return lambda *data, **more: UncertaintyClassifier(**request.param).fit(*data, **more)


def get_numbers(model, *samples):
    return model.assess(*samples).iloc[:, 2:-1].to_numpy()


def compute_rejection_rate(model, *samples):
    return np.mean(model.assess(*samples)["verdict"] == "none")


def remove_values(X, fraction, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, np.nan, X)


@pytest.mark.usefixtures("code_path")
@pytest.mark.slow
def test_assess_extreme_errors(fit_model, wines):
    X, y, samples, _ = wines
    mixed = 10.0 ** np.random.default_rng(0).uniform(-12, 12, samples.shape)
    for model in fit_model(X, y), fit_model(remove_values(X, 0.2), y, errors=0.1 * X):
        for size in [*np.logspace(-12, 12, 9), mixed]:
            result = get_numbers(model, samples, size * X.std(axis=0))
            assert ((result[:, 0] > 0) & (result[:, 0] <= 1)).all()
            np.testing.assert_allclose(result[:, 1:].sum(axis=1), 1, atol=1e-12)


@pytest.mark.slow
def test_assess_unit_and_order_invariance(fit_model, wines):
    X, y, samples, _ = wines
    rng = np.random.default_rng(0)
    X[:, 1], samples[:, 1] = np.exp(2 * X[:, 1]), np.exp(2 * samples[:, 1])  # a long tail
    X, units = remove_values(X, 0.05), np.geomspace(1e-30, 1e30, 13)
    rows, columns = rng.permutation(len(X)), rng.permutation(13)
    other = (samples * units)[:, columns]
    np.testing.assert_allclose(
        get_numbers(fit_model((X * units)[rows][:, columns], y[rows]), other, 0.1 * other),
        get_numbers(fit_model(X, y), samples, 0.1 * samples),
        atol=1e-6,
    )


@pytest.mark.slow
def test_fit_weights_equal_repeated_rows(fit_model, wines):
    X, y, samples, _ = wines
    weights = np.arange(len(X)) % 3
    np.testing.assert_allclose(
        get_numbers(fit_model(X, y, weights), samples, 0.1 * samples),
        get_numbers(
            fit_model(X.repeat(weights, axis=0), y.repeat(weights)), samples, 0.1 * samples
        ),
        atol=1e-9,
    )


def test_assess_huge_error_equals_missing(fit_model, wines):
    X, y, samples, _ = wines
    model, incomplete = fit_model(X, y), remove_values(samples, 0.4)
    incomplete[0] = np.nan
    huge = get_numbers(model, samples, np.where(np.isnan(incomplete), 1e12, 0.1) * samples)
    np.testing.assert_allclose(huge, get_numbers(model, incomplete, 0.1 * samples), atol=1e-9)
    np.testing.assert_allclose(huge[0], [1, *np.bincount(y) / len(y)])


@pytest.mark.parametrize("smoothing", ["auto", 0])
@pytest.mark.parametrize("table", ["wine", "moons"])
@pytest.mark.slow
def test_fit_gaps_do_not_favor_class(table, smoothing):
    X, y = TABLES[table]
    rng, spread, increases = np.random.default_rng(0), X.std(axis=0), []
    for seed in range(4):
        fitted = rng.random(len(y)) < 0.5
        training, labels, samples = X[fitted], y[fitted], X[~fitted].repeat(4, axis=0)
        before = UncertaintyClassifier(smoothing, ensemble=False).fit(training, labels)
        for label in np.unique(y):
            incomplete = np.where(
                (labels == label)[:, None], remove_values(training, 0.6, seed), training
            )
            after = UncertaintyClassifier(smoothing, ensemble=False).fit(incomplete, labels)
            for errors in np.outer([0.05, 0.3, 1], spread):
                noisy = samples + errors * rng.normal(size=samples.shape)
                predicted_fractions = [
                    np.mean(model.predict(noisy, errors) == label) for model in (before, after)
                ]
                increases.append(predicted_fractions[1] - predicted_fractions[0])
    # Removing values moves the boundary in either direction; the bound allows for that variance.
    assert np.reshape(increases, (4, -1)).mean(axis=0).max() <= 0.016


@pytest.mark.parametrize(("table", "scatter"), [("moons", 0.01), ("spectra", 0.1), ("wine", 0.3)])
@pytest.mark.parametrize("repeats", [[3], [2, 3, 4]], ids=str)
@pytest.mark.slow
def test_typicality_unmarked_replicates(table, scatter, repeats):
    X, y = TABLES[table]
    rng = np.random.default_rng(0)
    fitted = rng.random(len(y)) < 0.5
    rows = np.flatnonzero(fitted).repeat(rng.choice(repeats, fitted.sum()))
    training, samples = (
        part + scatter * X.std(axis=0) * rng.normal(size=part.shape)
        for part in (X[rows], X[~fitted])
    )
    assert (
        compute_rejection_rate(
            UncertaintyClassifier(ensemble=False).fit(training, y[rows]), samples
        )
        <= 0.1
    )


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.slow
def test_typicality_triplicates(marked, wines):
    X, y, samples, _ = wines
    noise = 0.03 * X.std(axis=0) * np.random.default_rng(0).normal(size=(3 * len(X), 13))
    groups = np.arange(len(X)).repeat(3) if marked else None
    model = UncertaintyClassifier(ensemble=False).fit(
        X.repeat(3, axis=0) + noise, y.repeat(3), groups=groups
    )
    assert compute_rejection_rate(model, samples) <= 0.1


@pytest.mark.parametrize("n_features", [2, 13, 150])
@pytest.mark.slow
def test_typicality_noisy_and_incomplete_samples(n_features):
    rng = np.random.default_rng(0)
    y, mixing = np.arange(900) % 3, rng.normal(size=(3, n_features))
    X = rng.normal(size=(900, 3)) @ mixing + 0.3 * rng.normal(size=(900, n_features)) + y[:, None]
    model, samples = UncertaintyClassifier(ensemble=False).fit(X[:500], y[:500]), X[500:]
    errors = X.std(axis=0) * 10 ** rng.uniform(-1, 0.5, samples.shape)
    assert 0.01 < compute_rejection_rate(model, samples) < 0.09
    assert compute_rejection_rate(model, remove_values(samples, 0.5)) < 0.09
    assert (
        compute_rejection_rate(model, samples + errors * rng.normal(size=errors.shape), errors)
        < 0.09
    )
    assert compute_rejection_rate(model, samples + 50, errors) == 1


def test_typicality_center_of_ring():
    model = UncertaintyClassifier(ensemble=False).fit(
        *make_circles(400, noise=0.04, factor=0.6, random_state=0)
    )
    assert model.assess([[0, 0], [0, 1]])["verdict"].tolist() == ["none", "clear"]


def test_typicality_violated_limit(wines):
    X, y, samples, _ = wines
    samples = samples[[2, 2]]
    samples[:, 0] = 5, 50
    result = UncertaintyClassifier(ensemble=False).fit(X, y).assess(samples, limits={0: -1})
    assert result["verdict"].tolist() == ["none", "clear"]


def iter_wine_folds():
    return RepeatedStratifiedKFold(n_repeats=5, random_state=0).split(*TABLES["wine"])


@pytest.mark.parametrize("whole", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("label", "min_rate"), [(0, 0.7), (1, 0.95), (2, 0.75)])
def test_typicality_withheld_cultivar(label, min_rate, whole):
    X, y = TABLES["wine"]
    parts = [np.arange(len(y))] if whole else [train for train, _ in iter_wine_folds()]
    others = (rows[y[rows] != label] for rows in parts)
    models = (UncertaintyClassifier(ensemble=False).fit(X[rows], y[rows]) for rows in others)
    assert np.mean([compute_rejection_rate(model, X[y == label]) for model in models]) >= min_rate


@pytest.mark.slow
def test_typicality_genuine_wines():
    X, y = TABLES["wine"]
    fractions = [
        compute_rejection_rate(UncertaintyClassifier(ensemble=False).fit(X[a], y[a]), X[b])
        for a, b in iter_wine_folds()
    ]
    assert np.mean(fractions) <= 0.05


def test_score_long_tails():
    X, y = load_iris(return_X_y=True)
    fluxes = 1e-15 * np.exp(4 * X)
    assert (
        UncertaintyClassifier(ensemble=False).fit(fluxes[::2], y[::2]).score(fluxes[1::2], y[1::2])
        > 0.9
    )
