"""Confusion matrices, and confidence intervals of scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from wineclass.core.exceptions import InputError

TAIL_PROBABILITY = 0.025  # on each side of a 95% interval


def confusion(
    y_true: ArrayLike, y_predicted: ArrayLike, classes: Iterable[Any] | None = None
) -> pd.DataFrame:
    """Count the samples of each true class (rows) and predicted class (columns).

    Parameters
    ----------
    y_true, y_predicted : array-like of shape (n_samples,)
        The true and the predicted labels.
    classes : iterable, default=None
        The order of the classes; by default, sorted. A label that it lacks is added at the end.

    Returns
    -------
    DataFrame of shape (n_classes, n_classes)

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.confusion(["a", "a", "b"], ["a", "b", "b"]).to_numpy()
    array([[1, 1],
           [0, 1]])
    """
    true, predicted = pd.Index(np.asarray(y_true)), pd.Index(np.asarray(y_predicted))
    if len(true) != len(predicted):
        raise InputError(
            f"There are {len(true)} true labels but {len(predicted)} predictions: "
            "give one of each for every sample."
        )
    if true.hasnans or predicted.hasnans:
        raise InputError("Some samples have no label: leave them out of the confusion matrix.")
    seen = {*true.unique().tolist(), *predicted.unique().tolist()}
    sorted_labels = sorted(seen, key=lambda label: (isinstance(label, str), label))
    labels = list(dict.fromkeys([*([] if classes is None else classes), *sorted_labels]))
    indices = {label: index for index, label in enumerate(labels)}
    rows, columns = ([indices[label] for label in part.tolist()] for part in (true, predicted))
    index = pd.Index(labels, name="true")
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return pd.DataFrame(counts, index, index.rename("predicted"))


def compute_accuracy_interval(correct: float, total: float) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval for a fraction of correct predictions."""
    if not 0 <= correct <= total:
        raise ValueError(f"correct={correct} must be between 0 and total={total}.")
    wrong = total - correct
    low = betaincinv(correct, wrong + 1, TAIL_PROBABILITY) if correct else 0.0
    high = betaincinv(correct + 1, wrong, 1 - TAIL_PROBABILITY) if wrong else 1.0
    return float(low), float(high)


def compute_fold_scores(sums: ArrayLike, counts: ArrayLike) -> NDArray[np.float64]:
    """Return each fold's class-balanced score, from per-class sums of row scores and row counts.

    Both arguments have shape (n_folds, n_classes). Folds of equal composition get their plain
    means. Otherwise the scores still average to the pooled score, so that a fold's score is not
    biased by the absence of a small class.
    """
    sums, counts = np.asarray(sums, dtype=float), np.asarray(counts, dtype=float)
    present = counts.sum(axis=0) > 0
    if not present.any():
        return np.full(len(sums), np.nan)
    sums, counts = sums[:, present], counts[:, present]
    pooled = sums.sum(axis=0) / counts.sum(axis=0)
    return (pooled + (sums - pooled * counts) / counts.mean(axis=0)).mean(axis=1)


def compute_corrected_margin(
    scores: ArrayLike, folds: int, tail: float = TAIL_PROBABILITY
) -> float:
    """Return the half-width of the t interval for the mean of these folds' scores.

    Folds share training rows, so Nadeau and Bengio add test rows / training rows to the usual
    1 / n in the variance of the mean: no number of repeats takes the margin to 0.
    """
    scores = np.asarray(scores, dtype=float)
    if len(scores) < 2:
        return np.nan
    variance = scores.var(ddof=1) * (1 / len(scores) + 1 / (folds - 1))
    return float(stdtrit(len(scores) - 1, 1 - tail) * np.sqrt(variance))
