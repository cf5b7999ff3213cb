"""Correlated errors, against brute-force integration and on colors that share a band."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from wineclass.uncertainty import UncertaintyClassifier

SHARED_BAND = np.array([[1, -1], [-1, 1]])  # the covariance of u - g and g - r, per variance of g


def make_colors(rng, count):
    """Return u - g and g - r for two classes that differ only in their sum."""
    y = np.arange(count) % 2
    total, difference = 2 * y + 0.3 * rng.normal(size=count), rng.normal(size=count)
    return np.column_stack([total + difference, total - difference]) / 2, y


@pytest.mark.usefixtures("code_path")
@pytest.mark.parametrize("independent_error", [0, 0.3], ids=["singular", "regular"])
def test_predict_proba_equals_integral_over_errors(independent_error):
    X, y = make_colors(np.random.default_rng(0), 30)
    sample, grid = np.array([0.9, 0.2]), np.linspace(-6, 6, 121)
    first, second = (axis.ravel() for axis in np.meshgrid(grid, grid))
    factors = np.array([[0.8, -0.6], [0, independent_error]])
    true_values = sample - np.column_stack([first, second]) @ factors
    widths = 0.7 * np.sqrt((X[y == 0].var(axis=0) + X[y == 1].var(axis=0)) / 2)
    terms = (norm.pdf(first) * norm.pdf(second)) @ norm.pdf(true_values[:, None], X, widths).prod(2)
    model = UncertaintyClassifier(0.7, shape="round").fit(X, y)
    actual = model.predict_proba([sample], error_covariances=factors.T @ factors)
    np.testing.assert_allclose(actual[0], np.bincount(y, terms) / terms.sum(), atol=1e-6)


@pytest.mark.usefixtures("code_path")
def test_predict_proba_plain_formula_with_covariances():
    rng = np.random.default_rng(0)
    X, y, samples = rng.normal(size=(30, 3)), np.arange(30) % 2, rng.normal(size=(4, 3))
    factors = rng.normal(size=(4, 3, 5))
    covariances = factors @ factors.mT
    covariances[0], samples[1, 2] = np.eye(3), np.nan
    expected = []
    for sample, covariance in zip(samples, covariances, strict=True):
        known = ~np.isnan(sample)
        terms = multivariate_normal(sample[known], covariance[known][:, known]).pdf(X[:, known])
        expected.append(np.bincount(y, terms) / terms.sum())
    actual = (
        UncertaintyClassifier(0).fit(X, y).predict_proba(samples, error_covariances=covariances)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("smoothing", ["auto", 0])
@pytest.mark.parametrize("band_error", [3, 100])
def test_assess_poor_shared_band(smoothing, band_error):
    rng = np.random.default_rng(0)
    (X, y), (samples, labels) = make_colors(rng, 200), make_colors(rng, 200)
    samples += band_error * rng.normal(size=(200, 1)) * [1, -1]
    covariance = band_error**2 * SHARED_BAND
    model = UncertaintyClassifier(smoothing).fit(X, y)
    result = model.assess(samples, error_covariances=covariance)
    assert np.mean(result["predicted"] == labels) > 0.97
    assert np.mean(result["verdict"] == "none") < 0.1
    assert np.mean(result["verdict"] == "clear") > 0.85
    assert model.predict_proba(samples, errors=band_error).max(axis=1).mean() < 0.7
    shifted = model.assess(samples + 4, error_covariances=covariance)
    assert (shifted["verdict"] == "none").all()
    assert model.explain(samples[0], error_covariances=covariance).predicted == labels[0]


def test_assess_diagonal_covariance_equals_errors(wines):
    X, y, samples, _ = wines
    model, errors = UncertaintyClassifier().fit(X, y), 0.1 * samples
    covariances = errors[:, :, None] ** 2 * np.eye(13)
    actual = model.assess(samples, error_covariances=covariances)
    np.testing.assert_allclose(actual.iloc[:, 2:-1], model.assess(samples, errors).iloc[:, 2:-1])


@pytest.mark.slow
def test_fit_poor_shared_band():
    rng = np.random.default_rng(0)
    (X, y), (samples, labels) = make_colors(rng, 300), make_colors(rng, 300)
    band_errors = np.where(rng.random(300) < 0.4, 10, 0.02)
    X += (band_errors * rng.normal(size=300))[:, None] * [1, -1]
    covariances = band_errors[:, None, None] ** 2 * SHARED_BAND
    result = UncertaintyClassifier().fit(X, y, error_covariances=covariances).assess(samples)
    assert np.mean((result["predicted"] == labels) & (result["verdict"] == "clear")) > 0.88


@pytest.mark.slow
def test_predict_proba_experts_use_covariances(boxes):
    X, y, samples, labels = boxes
    mixing = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, -1, 0], [0, 0, 0, 1]]).T
    model = UncertaintyClassifier().fit(X @ mixing, y)
    direction = np.array([0, 0, 1, 1.0])
    noisy = samples @ mixing + 5 * np.random.default_rng(0).normal(size=(600, 1)) * direction
    covariance = 25 * np.outer(direction, direction)
    assert len(model.expert_weights_) > 1
    assert model.score(noisy, labels, error_covariances=covariance) > 0.93
