"""One method's result on one cross-validation fold."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError
from wineclass.core.probabilities import compute_log_losses
from wineclass.data.dataset import Dataset
from wineclass.data.folds import encode_class_indices
from wineclass.models.families import FAMILIES
from wineclass.models.methods import Method
from wineclass.models.model import Model


class Trial(NamedTuple):
    """A method's predictions for a fold's test rows, or the reason why it could not run."""

    predicted: NDArray[np.int32]  # indices into the data's classes
    loss_sum: float  # of -log p(true class)
    loss_count: int  # 0 where log-loss does not apply
    seconds: float
    problem: str = ""


def run_trial(
    fit: Callable[[Any, Dataset, int], Model],
    method: Method | BaseEstimator,
    train: Dataset,
    test: Dataset,
    classes: list[Any],
    seed: int,
) -> Trial:
    """Call `fit` on the training rows alone, and predict the test rows."""
    try:
        method = restrict_to_classes(method, train.classes, classes)
        start = time.perf_counter()
        model = fit(method, train, seed)
        labels, probabilities = model.predict_with_probabilities(test)
        seconds = time.perf_counter() - start
    except Exception as error:  # one method's failure must not stop the others
        problem = error.cause if isinstance(error, InputError) else _describe_failure(error)
        return Trial(np.empty(0, np.int32), 0.0, 0, 0.0, problem)
    losses = np.empty(0)
    counts_votes = isinstance(method, Method) and FAMILIES[method.family].counts_votes
    if probabilities is not None and not counts_votes and probabilities.shape[1] > 1:
        columns = encode_class_indices(test, list(model.classes_))
        rows = np.flatnonzero(columns >= 0)  # a class absent from training has no probability
        losses = compute_log_losses(probabilities[rows], columns[rows])
    predicted = pd.Index(classes).get_indexer(labels).astype(np.int32)
    return Trial(predicted, float(losses.sum()), len(losses), seconds)


def restrict_to_classes(
    method: Method | BaseEstimator, present: list[Any], classes: list[Any]
) -> Method | BaseEstimator:
    """Return the method for a training fold that holds only the `present` ones of `classes`."""
    if len(present) == 1:
        return Method("majority_class")
    absent = set(classes) - set(present)
    if not absent or not isinstance(method, Method):
        return method
    if method.settings.get("covariance_of") in absent:
        method = method.replace(covariance_of=None)
    if isinstance(priors := method.settings.get("priors"), Mapping):
        method = method.replace(priors={k: p for k, p in priors.items() if k not in absent})
    return method


def _describe_failure(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"It failed on this table ({type(error).__name__}: {first_line})."
