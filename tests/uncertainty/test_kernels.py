"""The kernels against the same formulas as plain loops, and against SciPy."""

import math

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

from wineclass.core.covariance import ClassScatter
from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.mixture.tuning import RIDGE_FACTORS

pytestmark = pytest.mark.usefixtures("code_path")
OPTIONS = ["weights", "uniform", "priors", "training errors", "gaps", "missing", "limits"]


def impute_nearest(X, y, weights, noise):
    """Fill each gap with the value and error of the nearest row of its class that has one."""
    known = ~np.isnan(X)
    means, variances = np.zeros((2, y.max() + 1, X.shape[1]))
    for label, j in np.ndindex(means.shape):
        rows = find_donors(known, y, label, j)
        means[label, j] = np.average(X[rows, j], weights=weights[rows])
        variances[label, j] = np.average((X[rows, j] - means[label, j]) ** 2, weights=weights[rows])
    pooled = np.average(variances[y], axis=0, weights=weights[:, None] * known)
    values, errors = X.copy(), noise.copy()
    for i, j in np.argwhere(~known):
        squares = np.where(known, (X[i] - X) ** 2, (X[i] - means[y]) ** 2 + variances[y])
        donor = min(
            find_donors(known, y, y[i], j), key=lambda row: np.nansum(squares[row] / pooled)
        )
        values[i, j], errors[i, j] = X[donor, j], noise[donor, j]
    return values, errors


def find_donors(known, y, label, j):
    in_class = known[:, j] & (y == label)
    return np.flatnonzero(in_class if in_class.any() else known[:, j])


def compute_wolf_formula(X, y, weights, training_errors, priors, sample, errors, limits):
    sums = np.zeros(y.max() + 1)
    for row, label, weight, noise in zip(X, y, weights, training_errors, strict=True):
        product = weight
        for j in np.flatnonzero(~np.isnan(sample)):
            variance = max(errors[j] ** 2 - noise[j] ** 2, (errors[j] / 10) ** 2)
            z = (sample[j] - row[j]) / math.sqrt(variance)
            if limits[j]:
                product *= math.erfc(limits[j] * z / math.sqrt(2)) / 2
            else:
                product *= math.exp(-z * z / 2) / math.sqrt(variance)
        sums[label] += product
    if priors is not None:
        sums /= np.bincount(y, weights)
        sums *= 1 if priors == "uniform" else [priors[k] for k in range(len(sums))]
    return sums / sums.sum()


@pytest.mark.parametrize("options", [[], *([option] for option in OPTIONS), OPTIONS], ids=str)
def test_predict_proba_plain_formula(options):
    rng = np.random.default_rng(0)
    units, y = np.geomspace(1e-15, 1e6, 7), np.arange(40) % 3
    X, samples = (rng.normal(size=(40, 7)) + y[:, None]) * units, rng.normal(1, 1, (8, 7)) * units
    errors = rng.uniform(0.5, 2, samples.shape) * units
    weights = rng.uniform(0.1, 3, 40) if "weights" in options else np.ones(40)
    noise = rng.uniform(0, 0.8, X.shape) * units * ("training errors" in options)
    limits = rng.choice([-1, 0, 0, 0, 0, 0, 0, 0, 1], samples.shape) * ("limits" in options)
    priors = {0: 2, 1: 5, 2: 1} if "priors" in options else None
    priors = "uniform" if options == ["uniform"] else priors
    if "gaps" in options:
        X[rng.random(X.shape) < 0.2], X[y == 1, 2] = np.nan, np.nan
    if "missing" in options:
        samples[rng.random(samples.shape) < 0.3], samples[0] = np.nan, np.nan

    model = UncertaintyClassifier(0, priors).fit(X, y, weights, noise)
    X, noise = impute_nearest(X, y, weights, noise)
    rows = zip(samples, errors, limits, strict=True)
    expected = [compute_wolf_formula(X, y, weights, noise, priors, *row) for row in rows]
    np.testing.assert_allclose(model.predict_proba(samples, errors, limits), expected, atol=1e-9)


