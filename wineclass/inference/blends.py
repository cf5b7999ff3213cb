"""Blends of a claimed class with each other class: the evidence for one, and its fraction."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.categories import mask_categories, restore_categories
from wineclass.core.covariance import Covariance
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.inference.scaled_table import ScaledTable
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.verdicts.class_model import (
    ClassModel,
    CrossValidatedModels,
    Deviations,
    compute_log_kernel,
)
from wineclass.uncertainty.verdicts.conformal import MIN_SPECIMENS, Scores
from wineclass.uncertainty.verdicts.thresholds import format_class_sets

# The knots of the piecewise linear path from one class to another. A logarithm bends it most near
# its ends.
FRACTIONS = np.r_[0, 0.003, 0.01, 0.03, 0.06, np.arange(2, 20) / 20, 0.98, 0.995, 1]
# The blends that the test averages over: denser where they are harder to detect.
TESTED_KNOTS = np.searchsorted(FRACTIONS, [0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
COVARIANCE_STEPS = 4  # a blend's covariance is rounded to these steps, so that samples share it
MAX_ITERATIONS = 4  # a straight path needs two: one for the fraction, one with its covariance
MIN_FIT_P_VALUE = 0.01  # below it, a sample is too far from a blend to be explained by it
CALIBRATION_FRACTION = 0.3  # of the held-out blends that calibrate the intervals
# About 600 blends put the coverage within a point; each class and fold costs a fit per adulterant.
MAX_CALIBRATION_PARTS, BLENDS_PER_PART = 30, 20
# If the class models are exact, these give a 95% interval and keep 99% of true adulterants (half
# the 99th percentile of χ² with one degree of freedom).
MIN_INTERVAL_WIDTH, MIN_LIKELIHOOD_MARGIN = 1.96, 3.3


class BlendPaths(NamedTuple):
    """Where the blends of one class with each class lie, in standardized units.

    A blend with class j lies at μ + position × (μ_j − μ) + bend. Without logarithms and nonlinear
    preprocessing, the position is the fraction and the bend is 0.
    """

    positions: FloatArray  # (n_classes, n_fractions), rising from 0 to 1
    bends: FloatArray  # (n_classes, n_fractions, n_features)

    @classmethod
    def trace(
        cls, raw_means: FloatArray, k: int, standardize: Callable[[FloatArray], FloatArray]
    ) -> BlendPaths:
        """Blend the raw mean of class `k` with each class's, and standardize the blends."""
        raw_blends = raw_means[k] + FRACTIONS[:, None] * (raw_means - raw_means[k])[:, None]
        blends = standardize(np.concatenate(raw_blends)).reshape(*raw_blends.shape[:2], -1)
        offsets = np.nan_to_num(blends - blends[:, :1])  # (n_classes, n_fractions, n_features)
        ends = offsets[:, -1:]
        squared_lengths = np.vecdot(ends, ends)
        projections = np.vecdot(offsets, ends) / np.maximum(squared_lengths, 1e-300)
        positions = np.where(squared_lengths > 0, projections.clip(0, 1), FRACTIONS)
        positions = np.maximum.accumulate(positions, axis=1)
        positions += 1e-6 * (FRACTIONS - positions)  # strictly rising, so that it has an inverse
        return cls(positions, offsets - positions[:, :, None] * ends)

    def get_offsets(self, models: list[ClassModel], k: int) -> FloatArray:
        """Return each knot minus the mean of class `k`, in the shape of `bends`."""
        differences = np.array([model.mean - models[k].mean for model in models])
        return self.positions[:, :, None] * differences[:, None] + self.bends

    def get_fractions(self, positions: FloatArray) -> FloatArray:
        """Return the fractions at these positions, both of shape (n_samples, n_classes)."""
        pairs = zip(positions.T, self.positions, strict=True)
        return np.column_stack([np.interp(column, knots, FRACTIONS) for column, knots in pairs])


class BlendFits(NamedTuple):
    """The best blend of each sample with each class. Every array is (n_samples, n_classes)."""

    positions: FloatArray
    standard_errors: FloatArray  # of the positions
    log_likelihoods: FloatArray  # -inf for the claimed class itself
    residual_scores: FloatArray  # of the distance from the blend; standard normal if it fits
    class_fractions: FloatArray  # see `Deviations`


