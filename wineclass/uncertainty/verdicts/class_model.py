"""How far a sample is from a class. Typicality, the claim test and the suspects all ask this.

Each class is a multivariate Student t distribution with a scale matrix Σ and ν degrees of freedom.
For a sample's residual r and error covariance S, let P = (Σ + S)⁻¹. Then r' P r / n has an F
distribution, where n is the number of values, so samples of any precision share one scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import fdtrc, fdtri, ndtri

from wineclass.core.covariance import ClassScatter, Covariance
from wineclass.core.specimens import count_specimens
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.measurement.precision import Precision, iter_precisions
from wineclass.uncertainty.measurement.samples import MISSING_VARIANCE, ScaledSamples
from wineclass.uncertainty.mixture.kernels import GaussianKernel
from wineclass.uncertainty.training.rows import TrainingSet, iter_training_folds
from wineclass.uncertainty.verdicts.conformal import (
    MAX_P_VALUE,
    MIN_P_VALUE,
    MIN_SPECIMENS,
    ConformalCalibrator,
    Scores,
)

FOLD_COUNT = 10  # distances grow when rows are removed, so few are held out at a time
# The candidates for the shrinkage toward a diagonal, and toward the pooled covariance. Spectra
# choose a small ridge, and classes of very different spreads choose little pooling.
RIDGES, POOLINGS = (1e-4, 1e-3, 0.01, 0.1, 0.3, 1.0), (0.5, 0.1, 0.01, 0.001)
# The likeliest ridge overstates the smallest variances, so the fitted scale understates the others,
# and noisy samples of spectra were rejected 12% of the time.
RIDGE_FRACTION = 0.1
DEGREES_OF_FREEDOM = np.array([1, 2, 3, 4, 6, 10, 20, 50, 200])  # the candidates for ν
MIN_SCALE_FREEDOM = 3  # a variance from fewer degrees of freedom has no finite mean inverse
DISTANCE_COUNT = 2  # of `compute_scores`; the third statistic is about one feature
MAX_NEIGHBORS = 1000  # rows of a class among which the nearest is sought, to bound the time
MAX_VARIANCE_RATIO = 100  # an error of 10 class SDs tests nothing, and would dilute the others
# A feature that is constant, or never detected, has no spread of its own. It gets a tenth of its
# value or limit. If that limit is not stated, any detection exceeds it.
CONSTANT_VARIANCE, UNSTATED_LIMIT_VARIANCE = 0.1**2, 1e-24


class Deviations(NamedTuple):
    """Samples relative to one center. Each array has one row per sample."""

    residuals: FloatArray  # r, which is 0 where there is no value to test
    products: FloatArray  # P r
    squares: FloatArray  # r' P r
    counts: FloatArray  # n
    class_fractions: FloatArray  # tr(P Σ) / n: the part of the variance that is not stated error
    degrees_of_freedom: FloatArray  # ν / class_fractions, since the stated errors are Gaussian
    precision: Precision

    def compute_distance_scores(self) -> FloatArray:
        """Return the normal scores of the squared distances."""
        counts = np.maximum(self.counts, 1)
        ratios = self.squares / counts
        p_values = fdtrc(counts, self.degrees_of_freedom, ratios)
        # Errors thin the shoulders, but not the far tail: a sample that lies w times as far out as
        # is usual has a ratio of about f w + (1 − f), where f is its class fraction.
        rows = (ratios > 1) & (self.class_fractions < 1)
        fractions = self.class_fractions[rows]
        class_ratios = 1 + (ratios[rows] - 1) / fractions  # w
        class_tails = fdtrc(counts[rows], fractions * self.degrees_of_freedom[rows], class_ratios)
        p_values[rows] = np.maximum(p_values[rows], class_tails)
        return _convert_to_scores(p_values)

    def compute_conditional_residuals(self) -> FloatArray:
        """Return each value minus what the others predict, in SDs: (P r)_j / √P_jj."""
        return self.products / np.sqrt(self.precision.diagonal)

    def compute_feature_scores(self) -> FloatArray:
        """Return the normal scores of each sample's largest conditional residual."""
        largest = (self.compute_conditional_residuals() ** 2).max(axis=1)
        # Given the other n − 1 values, Student's t has n − 1 more degrees of freedom, and its
        # variance grows with their squared distance (Ding 2016).
        freedom = self.degrees_of_freedom + np.maximum(self.counts - 1, 0)
        variances = (self.degrees_of_freedom + np.maximum(self.squares - largest, 0)) / freedom
        p_values = np.minimum(fdtrc(1, freedom, largest / variances), MAX_P_VALUE)
        # Šidák's correction for taking the largest of n: 1 − (1 − p)ⁿ.
        return _convert_to_scores(-np.expm1(self.counts * np.log1p(-p_values)))

    def compute_squared_lengths(self, directions: FloatArray) -> FloatArray:
        """Return δ' P δ for each row δ of `directions`, in shape (n_samples or 1, n_directions)."""
        if self.precision.is_shared:
            return self.precision.compute_squared_norms(directions)[None]
        stacked = np.broadcast_to(directions[:, None], (len(directions), *self.residuals.shape))
        return np.vecdot(self.precision.multiply(stacked), stacked).T


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The distribution of class `index` of `training`, and the scatter about its nearest rows."""

    training: TrainingSet
    index: int
    mean: FloatArray
    covariance: Covariance  # Σ
    neighbor_covariance: Covariance  # diagonal, for the distance from the nearest row
    degrees_of_freedom: float = 1.0  # until they are fitted, the heaviest tail
    neighbor_degrees_of_freedom: float = 1.0

    @cached_property
    def _exact_precision(self) -> Precision:
        """Σ⁻¹, kept because inverting it for each block doubles the time of a test of spectra."""
        [(_, precision)] = iter_precisions(self.covariance, np.zeros((1, len(self.mean))))
        return precision

    def iter_deviations(
        self,
        samples: ScaledSamples,
        centers: FloatArray | None = None,
        covariance: Covariance | None = None,
    ) -> Iterator[tuple[IndexArray, Deviations]]:
        """Yield row indices with their deviations from the mean, or from their own `centers`."""
        covariance = self.covariance if covariance is None else covariance
        residuals, variances = self._compute_residuals(samples, centers)
        counts = (variances < MISSING_VARIANCE).sum(axis=1, dtype=float)
        precisions = iter_precisions(covariance, variances, samples.correlations)
        is_exact = not variances.any()
        if is_exact and covariance is self.covariance:
            precisions = iter([(np.arange(len(variances)), self._exact_precision)])
        for rows, precision in precisions:
            products = precision.multiply(residuals[rows])
            squares = np.maximum(np.vecdot(products, residuals[rows]), 0)
            trace = counts[rows] if is_exact else precision.compute_trace()  # tr(P Σ)
            fractions = np.clip(trace / np.maximum(counts[rows], 1), 1e-3, 1)
            # Gaussian errors thin the tail. ν / fraction² would match the variance, but it rejected
            # up to 8% of a real table's noisy genuine samples, 3 points more than this.
            freedom = self.degrees_of_freedom / fractions
            yield (
                rows,
                Deviations(
                    residuals[rows], products, squares, counts[rows], fractions, freedom, precision
                ),
            )

    def iter_neighbor_deviations(
        self, samples: ScaledSamples
    ) -> Iterator[tuple[IndexArray, Deviations]]:
        """Yield row indices with their deviations from the nearest training row of the class."""
        members = self.training.values[self.training.class_slices[self.index]]
        members = members[:: len(members) // MAX_NEIGHBORS + 1]
        covariance = self.neighbor_covariance
        kernel = GaussianKernel(self.mean, members - self.mean, np.zeros(len(members)), covariance)
        residuals, variances = self._compute_residuals(samples)
        measured = ScaledSamples(self.mean + residuals, variances, None, samples.correlations)
        _, nearest = kernel.compute_log_density(measured)
        local = replace(self, degrees_of_freedom=self.neighbor_degrees_of_freedom)
        return local.iter_deviations(samples, members[nearest], covariance)

    def compute_scores(self, samples: ScaledSamples) -> Scores:
        """Return three statistics: of the distance, the nearest row, and the worst feature.

        The nearest row matters for a curved or clustered class, and the worst feature for an
        adulterant that changes few of many features.
        """
        values, fractions = np.empty((len(samples.values), 3)), np.empty(len(samples.values))
        feature_count = max(int(np.sum(~self.training.scaler.is_constant)), 1)
        for rows, deviations in self.iter_neighbor_deviations(samples):
            values[rows, 1] = deviations.compute_distance_scores()
        for rows, deviations in self.iter_deviations(samples):
            values[rows, 0] = deviations.compute_distance_scores()
            values[rows, 2] = deviations.compute_feature_scores()
            values[rows[deviations.counts == 0]] = -np.inf
            # A class that is tighter than its model scores below 0, in proportion to √n.
            observed_fractions = np.minimum(deviations.counts / feature_count, 1)
            fractions[rows] = deviations.class_fractions * np.sqrt(observed_fractions)
        return Scores(values, fractions)

    def _compute_residuals(
        self, samples: ScaledSamples, centers: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the residuals and their error variances. A cell that tests nothing is missing."""
        samples = self.training.censoring.censor(samples, self.index)
        residuals = samples.values - (self.mean if centers is None else centers)
        class_variances, variances = self.covariance.variances, samples.variances
        is_tested = variances < MAX_VARIANCE_RATIO * np.maximum(class_variances, 1)
        if samples.correlations is not None:  # a combination of imprecise values may be precise
            is_tested |= samples.correlations.any(axis=2) & samples.is_present
        is_unchanged = residuals**2 < 1e-6 * class_variances
        is_tested &= ~(self.training.scaler.is_constant & is_unchanged)
        if samples.limits is not None:
            # A limit is evidence only if the center violates it. It then counts as a value whose
            # error is the class's spread, since the true value may lie that much farther out.
            is_tested &= (samples.limits == 0) | (samples.limits * residuals > 0)
            variances = variances + class_variances * (samples.limits != 0)
        if is_tested.all():
            return residuals, variances
        return residuals * is_tested, np.where(is_tested, variances, MISSING_VARIANCE)


