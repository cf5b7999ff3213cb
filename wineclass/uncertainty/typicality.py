"""Typicality: a p-value for a sample's distance from its class, calibrated on held-out rows.

A distance allows for the sample's errors and is scored against its number of values, so that
samples of any precision share one scale with the training rows.
"""

import numpy as np
from scipy.special import log_ndtr, softmax, stdtr

from wineclass.core.validation import FloatArray
from wineclass.uncertainty.distances import ClassDistanceScorer, Distances
from wineclass.uncertainty.mixture import KernelSetting, build_kernels, compute_log_densities
from wineclass.uncertainty.samples import ScaledSamples
from wineclass.uncertainty.training import Fold, TrainingSet, iter_training_folds

FOLD_COUNT = 10  # distances grow when rows are removed, so few are held out at a time
MIN_CALIBRATION_COUNT = 10
MIN_CLASS_WEIGHT = 0.02  # classes that are less likely do not enter the typicality
PARAMETRIC_COUNT = 10  # the weight, in rows, of a Student's t fit beside a class's own ranks
UPPER_QUANTILE, UPPER_SCORE = 0.95, 1.645
MIN_P_VALUE = 1e-300


class TypicalityModel:
    """Class-conditional conformal p-values, which borrow the pooled ranks for small classes."""

    def __init__(self, training: TrainingSet, setting: KernelSetting, ridge_factor: float) -> None:
        self._class_count = len(training.class_slices)
        self._scales, self._dispersions = np.ones(2), np.zeros(2)
        self._knots = self._log_p_values = np.zeros(0)
        results = []
        for fold in iter_training_folds(training, FOLD_COUNT):
            rows, distances = fold.held_out, self._measure_fold(fold, setting, ridge_factor)
            results.append((rows.classes, rows.groups, rows.weights, distances))
        if sum(len(classes) for classes, *_ in results) >= MIN_CALIBRATION_COUNT:
            self._calibrate(*map(np.concatenate, zip(*results, strict=True)))
        self._scorers = self._make_scorers(training, ridge_factor)

    def _make_scorers(self, training: TrainingSet, ridge: float) -> list[ClassDistanceScorer]:
        kernels = build_kernels(training, KernelSetting("round", self._scales[1] ** 0.5))
        return [
            ClassDistanceScorer(training, k, covariance.scale(self._scales[0]), kernels[k])
            for k, covariance in enumerate(training.estimate_covariances(ridge))
        ]

    def _measure_fold(self, fold: Fold, setting: KernelSetting, ridge_factor: float) -> FloatArray:
        """Return each row's distances from its likeliest class and from its own: (n, 2, 3, 2)."""
        complete = ScaledSamples.from_values(fold.held_out.label_free_values, 0.0)
        logs = compute_log_densities(build_kernels(fold.training, setting), complete)
        targets = np.column_stack([logs.argmax(axis=1), fold.held_out.classes])
        distances = np.empty((len(targets), 2, 3, 2))
        for k, scorer in enumerate(self._make_scorers(fold.training, ridge_factor)):
            if len(rows := np.flatnonzero((targets == k).any(axis=1))):
                samples = fold.held_out.observed.take(rows)
                result = scorer.compute_distances(samples).swapaxes(0, 1)
                positions, columns = (targets[rows] == k).nonzero()
                distances[rows[positions], columns] = result[positions]
        return distances

    def _calibrate(
        self, classes: np.ndarray, groups: np.ndarray, weights: FloatArray, stacked: FloatArray
    ) -> None:
        likeliest, own = map(Distances._make, stacked.transpose(1, 2, 0, 3))
        # Rows with few values look typical too easily, so they count for less.
        weights = weights * (likeliest.counts[:, 0] ** 2 + 1e-9)
        for kind in range(2):
            rows = (likeliest.counts[:, kind] > 0) & (likeliest.squares[:, kind] > 0)
            if rows.sum() >= MIN_CALIBRATION_COUNT:
                distances = Distances._make(array[rows, kind] for array in likeliest)
                self._scales[kind], self._dispersions[kind] = _fit_scale(distances, weights[rows])
        pooled_scores, own_scores = (
            self._compute_scores(distances._replace(squares=distances.squares / self._scales))
            for distances in (likeliest, own)
        )
        highest = pooled_scores.max()
        tail = highest + np.geomspace(0.01, 1e4, 200)
        self._knots = np.unique(np.concatenate([pooled_scores, own_scores, tail]))
        count = len(weights)
        pooled = (1 + count * _compute_survival(self._knots, pooled_scores, weights)) / (1 + count)
        # Past the highest score a normal tail takes over, so that a small table can reject too.
        pooled *= np.exp(np.minimum(log_ndtr(-self._knots) - log_ndtr(-highest), 0))
        p_values = [
            _adjust_for_class(
                self._knots, pooled, own_scores[mask], weights[mask], len(np.unique(groups[mask]))
            )
            for mask in classes == np.arange(self._class_count)[:, None]
        ]
        self._log_p_values = np.log(np.maximum(p_values, MIN_P_VALUE))

    def _compute_scores(self, distances: Distances) -> FloatArray:
        mean, deviation = _compute_root_moments(distances, self._dispersions)
        scores = np.where(distances.counts > 0, (_compute_roots(distances) - mean) / deviation, -50)
        # This is the mean of the two kinds where they agree, and the higher where they do not.
        return np.logaddexp(*scores.T) - np.log(2)

    def _compute_p_values(self, k: int, distances: Distances) -> FloatArray:
        if len(self._knots):
            scores = self._compute_scores(distances)
            p_values = np.exp(np.interp(scores, self._knots, self._log_p_values[k], left=0))
            return np.where(distances.counts[:, 0] > 0, p_values, 1)
        # So few rows give no covariance and barely a scale: Student's t with 1 degree of freedom.
        return 2 * stdtr(1, -(_compute_roots(distances)[:, 1] ** 1.5))

    def compute_typicality(self, samples: ScaledSamples, log_densities: FloatArray) -> FloatArray:
        """Average the classes' p-values by their likelihoods, so that priors have no effect."""
        likelihoods = softmax(log_densities, axis=1)
        weights = np.maximum(likelihoods - MIN_CLASS_WEIGHT * likelihoods.max(axis=1)[:, None], 0)
        sums = np.zeros(len(weights))
        for k in np.flatnonzero(weights.any(axis=0)).tolist():
            rows = np.flatnonzero(weights[:, k])
            distances = self._scorers[k].compute_distances(samples.take(rows))
            sums[rows] += weights[rows, k] * self._compute_p_values(k, Distances(*distances))
        return np.clip(sums / weights.sum(axis=1), MIN_P_VALUE, 1)


