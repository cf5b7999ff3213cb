"""Estimating a class mix from probabilities, when only the mix differs from the training table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize, nnls
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.inference.holdout import Holdout

DRAW_COUNT = 1000
MAX_BOOTSTRAP_UNITS = 1000  # more rows are pooled at random, which keeps the variance of a mean
PSEUDO_COUNT = 0.5  # Jeffreys' prior: a confusion that was never observed is not impossible
# The samples' errors do not reveal how they depend on the features, so the correction for added
# noise has a systematic error. This is its relative standard deviation.
NOISE_CORRECTION_ERROR = 0.15
_PROBABILITY_FLOOR = 1e-6
_SLOPE_PENALTY, _SLOPE_SPREAD_PENALTY = 1.0, 10.0
_UNIFORM_SHARE = 0.2  # keeps the equations of rare classes well conditioned


class ClassMix:
    """The class mix of a table of samples, with its uncertainty. See `estimate_class_mix`.

    `probabilities` are the model's for the samples, and replicates share a number in `groups`. If
    noise was added to the held-out rows, `uncorrected` holds the fractions estimated without it.

    Attributes
    ----------
    fractions : DataFrame of shape (n_classes, 3)
        Each class's `fraction`, and its 95% interval from `low` to `high`.
    predicted_fractions : Series of shape (n_classes,)
        The fraction of samples that the model assigns to each class, for comparison.
    priors : dict
        The mean of each fraction's bootstrap draws. Unlike `fraction`, it is never zero.
    draws : ndarray of shape (1000, n_classes)
        The bootstrap draws of the fractions.
    """

    def __init__(
        self,
        classes: Sequence[Any],
        holdout: Holdout,
        probabilities: FloatArray,
        groups: IndexArray | None = None,
        uncorrected: FloatArray | None = None,
    ) -> None:
        self.classes, self.holdout, self.probabilities = list(classes), holdout, probabilities
        self._coefficients = _fit_calibration(holdout)
        sample_count, class_count = probabilities.shape
        # The samples' mean of any statistic is the mix of its class means. Solving that needs no
        # calibration to be unbiased; the calibrated posterior only makes it precise.
        priors = _maximize_likelihood(self._compute_posterior(probabilities, np.ones(class_count)))
        priors = (1 - _UNIFORM_SHARE) * priors + _UNIFORM_SHARE / class_count
        class_means, class_draws = self.compute_class_means(
            self._compute_posterior(holdout.probabilities, priors), np.eye(class_count)
        )
        rng = np.random.default_rng(class_count)  # lower seeds belong to the classes
        mean, sums, _ = _bootstrap_sums(
            self._compute_posterior(probabilities, priors),
            np.ones(sample_count),
            np.arange(sample_count) if groups is None else groups,
            rng,
        )
        sums += rng.gamma(PSEUDO_COUNT, size=sums.shape) @ class_means
        scales = (mean + 1 / sample_count) ** -0.5
        fractions = _solve_mixes(class_means[None], mean[None], scales)[0]
        self.draws = _solve_mixes(class_draws, sums / sums.sum(axis=1, keepdims=True), scales)
        if uncorrected is not None:
            errors = rng.normal(0, NOISE_CORRECTION_ERROR, (DRAW_COUNT, 1))
            self.draws = (self.draws + errors * (fractions - uncorrected)).clip(0)
            self.draws /= self.draws.sum(axis=1, keepdims=True)
        low, high = compute_interval(fractions, self.draws)
        index = pd.Index(self.classes, name="class")
        self.fractions = pd.DataFrame({"fraction": fractions, "low": low, "high": high}, index)
        counts = np.bincount(probabilities.argmax(axis=1), minlength=class_count)
        self.predicted_fractions = pd.Series(counts / sample_count, index, name="predicted")
        priors = self.draws.mean(axis=0) + _PROBABILITY_FLOOR
        self.priors = dict(zip(self.classes, (priors / priors.sum()).tolist(), strict=True))
        self.posteriors = self.adjust_probabilities(probabilities)

    def adjust_probabilities(self, probabilities: ArrayLike) -> FloatArray:
        """Return the model's `predict_proba`, calibrated and adjusted to this class mix."""
        return self._compute_posterior(np.asarray(probabilities), list(self.priors.values()))

    def compute_class_means(
        self, values: FloatArray, pseudo_values: FloatArray, pseudo_count: float = PSEUDO_COUNT
    ) -> tuple[FloatArray, FloatArray]:
        """Return each class's mean of statistics of the held-out rows, and its bootstrap draws.

        `values` has one column per statistic. `pseudo_values` has their values for a row that is
        assigned to each class with certainty; such rows weigh `pseudo_count` in each class's draws.
        The results have shapes (n_classes, n_statistics) and (1000, n_classes, n_statistics). Every
        call uses the same bootstrap weights, so the draws pair with `draws`.
        """
        class_count = len(self.classes)
        _, class_indices, weights, groups = self.holdout
        means, draws = [], []
        for index in range(class_count):
            rows, rng = class_indices == index, np.random.default_rng(index)
            mean, sums, totals = _bootstrap_sums(values[rows], weights[rows], groups[rows], rng)
            pseudo = rng.gamma(pseudo_count / class_count, size=(DRAW_COUNT, class_count))
            means.append(mean)
            draws.append((sums + pseudo @ pseudo_values) / (totals + pseudo.sum(axis=1))[:, None])
        return np.array(means), np.stack(draws, axis=1)

    def _compute_posterior(self, probabilities: FloatArray, priors: ArrayLike) -> FloatArray:
        slopes, intercepts = self._coefficients
        # In Fortran order, NumPy's loops run along the samples and not along few classes.
        logits = slopes * np.log(np.add(probabilities, _PROBABILITY_FLOOR, order="F"))
        return softmax(logits + (intercepts + np.log(priors)), axis=1)