class BlendModel:
    """The blends of each pair of classes, with intervals that are calibrated on held-out blends.

    Parameters
    ----------
    table : ScaledTable
        The training table, of two classes or more.
    fitted : CrossValidatedModels
        Its class models.
    scores : Scores
        Of their held-out rows.
    """

    def __init__(self, table: ScaledTable, fitted: CrossValidatedModels, scores: Scores) -> None:
        self._table, self._fitted, self._models = table, fitted, fitted.models
        raw = table.data.raw.select(table.data.numeric.input_features).values.to_numpy()
        raw_means = compute_class_means(raw, table.class_indices)
        self._paths = [
            BlendPaths.trace(raw_means, k, table.scale_raw_values) for k in range(len(raw_means))
        ]
        self._residual_calibrator = fitted.calibrate(scores.select(1))

    def compute_scores(
        self, models: list[ClassModel], k: int, samples: ScaledSamples
    ) -> FloatArray:
        """Return the evidence that each sample is a blend of class `k` with another class."""
        offsets = np.delete(self._paths[k].get_offsets(models, k), k, axis=0)[:, TESTED_KNOTS]
        scores = np.empty(len(samples.values))
        for rows, deviations in models[k].iter_deviations(samples):
            scores[rows] = compute_blend_scores(deviations, np.concatenate(offsets))
        return scores

    def compute_held_out_scores(self, fitted: CrossValidatedModels) -> FloatArray:
        """Return `compute_scores` of every held-out row."""
        parts = [
            self.compute_scores(models, k, rows.observed) for models, k, rows in fitted.held_out
        ]
        return np.concatenate(parts)

    def estimate(self, k: int, samples: ScaledSamples) -> dict[str, np.ndarray]:
        """Return the blend columns of `STATISTIC_COLUMNS`, for samples that claim class `k`."""
        paths, labels = self._paths[k], np.array(self._table.data.classes, object)
        fits = fit_blends(self._models, k, paths, samples)
        interval_width, likelihood_margin = self._interval_limits
        half_widths = interval_width * fits.standard_errors
        lows, fractions, highs = (
            paths.get_fractions(fits.positions + sign * half_widths) for sign in (-1, 0, 1)
        )
        best_likelihoods = fits.log_likelihoods.max(axis=1, keepdims=True)
        is_likely = fits.log_likelihoods >= best_likelihoods - likelihood_margin
        # A class of a few specimens has no known spread, so nothing can show that its blend fits.
        is_plausible = is_likely & (self._table.specimen_counts >= MIN_SPECIMENS)
        is_plausible &= self._compute_fit_p_values(k, fits) >= MIN_FIT_P_VALUE
        is_explained = is_plausible.any(axis=1)
        is_covered = np.where(is_explained[:, None], is_plausible, is_likely)
        best = np.where(is_covered, fits.log_likelihoods, -np.inf).argmax(axis=1)
        rows = np.arange(len(best))
        return {
            "is_explained": is_explained & (lows[rows, best] > 0),
            "is_entire": (fractions[rows, best] > 0.5) & (highs[rows, best] >= 1),
            "adulterant": labels[best],
            "plausible_adulterants": format_class_sets(
                is_plausible & (lows > 0), labels
            ).to_numpy(),
            "fraction": fractions[rows, best],
            "fraction_low": lows.min(axis=1, where=is_covered, initial=1),
            "fraction_high": highs.max(axis=1, where=is_covered, initial=0),
        }

    def _compute_fit_p_values(self, k: int, fits: BlendFits) -> FloatArray:
        """Return the p-value of each distance from a blend, between those of its two classes."""
        p_values = np.empty(fits.positions.shape)
        for j, positions in enumerate(fits.positions.T):
            scores = Scores(fits.residual_scores[:, [j]], fits.class_fractions[:, j])
            claimed, other = (self._residual_calibrator.compute_p_values(c, scores) for c in (k, j))
            p_values[:, j] = (1 - positions) * claimed + positions * other
        return p_values

    @cached_property
    def _interval_limits(self) -> tuple[float, float]:
        """The half-width in standard errors, and the margin of the log-likelihood.

        They cover the true fraction in 95% of held-out blends, and the true adulterant in 99%.
        """
        rng, raw = np.random.default_rng(0), self._table.data.raw
        parts = [
            p for p in self._fitted.held_out if self._table.specimen_counts[p.k] >= MIN_SPECIMENS
        ]
        errors, margins = [0.0], [0.0]
        for index in rng.permutation(len(parts))[:MAX_CALIBRATION_PARTS]:
            raise_if_cancelled()
            models, k, rows = parts[index]
            same_fold = [p.rows.table_indices for p in parts if p.models is models and p.k != k]
            if not same_fold:
                continue
            members = rng.choice(rows.table_indices, BLENDS_PER_PART)
            others = rng.choice(np.concatenate(same_fold), BLENDS_PER_PART)
            blends = blend_samples(raw.take(members), raw.take(others), CALIBRATION_FRACTION)
            fits = fit_blends(models, k, self._paths[k], self._table.scale(blends))
            true = np.arange(BLENDS_PER_PART), self._table.class_indices[others]
            positions = self._paths[k].positions[true[1], FRACTIONS == CALIBRATION_FRACTION]
            errors.extend(np.abs(fits.positions[true] - positions) / fits.standard_errors[true])
            margins.extend(fits.log_likelihoods.max(axis=1) - fits.log_likelihoods[true])
        width, margin = np.quantile(errors, 0.95), np.quantile(margins, 0.99)
        return max(width, MIN_INTERVAL_WIDTH), max(margin, MIN_LIKELIHOOD_MARGIN)