class ClassSettings(NamedTuple):
    """What cross-validation chose for all classes. The defaults apply if it has too few rows."""

    ridge: float = 1.0
    pooling: float = POOLINGS[0]
    scale: FloatArray | float = 1.0  # or one for each class
    degrees_of_freedom: float = 1.0
    neighbor_scale: float = 1.0
    neighbor_degrees_of_freedom: float = 1.0

    def create_models(self, training: TrainingSet) -> list[ClassModel]:
        """Return the classes of a training set, without any search."""
        return self.apply_tails(ClassEstimator(training).create_models(self.ridge, self.pooling))

    def apply_tails(self, models: list[ClassModel]) -> list[ClassModel]:
        """Return the models with these scales and degrees of freedom."""
        return [
            replace(
                model,
                covariance=model.covariance.scale(scale),
                degrees_of_freedom=self.degrees_of_freedom,
                neighbor_covariance=model.neighbor_covariance.scale(self.neighbor_scale),
                neighbor_degrees_of_freedom=self.neighbor_degrees_of_freedom,
            )
            for model, scale in zip(models, np.broadcast_to(self.scale, len(models)), strict=True)
        ]


class ClassEstimator:
    """Estimates every class's mean and covariance from some training rows, for any ridge."""

    def __init__(self, training: TrainingSet) -> None:
        self._training = training
        # The features are scaled again, or the held-out rows would have set their own units.
        members = [training.values[rows] for rows in training.class_slices]
        squares = sum(len(values) * values.var(axis=0) for values in members)
        freedom = len(training) - len(members)
        variances = squares / freedom if freedom >= MIN_SCALE_FREEDOM else 1.0
        floors = np.where(training.scaler.is_constant, 1, training.scaler.resolution_variances)
        self._scales = np.sqrt(np.maximum(variances, floors))
        self._scatter = ClassScatter(
            training.values / self._scales,
            training.classes,
            training.weights,
            training.groups,
            training.imputation_variances / self._scales**2,
        )

    def create_models(
        self, ridge: float | None = None, pooling: float = POOLINGS[0]
    ) -> list[ClassModel]:
        """Return the classes, shrunk as in `ClassScatter.shrink`. A ridge of None is OAS's."""
        scaler, scales = self._training.scaler, self._scales
        ridge_factor = 1.0 if ridge is None else ridge / self._scatter.ridge
        floors = scaler.resolution_variances / scales**2
        constants = np.where(scaler.has_unstated_limit, UNSTATED_LIMIT_VARIANCE, CONSTANT_VARIANCE)
        no_factors = np.zeros((len(scales), 0))
        neighbor_covariance = Covariance(
            np.where(scaler.is_constant, constants, scales**2), no_factors
        )
        models = []
        for k, (diagonal, factors) in enumerate(
            self._scatter.shrink(ridge_factor, False, floors, pooling)
        ):
            diagonal = np.where(scaler.is_constant, constants, diagonal * scales**2)
            covariance = Covariance(diagonal, factors * (scales * ~scaler.is_constant)[:, None])
            mean = self._scatter.means[k] * scales
            models.append(ClassModel(self._training, k, mean, covariance, neighbor_covariance))
        return models


