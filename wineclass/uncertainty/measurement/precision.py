"""The precision P = (C + S)⁻¹, for a covariance C and each sample's error covariance S."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from wineclass.core.covariance import MAX_RANK, Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.samples import MISSING_VARIANCE, iter_chunks

# Samples × features from which the compiled inverse is used. It takes 0.5 µs for 13 features where
# LAPACK takes 5.5 µs, but loading Numba takes about half a second, which small input never repays.
MIN_COMPILED_CELLS = 6000
MAX_INVERSE_CELLS = 1_000_000  # of the inverses of one block: 8 MB


def get_block_size(n_features: int) -> int:
    """Return how many samples to process at a time: enough to amortize NumPy's call overhead."""
    return min(max(MAX_INVERSE_CELLS // n_features**2, 128), 4096)


class Precision(ABC):
    """One P per sample, or a single one that all samples share.

    Attributes
    ----------
    covariance : Covariance
        C.
    diagonal : ndarray of shape (n_samples or 1, n_features)
        The diagonal of P.
    log_determinant : ndarray of shape (n_samples or 1,)
        log |C + S|.
    """

    diagonal: FloatArray
    log_determinant: FloatArray

    def __init__(self, covariance: Covariance, variances: FloatArray) -> None:
        self.covariance, self._variances = covariance, variances
        self.is_shared = len(variances) == 1

    @abstractmethod
    def multiply(self, vectors: FloatArray) -> FloatArray:
        """Return P v, for vectors of shape (..., n_samples, n_features)."""

    @abstractmethod
    def compute_posterior_means(self, vectors: FloatArray) -> FloatArray:
        """Return C P v: the mean of a true value with prior N(0, C), measured as v."""

    @abstractmethod
    def compute_posterior_variances(self) -> FloatArray:
        """Return the diagonal of C − C P C: the variances of that true value."""

    def compute_squared_norms(self, vectors: FloatArray) -> FloatArray:
        """Return v' P v, for vectors of shape (n_samples, n_features)."""
        return np.vecdot(self.multiply(vectors), vectors)

    def compute_trace(self) -> FloatArray:
        """Return tr(P C), which is tr(I − P S)."""
        return (1 - self._variances * self.diagonal).sum(axis=1)

    def get_coefficients(self) -> FloatArray:
        """Return a row a per sample, such that a @ expand_centers(m) = m' P m. P is not shared."""
        raise NotImplementedError

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        """Return the monomials of each column m of `centers` that m' P m is linear in."""
        raise NotImplementedError


class DiagonalPrecision(Precision):
    """P for a diagonal C and independent errors."""

    def __init__(self, covariance: Covariance, variances: FloatArray) -> None:
        super().__init__(covariance, variances)
        self.diagonal = 1 / (covariance.diagonal + variances)
        self.log_determinant = -np.log(self.diagonal).sum(axis=1)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        return vectors * self.diagonal

    def compute_posterior_means(self, vectors: FloatArray) -> FloatArray:
        return vectors * (self.covariance.diagonal * self.diagonal)

    def compute_posterior_variances(self) -> FloatArray:
        return self.covariance.diagonal * (1 - self.covariance.diagonal * self.diagonal)

    def get_coefficients(self) -> FloatArray:
        return self.diagonal

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        return centers**2


class DensePrecision(Precision):
    """P as a whole matrix."""

    def __init__(
        self, covariance: Covariance, variances: FloatArray, correlations: FloatArray | None = None
    ) -> None:
        super().__init__(covariance, variances)
        self._matrix = covariance.to_matrix()
        matrices = self._matrix[None]  # C, plus the off-diagonal part of each S if it has one
        if correlations is not None:
            deviations = compute_deviations(variances)
            matrices = matrices + correlations * deviations[:, :, None] * deviations[:, None, :]
        self._inverses, self.log_determinant = _invert_matrices(matrices, variances)
        self.diagonal = np.einsum("ijj->ij", self._inverses)

    def multiply(self, vectors: FloatArray) -> FloatArray:
        if self.is_shared:
            return vectors @ self._inverses[0]
        if vectors.ndim == 2:
            return np.einsum("ijk,ik->ij", self._inverses, vectors)
        by_sample = vectors.swapaxes(0, 1)  # (n_samples, n_vectors, n_features)
        return (by_sample @ self._inverses).swapaxes(0, 1)

    def compute_posterior_means(self, vectors: FloatArray) -> FloatArray:
        return self.multiply(vectors) @ self._matrix

    def compute_posterior_variances(self) -> FloatArray:
        return self._matrix.diagonal() - np.vecdot(self._matrix @ self._inverses, self._matrix)

    def compute_trace(self) -> FloatArray:
        return np.tensordot(self._inverses, self._matrix, 2)

    def get_coefficients(self) -> FloatArray:
        first, second = np.triu_indices(len(self._matrix))
        return self._inverses[:, first, second] * np.where(first == second, 1, 2)

    def expand_centers(self, centers: FloatArray) -> FloatArray:
        first, second = np.triu_indices(len(centers))
        return centers[first] * centers[second]


class LowRankPrecision(Precision):
    """A single P for a wide table, by the Woodbury identity.

    With C = D + F F', R = (D + S)^(−1/2), G = R F and L L' = I + G' G, it is
    P = R (I − G L⁻ᵀ L⁻¹ G') R.
    """

    def __init__(self, covariance: Covariance, variances: FloatArray) -> None:
        super().__init__(covariance, variances)
        self._roots = (covariance.diagonal + variances[0]) ** -0.5  # R, of shape (n_features,)
        self._factors = covariance.factors * self._roots[:, None]  # G, of shape (n_features, rank)
        core = np.eye(self._factors.shape[1]) + self._factors.T @ self._factors
        cholesky = np.linalg.cholesky(core)
        self._inverse_root = dtrtri(cholesky, lower=True)[0]  # L⁻¹
        self._error_fractions = variances[0] * self._roots**2  # S R²
        self.log_determinant = 2 * (np.log(cholesky.diagonal()).sum() - np.log(self._roots).sum())

    @cached_property
    def diagonal(self) -> FloatArray:  # type: ignore[override]
        directions = self._factors @ self._inverse_root.T
        return (self._roots**2 * (1 - np.vecdot(directions, directions)))[None]

    def multiply(self, vectors: FloatArray) -> FloatArray:
        scaled = vectors * self._roots
        scaled -= self._solve_factors(scaled) @ self._factors.T
        return scaled * self._roots

    def compute_posterior_means(self, vectors: FloatArray) -> FloatArray:
        # Each value is a weighted mean of its measurement and of what the factors predict.
        predicted = self._solve_factors(vectors * self._roots) @ self.covariance.factors.T
        measured_fractions = self.covariance.diagonal * self._roots**2
        return self._error_fractions * predicted + measured_fractions * vectors

    def compute_posterior_variances(self) -> FloatArray:
        directions = self.covariance.factors @ self._inverse_root.T
        fractions = self._error_fractions
        from_factors = fractions**2 * np.vecdot(directions, directions)
        return (fractions * self.covariance.diagonal + from_factors)[None]

    def compute_squared_norms(self, vectors: FloatArray) -> FloatArray:
        scaled = vectors * self._roots
        projections = scaled @ self._factors @ self._inverse_root.T
        return np.vecdot(scaled, scaled) - np.vecdot(projections, projections)

    def _solve_factors(self, scaled: FloatArray) -> FloatArray:
        """Return the posterior mean of the factors' scores, (I + G' G)⁻¹ G' R v, from R v."""
        return scaled @ self._factors @ self._inverse_root.T @ self._inverse_root


def iter_precisions(
    covariance: Covariance, variances: FloatArray, correlations: FloatArray | None = None
) -> Iterator[tuple[IndexArray, Precision]]:
    """Yield row indices with their precision. The rows that have the smallest errors share one."""
    n_rows, n_features = variances.shape
    rows = np.arange(n_rows)
    if correlations is not None:
        for chunk in iter_chunks(rows, MAX_INVERSE_CELLS // n_features**2):
            yield chunk, DensePrecision(covariance, variances[chunk], correlations[chunk])
        return
    kind: type[Precision] = DensePrecision if n_features <= MAX_RANK else LowRankPrecision
    if not covariance.factors.size:
        kind = DiagonalPrecision
    if not variances.strides[0]:  # one row, broadcast
        yield rows, kind(covariance, variances[:1])
        return
    smallest = variances.min(axis=0, keepdims=True)
    is_shared = (variances == smallest).all(axis=1)
    if is_shared.any():
        yield rows[is_shared], kind(covariance, smallest)
    for chunk in iter_chunks(rows[~is_shared], 1 if kind is LowRankPrecision else n_rows):
        yield chunk, kind(covariance, variances[chunk])


def compute_deviations(variances: FloatArray) -> FloatArray:
    """Return the standard deviations, with 0 for a missing value: it correlates with nothing."""
    return np.sqrt(variances * (variances < MISSING_VARIANCE))


def _invert_matrices(matrices: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the inverse and log-determinant of matrices[i or 0] + diag(variances[i])."""
    if variances.size >= MIN_COMPILED_CELLS and variances.shape[1] <= MAX_RANK:
        from wineclass.uncertainty.compiled import invert_matrices

        return invert_matrices(np.ascontiguousarray(matrices), np.array(variances, order="C"))
    # With a unit diagonal, huge errors cannot dominate the other features in pivoting.
    totals = np.einsum("ijj->ij", matrices) + variances
    roots = totals**-0.5
    scales = roots[:, :, None] * roots[:, None, :]
    normalized = matrices * scales
    np.einsum("ijj->ij", normalized)[:] = 1
    log_determinants = np.linalg.slogdet(normalized)[1] + np.log(totals).sum(axis=1)
    return np.linalg.inv(normalized) * scales, log_determinants
