"""Wolf's plain formula, Σ_i w_i Π_j N(y_j; x_ij, s_j²), in which the errors are the only width."""

import numpy as np

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.samples import (
    MAX_TEMPORARY_SIZE,
    MIN_ERROR_FRACTION,
    MISSING_VARIANCE,
    ScaledSamples,
    compute_excess_variance,
    iter_chunks,
)
from wineclass.uncertainty.mixture.kernels import (
    MAX_CACHED_TERMS,
    GaussianKernel,
    KernelSetting,
    KernelTerms,
    build_kernels,
    compute_log_sum,
    compute_log_tail,
)
from wineclass.uncertainty.training.rows import TrainingSet

MIN_VARIANCE = 1 / MISSING_VARIANCE  # keeps a precision finite
# Samples × rows × features from which the compiled loops are used. They are over ten times as fast
# as NumPy, which needs tens of milliseconds for this many terms.
MIN_COMPILED_TERMS = 2_000_000


class PlainKernel:
    """One class's sum, from explicit differences: an expanded square cancels at tiny errors."""

    def __init__(self, gaussians: GaussianKernel, noise: FloatArray) -> None:
        self._gaussians = gaussians  # serves samples with correlated errors
        self._centers, self._log_weights = gaussians.offsets, gaussians.log_weights
        self._noise = noise if noise.any() else None  # σ², of shape (n_centers, n_features)
        self._mean_noise = np.exp(self._log_weights) @ noise

    def compute_log_density(self, samples: ScaledSamples) -> tuple[FloatArray, IndexArray]:
        """Return each sample's log density, and the row that contributes most."""
        sums, nearest = np.empty(len(samples.values)), np.empty(len(samples.values), np.intp)
        for rows, part in samples.iter_partitions():
            if part.correlations is not None:
                part = part.subtract_noise(self._mean_noise)
                sums[rows], nearest[rows] = self._gaussians.compute_log_density(part)
            elif part.limits is None and len(rows) * self._centers.size >= MIN_COMPILED_TERMS:
                sums[rows], nearest[rows] = self._sum_compiled(part)
            else:
                for chunk in iter_chunks(rows, MAX_TEMPORARY_SIZE // self._centers.size):
                    logs = self._log_weights + self._compute_terms(samples.take(chunk)).sum(axis=2)
                    sums[chunk], nearest[chunk] = compute_log_sum(logs)
        return sums, nearest

    def decompose(self, sample: ScaledSamples) -> KernelTerms:
        """Return the terms of a single sample, by row and by feature."""
        if sample.correlations is not None:
            return self._gaussians.decompose(sample.subtract_noise(self._mean_noise))
        [terms] = self._compute_terms(sample)
        logs = self._log_weights + terms.sum(axis=1)
        return KernelTerms(logs, terms, self._centers, np.broadcast_to(0.0, terms.shape))

    def _compute_terms(self, samples: ScaledSamples) -> FloatArray:
        """Return log N(y_j; x_ij, s_j² − σ_ij²), of shape (n_samples, n_centers, n_features)."""
        differences = samples.values[:, None] - self._centers
        variances = samples.variances[:, None] + MIN_VARIANCE
        if self._noise is not None:
            variances = compute_excess_variance(variances, self._noise)
        terms = -0.5 * (differences**2 / variances + np.log(variances))
        if samples.limits is not None:
            rows, features = samples.limits.nonzero()
            cells = rows, slice(None), features
            sides = samples.limits[rows, features, None]
            terms[cells] = compute_log_tail(differences[cells], variances[cells], sides)
        return terms

    def _sum_compiled(self, samples: ScaledSamples) -> tuple[FloatArray, IndexArray]:
        from wineclass.uncertainty import compiled

        sums, nearest = np.empty(len(samples.values)), np.empty(len(samples.values), np.intp)
        variances, centers = samples.variances + MIN_VARIANCE, self._centers.T.copy()
        noise = None if self._noise is None else self._noise.T.copy()
        for rows in iter_chunks(np.arange(len(sums)), MAX_CACHED_TERMS // len(self._centers)):
            arguments = samples.values[rows], variances[rows], centers
            if noise is None:
                logs = compiled.compute_plain_exponents(*arguments)
            else:
                logs = compiled.compute_noisy_plain_exponents(*arguments, noise, MIN_ERROR_FRACTION)
            logs += self._log_weights
            sums[rows], nearest[rows] = compute_log_sum(logs)
        return sums - 0.5 * np.log(variances).sum(axis=1), nearest


def build_plain_kernels(training: TrainingSet) -> list[PlainKernel]:
    """Return each class's kernel."""
    gaussians = build_kernels(training, KernelSetting("round", MIN_VARIANCE**0.5))
    noise = training.hot_deck.error_variances
    return [
        PlainKernel(kernel, noise[rows])
        for kernel, rows in zip(gaussians, training.class_slices, strict=True)
    ]
