"""Whether a training table resembles the samples, and the accuracy to expect on them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.folds import get_group_indices
from wineclass.inference.fractions import draw_subsample, estimate_class_mix
from wineclass.inference.holdout import fit_fold_models, get_errors
from wineclass.inference.label_shift import ClassMix, compute_interval
from wineclass.models.model import Model

MIN_OUTSIDE_FRACTION = 0.02
MIN_MEDIAN_SHIFT = 0.7  # the fraction of training rows on one side of the samples' median
MIN_ERROR_RATIO = 1.5
MIN_MISSING_EXCESS = 0.1


@dataclass(frozen=True, eq=False)
class Representativeness:
    """The result of `assess_representativeness`. Its `str` is a report in full sentences.

    Attributes
    ----------
    features : DataFrame
        One row per feature. `training_*` and `sample_*` hold the `median`, the median `error` and
        the `missing` fraction; training rows are weighted to the samples' class mix. `outside` is
        the fraction of samples beyond the training range by more than twice their error, and
        `shift` the fraction of training rows on the fuller side of the samples' median.
    warnings : list of str
        One entry for each kind of difference that was found.
    accuracy : float
        The expected accuracy of the model's predictions, at the samples' errors and class mix.
    accuracy_interval : tuple of (float, float)
        Its 95% interval.
    training_accuracy : float
        The same at the training table's errors.
    training, samples : Dataset
        The rows that were compared, with the model's features.
    training_weights : ndarray of shape (n_training_rows,)
        The weights that give `training` the samples' class mix.
    """

    features: pd.DataFrame = field(repr=False)
    warnings: list[str]
    accuracy: float
    accuracy_interval: tuple[float, float]
    training_accuracy: float
    training: Dataset = field(repr=False)
    samples: Dataset = field(repr=False)
    training_weights: FloatArray = field(repr=False)

    def __str__(self) -> str:
        low, high = self.accuracy_interval
        summary = (
            f"At the samples' errors and class mix, the expected accuracy is {self.accuracy:.1%} "
            f"(95% interval {low:.1%} to {high:.1%}); at the training table's errors it is "
            f"{self.training_accuracy:.1%}."
        )
        return "\n".join([summary, *self.warnings])


def assess_representativeness(
    model: Model, samples: Dataset | Iterable[Dataset], mix: ClassMix | None = None
) -> Representativeness:
    """Compare the samples with the training table, and estimate the accuracy on them.

    Parameters
    ----------
    model : Model
        Any model that gives probabilities.
    samples : Dataset or iterable of Dataset
        The samples, or their chunks. At most 100,000 random rows are compared.
    mix : ClassMix, default=None
        The result of `estimate_class_mix` for these samples, if it is already known.

    Returns
    -------
    Representativeness

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> samples = wc.Dataset(wine.X.assign(Ash=wine.X["Ash"] + 10))
    >>> wc.assess_representativeness(model, samples).warnings[0]
    'Samples lie outside the training range in “Ash” (100% of them). ...'
    """
    samples = draw_subsample(model, samples)
    mix = mix or estimate_class_mix(model, samples)
    folds, identity = fit_fold_models(model), np.eye(len(mix.classes))
    priors = np.array(list(mix.priors.values()))
    confusion, draws = mix.compute_class_means(
        identity[mix.holdout.probabilities.argmax(axis=1)], identity
    )
    accuracy = priors @ np.diag(confusion)
    low, high = compute_interval(accuracy, np.einsum("bk,bkk->b", mix.draws, draws))
    is_correct = folds.holdout.probabilities.argmax(axis=1) == folds.class_indices

    weights = folds.compute_weights(priors)
    features = _compare_features(folds.data, weights, samples)
    training_count = 1 / np.sum(np.bincount(folds.groups, weights) ** 2)
    return Representativeness(
        features,
        _describe_differences(features, training_count, len(set(get_group_indices(samples)))),
        float(accuracy),
        (float(low), float(high)),
        float(weights @ is_correct),
        folds.data,
        samples,
        weights,
    )


def _compute_medians(values: FloatArray, weights: FloatArray) -> FloatArray:
    medians = np.full(values.shape[1], np.nan)
    for index, column in enumerate(values.T):
        if (rows := ~np.isnan(column)).any():
            medians[index] = np.quantile(
                column[rows], 0.5, method="inverted_cdf", weights=weights[rows]
            )
    return medians


def _compare_features(training: Dataset, weights: FloatArray, samples: Dataset) -> pd.DataFrame:
    columns = {}
    for name, data, row_weights in [
        ("training", training, weights),
        ("sample", samples, np.full(len(samples), 1 / len(samples))),
    ]:
        errors = get_errors(data)
        columns[f"{name}_median"] = _compute_medians(data.X.to_numpy(), row_weights)
        columns[f"{name}_error"] = _compute_medians(
            np.where(errors > 0, errors, np.nan), row_weights
        )
        columns[f"{name}_missing"] = row_weights @ data.X.isna().to_numpy()
    margins = 2 * np.nan_to_num(get_errors(samples))
    limits = 0 if samples.limits is None else samples.limits.to_numpy()
    is_below = (samples.X + margins < training.X.min()) & (limits <= 0)
    is_above = (samples.X - margins > training.X.max()) & (limits >= 0)
    columns["outside"] = (is_below | is_above).mean().to_numpy()
    offsets = training.X.to_numpy() - columns["sample_median"]
    fuller_side = np.maximum(weights @ (offsets < 0), weights @ (offsets > 0))
    columns["shift"] = fuller_side / np.maximum(1 - columns["training_missing"], 1e-12)
    return pd.DataFrame(columns, pd.Index(training.features, name="feature"))


def _describe_differences(
    features: pd.DataFrame, training_count: float, sample_count: int
) -> list[str]:
    """Return a warning for each difference that is both large and unlikely to be chance."""
    # The probability of falling outside the range of n rows follows Beta(2, n - 1).
    chance = betabinom.pmf(np.arange(sample_count + 1), sample_count, 2, max(training_count - 1, 1))
    chance_outside = np.searchsorted(chance.cumsum(), 1 - 0.01 / len(features)) / sample_count
    is_outside = features["outside"] > max(MIN_OUTSIDE_FRACTION, chance_outside)
    # Hoeffding's bound on a difference of fractions, at the same significance level.
    tolerance = np.sqrt(np.log(200 * len(features)) / 2 * (1 / training_count + 1 / sample_count))
    present = np.maximum(1 - features[["training_missing", "sample_missing"]].max(axis=1), 1e-12)
    is_shifted = features["shift"] > np.maximum(MIN_MEDIAN_SHIFT, 0.5 + tolerance / present**0.5)
    ratio = features["sample_error"] / features["training_error"]
    missing = features["sample_missing"] - features["training_missing"]
    findings = [
        (
            features["outside"][is_outside],
            "{:.0%} of them",
            "Samples lie outside the training range in {}. The model extrapolates there, so the "
            "estimated accuracy, class fractions and purities do not hold for those samples.",
        ),
        (
            features["shift"][is_shifted & ~is_outside],
            "their median is beyond {:.0%} of the training rows",
            "The samples are shifted in {}, by more than their class mix explains. The estimated "
            "accuracy, class fractions and purities may be biased.",
        ),
        (
            ratio[ratio > MIN_ERROR_RATIO],
            "{:.1f} times",
            "The samples' median error is larger than the training table's in {}. "
            "The estimates allow for this.",
        ),
        (
            missing[missing > max(MIN_MISSING_EXCESS, tolerance)] * 100,
            "by {:.0f} percentage points",
            "Values are missing more often than in the training table in {}. "
            "The estimates allow for this.",
        ),
    ]
    return [
        sentence.format(_list_features(values, template))
        for values, template, sentence in findings
        if len(values)
    ]


def _list_features(values: pd.Series, template: str, max_count: int = 3) -> str:
    largest = values.nlargest(max_count).items()
    text = ", ".join(f"“{name}” ({template.format(value)})" for name, value in largest)
    return f"{text} and {len(values) - max_count:,} more" if len(values) > max_count else text
