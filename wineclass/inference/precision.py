"""How many of a batch's predictions are right, and how many of them are of foreign samples."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from wineclass.core.validation import FloatArray
from wineclass.inference.label_shift import ClassMix, Interval, compute_interval, widen_interval

# Samples below this p-value of the batch check are flagged. With a class left out of the tables of
# docs/batches.md, 0.1 left more selections below their interval, and 0.3 did no better.
FLAG_LEVEL = 0.2
# With a class left out of three real tables, the check flagged about half of its selected samples.
DETECTION_RATE = 0.5
_TINY = np.finfo(float).tiny

# From the probabilities without priors, (n_rows, n_classes), to masks, (n_rows, n_selections).
type Selector = Callable[[FloatArray], NDArray[np.bool_]]


def estimate_precision(mix: ClassMix, predict: Selector) -> tuple[float, Interval]:
    """Return the fraction of the batch's predictions that is right, with its 95% interval.

    `predict` selects the rows that are assigned to each class. A row may be assigned to none.
    """
    identity, holdout = np.eye(len(mix.classes)), mix.holdout
    is_predicted = predict(holdout.probabilities)
    rates, rate_draws = mix.compute_class_means(is_predicted.astype(float), identity)
    # joint[true class, predicted class] = fraction × P(predicted class | true class)
    joint = np.array(list(mix.priors.values()))[:, None] * rates
    precision = np.trace(joint) / max(joint.sum(), _TINY)
    joint_draws = mix.draws[:, :, None] * rate_draws
    right = np.trace(joint_draws, axis1=1, axis2=2)
    wrong = joint_draws.sum(axis=(1, 2)) - right

    def summarize_draws(right: FloatArray, wrong: FloatArray) -> tuple[FloatArray, FloatArray]:
        draws = right / np.maximum(right + wrong, _TINY)
        return compute_interval(precision, mix.draw_batch_rates(draws, joint.sum()))

    low, high = summarize_draws(right, wrong)
    if holdout.is_control.any():
        # Drift makes the training rows optimistic. The controls are pessimistic, since each fold's
        # model lacks some of them. The interval therefore includes that of either view.
        is_member = identity[holdout.class_indices].astype(bool)
        outcomes = np.stack([is_predicted & is_member, is_predicted & ~is_member], axis=1)
        _, offsets = mix.estimate_shared_drift(outcomes.sum(axis=2), np.random.default_rng(0))
        right_offsets, wrong_offsets = (mix.draws[:, :, None] * offsets).sum(axis=1).T
        drifted = summarize_draws((right + right_offsets).clip(0), (wrong + wrong_offsets).clip(0))
        low, high = np.minimum(low, drifted[0]), np.maximum(high, drifted[1])

    foreign = 0.0
    if mix.drift.check is not None and mix.drift.check.has_failed:
        # `unexplained` is a lower bound, and every prediction for a foreign sample is wrong.
        weights = mix.samples.weights[:, None] * predict(mix.samples.probabilities)
        inlier_fractions = weights[~mix.samples.is_outlier].sum(axis=0) / max(weights.sum(), _TINY)
        _, foreign_high = estimate_foreign_fractions(mix, predict)
        foreign = min(mix.drift.unknown + float(inlier_fractions @ foreign_high), 1)
    widened_low, high = widen_interval(low, high, mix.drift.unexplained)
    low = np.minimum(widened_low, (1 - foreign) * low)
    return float(precision), (float(low), float(high))


def estimate_foreign_fractions(mix: ClassMix, select: Selector) -> tuple[FloatArray, FloatArray]:
    """Return the unexplained fraction of each selection's inliers, and its upper limit.

    The estimate is Storey's (2002): the excess of small p-values among the selected samples.
    """
    check = mix.drift.check
    if check is None:
        return np.zeros(1), np.zeros(1)
    checked = mix.samples.take(check.p_values.index)
    is_flagged = check.p_values.to_numpy()[~checked.is_outlier] < FLAG_LEVEL
    is_selected = select(checked.probabilities)[~checked.is_outlier]  # (n_inliers, n_selections)

    # (2, n_selections): inside and outside the selection. One pseudo-sample keeps both defined.
    is_member = np.stack([is_selected, ~is_selected])
    sizes = is_member.sum(axis=1) + 1
    rates = (is_flagged @ is_member.astype(float) + FLAG_LEVEL) / sizes
    standard_errors = np.sqrt((rates * (1 - rates) / sizes).sum(axis=0))
    # Drift that does not affect the classes raises the rate outside the selection as well.
    expected_rates = np.maximum(FLAG_LEVEL, rates[1] - mix.drift.unexplained)
    excess = (rates[0] - expected_rates).clip(0)
    if not check.has_failed:
        # A foreign class can be too small to fail the check, and still be half of one selection.
        # The excess may also be chance, so it widens the interval and leaves the estimate.
        return np.zeros_like(excess), (excess / DETECTION_RATE).clip(max=1)
    high = (excess + ndtri(0.95) * standard_errors) / DETECTION_RATE
    return excess / (1 - FLAG_LEVEL), high.clip(max=1)
