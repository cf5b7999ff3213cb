"""Whitening by a covariance, as a scikit-learn transformer."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, qr
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.covariance import OAS

from wineclass.core.exceptions import InputError
from wineclass.core.threads import limit_blas_threads, run_in_blocks
from wineclass.core.validation import FloatArray, check_rows, encode_labels
from wineclass.preprocessing.scaling import compute_moments

MIN_VARIANCE = 1e-11  # a standardized direction with less variance is singular
MAX_SERIAL_SIZE = 2**12  # BLAS starts no threads for a table of this many values
BLOCK_TERMS = 2**23  # the multiplications in one block of rows


class Whitener(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Map x to Gx, so that Euclidean distances become Mahalanobis distances.

    Parameters
    ----------
    covariance_of : label, default=None
        The class whose covariance is used, or None for the covariance of all rows.

    Attributes
    ----------
    factor_ : ndarray of shape (n_features, n_features)
        G, the upper Cholesky factor of the inverse covariance.

    Examples
    --------
    >>> import numpy as np
    >>> import wineclass as wc
    >>> whitened = wc.Whitener().fit_transform(wc.load_wine().X)
    >>> np.allclose(np.cov(whitened.T), np.eye(13))
    True
    """

    def __init__(self, covariance_of: Any = None) -> None:
        self.covariance_of = covariance_of

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Compute the whitening factor.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The labels, needed if `covariance_of` names a class.

        Returns
        -------
        self
        """
        self.factor_ = compute_whitening_factor(
            check_rows(self, X, fitting=True), y, self.covariance_of
        )
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return Gx for each row x.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return whiten(check_rows(self, X, fitting=False), self.factor_)


def whiten(X: FloatArray, factor: FloatArray) -> FloatArray:
    """Return Gx for each row x."""
    whitened = np.empty(X.shape)
    with _limit_blas_threads_if_large(X):
        run_in_blocks(
            lambda block: np.matmul(X[block], factor.T, out=whitened[block]),
            len(X),
            max(256, BLOCK_TERMS // factor.size),
        )
    return whitened


def _limit_blas_threads_if_large(X: FloatArray) -> AbstractContextManager[Any]:
    """BLAS threads busy-wait after a large product, which slows down the next computation."""
    return limit_blas_threads() if X.size > MAX_SERIAL_SIZE else nullcontext()


def compute_whitening_factor(X: FloatArray, y: ArrayLike | None, covariance_of: Any) -> FloatArray:
    """Return upper triangular G, with GᵀG the inverse covariance of all rows or of one class."""
    rows = X if covariance_of is None else X[_select_class(y, len(X), covariance_of)]
    center, scale, is_varying = compute_moments(rows, ddof=1)
    standardized = rows - center
    standardized /= scale
    with _limit_blas_threads_if_large(X):
        if is_varying.all():
            return _compute_decorrelating_factor(standardized) / scale
        factor = np.eye(X.shape[1])
        if is_varying.any():
            factor[np.ix_(is_varying, is_varying)] = _compute_decorrelating_factor(
                standardized[:, is_varying]
            )
    scale[~is_varying] = compute_moments(X[:, ~is_varying], ddof=1)[1]
    return factor / scale


def _select_class(y: ArrayLike | None, n_rows: int, label: Any) -> Any:
    classes, class_indices = encode_labels(y, n_rows)
    if label not in (labels := classes.tolist()):
        raise InputError(
            f"covariance_of names no class, {label!r}: choose from {labels}, or None for all rows."
        )
    return class_indices == labels.index(label)


def _compute_decorrelating_factor(Z: FloatArray) -> FloatArray:
    """Return the factor for standardized rows, where singularity does not depend on units."""
    n_rows, n_features = Z.shape
    if n_rows > n_features:
        correlation = Z.T @ Z / (n_rows - 1)
        if (factor := _compute_inverse_factor(correlation)) is not None:
            return factor
    if n_rows <= n_features or len(np.unique(Z, axis=0)) <= n_features:
        # Too few rows to span the features: shrink the correlations towards zero.
        shrunk = OAS(store_precision=False, assume_centered=True).fit(Z)
        correlation = shrunk.covariance_ * n_rows / (n_rows - 1)
        if (factor := _compute_inverse_factor(correlation)) is not None:
            return factor
    # Some features are sums of others. Directions in which no row varies get unit variance,
    # which leaves the distances between such rows as they are without the redundant features.
    variances, directions = np.linalg.eigh(correlation)
    variances[variances < MIN_VARIANCE * n_features] = 1
    upper = qr((directions / np.sqrt(variances)).T, mode="r")[0]
    return upper * np.sign(upper.diagonal())[:, None]


def _compute_inverse_factor(matrix: FloatArray) -> FloatArray | None:
    """Return the upper Cholesky factor of the inverse, or None if `matrix` is singular."""
    lower, failed = lapack.dpotrf(matrix[::-1, ::-1], lower=True)
    if failed or lower.diagonal().min() ** 2 < MIN_VARIANCE:
        return None
    return lapack.dtrtri(lower, lower=True)[0][::-1, ::-1]
