"""Measured values with their uncertainty, and the interfaces of the estimators that use it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wineclass.core.categories import get_categorical_features, restore_categories
from wineclass.core.validation import FloatArray, IndexArray


class Measurements(NamedTuple):
    """What passes from one step of a `Model` to the next. Each array has one row per sample."""

    X: pd.DataFrame  # NaN is missing; a `category` column has no error or limit
    errors: FloatArray | None = None  # one standard deviation per value; NaN is not stated
    limits: FloatArray | None = None  # -1 for an upper limit, +1 for a lower limit, else 0
    error_covariances: FloatArray | None = None  # only if correlated; the diagonals are errors²

    def get_metadata(self) -> dict[str, FloatArray]:
        """Return the fields other than `X` that are given, as keyword arguments."""
        fields = zip(self._fields[1:], self[1:], strict=True)
        return {name: value for name, value in fields if value is not None}

    def take(self, rows: slice | IndexArray) -> Measurements:
        """Return the rows at these indices, of every field."""
        arrays = (None if array is None else array[rows] for array in self[1:])
        return Measurements(self.X.iloc[rows], *arrays)

    def select_columns(self, names: Sequence[str]) -> Measurements:
        """Return the named columns of every field, in this order."""
        if self.X.columns.tolist() == list(names):
            return self
        indices = self.X.columns.get_indexer(names)
        X, errors, limits, covariances = self
        return Measurements(
            X[list(names)],
            None if errors is None else errors[:, indices],
            None if limits is None else limits[:, indices],
            None if covariances is None else covariances[:, indices[:, None], indices],
        )

    def select_numeric(self) -> Measurements:
        """Return every field without the categorical features."""
        if not (categorical := get_categorical_features(self.X)):
            return self
        return self.select_columns(self.X.columns.drop(categorical))

    def map_numeric(self, transform: Callable[[Measurements], Measurements]) -> Measurements:
        """Apply `transform` to the numeric features, and keep the categorical ones beside them."""
        if (numeric := self.select_numeric()) is self:
            return transform(self)
        X, errors, limits, covariances = transform(numeric)
        dropped = numeric.X.columns.difference(X.columns, sort=False)
        names = self.X.columns.drop(dropped).union(X.columns, sort=False)
        # Index -1, that of each categorical feature, selects the padding.
        indices, padding = X.columns.get_indexer(names), [(0, 0), (0, 1), (0, 1)]
        if errors is not None:
            errors = np.pad(errors, padding[:2], constant_values=np.nan)[:, indices]
        if limits is not None:
            limits = np.pad(limits, padding[:2])[:, indices]
        if covariances is not None:
            covariances = np.pad(covariances, padding)[:, indices[:, None], indices]
        X = restore_categories(X.reindex(columns=names), self.X)
        return Measurements(X, errors, limits, covariances)


@runtime_checkable
class ErrorPropagator(Protocol):
    """A fitted transformer that maps errors and limits together with the values."""

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the transformed values, with the errors and limits that apply to them."""


@runtime_checkable
class ErrorAwareClassifier(Protocol):
    """A classifier whose methods take `Measurements.get_metadata()` as keyword arguments."""

    def fit(self, X: ArrayLike, y: ArrayLike, **metadata: Any) -> Self:
        """Fit on training rows with their errors, limits, `sample_weight` and `groups`."""

    def predict_proba(self, X: ArrayLike, **metadata: Any) -> FloatArray:
        """Return the class probabilities, of shape (n_samples, n_classes)."""

    def assess(self, X: ArrayLike, **metadata: Any) -> pd.DataFrame:
        """Return one row per sample: `predicted`, `verdict`, `typicality` and `p_<class>`."""

    def explain(self, x: ArrayLike, **metadata: Any) -> Any:
        """Return the result for one sample, with its reasons."""

    def with_priors(self, priors: Any) -> Self:
        """Return a copy that equals a refit with these priors."""
