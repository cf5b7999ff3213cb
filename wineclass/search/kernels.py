"""The compiled search loops. Importing this module loads Numba.

Rows are stored in tiles, an array of shape (n_tiles, n_features, TILE_ROWS). Each innermost loop
runs over the rows of one tile, so that the compiler vectorizes it without reordering any sum. The
results therefore equal NumPy's exactly.
"""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.metrics import Term

TILE_ROWS = 64  # fewer rows prune better, and more rows vectorize better
BRANCH_TILES = 32  # about the square root of the tile count of 100,000 rows
SPLIT_SAMPLE_ROWS = 32  # enough to tell which feature varies most

compile_kernel = njit(cache=True, nogil=True, error_model="numpy")


class Tree(NamedTuple):
    """A k-d tree of two levels: tiles of nearby rows, and branches of consecutive tiles."""

    tiles: FloatArray
    row_indices: IndexArray  # (n_tiles, TILE_ROWS)
    first_rows: IndexArray  # (n_tiles,): the lowest row index, which decides ties
    tile_boxes: FloatArray  # (2, n_features, n_tiles): the lower corners, then the upper ones
    branch_boxes: FloatArray  # (2, n_features, n_branches)


def build_tree(rows: FloatArray) -> Tree:
    """Return the tree of `rows`, which has shape (n_rows, n_features)."""
    order = _sort_spatially(rows)
    tiles = build_tiles(rows, order)
    row_indices = np.pad(order, (0, -len(rows) % TILE_ROWS), "edge").reshape(-1, TILE_ROWS)
    lows, highs = np.fmin.reduce(tiles, axis=2).T, np.fmax.reduce(tiles, axis=2).T
    starts = np.arange(0, len(tiles), BRANCH_TILES)
    branch_boxes = np.minimum.reduceat(lows, starts, 1), np.maximum.reduceat(highs, starts, 1)
    boxes = np.array([lows, highs]), np.array(branch_boxes)
    return Tree(tiles, row_indices, row_indices.min(axis=1), *boxes)


