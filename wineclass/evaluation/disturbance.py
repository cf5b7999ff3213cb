"""How measurement errors of a given size affect a classifier's accuracy and calibration."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError
from wineclass.core.inputs import check_errors
from wineclass.core.probabilities import compute_log_losses
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.noise import add_noise
from wineclass.models.fitting import get_predictor
from wineclass.models.model import Model

# The test rows are repeated with fresh noise, or subsampled, to a size in this range.
MIN_ROWS, MAX_ROWS = 400, 2000
BIN_EDGES = [0.3, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95]


def disturb(data: Dataset, errors: Any, random_state: int | None = 0) -> Dataset:
    """Add Gaussian noise, and add its size in quadrature to the stated errors.

    Parameters
    ----------
    data : Dataset
        The table.
    errors : float, dict, Series or array-like
        The standard deviation of the noise: one number, one per feature or one per value.
    random_state : int or None, default=0
        The seed. It gives the same standard normal draws for any `errors`.

    Returns
    -------
    Dataset
        A copy with noisy values and their total errors, both of shape (n_samples, n_features).

    Examples
    --------
    >>> import wineclass as wc
    >>> data = wc.Dataset({"Fe": [10.0]}, errors=[[3.0]])
    >>> wc.disturb(data, 4.0).errors["Fe"].tolist()
    [5.0]
    """
    return add_noise(data, _broadcast_errors(errors, data), np.random.default_rng(random_state))


def accuracy_by_error(
    model: Model | BaseEstimator,
    test: Dataset,
    sizes: Iterable[float],
    spreads: Any,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Return the `accuracy` and `log_loss` on held-out rows, for each `size` of added noise.

    The noise is `size` times `spreads`, which takes the forms of `errors` in `disturb`.

    Examples
    --------
    >>> import wineclass as wc
    >>> train, _, test = wc.random_split(wc.load_iris(), random_state=0)
    >>> model = wc.fit_model(wc.Method("uncertainty"), train)
    >>> accuracy_by_error(model, test, [0, 3], train.X.std())["accuracy"].is_monotonic_decreasing
    True
    """
    return evaluate_by_error(model, test, sizes, spreads, random_state)[0]


def evaluate_by_error(
    model: Model | BaseEstimator,
    test: Dataset,
    sizes: Iterable[float],
    spreads: Any,
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `accuracy_by_error`, and the `calibration` of all the predictions behind it."""
    if not len(test):
        raise InputError("There are no test rows to add noise to: use a table with more rows.")
    rows = np.tile(np.arange(len(test)), ceil(MIN_ROWS / len(test)))
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(random_state).choice(rows, MAX_ROWS, replace=False)
    spreads, test = _broadcast_errors(spreads, test)[rows], test.take(rows)
    predictor, tables, scores = get_predictor(model), [], []
    for size in sizes:
        probabilities = predictor.predict_proba(disturb(test, size * spreads, random_state))
        tables.append(pd.DataFrame(probabilities, columns=predictor.classes_))
        scores.append((size, *compute_accuracy_and_log_loss(tables[-1], test.labels)))
    bins = calibration(pd.concat(tables), np.tile(test.labels, len(tables)))
    return pd.DataFrame(scores, columns=["size", "accuracy", "log_loss"]), bins


def calibration(probabilities: pd.DataFrame, y: ArrayLike) -> pd.DataFrame:
    """Bin predictions by their highest probability, and compare it with their accuracy.

    The columns of `probabilities` are the class labels. Each non-empty bin has its mean
    probability (`stated`), its fraction of correct predictions (`observed`) and their `count`.

    Examples
    --------
    >>> calibration(pd.DataFrame({"a": [0.9, 0.1], "b": [0.1, 0.9]}), ["a", "a"])
       stated  observed  count
    0     0.9       0.5      2
    """
    values = probabilities.to_numpy()
    is_correct = values.argmax(axis=1) == probabilities.columns.get_indexer(np.asarray(y))
    predictions = pd.DataFrame({"stated": values.max(axis=1), "observed": is_correct})
    bins = predictions.groupby(np.digitize(predictions["stated"], BIN_EDGES))
    return bins.mean().assign(count=bins.size()).reset_index(drop=True)


def compute_accuracy_and_log_loss(probabilities: pd.DataFrame, y: ArrayLike) -> tuple[float, float]:
    """Return both scores. A label that has no column has probability 0."""
    values, columns = probabilities.to_numpy(), probabilities.columns.get_indexer(np.asarray(y))
    log_loss = compute_log_losses(values, columns).mean()
    return float((values.argmax(axis=1) == columns).mean()), float(log_loss)


def _broadcast_errors(errors: Any, data: Dataset) -> FloatArray:
    checked = check_errors(errors, len(data), data.features)
    return np.zeros(data.X.shape) if checked is None else np.nan_to_num(checked)
