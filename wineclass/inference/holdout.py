"""Predicting each training row with a model that has not seen it, at the samples' errors."""

from collections.abc import Callable
from copy import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, encode_class_indices, get_group_indices
from wineclass.models.fitting import fit_model
from wineclass.models.model import Model

FOLD_COUNT = 5
MIN_CLASS_SIZE = 3
# A one-sided Kolmogorov-Smirnov statistic exceeds this multiple of its scale with p < 0.01.
_CRITICAL_DIFFERENCE = 1.52


class Holdout(NamedTuple):
    """The held-out probabilities (n_rows, n_classes), and each row's class, weight and group."""

    probabilities: FloatArray
    class_indices: IndexArray
    weights: FloatArray
    groups: IndexArray


class FoldModels:
    """The model refitted without each fold. `fit_fold_models` caches one per model."""

    def __init__(self, model: Model, progress: Callable[[float], object]) -> None:
        data = model.data
        self.data = data = data if data.weights is None else data.take(data.weights.to_numpy() > 0)
        self.class_indices = encode_class_indices(data, model.classes)
        self.groups = get_group_indices(data)
        self.weights = np.ones(len(data)) if data.weights is None else data.weights.to_numpy()
        self.folds = assign_folds(data, FOLD_COUNT, np.random.default_rng(0))
        for index, label in enumerate(model.classes):
            rows = self.class_indices == index
            if len(set(self.groups[rows])) < MIN_CLASS_SIZE or len(set(self.folds[rows])) < 2:
                raise InputError(
                    f"The class {label!r} has too few independent training rows to be "
                    f"cross-validated (at least {MIN_CLASS_SIZE}). Add rows, or remove the class."
                )
        self.models = {}
        for fold in np.unique(self.folds):
            progress(fold / FOLD_COUNT)
            training = data.take(self.folds != fold)
            self.models[fold] = fit_model(model.method, training, model.random_state)
        self.holdout = self.predict_rows(data, np.arange(len(data)))

    def compute_weights(self, priors: ArrayLike) -> FloatArray:
        """Return the row weights that give the training table these class fractions."""
        class_weights = np.asarray(priors) / np.bincount(self.class_indices, self.weights)
        return self.weights * class_weights[self.class_indices]

    def predict_rows(self, copies: Dataset, rows: IndexArray) -> Holdout:
        """Return the held-out probabilities of `copies`, which are versions of the `rows`."""
        probabilities = np.empty((len(rows), self.class_indices.max() + 1))
        for fold, model in self.models.items():
            is_held_out = self.folds[rows] == fold
            probabilities[is_held_out] = model.predict_proba(copies.take(is_held_out))
        return Holdout(
            probabilities, self.class_indices[rows], self.weights[rows], self.groups[rows]
        )


_FOLD_MODELS: WeakKeyDictionary[Model, FoldModels] = WeakKeyDictionary()


def fit_fold_models(
    model: Model, progress: Callable[[float], object] = lambda fraction: None
) -> FoldModels:
    """Return the model's cross-validation fits. They are kept for as long as the model exists."""
    if model not in _FOLD_MODELS:
        _FOLD_MODELS[model] = FoldModels(model, progress)
    return _FOLD_MODELS[model]


