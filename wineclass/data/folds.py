"""Stratified cross-validation folds. Replicates share a fold, whether or not they have ids."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.replicates import find_replicates, group_replicates

type RandomGenerator = np.random.Generator | np.random.RandomState


def encode_class_indices(data: Dataset, classes: list[Any] | None = None) -> IndexArray:
    """Return each row's index into `classes`, or into the data's own; -1 if it is absent."""
    return pd.Index(classes or data.classes).get_indexer(data.labels)


def get_group_indices(data: Dataset) -> IndexArray:
    """Return each row's group as its ids state it, numbered from 0."""
    return np.arange(len(data)) if data.groups is None else pd.factorize(data.groups)[0]


def get_specimen_indices(data: Dataset) -> IndexArray:
    """Return each row's specimen, numbered from 0. Replicates without ids share one too."""
    return get_group_indices(group_replicates(data))


def get_specimen_weights(data: Dataset) -> FloatArray:
    """Return row weights that sum to 1 over the replicates of each specimen."""
    specimens = get_specimen_indices(data)
    return 1 / np.bincount(specimens)[specimens]


def assign_folds(data: Dataset, fold_count: int, rng: RandomGenerator) -> IndexArray:
    """Return the fold of each row of a labelled table."""
    class_indices, specimens = encode_class_indices(data), get_specimen_indices(data)
    return assign_specimen_folds(class_indices, specimens, fold_count, rng)


def assign_array_folds(
    X: FloatArray,
    class_indices: IndexArray,
    groups: IndexArray,
    fold_count: int,
    rng: RandomGenerator,
) -> IndexArray:
    """Return `assign_folds` for an estimator's arrays. `groups` is from `check_groups`."""
    specimens = find_replicates(X, class_indices, groups)
    return assign_specimen_folds(class_indices, specimens, fold_count, rng)


def iter_folds(
    fold_indices: IndexArray, progress: Callable[[float], object] = lambda fraction: None
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield each fold's training and test row indices, after passing `progress` the fraction done.

    Examples
    --------
    >>> [(train.tolist(), test.tolist()) for train, test in iter_folds(np.array([0, 1, 0]))]
    [([1], [0, 2]), ([0, 2], [1])]
    """
    fold_count = fold_indices.max() + 1
    for fold in range(fold_count):
        raise_if_cancelled()
        progress(fold / fold_count)
        yield np.flatnonzero(fold_indices != fold), np.flatnonzero(fold_indices == fold)


def assign_specimen_folds(
    class_indices: IndexArray, specimens: IndexArray, fold_count: int, rng: RandomGenerator | None
) -> IndexArray:
    """Assign the shuffled specimens of each class to the folds in turn. No fold is left empty.

    Unlike `StratifiedGroupKFold`, this accepts classes of any size, and is fast on many groups.
    An `rng` of None is for rows that are already in random order.
    """
    _, first_rows, specimens = np.unique(specimens, return_index=True, return_inverse=True)
    positions = first_rows if rng is None else rng.permutation(len(first_rows))
    order = np.lexsort((positions, class_indices[first_rows]))
    return (np.argsort(order) % fold_count)[specimens]
