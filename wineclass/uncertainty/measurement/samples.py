"""Samples in the classifier's units: within-class standard deviations, long tails compressed."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wineclass.core.inputs import compute_correlations
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.levels import UNKNOWN_LEVEL

# A missing value is a value with this variance: its term is then equal for every training row.
MISSING_VARIANCE = 1e60
MAX_SCALED_VALUE = 1e50  # its square, times any precision, stays finite
MIN_ERROR_FRACTION = 0.01  # Wolf's floor of (s / 10)² under s² − σ²
MAX_TEMPORARY_SIZE = 500_000  # elements of a temporary array: 4 MB

# A tail is long if the standard deviation is this many times the estimate from the quartiles. The
# ratio is 1.2 for an exponential distribution, and 2.5 for a lognormal one with σ = 1.15.
LONG_TAIL_RATIO = 2.5
MIN_TAIL_LEVELS = 30  # distinct values; with fewer, the 5% quantile is about the extreme value
# The number of errors over which the slope of asinh is averaged. Noise exceeds 2 too often: with
# errors of 7 class SDs in 20 features, 30% of genuine claims were then rejected, and 5% with 3.
SLOPE_SPAN = 3
NORMAL_IQR = 1.349  # the interquartile range of a standard normal distribution
# Ranges below these fractions of the magnitude are rounding errors: a long sum in float64, or four
# steps of float32, which can give few distinct values only.
DOUBLE_ROUNDING_RANGE, SINGLE_ROUNDING_RANGE, MAX_SINGLE_ROUNDING_LEVELS = 1e-12, 5e-7, 8
REWEIGHTING_COUNT = 4  # fixed-point steps for a scale that also sets the cells' weights


class ScaledSamples(NamedTuple):
    """Rows to classify, from `WithinClassScaler`. A missing value is 0, with `MISSING_VARIANCE`."""

    values: FloatArray  # (n_samples, n_features)
    variances: FloatArray  # the squared errors, of the same shape
    limits: FloatArray | None = None  # −1, 0 or 1, of the same shape; None if all are 0
    correlations: FloatArray | None = None  # (n_samples, n_features, n_features), zero diagonal
    levels: IndexArray | None = None  # (n_samples, n_columns), from `LevelEncoder`

    @classmethod
    def from_values(
        cls,
        values: FloatArray,
        variances: FloatArray | float,
        limits: FloatArray | None = None,
        correlations: FloatArray | None = None,
    ) -> Self:
        """Build samples from values in which NaN is missing."""
        is_missing = np.isnan(values) | (variances >= MISSING_VARIANCE)
        if is_missing.any():
            values = np.where(is_missing, 0, values)
            variances = np.where(is_missing, MISSING_VARIANCE, variances)
            limits = None if limits is None else np.where(is_missing, 0, limits)
        variances = np.broadcast_to(variances, values.shape)
        return cls(values, variances, _drop_if_zero(limits), _drop_if_zero(correlations))

    @property
    def is_present(self) -> NDArray[np.bool_]:
        """Whether each cell has a value or a limit."""
        return self.variances < MISSING_VARIANCE

    @property
    def measured_variances(self) -> FloatArray:
        """The variances, with limits counted as missing."""
        if self.limits is None:
            return self.variances
        return np.where(self.limits, MISSING_VARIANCE, self.variances)

    def take(self, rows: slice | NDArray) -> ScaledSamples:
        """Return the selected samples."""
        limits = None if self.limits is None else _drop_if_zero(self.limits[rows])
        correlations = None if self.correlations is None else _drop_if_zero(self.correlations[rows])
        variances = take_rows(self.variances, rows)
        levels = None if self.levels is None else self.levels[rows]
        return ScaledSamples(self.values[rows], variances, limits, correlations, levels)

    def remove_values(self, is_removed: NDArray[np.bool_]) -> ScaledSamples:
        """Return the samples with the marked cells missing."""
        values = np.where(is_removed, np.nan, self.values)
        reduced = self.from_values(values, self.variances, self.limits, self.correlations)
        return reduced._replace(levels=self.levels)

    def remove_levels(self, is_removed: NDArray[np.bool_]) -> ScaledSamples:
        """Return the samples, which have levels, with the marked ones unknown."""
        assert self.levels is not None
        return self._replace(levels=np.where(is_removed, UNKNOWN_LEVEL, self.levels))

    def subtract_noise(self, noise_variances: FloatArray) -> ScaledSamples:
        """Reduce the errors by the noise that the training rows already contain."""
        if not noise_variances.any():
            return self
        return self._replace(variances=compute_excess_variance(self.variances, noise_variances))

    def iter_partitions(self) -> Iterator[tuple[IndexArray, ScaledSamples]]:
        """Yield row indices and their samples, split by having limits and correlated errors.

        Both need slower formulas, which the other samples then avoid.
        """
        kinds = np.zeros(len(self.values), int)
        if self.limits is None and self.correlations is None:
            yield np.arange(len(kinds)), self
            return
        if self.limits is not None:
            kinds += self.limits.any(axis=1)
        if self.correlations is not None:
            kinds += 2 * self.correlations.any(axis=(1, 2))
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            yield rows, self.take(rows)


def compute_excess_variance(variances: FloatArray, noise_variances: FloatArray) -> FloatArray:
    """Return max(s² − σ², s² / 100): training noise σ has already widened the class."""
    return np.maximum(variances - noise_variances, MIN_ERROR_FRACTION * variances)


def take_rows(table: NDArray, rows: slice | NDArray) -> NDArray:
    """Return `table[rows]`, without expanding a table that is broadcast along its rows."""
    if table.strides[0] or not len(table):
        return table[rows]
    row_count = len(table[rows, 0])
    return np.broadcast_to(table[0], (row_count, table.shape[1]))


def iter_chunks(indices: IndexArray, chunk_size: int) -> Iterator[IndexArray]:
    """Yield consecutive parts of `indices`, each with at least one element."""
    chunk_size = max(chunk_size, 1)
    return (indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size))


def _drop_if_zero(array: FloatArray | None) -> FloatArray | None:
    return array if array is not None and array.any() else None


class WithinClassScaler:
    """Maps x to z = (g((x − origin) / unit) − center) / scale, where g is asinh or the identity.

    The scale is the pooled within-class standard deviation. Each attribute has shape (n_features,).

    Attributes
    ----------
    is_constant, is_empty
        Whether a feature has at most one measured value, or no value at all.
    has_unstated_limit
        Whether a feature was never detected, and its detection limit is given as 0.
    noise_variances
        The median squared error σ² of the training cells, in scaled units.
    resolution_variances
        The variance of rounding to the smallest step between values, in scaled units.
    separation
        The between-class sum of squares over the within-class variance.
    """

    def __init__(
        self, table: Measurements, classes: IndexArray, weights: FloatArray, compress_tails: bool
    ) -> None:
        X, errors = table.X.to_numpy(), table.errors
        is_measured = ~np.isnan(X) if table.limits is None else ~np.isnan(X) & (table.limits == 0)
        column_errors = np.zeros(X.shape[1]) if errors is None else errors.T
        mappings = [
            _choose_mapping(column, error, measured.any(), compress_tails)
            for column, error, measured in zip(X.T, column_errors, is_measured.T, strict=True)
        ]
        self._origin, self._unit, resolution, is_compressed = np.array(mappings).T
        self._is_compressed = is_compressed > 0
        self.is_constant, self.is_empty = resolution == 0, np.isnan(X).all(axis=0)
        is_undetected = ~self.is_empty & ~is_measured.any(axis=0)
        self.has_unstated_limit = is_undetected & (self._origin == 0)
        rounding = resolution**2 / 12  # the variance of a uniform distribution over one step

        values = np.nan_to_num(self._map_values(X), copy=False)
        values[:, self.is_constant] = 0
        cell_weights = weights[:, None] * is_measured
        variance = self._fit_moments(values, classes, cell_weights, rounding)
        noise = np.zeros(X.shape[1])
        if errors is not None:
            error_variances = self._map_errors(X, errors) ** 2
            is_finite = error_variances < MISSING_VARIANCE**0.5  # larger ones mean missing
            noise = _compute_medians(error_variances, cell_weights * is_finite)
            excess = np.maximum(error_variances - noise, 0)
            for _ in range(REWEIGHTING_COUNT):
                # Inverse-variance weights, v / (v + excess), which are 1 for a typical cell.
                reweighted = cell_weights / (1 + excess / variance)
                variance = self._fit_moments(values, classes, reweighted, rounding)
        self._scale = np.sqrt(variance)
        self.noise_variances = noise / variance
        self.resolution_variances = rounding / variance

    def transform(self, samples: Measurements) -> ScaledSamples:
        """Return the samples in scaled units."""
        X = samples.X.to_numpy()
        values = (self._map_values(X) - self._center) / self._scale
        values[:, self.is_empty] = np.nan
        variances: FloatArray | float = 0.0
        if samples.errors is not None:
            variances = (self._map_errors(X, samples.errors) / self._scale) ** 2
        correlations = compute_correlations(samples.error_covariances)
        return ScaledSamples.from_values(values, variances, samples.limits, correlations)

    def _fit_moments(
        self, values: FloatArray, classes: IndexArray, weights: FloatArray, floor: FloatArray
    ) -> FloatArray:
        """Set the center and the separation, and return the within-class variance."""
        self._center, total, weight = compute_moments(values, weights)
        _, class_variances, class_weights = compute_class_moments(values, classes, weights)
        within = (class_variances * class_weights).sum(axis=0) / np.where(weight > 0, weight, 1)
        # A feature that is constant within each class is scaled by its total variance.
        variance = np.maximum(np.where(within > 1e-20 * total, within, total), floor)
        variance = np.where(variance > 0, variance, 1)
        self.separation = weight * (total - within) / variance
        return variance

    def _rescale(self, X: FloatArray) -> FloatArray:
        return np.clip((X - self._origin) / self._unit, -MAX_SCALED_VALUE, MAX_SCALED_VALUE)

    def _map_values(self, X: FloatArray) -> FloatArray:
        values = self._rescale(X)
        values[:, self._is_compressed] = np.arcsinh(values[:, self._is_compressed])
        return values

    def _map_errors(self, X: FloatArray, errors: FloatArray) -> FloatArray:
        """Return the errors of `_map_values`, with 0 where none is stated."""
        errors = np.minimum(np.fmax(errors / self._unit, 0), MISSING_VARIANCE)
        if (is_compressed := self._is_compressed).any():
            # The error is scaled by the mean slope of asinh toward the origin, where it is steeper.
            # It is continued linearly past the origin, so that a huge error stays huge.
            outer = np.abs(self._rescale(X)[:, is_compressed])
            inner = outer - SLOPE_SPAN * errors[:, is_compressed]
            change = np.arcsinh(outer) - np.where(inner > 0, np.arcsinh(inner), inner)
            errors[:, is_compressed] = np.fmax(change / SLOPE_SPAN, 0)
        return errors


def _choose_mapping(
    column: FloatArray, errors: FloatArray | float, has_measurements: bool, compress_tails: bool
) -> tuple[float, float, float, bool]:
    """Return a feature's origin, unit, resolution (0 if constant), and whether to apply asinh."""
    levels = np.unique(column[~np.isnan(column)])
    if not len(levels):
        return 0.0, 1.0, 0.0, False
    # Dividing by the range first keeps the squares of very small or large units finite.
    minimum, extent, magnitude = levels[0], levels[-1] - levels[0], abs(levels[-1])
    has_few_levels = len(levels) <= MAX_SINGLE_ROUNDING_LEVELS
    tolerance = SINGLE_ROUNDING_RANGE if has_few_levels else DOUBLE_ROUNDING_RANGE
    if extent <= tolerance * magnitude or not has_measurements:
        return levels[-1], magnitude or 1.0, 0.0, False
    resolution = np.diff(levels).min() / extent
    if np.any(errors):
        # A value that lies within four large errors of the median does not make a tail.
        lower, median, upper = np.quantile(levels, [0.25, 0.5, 0.75])
        is_imprecise = errors > np.maximum(upper - lower, np.abs(column - median) / 4)
        levels = np.unique(column[~np.isnan(column) & ~is_imprecise])
    if compress_tails and len(levels) >= MIN_TAIL_LEVELS:
        percentiles = np.array([5, 25, 50, 75, 95])
        low, lower, median, upper, high = levels[percentiles * len(levels) // 100]
        deviation = ((levels[1:-1] - minimum) / extent).std()  # one outlier is no tail
        if deviation > LONG_TAIL_RATIO * (upper - lower) / extent / NORMAL_IQR:
            # asinh is linear from the short end to its quartile, and logarithmic beyond.
            origin, quartile = (low, lower) if high - median > median - low else (high, upper)
            return origin, abs(quartile - origin), resolution, True
    return minimum, extent, resolution, False


def compute_moments(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each feature's mean, variance and total weight, for one weight per cell."""
    total = weights.sum(axis=0)
    divisor = np.where(total > 0, total, 1)
    mean = np.einsum("ij,ij->j", weights, values) / divisor
    variance = np.einsum("ij,ij->j", weights, (values - mean) ** 2) / divisor
    return np.array([mean, variance, total])


def compute_class_moments(
    values: FloatArray, classes: IndexArray, weights: FloatArray
) -> FloatArray:
    """Return `compute_moments` by class, with shape (3, n_classes, n_features)."""
    masks = (classes == k for k in range(classes.max() + 1))
    return np.stack([compute_moments(values[mask], weights[mask]) for mask in masks], axis=1)


def _compute_medians(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each column's weighted median, or 0 if its weights are 0."""
    medians, columns = np.zeros(values.shape[1]), weights.any(axis=0)
    if columns.any():
        medians[columns] = np.quantile(
            values[:, columns], 0.5, axis=0, weights=weights[:, columns], method="inverted_cdf"
        )
    return medians
