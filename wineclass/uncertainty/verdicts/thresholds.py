"""The verdict and the plausible classes, from per-class thresholds on held-out predictions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.ensemble.conditions import CONDITIONS, HeldOutPredictions
from wineclass.uncertainty.mixture.kernels import compute_log_posterior
from wineclass.uncertainty.verdicts.conformal import compute_survival

VERDICTS = pd.Index(["clear", "ambiguous", "none"])
CLEAR, AMBIGUOUS, NONE = range(len(VERDICTS))
# Likelihoods within about 10% of each other leave the priors as they are, and support no verdict.
MIN_LOG_RATIO = 0.1
# Held-out rows are too few to tell higher probabilities apart: a fit holds out at most 2,000.
MAX_CLEAR_THRESHOLD = 0.999
MISS_RATE = 0.05  # the fraction of each class's samples whose plausible classes may omit it
# A class is never ruled out while its likelihood exceeds this fraction of the classes' mean.
# Otherwise a sample with huge errors would fit none of several well separated classes.
MAX_PLAUSIBLE_RATIO = 0.4
MIN_LOG_LIKELIHOOD = -30.0  # below 1e-13, a class is ruled out however few rows it has


def compute_clear_thresholds(
    held_out: HeldOutPredictions | None, priors: FloatArray, clear_from: float
) -> FloatArray:
    """Return the lowest probability with precision `clear_from`, of shape (3, n_classes).

    The most confident wrong prediction of each class is ignored: it may be a mislabelled row, and
    the priors can give that one row more weight than the whole class. A threshold never exceeds
    the highest remaining probability, so every class can be "clear".
    """
    thresholds = np.full((len(CONDITIONS), len(priors)), float(clear_from))
    if held_out is None:
        return thresholds
    probabilities = np.exp(compute_log_posterior(held_out.log_likelihoods, priors))
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    is_correct = predicted == held_out.classes
    # Reweighted to the priors, rows have the precision `clear_from` if their surplus is ≥ 0.
    class_totals = np.bincount(held_out.classes, held_out.weights)[held_out.classes]
    weights = held_out.weights / class_totals * priors[held_out.classes]
    surplus = weights * (is_correct - clear_from)

    confident = np.flatnonzero(confidence >= clear_from)
    confident = confident[np.argsort(-confidence[confident], kind="stable")]
    cells = held_out.conditions[confident] * len(priors) + predicted[confident]
    for cell in np.flatnonzero(np.bincount(cells, surplus[confident]) < 0):
        rows = confident[cells == cell]  # the most confident first
        rows = np.delete(rows, np.argmax(surplus[rows] < 0))
        running_surplus = np.append(0, surplus[rows].cumsum())
        accepted_count = np.flatnonzero(running_surplus >= 0)[-1]
        if accepted_count < len(rows):
            above_rejected = confidence[rows[accepted_count]] + 1e-9
            reachable = min(above_rejected, confidence[rows[0]], MAX_CLEAR_THRESHOLD)
            thresholds.flat[cell] = max(reachable, clear_from)
    return thresholds


def compute_plausible_thresholds(held_out: HeldOutPredictions | None, n_classes: int) -> FloatArray:
    """Return conformal bounds on the normalized log likelihood, of shape (3, n_classes).

    A class is ruled out where a sample's p-value among the class's held-out rows is below
    `MISS_RATE` (Sadinle, Lei and Wasserman 2019).
    """
    max_threshold = np.log(MAX_PLAUSIBLE_RATIO / n_classes)
    thresholds = np.full((len(CONDITIONS), n_classes), max_threshold)
    if held_out is None:
        return thresholds
    candidates = np.geomspace(MIN_LOG_LIKELIHOOD, max_threshold, 100)  # in steps of about 3%
    for condition, k in np.ndindex(thresholds.shape):
        is_own = (held_out.conditions == condition) & (held_out.classes == k)
        scores = -held_out.log_likelihoods[is_own, k].clip(MIN_LOG_LIKELIHOOD)
        if MISS_RATE * (len(scores) + 1) < 1:
            # Too few rows for this quantile, and their spread near 0 says nothing of the tail. So
            # both ends of the range that is never ruled out count as rows.
            scores = np.r_[scores, 0, -max_threshold]
        p_values = compute_survival(-candidates, scores, np.ones(len(scores)))
        thresholds[condition, k] = candidates[p_values <= MISS_RATE].max(initial=MIN_LOG_LIKELIHOOD)
    return thresholds


def assign_verdicts(
    probabilities: FloatArray,
    clear_thresholds: FloatArray,
    mixture_log_likelihoods: FloatArray,
    is_outlier: NDArray[np.bool_],
) -> IndexArray:
    """Return indices into `VERDICTS`. The tables have shape (n_samples, n_classes)."""
    predicted = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    is_confident = probabilities[predicted] >= clear_thresholds[predicted]
    is_informative = np.ptp(mixture_log_likelihoods, axis=1) >= MIN_LOG_RATIO
    return np.select([is_outlier, is_confident & is_informative], [NONE, CLEAR], AMBIGUOUS)


def format_class_sets(is_included: NDArray[np.bool_], classes: NDArray) -> pd.Index:
    """Return each row's classes as text, joined by "|". Each distinct set is formatted once."""
    packed = np.ascontiguousarray(np.packbits(is_included, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_rows, set_indices = np.unique(keys, return_index=True, return_inverse=True)
    texts = ["|".join(map(str, classes[mask])) for mask in is_included[first_rows]]
    return pd.Index(texts).take(set_indices)
