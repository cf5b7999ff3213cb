"""Class models in a principal subspace, and the blend of two classes that best fits a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.preprocessing.channels import fill_missing_values

MAX_COMPONENTS = 30
# Up to this many features are all kept: a residual of few dimensions would be overfitted.
MAX_FULL_RANK_FEATURES = 60
DEGREES_OF_FREEDOM = 5  # of each class's Student t distribution
RESIDUAL_WEIGHT = 5  # the residual outside the subspace counts as this many components
MISSING_VARIANCE = 1e6  # relative to the feature's within-class variance
CALIBRATION_FRACTION = 0.3  # of the held-out blends that calibrate the intervals
# The knots of the piecewise linear path from one class to another. It bends most near its ends.
FRACTIONS = np.r_[0, 0.001, 0.003, 0.01, np.linspace(0.025, 0.975, 39), 0.99, 0.997, 1]


class Projection(NamedTuple):
    """Samples in the subspace, relative to the mean of the claimed class."""

    scores: FloatArray  # (n_samples, n_components)
    noise: FloatArray  # (n_samples or 1, n_components, n_components)
    residuals: FloatArray  # (n_samples,), in units of the training rows' mean squared residual
    ranks: FloatArray  # (n_samples,), the number of components that the observed values determine

    def take(self, rows: np.ndarray) -> Projection:
        """Return the samples where the mask `rows` is true."""
        noise = self.noise if len(self.noise) == 1 else self.noise[rows]
        return Projection(self.scores[rows], noise, self.residuals[rows], self.ranks[rows])


@dataclass(frozen=True)
class Subspace:
    """The principal components of the training table, and each class's distribution in them."""

    scales: FloatArray  # (n_features,), divides the features before the projection
    variances: FloatArray  # (n_features,), pooled within the classes, in scaled units
    basis: FloatArray  # (n_features, n_components), orthonormal
    residual_variance: float
    means: FloatArray  # (n_classes, n_features), in scaled units
    covariances: FloatArray  # (n_classes, n_components, n_components)

    @classmethod
    def fit(
        cls, X: FloatArray, codes: IndexArray, weights: FloatArray, class_count: int, scale: bool
    ) -> Self:
        """Fit on complete rows. The `weights` of each specimen's replicates sum to 1."""
        memberships = (codes == np.arange(class_count)[:, None]) * weights
        sizes = memberships.sum(axis=1)
        center = weights @ X / sizes.sum()
        centered = X - center
        means = memberships @ centered / np.maximum(sizes, 1e-9)[:, None]
        residuals = centered - means[codes]
        residuals *= np.sqrt(weights)[:, None]
        means += center
        dof = max(sizes.sum() - np.count_nonzero(sizes), 1)
        floors = 1e-12 * np.abs(means).max(axis=0) ** 2
        squares = np.einsum("ij,ij->j", residuals, residuals)
        variances = np.maximum(squares / dof, np.where(floors > 0, floors, 1e-24))
        scales = np.sqrt(variances if scale else np.full(len(variances), variances.mean()))

        is_full_rank = X.shape[1] <= MAX_FULL_RANK_FEATURES
        if is_full_rank:
            basis = np.eye(count := X.shape[1])
        else:
            count = min(MAX_COMPONENTS, max(round(sizes.sum() / 2), 1))
            centered /= scales
            basis = randomized_svd(centered, count, n_iter=2, random_state=0)[2].T
        scores = residuals @ (basis / scales[:, None])
        total = squares @ scales**-2 - np.vdot(scores, scores)
        residual_variance = max(total / dof / max(X.shape[1] - count, 1), 1e-10)
        pooled = scores.T @ scores / dof
        pooled = _shrink_correlations(pooled, dof) if is_full_rank else pooled
        pooled += np.diag(pooled.diagonal() / dof + residual_variance)
        covariances = np.empty((class_count, count, count))
        for code, size in enumerate(sizes):  # shrink to the pooled covariance, by `count` rows
            rows = scores[codes == code]
            covariances[code] = (rows.T @ rows + count * pooled) / (max(size - 1, 0) + count)
        variances /= scales**2
        return cls(scales, variances, basis, residual_variance, means / scales, covariances)

    def project(
        self, samples: Measurements, codes: IndexArray, noise_gains: FloatArray
    ) -> Projection:
        """Project by least squares, weighting each value by its error."""
        deviations = samples.X.to_numpy() / self.scales - self.means[codes]
        variances = np.zeros(deviations.shape)
        if samples.errors is not None:
            variances = (np.nan_to_num(samples.errors) / self.scales) ** 2
        is_missing = np.isnan(deviations)
        if samples.limits is not None:
            # A limit that the class mean satisfies is no evidence against the claim.
            is_missing |= samples.limits * deviations < 0
            variances = np.where(samples.limits != 0, self.variances, variances)
        deviations = np.where(is_missing, 0, deviations)
        variances = np.where(is_missing, MISSING_VARIANCE * self.variances, variances)
        feature_count, count = self.basis.shape
        observed_counts = feature_count - is_missing.sum(axis=1)

        totals = variances + self.residual_variance
        scores, noise = deviations @ self.basis, np.zeros((1, count, count))
        if variances.any() and count == feature_count:
            noise = variances[:, :, None] * np.eye(count)
        elif variances.any():
            weighted = self.basis.T / totals[:, None]
            noise = np.linalg.pinv(weighted @ self.basis, rcond=1e-15, hermitian=True)
            scores = np.matvec(noise, np.matvec(weighted, deviations))
            noise -= self.residual_variance * np.eye(count)
            noise *= np.outer(noise_gains, noise_gains)
        if samples.error_covariances is not None and count == feature_count:
            is_measured = (
                ~is_missing if samples.limits is None else ~is_missing & (samples.limits == 0)
            )
            is_pair = is_measured[:, :, None] & is_measured[:, None] & ~np.eye(count, dtype=bool)
            scaled = np.nan_to_num(samples.error_covariances) / np.outer(self.scales, self.scales)
            noise = noise + is_pair * scaled
        squares = ((deviations - scores @ self.basis.T) ** 2 / totals).sum(axis=1)
        residuals = squares / np.maximum(observed_counts - count, 1)
        return Projection(scores, noise, residuals, observed_counts.clip(1, count))


