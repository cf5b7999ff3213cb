"""A training table and its samples in the units of the class models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.specimens import count_specimens
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.folds import encode_class_indices, get_group_indices
from wineclass.preprocessing.registry import build_steps
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.training.preparation import prepare_training_set


class ScaledTable:
    """A labelled table after its preprocessing steps, prepared as the uncertainty classifier does.

    Attributes
    ----------
    data : Dataset
        The table as it was given. Its weights are ignored. Only numeric features are scaled.
    training : TrainingSet
        Its distinct rows, scaled, imputed, and in an order that does not depend on the table's.
    features : list of str
        The columns after the preprocessing steps.
    class_indices : ndarray of shape (n_rows,)
        Each row's index into `data.classes`.
    level_indices : ndarray of shape (n_rows, n_categorical_features)
        The result of `encode_levels` for `data`.
    specimen_counts : ndarray of shape (n_classes,)
        Replicates count once, with or without ids.
    """

    def __init__(self, data: Dataset, preprocessing: Sequence[str]) -> None:
        self.data, self.class_indices = data, encode_class_indices(data)
        self.preprocessing, self.level_indices = preprocessing, self.encode_levels(data)
        self._steps, measurements = build_steps(preprocessing), data.numeric.measurements
        for step in self._steps:
            measurements = step.fit(measurements.X).transform_measurements(measurements)
        self.features = measurements.X.columns.tolist()
        weights, groups = np.ones(len(data)), get_group_indices(data)
        self.training = prepare_training_set(measurements, self.class_indices, weights, groups)
        self.specimen_counts = self.count_specimens(np.ones(len(data), bool))

    def count_specimens(self, is_counted: NDArray[np.bool_]) -> IndexArray:
        """Return each class's number of specimens among the marked rows of `data`."""
        rows, mask = self.training, is_counted[self.training.table_indices]
        return count_specimens(rows.classes[mask], rows.groups[mask], len(rows.class_slices))

    def scale(self, samples: Dataset) -> ScaledSamples:
        """Return samples with the table's steps replayed, preprocessed and scaled."""
        measurements = self.data.numeric.replay(samples).measurements
        for step in self._steps:
            measurements = step.transform_measurements(measurements)
        scaler = self.training.scaler
        return scaler.transform(measurements).subtract_noise(scaler.noise_variances)

    def encode_levels(self, samples: Dataset) -> IndexArray:
        """Return the index of each categorical value's level, or -1 if it is missing or unseen."""
        categories = self.data.categories
        return categories.encode(self.data.replay(samples).X if categories else samples.X)

    def scale_raw_values(self, X: FloatArray) -> FloatArray:
        """Return `scale` for an array of the numeric `input_features`, with NaN where missing."""
        samples = self.scale(Dataset(pd.DataFrame(X, columns=self.data.numeric.input_features)))
        return np.where(samples.is_present, samples.values, np.nan)
