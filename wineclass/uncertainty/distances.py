"""A sample's distances from a class: from its mean, and from its nearest training row."""

from typing import NamedTuple

import numpy as np

from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray
from wineclass.uncertainty.censoring import censor_samples
from wineclass.uncertainty.kernel import GaussianKernel
from wineclass.uncertainty.precision import iter_precisions
from wineclass.uncertainty.rows import ClassRows
from wineclass.uncertainty.samples import MISSING_VARIANCE, Samples

# A value whose variance is this many times the class's would only dilute the other values.
MAX_VARIANCE_RATIO = 100


class Distances(NamedTuple):
    """Arrays whose last axis is the kind of distance: from the mean, and from the nearest row."""

    squares: FloatArray
    counts: FloatArray  # of the values used
    intrinsic_counts: FloatArray  # the part of `counts` that varies with the class, not the errors


class ClassDistanceScorer:
    """Measures samples against one class. `scales` multiply the variances of the two kinds."""

    def __init__(
        self,
        rows: ClassRows,
        hot_deck_rows: ClassRows,
        covariance: Covariance,
        class_limits: FloatArray,
        scales: FloatArray,
    ) -> None:
        self._class_limits = class_limits
        self._mean, self._values, self._is_unknown = rows.mean, rows.values, rows.is_unknown
        self._covariance = covariance.scale(scales[0])
        self._kernel = GaussianKernel.make_round(hot_deck_rows, scales[1])

    def compute_distances(self, samples: Samples, use_compiled: bool = False) -> FloatArray:
        """Return the fields of `Distances`, stacked to shape (3, n_samples, 2)."""
        samples = censor_samples(samples, self._class_limits)
        nearest = self._kernel.compute_log_density(samples, use_compiled)[1]
        # An imputed value is no evidence of how near the row is.
        variances = np.where(self._is_unknown[nearest], MISSING_VARIANCE, samples.variances)
        comparable, rows = samples._replace(variances=variances), self._values[nearest]
        from_mean = _compute_distance(samples, self._mean, self._covariance, use_compiled)
        from_row = _compute_distance(comparable, rows, self._kernel.covariance, use_compiled)
        return np.dstack([from_mean, from_row])


def _compute_distance(
    samples: Samples, centers: FloatArray, covariance: Covariance, use_compiled: bool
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
    precisions = iter_precisions(covariance, variances, samples.correlations, use_compiled)
    for rows, precision in precisions:
        result[0, rows] = precision.compute_squared_norms(measured[rows])
        result[2, rows] = precision.compute_trace(covariance, variances[rows])
    if samples.limits is not None:
        # A limit counts only if the center violates it.
        is_violated = is_useful & (samples.limits * differences > 0)
        totals = widths + samples.variances
        terms = np.array([differences**2, totals, np.broadcast_to(widths, totals.shape)]) / totals
        result += (terms * is_violated).sum(axis=2)
    return result