def blend_samples(samples: Dataset, adulterants: Dataset, fraction: float) -> Dataset:
    """Return (1 - fraction) * samples + fraction * adulterants, row by row, with the errors.

    A blend has the categories of its larger part.
    """
    if not fraction:
        return samples

    def mix_values(own: pd.DataFrame, other: pd.DataFrame) -> FloatArray:
        own_values, other_values = (mask_categories(X).to_numpy() for X in (own, other))
        return (1 - fraction) * own_values + fraction * other_values

    X = mix_values(samples.values, adulterants.values)
    errors, adulterant_errors = samples.measurements.errors, adulterants.measurements.errors
    if errors is not None and adulterant_errors is not None:
        errors = np.hypot((1 - fraction) * errors, fraction * adulterant_errors)
    limits = None
    if samples.limits is not None and adulterants.limits is not None:
        # A blend is censored only where both of its parts are.
        limits = samples.limits.to_numpy() * (samples.limits == adulterants.limits.to_numpy())
        X = np.where(limits != 0, mix_values(samples.X, adulterants.X), X)
    larger_part = adulterants if fraction > 0.5 else samples
    blends = restore_categories(pd.DataFrame(X, *samples.X.axes), larger_part.X)
    return Dataset(blends, samples.y, errors, limits)


def compute_class_means(X: FloatArray, class_indices: IndexArray) -> FloatArray:
    """Return each class's mean row. A feature that a class lacks gets the overall mean, or 0."""
    table = pd.DataFrame(X, copy=False)
    means = table.groupby(class_indices).mean().to_numpy()
    return np.where(np.isnan(means), table.mean().fillna(0), means)


def compute_blend_scores(deviations: Deviations, offsets: FloatArray) -> FloatArray:
    """Return the evidence for any of the blends at `offsets`, on about a standard normal scale.

    The evidence is the likelihood ratio of a blend δ against the pure class, averaged over the
    blends. With the precision P and residual r, a blend's squared distance is
    (r − δ)' P (r − δ) = r' P r − 2 δ' P r + δ' P δ.
    """
    projections = deviations.products @ offsets.T  # δ' P r, (n_samples, n_blends)
    lengths = deviations.compute_squared_lengths(offsets)  # δ' P δ
    rows = slice(len(lengths))  # samples that share P also share n and ν
    counts, freedom = deviations.counts[rows, None], deviations.degrees_of_freedom[rows, None]

    def compute_log_ratios(squares: FloatArray, projections: FloatArray | float) -> FloatArray:
        blend_squares = np.maximum(squares - 2 * projections + lengths, 0)
        blend_logs = compute_log_kernel(blend_squares, counts, freedom)
        return logsumexp(blend_logs - compute_log_kernel(squares, counts, freedom), axis=1)

    # The ratio depends on how well a sample's errors and gaps let it tell the classes apart. So it
    # is scaled by its values for two samples with the same errors and gaps: one that is not
    # displaced toward any blend, and one at the 95th percentile toward each.
    quantile = ndtri(0.95)
    typical_squares = np.maximum(counts, quantile**2)
    center = compute_log_ratios(typical_squares, 0)
    upper = compute_log_ratios(typical_squares, quantile * np.sqrt(lengths))
    observed = compute_log_ratios(deviations.squares[:, None], projections)
    return quantile * (observed - center) / np.maximum(upper - center, 1e-9)


