"""The kernel sums as compiled loops, for large input. Importing this module loads Numba."""

import numpy as np

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty import formulas
from wineclass.uncertainty.simd import (
    compile_function,
    compute_log,
    compute_log_sum,
    inline_function,
)

compute_excess_variance = inline_function(formulas.compute_excess_variance)
compute_exponent = inline_function(formulas.compute_gaussian_exponent)

type Quadruple = tuple[float, float, float, float]
VECTOR_LENGTH = 32  # centers per iteration of a vectorized loop
PADDING_LOG = -1e300  # the log term of a padding center
LANE_COUNT = 64  # matrices inverted in parallel


def compile_kernels() -> None:
    """Compile every loop into Numba's cache, so that later processes only load them."""
    table, row = np.ones((2, 2)), np.ones(2)
    sum_plain_terms(table, table, row, table)
    sum_noisy_plain_terms(table, table, row, table, table)
    sum_product_terms(table, table)
    invert_matrices(table, table, np.zeros((0, 2, 2)))


@inline_function
def _pad_matrix(table: FloatArray, row_step: int, column_step: int) -> FloatArray:
    """Pad with zeros to multiples of the steps, so that no loop has a scalar remainder."""
    n_rows, n_columns = table.shape
    padded = np.zeros((n_rows + -n_rows % row_step, n_columns + -n_columns % column_step))
    for row in range(n_rows):
        for column in range(n_columns):
            padded[row, column] = table[row, column]
    return padded


@inline_function
def _load_quadruple(row: FloatArray, start: int) -> Quadruple:
    return row[start], row[start + 1], row[start + 2], row[start + 3]


@inline_function
def _add_exponents(total: float, y: Quadruple, precisions: Quadruple, x: Quadruple) -> float:
    total += compute_exponent(y[0] - x[0], precisions[0])
    total += compute_exponent(y[1] - x[1], precisions[1])
    total += compute_exponent(y[2] - x[2], precisions[2])
    return total + compute_exponent(y[3] - x[3], precisions[3])


@inline_function
def _add_products(total: float, a: Quadruple, b: Quadruple) -> float:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@compile_function
def sum_plain_terms(
    values: FloatArray, variances: FloatArray, log_weights: FloatArray, centers: FloatArray
) -> tuple[FloatArray, IndexArray]:
    """Sum the plain formula for exact training rows. `centers` is features × centers."""
    n_rows, n_centers = len(values), len(log_weights)
    # Two samples and four features per pass save loads and stores.
    values, precisions = _pad_matrix(values, 2, 4), _pad_matrix(1 / variances, 2, 4)
    centers = _pad_matrix(centers, 4, VECTOR_LENGTH)
    sums, largest = np.empty(len(values)), np.empty(len(values), np.intp)
    first, second = np.full(centers.shape[1], PADDING_LOG), np.full(centers.shape[1], PADDING_LOG)
    for row in range(0, len(values), 2):
        for i in range(n_centers):
            first[i] = second[i] = log_weights[i]
        for j in range(0, len(centers), 4):
            a, a_precisions = _load_quadruple(values[row], j), _load_quadruple(precisions[row], j)
            b = _load_quadruple(values[row + 1], j)
            b_precisions = _load_quadruple(precisions[row + 1], j)
            for i in range(len(first)):
                center = centers[j, i], centers[j + 1, i], centers[j + 2, i], centers[j + 3, i]
                first[i] = _add_exponents(first[i], a, a_precisions, center)
                second[i] = _add_exponents(second[i], b, b_precisions, center)
        sums[row], largest[row] = compute_log_sum(first)
        sums[row + 1], largest[row + 1] = compute_log_sum(second)
    for row in range(n_rows):
        for j in range(variances.shape[1]):
            sums[row] -= 0.5 * compute_log(variances[row, j])
    return sums[:n_rows], largest[:n_rows]


