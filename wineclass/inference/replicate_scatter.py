"""Whether the replicates of a sample differ more than replicates do."""

import numpy as np
import pandas as pd

from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.folds import get_group_indices
from wineclass.inference.scaled_table import ScaledTable
from wineclass.uncertainty.training.preparation import prepare_training_set
from wineclass.uncertainty.verdicts.conformal import MIN_SPECIMENS
from wineclass.uncertainty.verdicts.typicality import TypicalityModel


class ReplicateScatter:
    """A class model of the training rows' residuals from the means of their replicates.

    A table with too few replicates gives the residuals from the class means, which bound those.
    """

    def __init__(self, table: ScaledTable) -> None:
        self._table, training = table, table.training
        specimens = get_group_indices(table.data)[training.table_indices]
        has_replicates = (np.bincount(specimens) > 1).sum() >= MIN_SPECIMENS
        residuals, _ = _subtract_means(
            training.values, specimens if has_replicates else training.classes
        )
        rows = np.flatnonzero(~np.isnan(residuals).all(axis=1))
        classes, weights = np.zeros(len(rows), np.intp), np.ones(len(rows))
        table_of_residuals = Measurements(pd.DataFrame(residuals[rows]))
        prepared = prepare_training_set(table_of_residuals, classes, weights, training.groups[rows])
        self._scaler, self._model = prepared.scaler, TypicalityModel(prepared)

    def compute_p_values(self, samples: Dataset) -> FloatArray:
        """Return a p-value for each row's distance from its replicates. It is 1 without any."""
        scaled, groups = self._table.scale(samples), get_group_indices(samples)
        is_measured = scaled.is_present & (True if scaled.limits is None else scaled.limits == 0)
        residuals, counts = _subtract_means(np.where(is_measured, scaled.values, np.nan), groups)
        # The error variance of such a residual is ((m − 2) s² + mean s²) / (m − 1).
        variances = np.where(is_measured, scaled.variances, np.nan)
        mean_variances = pd.DataFrame(variances).groupby(groups).transform("mean").to_numpy()
        variances = ((counts - 2) * variances + mean_variances) / np.maximum(counts - 1, 1)
        errors = np.sqrt(np.maximum(variances, 0))
        rescaled = self._scaler.transform(Measurements(pd.DataFrame(residuals), errors))
        return self._model.compute_p_values(0, rescaled._replace(correlations=scaled.correlations))


def _subtract_means(values: FloatArray, groups: IndexArray) -> tuple[FloatArray, IndexArray]:
    """Return (x − mean) √(m / (m − 1)), which varies as x does, and each group's m values."""
    grouped = pd.DataFrame(values).groupby(groups)
    means, counts = grouped.transform("mean").to_numpy(), grouped.transform("count").to_numpy()
    corrections = np.sqrt(counts / np.maximum(counts - 1, 1))
    return np.where(counts > 1, (values - means) * corrections, np.nan), counts