def fit_blends(
    models: list[ClassModel], k: int, paths: BlendPaths, samples: ScaledSamples
) -> BlendFits:
    """Fit each sample as a blend of class `k` with each other class."""
    fields = np.zeros((len(BlendFits._fields), len(samples.values), len(models)))
    for j, offsets in enumerate(paths.get_offsets(models, k)):
        if j != k:
            fields[:, :, j] = _fit_path(models[k], models[j], paths.positions[j], offsets, samples)
    fits = BlendFits(*fields)
    fits.log_likelihoods[:, k] = -np.inf
    return fits


def _fit_path(
    claimed: ClassModel,
    adulterant: ClassModel,
    knots: FloatArray,
    offsets: FloatArray,
    samples: ScaledSamples,
) -> FloatArray:
    """Return the fields of `BlendFits` for one adulterant, by generalized least squares.

    Each iteration takes the covariance and the path's tangent t at the current position, and steps
    by t' P r / t' P t (Gauss-Newton).
    """
    tangents = np.diff(offsets, axis=0) / np.diff(knots)[:, None]  # (n_segments, n_features)
    is_straight = np.allclose(tangents, tangents[0])
    fit = np.zeros((len(BlendFits._fields), len(samples.values)))
    positions, pending = fit[0], np.arange(len(samples.values))
    for _ in range(MAX_ITERATIONS):
        starts = positions[pending]
        steps = np.rint(starts * COVARIANCE_STEPS)
        for step in np.unique(steps):
            rows = pending[steps == step]
            segments = np.searchsorted(knots[1:-1], positions[rows])
            advances = (positions[rows] - knots[segments])[:, None] * tangents[segments]
            centers = claimed.mean + offsets[segments] + advances
            covariance = _mix_covariances(claimed, adulterant, step / COVARIANCE_STEPS)
            for part, deviations in claimed.iter_deviations(
                samples.take(rows), centers, covariance
            ):
                indices = rows[part]
                fit[:, indices] = _take_step(
                    deviations, tangents[segments[part]], positions[indices]
                )
        has_moved = np.rint(positions[pending] * COVARIANCE_STEPS) != steps
        if not is_straight:
            has_moved |= np.abs(positions[pending] - starts) > fit[1, pending]
        if not len(pending := pending[has_moved]):
            break
    return fit


def _take_step(deviations: Deviations, tangents: FloatArray, starts: FloatArray) -> FloatArray:
    """Return the fields of `BlendFits` at the best point of each sample's tangent line."""
    slopes = np.vecdot(deviations.products, tangents)  # t' P r
    curvatures = np.maximum(deviations.precision.compute_squared_norms(tangents), 1e-12)  # t' P t
    positions = np.clip(starts + slopes / curvatures, 0, 1)
    steps = positions - starts
    squares = np.maximum(deviations.squares - 2 * steps * slopes + steps**2 * curvatures, 0)
    counts, freedom = deviations.counts, deviations.degrees_of_freedom
    # Under Student's t, a sample with large residuals is imprecise along the path too.
    variances = (freedom + squares) / (freedom + counts) / curvatures
    log_kernels = compute_log_kernel(squares, counts, freedom)
    log_likelihoods = log_kernels - deviations.precision.log_determinant / 2
    residual_scores = deviations._replace(squares=squares).compute_distance_scores()
    errors, fractions = np.sqrt(variances), deviations.class_fractions
    return np.array([positions, errors, log_likelihoods, residual_scores, fractions])


def _mix_covariances(claimed: ClassModel, adulterant: ClassModel, position: float) -> Covariance:
    """Return (1 − p) Σ + p Σ_j. Blending averages out specimens, but not the instrument's noise."""
    if position in (0, 1):
        return adulterant.covariance if position else claimed.covariance
    first, second = claimed.covariance.scale(1 - position), adulterant.covariance.scale(position)
    return Covariance(first.diagonal + second.diagonal, np.hstack([first.factors, second.factors]))