def _shrink_correlations(covariance: FloatArray, dof: float) -> FloatArray:
    """Shrink the correlations by the share of their squares that is sampling error."""
    variances, is_pair = covariance.diagonal(), ~np.eye(len(covariance), dtype=bool)
    squares = (covariance**2 / np.outer(variances, variances).clip(1e-300))[is_pair]
    intensity = min(((1 - squares) ** 2).sum() / dof / max(squares.sum(), 1e-12), 1)
    return covariance * (1 - intensity * is_pair)


def blend_samples(samples: Dataset, adulterants: Dataset, fraction: float) -> Dataset:
    """Return (1 - fraction) * samples + fraction * adulterants, row by row, with the errors."""
    if not fraction:
        return samples
    X = (1 - fraction) * samples.values.to_numpy() + fraction * adulterants.values.to_numpy()
    errors, adulterant_errors = samples.measurements.errors, adulterants.measurements.errors
    if errors is not None and adulterant_errors is not None:
        errors = np.hypot((1 - fraction) * errors, fraction * adulterant_errors)
    return Dataset(pd.DataFrame(X, samples.X.index, samples.X.columns), samples.y, errors)


def compute_class_means(X: FloatArray, codes: IndexArray) -> FloatArray:
    """Return each class's mean row. A feature that a class lacks gets the overall mean, or 0."""
    table = pd.DataFrame(X, copy=False)
    means = table.groupby(codes).mean().to_numpy()
    return np.where(np.isnan(means), table.mean().fillna(0), means)


def fill_training_gaps(X: FloatArray, codes: IndexArray, interpolate: bool) -> FloatArray:
    """Return X with each NaN replaced by its class mean, or by interpolation for spectra."""
    if not np.isnan(X).any():
        return X
    means = compute_class_means(X, codes)
    filled = np.where(np.isnan(X), means[codes], X)
    for code in range(len(means)) if interpolate else []:
        filled[codes == code] = fill_missing_values(X[codes == code], means[code], interpolate=True)
    return filled


def compute_blend_paths(
    raw_means: FloatArray, transform: Callable[[FloatArray], FloatArray], subspaces: list[Subspace]
) -> list[FloatArray]:
    """Return, for each subspace, the scores of the raw blends of each pair of class means.

    Each has shape (n_classes, n_classes, n_fractions, n_components), and starts at 0.
    """
    paths: list[list[FloatArray]] = [[] for _ in subspaces]
    for mean in raw_means:
        blends = mean + FRACTIONS[:, None] * (raw_means - mean)[:, None]
        values = transform(blends.reshape(-1, len(mean))).reshape(*blends.shape[:2], -1)
        offsets = np.nan_to_num(values - values[:, :1])
        for path, subspace in zip(paths, subspaces, strict=True):
            path.append(offsets @ (subspace.basis / subspace.scales[:, None]))
    return [np.array(path) for path in paths]