@compile_kernel
def build_tiles(rows: FloatArray, order: IndexArray) -> FloatArray:
    """Return ``rows[order]`` in tiles. The last is padded with NaN, which no search selects."""
    tiles = np.empty((-(-len(rows) // TILE_ROWS), rows.shape[1], TILE_ROWS))
    tiles[-1] = np.nan
    for position, row in enumerate(order):
        for j in range(rows.shape[1]):
            tiles[position // TILE_ROWS, j, position % TILE_ROWS] = rows[row, j]
    return tiles


def _sort_spatially(rows: FloatArray) -> IndexArray:
    """Return the k-d order: split the rows along their widest feature, down to single tiles."""
    order = np.arange(len(rows))
    pending = [(0, len(rows))]
    while pending:
        start, stop = pending.pop()
        part = order[start:stop]
        if len(part) > TILE_ROWS:
            sample = rows[part[:: len(part) // SPLIT_SAMPLE_ROWS]]
            left_count = 2 ** int(np.log2(len(part) - 1))  # falls between tiles and branches
            keys = rows[part, sample.var(axis=0).argmax()]
            if keys.min() < keys.max():  # equal rows keep their order, in which ties are decided
                part[:] = part[np.argpartition(keys, left_count)]
            pending += [(start, start + left_count), (start + left_count, stop)]
    return order


@register_jitable(forceinline=True)
def _sum_tile(
    term: Term, points: FloatArray, i: int, tiles: FloatArray, tile: int, sums: FloatArray
) -> None:
    """Set sums[r] = Σ_j term(points[i, j], tiles[tile, j, r])."""
    sums[:] = 0
    for j in range(points.shape[1]):
        x = points[i, j]
        for r in range(len(sums)):
            sums[r] += term(x, tiles[tile, j, r])


@register_jitable(forceinline=True)
def _sum_boxes(
    term: Term, point: FloatArray, boxes: FloatArray, start: int, sums: FloatArray
) -> None:
    """Set sums[b] to the sum to the closest point of box start + b: a bound for the rows inside."""
    sums[:] = 0
    for j, x in enumerate(point):
        lows, highs = boxes[0, j, start:], boxes[1, j, start:]
        for b in range(len(sums)):
            sums[b] += term(x, max(lows[b], min(x, highs[b])))


@register_jitable(forceinline=True)
def _insert_neighbor(best: FloatArray, indices: IndexArray, i: int, value: float, row: int) -> None:
    """Insert `row` into the sorted neighbors of query `i`, dropping the last one."""
    rank = best.shape[1] - 1
    while rank > 0 and (value, row) < (best[i, rank - 1], indices[i, rank - 1]):
        best[i, rank], indices[i, rank] = best[i, rank - 1], indices[i, rank - 1]
        rank -= 1
    best[i, rank], indices[i, rank] = value, row


class Kernels(NamedTuple):
    """The compiled loops of one term."""

    compute_sums: Callable[..., FloatArray]
    assign_rows: Callable[..., None]
    search_tree: Callable[..., int]


@cache
def get_kernels(term: Term) -> Kernels:
    """Return the loops for a term. Each is compiled, or read from the cache, on first use."""
    register_jitable(term)

    def compute_sums(points: FloatArray, tiles: FloatArray) -> FloatArray:
        """Return the sums of all pairs, with shape (n_points, n_tiles, TILE_ROWS)."""
        sums = np.empty((len(points), len(tiles), tiles.shape[2]))
        for tile in range(len(tiles)):
            for i in range(len(points)):
                _sum_tile(term, points, i, tiles, tile, sums[i, tile])
        return sums

    def assign_rows(
        centers: FloatArray, tiles: FloatArray, costs: FloatArray, labels: Any, sizes: IndexArray
    ) -> None:
        """Store each row's lowest sum and its center, by tile, and count each center's rows."""
        sums = np.empty(tiles.shape[2])
        for tile in range(len(tiles)):
            costs[tile], labels[tile] = np.inf, 0
            for i in range(len(centers)):
                _sum_tile(term, centers, i, tiles, tile, sums)
                for r in range(len(sums)):
                    is_nearer = sums[r] < costs[tile, r]
                    labels[tile, r] = max(labels[tile, r], np.int32(i * is_nearer))
                    costs[tile, r] = min(costs[tile, r], sums[r])
            for label in labels[tile]:
                sizes[label] += 1

    def search_tree(tree: Any, queries: FloatArray, best: FloatArray, indices: IndexArray) -> int:
        """Update each query's sorted neighbors, and return the number of tiles visited."""
        tiles, row_indices, first_rows, tile_boxes, branch_boxes = tree
        sums = np.empty(tiles.shape[2])
        branch_bounds = np.empty((len(queries), branch_boxes.shape[2]))
        tile_bounds = np.empty((len(queries), BRANCH_TILES))

        def visit_tile(i: int, tile: int) -> None:
            _sum_tile(term, queries, i, tiles, tile, sums)
            threshold, candidate_count = best[i, -1], 0
            for r in range(len(sums)):
                candidate_count += sums[r] <= threshold
            for r in range(len(sums) if candidate_count else 0):
                if (sums[r], row_indices[tile, r]) < (best[i, -1], indices[i, -1]):
                    _insert_neighbor(best, indices, i, sums[r], row_indices[tile, r])

        def bound_tiles(i: int, branch: int) -> FloatArray:
            bounds = tile_bounds[i, : len(tiles) - branch * BRANCH_TILES]
            _sum_boxes(term, queries[i], tile_boxes, branch * BRANCH_TILES, bounds)
            return bounds

        # Starting with the nearest box gives a threshold that excludes most others.
        first_tiles, visit_count = np.empty(len(queries), np.intp), len(queries)
        for i in range(len(queries)):
            _sum_boxes(term, queries[i], branch_boxes, 0, branch_bounds[i])
            branch = branch_bounds[i].argmin()
            first_tiles[i] = branch * BRANCH_TILES + bound_tiles(i, branch).argmin()
            visit_tile(i, first_tiles[i])
        # Each tile then serves all the queries that may need it, while it is in the cache.
        for branch, start in enumerate(range(0, len(tiles), BRANCH_TILES)):
            candidates: Any = np.flatnonzero(branch_bounds[:, branch] <= best[:, -1])
            for i in candidates:
                bound_tiles(i, branch)
            for tile in range(start, min(start + BRANCH_TILES, len(tiles))):
                for i in candidates:
                    bound = tile_bounds[i, tile - start], first_rows[tile]
                    if bound < (best[i, -1], indices[i, -1]) and tile != first_tiles[i]:
                        visit_tile(i, tile)
                        visit_count += 1
        return visit_count

    # Numba's cache follows only this file, so the term's code is part of each kernel's name.
    code = term.__code__
    checksum = zlib.crc32(repr((code.co_code, code.co_consts, code.co_names)).encode())
    kernels: list[Callable[..., Any]] = [compute_sums, assign_rows, search_tree]
    for kernel in kernels:
        kernel.__qualname__ = f"{kernel.__name__}_{code.co_name.strip('<>')}_{checksum:08x}"
    return Kernels(*map(compile_kernel, kernels))