def degrade_rows(
    data: Dataset,
    weights: FloatArray,
    samples: Dataset,
    donors: IndexArray,
    rng: np.random.Generator,
) -> Dataset | None:
    """Add the noise and the missing values by which `samples` are worse than the training rows.

    `weights` give `data` the class mix of `samples`, since errors differ between classes. `donors`
    holds, for each training row, the sample whose excess errors and missing values it receives.
    The result is None if no feature is significantly noisier, or more often missing, in `samples`.
    """
    weights = weights / weights.sum()
    specimen_weights = np.bincount(get_group_indices(data), weights)
    tolerance = _CRITICAL_DIFFERENCE * np.sqrt(np.sum(specimen_weights**2) + 1 / len(samples))
    errors, sample_errors = get_errors(data), get_errors(samples)
    excess = np.column_stack(
        [
            _compute_excess_errors(own, weights, other, donors, tolerance)
            for own, other in zip(errors.T, sample_errors.T, strict=True)
        ]
    )
    is_missing = samples.X.isna().to_numpy()
    own_rate, rate = weights @ data.X.isna().to_numpy(), is_missing.mean(axis=0)
    # Removing this fraction of the donors' missing values from the rows raises own_rate to rate.
    removal_rate = (rate - own_rate) / np.maximum((1 - own_rate) * rate, 1e-12)
    removal_rate[rate - own_rate <= tolerance] = 0
    is_removed = is_missing[donors] & (rng.random((len(data), 1)) < removal_rate)
    if not excess.any() and not is_removed.any():
        return None

    noise, covariances = rng.standard_normal(excess.shape), None
    if samples.error_covariances is not None or data.error_covariances is not None:
        donor_errors = sample_errors[donors]
        scales = np.divide(excess, donor_errors, np.zeros_like(excess), where=donor_errors > 0)
        added = get_covariances(samples.take(donors)) * scales[:, :, None] * scales[:, None, :]
        added[:, *np.diag_indices(excess.shape[1])] = excess**2
        variances, axes = np.linalg.eigh(added)
        noise = np.matvec(axes, np.sqrt(variances.clip(0)) * noise)
        covariances = get_covariances(data) + added
    else:
        noise *= excess
    X = (data.X + noise).mask(is_removed)
    errors = np.hypot(_get_stated_errors(data), excess)
    return replace(
        data,
        X=X,
        errors=np.where(errors > 0, errors, np.nan) if covariances is None else None,
        limits=None if data.limits is None else data.limits.mask(is_removed, 0),
        error_covariances=covariances,
        source=None,
    )


def get_errors(data: Dataset) -> FloatArray:
    """Return the errors: zero where none is stated, NaN for a missing value or a limit."""
    errors = _get_stated_errors(data)
    is_limit = False if data.limits is None else data.limits.to_numpy() != 0
    return np.where(data.X.isna().to_numpy() | is_limit | np.isinf(errors), np.nan, errors)


def get_covariances(data: Dataset) -> FloatArray:
    """Return the error covariances, which are diagonal if the errors are independent."""
    if data.error_covariances is not None:
        return np.nan_to_num(data.error_covariances)
    return np.nan_to_num(_get_stated_errors(data) ** 2)[:, :, None] * np.eye(len(data.features))


def _get_stated_errors(data: Dataset) -> FloatArray:
    return np.zeros(data.X.shape) if data.errors is None else data.errors.fillna(0).to_numpy()


def _compute_excess_errors(
    errors: FloatArray,
    weights: FloatArray,
    sample_errors: FloatArray,
    donors: IndexArray,
    tolerance: float,
) -> FloatArray:
    """Return the errors to add in quadrature, so that one feature's match the samples'."""
    excess = np.zeros(len(errors))
    rows, is_measured = ~np.isnan(errors), ~np.isnan(sample_errors)
    errors, weights, measured = errors[rows], weights[rows], np.sort(sample_errors[is_measured])
    if not rows.any() or not measured.any():
        return excess
    grid = (np.arange(len(measured)) + 0.5) / len(measured)
    matched = np.quantile(errors, grid, method="inverted_cdf", weights=weights)
    # Only the measured rows count, so the test has fewer rows than `tolerance` assumes.
    difference = (np.searchsorted(matched, measured) - np.searchsorted(measured, measured)).max()
    if difference / len(measured) <= tolerance / np.sqrt(weights.sum()):
        return excess
    # A donor without this value lends the error of the preceding sample that has it.
    donor_errors = sample_errors[is_measured][is_measured.cumsum()[donors[rows]] - 1]
    donor_excess = donor_errors**2 - matched[np.searchsorted(measured, donor_errors)] ** 2
    # The row's own error and its donor's excess set its rank; the samples' quantiles set its size.
    order = np.argsort(errors**2 + donor_excess.clip(0), kind="stable")
    quantiles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    targets = np.interp(quantiles, grid, measured)[order.argsort()]
    excess[rows] = np.sqrt(np.maximum(targets**2 - errors**2, 0))
    return excess
