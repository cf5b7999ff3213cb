"""Imputation of the training cells that are missing, imprecise or censored."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from wineclass.core.covariance import MAX_RANK, Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.precision import get_block_size, iter_precisions
from wineclass.uncertainty.rows import TrainingRows
from wineclass.uncertainty.samples import MAX_TEMPORARY_SIZE, MISSING_VARIANCE, Samples, iter_chunks
from wineclass.uncertainty.scaling import WithinClassScaler, compute_class_moments, compute_moments

# The covariance's rank in each iteration. A low start keeps a wide table from fitting its own
# imputed values.
EM_RANKS = (1, 1, 1, 2, 2, 3, 3, 4, 4, 6, 6, 8, 8, 12, 16, MAX_RANK)
MAX_EM_COST = 10_000_000  # inexact rows × features² × iterations
MIN_EM_ITERATIONS = 4
MAX_DONORS = 500
UNKNOWN_VARIANCE = 4.0  # a cell with a larger error variance does not locate its row
DIFFUSE_VARIANCE = 1e6  # uninformative, but small enough to subtract without losing all digits


def impute_by_class(rows: TrainingRows, observed: Samples, ranks: IndexArray) -> TrainingRows:
    """Condition each cell on its class's marginal distribution, or on all classes' if none."""
    variances = observed.measured_variances
    is_unknown = observed.variances > UNKNOWN_VARIANCE
    weights = rows.weights[:, None] * (variances < MISSING_VARIANCE) / (1 + variances)
    *moments, totals = compute_class_moments(observed.values, rows.classes, weights)
    overall = compute_moments(observed.values, weights)[:2, None]
    means, spreads = np.where(totals > 0, moments, overall)[:, rows.classes]
    gain = spreads / (spreads + variances + 1e-300)
    values = np.where(variances > 0, means + gain * (observed.values - means), observed.values)
    imputation_variances = gain * variances
    if observed.limits is not None:
        # A class with no measured value is known only to lie beyond its limits.
        has_values = totals[rows.classes] > 0
        means = np.where(has_values, means, observed.values)
        values = _draw_censored(values, means, np.maximum(spreads * has_values, 1), observed, ranks)
        imputation_variances *= observed.limits == 0
    return rows._replace(
        values=values, imputation_variances=imputation_variances, is_unknown=is_unknown
    )


def impute_by_em(
    rows: TrainingRows, observed: Samples, ranks: IndexArray, scaler: WithinClassScaler
) -> TrainingRows:
    """Condition each cell on its row, under its class's Gaussian (expectation-maximization).

    Imputing class means would weaken the correlations between the features.
    """
    is_inexact = observed.measured_variances.any(axis=1)
    iteration_cost = max(int(is_inexact.sum()) * rows.values.shape[1] ** 2, 1)
    iteration_count = np.clip(MAX_EM_COST // iteration_cost, MIN_EM_ITERATIONS, len(EM_RANKS))
    for step in np.linspace(0, len(EM_RANKS) - 1, iteration_count).astype(int):
        classes = rows.split_classes()
        values, variances = rows.values.copy(), rows.imputation_variances.copy()
        for k, covariance in enumerate(
            rows.compute_scatter().shrink(1.0, False, scaler.resolution_variances)
        ):
            indices = np.flatnonzero(is_inexact & (rows.classes == k))
            covariance = covariance.truncate(EM_RANKS[step])
            _condition_rows(observed, indices, classes[k].mean, covariance, values, variances)
        if observed.limits is not None:
            values = _draw_censored(values, values, variances, observed, ranks)
            variances *= observed.limits == 0
        rows = rows._replace(values=values, imputation_variances=variances)
    return rows


def impute_without_labels(
    rows: TrainingRows, observed: Samples, scaler: WithinClassScaler
) -> FloatArray:
    """Return the conditional means under one Gaussian for all classes."""
    scatter = rows._replace(classes=np.zeros_like(rows.classes)).compute_scatter()
    [covariance] = scatter.shrink(min_variances=scaler.resolution_variances)
    values, indices = rows.values.copy(), np.flatnonzero(observed.measured_variances.any(axis=1))
    _condition_rows(observed, indices, scatter.means[0], covariance, values, np.empty_like(values))
    if observed.limits is not None:
        is_violated = observed.limits * (values - observed.values) < 0
        values[is_violated] = observed.values[is_violated]
    return values


def _condition_rows(
    observed: Samples,
    indices: IndexArray,
    mean: FloatArray,
    covariance: Covariance,
    out_means: FloatArray,
    out_variances: FloatArray,
) -> None:
    """Write the posterior moments of the rows' true values under a Gaussian prior."""
    for block in iter_chunks(indices, get_block_size(len(mean))):
        samples = observed.take(block)
        errors = np.minimum(samples.measured_variances, DIFFUSE_VARIANCE)
        differences = np.where(errors < DIFFUSE_VARIANCE, samples.values - mean, 0)
        for rows, precision in iter_precisions(covariance, errors, samples.correlations):
            means = mean + precision.compute_posterior_means(covariance, differences[rows])
            if samples.correlations is None:
                variances = errors[rows] - errors[rows] ** 2 * precision.diagonal
            else:
                variances = precision.compute_posterior_variances(covariance)
            out_means[block[rows]] = np.where(errors[rows] > 0, means, samples.values[rows])
            out_variances[block[rows]] = np.maximum(variances, 0) * (errors[rows] > 0)


