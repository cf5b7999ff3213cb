"""The search for the kernel's shape, width and shrinkage, by cross-validated log-loss."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wineclass.core.probabilities import compute_log_losses
from wineclass.core.threads import run_in_blocks
from wineclass.core.validation import FloatArray
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.mixture.kernels import (
    MIXTURE_FLOOR,
    KernelSetting,
    Mixture,
    build_kernels,
    compute_log_posterior,
    should_use_threads,
)
from wineclass.uncertainty.training.rows import MAX_HELD_OUT, Fold, TrainingSet, iter_training_folds

FOLD_COUNT = 4  # each fold fits every expert, so this sets the time of a fit
# Limits on time. Each setting sums about `MAX_PAIRS` terms, for at least `MIN_HELD_OUT` rows.
MAX_PAIRS, MIN_HELD_OUT = 30_000_000, 400
# A larger table is searched on a subsample of the kernels' centers, and then refined on all.
MAX_FULL_SEARCH_ROWS, SUBSAMPLE_SIZE, MIN_CLASS_SUBSAMPLE_SIZE = 6000, 3000, 100
# Steps of about √2, and finer ones below 1, where √(1 − h²) changes quickly.
SHAPED_WIDTHS = (0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.22, 0.33, 0.45, 0.6, 0.8, 1.0, 1.4, 2, 2.8, 4)
WIDTHS_BY_SHAPE = {
    "class-shaped": SHAPED_WIDTHS,
    "pooled": SHAPED_WIDTHS,
    "round": tuple(2 ** (step / 2) for step in range(-14, 9)),
}
RIDGE_FACTORS = (1e-4, 1e-3, 0.01, 0.1, 1.0)  # OAS shrinks too much for smooth spectra
LEVEL_WEIGHTS = (0.03, 0.06, 0.125, 0.25, 0.5, 0.7, 1.0)  # 1 / n suits n copies of one column
LOSS_TOLERANCE = 0.002  # log-losses this close are a tie: far below their sampling error


def make_tuning_folds(training: TrainingSet) -> list[Fold]:
    """Return the folds that choose the kernel and the experts, and calibrate the verdicts."""
    max_held_out = min(max(MAX_PAIRS // len(training), MIN_HELD_OUT), MAX_HELD_OUT)
    return list(iter_training_folds(training, FOLD_COUNT, max_held_out))


def choose_kernel(
    folds: list[Fold], shapes: Sequence[str], smoothing: float | None, row_count: int
) -> KernelSetting:
    """Return the best setting of these shapes. A `smoothing` of None is searched too."""
    starts = [KernelSetting(shape, smoothing or 1.0) for shape in shapes]
    scorers = list(map(FoldScorer, folds))
    search = SettingSearch(scorers, FoldScorer.compute_log_loss)
    if row_count > MAX_FULL_SEARCH_ROWS:
        coarse = SettingSearch(scorers, partial(FoldScorer.compute_log_loss, subsample=True))
        best = coarse.find_setting(starts, tune_width=smoothing is None)
        gain = coarse.get_loss(best) - search.get_loss(best)
        # A wide kernel is no test of the subsample, which may be too sparse for a narrow one.
        if best.smoothing < 1 and gain <= LOSS_TOLERANCE / 2:
            return best
        for index, start in enumerate(starts):
            if start in coarse.losses:
                starts[index] = min(start, coarse.select_setting([start.shape]))  # the narrower
    return search.find_setting(starts, tune_width=smoothing is None)


class FoldScorer:
    """Scores settings on one fold. Its held-out rows are completed, so they share one inverse."""

    def __init__(self, fold: Fold) -> None:
        self._training, held_out = fold
        # A row counts less the more of it is imputed. Without this, the loss on the Chandra sources
        # of docs/uncertainty.md is about 9% higher.
        known_fractions = 1 - held_out.is_unknown.mean(axis=1)
        self._classes, self.weights = held_out.classes, held_out.weights * known_fractions**2
        values = held_out.label_free_values
        noise = held_out.draw_noise(np.ones(values.shape), np.random.default_rng(0))
        levels = held_out.observed.levels
        self._exact = ScaledSamples.from_values(values, 0.0)._replace(levels=levels)
        self._noisy = ScaledSamples.from_values(values + noise, 1.0)._replace(levels=levels)
        self.has_levels = levels is not None
        self.is_large = should_use_threads(len(held_out), self._training)

    def compute_log_loss(self, setting: KernelSetting, subsample: bool = False) -> float:
        """Return the total loss, averaged over exact and noisy rows: one width must serve both."""
        kernels = build_kernels(self._training, setting)
        if subsample:
            count = max(SUBSAMPLE_SIZE // len(kernels), MIN_CLASS_SUBSAMPLE_SIZE)
            kernels = [kernel.subsample_centers(count) for kernel in kernels]
        mixture = Mixture(kernels, self._training, setting.level_weight)

        def compute_losses(samples: ScaledSamples) -> FloatArray:
            likelihoods = mixture.compute_log_likelihoods(samples)
            posterior = np.exp(compute_log_posterior(likelihoods, self._training.class_fractions))
            return compute_log_losses(posterior + MIXTURE_FLOOR, self._classes)

        return float(self.weights @ (compute_losses(self._exact) + compute_losses(self._noisy)) / 2)


class SettingSearch:
    """A coordinate descent over the grids, which evaluates each setting once."""

    def __init__(
        self, scorers: list[FoldScorer], compute_loss: Callable[[FoldScorer, KernelSetting], float]
    ) -> None:
        self._scorers, self._compute_loss = scorers, compute_loss
        self._total_weight = sum(scorer.weights.sum() for scorer in scorers) or 1
        self._folds_per_thread = 1 if any(scorer.is_large for scorer in scorers) else FOLD_COUNT
        self.losses: dict[KernelSetting, float] = {}

    def get_loss(self, setting: KernelSetting) -> float:
        """Return the mean loss over the held-out rows of all folds."""

        def score_folds(block: slice) -> float:
            return sum(self._compute_loss(scorer, setting) for scorer in self._scorers[block])

        if setting not in self.losses:
            totals = run_in_blocks(score_folds, len(self._scorers), self._folds_per_thread)
            self.losses[setting] = sum(totals) / self._total_weight
        return self.losses[setting]

    def descend(self, start: KernelSetting, field: str, grid: Sequence[float]) -> KernelSetting:
        """Move one field down its grid, or else up, while the loss falls by more than rounding."""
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
            if any(scorer.has_levels for scorer in self._scorers):
                best = self.descend(best, "level_weight", LEVEL_WEIGHTS)
            if best.shape != "round":
                self.descend(best, "ridge_factor", RIDGE_FACTORS)
        return self.select_setting([start.shape for start in starts])

    def select_setting(self, shapes: Sequence[str]) -> KernelSetting:
        """Return the best setting of these shapes so far; of ties, the closest to one Gaussian."""
        losses = {setting: loss for setting, loss in self.losses.items() if setting.shape in shapes}
        max_loss = min(losses.values()) + LOSS_TOLERANCE

        def rank_tie(setting: KernelSetting) -> tuple[int, float, float]:
            return shapes.index(setting.shape), -setting.ridge_factor, abs(setting.smoothing - 1)

        return min((setting for setting in losses if losses[setting] <= max_loss), key=rank_tie)
