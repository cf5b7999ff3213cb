"""The training rows in standardized units, and their summaries by class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wineclass.core.covariance import ClassScatter
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.samples import RowSelection, take_rows


class TrainingRows(NamedTuple):
    """Distinct training rows, sorted by class."""

    values: FloatArray  # complete: missing, imprecise and censored cells are imputed
    imputation_variances: FloatArray  # 0 for an exact value
    is_unknown: NDArray[np.bool_]  # missing, or too imprecise to locate the row
    error_variances: FloatArray  # as stated; only the plain formula uses them
    classes: IndexArray
    weights: FloatArray
    groups: IndexArray  # equal for replicates
    table_indices: IndexArray  # row indices in the table given to fit

    def take(self, rows: RowSelection) -> TrainingRows:
        return TrainingRows._make(
            take_rows(array, rows) if array.ndim == 2 else array[rows] for array in self
        )

    def compute_scatter(self) -> ClassScatter:
        return ClassScatter(
            self.values, self.classes, self.weights, self.groups, self.imputation_variances
        )

    def split_classes(self) -> list[ClassRows]:
        bounds = [0, *np.cumsum(np.bincount(self.classes))]
        return [ClassRows(self.take(slice(*pair))) for pair in pairwise(bounds)]


class ClassRows:
    """The rows of one class, with their moments."""

    def __init__(self, rows: TrainingRows) -> None:
        self.values, self.is_unknown = rows.values, rows.is_unknown
        self.error_variances, self.table_indices = rows.error_variances, rows.table_indices
        self.total_weight = rows.weights.sum()
        self.fractions = rows.weights / self.total_weight
        self.group_count = len(np.unique(rows.groups))
        self.mean = self.fractions @ self.values
        self.imputation_variance = self.fractions @ rows.imputation_variances
        self.variance = self.fractions @ (self.values - self.mean) ** 2 + self.imputation_variance


def hash_rows(values: FloatArray) -> FloatArray:
    """Return a sort key per row that is unrelated to its class and to the order of the columns."""
    return np.nansum(np.sin(100 * values + 1), axis=1)


def rank_features(values: FloatArray, row_offsets: FloatArray) -> IndexArray:
    """Return a permutation that follows the columns' contents, for pairing them with draws."""
    return hash_rows((values + row_offsets).T).argsort().argsort()
