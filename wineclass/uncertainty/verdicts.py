"""Per-class thresholds for the verdict "clear" and for the plausible classes."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.conditions import CONDITIONS
from wineclass.uncertainty.formulas import compute_posterior, normalize_logs
from wineclass.uncertainty.validation import ValidationSet

MISS_RATE = 0.05  # the fraction of each class's samples whose plausible classes may omit it
# A class is never ruled out while its likelihood exceeds this fraction of the classes' mean.
MAX_PLAUSIBLE_RATIO = 0.4
MIN_LOG_LIKELIHOOD = -30.0


class HeldOutPredictions(NamedTuple):
    log_likelihoods: FloatArray  # normalized over the classes
    classes: IndexArray
    weights: FloatArray
    condition_codes: IndexArray

    @classmethod
    def from_validation(
        cls, validation: ValidationSet, class_fractions: FloatArray, log_posterior: FloatArray
    ) -> Self:
        log_likelihoods = normalize_logs(log_posterior - np.log(class_fractions))
        weights = validation.weights / class_fractions[validation.classes]
        return cls(log_likelihoods, validation.classes, weights, validation.condition_codes)

    @classmethod
    def make_empty(cls, n_classes: int) -> Self:
        indices = np.zeros(0, np.intp)
        return cls(np.zeros((0, n_classes)), indices, np.zeros(0), indices)

    def compute_clear_thresholds(self, priors: FloatArray, clear_from: float) -> FloatArray:
        """Return, by condition and class, the lowest probability with precision `clear_from`."""
        thresholds = np.full((len(CONDITIONS), len(priors)), float(clear_from))
        probabilities = compute_posterior(self.log_likelihoods, priors)
        predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        surplus = self.weights * priors[self.classes] * ((predicted == self.classes) - clear_from)
        order = np.argsort(-confidence)[: np.count_nonzero(confidence >= clear_from)]
        cells = self.condition_codes * len(priors) + predicted
        totals = np.bincount(cells[order], surplus[order])
        for cell in np.flatnonzero(totals < 0):
            rows = order[cells[order] == cell]
            accepted_count = np.flatnonzero(np.append(0, surplus[rows].cumsum()) >= 0)[-1]
            rejected = rows[min(accepted_count, len(rows) - 1)]
            thresholds.flat[cell] = confidence[rejected] + 1e-9
        return thresholds

    def compute_plausible_thresholds(self) -> FloatArray:
        """Return conformal bounds on the normalized log likelihood, by condition and class."""
        n_classes = self.log_likelihoods.shape[1]
        thresholds = np.full((len(CONDITIONS), n_classes), np.log(MAX_PLAUSIBLE_RATIO / n_classes))
        scores = self.log_likelihoods[np.arange(len(self.classes)), self.classes]
        for code, k in np.ndindex(thresholds.shape):
            own = np.sort(scores[(self.condition_codes == code) & (self.classes == k)])
            if (rank := MISS_RATE * (len(own) + 1)) >= 1:
                thresholds[code, k] = min(thresholds[code, k], own[int(rank) - 1])
            elif len(self.classes):
                # The class is too small for this quantile, so its lowest score is extrapolated.
                thresholds[code, k] = own.min(initial=thresholds[code, k]) + np.log(rank)
        return np.maximum(thresholds, MIN_LOG_LIKELIHOOD)


def format_class_sets(is_included: NDArray[np.bool_], classes: NDArray) -> pd.Index:
    """Return each row's classes as text, joined by "|"."""
    packed = np.ascontiguousarray(np.packbits(is_included, axis=1))
    _, first, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return pd.Index(["|".join(map(str, classes[mask])) for mask in is_included[first]]).take(codes)
