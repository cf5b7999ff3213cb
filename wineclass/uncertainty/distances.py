"""A sample's distances from a class: from its mean, and from its nearest training row."""

from typing import NamedTuple

import numpy as np

from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray
from wineclass.uncertainty.mixture import GaussianKernel
from wineclass.uncertainty.precision import iter_precisions
from wineclass.uncertainty.samples import MISSING_VARIANCE, ScaledSamples
from wineclass.uncertainty.training import TrainingSet

# A value whose variance is this many times the class's would only dilute the other values.
MAX_VARIANCE_RATIO = 100


class Distances(NamedTuple):
    """Arrays whose last axis is the kind of distance: from the mean, and from the nearest row."""

    squares: FloatArray
    counts: FloatArray  # of the values used
    intrinsic_counts: FloatArray  # the part of `counts` that varies with the class, not the errors


class ClassDistanceScorer:
    """Measures samples against one class."""

    def __init__(
        self, training: TrainingSet, k: int, covariance: Covariance, kernel: GaussianKernel
    ) -> None:
        self._training, self._k, self._covariance, self._kernel = training, k, covariance, kernel

    def compute_distances(self, samples: ScaledSamples) -> FloatArray:
        """Return the fields of `Distances`, stacked to shape (3, n_samples, 2)."""
        samples = self._training.censoring.censor(samples, self._k)
        nearest = self._kernel.compute_log_density(samples)[1]
        nearest += self._training.class_slices[self._k].start
        mean = self._training.scatter.means[self._k]
        # An imputed value is no evidence of how near the row is.
        variances = np.where(
            self._training.is_unknown[nearest], MISSING_VARIANCE, samples.variances
        )
        comparable, rows = samples._replace(variances=variances), self._training.values[nearest]
        from_mean = _compute_distance(samples, mean, self._covariance)
        from_row = _compute_distance(comparable, rows, self._kernel.covariance)
        return np.dstack([from_mean, from_row])


def _compute_distance(
    samples: ScaledSamples, centers: FloatArray, covariance: Covariance
) -> FloatArray:
    differences, widths = samples.values - centers, covariance.variances
    is_useful = samples.variances < MAX_VARIANCE_RATIO * np.maximum(widths, 1)
    if samples.correlations is not None:  # a combination of imprecise values may be precise
        is_useful |= samples.correlations.any(axis=2) & (samples.variances < MISSING_VARIANCE)
    is_measured = is_useful if samples.limits is None else is_useful & (samples.limits == 0)
    variances = np.where(is_measured, samples.variances, MISSING_VARIANCE)
    measured = differences * is_measured
    result = np.empty((3, len(differences)))
    result[1] = is_measured.sum(axis=1)
    precisions = iter_precisions(covariance, variances, samples.correlations)
    for rows, precision in precisions:
        result[0, rows] = precision.compute_squared_norms(measured[rows])
        result[2, rows] = precision.compute_trace()
    if samples.limits is not None:
        # A limit counts only if the center violates it.
        is_violated = is_useful & (samples.limits * differences > 0)
        totals = widths + samples.variances
        terms = np.array([differences**2, totals, np.broadcast_to(widths, totals.shape)]) / totals
        result += (terms * is_violated).sum(axis=2)
    return result
