"""The kernel mixture. A class's density is Σ_i w_i N(y; m_i, B + S), over its training rows i.

y is the sample, S its error covariance, m_i a center and B the kernel's own covariance. Logarithms
of densities omit the constant that all classes share.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import log_ndtr, log_softmax

from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.precision import Precision, iter_precisions
from wineclass.uncertainty.measurement.samples import MAX_TEMPORARY_SIZE, ScaledSamples
from wineclass.uncertainty.training.rows import TrainingSet

MAX_CACHED_TERMS = 65_536  # 512 kB, which stays in the processor's cache between passes
# From this many terms on, a sum takes its exponentials in single precision, which NumPy vectorizes.
# That halves the time of a large table, and changes a density by about 1e-7 of itself at most.
MIN_SINGLE_PRECISION_TERMS = 256
MIN_EXPONENT = -80.0  # smaller terms would be subnormal in single precision, which is slow
MIN_PARALLEL_TERMS = 5_000_000  # samples × rows × features; less work mostly waits for the GIL
# Added to the mixture's probabilities where a loss is minimized, so that one mislabelled row cannot
# decide a setting. It is a tenth of the floor with which docs/uncertainty.md scores the results.
MIXTURE_FLOOR = 1e-4


class KernelSetting(NamedTuple):
    """The hyperparameters of the mixture."""

    shape: str
    smoothing: float  # h
    ridge_factor: float = 1.0  # see `ClassScatter.shrink`
    level_weight: float = 1.0  # the exponent of the levels' likelihood ratios


class KernelTerms(NamedTuple):
    """One sample against each center of a class. The matrices are (n_centers, n_features)."""

    log_terms: FloatArray  # (n_centers,)
    feature_terms: FloatArray  # the part of `log_terms` that each feature adds to the others
    means: FloatArray  # of the sample's true values, given the center
    variances: FloatArray


class Kernel(Protocol):
    """The density of one class."""

    def compute_log_density(self, samples: ScaledSamples) -> tuple[FloatArray, IndexArray]:
        """Return each sample's log density, and the center that contributes most."""

    def decompose(self, sample: ScaledSamples) -> KernelTerms:
        """Return the terms of a single sample, by center and by feature."""


