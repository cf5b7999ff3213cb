"""Scaling each feature, as a scikit-learn transformer."""

from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, check_choice, check_rows
from wineclass.preprocessing.tags import AllowNanMixin

SCALINGS = {"none": "Raw", "l2": "Column L2 norm", "standard": "Standardized"}

MIN_RELATIVE_SPREAD = 4 * np.finfo(float).eps  # a smaller spread is rounding error


class Scaler(AllowNanMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Put the features on one scale, whatever their units. Missing values stay missing.

    Parameters
    ----------
    scaling : {"standard", "l2", "none"}, default="standard"
        "standard" gives each column mean 0 and variance 1, "l2" divides it by its L2 norm, which
        keeps its signs, and "none" leaves it unchanged.
    with_mean : bool, default=True
        If False, "standard" only divides, so that the values keep their signs.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,)
        A row x becomes ``(x - center_) / scale_``.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.Scaler("l2").fit_transform([[3.0], [4.0]])
    array([[0.6],
           [0.8]])
    """

    # A Pipeline would route errors past this step unscaled. Declaring them makes it refuse.
    __metadata_request__fit = __metadata_request__transform = MappingProxyType({"errors": None})

    def __init__(self, scaling: str = "standard", with_mean: bool = True) -> None:
        self.scaling = scaling
        self.with_mean = with_mean

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Compute each column's center and scale.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Ignored.

        Returns
        -------
        self
        """
        check_choice("scaling", self.scaling, SCALINGS)
        X = check_rows(self, X, fitting=True, allow_nan=True)
        self.center_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.scaling == "l2":
            maxima = compute_column_maxima(X)
            norms = np.sqrt(np.nansum(np.square(X / maxima), axis=0))
            self.scale_ = maxima * np.maximum(norms, 1)  # below 1 only for a column of zeros
        elif self.scaling == "standard":
            center, self.scale_, _ = compute_moments(X)
            self.center_ = center * self.with_mean
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the scaled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        scaled = check_rows(self, X, fitting=False, allow_nan=True) - self.center_
        scaled /= self.scale_
        return scaled

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the scaled values, with their errors scaled alike.

        Parameters
        ----------
        measurements : Measurements
            The rows with their errors, limits and error covariances.

        Returns
        -------
        Measurements
            The same parts and shapes, in the scaled units.
        """
        X, errors, limits, covariances = measurements
        return Measurements(
            pd.DataFrame(np.asarray(self.transform(X)), X.index, X.columns, copy=False),
            None if errors is None else errors / self.scale_,
            limits,
            None if covariances is None else covariances / np.outer(self.scale_, self.scale_),
        )

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Return scaled rows in their original units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The scaled rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return np.asarray(X, dtype=float) * self.scale_ + self.center_


def compute_column_maxima(X: FloatArray) -> FloatArray:
    """Return each column's largest magnitude, or 1. Dividing by it prevents overflow in squares."""
    maxima = np.fmax.reduce(np.abs(X), axis=0)
    return np.where(maxima > 0, maxima, 1.0)


def compute_moments(X: FloatArray, ddof: int = 0) -> tuple[FloatArray, FloatArray, Any]:
    """Return each column's mean, deviation (magnitude if constant) and whether it varies."""
    columns = np.array(X.T, order="C")  # contiguous sums are faster, and pairwise
    maxima = compute_column_maxima(columns.T)
    columns /= maxima[:, None]
    missing = np.isnan(columns)
    counts = len(X) - np.count_nonzero(missing, axis=1) if missing.any() else len(X)
    columns[missing] = 0
    centers = columns.sum(axis=1) / np.maximum(counts, 1)
    columns -= centers[:, None]
    columns[missing] = 0
    spreads = np.sqrt(np.einsum("ij,ij->i", columns, columns) / np.maximum(counts - ddof, 1))
    is_varying = spreads > MIN_RELATIVE_SPREAD
    return maxima * centers, maxima * np.where(is_varying, spreads, 1), is_varying
