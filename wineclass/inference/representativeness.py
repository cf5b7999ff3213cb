"""Whether a training table resembles the samples, and the accuracy to expect on them.

The comparison of single features reports what the batch check does not: errors and missing values,
which it allows for, and samples outside the training range that are too few to fail it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import betabinom

from wineclass.core.categories import mask_categories
from wineclass.core.text import join_truncated, quote_text
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch_check import MAX_NAMED_FEATURES, BatchCheck
from wineclass.inference.degradation import get_errors
from wineclass.inference.fractions import (
    compute_mix_weights,
    estimate_class_mix,
    get_holdout,
    get_used_rows,
)
from wineclass.inference.label_shift import ClassMix, Interval, format_estimate
from wineclass.inference.precision import estimate_precision
from wineclass.inference.subsample import draw_subsample
from wineclass.models.model import Model

# The smallest differences that get a sentence. They affect no estimate.
MIN_OUTSIDE_FRACTION, MIN_ERROR_RATIO, MIN_MISSING_EXCESS = 0.02, 1.5, 0.1
FALSE_WARNING_RATE = 0.01  # for each kind, over all features: about that of the batch check
OUTSIDE_MARGIN = 2  # in stated errors, which noise alone exceeds on one side in 2% of the values
MISSINGNESS_ADVICE = (
    "The model counts which values are missing as evidence, so its results are biased if these "
    "gaps have another cause than in training. If so, fit it without use_missingness."
)


@dataclass(frozen=True, eq=False)
class Representativeness:
    """The result of `assess_representativeness`. Its `str` is a report in full sentences.

    Attributes
    ----------
    check : BatchCheck
        The result of `check_batch`. `unexplained` is its fraction that no class mix explains.
    features : DataFrame
        One row per feature. `training_*` and `sample_*` hold the `median`, the median `error` and
        the `missing` fraction; training rows are weighted to the samples' class mix. `outside` is
        the fraction of samples beyond the training range by more than twice their error, and
        `shift` the fraction of training rows on the larger side of the samples' median.
    warnings : list of str
        One entry for each kind of difference that was found.
    accuracy : float
        The expected accuracy of the model's predictions, at the samples' errors and class mix.
    accuracy_interval : tuple of (float, float)
        The 95% interval of this batch's accuracy, which allows for its size and for any drift.
    training_accuracy : float
        The same at the training table's errors.
    clear_precision : float or None
        The fraction of this batch's "clear" verdicts that should be right, if there are any.
    clear_precision_interval : tuple of (float, float), or None
        Its 95% interval.
    training, samples : Dataset
        The rows that were compared, with the model's features.
    training_weights : ndarray of shape (n_training_rows,)
        The weights that give `training` the samples' class mix.
    missingness_warning : str
        The entry of `warnings` on missing values that bias a model with `use_missingness`, or "".
    """

    check: BatchCheck
    features: pd.DataFrame = field(repr=False)
    warnings: list[str]
    accuracy: float
    accuracy_interval: Interval
    training_accuracy: float
    clear_precision: float | None
    clear_precision_interval: Interval | None
    training: Dataset = field(repr=False)
    samples: Dataset = field(repr=False)
    training_weights: FloatArray = field(repr=False)
    missingness_warning: str = field(repr=False)

    def __str__(self) -> str:
        passed = [] if self.check.has_failed else [str(self.check)]
        return "\n".join([*passed, *self.warnings, self.describe_accuracy()])

    @property
    def unexplained(self) -> float:
        """The fraction of the samples that no mix of the training classes explains."""
        return self.check.unexplained

    def describe_accuracy(self) -> str:
        """Return the expected accuracy, and the expected precision of the clear verdicts."""
        text = f"The expected accuracy is {format_estimate(self.accuracy, self.accuracy_interval)}"
        if self.clear_precision is not None and self.clear_precision_interval:
            precision = format_estimate(self.clear_precision, self.clear_precision_interval)
            text += f", and {precision} of the clear verdicts should be right"
        if self.check.has_failed:
            return f"{text}. Only the intervals allow for the drift."
        return f"{text}, at this batch's errors and class mix."


def assess_representativeness(
    model: Model,
    samples: Dataset | Iterable[Dataset],
    mix: ClassMix | None = None,
    *,
    results: pd.DataFrame | None = None,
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
    results : DataFrame, default=None
        The result of `apply_model` for all the samples, if it is already known.

    Returns
    -------
    Representativeness

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> samples = wc.Dataset(wine.X.assign(Ash=wine.X["Ash"] + 10))
    >>> wc.assess_representativeness(model, samples).unexplained
    1.0
    """
    if mix is None and isinstance(samples, Dataset):  # chunks can be read only once
        mix = estimate_class_mix(model, samples, results=results)
    subsample = draw_subsample(model.data, samples)
    samples = with_errors(subsample.samples, model.error)
    results = model.assess(samples) if results is None else results.iloc[subsample.rows]
    mix = mix or estimate_class_mix(model, samples, results=results)
    assert mix.drift.check is not None
    check, holdout, training = mix.drift.check, get_holdout(model), get_used_rows(model.data)

    accuracy, accuracy_interval = estimate_precision(mix, partial(_predict_classes, model, 0))
    predict_clear = partial(_predict_classes, model, _find_clear_thresholds(model, results))
    precision = precision_interval = None
    if predict_clear(mix.holdout.probabilities).any():
        precision, precision_interval = estimate_precision(mix, predict_clear)
    weights = compute_mix_weights(holdout, mix)
    is_correct = model.apply_priors(holdout.probabilities).argmax(axis=1) == holdout.class_indices

    features = _compare_features(training, weights, samples)
    training_count = 1 / np.sum(np.bincount(holdout.specimens, weights) ** 2)  # Kish's formula
    sample_count = min(mix.samples.specimen_count, len(samples))
    warnings = [str(check)] if check.has_failed else []
    uses_missingness = getattr(model.classifier, "use_missingness", False)
    differences = _describe_differences(features, training_count, sample_count, uses_missingness)
    warnings += differences.values()
    missingness_warning = differences.get("more_missing", differences.get("fewer_missing", ""))
    return Representativeness(
        check,
        features,
        warnings,
        accuracy,
        accuracy_interval,
        float(weights @ is_correct),
        precision,
        precision_interval,
        training,
        samples,
        weights,
        missingness_warning if uses_missingness else "",
    )


