"""Simulating measurements that are noisier than those of a table."""

from copy import replace

import numpy as np

from wineclass.core.categories import mask_categories, restore_categories
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset


def draw_noise(errors: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return Gaussian noise of shape (n_samples, n_features).

    `errors` holds standard deviations of that shape, or covariances of shape
    (n_samples, n_features, n_features), which may be singular.
    """
    draws = rng.standard_normal(errors.shape[:2])
    if errors.ndim == 2:
        return errors * draws
    variances, axes = np.linalg.eigh(errors)
    return np.matvec(axes, np.sqrt(variances.clip(0)) * draws)


def add_noise(data: Dataset, errors: FloatArray, rng: np.random.Generator) -> Dataset:
    """Return the table with `draw_noise` added, and with the total errors stated.

    A detection limit or a category is not a measured value, so it gets no noise.
    """
    noise = draw_noise(errors, rng)
    if data.limits is not None:
        noise = np.where(data.limits == 0, noise, 0)
    X = restore_categories(mask_categories(data.X) + noise, data.X)
    stated = np.zeros(X.shape) if data.errors is None else data.errors.fillna(0).to_numpy()
    if errors.ndim == 2 and data.error_covariances is None:
        total = np.hypot(stated, errors)
        return replace(data, X=X, errors=np.where(total > 0, total, np.nan))
    own = stated if data.error_covariances is None else np.nan_to_num(data.error_covariances)
    covariances = _convert_to_covariances(own) + _convert_to_covariances(errors)
    return replace(data, X=X, errors=None, error_covariances=covariances)


def _convert_to_covariances(errors: FloatArray) -> FloatArray:
    if errors.ndim == 3:
        return errors
    return np.where(np.eye(errors.shape[1], dtype=bool), errors[:, :, None] ** 2, 0)