def test_predict_proba_round_kernel(wines):
    X, y, samples, _ = wines
    pooled = sum(X[y == k].var(axis=0) * np.mean(y == k) for k in range(3))
    width = np.sqrt(0.7**2 * pooled + (0.1 * samples) ** 2)
    logs = norm.logpdf(samples[:, None], X, width[:, None]).sum(axis=2)
    expected = softmax([logsumexp(logs[:, y == k], axis=1) for k in range(3)], axis=0).T
    model = UncertaintyClassifier(0.7, shape="round").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(samples, 0.1 * samples), expected, atol=1e-9)


@pytest.mark.parametrize("n_features", [5, pytest.param(70, marks=pytest.mark.slow)])
@pytest.mark.parametrize("smoothing", [0.5, 1.0])
@pytest.mark.parametrize(("shape", "correlation"), [("class-shaped", 0), ("pooled", 0.5)])
def test_predict_proba_shaped_kernel(n_features, smoothing, shape, correlation):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(46, n_features)) + rng.normal(size=(46, 1))
    X /= np.sqrt((X[:40:2].var(axis=0) + X[1:40:2].var(axis=0)) / 2)
    X, samples, y = X[:40], X[40:], np.arange(40) % 2
    errors, limits = rng.uniform(0, 2, samples.shape), np.zeros(samples.shape)
    errors[:2], samples[2, :2], limits[3, 4], limits[4, 4] = 0, np.nan, -1, 1
    correlations = np.where(np.eye(n_features), 1, correlation)
    shared = errors * (limits == 0)  # a limit's error is taken as independent
    error_covariances = correlations * shared[:, :, None] * shared[:, None, :]
    np.einsum("ijj->ij", error_covariances)[:] = errors**2

    def compute_expected(ridge_factor):
        covariances = ClassScatter(X, y).shrink(ridge_factor, pooled=shape == "pooled")
        logs = np.zeros((6, 2))
        for i, k in np.ndindex(6, 2):
            mean = X[y == k].mean(axis=0)
            differences = samples[i] - mean - math.sqrt(1 - smoothing**2) * (X[y == k] - mean)
            total = smoothing**2 * covariances[k].to_matrix() + error_covariances[i]
            measured = ~np.isnan(samples[i]) & (limits[i] == 0)
            marginal = total[measured][:, measured]
            terms = multivariate_normal(cov=marginal).logpdf(differences[:, measured])
            if limits[i, 4]:
                slopes = np.linalg.solve(marginal, total[measured, 4])
                spread = math.sqrt(total[4, 4] - slopes @ total[measured, 4])
                z = (differences[:, 4] - differences[:, measured] @ slopes) / spread
                terms += norm.logcdf(-limits[i, 4] * z)
            logs[i, k] = logsumexp(terms)
        return log_softmax(logs, axis=1).clip(-600)  # probabilities underflow near exp(-708)

    model = UncertaintyClassifier(smoothing, shape=shape).fit(X, y)
    probabilities = model.predict_proba(samples, limits=limits, error_covariances=error_covariances)
    actual = np.log(probabilities.clip(np.exp(-600)))
    # The search chooses the ridge, so exactly one of its candidates must give these results.
    candidates = map(compute_expected, RIDGE_FACTORS)
    assert sum(np.allclose(actual, expected, 1e-7, 1e-8) for expected in candidates) == 1


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_predict_proba_large_classes(smoothing):
    """Their sums are split into chunks, and use single precision."""
    rng, y = np.random.default_rng(0), np.arange(9000) % 2
    X, samples = rng.normal(size=(9000, 2)) + y[:, None], rng.normal(size=(40, 2))
    errors = rng.uniform(0.1, 1, samples.shape)
    pooled = (X[y == 0].var(axis=0) + X[y == 1].var(axis=0)) / 2
    widths = np.sqrt(smoothing**2 * pooled + errors**2)
    terms = norm.pdf(samples[:, None], X, widths[:, None]).prod(axis=2)
    model = UncertaintyClassifier(smoothing, shape="round").fit(X, y)
    actual = model.predict_proba(samples, errors)
    np.testing.assert_allclose(actual[:, 1], terms @ y / terms.sum(axis=1), rtol=2e-7)
