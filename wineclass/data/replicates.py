"""Finding replicates that have no ids. In different folds, they would inflate the scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset

PROBE_COUNT = 300  # the rows that are tested before all are searched
MAX_SMALL_GROUP = 10
MAX_LARGE_GROUP = 50
CHANCE_FRACTIONS = {2: 0.45, 3: 0.2}  # of independent rows in clusters of at least this size
MIN_LARGE_FRACTION = 0.3
MIN_COPY_GAP = 10.0
MIN_COPY_FRACTION = 0.05
MAX_TREE_FEATURES = 15


class _Clusters(NamedTuple):
    """For each queried row, its cluster. A row without one is a cluster of size 1."""

    representatives: IndexArray  # the cluster's first row, else a close neighbor or the row itself
    sizes: IndexArray
    gaps: FloatArray  # the distance to the next row outside, in cluster radii
    search_radii: FloatArray  # the distance to the last neighbor that was considered


def group_replicates(data: Dataset) -> Dataset:
    """Return the table with its near-duplicate rows grouped, and a note if there are any.

    Only rows of the same class are grouped. A table that has `group_ids`, or mostly repeated ids,
    is returned unchanged.
    """
    # The search takes a second on 100,000 rows, and a table is split again for every seed.
    if (merged := data._get_cached(_find_table_replicates)) is None:
        return data
    note = (
        "Near-duplicate rows are treated as replicates, and stay together in every fold and split:"
        f" {len(data):,} rows in {len(np.unique(merged)):,} groups."
    )
    group_ids = pd.Series(merged, data.X.index, name="group")
    return replace(data, group_ids=group_ids, step_notes=(*data.step_notes, note))


def _find_table_replicates(data: Dataset) -> IndexArray | None:
    """Return each row's group, or None if no groups were merged."""
    if data.group_ids is not None:
        return None
    groups = np.arange(len(data)) if data.groups is None else pd.factorize(data.groups)[0]
    class_indices = np.zeros(len(data), np.intp) if data.y is None else pd.factorize(data.y)[0] + 1
    merged = find_replicates(data.numeric.values.to_numpy(), class_indices, groups)
    return merged if len(np.unique(merged)) < len(np.unique(groups)) else None


def find_replicates(X: FloatArray, class_indices: IndexArray, groups: IndexArray) -> IndexArray:
    """Return `groups` with the near-duplicate rows of each class merged.

    `X` has any units, and NaN is missing. Groups of two or more rows on average are taken to state
    all replicates, and are returned unchanged.
    """
    if len(np.unique(groups)) <= len(X) / 2:
        return groups
    X = X[:, np.fmax.reduce(X) > np.fmin.reduce(X)]
    standardized = np.nan_to_num((X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0))
    return group_near_duplicates(standardized, class_indices, groups)


