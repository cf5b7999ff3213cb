"""The ensemble: the mixture, pooled with those experts that improve it on held-out rows.

`choose_experts` is the costly search. Given its settings, an `Ensemble` is a single plain fit.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from wineclass.core.calibration import Pool, fit_pool
from wineclass.core.probabilities import compute_log_losses
from wineclass.core.validation import FloatArray
from wineclass.uncertainty.ensemble.conditions import PRECISE, HeldOutPredictions, locate_samples
from wineclass.uncertainty.ensemble.experts import EXPERTS, QUICK_EXPERTS, ExpertSet
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.mixture.kernels import (
    MIXTURE_FLOOR,
    Kernel,
    KernelSetting,
    Mixture,
    build_kernels,
    compute_log_posterior,
)
from wineclass.uncertainty.mixture.plain import build_plain_kernels
from wineclass.uncertainty.training.rows import Fold, TrainingSet

# These rules save time where experts have little to gain. Trying them takes about a second, five
# times as long as fitting the mixture on a small table. None is tried on fewer rows than the pool
# needs for its parameters, or if the mixture's held-out log-loss is below either bound, in nats.
MIN_ROW_COUNT = 60
MIN_MEAN_LOSS, MIN_TOTAL_LOSS = 0.03, 15.0
# Up to this many rows, the quick experts must remove this fraction of the loss before the trees are
# tried. On the 20 tables that costs 0.002 of the loss ratio, and dropping light experts 0.0003.
MAX_SCREENED_ROW_COUNT, MIN_SCREENING_GAIN = 200, 0.1
MIN_EXPERT_WEIGHT = 0.08
# The pool is fitted where 27% of the information is lost. Past about twice that, it extrapolates,
# so the result approaches the mixture's, which alone gives the prior for an empty sample.
FADE_START = 0.6
# Shared among the classes, since a forest gives 0 for "unlikely". It is about one tree's vote.
EXPERT_FLOOR = 0.01


class TunedSettings(NamedTuple):
    """All that the searches chose."""

    kernel: KernelSetting
    expert_names: tuple[str, ...] = ()
    pool: Pool | None = None  # of the mixture, then those experts


class Evaluation(NamedTuple):
    """Results with one row per sample. The logarithms are normalized over the classes."""

    log_likelihoods: FloatArray  # (n_samples, n_classes)
    mixture_log_likelihoods: FloatArray
    condition_weights: FloatArray  # (n_samples, 3)


class Ensemble:
    """The kernels and the experts of one training set. They do not depend on the priors."""

    kernels: Sequence[Kernel]

    def __init__(
        self, training: TrainingSet, settings: TunedSettings, is_final: bool = True
    ) -> None:
        self.training, self.settings = training, settings
        if settings.kernel.smoothing == 0:
            self.kernels = build_plain_kernels(training)
        else:
            self.kernels = build_kernels(training, settings.kernel)
        self._mixture = Mixture(self.kernels, training, settings.kernel.level_weight)
        names = settings.expert_names
        self._experts = ExpertSet(names, training, settings.kernel, is_final) if names else None

    def remove_experts(self) -> Self:
        """Return a copy that shares the mixture."""
        ensemble = copy(self)
        ensemble.settings, ensemble._experts = TunedSettings(self.settings.kernel), None
        return ensemble

    def adjust_samples(self, samples: ScaledSamples) -> ScaledSamples:
        """Allow for the errors and the limits of the training rows."""
        if self.settings.kernel.smoothing == 0:  # the plain formula subtracts each row's own errors
            return samples
        samples = samples.subtract_noise(self.training.scaler.noise_variances)
        return self.training.censoring.clip(samples)

    def evaluate(self, samples: ScaledSamples) -> Evaluation:
        """Return the likelihoods of samples from the training set's scaler."""
        samples, training = self.adjust_samples(samples), self.training
        mixture_logs = self._mixture.compute_log_likelihoods(samples)
        condition_weights, information_loss = locate_samples(samples, training)
        if self._experts is None or (pool := self.settings.pool) is None:
            return Evaluation(mixture_logs, mixture_logs, condition_weights)
        ratios = _compute_log_ratios(self._experts, samples, mixture_logs, training)
        fractions = training.class_fractions
        pooled = pool.combine(ratios, condition_weights, fractions)
        logs = _fade_to_mixture(pooled, mixture_logs, information_loss, fractions)
        return Evaluation(logs, mixture_logs, condition_weights)


def _compute_log_ratios(
    experts: ExpertSet, samples: ScaledSamples, mixture_logs: FloatArray, training: TrainingSet
) -> FloatArray:
    """Return log(probability / class fraction), of shape (n_samples, n_classes, 1 + n_experts)."""
    fractions = training.class_fractions
    posterior = np.exp(compute_log_posterior(mixture_logs, fractions))
    probabilities = np.dstack([posterior, experts.predict_proba(samples, posterior)])
    floors = np.array([MIXTURE_FLOOR, *[EXPERT_FLOOR] * len(experts.names)])
    return np.log((probabilities + floors / len(fractions)) / fractions[:, None])