def _predict_classes(
    model: Model, thresholds: FloatArray | float, probabilities: FloatArray
) -> NDArray[np.bool_]:
    """Return a mask of each row's likeliest class, if that class's threshold is reached."""
    probabilities = model.apply_priors(probabilities)
    is_likeliest = probabilities.argmax(axis=1)[:, None] == np.arange(len(model.classes))
    return is_likeliest & (probabilities >= thresholds)


def _find_clear_thresholds(model: Model, results: pd.DataFrame) -> FloatArray:
    """Return each class's lowest probability that is clear in this batch, or infinity."""
    thresholds = np.full(len(model.classes), np.inf)
    if model.uses_errors:
        columns = [f"p_{label}" for label in model.classes]
        probabilities = results.loc[(results["verdict"] == "clear").to_numpy(), columns].to_numpy()
        np.minimum.at(thresholds, probabilities.argmax(axis=1), probabilities.max(axis=1))
    return thresholds


def _compute_medians(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each column's weighted median, without its missing values."""
    order = np.argsort(values, axis=0)  # NaN is last
    ordered = np.take_along_axis(values, order, axis=0)
    cumulative = np.where(np.isnan(ordered), 0, weights[order]).cumsum(axis=0)
    middle_rows = np.argmax(cumulative >= cumulative[-1] / 2, axis=0)
    return ordered[middle_rows, np.arange(values.shape[1])]


def _compare_features(training: Dataset, weights: FloatArray, samples: Dataset) -> pd.DataFrame:
    columns = {}
    for name, data, row_weights in [
        ("training", training, weights),
        ("sample", samples, np.full(len(samples), 1 / len(samples))),
    ]:
        errors = get_errors(data)
        columns[f"{name}_median"] = _compute_medians(
            mask_categories(data.X).to_numpy(), row_weights
        )
        columns[f"{name}_error"] = _compute_medians(
            np.where(errors > 0, errors, np.nan), row_weights
        )
        columns[f"{name}_missing"] = row_weights @ data.X.isna().to_numpy()
    margins = OUTSIDE_MARGIN * np.nan_to_num(get_errors(samples))
    limits = 0 if samples.limits is None else samples.limits.to_numpy()
    X, X_samples = mask_categories(training.X), mask_categories(samples.X)
    is_below = (X_samples + margins < X.min()) & (limits <= 0)
    is_above = (X_samples - margins > X.max()) & (limits >= 0)
    columns["outside"] = (is_below | is_above).mean().to_numpy()
    offsets = X.to_numpy() - columns["sample_median"]
    larger_side = np.maximum(weights @ (offsets < 0), weights @ (offsets > 0))
    columns["shift"] = larger_side / np.maximum(1 - columns["training_missing"], 1e-12)
    return pd.DataFrame(columns, pd.Index(training.features, name="feature"))


def _describe_differences(
    features: pd.DataFrame, training_count: float, sample_count: int, uses_missingness: bool
) -> dict[str, str]:
    """Return, by kind, a warning for each difference that is large and unlikely to be chance."""
    level = FALSE_WARNING_RATE / len(features)  # Bonferroni
    # The probability of falling outside the range of n rows follows Beta(2, n - 1).
    chance = betabinom.pmf(np.arange(sample_count + 1), sample_count, 2, max(training_count - 1, 1))
    chance_outside = np.searchsorted(chance.cumsum(), 1 - level) / sample_count
    is_outside = features["outside"] > max(MIN_OUTSIDE_FRACTION, chance_outside)
    # Hoeffding's bound on a difference of fractions, at the same significance level.
    tolerance = np.sqrt(np.log(2 / level) / 2 * (1 / training_count + 1 / sample_count))
    ratio = features["sample_error"] / features["training_error"]
    missing = features["sample_missing"] - features["training_missing"]
    missing = missing[missing.abs() > max(MIN_MISSING_EXCESS, tolerance)] * 100
    findings = {
        "outside": (
            features["outside"][is_outside],
            "{:.0%} of them",
            "Samples lie outside the training range in {}. The model extrapolates there.",
        ),
        "errors": (
            ratio[ratio > MIN_ERROR_RATIO],
            "{:.1f} times",
            "The samples' median error is larger than the training table's in {}. "
            "The estimates allow for this.",
        ),
        "more_missing": (
            missing[missing > 0],
            "by {:.0f} percentage points",
            "Values are missing more often than in the training table in {}. "
            + (MISSINGNESS_ADVICE if uses_missingness else "The estimates allow for this."),
        ),
        "fewer_missing": (
            -missing[(missing < 0) & uses_missingness],
            "by {:.0f} percentage points",
            "Values are missing less often than in the training table in {}. " + MISSINGNESS_ADVICE,
        ),
    }
    return {
        kind: sentence.format(_list_features(values, template))
        for kind, (values, template, sentence) in findings.items()
        if len(values)
    }


def _list_features(values: pd.Series, template: str) -> str:
    largest = values.nlargest(MAX_NAMED_FEATURES).items()
    names = [f"{quote_text(name)} ({template.format(value)})" for name, value in largest]
    return join_truncated(names, len(values))