def _compute_survival(knots: FloatArray, scores: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the weighted fraction of the scores above each knot."""
    order = scores.argsort()
    return np.interp(knots, scores[order], 1 - weights[order].cumsum() / weights.sum()).clip(0)


def _adjust_for_class(
    knots: FloatArray, pooled: FloatArray, scores: FloatArray, weights: FloatArray, count: int
) -> FloatArray:
    """Raise the pooled p-values to a class's own, where those are significantly higher."""
    if count < 2:
        return pooled
    scores = np.maximum(scores, -3)  # rows without values would inflate the spread
    mean = np.average(scores, weights=weights)
    variance = np.average((scores - mean) ** 2, weights=weights) * (count + 1) / (count - 1)
    parametric = stdtr(count - 1, (mean - knots) / np.sqrt(variance + 1e-12))
    empirical = _compute_survival(knots, scores, weights)
    own = (count * empirical + PARAMETRIC_COUNT * parametric) / (count + PARAMETRIC_COUNT)
    # The nonnegative garrote: an excess within one standard error is dropped, a large one is kept.
    excess = np.maximum(own - pooled, MIN_P_VALUE)
    adjusted = pooled + np.maximum(excess - pooled * (1 - pooled) / count / excess, 0)
    return np.maximum.accumulate(adjusted[::-1])[::-1]


def _compute_roots(distances: Distances) -> FloatArray:
    """Return the cube roots of the mean squares, which are nearly normal (Wilson-Hilferty)."""
    return np.cbrt(np.maximum(distances.squares, 0) / np.maximum(distances.counts, 1))


def _compute_root_moments(
    distances: Distances, dispersion: FloatArray
) -> tuple[FloatArray, FloatArray]:
    counts = np.maximum(distances.counts, 1)
    variance = (2 / counts + dispersion * (distances.intrinsic_counts / counts) ** 2) / 9
    return 1 - variance, np.sqrt(variance)


def _fit_scale(distances: Distances, weights: FloatArray) -> tuple[float, float]:
    """Return the scale and dispersion that give the scores a normal median and 95th percentile."""

    def compute_quantile(values: FloatArray, level: float) -> FloatArray:
        return np.quantile(values, level, axis=1, weights=weights, method="inverted_cdf")

    dispersions = np.append(0, np.geomspace(0.005, 3, 24))
    mean, deviation = _compute_root_moments(distances, dispersions[:, None])
    roots = _compute_roots(distances)
    root_scales = compute_quantile(roots / (mean + UPPER_SCORE * deviation), UPPER_QUANTILE)
    medians = compute_quantile((roots / root_scales[:, None] - mean) / deviation, 0.5)
    best = np.abs(medians).argmin()
    return root_scales[best] ** 3, dispersions[best]