def compute_statistics(
    subspace: Subspace, paths: FloatArray, code: int, projection: Projection, drop: float
) -> dict[str, np.ndarray]:
    """Return each sample's distances from class `code`, and its best blend with another class.

    The fraction's interval ends where the log-likelihood is `drop` below its maximum.
    """
    scores, noise, residuals, ranks = projection
    eigenvalues, axes = (part[..., ::-1] for part in np.linalg.eigh(subspace.covariances[code]))
    factor = np.linalg.cholesky(axes.T @ (subspace.covariances[code] + noise) @ axes)
    whitening = np.linalg.inv(factor) @ axes.T
    squares = np.matvec(whitening, scores) ** 2
    rescaling = len(eigenvalues) / ranks  # restores the share of the missing components
    leading_count = int(np.searchsorted(eigenvalues.cumsum() / eigenvalues.sum(), 0.99)) + 1
    leading_count = max(min(leading_count, len(eigenvalues) // 2), 1)
    statistics = {
        "observed_share": 1 / rescaling,
        "score_distance": rescaling * squares[:, :leading_count].sum(axis=1),
        "orthogonal_distance": rescaling * squares[:, leading_count:].sum(axis=1)
        + RESIDUAL_WEIGHT * residuals,
    }
    others = np.delete(np.arange(len(subspace.means)), code)
    if not len(others):
        return statistics

    fits = _fit_segments(subspace, paths[code, others], code, others, whitening, projection)
    offsets, curvatures, minima, log_determinants = (fit.reshape(len(fit), -1) for fit in fits)
    starts, widths = np.tile(FRACTIONS[:-1], len(others)), np.tile(np.diff(FRACTIONS), len(others))
    distances = minima + curvatures * (offsets - offsets.clip(0, 1)) ** 2
    exponents = (DEGREES_OF_FREEDOM + ranks[:, None]) / 2
    likelihoods = -log_determinants / 2 - exponents * np.log1p(distances / DEGREES_OF_FREEDOM)
    pure = -exponents[:, 0] * np.log1p(squares.sum(axis=1) / DEGREES_OF_FREEDOM)
    best = np.arange(len(scores)), likelihoods.argmax(axis=1)

    # The profile-likelihood interval, over all adulterants, is solved within each segment.
    slack = -(likelihoods[best][:, None] - drop + log_determinants / 2) / exponents
    half_widths = np.sqrt((DEGREES_OF_FREEDOM * np.expm1(slack) - minima).clip(0) / curvatures)
    is_inside = likelihoods >= likelihoods[best][:, None] - drop
    lows, estimates, highs = (
        starts + widths * (offsets + sign * half_widths).clip(0, 1) for sign in (-1, 0, 1)
    )
    is_reference = np.isclose(starts, CALIBRATION_FRACTION)
    reference = -log_determinants[:, is_reference] / 2 - exponents * np.log1p(
        (minima + curvatures * offsets**2)[:, is_reference] / DEGREES_OF_FREEDOM
    )
    return statistics | {
        "calibration_drop": likelihoods[best] - reference.max(axis=1),
        "log_likelihood_ratio": (likelihoods[best] - pure).clip(0),
        "adulterant": others[best[1] // (len(FRACTIONS) - 1)],
        "fraction": estimates[best],
        "fraction_low": lows.min(axis=1, where=is_inside, initial=1),
        "fraction_high": highs.max(axis=1, where=is_inside, initial=0),
        "blend_distance": rescaling * distances[best] + RESIDUAL_WEIGHT * residuals,
    }


def _fit_segments(
    subspace: Subspace,
    paths: FloatArray,
    code: int,
    others: IndexArray,
    whitening: FloatArray,
    projection: Projection,
) -> tuple[FloatArray, ...]:
    """Return the squared distance along each segment as minimum + curvature * (t - offset)².

    The offsets, curvatures, minima and log-determinants have shape (n_samples or 1, n_others,
    n_segments).
    """
    whitening, noise, ends = whitening[:, None], projection.noise[:, None], paths[:, -1:]
    # A nonlinear step changes how much of the adulterant's variance a fraction contributes.
    lengths = ends @ ends.mT
    shares = np.where(lengths > 0, paths @ ends.mT / lengths.clip(1e-300), FRACTIONS[:, None])
    shares = shares.clip(0, 1)
    differences = (subspace.means[others] - subspace.means[code]) @ subspace.basis
    paths = paths + shares * (differences[:, None] - ends)
    # One basis diagonalizes both classes' covariances, and hence that of every blend.
    ratios, axes = np.linalg.eigh(whitening @ (subspace.covariances[others] + noise) @ whitening.mT)
    axes = whitening.mT @ axes
    noise_shares = ((noise @ axes) * axes).sum(axis=-2, keepdims=True)
    shares = shares[:, :-1]
    variances = (
        (1 - shares) ** 2
        + shares**2 * ratios[..., None, :].clip(1e-12)
        + 2 * shares * (1 - shares) * noise_shares
    )
    knots = paths @ axes
    tangents = np.diff(knots, axis=-2)
    deviations = projection.scores[:, None, None] @ axes - knots[..., :-1, :]
    curvatures = np.vecdot(tangents, tangents / variances).clip(1e-12)
    offsets = np.vecdot(deviations, tangents / variances) / curvatures
    minima = (np.vecdot(deviations, deviations / variances) - curvatures * offsets**2).clip(0)
    return offsets, curvatures, minima, np.log(variances).sum(axis=-1)
