"""Calibration of class probabilities by a log-linear pool of one or more models.

With one model, the pool is temperature scaling with an offset for each class.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from wineclass.core.validation import FloatArray, IndexArray

# In nats: a Gaussian prior with standard deviation 0.41 on each weight and offset, centered on the
# plain geometric mean of the models. It was chosen on the 20 tables of docs/uncertainty.md.
PENALTY = 3.0


class Pool(NamedTuple):
    """log p_k = log π_k + Σ_m w_m log r_km + b_k, up to a constant.

    π_k is a class fraction, and r_km is model m's probability over π_k. Each condition has its own
    w and b, and a sample mixes them by its `condition_weights`.
    """

    weights: FloatArray  # w, of shape (n_conditions, n_models)
    offsets: FloatArray  # b, of shape (n_conditions, n_classes)

    def combine(
        self, log_ratios: FloatArray, condition_weights: FloatArray, class_fractions: FloatArray
    ) -> FloatArray:
        """Return the log posterior. The arguments are those of `fit_pool`."""
        model_weights = condition_weights @ self.weights  # (n_samples, n_models)
        offsets = condition_weights @ self.offsets  # (n_samples, n_classes)
        logits = np.einsum("ikm,im->ik", log_ratios, model_weights) + offsets
        return log_softmax(logits + np.log(class_fractions), axis=1)


def fit_pool(
    log_ratios: FloatArray,
    condition_weights: FloatArray,
    class_fractions: FloatArray,
    classes: IndexArray,
    weights: FloatArray,
) -> tuple[Pool, float]:
    """Return the pool with the least penalized log-loss, and that total loss in nats.

    Parameters
    ----------
    log_ratios : ndarray of shape (n_samples, n_classes, n_models)
        Each model's held-out log(probability / class fraction).
    condition_weights : ndarray of shape (n_samples, n_conditions)
        Rows that sum to 1. A column of ones fits a single set of weights.
    class_fractions : ndarray of shape (n_classes,)
        The priors under which the probabilities hold.
    classes, weights : ndarray of shape (n_samples,)
        The true class indices, and the number of independent samples that each row represents.
    """
    _, n_classes, n_models = log_ratios.shape
    initial = np.zeros((condition_weights.shape[1], n_models + n_classes))  # a row is (w, b)
    initial[:, :n_models] = 1 / n_models
    targets = np.eye(n_classes)[classes] * weights[:, None]

    def make_pool(parameters: FloatArray) -> Pool:
        return Pool(*np.hsplit(parameters.reshape(initial.shape), [n_models]))

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        logs = make_pool(parameters).combine(log_ratios, condition_weights, class_fractions)
        change = parameters - initial.ravel()
        loss = PENALTY * change @ change - (targets * logs).sum()
        # The derivative by a logit is weight × (probability − indicator of the true class).
        residuals = np.exp(logs) * weights[:, None] - targets  # (n_samples, n_classes)
        row_gradients = np.hstack([np.einsum("ik,ikm->im", residuals, log_ratios), residuals])
        return float(loss), (condition_weights.T @ row_gradients).ravel() + 2 * PENALTY * change

    bounds = ([(0, None)] * n_models + [(None, None)] * n_classes) * len(initial)
    # Tight, so that the result does not depend on rounding in the features' units.
    options = {"ftol": 1e-14, "gtol": 1e-6, "maxiter": 300, "maxcor": 30}
    result = minimize(compute_loss, initial.ravel(), jac=True, bounds=bounds, options=options)
    return make_pool(result.x), float(result.fun)
