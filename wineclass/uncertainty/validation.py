"""Out-of-fold predictions for the training rows: as given, with noise added, and with gaps."""

from typing import NamedTuple

import numpy as np

from wineclass.core.covariance import MAX_RANK
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.conditions import ConditionModel
from wineclass.uncertainty.folds import Fold, select_stratified
from wineclass.uncertainty.formulas import compute_log_posterior
from wineclass.uncertainty.mixture import KernelSetting
from wineclass.uncertainty.samples import Samples
from wineclass.uncertainty.training import TrainingSet

# Degraded rows per fold. Each needs its own inverse, which is slow on wide tables.
MAX_DEGRADED_ROWS, MAX_WIDE_DEGRADED_ROWS = 250, 30


class HeldOutBatch(NamedTuple):
    """The held-out rows of one fold in one condition."""

    samples: Samples
    log_posterior: FloatArray  # the mixture's
    classes: IndexArray
    weights: FloatArray


class ValidationSet:
    """`batches[fold][condition]`, and their rows concatenated in that order."""

    def __init__(
        self,
        training: TrainingSet,
        folds: list[Fold],
        setting: KernelSetting,
        conditions: ConditionModel,
    ) -> None:
        rng = np.random.default_rng(0)
        self.folds, self.setting = folds, setting
        self.batches = [self._evaluate_fold(training, fold, conditions, rng) for fold in folds]
        rows = [
            (*batch[1:], np.full(len(batch.classes), code), *conditions.locate(batch.samples))
            for batches in self.batches
            for code, batch in enumerate(batches)
        ]
        (
            self.log_posterior,
            self.classes,
            weights,
            self.condition_codes,
            self.condition_weights,
            self.information_loss,
        ) = map(np.concatenate, zip(*rows, strict=True))
        self.weights = weights / weights.mean()

    def release_folds(self) -> None:
        """Free the copies of the table, and keep the concatenated results."""
        self.folds, self.batches = [], []

    def _evaluate_fold(
        self,
        training: TrainingSet,
        fold: Fold,
        conditions: ConditionModel,
        rng: np.random.Generator,
    ) -> list[HeldOutBatch]:
        mixture = fold.builder.build(self.setting)

        def evaluate(samples: Samples, classes: IndexArray, weights: FloatArray) -> HeldOutBatch:
            logs = mixture.compute_log_densities(samples, fold.use_compiled)
            log_posterior = compute_log_posterior(logs, mixture.class_fractions)
            return HeldOutBatch(samples, log_posterior, classes, weights)

        samples = training.censoring.clip(training.observed.take(fold.indices))
        is_wide = samples.values.shape[1] > MAX_RANK
        max_count = MAX_WIDE_DEGRADED_ROWS if is_wide else MAX_DEGRADED_ROWS
        subset, weights = select_stratified(fold.classes, fold.weights, max_count)
        weights *= fold.weights.mean() / weights.mean()
        return [evaluate(samples, fold.classes, fold.weights)] + [
            evaluate(degraded, fold.classes[subset], weights)
            for degraded in conditions.simulate(samples.take(subset), rng)
        ]
