"""The covariance estimator: each class's, shrunk toward the pooled one and toward a diagonal."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from wineclass.core.specimens import count_specimens
from wineclass.core.validation import FloatArray, IndexArray

# Wider tables keep this many principal directions, so that an inverse costs d × 64² and not d³.
MAX_RANK = 64


class Covariance(NamedTuple):
    """The matrix diag(diagonal) + factors @ factors.T, which a wide table never forms in full."""

    diagonal: FloatArray  # (n_features,)
    factors: FloatArray  # (n_features, rank), orthogonal columns in ascending order of norm

    @classmethod
    def from_variance(cls, variance: float, n_features: int) -> Covariance:
        """Return `variance` times the identity."""
        return cls(np.full(n_features, variance), np.zeros((n_features, 0)))

    @property
    def variances(self) -> FloatArray:
        """The diagonal of the whole matrix."""
        return self.diagonal + np.vecdot(self.factors, self.factors)

    def scale(self, factor: float, added_variances: FloatArray | float = 0.0) -> Covariance:
        """Return factor × C + diag(added_variances)."""
        return Covariance(factor * self.diagonal + added_variances, factor**0.5 * self.factors)

    def truncate(self, rank: int) -> Covariance:
        """Keep the `rank` largest factors, and move the variance of the others to the diagonal."""
        dropped = (self.factors[:, :-rank] ** 2).sum(axis=1)
        return Covariance(self.diagonal + dropped, self.factors[:, -rank:])

    def to_matrix(self) -> FloatArray:
        """Return the whole matrix, of shape (n_features, n_features)."""
        return np.diag(self.diagonal) + self.factors @ self.factors.T

    def get_row(self, feature: int) -> FloatArray:
        """Return one row of the whole matrix."""
        row = self.factors @ self.factors[feature]
        row[feature] += self.diagonal[feature]
        return row


class ClassScatter:
    """The scatter of rows about their class means, from which `shrink` makes covariances.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_features)
        Complete rows in any order, scaled to within-class variances of about 1.
    classes : ndarray of shape (n_rows,), default=None
        Each row's class, from 0, with no class empty. None is a single class.
    weights : ndarray of shape (n_rows,), default=None
        Each row's weight within its class.
    groups : ndarray of shape (n_rows,), default=None
        Equal for replicates, which count as one specimen in the degrees of freedom.
    cell_variances : ndarray of shape (n_rows, n_features), default=None
        The variance of each imputed cell about its value.
    max_rank : int, default=64
        The number of principal directions in which correlations are kept.

    Attributes
    ----------
    means : ndarray of shape (n_classes, n_features)
        The weighted class means.
    ridge : float
        The oracle approximating shrinkage (OAS) of the pooled covariance, from 0 to 1.
    """

    def __init__(
        self,
        values: FloatArray,
        classes: IndexArray | None = None,
        weights: FloatArray | None = None,
        groups: IndexArray | None = None,
        cell_variances: FloatArray | None = None,
        max_rank: int = MAX_RANK,
    ) -> None:
        n_rows, n_features = values.shape
        classes = np.zeros(n_rows, np.intp) if classes is None else classes
        weights = np.ones(n_rows) if weights is None else weights
        groups = np.arange(n_rows) if groups is None else groups
        members = [np.flatnonzero(classes == k) for k in range(classes.max() + 1)]
        self._specimen_counts = counts = count_specimens(classes, groups, len(members))
        # The pooled covariance is Σ_k π_k S_k, with π_k ∝ n_k − 1.
        degrees_of_freedom = np.maximum(counts - 1, 1e-9)
        self._pooling_weights = degrees_of_freedom / degrees_of_freedom.sum()
        bessel_corrections = counts / np.maximum(counts - 1, 1)

        # The residuals are scaled so that R_k' R_k = π_k S_k, for the rows R_k of class k.
        self.means, variances = np.empty((2, len(members), n_features))
        residuals = np.empty(values.shape)
        for k, rows in enumerate(members):
            fractions = weights[rows] / weights[rows].sum()
            self.means[k] = fractions @ values[rows]
            centered = values[rows] - self.means[k]
            unbiased_weights = bessel_corrections[k] * fractions
            variances[k] = unbiased_weights @ centered**2
            if cell_variances is not None:
                variances[k] += unbiased_weights @ cell_variances[rows]
            centered *= np.sqrt(self._pooling_weights[k] * unbiased_weights)[:, None]
            residuals[rows] = centered

        # S_k = U core_k U' + diag(remainder_k). The remainder is the variance of the imputed cells
        # and of the directions outside the basis U.
        self._basis = _compute_principal_axes(residuals, max_rank)  # (n_features, rank)
        projections = residuals @ self._basis
        scatters = np.array([projections[rows].T @ projections[rows] for rows in members])
        self._cores = scatters / self._pooling_weights[:, None, None]  # (n_classes, rank, rank)
        explained = np.vecdot(self._basis @ self._cores, self._basis)  # diag(U core_k U')
        self._remainders = np.maximum(variances - explained, 0)  # (n_classes, n_features)
        self._target = np.maximum(self._pooling_weights @ variances, 1)
        self.ridge = self._compute_ridge(self._pooling_weights @ explained)

    def _compute_ridge(self, explained: FloatArray) -> float:
        """Return OAS (Chen, Wiesel, Eldar and Hero 2010), in the form that scikit-learn uses."""
        core = np.tensordot(self._pooling_weights, self._cores, 1)
        remainder = self._pooling_weights @ self._remainders
        trace = (explained + remainder).sum()  # tr S
        square_trace = (core**2).sum() + remainder @ (remainder + 2 * explained)  # tr S²
        # ρ = (tr S² + (tr S)²) / (n (tr S² − (tr S)² / d))
        denominator = self._specimen_counts.sum() * (square_trace - trace**2 / len(remainder))
        if denominator <= 0:  # S is a multiple of the identity
            return 1.0
        return float(np.clip((square_trace + trace**2) / denominator, 1e-4, 1))

    def shrink(
        self,
        ridge_factor: float = 1.0,
        pooled: bool = False,
        min_variances: FloatArray | float = 0.0,
        pooling: float = 0.5,
    ) -> list[Covariance]:
        """Return each class's covariance, (1 − ρ) (a_k S_k + (1 − a_k) S) + ρ T.

        This is regularized discriminant analysis (Friedman 1989). S is the pooled covariance, and
        T has its variances, raised to 1. A class of n_k specimens and d features keeps
        a_k = (n_k − 1) / (n_k − 1 + pooling × d) of its own covariance S_k.

        Parameters
        ----------
        ridge_factor : float, default=1.0
            ρ, as a multiple of `ridge`.
        pooled : bool, default=False
            Whether a_k is 0, so that all classes share one covariance.
        min_variances : float or ndarray of shape (n_features,), default=0.0
            Lower bounds on the variances, such as those of rounding.
        pooling : float, default=0.5
            The weight of the pooled covariance, in specimens per feature.
        """
        n_classes, n_features = self.means.shape
        ridge = max(ridge_factor * self.ridge, 1e-6)  # bounds the condition number
        if pooled:
            mixing = self._pooling_weights[None]
        else:
            own = (self._specimen_counts - 1) / (self._specimen_counts - 1 + pooling * n_features)
            mixing = np.diag(own) + np.outer(1 - own, self._pooling_weights)
        mixing = (1 - ridge) * mixing  # row k has the coefficient of each class's S
        eigenvalues, axes = np.linalg.eigh(np.tensordot(mixing, self._cores, 1))
        factors = self._basis @ (axes * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :])
        diagonals = mixing @ self._remainders + ridge * self._target
        diagonals = np.maximum(diagonals, min_variances - np.vecdot(factors, factors))
        covariances = list(map(Covariance, diagonals, factors, strict=True))
        return covariances * n_classes if pooled else covariances


def _compute_principal_axes(centered: FloatArray, max_rank: int) -> FloatArray:
    """Return at most `max_rank` orthonormal columns that span the largest variance."""
    n_rows, n_features = centered.shape
    if n_features <= max_rank:
        return np.eye(n_features)
    is_wide = n_rows < n_features  # the smaller Gram matrix has the same nonzero eigenvalues
    gram = centered @ centered.T if is_wide else centered.T @ centered
    largest = [max(len(gram) - max_rank, 0), len(gram) - 1]
    eigenvalues, vectors = eigh(gram, subset_by_index=largest)
    is_kept = eigenvalues > 1e-10 * max(eigenvalues[-1], 0)
    vectors = vectors[:, is_kept]
    return centered.T @ (vectors / np.sqrt(eigenvalues[is_kept])) if is_wide else vectors