def compute_interval(estimate: FloatArray, draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the central 95% of `draws` along the first axis, extended to include `estimate`."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.minimum(low, estimate), np.maximum(high, estimate)


def _fit_calibration(holdout: Holdout) -> FloatArray:
    """Return each class's slope and intercept, which map log-probabilities to log-likelihoods."""
    logs = np.log(holdout.probabilities + _PROBABILITY_FLOOR)
    weights = holdout.weights / holdout.weights.mean() * len(set(holdout.groups)) / len(logs)
    targets = np.eye(logs.shape[1])[holdout.class_indices] * weights[:, None]

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        slopes, intercepts = parameters.reshape(2, -1)
        log_posterior = log_softmax(slopes * logs + intercepts, axis=1)
        residuals = np.exp(log_posterior) * weights[:, None] - targets
        shift, spread = slopes.mean() - 1, slopes - slopes.mean()
        penalty = _SLOPE_PENALTY * shift**2 + _SLOPE_SPREAD_PENALTY * spread @ spread
        slope_gradient = 2 * (_SLOPE_PENALTY * shift / len(slopes) + _SLOPE_SPREAD_PENALTY * spread)
        gradient = np.r_[(residuals * logs).sum(axis=0) + slope_gradient, residuals.sum(axis=0)]
        return penalty - np.sum(targets * log_posterior), gradient

    identity = np.repeat([1.0, 0.0], logs.shape[1])
    coefficients = minimize(compute_loss, identity, jac=True, method="L-BFGS-B").x.reshape(2, -1)
    coefficients[1] -= np.log(targets.sum(axis=0))
    return coefficients


def _maximize_likelihood(likelihoods: FloatArray, max_iter: int = 200) -> FloatArray:
    """Return the priors of Saerens et al.'s expectation-maximization, with pseudo-counts."""
    priors = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(max_iter):
        counts = priors * (likelihoods.T @ (1 / (likelihoods @ priors))) + PSEUDO_COUNT
        previous, priors = priors, counts / counts.sum()
        if np.abs(priors - previous).max() < 1e-5:
            break
    return priors


def _bootstrap_sums(
    values: FloatArray, weights: FloatArray, groups: IndexArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weighted mean, and the Bayesian bootstrap's weighted sums and total weights."""
    groups = pd.factorize(groups)[0]
    weights = weights / weights.sum() * (groups.max() + 1)
    units = rng.permutation(groups.max() + 1)[groups] % MAX_BOOTSTRAP_UNITS
    pooling = csr_array((weights, (units, np.arange(len(units)))))
    sums, totals = pooling @ values, pooling.sum(axis=1)
    draws = rng.standard_exponential((DRAW_COUNT, len(totals)))
    return sums.sum(axis=0) / totals.sum(), draws @ sums, draws @ totals


def _solve_mixes(class_means: FloatArray, means: FloatArray, scales: FloatArray) -> FloatArray:
    """Return, per draw, the fractions whose mix of `class_means` is nearest that draw's `means`."""
    # With sum 1 the residual is linear in the fractions, so the last row only fixes their scale.
    residuals = ((class_means - means[:, None]) * scales).mT
    systems = np.concat([residuals, np.ones_like(residuals[:, :1])], axis=1)
    target = np.eye(len(scales) + 1)[-1]
    fractions = np.array([nnls(system, target)[0] for system in systems])
    return fractions / fractions.sum(axis=1, keepdims=True)