class GaussianKernel(NamedTuple):
    """Gaussians with one covariance B, centered at `mean + offsets`."""

    mean: FloatArray  # (n_features,)
    offsets: FloatArray  # (n_centers, n_features)
    log_weights: FloatArray  # (n_centers,)
    covariance: Covariance

    def subsample_centers(self, max_count: int) -> Self:
        """Resample many centers in proportion to their weights, and merge the repeated ones."""
        if len(self.offsets) <= max_count:
            return self
        kept, fractions = resample_systematically(np.exp(self.log_weights), max_count)
        return self._replace(offsets=self.offsets[kept], log_weights=np.log(fractions))

    def iter_blocks(
        self, samples: ScaledSamples
    ) -> Iterator[tuple[IndexArray, ScaledSamples, Precision]]:
        """Yield row indices, those samples minus the mean, and their P = (B + S)⁻¹."""
        samples = samples._replace(values=samples.values - self.mean)
        for indices, part in samples.iter_partitions():
            variances = part.measured_variances
            for rows, precision in iter_precisions(self.covariance, variances, part.correlations):
                block = part if len(rows) == len(indices) else part.take(rows)
                yield indices[rows], block, precision

    # A log term is log w − ½ log |B + S| − ½ (y − m)' P (y − m). Expanded, that is
    #     −½ (log |B + S| + y' P y)  +  (P y)' m + log w − ½ m' P m,
    # and the second part is one matrix product for all samples and centers. The kernel's own width
    # bounds P, so the parts do not cancel however small the errors are.

    def compute_log_density(self, samples: ScaledSamples) -> tuple[FloatArray, IndexArray]:
        """Return each sample's log density, and the center that contributes most."""
        densities, nearest = np.empty(len(samples.values)), np.empty(len(samples.values), np.intp)
        for rows, block, precision in self.iter_blocks(samples):
            products = precision.multiply(block.values)  # P y
            shared_part = -0.5 * (precision.log_determinant + np.vecdot(products, block.values))
            sums, nearest[rows] = self._sum_terms(block, precision, products)
            densities[rows] = shared_part + sums
        return densities, nearest

    def _sum_terms(
        self, block: ScaledSamples, precision: Precision, products: FloatArray
    ) -> tuple[FloatArray, IndexArray]:
        """Return `compute_log_sum` of the second parts, without holding them all."""
        left = self._compute_sample_factors(products, precision)
        n_rows, n_factors = left.shape
        # The terms of limits are computed for all rows at once, so they take fewer centers.
        width = max(n_factors, 128 if block.limits is None else n_rows)
        center_step = MAX_TEMPORARY_SIZE // width + 1
        starts = range(0, len(self.offsets), center_step)
        sums, largest = np.empty((n_rows, len(starts))), np.empty((n_rows, len(starts)), np.intp)
        for chunk, start in enumerate(starts):
            centers = slice(start, start + center_step)
            right = self._compute_center_factors(centers, precision)
            row_step = MAX_CACHED_TERMS // right.shape[1] + 1 if block.limits is None else n_rows
            for first_row in range(0, n_rows, row_step):
                rows = slice(first_row, first_row + row_step)
                logs = left[rows] @ right
                for censored, _, terms in self._iter_limit_terms(block, precision, centers):
                    logs[censored] += terms
                sums[rows, chunk], largest[rows, chunk] = compute_log_sum(logs)
        if len(starts) == 1:
            return sums[:, 0], largest[:, 0]
        totals, chunks = compute_log_sum(sums)
        return totals, chunks * center_step + largest[np.arange(n_rows), chunks]

    def _compute_sample_factors(self, products: FloatArray, precision: Precision) -> FloatArray:
        """Return the left matrix, of shape (n_samples, n_factors), from the products P y."""
        factors = [products, np.ones((len(products), 1))]
        if not precision.is_shared and self.offsets.any():
            factors.append(-0.5 * precision.get_coefficients())
        return np.hstack(factors)

    def _compute_center_factors(self, centers: slice, precision: Precision) -> FloatArray:
        """Return the right matrix, of shape (n_factors, n_centers)."""
        offsets, log_weights = self.offsets[centers], self.log_weights[centers]
        if precision.is_shared:
            constants = log_weights - 0.5 * precision.compute_squared_norms(offsets)
            return np.vstack([offsets.T, constants])
        if self.offsets.any():
            return np.vstack([offsets.T, log_weights, precision.expand_centers(offsets.T)])
        return np.vstack([offsets.T, log_weights])  # a single Gaussian, for which m is 0

    def _iter_limit_terms(
        self, block: ScaledSamples, precision: Precision, centers: slice
    ) -> Iterator[tuple[IndexArray, int, FloatArray]]:
        """Yield rows with a limit, its feature, and its log probability for each center.

        Given the measured values, feature j is normal with mean m_j + β' (y − m) and variance
        B_jj − β' B_j + s_j², where β = P B_j.
        """
        if block.limits is None:
            return
        offsets = self.offsets[centers]
        for feature in np.flatnonzero(block.limits.any(axis=0)).tolist():
            rows = np.flatnonzero(block.limits[:, feature])
            covariances = self.covariance.get_row(feature)  # B_j
            slopes = precision.multiply(np.broadcast_to(covariances, block.values.shape))[rows]
            values = block.values[rows]
            means = offsets[:, feature] + np.vecdot(slopes, values)[:, None] - slopes @ offsets.T
            variances = covariances[feature] - slopes @ covariances + block.variances[rows, feature]
            differences = values[:, feature, None] - means  # (n_rows, n_centers)
            sides = block.limits[rows, feature, None]
            yield rows, feature, compute_log_tail(differences, variances[:, None], sides)

    def decompose(self, sample: ScaledSamples) -> KernelTerms:
        """Return the terms of a single sample, by center and by feature."""
        [(_, sample, precision)] = self.iter_blocks(sample)
        differences, diagonal = sample.values - self.offsets, precision.diagonal
        products = precision.multiply(differences)  # P (y − m)
        squares = np.einsum("ij,ij->i", products, differences)
        logs = self.log_weights - 0.5 * (precision.log_determinant + squares)
        # Given the other values, value j has variance 1 / P_jj and residual (P (y − m))_j / P_jj.
        feature_terms = 0.5 * np.log(diagonal) - products**2 * (0.5 / diagonal)
        for _, feature, terms in self._iter_limit_terms(sample, precision, slice(None)):
            feature_terms[:, feature] = terms[0]
            logs += terms[0]
        means = self.mean + self.offsets + precision.compute_posterior_means(differences)
        variances = np.maximum(precision.compute_posterior_variances(), 0)
        return KernelTerms(logs, feature_terms, means, np.broadcast_to(variances, means.shape))


