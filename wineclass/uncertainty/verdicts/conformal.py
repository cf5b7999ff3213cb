"""Conformal p-values: the rank of a sample's score among those of held-out training rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr

from wineclass.core.validation import FloatArray, IndexArray

# Fewer specimens give no usable spread: the 95% interval of an SD from 4 spans a factor of 6.6.
MIN_SPECIMENS = 5
# In a smaller class, the folds' smaller models make the test conservative already: with 25
# specimens, the correction for a row's own influence left 1.7% false rejections at 5%.
MIN_CORRECTED_SPECIMENS = 30
# The statistics of the class model itself. A later one compares classes, so rows that are
# mislabelled and not found fill its tail, and a correction for their own influence costs power.
OWN_STATISTICS = 3
# Real tables do not have the normal tail that a t distribution with more would claim.
MAX_DEGREES_OF_FREEDOM = 20
MIN_P_VALUE = 1e-300  # keeps logarithms and normal scores finite
MAX_P_VALUE = 0.999  # being unusually close to a class is no further evidence
MIN_SPREAD = 0.25  # of a normal score; a statistic that barely varies would otherwise dominate

type Moments = tuple[FloatArray, FloatArray]  # means and variances, by row and statistic


class Scores(NamedTuple):
    """Statistics that are about standard normal for a genuine sample, and high for a false one."""

    values: FloatArray  # (n_samples, n_statistics); -inf where a sample has no value to test
    # (n_samples,): how far a class's own mean and spread of the scores apply. It is 1 for an exact
    # and complete sample, and falls with its stated errors and missing values.
    class_fractions: FloatArray

    def select(self, count: int) -> Scores:
        """Return the first `count` statistics."""
        return self._replace(values=self.values[:, :count])

    def append(self, statistic: FloatArray) -> Scores:
        """Return the scores with one more statistic."""
        return self._replace(values=np.column_stack([self.values, statistic]))


def compute_survival(points: FloatArray, scores: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the probability that a new specimen scores above each point.

    The `weights` of the held-out `scores` sum to the number of specimens n. The i-th highest score
    has the conformal p-value i / (n + 1) (Vovk, Gammerman and Shafer 2005), which is interpolated.
    Past the highest score it falls as a Student t prediction does, so that a gross deviation is
    rejected however small n is.
    """
    order = np.argsort(scores)
    scores, weights, count = scores[order], weights[order], weights.sum()
    ranks = weights[::-1].cumsum()[::-1] + (1 - weights) / 2
    mean = np.average(scores, weights=weights)
    variance = np.average((scores - mean) ** 2, weights=weights) * (count + 1) / (count - 1)
    spread = max(np.sqrt(variance), MIN_SPREAD)
    ranked = np.interp(points, np.r_[scores[0] - spread, scores], np.r_[1, ranks / (count + 1)])
    degrees_of_freedom = min(count - 1, MAX_DEGREES_OF_FREEDOM)
    tails = stdtr(degrees_of_freedom, (mean - np.r_[scores[-1], points]) / spread)
    return ranked * np.minimum(tails[1:] / tails[0], 1)


def _raise_p_values(pooled: FloatArray, own: FloatArray, count: float) -> FloatArray:
    """Raise the pooled p-values toward those of a class of `count` specimens.

    This is the nonnegative garrote (Breiman 1995): an excess that is not significant at 5% is
    dropped, and a large one is kept.
    """
    excess = np.maximum(own - pooled, MIN_P_VALUE)
    squared_threshold = ndtri(0.95) ** 2 * pooled * (1 - pooled) / count
    raised = pooled + np.maximum(excess - squared_threshold / excess, 0)
    return np.maximum.accumulate(raised[::-1])[::-1]


