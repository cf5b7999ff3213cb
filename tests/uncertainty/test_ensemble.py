"""The pooled experts, on classes that the mixture alone fits poorly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

from wineclass import InputError
from wineclass.core.covariance import Covariance
from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.ensemble.draws import DRAW_COUNT, PosteriorSampler
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.mixture.kernels import GaussianKernel

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("error", "missing_fraction"), [(0, 0), (0.1, 0), (0, 0.3)])
def test_predict_proba_beats_mixture(ensemble, boxes, error, missing_fraction):
    *_, samples, y = boxes
    rng = np.random.default_rng(1)
    samples = samples + error * rng.normal(size=samples.shape)
    samples[rng.random(samples.shape) < missing_fraction] = np.nan
    pooled, mixture = (
        log_loss(y, model.predict_proba(samples, error))
        for model in (ensemble, ensemble.without_experts())
    )
    assert pooled < 0.9 * mixture


def test_predict_proba_beats_forest(ensemble, boxes):
    X, y, samples, true_labels = boxes
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    assert log_loss(true_labels, ensemble.predict_proba(samples)) < log_loss(
        true_labels, forest.predict_proba(samples)
    )


def test_without_experts_equals_refit(ensemble, boxes):
    X, y, samples, _ = boxes
    refit = UncertaintyClassifier(ensemble=False).fit(X, y)
    actual = ensemble.without_experts()
    assert actual.get_params() == refit.get_params()
    pd.testing.assert_frame_equal(actual.assess(samples, 0.1), refit.assess(samples, 0.1))
    np.testing.assert_allclose(ensemble.expert_weights_.sum(), 1)
    assert len(ensemble.expert_weights_) > 1


@pytest.mark.parametrize("settings", [{"smoothing": 0.5}, {"shape": "round"}], ids=str)
def test_fit_explicit_kernel_has_no_experts(settings, boxes):
    model = UncertaintyClassifier(**settings).fit(*boxes[:2])
    assert model.expert_weights_.index.tolist() == ["mixture"]


def test_predict_proba_batch_independence(ensemble, boxes):
    rng, samples = np.random.default_rng(0), boxes[2][:30].copy()
    errors = rng.choice([0, 0.1, 0.5], samples.shape) * (rng.random((30, 1)) < 0.7)
    limits = rng.choice([0] * 9 + [-1], samples.shape)
    samples[rng.random(samples.shape) < 0.1] = np.nan
    restored = pickle.loads(pickle.dumps(ensemble))
    rows = zip(samples, errors, limits, strict=True)
    singly = [restored.predict_proba([x], e, limit)[0] for x, e, limit in rows]
    np.testing.assert_allclose(ensemble.predict_proba(samples, errors, limits), singly, atol=1e-7)


@pytest.mark.parametrize(
    "max_step",
    [
        2 / DRAW_COUNT,  # the effect of a draw that crosses a split
        pytest.param(0.05, marks=pytest.mark.xfail(strict=True, reason="trees are step functions")),
    ],
)
def test_predict_proba_smooth_in_errors(ensemble, boxes, max_step):
    errors = np.outer(np.append(0, np.geomspace(1e-4, 30, 600)), np.ones(4))
    for sample in boxes[2][:8]:
        path = ensemble.predict_proba(np.tile(sample, (len(errors), 1)), errors)
        assert np.abs(np.diff(path, axis=0)).max() < max_step


def test_predict_proba_small_error_at_sharp_threshold():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    model = UncertaintyClassifier().fit(X, (X > 0).all(axis=1))
    error = 0.05  # the classes' deviation is about 0.5
    distances = np.tile([-0.7, 0.7], 20)  # from the threshold, in errors
    samples = np.column_stack([distances * error, np.linspace(0.3, 0.9, 40)])
    noisy, exact = (
        np.mean(model.predict_proba(samples, stated)[np.arange(40), (distances > 0).astype(int)])
        for stated in (error, 0)
    )
    assert 0.6 < noisy < norm.cdf(0.7) < exact


def test_predict_proba_priors_follow_bayes_rule(ensemble, boxes):
    samples = np.vstack([boxes[2][:50], np.full(4, np.nan)])
    priors = np.array([0.01, 0.09, 0.9])
    expected = ensemble.predict_proba(samples, 0.1) * priors / ensemble.priors_
    actual = ensemble.with_priors(dict(enumerate(priors))).predict_proba(samples, 0.1)
    np.testing.assert_allclose(actual, expected / expected.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(actual[-1], priors)


def test_fit_unit_order_and_weight_invariance(boxes):
    X, y, samples, _ = boxes
    rng, counts = np.random.default_rng(0), 1 + np.arange(len(X)) % 2
    X = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    weighted = UncertaintyClassifier().fit(X, y, counts)
    rows, columns = rng.permutation(np.arange(len(X)).repeat(counts)), [2, 0, 3, 1]
    scale = np.array([1e-9, 3, 1e5, 0.7])
    repeated = UncertaintyClassifier().fit(((X + 5) * scale)[rows][:, columns], y[rows])
    assert len(weighted.expert_weights_) > 1
    np.testing.assert_allclose(
        repeated.predict_proba(((samples + 5) * scale)[:, columns], 0.1 * scale[columns]),
        weighted.predict_proba(samples, 0.1),
        atol=1e-4,
    )


def test_fit_wide_table_with_gaps():
    rng = np.random.default_rng(0)
    latent = rng.uniform(-1, 1, (500, 2))
    y = (np.abs(latent[:, 0]) < 0.5).astype(int)
    X = np.tanh(latent @ rng.normal(size=(2, 80))) + 0.05 * rng.normal(size=(500, 80))
    X[rng.random(X.shape) < 0.05] = np.nan
    model = UncertaintyClassifier().fit(X[:300], y[:300])
    assert len(model.expert_weights_) > 1
    assert model.score(X[300:], y[300:], errors=0.02) > 0.93
    explanation = model.explain(X[-1], 0.3)
    np.testing.assert_allclose(explanation.probabilities, model.predict_proba(X[-1:], 0.3)[0])


def test_draw_converges_to_posterior_moments(monkeypatch):
    monkeypatch.setattr("wineclass.uncertainty.ensemble.draws.DRAW_COUNT", 4096)
    monkeypatch.setattr("wineclass.uncertainty.ensemble.draws.MIN_DRAW_WEIGHT", 0)
    centers, variance, error_variance = np.array([-1.5, 1.5]), 0.8, 0.5
    covariance, values = Covariance.from_variance(variance, 1), np.linspace(-2, 2, 5)[:, None]
    kernels = [
        GaussianKernel(center, np.zeros((1, 1)), np.zeros(1), covariance)
        for center in centers[:, None]
    ]
    weights = softmax(norm.logpdf(values, centers, np.sqrt(variance + error_variance)), axis=1)
    gain = variance / (variance + error_variance)
    class_means = centers + gain * (values - centers)
    means = np.vecdot(weights, class_means)
    variances = np.vecdot(weights, (class_means - means[:, None]) ** 2) + gain * error_variance

    samples = ScaledSamples.from_values(values, error_variance)
    draws = PosteriorSampler(kernels, np.arange(1)).draw(samples, weights)
    deviations = draws.values[:, 0] - means[draws.rows]
    biases = np.bincount(draws.rows, draws.weights * deviations)
    ratios = np.bincount(draws.rows, draws.weights * deviations**2) / variances
    np.testing.assert_allclose(biases, 0, atol=0.03)
    np.testing.assert_allclose(ratios, 1, atol=0.06)


def test_refit_keeps_settings(ensemble, boxes):
    X, y, samples, labels = boxes
    before = ensemble.predict_proba(samples[300:], 0.1)
    refit = ensemble.refit(samples[:300], labels[:300])
    pd.testing.assert_frame_equal(refit.expert_weights_, ensemble.expert_weights_)
    np.testing.assert_allclose(refit.priors_, np.bincount(labels[:300]) / 300)
    assert refit.score(samples[300:], labels[300:]) > 0.95
    assert ensemble.refit(X, (y + 1) % 3).score(samples, (labels + 1) % 3) > 0.95
    np.testing.assert_array_equal(ensemble.predict_proba(samples[300:], 0.1), before)
    mixture = ensemble.without_experts()
    np.testing.assert_allclose(
        mixture.refit(X, y).predict_proba(samples), mixture.predict_proba(samples)
    )
    with pytest.raises(InputError, match="refit needs those of fit"):
        ensemble.refit(X[y < 2], y[y < 2])
