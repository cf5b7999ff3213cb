"""The base class of the steps that transform each row, with first-order error propagation."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, check_rows
from wineclass.preprocessing.channels import fill_missing_values
from wineclass.preprocessing.tags import AllowNanMixin

MAX_COVARIANCE_FEATURES = 32  # a covariance matrix per spectrum would not fit in memory


class LowRankJacobian(NamedTuple):
    """Each row's Jacobian as (I - Σ u vᵀ) diag(gains). Arrays broadcast to the shape of X."""

    gains: FloatArray
    terms: list[tuple[FloatArray, FloatArray]]

    def propagate_variances(self, variances: FloatArray) -> FloatArray:
        """Return the output variances for independent input errors."""
        scaled = variances * self.gains**2
        result = scaled.copy()
        for u, v in self.terms:
            weighted = scaled * v
            cross_terms = sum(
                other_u * np.vecdot(weighted, other_v)[:, None] for other_u, other_v in self.terms
            )
            result += u * (cross_terms - 2 * weighted)
        return result

    def to_dense(self, n_features: int) -> FloatArray:
        """Return the Jacobians, of shape (n_samples or 1, n_features, n_features)."""
        low_rank = sum(u[..., :, None] * v[..., None, :] for u, v in self.terms)
        return (np.eye(n_features) - low_rank) * self.gains[..., None, :]


class SparseJacobian(NamedTuple):
    """The matrix of a linear filter, which is the Jacobian of every row."""

    matrix: csr_array

    def propagate_variances(self, variances: FloatArray) -> FloatArray:
        """Return the output variances for independent input errors."""
        return variances @ self.matrix.power(2).T

    def to_dense(self, n_features: int) -> FloatArray:
        """Return the Jacobian, of shape (n_features, n_features)."""
        return self.matrix.toarray()


type Jacobian = LowRankJacobian | SparseJacobian


class RowTransformer(AllowNanMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """A function of each row. Missing values are estimated for it, and stay missing."""

    _interpolates = True  # whether adjacent columns have similar values

    def _check_parameters(self) -> None:
        """Raise an InputError if a parameter is invalid for any table."""

    @abstractmethod
    def _fit_rows(self, X: FloatArray) -> None:
        """Validate the table and set the subclass's fitted attributes."""

    @abstractmethod
    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        """Return the transformed complete rows and their Jacobian."""

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Fit on `X` of shape (n_samples, n_features), in which NaN is missing; `y` is ignored."""
        self.__dict__.pop("mean_", None)  # a failed fit leaves the step unfitted
        self._check_parameters()
        values = check_rows(self, X, fitting=True, allow_nan=True)
        self._fit_rows(values)
        counts, sums = len(values), values.sum(axis=0)
        if np.isnan(sums).any():
            counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
            sums = np.nansum(values, axis=0)
        if self._adds_errors():
            self.variances_ = np.nansum((values - sums / counts) ** 2, axis=0) / counts
        self.mean_ = sums / counts
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the transformed rows, of the same shape as `X`."""
        return self._transform_values(self._check_values(X))[0]

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the transformed values with their errors, to first order.

        A limit stays a limit, because each output increases with its own input. The errors'
        covariances are returned if they were given, or if there are at most 32 features.
        """
        X, errors, limits, covariances = measurements
        values = self._check_values(X)
        transformed, jacobian = self._transform_values(values)
        missing = np.isnan(values)
        if errors is None and self._adds_errors() and missing.any():
            errors = np.full(values.shape, np.nan)
        if errors is not None:
            variances = np.nan_to_num(errors) ** 2
            if missing.any():  # estimates get the row's mean variance
                variances[missing] = 0
                counts = np.maximum((~missing).sum(axis=1, keepdims=True), 1)
                variances += missing * variances.sum(axis=1, keepdims=True) / counts
            if covariances is None and values.shape[1] <= MAX_COVARIANCE_FEATURES:
                covariances = variances[:, :, None] * np.eye(values.shape[1])
            if self._adds_errors() and covariances is not None:
                covariances = covariances + missing[:, None] * np.diag(self.variances_)
            if covariances is None:
                variances = jacobian.propagate_variances(variances)
            else:
                dense = jacobian.to_dense(values.shape[1])
                covariances = dense @ np.nan_to_num(covariances) @ dense.mT
                variances = covariances.diagonal(axis1=1, axis2=2)
            is_unstated = missing | (np.isnan(errors) & (variances == 0))
            errors = np.where(is_unstated, np.nan, np.sqrt(variances.clip(min=0)))
        frame = pd.DataFrame(transformed, X.index, X.columns, copy=False)
        return Measurements(frame, errors, limits, covariances)

    def _adds_errors(self) -> bool:
        """Return whether the estimate of a missing value gives the whole row an error."""
        return not self._interpolates and self.n_features_in_ <= MAX_COVARIANCE_FEATURES

    def _check_values(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self, "mean_")
        return check_rows(self, X, fitting=False, allow_nan=True)

    def _transform_values(self, values: FloatArray) -> tuple[FloatArray, Jacobian]:
        complete = fill_missing_values(values, self.mean_, interpolate=self._interpolates)
        transformed, jacobian = self._linearize(complete)
        if complete is not values:
            transformed[np.isnan(values)] = np.nan
        return transformed, jacobian
