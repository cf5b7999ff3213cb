"""Typicality: the p-value of a sample's distance from the classes that it may belong to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.training.rows import TrainingSet
from wineclass.uncertainty.verdicts.class_model import (
    DISTANCE_COUNT,
    ClassSettings,
    CrossValidatedModels,
)
from wineclass.uncertainty.verdicts.conformal import MIN_P_VALUE, ConformalCalibrator, Scores

# A class this much less likely than the best one would change the typicality by under 0.02, and
# is not evaluated.
MIN_LIKELIHOOD_RATIO = 0.02


class TypicalityCalibration(NamedTuple):
    """The class models' settings, and the held-out rows among which a sample is ranked."""

    settings: ClassSettings
    scores: Scores
    classes: IndexArray
    weights: FloatArray
    is_control: NDArray[np.bool_]


def calibrate_typicality(
    training: TrainingSet, is_control: NDArray[np.bool_] | None = None
) -> TypicalityCalibration:
    """Cross-validate. `is_control` marks the original table's rows from the new batch."""
    fitted = CrossValidatedModels(training, is_control)
    scores = fitted.compute_held_out_scores().select(DISTANCE_COUNT)
    rows = fitted.classes, fitted.weights, fitted.is_control
    return TypicalityCalibration(fitted.settings, scores, *rows)


class TypicalityModel:
    """The class models of a training set, with their conformal calibration."""

    def __init__(
        self, training: TrainingSet, calibration: TypicalityCalibration | None = None
    ) -> None:
        self.calibration = calibration or calibrate_typicality(training)
        settings, scores, classes, weights, is_control = self.calibration
        self.models = settings.create_models(training)
        self._calibrator = ConformalCalibrator(
            scores, classes, weights, is_control, len(self.models), pooled=True
        )

    def compute_p_values(self, k: int, samples: ScaledSamples) -> FloatArray:
        """Return the fraction of the genuine samples of class `k` that are less typical."""
        scores = self.models[k].compute_scores(samples).select(DISTANCE_COUNT)
        return self._calibrator.compute_p_values(k, scores)

    def compute_typicality(self, samples: ScaledSamples, log_likelihoods: FloatArray) -> FloatArray:
        """Average the classes' p-values by their likelihoods, so that priors have no effect."""
        likelihoods = softmax(log_likelihoods, axis=1)
        floors = MIN_LIKELIHOOD_RATIO * likelihoods.max(axis=1, keepdims=True)
        weights = np.maximum(likelihoods - floors, 0)  # continuous where a class drops out
        sums = np.zeros(len(weights))
        for k in np.flatnonzero(weights.any(axis=0)).tolist():
            rows = np.flatnonzero(weights[:, k])
            sums[rows] += weights[rows, k] * self.compute_p_values(k, samples.take(rows))
        return np.clip(sums / weights.sum(axis=1), MIN_P_VALUE, 1)