def group_near_duplicates(
    values: FloatArray, class_indices: IndexArray, groups: IndexArray
) -> IndexArray:
    """Merge the groups of near-duplicate rows, if there are more of them than chance explains.

    `values` are scaled and complete. `class_indices` and `groups` are integers from 0, one per row.
    Returns each row's group, which is `groups` itself if no replicates were found.
    """
    members = [
        np.flatnonzero(class_indices == k) for k in np.flatnonzero(np.bincount(class_indices) > 2)
    ]
    if not members or not values.shape[1]:
        return groups
    step = max(len(values) // PROBE_COUNT, 1)
    searches = [_ClusterSearch(values[rows]) for rows in members]
    if (criterion := _choose_criterion(searches, step)) is None:
        return groups
    # Clusters that survive shuffling each column come from discrete values, not from specimens.
    rng = np.random.default_rng(0)
    shuffled = [_ClusterSearch(rng.permuted(values[rows], axis=0)) for rows in members]
    if _choose_criterion(shuffled, step) == criterion:
        return groups
    max_size, only_copies = criterion
    representatives = np.arange(len(values))
    for rows, search in zip(members, searches, strict=True):
        clusters = search.find_clusters(1, max_size)
        is_linked = clusters.gaps >= MIN_COPY_GAP if only_copies else slice(None)
        representatives[rows[is_linked]] = rows[clusters.representatives[is_linked]]
    return _connect_groups(groups, groups[representatives])


def merge_groups(first: IndexArray, second: IndexArray) -> IndexArray:
    """Return groups in which rows are together if they share an entry of either array."""
    return _connect_groups(first, second + first.max() + 1)


def _connect_groups(groups: IndexArray, targets: IndexArray) -> IndexArray:
    shape = (max(groups.max(), targets.max()) + 1,) * 2
    edges = coo_array((np.ones(len(groups)), (groups, targets)), shape=shape)
    return pd.factorize(connected_components(edges, directed=False)[1][groups])[0]


def _choose_criterion(searches: list[_ClusterSearch], step: int) -> tuple[int, bool] | None:
    """Return the maximum size of a group of replicates, and whether only copies are grouped."""

    def probe_classes(max_size: int) -> _Clusters:
        parts = [search.find_clusters(step, max_size) for search in searches]
        return _Clusters(*map(np.concatenate, zip(*parts, strict=True)))

    # Many scans of each specimen: chance almost never forms a large cluster.
    if np.mean(probe_classes(MAX_LARGE_GROUP).sizes > MAX_SMALL_GROUP) > MIN_LARGE_FRACTION:
        return MAX_LARGE_GROUP, False
    # Duplicates or triplicates throughout. Clusters overlap in dense regions, so those are skipped.
    clusters = probe_classes(MAX_SMALL_GROUP)
    sizes = clusters.sizes[clusters.search_radii >= np.median(clusters.search_radii)]
    excess = max(np.mean(sizes >= size) - chance for size, chance in CHANCE_FRACTIONS.items())
    if excess > len(sizes) ** -0.5:
        return MAX_SMALL_GROUP, False
    # Some rows are copies of others. Chance brings two rows this close in few dimensions only.
    chance = MIN_COPY_GAP ** -searches[0].points.shape[1]
    is_copy = clusters.gaps >= MIN_COPY_GAP
    if is_copy.mean() > MIN_COPY_FRACTION + 5 * chance and is_copy.sum() > 2:
        return MAX_SMALL_GROUP, True
    return None


class _ClusterSearch:
    """Finds tight clusters among the rows of one class."""

    def __init__(self, points: FloatArray) -> None:
        self.points = points
        is_narrow = points.shape[1] <= MAX_TREE_FEATURES
        self._tree = KDTree(points, balanced_tree=False) if is_narrow else None

    def find_clusters(self, step: int, max_size: int) -> _Clusters:
        """Return the cluster of every `step`-th row.

        A row's neighborhood ends at the widest gap between the distances to its neighbors. It is
        a cluster if its farthest row has the same neighborhood.
        """
        row_count = len(self.points)
        # A class, or one of its two modes, is not a specimen.
        fraction = 2 if max_size <= MAX_SMALL_GROUP else 2.5
        count = min(max_size, int(row_count / fraction) + 1) + 1
        rows = np.arange(0, row_count, step)
        distances, neighbors = self._query(rows, count)
        # Without this offset, two replicates that agree by chance would exclude the third.
        offset = np.median(distances[:, 1]) + 1e-12

        def find_neighborhoods(
            distances: FloatArray, neighbors: IndexArray
        ) -> tuple[IndexArray, IndexArray]:
            last = 1 + np.diff(np.log(distances[:, 1:] + offset)).argmax(axis=1)
            return np.sort(np.where(np.arange(count) <= last[:, None], neighbors, row_count)), last

        members, last = find_neighborhoods(distances, neighbors)
        queries = np.arange(len(rows))
        farthest = neighbors[queries, last]
        others = (
            members[farthest] if step == 1 else find_neighborhoods(*self._query(farthest, count))[0]
        )
        is_cluster = (members == others).all(axis=1)
        gaps = distances[queries, last + 1] / (distances[queries, last] + 1e-12)
        nearest = np.where(distances[:, 1] <= 1.5 * offset, neighbors[:, 1], rows)
        return _Clusters(
            np.where(is_cluster, members[:, 0], nearest),
            np.where(is_cluster, last + 1, 1),
            np.where(is_cluster, gaps, 0),
            distances[:, -1],
        )

    def _query(self, rows: IndexArray, count: int) -> tuple[FloatArray, IndexArray]:
        if self._tree is not None:
            return self._tree.query(self.points[rows], count)
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self.points)
        return search.kneighbors(self.points[rows])
