"""The reasons for one sample's result, and the measurement that would improve it most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, ndtr, softmax

from wineclass.core.covariance import MAX_RANK
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.ensemble.pooling import Ensemble, Evaluation
from wineclass.uncertainty.measurement.levels import UNKNOWN_LEVEL
from wineclass.uncertainty.measurement.precision import iter_precisions
from wineclass.uncertainty.measurement.samples import MISSING_VARIANCE, ScaledSamples
from wineclass.uncertainty.mixture.kernels import (
    KernelTerms,
    compute_log_sum,
    resample_systematically,
)

TOP_ROW_COUNT = 5
MIN_RUNNER_UP_PROBABILITY = 1e-4  # a less probable class adds under 0.002 bits to any gain
MIN_SUSPECT_DEVIATIONS = 4.0  # chance exceeds this in one value of 16,000
MIN_GAIN_BITS = 0.01  # the entropy of a class probability of 99.9%
REMEASURED_VARIANCE_RATIO = 0.01  # a "precise" new value has a tenth of the error
EXACT_VARIANCE = 1e-10  # a value with a smaller error cannot be improved
# Limits on time. A gain is an integral over a new value, in these bins of its standard deviation.
# A class is resampled to this many values of centers, but to no fewer centers than the minimum,
# with which a gain can be off by 15%.
MAX_COMPONENT_VALUES, MIN_COMPONENTS = 4096, 64
BIN_EDGES = np.concatenate([[-1e9], np.linspace(-4, 4, 41), [1e9]])


@dataclass(frozen=True, eq=False)
class Explanation:
    """One sample's result with its reasons, as `UncertaintyClassifier.explain` returns it.

    Attributes
    ----------
    probabilities : Series of shape (n_classes,)
        The probability of each class.
    predicted, runner_up : object
        The two most probable classes.
    typicality : float
        The p-value of the sample's distance from its class.
    verdict : {"clear", "ambiguous", "none"}
        As in `UncertaintyClassifier.assess`.
    evidence : Series of shape (n_features,)
        How far the log-odds of `predicted` against `runner_up` would fall without each value.
        It is 0 for a missing value.
    members : DataFrame
        The five training samples that contribute most: `row` (the index in the table given to
        `fit`), `label` and `share` (the fraction of the total probability).
    slip : object or None
        The feature whose value alone makes the sample an outlier.
    gains : Series of shape (n_features,)
        The information on the class, in bits, that a precise value of each feature would add.
    remeasure : object or None
        The feature with the highest gain, if that is at least 0.01 bits.
    plausible : list
        The classes that cannot be ruled out.

    Examples
    --------
    >>> import wineclass as wc
    >>> wine = wc.load_wine()
    >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
    >>> explanation = model.explain({**wine.X.iloc[0], "Alcohol": 142.3})
    >>> explanation.verdict, explanation.slip
    ('none', 'Alcohol')
    """

    probabilities: pd.Series
    predicted: Any
    runner_up: Any
    typicality: float
    verdict: str
    evidence: pd.Series
    members: pd.DataFrame
    slip: Any
    gains: pd.Series
    remeasure: Any
    plausible: list[Any]


class SampleExplainer:
    """Computes the parts of an `Explanation`. `ranking` lists the classes, most probable first."""

    def __init__(
        self,
        ensemble: Ensemble,
        sample: ScaledSamples,
        evaluation: Evaluation,
        probabilities: FloatArray,
    ) -> None:
        self._ensemble, self._training, self._evaluation = ensemble, ensemble.training, evaluation
        self._sample, self._adjusted = sample, ensemble.adjust_samples(sample)
        self._probabilities = probabilities
        self.ranking = np.lexsort([-evaluation.log_likelihoods[0], -probabilities]).tolist()
        self._terms = {
            k: ensemble.kernels[k].decompose(self._adjusted)
            for k in self.ranking
            if k in self.ranking[:2] or probabilities[k] > MIN_RUNNER_UP_PROBABILITY
        }

    def compute_evidence(self) -> FloatArray:
        """Return the log-odds of the two leading classes, minus those without each value."""
        first, second = self.ranking[:2]
        [is_present], pool = self._sample.is_present, self._ensemble.settings.pool
        n_features = len(is_present)
        if pool is not None and n_features <= MAX_RANK:
            copies = self._sample.take(np.zeros(n_features, np.intp))
            reduced = copies.remove_values(np.eye(n_features, dtype=bool))
            return self._compare_with(reduced) * is_present
        evidence = _compute_support(self._terms[first]) - _compute_support(self._terms[second])
        if pool is not None:  # one of many features barely changes the experts' averages
            evidence *= self._evaluation.condition_weights[0] @ pool.weights[:, 0]
        return np.where(is_present, evidence, 0)

    def compute_level_evidence(self) -> FloatArray:
        """Return `compute_evidence` for each column of levels."""
        if (levels := self._sample.levels) is None:
            return np.zeros(0)
        copies = self._sample.take(np.zeros(levels.size, np.intp))
        evidence = self._compare_with(copies.remove_levels(np.eye(levels.size, dtype=bool)))
        return evidence * (levels[0] != UNKNOWN_LEVEL)

    def _compare_with(self, variants: ScaledSamples) -> FloatArray:
        """Return the log-odds of the two leading classes, minus those of each variant."""
        first, second = self.ranking[:2]
        reduced = self._ensemble.evaluate(variants)
        changes = self._evaluation.log_likelihoods - reduced.log_likelihoods
        return changes[:, first] - changes[:, second]

    def find_top_rows(self) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Return the table indices, classes and fractions of the rows that contribute most."""
        training = self._training
        fractions = np.full(len(training), -np.inf)
        for k, terms in self._terms.items():
            rows, logs = training.class_slices[k], terms.log_terms
            if len(logs) < rows.stop - rows.start:
                # The class is one Gaussian, so its rows are weighted by their distance under it.
                squares, _ = self._compute_distances(k, training.values[rows])
                logs = np.log(training.row_fractions[rows]) - 0.5 * squares
            fractions[rows] = self._probabilities[k] * softmax(logs)
        candidates = np.flatnonzero(fractions >= max(np.sort(fractions)[-TOP_ROW_COUNT:][0], 0))
        top = candidates[np.argsort(-fractions[candidates], kind="stable")[:TOP_ROW_COUNT]]
        return training.table_indices[top], training.classes[top], fractions[top]

    def find_suspect_feature(self, is_typical: Callable[[ScaledSamples], bool]) -> int | None:
        """Return the feature whose value is far from what an outlier's other values imply.

        The class is the one that fits those other values best, and they must be nearly typical.
        """
        candidates = []
        for k, mean in enumerate(self._training.scatter.means):
            [total], [parts] = self._compute_distances(k, mean)
            candidates.append((total - parts.max(), parts.max(), int(parts.argmax())))
        remainder, part, feature = min(candidates)
        if part < MIN_SUSPECT_DEVIATIONS**2:
            return None
        others = self._sample.remove_values(np.arange(len(parts))[None] == feature)
        count = np.count_nonzero(others.measured_variances < MISSING_VARIANCE)
        # The one value holds two thirds of the distance, and the others average under 2 deviations.
        is_dominant = remainder < min(part / 2, 2**2 * count)
        return feature if is_dominant or is_typical(others) else None

    def _compute_distances(self, k: int, centers: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the squared Mahalanobis distances r' P r from centers, under class k's covariance.

        The second result is how far they fall without each value j, which is (P r)_j² / P_jj.
        """
        sample, covariance = self._adjusted, self._training.estimate_covariances()[k]
        variances = sample.measured_variances
        [(_, precision)] = iter_precisions(covariance, variances, sample.correlations)
        residuals = sample.values - centers
        products = precision.multiply(residuals)
        return np.vecdot(residuals, products), products**2 / precision.diagonal

    def compute_gains(self) -> FloatArray:
        """Return the mutual information between the class and a new value of each feature, in bits.

        The new value's error is a tenth of the present error or of the feature's within-class
        standard deviation, whichever is less. The kernel's own width does not shrink.
        """
        sample, priors = self._adjusted, self._probabilities[list(self._terms)]
        priors = priors / priors.sum()
        present_variances = self._sample.measured_variances[0]
        new_variances = REMEASURED_VARIANCE_RATIO * present_variances.clip(EXACT_VARIANCE, 1)

        # In each class, the new value is a mixture of Gaussians. The bins span all classes.
        components = [_subsample_terms(terms) for terms in self._terms.values()]
        fractions, means, variances = zip(*components, strict=True)
        weights = np.concatenate(list(map(np.multiply, priors, fractions, strict=True)))
        center = weights @ np.vstack(means)
        squares = np.vstack(variances) + new_variances + (np.vstack(means) - center) ** 2
        edges = center + np.sqrt(weights @ squares) * BIN_EDGES[:, None]  # (n_edges, n_features)
        if sample.limits is not None:  # the new value obeys the limit
            edges = np.where(sample.limits * (edges - sample.values) < 0, sample.values, edges)

        outcomes = []  # p(bin | class), of shape (n_classes, n_bins, n_features)
        for fraction, mean, variance in components:
            cumulative = ndtr((edges[:, None] - mean) / np.sqrt(variance + new_variances))
            bins = np.maximum(np.diff(fraction @ cumulative, axis=0), 1e-300)
            outcomes.append(bins / bins.sum(axis=0))
        # I(class; bin) = H(bin) − Σ_k p_k H(bin | class k)
        marginal_entropy = entr(np.tensordot(priors, outcomes, 1)).sum(axis=0)
        conditional_entropy = priors @ entr(outcomes).sum(axis=1)
        bits = np.maximum(marginal_entropy - conditional_entropy, 0) / np.log(2)
        is_inexact = sample.measured_variances[0] > EXACT_VARIANCE
        return bits * (is_inexact & ~self._training.scaler.is_constant)

    def compute_level_gains(self) -> FloatArray:
        """Return the mutual information between the class and each unknown level, in bits."""
        if (levels := self._sample.levels) is None:
            return np.zeros(0)
        outcomes, priors = self._training.level_frequencies.probabilities, self._probabilities
        terms = entr(outcomes @ priors) - entr(outcomes) @ priors  # (n_levels,)
        bits = np.maximum(np.bincount(self._training.level_columns, terms), 0) / np.log(2)
        return bits * (levels[0] == UNKNOWN_LEVEL)


def _compute_support(terms: KernelTerms) -> FloatArray:
    """Return the log density minus the log density without each feature."""
    without_features, _ = compute_log_sum(terms.log_terms - terms.feature_terms.T)
    with_all, _ = compute_log_sum(terms.log_terms[None].copy())
    return with_all - without_features


def _subsample_terms(terms: KernelTerms) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights, means and variances of the centers, resampled if there are many."""
    fractions, kept = softmax(terms.log_terms), np.arange(len(terms.log_terms))
    max_count = max(MAX_COMPONENT_VALUES // terms.means.shape[1], MIN_COMPONENTS)
    if len(kept) > max_count:
        kept, fractions = resample_systematically(fractions, max_count)
    return fractions, terms.means[kept], terms.variances[kept]
