"""Finding features in which samples depart from the training table: shifts and unseen levels."""

import numpy as np

from wineclass.core.text import format_names, quote_text
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset

MAX_SCREENED_ROWS = 500  # enough to tell whether most samples are affected
MAX_NAMED_FEATURES = 5  # more get one sentence together
MIN_DEVIATIONS = 4  # from a class's mean, in units of its spread and the sample's error
MIN_RELATIVE_SPREAD = 1e-3  # the spread assumed for a feature that is constant in a class


def describe_shifted_features(data: Dataset, samples: Dataset) -> list[str]:
    """Return a warning for each feature with unseen levels, or that makes most samples outliers."""
    return _describe_shifts(data.numeric, samples) + describe_unseen_levels(data, samples)


def describe_unseen_levels(data: Dataset, samples: Dataset) -> list[str]:
    """Return a warning for each categorical feature with levels that `data` lacks."""
    unseen = data.categories.list_unseen(data.replay(samples).X) if data.categories else {}
    return [
        f"{quote_text(name)} has levels that {data.name} lacks, which give no evidence for any "
        f"class: {format_names(levels)}."
        for name, levels in unseen.items()
    ]


def _describe_shifts(data: Dataset, samples: Dataset) -> list[str]:
    """Return a warning for each feature in which most samples are far from every class of `data`.

    A large table of samples is screened on evenly spaced rows.
    """
    stride = len(samples) // MAX_SCREENED_ROWS + 1
    X, errors, limits, _ = data.replay(samples.take(slice(None, None, stride))).measurements
    X = X.to_numpy() if limits is None else np.where(limits == 0, X, np.nan)
    is_far = ~np.isnan(X) & data.X.notna().any().to_numpy()
    for label in data.classes:
        is_far &= ~_is_near_class(data.take(data.labels == label), X, errors)
    indices = np.flatnonzero(is_far.sum(axis=0) > len(X) / 2)
    names = [quote_text(data.features[index]) for index in indices]
    if len(indices) > MAX_NAMED_FEATURES:
        return [
            f"In {len(indices):,} features, such as {names[0]}, most samples lie far from every "
            f"class of {data.name}. Check the units and the instrument."
        ]
    return [
        f"{name} alone makes {is_far[:, index].mean():.0%} of the samples outliers: their median "
        f"is {np.median(X[is_far[:, index], index]):g}, and {data.name} ranges from "
        f"{data.X.iloc[:, index].min():g} to {data.X.iloc[:, index].max():g}. "
        "If it is an instrument setting or has another unit, ignore or convert that column."
        for name, index in zip(names, indices, strict=True)
    ]


def _is_near_class(members: Dataset, X: FloatArray, errors: FloatArray | None) -> np.ndarray:
    """Return which values lie within the class's range, or within a few deviations of its mean."""
    values = members.X
    mean, low, high = values.mean().to_numpy(), values.min().to_numpy(), values.max().to_numpy()
    if members.limits is not None:  # a censored value can be anywhere beyond its limit
        low = np.where((members.limits < 0).any(), -np.inf, low)
        high = np.where((members.limits > 0).any(), np.inf, high)
    spread = np.fmax(values.std().to_numpy(), MIN_RELATIVE_SPREAD * np.abs(mean))
    spread = spread if errors is None else np.hypot(spread, np.nan_to_num(errors))
    return (np.abs(X - mean) <= MIN_DEVIATIONS * spread) | ((low <= X) & (high >= X))
