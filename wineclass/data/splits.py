"""Training, validation and test rows, in the same proportions within each class."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.validation import IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.replicates import group_replicates

VALIDATION_SIZE = 20 / 178  # the wine study's proportions
TEST_SIZE = 40 / 178


class Split(NamedTuple):
    """Three disjoint sets of rows.

    Attributes
    ----------
    train, validation, test : Dataset

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.random_split(wc.load_wine(), random_state=0).test
    <Dataset 'wine': 40 rows, 13 features, 3 classes>
    """

    train: Dataset
    validation: Dataset
    test: Dataset


def random_split(
    data: Dataset,
    random_state: int | None = None,
    *,
    validation_size: float = VALIDATION_SIZE,
    test_size: float = TEST_SIZE,
) -> Split:
    """Split each class at random. Replicates, with or without ids, stay together.

    Parameters
    ----------
    data : Dataset
        The table. Every row needs a label.
    random_state : int, default=None
        The seed.
    validation_size, test_size : float, default=20/178 and 40/178
        The fractions of each class's samples that become validation rows and test rows.

    Returns
    -------
    Split

    Examples
    --------
    >>> import wineclass as wc
    >>> [len(part) for part in wc.random_split(wc.load_iris(), 0, test_size=0.5)]
    [57, 18, 75]
    """
    order = np.random.default_rng(random_state).permutation(len(data))
    return _split_in_order(data, order, validation_size, test_size)


def standard_split(
    data: Dataset, *, validation_size: float = VALIDATION_SIZE, test_size: float = TEST_SIZE
) -> Split:
    """Split as in the wine study: each class is sorted by its features, and ends with test rows.

    Parameters
    ----------
    data : Dataset
        The table. Every row needs a label.
    validation_size, test_size : float, default=20/178 and 40/178
        As for `random_split`.

    Returns
    -------
    Split

    Examples
    --------
    >>> import wineclass as wc
    >>> [len(part) for part in wc.standard_split(wc.load_wine())]
    [118, 20, 40]
    """
    columns = np.hstack([data.numeric.X.to_numpy(), data.categories.encode(data.X)]).T
    order = np.lexsort(columns[::-1])
    return _split_in_order(data, order, validation_size, test_size)


def _split_in_order(
    data: Dataset, order: IndexArray, validation_size: float, test_size: float
) -> Split:
    """Cut each class, sorted by `order`, into three parts. A group follows its first row."""
    if not (validation_size >= 0 and test_size >= 0 and validation_size + test_size < 1):
        raise InputError(
            f"The validation and test fractions are {validation_size:g} and {test_size:g}: "
            "neither may be negative, and their sum must be below 1."
        )
    classes = pd.factorize(data.labels)[0]
    data = group_replicates(data)
    groups = np.arange(len(data)) if data.groups is None else data.groups
    first_rows = order[np.sort(np.unique(groups[order], return_index=True)[1])]
    part_indices = np.zeros(groups.max() + 1, dtype=int)
    for label in range(classes.max() + 1):
        class_groups = groups[first_rows[classes[first_rows] == label]]
        count = len(class_groups)
        test_count = min(round(count * test_size), count - 1)
        train_count = max(count - test_count - round(count * validation_size), 1)
        part_indices[class_groups[train_count:]] = 1
        part_indices[class_groups[count - test_count :]] = 2
    return Split(*(data.take(part_indices[groups] == part) for part in range(3)))