class HeldOutRows(NamedTuple):
    """The rows of one class in one fold, with class models that have not seen their specimens."""

    models: list[ClassModel]
    k: int
    rows: TrainingSet


class CrossValidatedModels:
    """The class models of a training set, whose shrinkage, scales and tails fit its held-out rows.

    `is_control` marks the rows of the original table that were measured with the new batch.
    Only its rows that `is_calibrating` marks are held out; by default, all are. With
    `widen_classes`, a class whose held-out rows need more than the shared scale gets its own.

    Attributes
    ----------
    settings : ClassSettings
        The shrinkage, scales and tails.
    models : list of ClassModel
        Fitted on all rows.
    held_out : list of HeldOutRows
        The same models without each fold.
    classes, weights, table_indices, is_control : ndarray of shape (n_held_out,)
        Of the rows in `held_out`, in order. A class's weights sum to its number of specimens.
    """

    def __init__(
        self,
        training: TrainingSet,
        is_control: NDArray[np.bool_] | None = None,
        is_calibrating: NDArray[np.bool_] | None = None,
        widen_classes: bool = False,
    ) -> None:
        self._folds = []
        # With fewer degrees of freedom, the held-out rows have set the features' units themselves.
        class_count = len(training.class_slices)
        freedom = np.sum(count_specimens(training.classes, training.groups, class_count) - 1)
        can_calibrate = freedom >= MIN_SPECIMENS - 1 or is_calibrating is not None
        for rest, held_out in iter_training_folds(training, FOLD_COUNT) if can_calibrate else []:
            if is_calibrating is not None:
                held_out = held_out.take(is_calibrating[held_out.table_indices])
            parts = [held_out.take(held_out.classes == k) for k in np.unique(held_out.classes)]
            self._folds.append((ClassEstimator(rest), parts))
        parts = [training.take(np.arange(0)), *(p for _, parts in self._folds for p in parts)]
        self.classes = np.concatenate([part.classes for part in parts])
        self.table_indices = np.concatenate([part.table_indices for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        groups = np.concatenate([part.groups for part in parts])
        self.weights = _normalize_weights(self.classes, weights, groups)
        self.is_control = np.zeros(len(self.classes), bool)
        if is_control is not None:
            self.is_control = is_control[self.table_indices]
        self.settings, self.held_out = ClassSettings(), list[HeldOutRows]()
        if self._folds:
            shrinkage = self._choose_shrinkage()
            self.held_out = self._create_fold_models(*shrinkage)
            self.settings = self._fit_tails(ClassSettings(*shrinkage), widen_classes)
            for models in {id(part.models): part.models for part in self.held_out}.values():
                models[:] = self.settings.apply_tails(models)
        self.models = self.settings.create_models(training)

    def compute_held_out_scores(self) -> Scores:
        """Return `ClassModel.compute_scores` of every held-out row."""
        parts = [models[k].compute_scores(rows.observed) for models, k, rows in self.held_out]
        empty = Scores(np.zeros((0, 3)), np.zeros(0))
        return Scores(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def calibrate(self, scores: Scores, statistic_weights: ArrayLike = 1) -> ConformalCalibrator:
        """Return the calibrator of any statistics of the held-out rows."""
        rows = self.classes, self.weights, self.is_control
        return ConformalCalibrator(scores, *rows, len(self.models), statistic_weights)

    def _create_fold_models(self, ridge: float, pooling: float) -> list[HeldOutRows]:
        held_out = []
        for estimator, parts in self._folds:
            models = estimator.create_models(ridge, pooling)
            held_out += [HeldOutRows(models, int(rows.classes[0]), rows) for rows in parts]
        return held_out

    def _choose_shrinkage(self) -> tuple[float, float]:
        """Step through the ridges, and then the poolings, for as long as the loss falls."""
        compute_loss = cache(self._compute_loss)
        ridge, pooling = RIDGES[0], POOLINGS[0]
        for candidate in RIDGES[1:]:
            if compute_loss(candidate, pooling) >= compute_loss(ridge, pooling):
                break
            ridge = candidate
        for candidate in POOLINGS[1:] if self.classes.any() else []:
            if compute_loss(ridge, candidate) >= compute_loss(ridge, pooling):
                break
            pooling = candidate
        return RIDGE_FRACTION * ridge, pooling

    def _compute_loss(self, ridge: float, pooling: float) -> float:
        """Return the sum of log |Σ + S| + n log(r' P r), which scores the shape of Σ alone.

        This is Tyler's (1987) likelihood of the residuals' directions, so outliers do not sway it.
        """
        held_out = self._create_fold_models(ridge, pooling)
        squares, counts, log_determinants = _measure_held_out(held_out)
        return float(self.weights @ (log_determinants + counts * np.log(squares + 1e-12)))

    def _fit_tails(self, settings: ClassSettings, widen_classes: bool) -> ClassSettings:
        """Return the settings with the scales and the degrees of freedom of the held-out rows."""
        one_class, class_count = np.zeros_like(self.classes), len(self.held_out[0].models)
        squares, counts, _ = _measure_held_out(self.held_out)
        [scale], freedom = fit_student_t(squares, counts, one_class, self.weights, 1)
        if widen_classes:  # or a wide class's own scatter would be taken for its stated errors
            own_scales, _ = fit_student_t(squares, counts, self.classes, self.weights, class_count)
            scale = np.maximum(scale, own_scales)
        squares, counts, _ = _measure_held_out(self.held_out, from_neighbor=True)
        [neighbor_scale], neighbor_freedom = fit_student_t(
            squares, counts, one_class, self.weights, 1
        )
        return settings._replace(
            scale=scale,
            degrees_of_freedom=freedom,
            neighbor_scale=neighbor_scale,
            neighbor_degrees_of_freedom=neighbor_freedom,
        )


def measure_distances(
    model: ClassModel, samples: ScaledSamples, from_neighbor: bool = False
) -> FloatArray:
    """Return r' P r, n and log |Σ + S| of each sample, stacked to shape (3, n_samples)."""
    result = np.empty((3, len(samples.values)))
    iter_deviations = model.iter_neighbor_deviations if from_neighbor else model.iter_deviations
    for rows, deviations in iter_deviations(samples):
        result[:2, rows] = deviations.squares, deviations.counts
        result[2, rows] = deviations.precision.log_determinant
    return result


def _measure_held_out(held_out: list[HeldOutRows], from_neighbor: bool = False) -> FloatArray:
    """Return `measure_distances` of every held-out row, each from the model of its class."""
    return np.hstack(
        [measure_distances(models[k], rows.observed, from_neighbor) for models, k, rows in held_out]
    )


def fit_student_t(
    squares: FloatArray,
    counts: FloatArray,
    classes: IndexArray,
    weights: FloatArray,
    class_count: int,
    upper_quantile: float = 0.95,
    min_freedom: float = 1,
) -> tuple[FloatArray, float]:
    """Return a scale per class, and the ν, for which squares / (scale × counts) is F(counts, ν).

    The scales match the medians and ν matches `upper_quantile`, so rows beyond it have no effect.
    """
    is_used = (counts > 0) & (squares > 0)
    if not is_used.any():
        return np.ones(class_count), 1.0
    squares, counts, classes, weights = (
        squares[is_used],
        counts[is_used],
        classes[is_used],
        weights[is_used],
    )

    def compute_quantiles(logs: FloatArray, level: float, rows: np.ndarray | slice) -> FloatArray:
        return np.quantile(logs[:, rows], level, 1, weights=weights[rows], method="inverted_cdf")

    # Each row of these arrays is one candidate for ν.
    candidates = DEGREES_OF_FREEDOM[min_freedom <= DEGREES_OF_FREEDOM]
    distinct_counts, count_indices = np.unique(counts, return_inverse=True)
    log_medians, log_uppers = (
        np.log(fdtri(distinct_counts, candidates[:, None], level))[:, count_indices]
        for level in (0.5, upper_quantile)
    )
    log_ratios = np.log(squares / counts)
    pooled = compute_quantiles(log_ratios - log_medians, 0.5, slice(None))
    log_scales = np.repeat(pooled[:, None], class_count, axis=1)
    for k, specimen_count in enumerate(np.bincount(classes, weights)):
        if specimen_count:  # the pooled median counts as one more specimen
            own = compute_quantiles(log_ratios - log_medians, 0.5, classes == k)
            log_scales[:, k] = (specimen_count * own + pooled) / (specimen_count + 1)
    excess = log_ratios - log_scales[:, classes] - log_uppers
    best = np.abs(compute_quantiles(excess, upper_quantile, slice(None))).argmin()
    return np.exp(log_scales[best]), float(candidates[best])


def compute_log_kernel(
    squares: FloatArray, counts: FloatArray, freedom: FloatArray | float
) -> FloatArray:
    """Return the part of Student's log density that depends on the squared distance."""
    return -(freedom + counts) / 2 * np.log1p(squares / freedom)


def _normalize_weights(classes: IndexArray, weights: FloatArray, groups: IndexArray) -> FloatArray:
    """Scale each class's weights so that they sum to its number of specimens."""
    counts = count_specimens(classes, groups, int(classes.max(initial=0)) + 1)
    return weights * counts[classes] / np.bincount(classes, weights)[classes]


def _convert_to_scores(p_values: FloatArray) -> FloatArray:
    return -ndtri(np.clip(p_values, MIN_P_VALUE, MAX_P_VALUE))
