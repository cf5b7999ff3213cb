"""The choice of the kernel's shape, width and ridge on held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wineclass.core.threads import run_in_blocks
from wineclass.core.validation import FloatArray
from wineclass.uncertainty.folds import MAX_HELD_OUT, Fold, iter_folds
from wineclass.uncertainty.formulas import compute_log_posterior
from wineclass.uncertainty.mixture import KernelSetting, Mixture
from wineclass.uncertainty.rows import rank_features
from wineclass.uncertainty.samples import Samples
from wineclass.uncertainty.training import TrainingSet

FOLD_COUNT = 4
MIN_HELD_OUT = 400
MAX_PAIRS = 30_000_000  # held-out rows × training rows, for each setting
# A larger table is searched on a subsample of the kernels' centers, and then refined on all.
MAX_FULL_SEARCH_ROWS, SUBSAMPLE_SIZE, MIN_CLASS_SUBSAMPLE_SIZE = 6000, 3000, 100
SHAPED_WIDTHS = (0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.22, 0.33, 0.45, 0.6, 0.8, 1.0, 1.4, 2, 2.8, 4)
WIDTHS_BY_SHAPE = {
    "class-shaped": SHAPED_WIDTHS,
    "pooled": SHAPED_WIDTHS,
    "round": tuple(2 ** (step / 2) for step in range(-14, 9)),
}
RIDGE_FACTORS = (1e-4, 1e-3, 0.01, 0.1, 1.0)
LOSS_TOLERANCE = 0.002  # log-losses this close are a tie
MIN_LOG_PROBABILITY = -14.0  # one mislabelled row must not decide the smoothing
SINGLE_GAUSSIAN = KernelSetting("class-shaped", 1.0)


class TuningFold:
    """A fold whose held-out rows are complete and exact, so that they share one inverse."""

    def __init__(self, training: TrainingSet, fold: Fold) -> None:
        self.fold = fold
        known_fractions = 1 - training.rows.is_unknown[fold.indices].mean(axis=1)
        self.weights = fold.weights * known_fractions**2
        values = training.label_free_values[fold.indices]
        noise = np.random.default_rng(0).normal(size=values.shape)
        noisy = values + noise.astype(np.float32)[:, rank_features(values, noise[:, :1])]
        self._samples = Samples.from_values(values, 0.0), Samples.from_values(noisy, 1.0)

    def _sum_true_class(self, logs: FloatArray) -> float:
        return float(self.weights @ logs[np.arange(len(logs)), self.fold.classes])

    def compute_log_loss(self, setting: KernelSetting, subsample: bool = False) -> float:
        """Average over exact and noisy rows, because one width has to serve both."""
        builder = self.fold.builder
        kernels = builder.build_gaussian_kernels(setting)
        if subsample:
            count = max(SUBSAMPLE_SIZE // len(kernels), MIN_CLASS_SUBSAMPLE_SIZE)
            kernels = [kernel.thin_centers(count) for kernel in kernels]
        mixture, total = Mixture(kernels, builder.class_fractions), 0.0
        for samples in self._samples:
            logs = mixture.compute_log_densities(samples, self.fold.use_compiled)
            logs = compute_log_posterior(logs, mixture.class_fractions)
            total -= self._sum_true_class(np.maximum(logs, MIN_LOG_PROBABILITY))
        return total / 2

    def compute_negative_log_likelihood(self, setting: KernelSetting) -> float:
        logs = self.fold.builder.build(setting).compute_log_densities(self._samples[0])
        return -self._sum_true_class(logs)


class SettingSearch:
    """Evaluates a loss over the folds, once for each setting."""

    def __init__(
        self, folds: list[TuningFold], compute_loss: Callable[[TuningFold, KernelSetting], float]
    ) -> None:
        self._folds, self._compute_loss = folds, compute_loss
        self._total_weight = sum(fold.weights.sum() for fold in folds) or 1
        self._block_size = 1 if any(fold.fold.use_compiled for fold in folds) else FOLD_COUNT
        self.losses: dict[KernelSetting, float] = {}

    def get_loss(self, setting: KernelSetting) -> float:
        if setting not in self.losses:

            def evaluate_folds(block: slice) -> float:
                return sum(self._compute_loss(fold, setting) for fold in self._folds[block])

            losses = run_in_blocks(evaluate_folds, len(self._folds), self._block_size)
            self.losses[setting] = sum(losses) / self._total_weight
        return self.losses[setting]

    def descend(self, start: KernelSetting, field: str, grid: Sequence[float]) -> KernelSetting:
        """Move one field along its grid for as long as the loss falls."""
        index, best = grid.index(getattr(start, field)), start
        for direction in (grid[:index][::-1], grid[index + 1 :]):
            for value in direction:
                change: dict[str, Any] = {field: value}
                candidate = start._replace(**change)
                if self.get_loss(candidate) > self.get_loss(best) - 1e-6:
                    break
                best = candidate
            if best != start:
                break
        return best

    def find_setting(self, starts: list[KernelSetting], tune_width: bool) -> KernelSetting:
        """Descend from one setting of each shape, unless an earlier shape is already perfect."""
        for best in starts:
            if self.get_loss(best) <= LOSS_TOLERANCE:
                break
            if tune_width:
                best = self.descend(best, "smoothing", WIDTHS_BY_SHAPE[best.shape])
            if best.shape != "round":
                self.descend(best, "ridge_factor", RIDGE_FACTORS)
        return self.select_setting([start.shape for start in starts])

    def select_setting(self, shapes: Sequence[str]) -> KernelSetting:
        """Return the best setting of these shapes; of ties, the closest to one Gaussian."""
        losses = {s: loss for s, loss in self.losses.items() if s.shape in shapes}
        return min(
            (s for s, loss in losses.items() if loss <= min(losses.values()) + LOSS_TOLERANCE),
            key=lambda s: (shapes.index(s.shape), -s.ridge_factor, abs(s.smoothing - 1)),
        )


def tune_kernel(
    training: TrainingSet, shapes: Sequence[str], smoothing: float | None
) -> tuple[KernelSetting, float, list[Fold]]:
    """Return the kernel's setting, the ridge factor for distances, and the folds for reuse."""
    max_held_out = min(max(MAX_PAIRS // len(training.rows.values), MIN_HELD_OUT), MAX_HELD_OUT)
    folds = list(iter_folds(training, FOLD_COUNT, max_held_out))
    tuning_folds = [TuningFold(training, fold) for fold in folds]
    is_large = len(training.rows.values) > MAX_FULL_SEARCH_ROWS
    setting = _choose_setting(tuning_folds, shapes, smoothing, is_large)
    return setting, _choose_distance_ridge(tuning_folds), folds


def _choose_setting(
    folds: list[TuningFold], shapes: Sequence[str], smoothing: float | None, subsample: bool
) -> KernelSetting:
    if smoothing == 0:
        return KernelSetting("round", 0.0)
    starts = [KernelSetting(shape, smoothing or 1.0) for shape in shapes]
    search = SettingSearch(folds, TuningFold.compute_log_loss)
    if subsample:
        coarse = SettingSearch(folds, partial(TuningFold.compute_log_loss, subsample=True))
        best = coarse.find_setting(starts, tune_width=smoothing is None)
        # A wide kernel is no test of the subsample, which may be too sparse for a narrow one.
        gain = coarse.get_loss(best) - search.get_loss(best)
        if best.smoothing < 1 and gain <= LOSS_TOLERANCE / 2:
            return best
        for index, start in enumerate(starts):
            if start in coarse.losses:
                starts[index] = min(start, coarse.select_setting([start.shape]))  # the narrower
    return search.find_setting(starts, tune_width=smoothing is None)


def _choose_distance_ridge(folds: list[TuningFold]) -> float:
    """Return the ridge factor for Mahalanobis distances: a tenth of the most likely one.

    A larger ridge hides outliers in the directions of low variance, and makes large errors look
    atypical in the others.
    """
    search = SettingSearch(folds, TuningFold.compute_negative_log_likelihood)
    return search.descend(SINGLE_GAUSSIAN, "ridge_factor", RIDGE_FACTORS).ridge_factor / 10