@compile_function
def sum_noisy_plain_terms(
    values: FloatArray,
    variances: FloatArray,
    log_weights: FloatArray,
    centers: FloatArray,
    noise: FloatArray,
) -> tuple[FloatArray, IndexArray]:
    """Sum it for rows with errors. `centers` and `noise` are features × centers."""
    sums, largest = np.empty(len(values)), np.empty(len(values), np.intp)
    logs, products = np.empty_like(log_weights), np.ones_like(log_weights)
    for row in range(len(values)):
        for i in range(len(logs)):
            logs[i] = log_weights[i]
        for j in range(len(centers)):
            y, variance = values[row, j], variances[row, j]
            for i in range(len(logs)):
                total = compute_excess_variance(variance, noise[j, i])
                logs[i] += compute_exponent(y - centers[j, i], 1 / total)
                products[i] *= total
            if j % 5 == 4 or j == len(centers) - 1:  # five variances of 1e±60 stay finite
                for i in range(len(logs)):
                    logs[i] -= 0.5 * compute_log(products[i])
                    products[i] = 1.0
        sums[row], largest[row] = compute_log_sum(logs)
    return sums, largest


@compile_function
def sum_product_terms(left: FloatArray, right: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return each row's log Σ exp and argmax of left @ right, without storing the product."""
    rows, centers = _pad_matrix(left, 4, 4), _pad_matrix(right, 4, VECTOR_LENGTH)
    sums, width = np.empty(len(rows)), centers.shape[1]
    largest = np.empty(len(rows), np.intp)
    first, second = np.empty(width), np.empty(width)
    third, fourth = np.empty(width), np.empty(width)
    for row in range(0, len(rows), 4):
        for i in range(width):
            first[i] = second[i] = third[i] = fourth[i] = 0.0 if i < right.shape[1] else PADDING_LOG
        for j in range(0, len(centers), 4):
            a, b = _load_quadruple(rows[row], j), _load_quadruple(rows[row + 1], j)
            c, d = _load_quadruple(rows[row + 2], j), _load_quadruple(rows[row + 3], j)
            for i in range(width):
                center = centers[j, i], centers[j + 1, i], centers[j + 2, i], centers[j + 3, i]
                first[i] = _add_products(first[i], a, center)
                second[i] = _add_products(second[i], b, center)
                third[i] = _add_products(third[i], c, center)
                fourth[i] = _add_products(fourth[i], d, center)
        for offset, logs in enumerate((first, second, third, fourth)):
            sums[row + offset], largest[row + offset] = compute_log_sum(logs)
    return sums[: len(left)], largest[: len(left)]


@compile_function
def invert_matrices(
    matrix: FloatArray, variances: FloatArray, off_diagonals: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the inverse and log-determinant of `matrix` plus each sample's error covariance.

    `off_diagonals` is empty for independent errors. This is the sweep operator on the lower
    triangle, vectorized over samples: at these sizes LAPACK's time is mostly call overhead.
    """
    n_rows, size = variances.shape
    inverses, log_determinants = np.empty((n_rows, size, size)), np.zeros(n_rows)
    work, column = np.empty((size, size, LANE_COUNT)), np.empty((size, LANE_COUNT))
    scaled = np.empty(LANE_COUNT)
    for start in range(0, n_rows, LANE_COUNT):
        lane_count = min(LANE_COUNT, n_rows - start)
        for j in range(size):
            for k in range(j + 1):
                work[j, k] = matrix[j, k]
                for i in range(lane_count if len(off_diagonals) else 0):
                    work[j, k, i] += off_diagonals[start + i, j, k]
            for i in range(lane_count):
                work[j, j, i] += variances[start + i, j]
        for pivot in range(size):
            for j in range(size):
                line = work[max(j, pivot), min(j, pivot)]
                for i in range(lane_count):
                    column[j, i], line[i] = line[i], 0.0
            for i in range(lane_count):
                log_determinants[start + i] += compute_log(column[pivot, i])
                scaled[i], column[pivot, i] = 1 / column[pivot, i], -1.0
            for j in range(size):
                for k in range(j + 1):
                    for i in range(lane_count):
                        work[j, k, i] -= column[j, i] * column[k, i] * scaled[i]
        for i in range(lane_count):
            for j in range(size):
                for k in range(j + 1):
                    inverses[start + i, j, k] = inverses[start + i, k, j] = -work[j, k, i]
    return inverses, log_determinants
