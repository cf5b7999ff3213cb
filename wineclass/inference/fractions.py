"""The fraction of each class in a table of samples, of any size."""

from collections.abc import Iterable, MutableMapping
from copy import replace
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray
from wineclass.data.controls import get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.data.folds import encode_class_indices, get_group_indices, get_specimen_indices
from wineclass.inference.batch_check import BatchCheck, check_batch, measure_excess
from wineclass.inference.degradation import degrade_rows, draw_donors
from wineclass.inference.label_shift import ClassMix, Drift, Holdout, Predictions
from wineclass.inference.subsample import draw_subsample
from wineclass.models.model import Model, Progress

MIN_CLASS_SIZE = 3  # specimens: a fold then keeps two, the fewest that have a spread
# Four noisy copies of a training row quarter the variance that the simulated noise adds.
MAX_NOISY_COPIES, MAX_NOISY_ROWS = 4, 10_000
MAX_SEARCHED_ROWS = 10_000  # for replicates without ids, which takes a tenth of a second

_MIXES: WeakKeyDictionary[Dataset, MutableMapping[Model, ClassMix]] = WeakKeyDictionary()


def estimate_class_fractions(model: Model, samples: Dataset | Iterable[Dataset]) -> pd.DataFrame:
    """Estimate the fraction of each class in the samples, with 95% intervals.

    Counting predictions is biased when the class mix differs from the training table's. This
    corrects for the model's cross-validated confusion, at the samples' own errors.

    Parameters
    ----------
    model : Model
        Any model that gives probabilities.
    samples : Dataset or iterable of Dataset
        The samples, or their chunks.

    Returns
    -------
    DataFrame
        One row per class, with the columns `fraction`, `low` and `high`. The intervals cover the
        randomness of the training table and of the samples, and any drift that `check_batch`
        finds. A last row "unknown" appears if the samples hold an excess of outliers.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> fractions = wc.estimate_class_fractions(model, wine.take(slice(30, 130)))
    >>> fractions["fraction"].round(1).to_dict()
    {1: 0.3, 2: 0.7, 3: 0.0}
    """
    return estimate_class_mix(model, samples).fractions


def estimate_class_mix(
    model: Model,
    samples: Dataset | Iterable[Dataset],
    *,
    results: pd.DataFrame | None = None,
    progress: Progress = lambda fraction: None,
) -> ClassMix:
    """Estimate the samples' class mix once, for fractions, priors, selections and accuracy.

    It uses the model's held-out predictions, which the first call computes. The result is kept
    for as long as the model and a Dataset of samples exist.

    Parameters
    ----------
    model : Model
        Any model that gives probabilities.
    samples : Dataset or iterable of Dataset
        The samples, or their chunks. At most 100,000 random rows are kept and predicted.
    results : DataFrame, default=None
        The result of `apply_model` for all the samples, if it is already known.
    progress : callable
        Called before each refit with the fraction that is complete. An exception aborts the work.

    Returns
    -------
    ClassMix
        A picklable summary that does not hold the model.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> wc.estimate_class_mix(model, wine).fractions.columns.tolist()
    ['fraction', 'low', 'high']
    """
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model from fit_model, got {type(model).__name__}.")
    if problem := find_mix_problem(model):
        raise InputError(problem)
    mixes = _MIXES.setdefault(samples, WeakKeyDictionary()) if isinstance(samples, Dataset) else {}
    if model not in mixes:
        mixes[model] = _compute_mix(model, samples, results, progress)
    return mixes[model]


def _compute_mix(
    model: Model,
    samples: Dataset | Iterable[Dataset],
    results: pd.DataFrame | None,
    progress: Progress,
) -> ClassMix:
    subsample = draw_subsample(model.data, samples)
    samples = with_errors(subsample.samples, model.error)
    results = model.assess(samples) if results is None else results.iloc[subsample.rows]
    predictions = _collect_predictions(model, samples, results)
    holdout = get_holdout(model, progress)
    check = check_batch(model.data, samples, model.preprocessing)
    drift = _measure_drift(model, check, predictions, holdout)
    mix = ClassMix(model.classes, holdout, predictions, drift, prior_ratios=model.prior_ratios)
    if (noisy := _degrade_holdout(model, mix, samples, progress)) is None:
        return mix
    return ClassMix(
        model.classes, noisy, predictions, drift, mix.known_fractions, model.prior_ratios
    )


def find_mix_problem(model: Model) -> str:
    """Return why this model cannot estimate a class mix, or an empty text."""
    if not hasattr(model, "predict_proba"):
        return "This method gives no probabilities, so it cannot estimate a class mix."
    is_used = _get_used_mask(model.data)
    specimens = pd.Series(get_specimen_indices(model.data)[is_used])
    sizes = specimens.groupby(model.data.labels[is_used]).nunique()
    for label in model.classes:
        if sizes.get(label, 0) < MIN_CLASS_SIZE:
            return (
                f"The class {label!r} has too few independent training rows to be "
                f"cross-validated (at least {MIN_CLASS_SIZE}). Add rows, or remove the class."
            )
    return ""