def _fade_to_mixture(
    pooled: FloatArray,
    mixture_logs: FloatArray,
    information_loss: FloatArray,
    fractions: FloatArray,
) -> FloatArray:
    """Return the log likelihoods of the posterior (1 − f) × pool + f × mixture."""
    fade = np.clip((information_loss[:, None] - FADE_START) / (1 - FADE_START), 0, 1) ** 2
    mixture = compute_log_posterior(mixture_logs, fractions)
    with np.errstate(divide="ignore"):
        log_posterior = np.logaddexp(np.log1p(-fade) + pooled, np.log(fade) + mixture)
    return log_softmax(log_posterior - np.log(fractions), axis=1)


def _balance_classes(
    entries: HeldOutPredictions, condition_weights: FloatArray, fractions: FloatArray
) -> FloatArray:
    """Return weights under which every condition has about the same class fractions.

    Trees favor a class with few gaps, since imputed values are copies. Without these weights, the
    pool would trust that bias on complete rows, and so take gaps as evidence.
    """
    class_weights = np.eye(len(fractions))[entries.classes] * entries.weights[:, None]
    observed = class_weights.T @ condition_weights  # (n_classes, n_conditions)
    expected = np.outer(fractions, observed.sum(axis=0))
    factors = (expected + 1) / (observed + 1)  # one row more bounds the factor of an empty cell
    return entries.weights * np.vecdot(factors[entries.classes], condition_weights)


def choose_experts(
    training: TrainingSet,
    kernel: KernelSetting,
    folds: list[Fold],
    samples_by_fold: list[ScaledSamples],
    mixture: HeldOutPredictions,
    use_missingness: bool,
) -> tuple[TunedSettings, HeldOutPredictions]:
    """Return the settings and their held-out predictions, given those of `predict_held_out`."""
    fractions, is_precise = training.class_fractions, mixture.conditions == PRECISE
    posterior = np.exp(compute_log_posterior(mixture.log_likelihoods, fractions))
    losses = compute_log_losses(posterior + MIXTURE_FLOOR, mixture.classes)
    precise_loss = (mixture.weights * losses)[is_precise].sum()
    is_nearly_perfect = precise_loss <= max(MIN_TOTAL_LOSS, MIN_MEAN_LOSS * is_precise.sum())
    is_constant = training.scaler.is_constant.all() and training.observed.levels is None
    if is_nearly_perfect or is_constant or len(training) < MIN_ROW_COUNT:
        return TunedSettings(kernel), mixture

    locations = [locate_samples(samples, training) for samples in samples_by_fold]
    condition_weights, information_loss = map(np.concatenate, zip(*locations, strict=True))
    entry_weights = mixture.weights
    if not use_missingness:
        entry_weights = _balance_classes(mixture, condition_weights, fractions)
    fold_of_entry = np.repeat(range(len(folds)), [len(part.values) for part in samples_by_fold])

    def predict_entries(names: tuple[str, ...], is_selected: np.ndarray) -> FloatArray:
        ratios = []
        for index, (fold, samples) in enumerate(zip(folds, samples_by_fold, strict=True)):
            in_fold = fold_of_entry == index
            experts = ExpertSet(names, fold.training, kernel, is_final=False)
            samples = samples.take(is_selected[in_fold])
            logs = mixture.log_likelihoods[is_selected & in_fold]
            ratios.append(_compute_log_ratios(experts, samples, logs, fold.training))
        return np.concatenate(ratios)

    def fit_entries(ratios: FloatArray, is_selected: np.ndarray) -> tuple[Pool, float]:
        classes, weights = mixture.classes[is_selected], entry_weights[is_selected]
        return fit_pool(ratios, condition_weights[is_selected], fractions, classes, weights)

    if len(training) <= MAX_SCREENED_ROW_COUNT:
        _, quick_loss = fit_entries(predict_entries(QUICK_EXPERTS, is_precise), is_precise)
        if quick_loss > (1 - MIN_SCREENING_GAIN) * precise_loss:
            return TunedSettings(kernel), mixture

    every_entry = np.ones(len(is_precise), bool)
    ratios = predict_entries(tuple(EXPERTS), every_entry)
    full_pool, _ = fit_entries(ratios, every_entry)
    is_kept = full_pool.weights[:, 1:].max(axis=0) >= MIN_EXPERT_WEIGHT
    if not is_kept.any():
        return TunedSettings(kernel), mixture
    names = tuple(name for name, kept in zip(EXPERTS, is_kept, strict=True) if kept)
    ratios = ratios[:, :, np.append(True, is_kept)]
    pool, pooled_loss = fit_entries(ratios, every_entry)
    if pooled_loss >= entry_weights @ losses:  # as for Gaussian classes
        return TunedSettings(kernel), mixture
    pooled = pool.combine(ratios, condition_weights, fractions)
    logs = _fade_to_mixture(pooled, mixture.log_likelihoods, information_loss, fractions)
    return TunedSettings(kernel, names, pool), mixture._replace(log_likelihoods=logs)