def build_kernels(training: TrainingSet, setting: KernelSetting) -> list[GaussianKernel]:
    """Return each class's kernel."""
    shape, smoothing, ridge_factor, _ = setting
    n_features = training.values.shape[1]
    kernels = []
    if shape == "round":  # B = h² I, around the rows themselves
        covariance = Covariance.from_variance(smoothing**2, n_features)
        origin, filled = np.zeros(n_features), training.hot_deck
        for rows in training.class_slices:
            log_weights = np.log(filled.row_fractions[rows])
            kernels.append(GaussianKernel(origin, filled.values[rows], log_weights, covariance))
        return kernels
    # B = h² Σ, around rows that are shrunk by √(1 − h²), so that the class keeps its covariance Σ.
    retained = max(1 - smoothing**2, 0)
    covariances = training.estimate_covariances(ridge_factor, pooled=shape == "pooled")
    for k, rows in enumerate(training.class_slices):
        mean, fractions = training.scatter.means[k], training.row_fractions[rows]
        # Imputed centers lack the variance of their cells, so the kernel supplies it.
        lacking = retained * (fractions @ training.imputation_variances[rows])
        if retained:
            offsets, log_weights = retained**0.5 * (training.values[rows] - mean), np.log(fractions)
        else:  # all centers coincide
            offsets, log_weights = np.zeros((1, n_features)), np.zeros(1)
        covariance = covariances[k].scale(smoothing**2, lacking)
        kernels.append(GaussianKernel(mean, offsets, log_weights, covariance))
    return kernels


def should_use_threads(n_samples: int, training: TrainingSet) -> bool:
    """Return whether the sums for this many samples take long enough to share between threads."""
    return n_samples * training.values.size >= MIN_PARALLEL_TERMS


class Mixture(NamedTuple):
    """Each class's kernel, times a likelihood ratio for each level, as in naive Bayes."""

    kernels: Sequence[Kernel]
    training: TrainingSet
    level_weight: float  # below 1 where the levels repeat each other or the values

    def compute_log_likelihoods(self, samples: ScaledSamples) -> FloatArray:
        """Return shape (n_samples, n_classes), normalized over the classes.

        Otherwise a log prior that is added to them would be lost in rounding when errors are tiny.
        """
        densities = [kernel.compute_log_density(samples)[0] for kernel in self.kernels]
        logs = log_softmax(np.column_stack(densities), axis=1)
        if samples.levels is None:
            return logs
        evidence = self.training.level_frequencies.compute_evidence(samples.levels)
        return log_softmax(logs + self.level_weight * evidence, axis=1)


def compute_log_posterior(log_likelihoods: FloatArray, priors: FloatArray) -> FloatArray:
    """Apply Bayes' rule. A prior may be 0."""
    with np.errstate(divide="ignore"):
        return log_softmax(log_likelihoods + np.log(priors), axis=1)


def compute_log_tail(difference: FloatArray, variance: FloatArray, side: FloatArray) -> FloatArray:
    """Return the log probability beyond a limit, where `difference` is the limit minus the mean."""
    return log_ndtr(-side * difference / np.sqrt(variance))


def compute_log_sum(logs: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return each row's log Σ exp, and the index of its largest term. Overwrites `logs`."""
    largest = logs.argmax(axis=1)
    maxima = logs[np.arange(len(logs)), largest]
    terms = (
        np.empty(logs.shape, np.float32) if logs.shape[1] >= MIN_SINGLE_PRECISION_TERMS else logs
    )
    with np.errstate(over="ignore"):  # −∞ is clipped like any other negligible term
        np.subtract(logs, maxima[:, None], out=terms)
    np.exp(terms.clip(MIN_EXPONENT, 0, out=terms), out=terms)
    return maxima + np.log(terms.sum(axis=1), dtype=float), largest


def resample_systematically(fractions: FloatArray, count: int) -> tuple[IndexArray, FloatArray]:
    """Return the distinct indices at even steps of the cumulative fractions, and their weights."""
    steps = (np.arange(count) + 0.4321) / count  # an offset that makes ties with a sum unlikely
    indices, counts = np.unique(np.searchsorted(fractions.cumsum(), steps), return_counts=True)
    return indices, counts / count
