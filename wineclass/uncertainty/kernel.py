"""One class's density: a Gaussian around each training row, widened by the sample's errors."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from wineclass.core.covariance import MAX_RANK, Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.formulas import (
    compute_log_sum,
    compute_log_tail,
    resample_systematically,
)
from wineclass.uncertainty.precision import Precision, iter_precisions
from wineclass.uncertainty.rows import ClassRows
from wineclass.uncertainty.samples import MAX_TEMPORARY_SIZE, Samples

MIN_COMPILED_TERMS = 5_000_000  # samples × training rows × features


def is_worth_compiling(n_samples: int, training_shape: tuple[int, ...]) -> bool:
    """Return whether the compiled loops repay loading Numba. On wide tables BLAS is as fast."""
    n_rows, n_features = training_shape
    return n_features <= MAX_RANK and n_samples * n_rows * n_features >= MIN_COMPILED_TERMS


class KernelTerms(NamedTuple):
    """One sample against each center of a class. The matrices are centers × features."""

    log_terms: FloatArray
    feature_terms: FloatArray  # the part of `log_terms` that each feature adds to the others
    means: FloatArray  # of the sample's true values, given the center
    variances: FloatArray


class GaussianKernel(NamedTuple):
    """Gaussians with one covariance, centered at `mean + offsets`."""

    mean: FloatArray
    offsets: FloatArray
    log_weights: FloatArray
    covariance: Covariance

    @classmethod
    def make_round(cls, rows: ClassRows, variance: float) -> Self:
        covariance = Covariance.from_variance(variance, len(rows.mean))
        # The values are standardized, so they need no centering and no copy.
        return cls(np.zeros_like(rows.mean), rows.values, np.log(rows.fractions), covariance)

    @classmethod
    def make_shaped(cls, rows: ClassRows, smoothing: float, covariance: Covariance) -> Self:
        """Shrink the rows toward their mean so that the class keeps its covariance."""
        retained = max(1 - smoothing**2, 0)
        covariance = covariance.scale(smoothing**2, retained * rows.imputation_variance)
        if not retained:
            return cls(rows.mean, np.zeros((1, len(rows.mean))), np.zeros(1), covariance)
        # In Fortran order, NumPy's loops run along the centers and not along few features.
        is_narrow = len(rows.mean) <= MAX_RANK
        offsets = np.subtract(rows.values, rows.mean, order="F" if is_narrow else "C")
        offsets *= retained**0.5
        return cls(rows.mean, offsets, np.log(rows.fractions), covariance)

    def thin_centers(self, max_count: int) -> Self:
        """Resample many centers in proportion to their weights, and merge the repeated ones."""
        if len(self.offsets) <= max_count:
            return self
        kept, fractions = resample_systematically(np.exp(self.log_weights), max_count)
        return self._replace(offsets=self.offsets[kept], log_weights=np.log(fractions))

    def iter_blocks(
        self, samples: Samples, use_compiled: bool = False
    ) -> Iterator[tuple[IndexArray, Samples, Precision]]:
        """Yield row indices, those samples minus the mean, and their precision."""
        samples = samples._replace(values=samples.values - self.mean)
        for indices, part in samples.iter_partitions():
            for rows, precision in iter_precisions(
                self.covariance, part.measured_variances, part.correlations, use_compiled
            ):
                block = part if len(rows) == len(indices) else part.take(rows)
                yield indices[rows], block, precision

    def compute_log_density(
        self, samples: Samples, use_compiled: bool = False
    ) -> tuple[FloatArray, IndexArray]:
        """Return the log density up to a constant, and the center that contributes most."""
        sums, nearest = np.empty(len(samples.values)), np.empty(len(samples.values), np.intp)
        for rows, block, precision in self.iter_blocks(samples, use_compiled):
            sums[rows], nearest[rows] = self._sum_terms(block, precision, use_compiled)
        return sums, nearest

    def _sum_terms(
        self, block: Samples, precision: Precision, use_compiled: bool
    ) -> tuple[FloatArray, IndexArray]:
        left = self._compute_sample_factors(block.values, precision)
        is_fused = use_compiled and block.limits is None and len(self.offsets) > 1
        step = MAX_TEMPORARY_SIZE // max(left.shape[1] if is_fused else max(left.shape), 250) + 1
        results = []
        for start in range(0, len(self.offsets), step):
            centers = slice(start, start + step)
            if is_fused:
                from wineclass.uncertainty.compiled import sum_product_terms

                right = self._compute_center_factors(centers, precision)
                sums, largest = sum_product_terms(left, np.ascontiguousarray(right))
            else:
                sums, largest = compute_log_sum(self._combine(left, block, precision, centers))
            results.append((sums, start + largest))
        if len(results) == 1:
            return results[0]
        sums, nearest = map(np.column_stack, zip(*results, strict=True))
        totals, chunks = compute_log_sum(sums)
        return totals, nearest[np.arange(len(totals)), chunks]

    def compute_log_terms(self, block: Samples, precision: Precision) -> FloatArray:
        """Return the log term of every center, for a block from `iter_blocks`."""
        left = self._compute_sample_factors(block.values, precision)
        return self._combine(left, block, precision, slice(None))

    # Expanded, -(y - m)' P (y - m) / 2 is a product of a sample's factors and a center's factors.
    # The kernel's own width bounds P, so the sum does not cancel however small the errors are.

    def _combine(
        self, left: FloatArray, block: Samples, precision: Precision, centers: slice
    ) -> FloatArray:
        logs = left @ self._compute_center_factors(centers, precision)
        for rows, _, terms in self._iter_limit_terms(block, precision, centers):
            logs[rows] += terms
        return logs

    def _compute_sample_factors(self, values: FloatArray, precision: Precision) -> FloatArray:
        products = precision.multiply(values)
        constant = -0.5 * (np.vecdot(products, values) + precision.log_determinant)
        factors = [products, constant[:, None], np.ones((len(values), 1))]
        if not precision.is_shared and self.offsets.any():
            factors.append(precision.get_coefficients())
        return np.ascontiguousarray(np.concatenate(factors, axis=1))

    def _compute_center_factors(self, centers: slice, precision: Precision) -> FloatArray:
        """Return shape (n_factors, n_centers)."""
        offsets, constant, expansion = self.offsets[centers], self.log_weights[centers], []
        if precision.is_shared:
            constant = constant - 0.5 * precision.compute_squared_norms(offsets)
        elif self.offsets.any():
            expansion = [precision.expand_centers(offsets.T)]
        factors = [offsets.T, np.ones((1, len(offsets))), constant[None], *expansion]
        return np.concatenate(factors)

    def _iter_limit_terms(
        self, block: Samples, precision: Precision, centers: slice
    ) -> Iterator[tuple[IndexArray, int, FloatArray]]:
        """Yield each limit's log probability, given the center and the measured values."""
        if block.limits is None:
            return
        offsets = self.offsets[centers]
        for feature in np.flatnonzero(block.limits.any(axis=0)).tolist():
            rows = np.flatnonzero(block.limits[:, feature])
            covariances = self.covariance.get_row(feature)
            slopes = precision.multiply(np.broadcast_to(covariances, block.values.shape))[rows]
            values = block.values[rows]
            residuals = values[:, feature] - (slopes * values).sum(axis=1)
            differences = residuals[:, None] + slopes @ offsets.T - offsets[:, feature]
            variances = covariances[feature] - slopes @ covariances + block.variances[rows, feature]
            sides = block.limits[rows, feature, None]
            yield rows, feature, compute_log_tail(differences, variances[:, None], sides)

    def decompose(self, sample: Samples) -> KernelTerms:
        """Return the terms of a single sample, by center and by feature."""
        [(_, sample, precision)] = self.iter_blocks(sample)
        differences, diagonal = sample.values - self.offsets, precision.diagonal
        products = precision.multiply(differences)
        squares = np.einsum("ij,ij->i", products, differences)
        logs = self.log_weights - 0.5 * (squares + precision.log_determinant)
        # The log density of each value given the others, whose variance is 1 / diagonal.
        feature_terms = products**2
        feature_terms *= -0.5 / diagonal
        feature_terms += 0.5 * np.log(diagonal)
        for _, feature, terms in self._iter_limit_terms(sample, precision, slice(None)):
            feature_terms[:, feature] = terms[0]
            logs += terms[0]
        means = precision.compute_posterior_means(self.covariance, differences)
        means += self.offsets
        means += self.mean
        variances = np.maximum(precision.compute_posterior_variances(self.covariance), 0)
        return KernelTerms(logs, feature_terms, means, np.broadcast_to(variances, means.shape))
