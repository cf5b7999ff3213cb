"""Giving training rows the larger errors and the missing values of a batch of samples.

Without this, a noisier batch fails the batch check, and its class fractions are biased.
"""

from copy import replace

import numpy as np

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.concatenation import get_covariances
from wineclass.data.dataset import Dataset
from wineclass.data.folds import get_group_indices
from wineclass.data.noise import add_noise

# Smirnov's one-sided statistic exceeds sqrt(-log(p) / 2 × (1/m + 1/n)) with probability p = 0.01.
CRITICAL_DIFFERENCE = np.sqrt(-np.log(0.01) / 2)


def draw_donors(
    class_indices: IndexArray, posteriors: FloatArray, rng: np.random.Generator
) -> IndexArray:
    """Return a sample for each training row, drawn by its probability of the row's class.

    `posteriors` has shape (n_samples, n_classes). Errors and gaps often depend on the class.
    """
    donors = np.empty_like(class_indices)
    for index, posterior in enumerate(posteriors.T + np.finfo(float).tiny):
        is_member = class_indices == index
        donors[is_member] = rng.choice(
            len(posterior), is_member.sum(), p=posterior / posterior.sum()
        )
    return donors


def degrade_rows(
    data: Dataset,
    weights: FloatArray,
    samples: Dataset,
    donors: IndexArray,
    rng: np.random.Generator,
) -> Dataset:
    """Add the noise and the missing values by which `samples` are worse than the rows of `data`.

    `weights` give `data` the class mix of `samples`. `donors` holds, for each row, the sample
    whose excess errors and missing values it receives. The result is `data` itself if no feature
    is significantly noisier, or more often missing, in `samples`.
    """
    weights = weights / weights.sum()
    specimen_weights = np.bincount(get_group_indices(data), weights)
    tolerance = CRITICAL_DIFFERENCE * np.sqrt(np.sum(specimen_weights**2) + 1 / len(samples))
    sample_errors = get_errors(samples)
    excess = np.column_stack(  # (n_rows, n_features)
        [
            _compute_excess_errors(own, weights, other, donors, tolerance)
            for own, other in zip(get_errors(data).T, sample_errors.T, strict=True)
        ]
    )
    is_missing = samples.X.isna().to_numpy()
    own_rate, rate = weights @ data.X.isna().to_numpy(), is_missing.mean(axis=0)
    # rate = own_rate + (1 - own_rate) × rate × removal_rate, for each feature.
    removal_rate = np.divide(
        rate - own_rate,
        (1 - own_rate) * rate,
        out=np.zeros_like(rate),
        where=rate - own_rate > tolerance,
    )
    # One draw per row keeps the donor's gaps together.
    is_removed = is_missing[donors] & (rng.random((len(data), 1)) < removal_rate)
    if not excess.any() and not is_removed.any():
        return data

    added = excess
    if samples.error_covariances is not None:  # the noise gets the donors' correlations
        donor_errors = sample_errors[donors]
        scales = np.divide(excess, donor_errors, np.zeros_like(excess), where=donor_errors > 0)
        added = get_covariances(samples.take(donors)) * scales[:, :, None] * scales[:, None, :]
        added[:, *np.diag_indices(excess.shape[1])] = excess**2
    noisy = add_noise(data, added, rng)
    limits = None if data.limits is None else data.limits.mask(is_removed, 0)
    return replace(noisy, X=noisy.X.mask(is_removed), limits=limits, source=None)


def get_errors(data: Dataset) -> FloatArray:
    """Return the errors: zero where none is stated, NaN for a missing value or a limit."""
    errors = np.zeros(data.X.shape) if data.errors is None else data.errors.fillna(0).to_numpy()
    is_limit = False if data.limits is None else data.limits.to_numpy() != 0
    return np.where(data.X.isna().to_numpy() | is_limit | np.isinf(errors), np.nan, errors)


def _compute_excess_errors(
    errors: FloatArray,
    weights: FloatArray,
    sample_errors: FloatArray,
    donors: IndexArray,
    tolerance: float,
) -> FloatArray:
    """Return the errors to add in quadrature, so that one feature's match the samples'."""
    excess = np.zeros(len(errors))
    rows, is_measured = ~np.isnan(errors), ~np.isnan(sample_errors)
    errors, weights, measured = errors[rows], weights[rows], np.sort(sample_errors[is_measured])
    if not weights.any() or not measured.any():
        return excess
    # matched[i] is the rows' error at the same quantile as measured[i].
    grid = (np.arange(len(measured)) + 0.5) / len(measured)
    matched = np.quantile(errors, grid, method="inverted_cdf", weights=weights)
    count_differences = np.searchsorted(matched, measured) - np.searchsorted(measured, measured)
    # Only the measured rows count, so the test has fewer rows than `tolerance` assumes.
    if count_differences.max() / len(measured) <= tolerance / np.sqrt(weights.sum()):
        return excess
    # A donor without this value lends the error of the preceding sample that has it.
    measured_indices = is_measured.cumsum()[donors[rows]] - 1
    donor_errors = sample_errors[is_measured][measured_indices]
    donor_excess = donor_errors**2 - matched[np.searchsorted(measured, donor_errors)] ** 2
    # The row's own error and its donor's excess set its rank; the samples' quantiles set its size.
    order = np.argsort(errors**2 + donor_excess.clip(0), kind="stable")
    quantiles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    targets = np.interp(quantiles, grid, measured)[order.argsort()]
    excess[rows] = np.sqrt(np.maximum(targets**2 - errors**2, 0))
    return excess
