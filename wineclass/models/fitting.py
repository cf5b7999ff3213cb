"""Fitting a method on a Dataset, and applying the result to samples."""

import warnings
from collections.abc import Callable
from copy import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from wineclass.core.estimators import Seed, make_generator
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.models.methods import Method
from wineclass.models.model import Model, fit_as_given
from wineclass.models.predictor import Predictor
from wineclass.models.screening import describe_shifted_features
from wineclass.models.tuning import search_settings


def fit_model(
    model: Method | BaseEstimator,
    data: Dataset,
    random_state: int | None = 0,
    validation: Dataset | None = None,
    callback: Callable[..., Any] | None = None,
    **fit_params: Any,
) -> Model:
    """Fit a copy of a method, with the errors, limits, weights and groups that it can use.

    Parameters
    ----------
    model : Method or BaseEstimator
        What to fit: a `Method`, or any scikit-learn classifier or pipeline.
    data : Dataset
        The training table. Every row needs a label.
    random_state : int or None, default=0
        The seed of the search for settings, and of each estimator that has none. None draws a
        seed, which the model records.
    validation : Dataset, default=None
        Held-out rows, for a classifier that stops early.
    callback : callable, default=None
        Called during training by a classifier that takes one.
    **fit_params
        Passed to the classifier's `fit`.

    Returns
    -------
    Model
        The fitted estimator, with `data` and the settings that a search has chosen.

    Raises
    ------
    InputError
        If the classifier uses errors or limits, and a step before it cannot carry them.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.fit_model(wc.Method("neighbors", metric="chi2"), wc.load_wine())
    <Model: Neighbors (chi2) on 'wine', 13 features, 3 classes>
    """
    random_state = _resolve_seed(random_state)
    if isinstance(model, Method) and "random_state" in model.settings:
        model = model.replace(random_state=_resolve_seed(model.settings["random_state"]))
    searched = model if isinstance(model, Method) and model.needs_search else None
    method = search_settings(searched, data, random_state) if searched else model
    fitted = fit_as_given(method, data, random_state, validation, callback=callback, **fit_params)
    fit_params = {name: value for name, value in fit_params.items() if value is not None}
    return replace(fitted, searched_method=searched, fit_params=fit_params)


def apply_model(model: Model | BaseEstimator, samples: Dataset) -> pd.DataFrame:
    """Return the table of results, with one row per sample.

    Parameters
    ----------
    model : Model or BaseEstimator
        The result of `fit_model` or `load_model`, or a fitted scikit-learn classifier.
    samples : Dataset
        The samples, with any errors and limits. Values without an error get the model's `error`.

    Returns
    -------
    DataFrame of shape (n_samples, n_columns)
        The columns of `Model.assess`.

    Warns
    -----
    UserWarning
        If a single feature makes most samples outliers, such as a changed instrument setting.

    Examples
    --------
    >>> import wineclass as wc
    >>> train, _, test = wc.random_split(wc.load_wine(), random_state=0)
    >>> results = wc.apply_model(wc.fit_model(wc.Method("uncertainty"), train), test)
    >>> print((results["predicted"] == test.y).mean() > 0.9)
    True
    """
    if isinstance(model, Model):
        samples = with_errors(samples, model.error)
        for message in describe_shifted_features(model.data, samples):
            warnings.warn(message, UserWarning, stacklevel=2)
    return get_predictor(model).assess(samples)


def get_predictor(model: Predictor | BaseEstimator) -> Predictor:
    """Return a Model as it is, or a fitted estimator with the same interface."""
    return model if isinstance(model, Predictor) else Predictor(model)


def _resolve_seed(seed: Seed) -> int:
    """Return an integer, drawn from any generator, so that a model file can repeat the fit."""
    is_integer = isinstance(seed, int | np.integer)
    return int(seed if is_integer else make_generator(seed).integers(2**31))  # type: ignore[arg-type]
