"""From a table to a `TrainingSet`: merging, scaling, ordering, imputation and censoring."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

from wineclass.core.covariance import MAX_RANK, Covariance
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.replicates import group_near_duplicates, merge_groups
from wineclass.uncertainty.measurement.levels import LevelEncoder
from wineclass.uncertainty.measurement.precision import get_block_size, iter_precisions
from wineclass.uncertainty.measurement.samples import (
    MISSING_VARIANCE,
    ScaledSamples,
    WithinClassScaler,
    compute_class_moments,
    compute_moments,
    iter_chunks,
)
from wineclass.uncertainty.training.rows import Censoring, TrainingSet

# A cell whose error variance exceeds the typical one by less counts as exact: its posterior mean
# would move by under 1% of its deviation from the class mean.
MIN_EXCESS_VARIANCE = 0.01
UNKNOWN_VARIANCE = 4.0  # past it, a cell's posterior is at least 80% prior, and locates no row
DIFFUSE_VARIANCE = 1e6  # uninformative, but small enough to subtract without losing all digits
# The covariance's rank in each iteration of expectation-maximization (EM). A low start keeps a wide
# table from fitting its own imputed values.
EM_RANKS = (1, 1, 1, 2, 2, 3, 3, 4, 4, 6, 6, 8, 8, 12, 16, MAX_RANK)
# A large table skips iterations: inexact rows × features² × iterations stays near this cost.
MAX_EM_COST, MIN_EM_ITERATIONS = 10_000_000, 4
SIDES = (-1, 1)  # upper limits, lower limits
# A class counts as unresolved beyond its median limit if it has at most this many measured values
# there per censored value. More would show that its limits vary from row to row.
MAX_RESOLVED_RATIO = 0.1


def prepare_training_set(
    table: Measurements,
    classes: IndexArray,
    weights: FloatArray,
    groups: IndexArray,
    is_plain: bool = False,
    scaler: WithinClassScaler | None = None,
    encoder: LevelEncoder | None = None,
) -> TrainingSet:
    """Return the distinct rows of a table, scaled, sorted and imputed.

    Parameters
    ----------
    table : Measurements
        The validated values, errors, limits and covariances.
    classes, weights, groups : ndarray of shape (n_rows,)
        Each row's class index, weight and group index. Rows of weight 0 are ignored, and every
        class needs another one. There may be a single class.
    is_plain : bool, default=False
        Whether the rows are for the plain formula, which takes measured values as they are.
    scaler : WithinClassScaler, default=None
        The units. None fits them on this table.
    encoder : LevelEncoder, default=None
        Separates the levels from the numeric features. With None, all features are numeric.
    """
    if encoder is None or len(encoder.numeric_features):
        indices, weights, groups = _merge_identical_rows(table, classes, weights, groups)
    else:  # different specimens often agree in all of their categories
        indices = np.flatnonzero(weights)
        weights, groups = weights[indices] / weights.max(), pd.factorize(groups[indices])[0]
    table, classes = table.take(indices), classes[indices]
    levels, level_columns = None, np.empty(0, np.intp)
    if encoder is not None:
        levels, level_columns = encoder.encode(table), encoder.level_columns
        table = encoder.select_numeric(table)
    scaler = scaler or WithinClassScaler(table, classes, weights, compress_tails=not is_plain)
    stated = scaler.transform(table)._replace(levels=levels)
    stated.values[:, scaler.is_constant] = 0

    # Folds and random numbers follow these orders, which depend on the contents alone.
    row_hashes = _hash_rows(np.where(stated.is_present, stated.values, np.nan))
    if levels is not None:
        row_hashes += _hash_rows(np.sqrt(levels + 1))
    order = np.lexsort([row_hashes, classes])
    stated = stated.take(order)
    row_offsets = np.random.default_rng(0).normal(size=(len(order), 1))
    feature_ranks = _hash_rows((stated.values + row_offsets).T).argsort().argsort()

    observed = stated
    if table.errors is not None:  # the typical error is part of the class's spread
        excess = stated.variances - scaler.noise_variances
        observed = observed._replace(variances=np.where(excess > MIN_EXCESS_VARIANCE, excess, 0))
    if stated.limits is not None:  # without measured values there is no distribution to truncate
        observed = observed._replace(limits=stated.limits * ~scaler.is_constant)
    zeros, shape = np.broadcast_to(0.0, stated.values.shape), (2, len(feature_ranks))
    no_bounds = np.broadcast_to([[-np.inf], [np.inf]], shape)
    rows = TrainingSet(
        observed=observed,
        values=observed.values,
        imputation_variances=zeros,
        label_free_values=observed.values,
        is_unknown=~stated.is_present if is_plain else observed.variances > UNKNOWN_VARIANCE,
        error_variances=stated.variances * stated.is_present if is_plain else zeros,
        classes=classes[order],
        weights=weights[order],
        groups=groups[order],
        table_indices=indices[order],
        scaler=scaler,
        censoring=Censoring(np.tile(no_bounds, (int(classes.max()) + 1, 1, 1)), no_bounds.copy()),
        feature_ranks=feature_ranks,
        level_columns=level_columns,
    )
    if observed.variances.any() or observed.limits is not None:
        if is_plain:
            exact_variances = np.where(stated.is_present, 0.0, MISSING_VARIANCE)
            rows = _impute_by_class(rows, observed._replace(variances=exact_variances))
        else:
            rows = _impute_by_em(_impute_by_class(rows, observed))
        rows = replace(rows, label_free_values=_impute_without_labels(rows))
    if stated.limits is not None:
        rows = replace(rows, censoring=_find_censoring(rows, stated))
    are_replicates_marked = len(np.unique(rows.groups)) <= len(rows) / 2
    if are_replicates_marked or scaler.is_constant.all():
        return rows
    return replace(rows, groups=group_near_duplicates(rows.values, rows.classes, rows.groups))


def _merge_identical_rows(
    table: Measurements, classes: IndexArray, weights: FloatArray, groups: IndexArray
) -> tuple[IndexArray, FloatArray, IndexArray]:
    """Return the indices of the distinct rows, with their total weights and their groups."""
    kept = np.flatnonzero(weights)
    value_indices = _factorize_rows(table.X.to_numpy()[kept])
    columns: list[np.ndarray] = [value_indices, classes[kept]]
    for part in table.errors, table.limits:
        if part is not None:
            cells = np.nan_to_num(part[kept])
            columns.append(cells[:, cells.any(axis=0)])
    distinct_indices = _factorize_rows(np.column_stack(columns))
    first = np.unique(distinct_indices, return_index=True)[1]
    total_weights = np.bincount(distinct_indices, weights[kept] / weights.max())
    # Rows with equal values are replicates, even if their labels or errors differ.
    return kept[first], total_weights, merge_groups(groups[kept], value_indices)[first]


def _factorize_rows(table: FloatArray) -> IndexArray:
    """Return 0, 1, 2... for the distinct rows, in order of appearance."""
    # Rows are compared as bytes, so NaN and −0.0 each get one representation.
    table = np.ascontiguousarray(np.where(np.isnan(table), np.inf, table + 0.0))
    row_bytes = table.view(f"V{table.itemsize * table.shape[1]}").ravel()
    return pd.factorize(row_bytes.astype(object))[0]


def _hash_rows(values: FloatArray) -> FloatArray:
    """Return a sort key per row that is unrelated to its class and to the order of the columns.

    Unlike a hash of the bytes, it is continuous, so rounding in other units does not change it.
    """
    return np.nansum(np.sin(100 * values + 1), axis=1)


def _impute_by_class(rows: TrainingSet, observed: ScaledSamples) -> TrainingSet:
    """Condition each cell on its class's marginal distribution, or on all classes' if none."""
    errors = observed.measured_variances
    cell_weights = rows.weights[:, None] * (errors < MISSING_VARIANCE) / (1 + errors)
    class_means, class_variances, totals = compute_class_moments(
        observed.values, rows.classes, cell_weights
    )
    overall_mean, overall_variance, _ = compute_moments(observed.values, cell_weights)
    has_values = totals[rows.classes] > 0
    means = np.where(has_values, class_means[rows.classes], overall_mean)
    priors = np.where(has_values, class_variances[rows.classes], overall_variance)
    # The posterior of N(μ, v) given y ± s is N(μ + g (y − μ), g s²), with g = v / (v + s²).
    gains = priors / (priors + errors + 1e-300)
    values = np.where(errors > 0, means + gains * (observed.values - means), observed.values)
    variances = gains * errors
    if observed.limits is not None:
        # A class with no measured value is known only to lie beyond its limits.
        means = np.where(has_values, means, observed.values)
        values = _draw_censored(rows, values, means, np.maximum(priors * has_values, 1))
        variances *= observed.limits == 0
    return replace(rows, values=values, imputation_variances=variances)


def _impute_by_em(rows: TrainingSet) -> TrainingSet:
    """Condition each cell on the rest of its row, under its class's Gaussian.

    Imputing class means would weaken the correlations between the features.
    """
    observed = rows.observed
    is_inexact = observed.measured_variances.any(axis=1)
    iteration_cost = max(int(is_inexact.sum()) * rows.values.shape[1] ** 2, 1)
    iteration_count = np.clip(MAX_EM_COST // iteration_cost, MIN_EM_ITERATIONS, len(EM_RANKS))
    for step in np.linspace(0, len(EM_RANKS) - 1, iteration_count).astype(int):
        values, variances = rows.values.copy(), rows.imputation_variances.copy()
        for k, covariance in enumerate(rows.estimate_covariances()):
            indices = np.flatnonzero(is_inexact & (rows.classes == k))
            values[indices], variances[indices] = _compute_posterior_moments(
                observed.take(indices), rows.scatter.means[k], covariance.truncate(EM_RANKS[step])
            )
        if observed.limits is not None:
            values = _draw_censored(rows, values, values, variances)
            variances *= observed.limits == 0
        rows = replace(rows, values=values, imputation_variances=variances)
    return rows


def _impute_without_labels(rows: TrainingSet) -> FloatArray:
    """Return the conditional means under one Gaussian for all classes."""
    observed, merged = rows.observed, replace(rows, classes=np.zeros_like(rows.classes))
    [mean], [covariance] = merged.scatter.means, merged.estimate_covariances()
    values, is_inexact = rows.values.copy(), observed.measured_variances.any(axis=1)
    values[is_inexact], _ = _compute_posterior_moments(observed.take(is_inexact), mean, covariance)
    if observed.limits is not None:
        is_violated = observed.limits * (values - observed.values) < 0
        values[is_violated] = observed.values[is_violated]
    return values


def _compute_posterior_moments(
    samples: ScaledSamples, mean: FloatArray, covariance: Covariance
) -> tuple[FloatArray, FloatArray]:
    """Return the means and variances of the true values, under the prior N(mean, covariance)."""
    errors = np.minimum(samples.measured_variances, DIFFUSE_VARIANCE)
    differences = np.where(errors < DIFFUSE_VARIANCE, samples.values - mean, 0)
    means, variances = np.empty((2, *errors.shape))
    for block in iter_chunks(np.arange(len(errors)), get_block_size(len(mean))):
        correlations = None if samples.correlations is None else samples.correlations[block]
        for positions, precision in iter_precisions(covariance, errors[block], correlations):
            rows = block[positions]
            means[rows] = mean + precision.compute_posterior_means(differences[rows])
            if correlations is None:  # C − C P C equals S − S P S, which needs only P's diagonal
                variances[rows] = errors[rows] - errors[rows] ** 2 * precision.diagonal
            else:
                variances[rows] = precision.compute_posterior_variances()
    is_exact = errors == 0
    return np.where(is_exact, samples.values, means), np.where(is_exact, 0, variances.clip(0))


def _draw_censored(
    rows: TrainingSet, values: FloatArray, means: FloatArray, variances: FloatArray
) -> FloatArray:
    """Replace censored cells by fixed quantiles of their Gaussians, truncated at the limits."""
    observed = rows.observed
    assert observed.limits is not None
    cells = observed.limits.nonzero()
    uniforms = np.random.default_rng(0).uniform(0.001, 1, values.shape)
    quantiles = uniforms[:, rows.feature_ranks][cells]
    # x = μ + σ Φ⁻¹(u Φ((limit − μ) / σ)). For a lower limit, σ is negated.
    scales = -observed.limits[cells] * np.sqrt(variances[cells] + 1e-12)
    log_mass = log_ndtr((observed.values[cells] - means[cells]) / scales)
    values = values.copy()
    values[cells] = means[cells] + scales * ndtri_exp(log_mass + np.log(quantiles))
    return values


def _find_censoring(rows: TrainingSet, stated: ScaledSamples) -> Censoring:
    """Return the bounds beyond which each class, and every class, has limits in place of values."""
    assert stated.limits is not None
    class_limits, bounds = map(np.copy, rows.censoring)
    is_measured = stated.measured_variances < MISSING_VARIANCE
    for index, side in enumerate(SIDES):
        for feature in np.flatnonzero((stated.limits == side).any(axis=0)):
            # Multiplied by the side, the censored direction is always upward.
            values, measured = side * stated.values[:, feature], is_measured[:, feature]
            censored = stated.limits[:, feature] == side
            typical_imputed = np.median(side * rows.values[censored, feature])
            bounds[index, feature] = side * values[measured].max(initial=typical_imputed)
            for k in np.unique(rows.classes[censored]):
                limits = values[censored & (rows.classes == k)]
                limit = np.median(limits)
                resolved_count = (values[measured & (rows.classes == k)] > limit).sum()
                if resolved_count <= MAX_RESOLVED_RATIO * len(limits):
                    class_limits[k, index, feature] = side * limit
    return Censoring(class_limits, bounds)


def find_class_dependent_limits(
    X: FloatArray, limits: FloatArray, classes: IndexArray
) -> list[int]:
    """Return the features in which one class is resolved beyond all the limits of another."""
    features = set()
    for side in SIDES:
        for feature in np.flatnonzero((limits == side).any(axis=0)).tolist():
            values, censored = side * X[:, feature], limits[:, feature] == side
            for k in np.unique(classes[censored]):
                is_beyond = values > values[censored & (classes == k)].max()
                if is_beyond.any() and not is_beyond[classes == k].any():
                    features.add(feature)
    return sorted(features)
