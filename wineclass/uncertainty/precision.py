"""Inverses of a kernel's covariance plus each sample's error covariance."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dtrtri

from wineclass.core.covariance import MAX_RANK, Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.samples import MISSING_VARIANCE, iter_chunks


def get_block_size(n_features: int) -> int:
    """Return how many samples to process at a time, so that their inverses stay small."""
    return min(max(1_000_000 // n_features**2, 128), 4096)


class Precision(ABC):
    """One inverse P per sample, or a single one that all samples share."""

    is_shared: bool
    diagonal: FloatArray
    log_determinant: FloatArray  # of the covariance

    @abstractmethod
    def multiply(self, vectors: FloatArray) -> FloatArray:
        """Return P @ vector for vectors of shape (..., n_samples, n_features)."""

    def compute_squared_norms(self, vectors: FloatArray) -> FloatArray:
        """Return v' P v for each vector."""
        return np.einsum("ij,ij->i", self.multiply(vectors), vectors)

    def get_coefficients(self) -> FloatArray:
        """Return a row a per sample: a @ expand_centers(m) is -m' P m / 2 for a column m."""
        raise NotImplementedError

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        raise NotImplementedError

    def compute_trace(self, covariance: Covariance, variances: FloatArray) -> FloatArray:
        """Return the trace of P C, where P is the inverse of C plus these error variances."""
        return (1 - variances * self.diagonal).sum(axis=1)

    def compute_posterior_means(self, covariance: Covariance, vectors: FloatArray) -> FloatArray:
        """Return C P v for each vector, for a prior covariance C."""
        return np.matmul(self.multiply(vectors), covariance.to_matrix(), out=np.empty_like(vectors))

    def compute_posterior_variances(self, covariance: Covariance) -> FloatArray:
        """Return the diagonal of C - C P C, for a prior covariance C."""
        matrix = covariance.to_matrix()[:, None, :]
        products = self.multiply(np.broadcast_to(matrix, (len(matrix), *self.diagonal.shape)))
        return covariance.variances - (products * matrix).sum(axis=2).T


class DiagonalPrecision(Precision):
    def __init__(self, covariance: Covariance, variances: FloatArray) -> None:
        self.is_shared = len(variances) == 1
        self.diagonal = 1 / (covariance.diagonal + variances)
        self.log_determinant = -np.log(self.diagonal).sum(axis=1)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        return vectors * self.diagonal

    def compute_posterior_means(self, covariance: Covariance, vectors: FloatArray) -> FloatArray:
        return vectors * (covariance.diagonal * self.diagonal)

    def compute_posterior_variances(self, covariance: Covariance) -> FloatArray:
        return covariance.diagonal * (1 - covariance.diagonal * self.diagonal)

    def get_coefficients(self) -> FloatArray:
        return self.diagonal

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        return -0.5 * centers**2


class DensePrecision(Precision):
    def __init__(
        self,
        covariance: Covariance,
        variances: FloatArray,
        correlations: FloatArray | None = None,
        use_compiled: bool = False,
    ) -> None:
        matrix = covariance.to_matrix()
        if use_compiled:
            from wineclass.uncertainty.compiled import invert_matrices

            added = np.zeros((0, *matrix.shape))
            if correlations is not None:
                added = _compute_off_diagonal(variances, correlations)
            self._inverses, self.log_determinant = invert_matrices(matrix, variances, added)
        else:
            self._inverses, self.log_determinant = _invert_matrices(matrix, variances, correlations)
        self.is_shared = len(variances) == 1
        self.diagonal = np.einsum("ijj->ij", self._inverses)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        if self.is_shared:
            return np.matmul(vectors, self._inverses[0], out=np.empty_like(vectors))
        if vectors.ndim == 2:
            return np.einsum("ijk,ik->ij", self._inverses, vectors)
        return (vectors.swapaxes(0, 1) @ self._inverses).swapaxes(0, 1)

    def compute_trace(self, covariance: Covariance, variances: FloatArray) -> FloatArray:
        return self._inverses.reshape(len(self._inverses), -1) @ covariance.to_matrix().ravel()

    def get_coefficients(self) -> FloatArray:
        first, second = np.triu_indices(self.diagonal.shape[1])
        return self._inverses[:, first, second] * np.where(first == second, -0.5, -1)

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        first, second = np.triu_indices(len(centers))
        products = centers[first]
        products *= centers[second]
        return products


