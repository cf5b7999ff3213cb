"""The first step of every pipeline whose classifier needs complete rows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from wineclass.core.validation import FloatArray, check_rows
from wineclass.preprocessing.tags import AllowNanMixin


class MedianImputer(AllowNanMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace missing values by their feature's median, or 0 if it has no values.

    The results equal those of `SimpleImputer(strategy="median", keep_empty_features=True)`, which
    drops the column names, does not name an infinite cell, and doubles the time of a neighbors fit.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        values = check_rows(self, X, fitting=True, allow_nan=True)
        self.medians_ = pd.DataFrame(values, copy=False).median().fillna(0).to_numpy()
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        values = check_rows(self, X, fitting=False, allow_nan=True)
        return np.where(np.isnan(values), self.medians_, values)
