"""Where a sample departs from a class: its residual by feature, and SIMCA's two distances."""

from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.validation import FloatArray
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.verdicts.class_model import CrossValidatedModels, Deviations

# The fraction of a class's variance in the components of the score distance. It only splits the
# distance for the acceptance plot, and affects no p-value.
LEADING_VARIANCE = 0.99


class ResidualModel:
    """The residuals from class `k`, in standard deviations of its held-out rows' residuals."""

    def __init__(self, fitted: CrossValidatedModels, k: int, features: list[str]) -> None:
        self._model, self._features = fitted.models[k], features
        # The model's own variances are right on average, but not in each channel of a spectrum.
        marginal, conditional = [], []
        for models, index, rows in fitted.held_out:
            for _, deviations in models[k].iter_deviations(rows.observed) if index == k else []:
                marginal.append(deviations.residuals)
                conditional.append(deviations.compute_conditional_residuals())
        self._marginal_variances = _compute_mean_squares(marginal, self._model.covariance.variances)
        self._conditional_variances = _compute_mean_squares(conditional, 1.0)

    def compute_residuals(self, sample: ScaledSamples) -> pd.DataFrame:
        """Return the table of `ClaimVerifier.compute_residuals`."""
        [(_, deviations)] = self._model.iter_deviations(sample)
        spreads = np.sqrt(self._marginal_variances + sample.variances[0])
        columns = {
            "from_mean": deviations.residuals[0] / spreads,
            "from_others": self._standardize_conditional(deviations)[0],
        }
        residuals = pd.DataFrame(columns, pd.Index(self._features, name="feature"))
        return residuals[sample.is_present[0]].reindex(residuals.index)

    def summarize_samples(self, samples: ScaledSamples) -> dict[str, Any]:
        """Return each sample's worst feature, and its distance split as SIMCA splits it."""
        covariance = self._model.covariance
        factors = covariance.factors[:, ::-1]  # the largest first
        explained = (factors**2).sum(axis=0).cumsum() / covariance.variances.sum()
        # At least half of the components remain for the orthogonal distance.
        count = min(np.searchsorted(explained, LEADING_VARIANCE) + 1, max(len(explained) // 2, 1))
        totals, leading, largest = np.empty((3, len(samples.values)))
        feature_indices = np.empty(len(totals), np.intp)
        for rows, deviations in self._model.iter_deviations(samples):
            component_scores = deviations.products @ factors[:, :count]  # F' P r
            totals[rows], leading[rows] = deviations.squares, (component_scores**2).sum(axis=1)
            residuals = self._standardize_conditional(deviations)
            feature_indices[rows] = np.abs(residuals).argmax(axis=1)
            largest[rows] = residuals[np.arange(len(rows)), feature_indices[rows]]
        return {
            "deviating_feature": np.array(self._features, object)[feature_indices],
            "deviation": largest,
            "score_distance": leading,
            "orthogonal_distance": np.maximum(totals - leading, 0),
        }

    def _standardize_conditional(self, deviations: Deviations) -> FloatArray:
        fractions = deviations.class_fractions[:, None]  # stated errors need no correction
        variances = 1 + fractions * (self._conditional_variances - 1)
        return deviations.compute_conditional_residuals() / np.sqrt(variances)


def _compute_mean_squares(parts: list[FloatArray], prior: FloatArray | float) -> FloatArray:
    """Return each column's mean square. A cell that was not tested is 0, and does not count."""
    squares = np.concatenate(parts) ** 2
    counts = (squares > 1e-20).sum(axis=0)
    return np.where(counts > 1, squares.sum(axis=0) / np.maximum(counts, 1), prior)
