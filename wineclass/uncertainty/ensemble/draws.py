"""Fixed quasi-random draws of a sample's true values from their posterior.

The draws are a continuous function of the sample and its errors, and use no other sample.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.precision import Precision, compute_deviations
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.mixture.kernels import GaussianKernel

DRAW_COUNT = 16  # as many as the forest that the ensemble is compared with
MIN_DRAW_WEIGHT = 0.01  # to save time, classes that share this much probability get no draws


class Draws(NamedTuple):
    """The draws of several samples, one to a row."""

    values: FloatArray  # (n_draws, n_features)
    rows: IndexArray  # the sample of each draw
    classes: IndexArray  # the class that it was drawn from
    strata: IndexArray  # from 0 to DRAW_COUNT − 1
    weights: FloatArray  # they sum to 1 for each sample


class PosteriorSampler:
    """Draws a class by the mixture's probabilities, then the true values under its Gaussian.

    The unit interval is cut into `DRAW_COUNT` strata, and by the cumulative class probabilities.
    Each piece is one draw, with its length as the weight and its stratum's fixed random numbers.
    """

    def __init__(self, kernels: list[GaussianKernel], feature_ranks: IndexArray) -> None:
        rng, n_features = np.random.default_rng(0), len(feature_ranks)
        self._kernels = kernels  # each with a single center, at its mean
        first, second, self._error_normals = (
            _draw_latin_normals(rng, n_features)[:, feature_ranks] for _ in range(3)
        )
        self._kernel_noise = [
            _correlate_normals(kernel.covariance, first, second) for kernel in kernels
        ]

    def draw(self, samples: ScaledSamples, probabilities: FloatArray) -> Draws:
        """Return the draws, given the mixture's probabilities of shape (n_samples, n_classes)."""
        upper = probabilities.cumsum(axis=1)[:, :, None]
        lower = upper - probabilities[:, :, None]
        edges = np.clip(np.linspace(0, 1, DRAW_COUNT + 1), lower, upper)
        lengths = np.diff(edges, axis=2)  # (n_samples, n_classes, DRAW_COUNT)
        weights = np.maximum(lengths - MIN_DRAW_WEIGHT / probabilities.shape[1], 0)
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        parts = []
        for k, kernel in enumerate(self._kernels):
            if not len(indices := np.flatnonzero(weights[:, k].any(axis=1))):
                continue
            for rows, block, precision in kernel.iter_blocks(samples.take(indices)):
                strata, positions = weights[indices[rows], k].T.nonzero()
                values = kernel.mean + self._draw_block(k, block, precision, strata, positions)
                owners = indices[rows[positions]]
                classes = np.full(len(owners), k)
                parts.append((values, owners, classes, strata, weights[owners, k, strata]))
        return Draws(*map(np.concatenate, zip(*parts, strict=True)))

    def _draw_block(
        self,
        k: int,
        block: ScaledSamples,
        precision: Precision,
        strata: IndexArray,
        rows: IndexArray,
    ) -> FloatArray:
        """Return one centered draw from class k for each pair of a stratum and a row."""
        # Matheron's rule: x = x0 + Σ (Σ + S)⁻¹ (y − x0 − e), with x0 ~ N(0, Σ) and e ~ N(0, S).
        values, observed = self._kernel_noise[k][strata], block.values[rows]
        residuals = observed - values - self.draw_errors(block, strata, rows)
        if precision.is_shared:
            values += precision.compute_posterior_means(residuals)
        else:  # each inverse multiplies its own sample's draws
            grid = np.zeros((DRAW_COUNT, *block.values.shape))
            grid[strata, rows] = residuals
            values += precision.compute_posterior_means(grid)[strata, rows]
        if block.limits is not None:
            is_violated = block.limits[rows] * (values - observed) < 0
            values = np.where(is_violated, observed, values)
        return values

    def draw_errors(self, block: ScaledSamples, strata: IndexArray, rows: IndexArray) -> FloatArray:
        """Return one error e ~ N(0, S) for each pair of a stratum and a row."""
        normals = self._error_normals[strata]
        if block.correlations is not None:
            eigenvalues, axes = np.linalg.eigh(block.correlations)  # of the correlations minus I
            square_roots = (axes * np.sqrt(np.maximum(1 + eigenvalues, 0))[:, None]) @ axes.mT
            normals = (self._error_normals @ square_roots)[rows, strata]
        return normals * compute_deviations(block.measured_variances)[rows]


def _correlate_normals(covariance: Covariance, first: FloatArray, second: FloatArray) -> FloatArray:
    """Return draws with this covariance, from two independent sets of standard normals."""
    # The symmetric square root of F F' does not depend on the arbitrary signs of the factors F.
    axes = covariance.factors / (np.linalg.norm(covariance.factors, axis=0) + 1e-300)
    return first * np.sqrt(covariance.diagonal) + second @ axes @ covariance.factors.T


def draw_latin_uniforms(rng: np.random.Generator, column_count: int) -> FloatArray:
    """Return a Latin hypercube on the unit interval, with one row per stratum."""
    midpoints = (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
    return rng.permuted(np.tile(midpoints[:, None], column_count), axis=0)


def _draw_latin_normals(rng: np.random.Generator, n_features: int) -> FloatArray:
    """Return a Latin hypercube of standard normals in which consecutive rows are antithetic."""
    levels = ndtri((np.arange(DRAW_COUNT // 2) + 0.5) / DRAW_COUNT)
    levels /= np.sqrt(np.mean(levels**2))  # so that the variance is exactly 1
    normals = rng.permuted(np.tile(levels[:, None], n_features), axis=0)
    normals *= rng.choice([-1, 1], normals.shape)
    return np.stack([normals, -normals], axis=1).reshape(DRAW_COUNT, n_features)
