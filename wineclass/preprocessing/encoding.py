"""The step that turns categorical features into numbers, for the methods that need them."""

from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wineclass.core.categories import CategoryLevels
from wineclass.preprocessing.tags import AllowNanMixin


class CategoryEncoder(AllowNanMixin, TransformerMixin, BaseEstimator):
    """Replace each `category` column of a DataFrame by indicators, named "feature = level".

    A missing or unseen level gets the training frequencies, which favor no level. The zeros of
    scikit-learn's `OneHotEncoder` would be a level of their own, or equal a dropped one.

    Attributes
    ----------
    categories_ : CategoryLevels
    frequencies_ : ndarray of shape (n_indicators,)
        The mean of each indicator in the training rows.

    Examples
    --------
    >>> X = pd.DataFrame({"sex": pd.Categorical(["f", "m", "m", "m"]), "mass": 4.0})
    >>> CategoryEncoder().fit(X).transform(pd.DataFrame({"sex": ["M", "?"], "mass": 3.5}))
       mass  sex = m
    0   3.5     1.00
    1   3.5     0.75
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Find the levels of `X`, of shape (n_samples, n_features); `y` is ignored."""
        validate_data(self, X, skip_check_array=True)
        self.categories_ = CategoryLevels.from_table(X)
        self.frequencies_ = self.categories_.compute_indicators(X).mean().fillna(0).to_numpy()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the numeric columns, followed by the indicators."""
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self.categories_.expand(X, self.frequencies_)
