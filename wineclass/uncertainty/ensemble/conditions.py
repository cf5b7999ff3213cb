"""Held-out predictions in three conditions: as given, with noise added, and with values removed.

The experts' weights and the verdicts' thresholds are fitted for each condition, and a new sample
interpolates between them by its own errors.
"""

from typing import NamedTuple

import numpy as np

from wineclass.core.covariance import MAX_RANK
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.levels import UNKNOWN_LEVEL
from wineclass.uncertainty.measurement.samples import MISSING_VARIANCE, ScaledSamples
from wineclass.uncertainty.mixture.kernels import KernelSetting, Mixture, build_kernels
from wineclass.uncertainty.training.rows import Fold, TrainingSet, select_stratified

CONDITIONS = ("precise", "noisy", "missing")
PRECISE, NOISY, MISSING = range(len(CONDITIONS))
# The simulated noise is log-uniform, from negligible to dominant, in the feature's own deviations.
MIN_NOISE, MAX_NOISE = 0.1, 2.0
MISSING_FRACTION = 0.3  # loses about as much information as that noise
# A value loses the fraction r = s² / (s² + feature variance) of its information. The simulated
# noise has about these values of E r and E r (1 − r) / E r. For missing values, the second is 0.
SIMULATED_LOSS, SIMULATED_PARTIAL_LOSS = 0.27, 0.48
# Limits on time: rows per fold and degraded condition. Each needs its own inverse.
MAX_DEGRADED_ROWS, MAX_WIDE_DEGRADED_ROWS = 250, 30


class HeldOutPredictions(NamedTuple):
    """One entry for each held-out row in each of its conditions."""

    log_likelihoods: FloatArray  # (n_entries, n_classes), normalized over the classes
    classes: IndexArray
    weights: FloatArray  # with a mean of 1; the classes have their training fractions
    conditions: IndexArray  # indices into CONDITIONS


def predict_held_out(
    folds: list[Fold], setting: KernelSetting
) -> tuple[list[ScaledSamples], HeldOutPredictions]:
    """Return each fold's simulated samples, and the mixture's predictions for all of them."""
    rng = np.random.default_rng(0)
    samples_by_fold, parts = [], []
    for training, held_out in folds:
        is_wide = len(training.feature_ranks) > MAX_RANK
        max_count = MAX_WIDE_DEGRADED_ROWS if is_wide else MAX_DEGRADED_ROWS
        subset, subset_weights = select_stratified(held_out.classes, held_out.weights, max_count)
        subset_weights *= len(subset) / len(held_out)  # a smaller sample is less evidence
        rows = np.concatenate([np.arange(len(held_out)), subset, subset])
        weights = np.concatenate([held_out.weights, subset_weights, subset_weights])
        conditions = np.repeat([PRECISE, NOISY, MISSING], [len(held_out), len(subset), len(subset)])
        samples = training.censoring.clip(held_out.observed.take(rows))
        samples = _degrade_samples(samples, conditions, training, rng)
        mixture = Mixture(build_kernels(training, setting), training, setting.level_weight)
        likelihoods = mixture.compute_log_likelihoods(samples)
        samples_by_fold.append(samples)
        parts.append((likelihoods, held_out.classes[rows], weights, conditions))
    predictions = HeldOutPredictions(*map(np.concatenate, zip(*parts, strict=True)))
    weights = predictions.weights / predictions.weights.mean()
    return samples_by_fold, predictions._replace(weights=weights)


def _degrade_samples(
    samples: ScaledSamples, conditions: IndexArray, training: TrainingSet, rng: np.random.Generator
) -> ScaledSamples:
    """Add noise to the samples whose condition is NOISY, and remove values where it is MISSING."""
    quantiles, chances = rng.random((2, *samples.values.shape))[:, :, training.feature_ranks]
    gets_noise = (conditions == NOISY)[:, None] & (samples.measured_variances < MISSING_VARIANCE)
    relative_errors = MIN_NOISE * (MAX_NOISE / MIN_NOISE) ** quantiles
    errors = gets_noise * relative_errors * np.sqrt(training.total_variances)
    values = samples.values + training.draw_noise(errors, rng)
    variances, correlations = samples.variances + errors**2, samples.correlations
    if correlations is not None:  # the added noise is independent, so the covariances stay
        retained = np.sqrt(samples.variances / np.maximum(variances, 1e-300))
        correlations = correlations * retained[:, :, None] * retained[:, None, :]
    samples = samples._replace(values=values, variances=variances, correlations=correlations)
    gets_gaps = (conditions == MISSING)[:, None]
    if samples.levels is not None:
        level_chances = rng.random(samples.levels.shape)
        samples = samples.remove_levels(gets_gaps & (level_chances < MISSING_FRACTION))
    return samples.remove_values(gets_gaps & (chances < MISSING_FRACTION))


def locate_samples(samples: ScaledSamples, training: TrainingSet) -> tuple[FloatArray, FloatArray]:
    """Return each sample's weights on the three conditions, and its mean loss of information r."""
    variances = samples.measured_variances
    losses = variances / (variances + training.total_variances)
    losses = losses[:, ~training.scaler.is_constant]
    if samples.levels is not None:
        losses = np.hstack([losses, samples.levels == UNKNOWN_LEVEL])
    total_loss = losses.sum(axis=1)
    mean_loss = total_loss / max(losses.shape[1], 1)
    partial_loss = np.vecdot(losses, 1 - losses) / np.maximum(total_loss, 1e-300)
    degraded = np.minimum(mean_loss / SIMULATED_LOSS, 1)
    noisy = degraded * np.minimum(partial_loss / SIMULATED_PARTIAL_LOSS, 1)
    return np.column_stack([1 - degraded, noisy, degraded - noisy]), mean_loss
