"""Fixed quasi-random draws of a sample's true values from the mixture's posterior.

The draws are a continuous function of the sample and its errors, and use no other sample.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.formulas import exponentiate_approximately
from wineclass.uncertainty.kernel import GaussianKernel
from wineclass.uncertainty.precision import Precision, compute_deviations
from wineclass.uncertainty.samples import Samples

DRAW_COUNT = 16
MIN_DRAW_WEIGHT = 0.01  # shared among the classes, and subtracted from every weight
MAX_CENTERS, MAX_CENTER_VALUES = 320, 40_000  # per class
INVERSE_TEMPERATURE = 4.0  # of the Gumbel-softmax choice of a center


class Draws(NamedTuple):
    values: FloatArray
    rows: IndexArray  # the sample of each draw
    strata: IndexArray  # from 0 to DRAW_COUNT - 1
    weights: FloatArray  # they sum to 1 for each sample


class PosteriorSampler:
    """Draws a class, then one of its centers, then the true values given that center.

    The unit interval is cut into `DRAW_COUNT` strata, and by the cumulative class probabilities.
    Each piece is one draw, with its length as the weight and its stratum's fixed random numbers.
    """

    def __init__(self, kernels: list[GaussianKernel], feature_ranks: IndexArray) -> None:
        rng = np.random.default_rng(0)
        max_count = min(MAX_CENTERS, max(MAX_CENTER_VALUES // len(feature_ranks), 16))
        self._kernels = [kernel.thin_centers(max_count) for kernel in kernels]
        first, second, self._error_normals = (
            _draw_latin_normals(rng, len(feature_ranks))[:, feature_ranks] for _ in range(3)
        )
        self._kernel_noise = [_transform_normals(k.covariance, first, second) for k in kernels]
        races = rng.exponential(size=(DRAW_COUNT, MAX_CENTERS))
        self._center_factors = races**-INVERSE_TEMPERATURE

    def draw(self, samples: Samples, probabilities: FloatArray, use_compiled: bool) -> Draws:
        upper = probabilities.cumsum(axis=1)[:, :, None]
        edges = np.linspace(0, 1, DRAW_COUNT + 1)
        lengths = np.diff(np.clip(edges, upper - probabilities[:, :, None], upper), axis=2)
        weights = np.maximum(lengths - MIN_DRAW_WEIGHT / probabilities.shape[1], 0)
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        parts = []
        for k, kernel in enumerate(self._kernels):
            if not len(indices := np.flatnonzero(weights[:, k].any(axis=1))):
                continue
            for rows, block, precision in kernel.iter_blocks(samples.take(indices), use_compiled):
                block_weights = weights[indices[rows], k].T
                strata, positions = needed = block_weights.nonzero()
                values = self._draw_block(k, block, precision, strata, positions) + kernel.mean
                parts.append((values, indices[rows[positions]], strata, block_weights[needed]))
        return Draws(*map(np.concatenate, zip(*parts, strict=True)))

    def _draw_block(
        self, k: int, block: Samples, precision: Precision, strata: IndexArray, rows: IndexArray
    ) -> FloatArray:
        """Return one centered draw from class k for each pair of a stratum and a row."""
        kernel, observed = self._kernels[k], block.values[rows]
        if len(centers := kernel.offsets) > 1:
            logs = kernel.compute_log_terms(block, precision)
            centers = self._choose_centers(kernel.offsets, logs, strata, rows)
        values = centers + self._kernel_noise[k][strata]
        # Matheron's rule: x = x0 + B (B + S)^-1 (y - x0 - e), with x0 from the prior.
        residuals = observed - values - self._draw_errors(block, strata, rows)
        if precision.is_shared:
            values += precision.compute_posterior_means(kernel.covariance, residuals)
        else:  # each inverse multiplies its own sample's draws
            grid = np.zeros((DRAW_COUNT, *block.values.shape))
            grid[strata, rows] = residuals
            values += precision.compute_posterior_means(kernel.covariance, grid)[strata, rows]
        if block.limits is not None:
            values = np.where(block.limits[rows] * (values - observed) < 0, observed, values)
        return values

    def _choose_centers(
        self, offsets: FloatArray, logs: FloatArray, strata: IndexArray, rows: IndexArray
    ) -> FloatArray:
        """Return means of the centers that are nearly single centers (Gumbel-softmax)."""
        n_centers, n_features = offsets.shape
        logs -= logs.max(axis=1, keepdims=True)
        logs *= INVERSE_TEMPERATURE
        powers = exponentiate_approximately(np.maximum(logs, -80, out=logs))
        factors = self._center_factors[:, :n_centers]
        extended = np.column_stack([offsets, np.ones(n_centers)])
        if len(powers) < n_features:  # the same product, with the smaller intermediate array
            sums = (factors[strata] * powers[rows]) @ extended
        else:
            products = enumerate(factors[:, :, None] * extended)
            sums = np.vstack([powers[rows[strata == s]] @ product for s, product in products])
        return sums[:, :-1] / sums[:, -1:]

    def _draw_errors(self, block: Samples, strata: IndexArray, rows: IndexArray) -> FloatArray:
        normals = self._error_normals[strata]
        if block.correlations is not None:
            eigenvalues, axes = np.linalg.eigh(block.correlations)
            roots = axes * np.sqrt(np.maximum(1 + eigenvalues, 0))[:, None] @ axes.mT
            normals = (self._error_normals @ roots)[rows, strata]
        return normals * compute_deviations(block.measured_variances)[rows]


def _transform_normals(covariance: Covariance, first: FloatArray, second: FloatArray) -> FloatArray:
    """Return draws with this covariance, from two independent sets of standard normals."""
    # The symmetric square root does not depend on the arbitrary signs of the factors.
    axes = covariance.factors / (np.linalg.norm(covariance.factors, axis=0) + 1e-300)
    return first * np.sqrt(covariance.diagonal) + second @ axes @ covariance.factors.T


def _draw_latin_normals(rng: np.random.Generator, n_features: int) -> FloatArray:
    """Return a Latin hypercube of standard normals in which consecutive rows are antithetic."""
    pair_count = DRAW_COUNT // 2
    levels = ndtri((np.arange(pair_count) + 0.5) / DRAW_COUNT)
    levels /= np.sqrt(np.mean(levels**2))
    normals = rng.permuted(np.tile(levels[:, None], n_features), axis=0)
    normals *= rng.choice([-1, 1], normals.shape)
    return np.stack([normals, -normals], axis=1).reshape(DRAW_COUNT, n_features)
