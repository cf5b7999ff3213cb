"""The measurement conditions that the pooling weights and the thresholds are calibrated for."""

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.uncertainty.samples import MISSING_VARIANCE, Samples
from wineclass.uncertainty.training import TrainingSet

CONDITIONS = ("precise", "noisy", "missing")
MIN_NOISE, MAX_NOISE = 0.1, 2.0  # in standard deviations of the feature
MISSING_FRACTION = 0.3
# With r = error variance / (error variance + feature variance), the simulated conditions have a
# mean r of about 0.27, and the noisy one has Σ r (1 - r) / Σ r of about 0.48.
SIMULATED_LOSS, SIMULATED_PARTIAL_LOSS = 0.27, 0.48


class ConditionModel:
    """Simulates the conditions, and locates any sample between them by its errors alone."""

    def __init__(self, training: TrainingSet) -> None:
        self._variances = np.maximum(training.rows.values.var(axis=0), 1)
        self._is_informative = ~training.scaler.is_constant
        self._feature_ranks = training.feature_ranks

    def simulate(self, samples: Samples, rng: np.random.Generator) -> list[Samples]:
        """Return the samples with added noise, and with values removed."""
        shape, ranks = samples.values.shape, self._feature_ranks
        factors = np.exp(rng.uniform(np.log(MIN_NOISE), np.log(MAX_NOISE), shape))[:, ranks]
        is_measured = samples.measured_variances < MISSING_VARIANCE
        errors = factors * np.sqrt(self._variances) * is_measured
        variances, correlations = samples.variances + errors**2, samples.correlations
        if correlations is not None:
            retained = np.sqrt(samples.variances / np.maximum(variances, 1e-300))
            correlations = correlations * retained[:, :, None] * retained[:, None, :]
        noisy = samples.values + errors * rng.normal(size=shape)[:, ranks]
        is_removed = rng.random(shape)[:, ranks] < MISSING_FRACTION
        incomplete = np.where(is_removed, np.nan, samples.values)
        return [
            Samples(noisy, variances, samples.limits, correlations),
            Samples.from_values(incomplete, *samples[1:]),
        ]

    def locate(self, samples: Samples) -> tuple[FloatArray, FloatArray]:
        """Return the weight of each condition, and the fraction of the information that is lost."""
        variances = samples.measured_variances
        losses = (variances / (variances + self._variances))[:, self._is_informative]
        total = losses.sum(axis=1)
        mean_loss = total / max(losses.shape[1], 1)
        degraded = np.minimum(mean_loss / SIMULATED_LOSS, 1)
        partial = (losses * (1 - losses)).sum(axis=1) / np.maximum(total, 1e-300)
        noisy = degraded * np.minimum(partial / SIMULATED_PARTIAL_LOSS, 1)
        return np.column_stack([1 - degraded, noisy, degraded - noisy]), mean_loss
