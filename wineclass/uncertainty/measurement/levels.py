"""Categorical features and patterns of missing values, as indices into one list of all levels."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from wineclass.core.categories import CategoryLevels
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray

UNKNOWN_LEVEL = -1
# Added to a level's observed and expected count in a class: the mean of a Poisson rate ratio under
# an exponential prior. A level that no training row has then gets the ratio 1.
PRIOR_COUNT = 1.0


def convert_categories(X: pd.DataFrame, categories: CategoryLevels) -> pd.DataFrame:
    """Return X with level indices for categories: NaN if missing, and −1 for an unseen level."""
    indices = categories.encode(X)
    X = X.copy(deep=False)
    X[categories.features] = np.where(X[categories.features].isna(), np.nan, indices)
    return X


class LevelEncoder:
    """Splits a table from `convert_categories` into its numeric features and its levels.

    With `use_missingness`, "missing" is one more level of each feature that has gaps in the
    training table. A numeric feature then has a column of levels too: "present" and "missing".

    Attributes
    ----------
    numeric_features : ndarray of shape (n_numeric_features,)
        Indices into the table's features.
    column_features : ndarray of shape (n_columns,)
        The feature of each column of levels.
    level_columns : ndarray of shape (n_levels,)
        The column of each level.
    """

    def __init__(
        self, X: FloatArray, features: pd.Index, categories: CategoryLevels, use_missingness: bool
    ) -> None:
        categorical_features = features.get_indexer_for(categories.features)
        self.numeric_features = np.delete(np.arange(len(features)), categorical_features)
        self._feature_count = len(features)
        gap_counts = np.isnan(X).sum(axis=0)
        has_missing_level = use_missingness & (gap_counts > 0) & (gap_counts < len(X))
        level_counts = np.ones(len(features), np.intp)
        level_counts[categorical_features] = categories.level_counts
        level_counts += has_missing_level
        # A single level is no evidence. The order does not depend on that of the table's columns.
        order = np.lexsort([features.astype(str), gap_counts])
        self.column_features = columns = order[level_counts[order] > 1]
        self.level_columns = np.repeat(np.arange(len(columns)), level_counts[columns])
        stops = level_counts[columns].cumsum()
        self._first_levels = stops - level_counts[columns]
        self._missing_levels = np.where(has_missing_level[columns], stops - 1, UNKNOWN_LEVEL)
        self._is_categorical = np.isin(columns, categorical_features)

    def select_numeric(self, table: Measurements) -> Measurements:
        """Return the numeric features, or one constant if there are none."""
        if not len(self.numeric_features):
            return Measurements(pd.DataFrame(np.zeros(len(table.X))))
        return table.select_columns(table.X.columns[self.numeric_features].tolist())

    def encode(self, table: Measurements) -> IndexArray | None:
        """Return the levels, of shape (n_samples, n_columns), or None if there are no columns."""
        if not len(self.column_features):
            return None
        cells = table.X.to_numpy()[:, self.column_features]
        indices = np.where(self._is_categorical, np.nan_to_num(cells), 0).astype(np.intp)
        levels = np.where(indices < 0, UNKNOWN_LEVEL, self._first_levels + indices)
        return np.where(np.isnan(cells), self._missing_levels, levels)

    def sum_by_feature(self, numeric_values: FloatArray, column_values: FloatArray) -> FloatArray:
        """Return the values of the numeric features and of the columns, in the table's order."""
        totals = np.zeros(self._feature_count)
        totals[self.numeric_features] = numeric_values[: len(self.numeric_features)]
        totals[self.column_features] += column_values
        return totals


class LevelFrequencies(NamedTuple):
    """How often each level occurs in each class. The arrays have shape (n_levels, n_classes)."""

    log_ratios: FloatArray  # log(p(level | class) / p(level))
    probabilities: FloatArray  # p(level | class)

    @classmethod
    def from_rows(
        cls, levels: IndexArray, level_columns: IndexArray, classes: IndexArray, weights: FloatArray
    ) -> Self:
        """Count the known levels of rows whose weights are in specimens."""
        rows, columns = np.nonzero(levels != UNKNOWN_LEVEL)
        counts = np.zeros((len(level_columns), classes.max() + 1))
        np.add.at(counts, (levels[rows, columns], classes[rows]), weights[rows])
        starts = np.unique(level_columns, return_index=True)[1]

        def sum_within_columns(table: FloatArray) -> FloatArray:
            return np.add.reduceat(table, starts)[level_columns]

        # The expected counts are those of a contingency table, if level and class are independent.
        level_totals = counts.sum(axis=1, keepdims=True) + 1e-100
        expected = level_totals * sum_within_columns(counts) / sum_within_columns(level_totals)
        ratios = (counts + PRIOR_COUNT) / (expected + PRIOR_COUNT)
        smoothed = ratios * level_totals
        return cls(np.log(ratios), smoothed / sum_within_columns(smoothed))

    def compute_evidence(self, levels: IndexArray) -> FloatArray:
        """Return each sample's sum of log ratios, of shape (n_samples, n_classes)."""
        return encode_one_hot(levels, len(self.log_ratios)) @ self.log_ratios

    def draw_unknown(
        self, levels: IndexArray, classes: IndexArray, uniforms: FloatArray
    ) -> IndexArray:
        """Replace each unknown level by the quantile in `uniforms` of its class's distribution."""
        n_levels, n_columns = len(self.probabilities), levels.shape[1]
        rows, columns = np.nonzero(levels == UNKNOWN_LEVEL)
        # Each column of each class adds 1 to this sum, so one search serves them all.
        cumulative = self.probabilities.T.cumsum()
        targets = classes[rows] * n_columns + columns + uniforms[rows, columns]
        levels = levels.copy()
        levels[rows, columns] = np.searchsorted(cumulative, targets) % n_levels
        return levels


def encode_one_hot(levels: IndexArray, level_count: int) -> FloatArray:
    """Return indicators of shape (n_samples, level_count). An unknown level sets none."""
    indicators = np.zeros((len(levels), level_count + 1))  # UNKNOWN_LEVEL indexes the last column
    np.put_along_axis(indicators, levels, 1, axis=1)
    return indicators[:, :-1]
