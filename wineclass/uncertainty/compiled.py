"""Loops that save seconds on large input. Importing this module loads Numba."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wineclass.core.validation import FloatArray

compile_loop = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
BATCH_SIZE = 64  # matrices that are inverted side by side, in vector instructions
TREE_BATCH_SIZE = 256  # rows that descend a tree side by side, and stay in the fastest cache
DESCENT_STEP_COUNT = 4  # between removals of finished rows, which cost about two steps
MAX_PRODUCT_LENGTH = 128  # a product of this many factors of at least 0.01 does not underflow


def compile_kernels() -> None:
    """Compile every loop into Numba's cache, so that later processes only load them."""
    table = np.ones((2, 2))
    compute_plain_exponents(table, table, table)
    compute_noisy_plain_exponents(table, table, table, table, 0.01)
    invert_matrices(table[None], table)
    nodes = np.zeros((2, 2), np.uint32)
    sum_leaf_values(table.astype(np.float32), nodes[0], nodes[0], table[0], nodes, table)


@compile_loop
def compute_plain_exponents(
    values: FloatArray, variances: FloatArray, centers: FloatArray
) -> FloatArray:
    """Return −½ Σ_j (y_j − x_ij)² / s_j², of shape (n_samples, n_centers).

    `centers` has shape (n_features, n_centers).
    """
    exponents = np.zeros((len(values), centers.shape[1]))
    for row in range(len(values)):
        sums = exponents[row]
        for j in range(len(centers)):
            value, factor = values[row, j], 0.5 / variances[row, j]
            for i in range(len(sums)):
                sums[i] -= factor * (value - centers[j, i]) ** 2
    return exponents


@compile_loop
def compute_noisy_plain_exponents(
    values: FloatArray,
    variances: FloatArray,
    centers: FloatArray,
    noise: FloatArray,
    min_ratio: float,
) -> FloatArray:
    """Return −½ Σ_j ((y_j − x_ij)² / (r_ij s_j²) + log r_ij), with r = max(1 − σ² / s², min_ratio).

    `noise` holds σ², in the shape of `centers`.
    """
    exponents = np.zeros((len(values), centers.shape[1]))
    products = np.ones(centers.shape[1])  # of r, which saves a logarithm per feature
    for row in range(len(values)):
        sums = exponents[row]
        for j in range(len(centers)):
            value, precision = values[row, j], 1 / variances[row, j]
            for i in range(len(sums)):
                ratio = max(1 - noise[j, i] * precision, min_ratio)
                sums[i] -= 0.5 * precision * (value - centers[j, i]) ** 2 / ratio
                products[i] *= ratio
            if (j + 1) % MAX_PRODUCT_LENGTH == 0 or j + 1 == len(centers):
                for i in range(len(sums)):
                    sums[i] -= 0.5 * math.log(products[i])
                    products[i] = 1.0
    return exponents


@compile_loop
def invert_matrices(matrices: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the inverse and log-determinant of matrices[i or 0] + diag(variances[i]).

    This is the sweep operator (Goodnight 1979) on the lower triangle. Sweeping every pivot turns A
    into −A⁻¹, and the product of the pivots is |A|.
    """
    n_rows, size = variances.shape
    inverses, log_determinants = np.empty((n_rows, size, size)), np.zeros(n_rows)
    work, column = np.empty((size, size, BATCH_SIZE)), np.empty((size, BATCH_SIZE))
    reciprocals = np.empty(BATCH_SIZE)
    for start in range(0, n_rows, BATCH_SIZE):
        count = min(BATCH_SIZE, n_rows - start)
        for i in range(count):
            matrix = matrices[min(start + i, len(matrices) - 1)]
            for j in range(size):
                for k in range(j + 1):
                    work[j, k, i] = matrix[j, k]
                work[j, j, i] += variances[start + i, j]
        for pivot in range(size):
            # Move the pivot's column out of A. With −1 in place of the pivot p, the one update
            # A −= c c' / p then also writes the swept row and column.
            for j in range(size):
                line = work[max(j, pivot), min(j, pivot)]
                for i in range(count):
                    column[j, i], line[i] = line[i], 0.0
            for i in range(count):
                log_determinants[start + i] += math.log(column[pivot, i])
                reciprocals[i], column[pivot, i] = 1 / column[pivot, i], -1.0
            for j in range(size):
                for k in range(j + 1):
                    for i in range(count):
                        work[j, k, i] -= column[j, i] * column[k, i] * reciprocals[i]
        for i in range(count):
            for j in range(size):
                for k in range(j + 1):
                    inverses[start + i, j, k] = inverses[start + i, k, j] = -work[j, k, i]
    return inverses, log_determinants


@compile_loop
def sum_leaf_values(
    X: NDArray[np.float32],
    roots: NDArray[np.uint32],
    features: NDArray[np.uint32],
    thresholds: FloatArray,
    children: NDArray[np.uint32],
    values: FloatArray,
) -> FloatArray:
    """Return the sum over the trees of a `Forest` of each row's leaf value.

    A row alone would wait for each node's load and mispredict half of the branches. So a batch of
    rows descends side by side, and those that have reached a leaf drop out without a branch.
    """
    sums = np.zeros((values.shape[1], len(X)))
    nodes, rows, leaves, is_active = np.empty((4, TREE_BATCH_SIZE), np.uint32)
    for root in roots:
        for start in range(0, len(X), TREE_BATCH_SIZE):
            batch = X[start : start + TREE_BATCH_SIZE]
            active_count = len(batch)
            for i in range(active_count):
                nodes[i], rows[i] = root, i
            while active_count:
                for _ in range(DESCENT_STEP_COUNT):
                    for i in range(active_count):
                        node = nodes[i]
                        is_above = batch[rows[i], features[node]] > thresholds[node]
                        nodes[i] = children[node, np.uint8(is_above)]
                for i in range(active_count):
                    is_active[i] = children[nodes[i], 0] != nodes[i]
                kept_count = np.uint64(0)
                for i in range(active_count):
                    row, node = rows[i], nodes[i]
                    leaves[row], rows[kept_count], nodes[kept_count] = node, row, node
                    kept_count += is_active[i]
                active_count = int(np.int64(kept_count))
            for k in range(len(sums)):
                class_sums = sums[k, start:]
                for i in range(len(batch)):
                    class_sums[i] += values[leaves[i], k]
    return sums.T
