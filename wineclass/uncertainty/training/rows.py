"""The prepared training rows, their statistics by class, and their cross-validation folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wineclass.core.covariance import ClassScatter, Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data import noise
from wineclass.data.folds import assign_specimen_folds
from wineclass.uncertainty.measurement.levels import LevelFrequencies
from wineclass.uncertainty.measurement.samples import (
    MAX_TEMPORARY_SIZE,
    ScaledSamples,
    WithinClassScaler,
    iter_chunks,
    take_rows,
)

MAX_HELD_OUT = 2000  # rows in all folds; a rate of 5% then has a standard error of 0.5%
MIN_CLASS_SUBSAMPLE = 5  # so that a subsample of many classes has each class in all four folds
MAX_DONORS = 500  # per class, so that the time of hot-deck imputation is linear in the rows


class Censoring(NamedTuple):
    """Lower and upper bounds from the training limits. They are infinite where there are none."""

    class_limits: FloatArray  # (n_classes, 2, n_features): a class's values are unresolved outside
    bounds: FloatArray  # (2, n_features): no class is resolved outside

    def clip(self, samples: ScaledSamples) -> ScaledSamples:
        """Move values to the bounds, beyond which the model would extrapolate imputed values."""
        if np.isinf(self.bounds).all():
            return samples
        return samples._replace(values=np.clip(samples.values, *self.bounds) * samples.is_present)

    def censor(self, samples: ScaledSamples, class_index: int) -> ScaledSamples:
        """Record values beyond a class's detection limits as its training rows were: as limits."""
        if np.isinf(self.class_limits[class_index]).all():
            return samples
        clipped = np.clip(samples.values, *self.class_limits[class_index])
        sides = np.sign(samples.values - clipped) * samples.is_present
        values = np.where(sides, clipped, samples.values)
        if samples.limits is not None:
            sides = np.where(samples.limits, samples.limits, sides)
        return samples._replace(values=values, limits=sides)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Distinct training rows in scaled units, sorted by class, from `prepare_training_set`.

    Their order does not depend on the order or the units of the table.
    """

    # Tables of shape (n_rows, n_features).
    observed: ScaledSamples  # as measured, with the part of each error that exceeds the typical one
    values: FloatArray  # complete: missing, imprecise and censored cells are imputed
    imputation_variances: FloatArray  # of `values`; 0 for an exact value
    label_free_values: FloatArray  # imputed without the labels, for rows that are held out
    is_unknown: NDArray[np.bool_]  # missing, or too imprecise to locate the row
    error_variances: FloatArray  # as stated, for the plain formula; otherwise 0
    # Arrays of shape (n_rows,).
    classes: IndexArray
    weights: FloatArray
    groups: IndexArray  # equal for replicates
    table_indices: IndexArray  # the rows' indices in the table given to fit
    # Shared by every subset of the rows.
    scaler: WithinClassScaler
    censoring: Censoring
    feature_ranks: IndexArray  # pairs features with random numbers, in any order of the columns
    level_columns: IndexArray  # see `LevelEncoder`
    _covariances: dict[tuple[float, bool], list[Covariance]] = field(
        default_factory=dict, init=False
    )

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: NDArray) -> TrainingSet:
        """Return the rows that a mask or ascending indices select."""
        observed = self.observed.take(rows)
        is_complete = self.values is self.observed.values  # one copy then serves three fields
        return replace(
            self,
            observed=observed,
            values=observed.values if is_complete else self.values[rows],
            imputation_variances=take_rows(self.imputation_variances, rows),
            label_free_values=observed.values if is_complete else self.label_free_values[rows],
            is_unknown=self.is_unknown[rows],
            error_variances=take_rows(self.error_variances, rows),
            classes=self.classes[rows],
            weights=self.weights[rows],
            groups=self.groups[rows],
            table_indices=self.table_indices[rows],
        )

    @cached_property
    def class_slices(self) -> list[slice]:
        """The rows of each class."""
        bounds = [0, *np.cumsum(np.bincount(self.classes)).tolist()]
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    @cached_property
    def class_fractions(self) -> FloatArray:
        """Each class's fraction of the total weight."""
        return np.bincount(self.classes, self.weights) / self.weights.sum()

    @cached_property
    def row_fractions(self) -> FloatArray:
        """Each row's fraction of its class's weight."""
        return self.weights / np.bincount(self.classes, self.weights)[self.classes]

    @cached_property
    def total_variances(self) -> FloatArray:
        """Each feature's variance over all classes, which is at least the within-class one."""
        return np.maximum(self.values.var(axis=0), 1)

    @cached_property
    def scatter(self) -> ClassScatter:
        """The class means, and the scatter about them."""
        return ClassScatter(
            self.values, self.classes, self.weights, self.groups, self.imputation_variances
        )

    @cached_property
    def level_frequencies(self) -> LevelFrequencies:
        """The frequencies of `observed.levels`. Replicates together count as one specimen."""
        assert self.observed.levels is not None
        weights = self.weights * len(np.unique(self.groups)) / self.weights.sum()
        levels = self.observed.levels
        return LevelFrequencies.from_rows(levels, self.level_columns, self.classes, weights)

    @cached_property
    def hot_deck(self) -> TrainingSet:
        """The same rows, with each unknown cell copied from the nearest row that has one.

        A fold imputes its own, or a held-out row would be compared with values copied from it.
        """
        return _impute_hot_deck(self)

    def draw_noise(self, errors: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return noise with the same numbers for a feature in any order of the columns."""
        ranks = self.feature_ranks
        return noise.draw_noise(errors[:, ranks.argsort()], rng)[:, ranks]

    def estimate_covariances(
        self, ridge_factor: float = 1.0, pooled: bool = False
    ) -> list[Covariance]:
        """Return each class's shrunk covariance. The last result is kept, for the next width."""
        if (covariances := self._covariances.get((ridge_factor, pooled))) is None:
            floor = self.scaler.resolution_variances
            covariances = self.scatter.shrink(ridge_factor, pooled, floor)
            self._covariances.clear()
            self._covariances[ridge_factor, pooled] = covariances
        return covariances


def _impute_hot_deck(rows: TrainingSet) -> TrainingSet:
    """Copy each unknown cell, with its error, from the nearest row of its class that has one.

    A wide imputed distribution would reach samples that no narrow kernel does, and the class with
    the most gaps would win them. If a class has no value of a feature, any class can donate one.
    """
    is_known = ~rows.is_unknown
    is_recipient = rows.is_unknown & is_known.any(axis=0)
    if not is_recipient.any():
        return replace(rows)
    sources = np.repeat(np.arange(len(rows))[:, None], is_known.shape[1], axis=1)  # of each cell
    for k in range(len(rows.class_slices)):
        in_class = rows.classes == k
        is_donor = is_known & (in_class[:, None] | ~is_known[in_class].any(axis=0))
        own = _subsample_donors(in_class)
        foreign = _subsample_donors(is_donor.any(axis=1) & ~in_class)
        one_per_feature = is_donor.argmax(axis=0)
        donors = np.unique(np.concatenate([own, foreign, one_per_feature]))
        donor_values = rows.values[donors].T  # (n_features, n_donors)
        donor_squares = donor_values**2 + rows.imputation_variances[donors].T
        penalties = np.where(is_donor[donors].T, 0, np.inf)
        chunk_size = MAX_TEMPORARY_SIZE // len(donors)
        for block in iter_chunks(np.flatnonzero(in_class & is_recipient.any(axis=1)), chunk_size):
            # E Σ (x − donor)² over the recipient's known cells, without the constant Σ x².
            mask = is_known[block]
            distances = mask @ donor_squares - 2 * (mask * rows.values[block]) @ donor_values
            distances = distances.round(9)  # so that ties remain ties in any units
            # Rows without any value tie with every donor, and take them in turn.
            turns = (np.arange(len(donors)) - block[:, None]) % len(donors)
            distances = np.where(mask.any(axis=1, keepdims=True), distances, turns)
            for cells in iter_chunks(np.argwhere(is_recipient[block]), chunk_size):
                row, feature = cells.T
                nearest = (distances[row] + penalties[feature]).argmin(axis=1)
                sources[block[row], feature] = donors[nearest]
    errors = rows.error_variances
    return replace(
        rows,
        values=np.take_along_axis(rows.values, sources, axis=0),
        imputation_variances=np.broadcast_to(0.0, sources.shape),
        error_variances=np.take_along_axis(errors, sources, axis=0) if errors.any() else errors,
        # A row without any value has no nearest row, so its kernel's weight passes to its class.
        weights=rows.weights * np.where(is_known.any(axis=1), 1, 1e-100),
    )


def _subsample_donors(is_candidate: NDArray[np.bool_]) -> IndexArray:
    indices = np.flatnonzero(is_candidate)
    return indices[:: len(indices) // MAX_DONORS + 1]


class Fold(NamedTuple):
    """Held-out rows, and the rows of all other groups."""

    training: TrainingSet
    held_out: TrainingSet  # a subsampled class keeps its total weight over all folds


def iter_training_folds(
    training: TrainingSet, fold_count: int, max_held_out: int = MAX_HELD_OUT
) -> Iterator[Fold]:
    """Yield stratified folds that keep replicates together, and hold out part of a large class."""
    selected, weights = select_stratified(training.classes, training.weights, max_held_out)
    classes, groups = training.classes[selected], training.groups[selected]
    fold_indices = assign_specimen_folds(classes, groups, fold_count, rng=None)  # sorted by a hash
    class_sizes = np.bincount(training.classes)
    for fold_index in np.unique(fold_indices):
        in_fold = fold_indices == fold_index
        is_excluded = np.isin(training.groups, training.groups[selected[in_fold]])
        # A class that would vanish stays in the training part, and is not evaluated.
        is_whole_class = np.bincount(training.classes, is_excluded) == class_sizes
        is_excluded &= ~is_whole_class[training.classes]
        in_fold &= is_excluded[selected]
        if in_fold.any():
            held_out = replace(training.take(selected[in_fold]), weights=weights[in_fold])
            yield Fold(training.take(~is_excluded), held_out)


def select_stratified(
    classes: IndexArray, weights: FloatArray, max_count: int
) -> tuple[IndexArray, FloatArray]:
    """Return about `max_count` evenly spaced indices into sorted classes, and their weights.

    Small classes are kept whole, and every class keeps its total weight.
    """
    _, starts, class_indices, sizes = np.unique(
        classes, return_index=True, return_inverse=True, return_counts=True
    )
    # With the i smallest classes whole, each of the others could have caps[i] rows.
    ascending = np.sort(sizes)
    caps = (max_count - np.cumsum(ascending) + ascending) // np.arange(len(sizes), 0, -1)
    counts = np.minimum(sizes, max(caps.max(), MIN_CLASS_SUBSAMPLE))
    indices = np.concatenate(
        [
            start + np.arange(count) * size // count
            for start, size, count in zip(starts, sizes, counts, strict=True)
        ]
    )
    kept_weights = np.bincount(class_indices[indices], weights[indices])
    inflation = np.bincount(class_indices, weights) / kept_weights
    return indices, weights[indices] * inflation[class_indices[indices]]
