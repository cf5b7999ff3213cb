"""Wolf's plain formula, in which the errors are the only width."""

import numpy as np

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.formulas import (
    compute_excess_variance,
    compute_gaussian_exponent,
    compute_log_sum,
    compute_log_tail,
)
from wineclass.uncertainty.kernel import GaussianKernel, KernelTerms
from wineclass.uncertainty.rows import ClassRows
from wineclass.uncertainty.samples import MAX_TEMPORARY_SIZE, MISSING_VARIANCE, Samples, iter_chunks

MIN_VARIANCE = 1 / MISSING_VARIANCE


class PlainKernel:
    """One class's sum, from explicit differences: an expanded square cancels at tiny errors."""

    def __init__(self, rows: ClassRows) -> None:
        self._gaussians = GaussianKernel.make_round(rows, MIN_VARIANCE)
        self._centers, self._log_weights = rows.values, self._gaussians.log_weights
        self._noise = rows.error_variances if rows.error_variances.any() else None
        self._mean_noise = rows.fractions @ rows.error_variances

    def compute_log_density(
        self, samples: Samples, use_compiled: bool = False
    ) -> tuple[FloatArray, IndexArray]:
        """Return the log density up to a constant, and the row that contributes most."""
        sums, nearest = np.empty(len(samples.values)), np.empty(len(samples.values), np.intp)
        for rows, part in samples.iter_partitions():
            if part.correlations is not None:
                part = part.subtract_noise(self._mean_noise)
                sums[rows], nearest[rows] = self._gaussians.compute_log_density(part, use_compiled)
            elif use_compiled and part.limits is None:
                sums[rows], nearest[rows] = self._sum_compiled(part)
            else:
                for chunk in iter_chunks(rows, MAX_TEMPORARY_SIZE // self._centers.size):
                    logs = self._compute_terms(samples.take(chunk)).sum(axis=2) + self._log_weights
                    sums[chunk], nearest[chunk] = compute_log_sum(logs)
        return sums, nearest

    def _sum_compiled(self, samples: Samples) -> tuple[FloatArray, IndexArray]:
        from wineclass.uncertainty import compiled

        values, centers = map(np.ascontiguousarray, (samples.values, self._centers.T))
        variances = np.ascontiguousarray(samples.variances + MIN_VARIANCE)
        if self._noise is None:
            return compiled.sum_plain_terms(values, variances, self._log_weights, centers)
        noise = np.ascontiguousarray(self._noise.T)
        return compiled.sum_noisy_plain_terms(values, variances, self._log_weights, centers, noise)

    def _get_widths(self, variances: FloatArray) -> FloatArray:
        if self._noise is not None:
            variances = compute_excess_variance(variances, self._noise)
        return variances + MIN_VARIANCE

    def _compute_terms(self, samples: Samples) -> FloatArray:
        """Return the log terms, of shape (n_samples, n_rows, n_features)."""
        differences = samples.values[:, None] - self._centers
        variances = self._get_widths(samples.variances[:, None])
        terms = compute_gaussian_exponent(differences, 1 / variances) - 0.5 * np.log(variances)
        if samples.limits is not None:
            rows, features = samples.limits.nonzero()
            index = rows, slice(None), features
            sides = samples.limits[rows, features, None]
            terms[index] = compute_log_tail(differences[index], variances[index], sides)
        return terms

    def decompose(self, sample: Samples) -> KernelTerms:
        """Return the terms of a single sample, by row and by feature."""
        if sample.correlations is not None:
            return self._gaussians.decompose(sample.subtract_noise(self._mean_noise))
        terms = self._compute_terms(sample)[0]
        logs = terms.sum(axis=1) + self._log_weights
        return KernelTerms(logs, terms, self._centers, np.broadcast_to(0.0, terms.shape))
