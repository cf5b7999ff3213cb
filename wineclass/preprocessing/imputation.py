"""The first step of every pipeline whose classifier needs complete rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from wineclass.core.validation import FloatArray, check_rows
from wineclass.preprocessing.tags import AllowNanMixin


class MedianImputer(AllowNanMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace missing values by their feature's median, or 0 if it has no values.

    The results equal those of `SimpleImputer(strategy="median", keep_empty_features=True)`,
    whose input checks take longer than a whole fit of nearest neighbors on a small table.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> FloatArray:
        values = check_rows(self, X, fitting=True, allow_nan=True)
        columns = np.array(values.T, order="C")
        columns.sort(axis=1)  # missing values go last
        counts = len(values) - np.isnan(columns).sum(axis=1)
        middle = np.take_along_axis(columns, np.stack([counts - 1, counts], axis=1) // 2, axis=1)
        self.medians_ = np.where(counts > 0, middle.mean(axis=1), 0.0)
        return self._fill_missing(values)

    def transform(self, X: ArrayLike) -> FloatArray:
        return self._fill_missing(check_rows(self, X, fitting=False, allow_nan=True))

    def _fill_missing(self, values: FloatArray) -> FloatArray:
        missing = np.isnan(values)
        return np.where(missing, self.medians_, values) if missing.any() else values
