"""Errors, limits and rounding in the training table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.mixture import tuning


@pytest.mark.slow
def test_fit_imprecise_cells_are_discounted():
    X, y = load_wine(return_X_y=True)
    is_test, results = np.arange(len(y)) % 3 == 0, []
    for rng in map(np.random.default_rng, range(5)):
        errors = X.std(axis=0) * np.where(rng.random(X.shape) < 0.05, 100, 0.01)
        noisy = X + errors * rng.normal(size=X.shape)
        model = UncertaintyClassifier().fit(noisy[~is_test], y[~is_test], errors=errors[~is_test])
        results.append(model.assess(X[is_test]))
    result = pd.concat(results)
    assert np.mean(result["predicted"] == np.tile(y[is_test], 5)) > 0.96
    assert np.mean(result["verdict"] == "clear") > 0.9


@pytest.mark.slow
def test_fit_errors_improve_log_loss():
    rng, y = np.random.default_rng(0), np.arange(1600) % 2
    true_values = (
        3 * rng.normal(size=(1600, 1)) + rng.normal(size=(1600, 3)) + np.outer(y, [3, 0, 0])
    )
    errors = 10 ** rng.uniform(-1, 0.8, true_values.shape)
    X = true_values + errors * rng.normal(size=errors.shape)
    losses = []
    for training_errors in None, errors[:600]:
        model = UncertaintyClassifier(ensemble=False).fit(X[:600], y[:600], errors=training_errors)
        p = model.predict_proba(X[600:], errors[600:])
        losses.append(-np.log(p[np.arange(1000), y[600:]]).mean())
    assert losses[1] < losses[0] - 0.02


@pytest.mark.slow
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("spread", [0.05, 0.5])
def test_fit_censored_class_accepts_values_beyond_limit(side, spread):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    cadmium = np.where(y, 0.5 + spread * rng.normal(5, 1, 40), 0.5)
    X = np.column_stack([-side * cadmium, rng.normal(5, 1, 40)])
    model = UncertaintyClassifier().fit(X, y, limits=np.outer(y == 0, [side, 0]))
    samples = np.column_stack([-side * np.array([0.02, 0.1, 0.45, 30]), np.full(4, 5)])
    result = model.assess(samples)
    assert result["predicted"][:3].tolist() == [0, 0, 0]
    assert result["verdict"].tolist() == ["clear", "clear", "clear", "none"]
    assert model.notes_ == []


def test_fit_censored_values_recover_class_distribution():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = rng.normal(size=(1000, 1)) + 2 * y[:, None]
    model = UncertaintyClassifier(1, shape="class-shaped").fit(X.clip(0), y, limits=-1.0 * (X < 0))
    values = np.array([[0.2], [1], [2]])
    expected = LinearDiscriminantAnalysis().fit(X, y).predict_proba(values)  # without censoring
    np.testing.assert_allclose(model.predict_proba(values), expected, atol=0.04)


def test_fit_fully_censored_feature(wines):
    X, y, samples, _ = wines
    limits = {13: -1}
    model = UncertaintyClassifier().fit(np.c_[X, np.full(len(X), 0.05)], y, limits=limits)
    extended = np.c_[samples[[2, 2, 2]], [0.02, 0.02, 5]]
    result = model.assess(extended, limits=np.outer([-1, 0, 0], np.eye(14)[13]))
    assert result["verdict"].tolist() == ["clear", "clear", "none"]


@pytest.mark.parametrize(("second_limit", "note_count"), [(0.5, 0), (0.1, 1)])
def test_fit_notes_class_dependent_limits(second_limit, note_count):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    values, limit = rng.uniform(0, 1, 40), np.where(y, second_limit, 0.5)
    X = pd.DataFrame({"Cd": np.maximum(values, limit), "Fe": rng.normal(size=40)})
    limits = pd.DataFrame({"Cd": -1.0 * (values < limit)})
    notes = UncertaintyClassifier(1).fit(X, y, limits=limits).notes_
    assert [note.startswith("The detection limits of “Cd” differ") for note in notes] == [
        True
    ] * note_count


@pytest.mark.slow
@pytest.mark.parametrize("step", [1.4e-14, 7.6e-6], ids=["float64", "float32"])
def test_fit_rounding_noise_is_ignored(step, wines):
    X, y, samples, _ = wines
    totals = 100 + step * np.random.default_rng(0).integers(-1, 2, len(X)) * (y > 0)
    samples = np.c_[samples, np.full(len(samples), 100.01)]
    actual = UncertaintyClassifier(1).fit(np.c_[X, totals], y).assess(samples)
    expected = UncertaintyClassifier(1).fit(np.c_[X, np.full(len(X), 100)], y).assess(samples)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)
    assert np.mean(actual["verdict"] == "clear") > 0.85


@pytest.mark.slow
def test_fit_subsampled_search_matches_full_search(monkeypatch):
    X = np.random.default_rng(0).uniform(0, 6, (1500, 2))
    y = X.astype(int).sum(axis=1) % 2  # a checkerboard, which needs a narrow kernel and every row
    expected = UncertaintyClassifier(ensemble=False).fit(X, y)
    monkeypatch.setattr(tuning, "MAX_FULL_SEARCH_ROWS", 0)
    monkeypatch.setattr(tuning, "SUBSAMPLE_SIZE", 200)
    actual = UncertaintyClassifier(ensemble=False).fit(X, y)
    assert actual.smoothing_ == pytest.approx(expected.smoothing_, rel=0.2)
    assert actual.smoothing_ < 0.2
