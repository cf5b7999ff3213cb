"""Means, covariances and correlations, of all rows and of each class.

Missing values are left out pair by pair, and a statistic with too few rows is NaN. Categorical
features are left out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset

ALL = "all"


def means(data: Dataset) -> pd.DataFrame:
    """Compute the mean of each feature, for all rows and for each class.

    Parameters
    ----------
    data : Dataset
        The table.

    Returns
    -------
    DataFrame of shape (1 + n_classes, n_features)
        The first row is "all". A class that is itself named all becomes "all (class)".

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.means(wc.load_iris())["Petal length"].round(2).tolist()
    [3.76, 1.46, 4.26, 5.55]
    """
    groups = _split_by_class(data)
    index = pd.Index(list(groups), dtype=object, tupleize_cols=False)
    return pd.DataFrame(
        np.array([_compute_means(X) for X in groups.values()]), index, data.numeric.X.columns
    )


def covariances(data: Dataset) -> dict[Any, pd.DataFrame]:
    """Compute covariance matrices, with divisor N - 1, for all rows and for each class.

    Parameters
    ----------
    data : Dataset
        The table.

    Returns
    -------
    dict of DataFrame of shape (n_features, n_features)
        The keys are the row names of `means`.

    Examples
    --------
    >>> import wineclass as wc
    >>> list(wc.covariances(wc.load_wine()))
    ['all', 1, 2, 3]
    """
    return _compute_matrices(data, _compute_covariance)


def correlations(data: Dataset) -> dict[Any, pd.DataFrame]:
    """Compute Pearson correlation matrices, for all rows and for each class.

    Parameters
    ----------
    data : Dataset
        The table.

    Returns
    -------
    dict of DataFrame of shape (n_features, n_features)
        The keys are the row names of `means`.

    Examples
    --------
    >>> import wineclass as wc
    >>> print(wc.correlations(wc.load_iris())["all"].loc["Petal length", "Petal width"].round(2))
    0.96
    """
    return _compute_matrices(data, _compute_correlation)


def _split_by_class(data: Dataset) -> dict[Any, FloatArray]:
    X, classes = data.numeric.values.to_numpy(dtype=float), data.classes
    groups = {ALL: X}
    if classes:
        class_indices = pd.Index(classes).get_indexer(data.y)
        renamed = ALL
        while renamed in classes:
            renamed += " (class)"
        for class_index, label in enumerate(classes):
            groups[renamed if label == ALL else label] = X[class_indices == class_index]
    return groups


def _compute_matrices(
    data: Dataset, formula: Callable[[FloatArray], FloatArray]
) -> dict[Any, pd.DataFrame]:
    names = data.numeric.X.columns
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            key: pd.DataFrame(formula(X), names, names) for key, X in _split_by_class(data).items()
        }


def _compute_means(X: FloatArray) -> FloatArray:
    return pd.DataFrame(X, copy=False).mean().to_numpy()


def _compute_pairwise_sums(X: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the count, Σ dᵢdⱼ and Σ dᵢ² over the rows that have both features i and j.

    d is a deviation from the mean of those rows.
    """
    is_missing = np.isnan(X)
    if is_missing.any():
        Z, shared = np.where(is_missing, 0, X - _compute_means(X)), (~is_missing).astype(float)
    else:  # every pair has the same rows, so one column is enough
        shared = np.ones((len(X), 1))
        Z = X - shared.T @ X / len(X)
    gram, counts, sums = Z.T @ Z, shared.T @ shared, Z.T @ shared
    squares = np.square(Z).T @ shared if is_missing.any() else gram.diagonal()[:, None]
    spreads = squares - sums * sums / counts
    spreads[spreads <= 1e-12 * squares] = 0  # a constant feature leaves only rounding
    products = np.where((spreads == 0) | (spreads.T == 0), 0, gram - sums * sums.T / counts)
    return counts, products, spreads


def _compute_covariance(X: FloatArray) -> FloatArray:
    counts, products, _ = _compute_pairwise_sums(X)
    return products / np.where(counts > 1, counts - 1, np.nan)


def _compute_correlation(X: FloatArray) -> FloatArray:
    _, products, spreads = _compute_pairwise_sums(X)
    lengths = np.sqrt(spreads)
    return np.clip(products / (lengths * lengths.T), -1, 1)