def _draw_censored(
    values: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    observed: Samples,
    feature_ranks: IndexArray,
) -> FloatArray:
    """Replace censored cells by fixed quantiles of their Gaussians, truncated at the limits."""
    assert observed.limits is not None
    cells = observed.limits.nonzero()
    quantiles = np.random.default_rng(0).uniform(0.001, 1, values.shape)[:, feature_ranks][cells]
    scales = -observed.limits[cells] * np.sqrt(variances[cells] + 1e-12)
    log_mass = log_ndtr((observed.values[cells] - means[cells]) / scales)
    values = values.copy()
    values[cells] = means[cells] + scales * ndtri_exp(log_mass + np.log(quantiles))
    return values


def impute_hot_deck(rows: TrainingRows) -> TrainingRows:
    """Copy each unknown cell, with its error, from the nearest row of its class that has one.

    A wide imputed distribution would reach samples that no narrow kernel does, and the class with
    the most gaps would win them. If a class has no value of a feature, any class can donate one.
    """
    is_known = ~rows.is_unknown
    is_recipient = rows.is_unknown & is_known.any(axis=0)
    if not is_recipient.any():
        return rows
    values, errors = rows.values.copy(), rows.error_variances
    errors = errors.copy() if errors.any() else errors
    for k in range(rows.classes[-1] + 1):
        in_class = rows.classes == k
        is_donor = is_known & (in_class[:, None] | ~is_known[in_class].any(axis=0))
        donors = np.union1d(_thin(np.flatnonzero(in_class)), is_donor.argmax(axis=0))
        donors = np.union1d(donors, _thin(np.flatnonzero(is_donor.any(axis=1) & ~in_class)))
        donor_values, penalties = rows.values[donors].T, np.where(is_donor[donors].T, 0, np.inf)
        squares = donor_values**2 + rows.imputation_variances[donors].T
        chunk_size = MAX_TEMPORARY_SIZE // len(donors)
        for block in iter_chunks(np.flatnonzero(in_class & is_recipient.any(axis=1)), chunk_size):
            mask = is_known[block]
            distances = mask @ squares - 2 * (mask * rows.values[block]) @ donor_values
            distances = distances.round(9)  # so that ties remain ties in any units
            for cells in iter_chunks(np.argwhere(is_recipient[block]), chunk_size):
                row, feature = cells.T
                nearest = donors[(distances[row] + penalties[feature]).argmin(axis=1)]
                values[block[row], feature] = rows.values[nearest, feature]
                if errors is not rows.error_variances:
                    errors[block[row], feature] = rows.error_variances[nearest, feature]
    # A row without any value has no nearest row, so its weight passes to the rest of its class.
    weights = rows.weights * np.where(is_known.any(axis=1), 1, 1e-100)
    zeros = np.broadcast_to(0.0, values.shape)
    return rows._replace(
        values=values, imputation_variances=zeros, error_variances=errors, weights=weights
    )


def _thin(indices: IndexArray) -> IndexArray:
    return indices[:: len(indices) // MAX_DONORS + 1]