class ConformalCalibrator:
    """Joins several statistics into one score, and turns it into a p-value for each class.

    Parameters
    ----------
    scores : Scores
        Of training rows, each from a class model that has not seen its specimen.
    classes, weights, is_control : ndarray of shape (n_rows,)
        Each row's class; its weight, which averages 1 per specimen; and whether it was measured
        with the new batch.
    class_count : int
        The number of classes, some of which may have no held-out row.
    statistic_weights : array-like of shape (n_statistics,), default=1
        The relative weight of each statistic in the joint score.
    pooled : bool, default=False
        Whether all classes are ranked together, and a class's p-values are only raised to its own
        where those are significantly higher. That is sharper against a new class beside a wide one.
    """

    def __init__(
        self,
        scores: Scores,
        classes: IndexArray,
        weights: FloatArray,
        is_control: NDArray[np.bool_],
        class_count: int,
        statistic_weights: ArrayLike = 1,
        pooled: bool = False,
    ) -> None:
        is_tested = np.isfinite(scores.values).all(axis=1)
        scores = Scores(scores.values[is_tested], scores.class_fractions[is_tested])
        classes, weights, is_control = classes[is_tested], weights[is_tested], is_control[is_tested]
        statistic_count = scores.values.shape[1]
        relative = np.broadcast_to(statistic_weights, statistic_count)
        self._log_weights = np.log(relative / relative.sum())
        self._centers = np.zeros((class_count, statistic_count))
        self._variances = np.ones((class_count, statistic_count))
        tail = np.geomspace(0.01, 1e3, 200)
        if weights.sum() < 2:  # nothing to rank by, so the first statistic stands as it is
            self._log_weights = np.where(np.arange(statistic_count), -np.inf, 0)
            self._knots = np.r_[-tail[::-1], tail]
            self._set_p_values(
                np.tile(stdtr(MAX_DEGREES_OF_FREEDOM, -self._knots), (class_count, 1))
            )
            return

        counts = np.bincount(classes, weights, class_count)
        moments = None if pooled else self._fit_moments(scores.values, classes, weights, counts)
        joint = np.logaddexp.reduce(self.standardize(classes, scores, moments), axis=1)
        self._knots = np.unique(np.r_[joint.min() - tail, joint, joint.max() + tail])
        # A class of a few specimens borrows the ranks of all classes.
        p_values = np.tile(compute_survival(self._knots, joint, weights), (class_count, 1))
        for k in np.flatnonzero(counts.round() >= MIN_SPECIMENS):
            own = compute_survival(self._knots, joint[classes == k], weights[classes == k])
            p_values[k] = _raise_p_values(p_values[k], own, counts[k]) if pooled else own
        if weights[is_control].sum().round() >= MIN_SPECIMENS:
            # The larger p-value is valid whether or not the new batch differs from the others.
            batch = compute_survival(self._knots, joint[is_control], weights[is_control])
            p_values = np.maximum(p_values, batch)
        self._set_p_values(p_values)

    def _fit_moments(
        self, values: FloatArray, classes: IndexArray, weights: FloatArray, counts: FloatArray
    ) -> Moments:
        """Set each class's mean and variance of each statistic, and return each row's without it.

        A new sample has no part in the moments, so an extreme held-out row must not widen its own.
        """
        memberships = (classes == np.arange(len(counts))[:, None]) * weights  # (n_classes, n_rows)
        counts = counts[:, None].round()
        self._centers = memberships @ values / np.maximum(counts, 1)
        squares = memberships @ (values - self._centers[classes]) ** 2
        freedom = np.maximum(counts - 1, 0)
        pooled = squares.sum(axis=0) / max(freedom.sum(), 1)
        variances = np.where(counts >= MIN_SPECIMENS, squares / np.maximum(freedom, 1), pooled)
        self._variances = np.maximum(variances, MIN_SPREAD**2)

        # Removing a row of weight w and residual e from n moves the mean by −w e / (n − w), and
        # lowers the sum of squares by w e² n / (n − w).
        sizes, row_weights = counts[classes], np.minimum(weights, 1)[:, None]
        residuals, remaining = values - self._centers[classes], np.maximum(sizes - row_weights, 2)
        centers = self._centers[classes] - row_weights * residuals / remaining
        row_squares = squares[classes] - row_weights * residuals**2 * sizes / remaining
        variances = np.maximum(row_squares / (remaining - 1), MIN_SPREAD**2)
        is_removed = (sizes >= MIN_CORRECTED_SPECIMENS) & (
            np.arange(values.shape[1]) < OWN_STATISTICS
        )
        return (
            np.where(is_removed, centers, self._centers[classes]),
            np.where(is_removed, variances, self._variances[classes]),
        )

    def _set_p_values(self, p_values: FloatArray) -> None:
        self._log_p_values = np.log(np.maximum(p_values, MIN_P_VALUE))  # (n_classes, n_knots)

    def standardize(
        self, classes: IndexArray | int, scores: Scores, moments: Moments | None = None
    ) -> FloatArray:
        """Return each statistic relative to its class's held-out rows, plus its log weight.

        The joint score is the log-sum-exp of a row: the mean of statistics that agree, and the
        highest of those that do not. `moments` replace those of the classes.
        """
        # Stated errors are Gaussian, so their part of a score needs no correction.
        fractions = scores.class_fractions[:, None]
        centers, variances = moments or (self._centers[classes], self._variances[classes])
        centers, variances = fractions * centers, 1 + fractions**2 * (variances - 1)
        return (scores.values - centers) / np.sqrt(variances) + self._log_weights

    def compute_p_values(self, k: int, scores: Scores) -> FloatArray:
        """Return the probability that a genuine sample of class `k` scores higher."""
        joint = np.logaddexp.reduce(self.standardize(k, scores), axis=1)
        return np.exp(np.interp(joint, self._knots, self._log_p_values[k]))

    def get_joint_scores(self, k: int, p_values: ArrayLike) -> FloatArray:
        """Return the joint scores at which class `k` has these p-values."""
        return np.interp(-np.log(p_values), -self._log_p_values[k], self._knots)
