"""The evidence that a sample's categorical features give against a class."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.categories import mask_categories, restore_categories
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.folds import (
    assign_specimen_folds,
    encode_class_indices,
    get_specimen_indices,
    get_specimen_weights,
    iter_folds,
)
from wineclass.uncertainty.verdicts.class_model import FOLD_COUNT


class LevelModel:
    """The frequency of each level in each class. A missing or unseen level gives no evidence.

    Let p be a level's frequency in a class, and q its mean frequency in all classes. The evidence
    against the class is log(q / p), less its mean in that class. With one class, q is uniform.
    Only the rows of `data` that `is_fitted` marks are counted, and each specimen counts once.
    """

    def __init__(self, data: Dataset, is_fitted: NDArray[np.bool_] | bool = True) -> None:
        self._data, self._levels = data, data.categories.encode(data.X)
        level_counts = np.array(data.categories.level_counts, int)
        self._feature_indices = np.arange(len(level_counts))
        # The last axis has room for the most levels of any feature, and then for index -1.
        is_level = np.arange(level_counts.max(initial=0) + 1) < level_counts[:, None]
        counts = np.zeros((len(data.classes), *is_level.shape))  # (n_classes, n_features, n_levels)
        cells = encode_class_indices(data)[:, None], self._feature_indices
        weights = get_specimen_weights(data) * is_fitted
        np.add.at(counts, (*cells, self._levels), weights[:, None])
        counts *= is_level

        # Each class has one more specimen, spread evenly over the levels (Perks 1947).
        uniform = is_level / np.maximum(level_counts, 1)[:, None]
        frequencies = (counts + uniform) / (counts.sum(axis=2, keepdims=True) + 1)
        overall = frequencies.mean(axis=0) if len(data.classes) > 1 else uniform
        ratios = np.divide(overall, frequencies, out=np.ones_like(counts), where=is_level)
        self._log_ratios = np.log(ratios)
        means = (frequencies * self._log_ratios).sum(axis=2, keepdims=True)
        self._evidence = (self._log_ratios - means) * is_level
        self._variances = (frequencies * self._evidence**2).sum(axis=2, keepdims=True) * is_level

    def compute_evidence(self, class_indices: IndexArray | int, levels: IndexArray) -> FloatArray:
        """Return the evidence of each value against its row's class, in the shape of `levels`."""
        return self._evidence[np.reshape(class_indices, (-1, 1)), self._feature_indices, levels]

    def compute_scores(self, class_indices: IndexArray | int, levels: IndexArray) -> FloatArray:
        """Return each row's total evidence, in standard deviations of its class."""
        cells = np.reshape(class_indices, (-1, 1)), self._feature_indices, levels
        # The 1 keeps features that hardly depend on the class from being scaled up.
        return self._evidence[cells].sum(axis=1) / np.sqrt(1 + self._variances[cells].sum(axis=1))

    def compute_held_out_scores(self) -> FloatArray:
        """Return `compute_scores` of each training row in its own class."""
        scores, class_indices = np.empty(len(self._data)), encode_class_indices(self._data)
        for model, rows in self._iter_fold_models():
            scores[rows] = model.compute_scores(class_indices[rows], self._levels[rows])
        return scores

    def compute_held_out_ratios(self) -> FloatArray:
        """Return each training row's log-likelihood in each class, less that in its own."""
        likelihoods = np.empty((len(self._data), len(self._log_ratios)))
        for model, rows in self._iter_fold_models():
            log_ratios = model._log_ratios[:, self._feature_indices, self._levels[rows]]
            likelihoods[rows] = -log_ratios.sum(axis=2).T
        own = np.arange(len(self._data)), encode_class_indices(self._data)
        return likelihoods - likelihoods[own][:, None]

    def _iter_fold_models(self) -> Iterator[tuple[LevelModel, IndexArray]]:
        """Yield the rows of each fold, after a model that has not seen their specimens."""
        data = self._data
        # The folds follow a hash of ranks and levels, so neither row order nor units affect them.
        ranks = restore_categories(mask_categories(data.X).rank(), data.X)
        order = np.argsort(pd.util.hash_pandas_object(ranks, index=False).to_numpy())
        rows_in_order = encode_class_indices(data)[order], get_specimen_indices(data)[order]
        folds = assign_specimen_folds(*rows_in_order, FOLD_COUNT, None)[order.argsort()]
        for fold, (_, rows) in enumerate(iter_folds(folds)):
            yield LevelModel(data, folds != fold), rows