class LowRankPrecision(Precision):
    """A single inverse, as a diagonal minus a low-rank matrix (the Woodbury identity)."""

    is_shared = True

    def __init__(self, covariance: Covariance, variances: FloatArray) -> None:
        self._roots = (covariance.diagonal + variances[0]) ** -0.5
        self._factors = covariance.factors * self._roots[:, None]
        core = self._factors.T @ self._factors + np.eye(self._factors.shape[1])
        cholesky = np.linalg.cholesky(core)
        self._error_fractions = variances[0] * self._roots**2
        self._inverse_root = dtrtri(cholesky, lower=True)[0]
        self.log_determinant = 2 * (np.log(cholesky.diagonal()).sum() - np.log(self._roots).sum())

    @property
    def diagonal(self) -> FloatArray:  # type: ignore[override]
        directions = self._factors @ self._inverse_root.T
        return (self._roots**2 * (1 - np.einsum("ij,ij->i", directions, directions)))[None]

    def compute_posterior_means(self, covariance: Covariance, vectors: FloatArray) -> FloatArray:
        means = self._solve_factors(vectors * self._roots) @ covariance.factors.T
        means *= self._error_fractions
        means += vectors * (covariance.diagonal * self._roots**2)
        return means

    def compute_posterior_variances(self, covariance: Covariance) -> FloatArray:
        factor_variances = ((covariance.factors @ self._inverse_root.T) ** 2).sum(axis=1)
        fractions = self._error_fractions
        return (fractions * covariance.diagonal + fractions**2 * factor_variances)[None]

    def compute_squared_norms(self, vectors: FloatArray) -> FloatArray:
        scaled = vectors * self._roots
        projections = scaled @ self._factors @ self._inverse_root.T
        return np.vecdot(scaled, scaled) - np.vecdot(projections, projections)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        scaled = vectors * self._roots
        scaled -= self._solve_factors(scaled) @ self._factors.T
        return np.multiply(scaled, self._roots, out=scaled)

    def _solve_factors(self, scaled: FloatArray) -> FloatArray:
        return scaled @ self._factors @ self._inverse_root.T @ self._inverse_root


def iter_precisions(
    covariance: Covariance,
    variances: FloatArray,
    correlations: FloatArray | None = None,
    use_compiled: bool = False,
) -> Iterator[tuple[IndexArray, Precision]]:
    """Yield row indices with their inverses. Rows that have the smallest errors share one."""
    n_rows, n_features = variances.shape
    if correlations is not None:
        for rows in iter_chunks(np.arange(n_rows), 4_000_000 // n_features**2):
            inverse = DensePrecision(covariance, variances[rows], correlations[rows], use_compiled)
            yield rows, inverse
        return
    if not variances.strides[0] or n_rows == 1:
        yield np.arange(n_rows), _make_precision(covariance, variances[:1])
        return
    smallest = variances.min(axis=0, keepdims=True)
    is_shared = (variances == smallest).all(axis=1)
    if is_shared.any():
        yield np.flatnonzero(is_shared), _make_precision(covariance, smallest)
    rows = np.flatnonzero(~is_shared)
    is_low_rank = covariance.factors.size and n_features > MAX_RANK  # these take one row at a time
    for chunk in iter_chunks(rows, 1 if is_low_rank else n_rows):
        yield chunk, _make_precision(covariance, variances[chunk], use_compiled)


def _make_precision(
    covariance: Covariance, variances: FloatArray, use_compiled: bool = False
) -> Precision:
    if not covariance.factors.size:
        return DiagonalPrecision(covariance, variances)
    if variances.shape[1] <= MAX_RANK:
        return DensePrecision(covariance, variances, None, use_compiled)
    return LowRankPrecision(covariance, variances)


def compute_deviations(variances: FloatArray) -> FloatArray:
    """Return the standard deviations, with 0 for a missing value: it correlates with nothing."""
    return np.sqrt(variances * (variances < MISSING_VARIANCE))


def _compute_off_diagonal(variances: FloatArray, correlations: FloatArray) -> FloatArray:
    deviations = compute_deviations(variances)
    return correlations * deviations[:, :, None] * deviations[:, None, :]


def _invert_matrices(
    matrix: FloatArray, variances: FloatArray, correlations: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return the inverse and log-determinant of `matrix` plus each row's error covariance."""
    totals = matrix.diagonal() + variances
    if correlations is not None:
        matrix = matrix + _compute_off_diagonal(variances, correlations)
    # With a unit diagonal, huge errors cannot dominate the other features in pivoting.
    roots = totals**-0.5
    scales = roots[:, :, None] * roots[:, None, :]
    normalized = matrix * scales
    np.einsum("ijj->ij", normalized)[:] = 1
    log_determinants = np.linalg.slogdet(normalized)[1] + np.log(totals).sum(axis=1)
    return np.linalg.inv(normalized) * scales, log_determinants
