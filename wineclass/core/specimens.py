"""Counting specimens, of which several rows may be replicates."""

import numpy as np

from wineclass.core.validation import IndexArray


def count_specimens(classes: IndexArray, groups: IndexArray, class_count: int) -> IndexArray:
    """Return each class's number of groups. A group, such as a site, may span several classes.

    >>> count_specimens(np.array([0, 0, 0, 1]), np.array([5, 5, 6, 6]), 3).tolist()
    [2, 1, 0]
    """
    return np.array([len(np.unique(groups[classes == k])) for k in range(class_count)], np.intp)
