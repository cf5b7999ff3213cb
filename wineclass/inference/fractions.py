"""The fraction of each class in a table of samples, of any size."""

from collections.abc import Callable, Iterable
from copy import replace

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.folds import get_group_indices
from wineclass.inference.holdout import degrade_rows, fit_fold_models, get_covariances
from wineclass.inference.label_shift import ClassMix
from wineclass.models.model import Model

MAX_SUBSAMPLE_ROWS = 100_000
MAX_SUBSAMPLE_VALUES = 10_000_000
MAX_NOISY_COPIES = 4  # of each training row; averaging over them narrows the intervals
MAX_NOISY_ROWS = 10_000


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
        randomness of both the training table and the samples.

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
    progress: Callable[[float], object] = lambda fraction: None,
) -> ClassMix:
    """Estimate the samples' class mix once, for fractions, priors, selections and accuracy.

    The first call for a model refits it on five folds; later calls reuse those fits.

    Parameters
    ----------
    model : Model
        Any model that gives probabilities.
    samples : Dataset or iterable of Dataset
        The samples, or their chunks. At most 100,000 random rows are kept and predicted.
    progress : callable
        Called before each refit with the fraction that is complete. An exception aborts the work.

    Returns
    -------
    ClassMix
        A picklable summary that holds neither the model nor the samples' values.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> wc.estimate_class_mix(model, wine).fractions.columns.tolist()
    ['fraction', 'low', 'high']
    """
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model from fit_model, got {type(model).__name__}.")
    if not hasattr(model, "predict_proba"):
        raise InputError("This method gives no probabilities, so it cannot estimate a class mix.")
    samples = draw_subsample(model, samples)
    probabilities = model.predict_proba(samples)
    folds = fit_fold_models(model, progress)
    mix = ClassMix(model.classes, folds.holdout, probabilities, samples.groups)

    rng, row_count = np.random.default_rng(0), len(folds.data)
    rows = np.tile(np.arange(row_count), np.clip(MAX_NOISY_ROWS // row_count, 1, MAX_NOISY_COPIES))
    class_indices, donors = folds.class_indices[rows], np.empty_like(rows)
    for index, posterior in enumerate(mix.posteriors.T):
        is_member = class_indices == index
        donors[is_member] = rng.choice(len(samples), is_member.sum(), p=posterior / posterior.sum())
    weights = folds.compute_weights(list(mix.priors.values()))[rows]
    copies = replace(folds.data.take(rows), group_ids=get_group_indices(folds.data)[rows])
    if (degraded := degrade_rows(copies, weights, samples, donors, rng)) is None:
        return mix
    holdout = folds.predict_rows(degraded, rows)
    uncorrected = mix.fractions["fraction"].to_numpy()
    return ClassMix(model.classes, holdout, probabilities, samples.groups, uncorrected)


def draw_subsample(model: Model, samples: Dataset | Iterable[Dataset]) -> Dataset:
    """Return at most 100,000 random samples, in their order and with the model's features.

    The result does not depend on how `samples` is split into chunks.
    """
    feature_count = len(model.features)
    value_count = feature_count ** (1 if model.data.error_covariances is None else 2)
    size = min(MAX_SUBSAMPLE_ROWS, MAX_SUBSAMPLE_VALUES // value_count + 1)
    rng, keys, subsample = np.random.default_rng(0), np.empty(0), None
    for chunk in [samples] if isinstance(samples, Dataset) else samples:
        if not isinstance(chunk, Dataset):
            raise InputError("The samples must be a Dataset, as from read_samples or Dataset(X).")
        keys = np.r_[keys, rng.random(len(chunk))]
        is_kept = keys <= (np.partition(keys, size - 1)[size - 1] if len(keys) > size else 1)
        if not (is_new := is_kept[len(keys) - len(chunk) :]).any():
            keys = keys[is_kept]
            continue
        chunk = model.data.replay(chunk.take(is_new))
        if subsample is not None:
            chunk = _concatenate_samples([subsample.take(is_kept[: len(subsample)]), chunk])
        keys, subsample = keys[is_kept], chunk
    if subsample is None:
        raise InputError("The table of samples has no rows.")
    return subsample


def _concatenate_samples(chunks: list[Dataset]) -> Dataset:
    parts = {}
    for name, fill_value in ("X", np.nan), ("errors", np.nan), ("limits", 0):
        frames = [getattr(chunk, name) for chunk in chunks]
        if any(frame is not None for frame in frames):
            parts[name] = pd.concat(
                pd.DataFrame(fill_value, *chunk.X.axes) if frame is None else frame
                for chunk, frame in zip(chunks, frames, strict=True)
            )
    if all(chunk.group_ids is not None for chunk in chunks):
        parts["group_ids"] = pd.concat(chunk.group_ids for chunk in chunks)
    if any(chunk.error_covariances is not None for chunk in chunks):
        parts["errors"] = None  # the covariances imply them
        parts["error_covariances"] = np.concatenate([get_covariances(chunk) for chunk in chunks])
    return Dataset(**parts, name=chunks[0].name, units=chunks[0].units, steps=chunks[0].steps)
