"""Held-out probabilities, and each class's sensitivity, specificity, precision and ROC curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import auc, roc_curve

from wineclass.core.exceptions import InputError, Option
from wineclass.core.validation import FloatArray, check_count
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, get_specimen_weights, iter_folds
from wineclass.data.replicates import group_replicates
from wineclass.evaluation.scores import compute_accuracy_interval
from wineclass.models.fitting import fit_model
from wineclass.models.methods import Method
from wineclass.models.model import FOLD_COUNT, Model


def predict_held_out(
    method: Model | Method | BaseEstimator,
    data: Dataset | None = None,
    *,
    folds: int = FOLD_COUNT,
    random_state: int | None = 0,
    progress: Callable[[float], object] = lambda fraction: None,
) -> pd.DataFrame:
    """Return each row's class probabilities from a model fitted without its specimen.

    `data` defaults to a Model's own table. The other options are those of `rank_features`.
    With the defaults, a Model gives its own `predict_held_out` at its priors. Otherwise each fold
    repeats the whole fit, with any search.

    Examples
    --------
    >>> import wineclass as wc
    >>> predict_held_out(wc.Method("neighbors"), wc.load_wine()).shape
    (178, 3)
    """
    if (
        isinstance(method, Model)
        and hasattr(method, "predict_proba")
        and data is None
        and (folds, random_state) == (FOLD_COUNT, method.random_state)
    ):
        probabilities = method.apply_priors(method.predict_held_out(progress=progress))
        return pd.DataFrame(probabilities, method.data.X.index, method.classes)
    method, data = get_method_and_data(method, data)
    check_count("folds", folds, minimum=2)
    data = group_replicates(data)  # the searches inside each fit get the same groups
    fold_indices = assign_folds(data, folds, np.random.default_rng(random_state))
    probabilities = np.empty((len(data), len(data.classes)))
    for train, test in iter_folds(fold_indices, progress):
        model = fit_model(method, data.take(train), random_state)
        probabilities[test] = predict_classes(model, data.take(test), data.classes)
    return pd.DataFrame(probabilities, data.X.index, data.classes)


def compute_class_scores(probabilities: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Return each class's scores against all other classes, with 95% intervals.

    `probabilities` are those of `predict_held_out` for `data`. The columns are `specimens`, which
    counts replicates once; `sensitivity`, `specificity` and `precision`, each followed by its
    `_low` and `_high`; and `auc`.

    Examples
    --------
    >>> import wineclass as wc
    >>> probabilities = predict_held_out(wc.Method("neighbors"), wines := wc.load_wine())
    >>> compute_class_scores(probabilities, wines)["specimens"].tolist()
    [59, 71, 48]
    """
    weights, rows = get_specimen_weights(data), {}
    predicted = probabilities.idxmax(axis=1).to_numpy()
    for label, curve in compute_roc_curves(probabilities, data).items():
        is_member, is_predicted = data.labels == label, predicted == label
        rows[label] = {
            "specimens": round(weights[is_member].sum()),
            **estimate_rate("sensitivity", is_predicted[is_member], weights[is_member]),
            **estimate_rate("specificity", ~is_predicted[~is_member], weights[~is_member]),
            **estimate_rate("precision", is_member[is_predicted], weights[is_predicted]),
            "auc": auc(curve["false_positive_rate"], curve["sensitivity"]),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")


def compute_roc_curves(probabilities: pd.DataFrame, data: Dataset) -> dict[Any, pd.DataFrame]:
    """Return each class's ROC curve against the others, with the probability thresholds.

    Examples
    --------
    >>> data = Dataset([[0.0], [1.0]], ["a", "b"])
    >>> probabilities = pd.DataFrame({"a": [0.9, 0.2], "b": [0.1, 0.8]})
    >>> compute_roc_curves(probabilities, data)["a"]["sensitivity"].tolist()
    [0.0, 1.0, 1.0]
    """
    weights, names = get_specimen_weights(data), ["false_positive_rate", "sensitivity", "threshold"]
    curves = {}
    for label, column in probabilities.items():
        curve = roc_curve(data.labels == label, column, sample_weight=weights)
        curves[label] = pd.DataFrame(np.transpose(curve), columns=names)
    return curves


def estimate_rate(name: str, outcomes: np.ndarray, weights: FloatArray) -> dict[str, float]:
    """Return the weighted rate of true outcomes and its 95% interval; NaN if there are none."""
    total = weights.sum()
    count = min(weights[outcomes].sum(), total)
    values = (count / total, *compute_accuracy_interval(count, total)) if total else (np.nan,) * 3
    return dict(zip([name, f"{name}_low", f"{name}_high"], values, strict=True))


def get_method_and_data(method: Any, data: Dataset | None) -> tuple[Any, Dataset]:
    """Return the unfitted method, and `data` or else the Model's training table."""
    if isinstance(method, Model):
        return method.method, method.data if data is None else data
    if data is None:
        raise InputError("A method needs a table.", hint="Set {option}.", option=Option("data"))
    return method, data


def predict_classes(model: Model, samples: Dataset, classes: list[Any]) -> FloatArray:
    """Return a probability for each of `classes`; 0 or 1 if the classifier gives none."""
    labels, probabilities = model.predict_with_probabilities(samples)
    if probabilities is None:
        probabilities = labels[:, None] == model.classes_
    table = pd.DataFrame(probabilities, columns=model.classes_, dtype=float)
    return table.reindex(columns=classes, fill_value=0.0).to_numpy()
