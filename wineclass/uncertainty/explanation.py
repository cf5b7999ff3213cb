"""The reasons for one sample's result, and the measurement that would improve it most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, ndtr, softmax

from wineclass.core.covariance import MAX_RANK
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.formulas import compute_log_sum, resample_systematically
from wineclass.uncertainty.kernel import KernelTerms
from wineclass.uncertainty.model import Evaluation, FittedModel
from wineclass.uncertainty.precision import iter_precisions
from wineclass.uncertainty.samples import MISSING_VARIANCE, Samples

TOP_ROW_COUNT = 5
MIN_RIVAL_PROBABILITY = 1e-4
MIN_SUSPECT_DEVIATIONS = 4.0
MIN_GAIN_BITS = 0.01
MAX_COMPONENTS = 64  # centers that represent a class when gains are estimated
BIN_EDGES = np.concatenate([[-1e9], np.linspace(-4, 4, 41), [1e9]])  # in standard deviations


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
        self, model: FittedModel, sample: Samples, evaluation: Evaluation, probabilities: FloatArray
    ) -> None:
        self._model, self._sample, self._evaluation = model, sample, evaluation
        self._adjusted, self._probabilities = model.adjust_for_kernels(sample), probabilities
        self.ranking = np.lexsort([-evaluation.log_likelihoods[0], -probabilities]).tolist()
        self._terms = {
            k: model.mixture.kernels[k].decompose(self._adjusted)
            for k in self.ranking
            if k in self.ranking[:2] or probabilities[k] > MIN_RIVAL_PROBABILITY
        }

    def compute_evidence(self) -> FloatArray:
        first, second = self.ranking[:2]
        is_present, ensemble = self._sample.variances[0] < MISSING_VARIANCE, self._model.ensemble
        if ensemble is not None and len(is_present) <= MAX_RANK:
            variants = self._remove_values(np.eye(len(is_present), dtype=bool))
            changes = self._evaluation.log_likelihoods - self._model.evaluate(variants)[0]
            return (changes[:, first] - changes[:, second]) * is_present
        evidence = _compute_support(self._terms[first]) - _compute_support(self._terms[second])
        if ensemble is not None:  # one of many features barely changes the experts' averages
            evidence *= self._evaluation.condition_weights[0] @ ensemble.pool.weights[:, 0]
        return np.where(is_present, evidence, 0)

    def _remove_values(self, is_removed: np.ndarray) -> Samples:
        copies = self._sample.take(np.zeros(len(is_removed), np.intp))
        return Samples.from_values(np.where(is_removed, np.nan, copies.values), *copies[1:])

    def find_top_rows(self) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Return the table indices, classes and shares of the rows that contribute most."""
        candidates = []
        for k, terms in self._terms.items():
            rows, logs = self._model.class_rows[k], terms.log_terms
            if len(logs) < len(rows.values):
                # The class is one Gaussian, so its rows are weighted by their distance under it.
                differences, products, _ = self._apply_precision(k, rows.values)
                logs = np.log(rows.fractions) - 0.5 * (differences * products).sum(axis=1)
            shares = self._probabilities[k] * softmax(logs)
            top = _find_largest(shares)
            candidates.append((rows.table_indices[top], np.full(len(top), k), shares[top]))
        indices, classes, shares = map(np.concatenate, zip(*candidates, strict=True))
        top = _find_largest(shares)
        return indices[top], classes[top], shares[top]

    def find_suspect_feature(self, none_below: float) -> int | None:
        """Return the feature whose value is far from what an outlier's other values imply.

        The class is the one that fits those other values best, and they must be nearly typical.
        """
        candidates = []
        for k, rows in enumerate(self._model.class_rows):
            differences, products, diagonal = self._apply_precision(k, rows.mean)
            squares = (products**2 / diagonal).ravel()
            feature = int(squares.argmax())
            remainder = (differences * products).sum() - squares[feature]
            candidates.append((remainder, squares[feature], feature))
        remainder, square, feature = min(candidates)
        if square < MIN_SUSPECT_DEVIATIONS**2:
            return None
        others = self._remove_values(np.arange(len(squares))[None] == feature)
        count = np.count_nonzero(others.measured_variances < MISSING_VARIANCE)
        if remainder < min(square / 2, 4 * count):
            return feature
        typicality = self._model.compute_typicality(others, self._model.evaluate(others))[0]
        return feature if typicality >= none_below else None

    def _apply_precision(
        self, k: int, centers: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the sample minus the centers, that times class k's precision, and its diagonal."""
        sample, covariance = self._adjusted, self._model.covariances[k]
        [(_, precision)] = iter_precisions(
            covariance, sample.measured_variances, sample.correlations
        )
        differences = sample.values - centers
        return differences, precision.multiply(differences), precision.diagonal

    def compute_gains(self) -> FloatArray:
        """Return the mutual information between the class and a new value of each feature, in bits.

        The new value's error is a tenth of the present error or of the feature's within-class
        standard deviation, whichever is less. The kernel's own width does not shrink.
        """
        sample, priors = self._adjusted, self._probabilities[list(self._terms)]
        priors = priors / priors.sum()
        new_variances = 0.01 * np.clip(self._sample.measured_variances[0], 1e-10, 1)
        fractions, means, variances = zip(*map(_thin_terms, self._terms.values()), strict=True)
        weights = np.concatenate(list(map(np.multiply, priors, fractions, strict=True)))
        all_means, all_variances = np.vstack(means), np.vstack(variances) + new_variances
        center = weights @ all_means
        spread = np.sqrt(weights @ (all_variances + (all_means - center) ** 2))
        edges = center + spread * BIN_EDGES[:, None]
        if sample.limits is not None:
            edges = np.where(sample.limits * (edges - sample.values) < 0, sample.values, edges)

        outcomes = []  # classes × bins × features
        for fraction, mean, variance in zip(fractions, means, variances, strict=True):
            cumulative = ndtr((edges[:, None] - mean) / np.sqrt(variance + new_variances))
            bins = np.maximum(np.diff(fraction @ cumulative, axis=0), 1e-300)
            outcomes.append(bins / bins.sum(axis=0))
        marginal_entropy = entr(np.tensordot(priors, outcomes, 1)).sum(axis=0)
        bits = (marginal_entropy - priors @ entr(outcomes).sum(axis=1)) / np.log(2)
        can_improve = (sample.measured_variances[0] > 1e-10) & ~self._model.scaler.is_constant
        return np.maximum(bits, 0) * can_improve


def _find_largest(values: FloatArray) -> IndexArray:
    """Return the first `TOP_ROW_COUNT` indices of a stable descending sort."""
    candidates = np.flatnonzero(values >= np.sort(values)[-TOP_ROW_COUNT:][0])
    return candidates[np.argsort(-values[candidates], kind="stable")[:TOP_ROW_COUNT]]


def _compute_support(terms: KernelTerms) -> FloatArray:
    """Return the log density minus the log density without each feature."""
    logs = terms.log_terms
    return compute_log_sum(logs[None])[0] - compute_log_sum(logs - terms.feature_terms.T)[0]


def _thin_terms(terms: KernelTerms) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights, means and variances of at most `MAX_COMPONENTS` centers."""
    fractions, kept = softmax(terms.log_terms), np.arange(len(terms.log_terms))
    if len(kept) > MAX_COMPONENTS:
        kept, fractions = resample_systematically(fractions, MAX_COMPONENTS)
    return fractions, terms.means[kept], terms.variances[kept]