def get_holdout(model: Model, progress: Progress = lambda fraction: None) -> Holdout:
    """Return the held-out predictions of the rows of `get_used_rows`, as they were measured."""
    data = model.data
    weights = np.ones(len(data)) if data.weights is None else data.weights.to_numpy()
    specimens = get_specimen_indices(data)
    holdout = Holdout(
        model.predict_held_out(progress=progress),
        encode_class_indices(data),
        weights / np.bincount(specimens)[specimens],
        specimens,
        get_control_mask(data),
    )
    return Holdout._make(part[_get_used_mask(data)] for part in holdout)


def get_used_rows(data: Dataset) -> Dataset:
    """Return the training rows that have a positive weight."""
    return data.take(_get_used_mask(data))


def compute_mix_weights(holdout: Holdout, mix: ClassMix) -> FloatArray:
    """Return the row weights that give the held-out rows this class mix. They sum to 1."""
    class_totals = np.bincount(holdout.class_indices, holdout.weights)
    class_weights = np.array(list(mix.priors.values())) / class_totals
    return holdout.weights * class_weights[holdout.class_indices]


def get_outlier_mask(model: Model, results: pd.DataFrame) -> NDArray[np.bool_]:
    """Return which rows of `model.assess` match no class. Some methods give no such verdict."""
    if not model.uses_errors:
        return np.zeros(len(results), bool)
    return (results["verdict"] == "none").to_numpy()


def _get_used_mask(data: Dataset) -> NDArray[np.bool_]:
    return np.ones(len(data), bool) if data.weights is None else data.weights.to_numpy() > 0


def _collect_predictions(model: Model, samples: Dataset, results: pd.DataFrame) -> Predictions:
    is_small = 1 < len(samples) <= MAX_SEARCHED_ROWS
    find_specimens = get_specimen_indices if is_small else get_group_indices
    specimens = find_specimens(replace(samples, y=None))
    probabilities = model.remove_priors(results, samples)
    return Predictions(probabilities, specimens, get_outlier_mask(model, results))


def _measure_drift(
    model: Model, check: BatchCheck, samples: Predictions, holdout: Holdout
) -> Drift:
    unknown, worst_samples = 0.0, None
    if check.drift and model.uses_errors:
        # outlier rate = unknown + (1 - unknown) × alpha
        alpha, rate = model.classifier.none_below, samples.weights @ samples.is_outlier
        unknown = float(np.clip((rate - alpha) / (1 - alpha), 0, 1))
    unexplained = min(check.relevant_drift, check.unexplained)
    if check.has_failed:
        worst_count = ceil(check.unexplained * check.sample_count)
        worst_samples = worst = samples.take(check.p_values.nsmallest(worst_count).index)
        # Drift in other features is harmless only if it spreads evenly over the classes. What
        # gathers in some of them, as a total variation distance, may be a foreign class.
        excess = worst.weights @ worst.probabilities - samples.weights @ samples.probabilities
        unexplained = max(unexplained, check.unexplained * excess.clip(0).sum())
    from_training = max(check.relevant_drift, _measure_control_drift(holdout))
    return Drift(from_training, max(unexplained, unknown), unknown, worst_samples, check)


def _measure_control_drift(holdout: Holdout) -> float:
    """Return the controls' excess of poor predictions: a drift that only labels can reveal."""
    probabilities, class_indices, _, specimens, is_control = holdout
    is_first = ~pd.Series(specimens).duplicated().to_numpy()
    rows = is_first & ~is_control
    controls = is_first & is_control & np.isin(class_indices, class_indices[rows])
    if not controls.any():
        return 0.0
    errors = 1 - probabilities[np.arange(len(probabilities)), class_indices]
    classes, indices = np.unique(class_indices[rows], return_inverse=True)
    fractions = (class_indices[controls, None] == classes).mean(axis=0)
    return measure_excess(errors[rows], indices, fractions, errors[controls])


def _degrade_holdout(
    model: Model, mix: ClassMix, samples: Dataset, progress: Progress
) -> Holdout | None:
    """Return the held-out predictions at the samples' errors and gaps, if those are worse."""
    rng, used_rows = np.random.default_rng(0), np.flatnonzero(_get_used_mask(model.data))
    copy_count = np.clip(MAX_NOISY_ROWS // len(used_rows), 1, MAX_NOISY_COPIES)
    indices = np.tile(np.arange(len(used_rows)), copy_count)
    holdout, rows = Holdout._make(part[indices] for part in mix.holdout), used_rows[indices]
    copies = replace(model.data.take(rows), group_ids=holdout.specimens)
    posteriors = mix.compute_posteriors(mix.samples.probabilities)
    donors = draw_donors(holdout.class_indices, posteriors, rng)
    degraded = degrade_rows(copies, compute_mix_weights(holdout, mix), samples, donors, rng)
    if degraded is copies:
        return None
    return holdout._replace(probabilities=model.predict_held_out(degraded, rows, progress))
