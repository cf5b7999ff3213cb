"""The log-loss of class probabilities, and their calibration by a temperature."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from wineclass.core.validation import FloatArray, IndexArray

MIN_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log_loss: at most 36 nats
MIN_LOGIT_SCALE = 1e-6  # flattens even the logits of an overfitted discriminant


def compute_log_losses(probabilities: FloatArray, class_indices: IndexArray) -> FloatArray:
    """Return each row's -log p(true class). A class index of -1 has probability 0."""
    rows = np.arange(len(probabilities))
    true_probabilities = np.where(class_indices < 0, 0, probabilities[rows, class_indices])
    return -np.log(true_probabilities.clip(MIN_PROBABILITY, 1))


def fit_logit_scale(
    logits: FloatArray, class_indices: IndexArray, max_scale: float, offsets: FloatArray | float = 0
) -> tuple[float, FloatArray]:
    """Return the best scale in softmax(scale × logits + offsets), and each row's log-loss.

    This is temperature scaling, with scale = 1 / temperature. `logits` has shape (n_samples,
    n_classes). As in Platt scaling, the targets are smoothed by one row's weight, so that
    separable classes do not get probabilities of 1.
    """
    row_count, class_count = logits.shape
    targets = (row_count * np.eye(class_count)[class_indices] + 1 / class_count) / (row_count + 1)

    def compute_losses(log_scale: float) -> FloatArray:
        return -np.vecdot(targets, log_softmax(np.exp(log_scale) * logits + offsets, axis=1))

    best = minimize_scalar(
        lambda log_scale: compute_losses(log_scale).mean(),
        bounds=np.log([MIN_LOGIT_SCALE, max_scale]),
        options={"xatol": 0.01},
    ).x
    return float(np.exp(best)), compute_losses(best)
