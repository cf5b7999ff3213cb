"""A fitted classifier together with the table, steps and method that produced it."""

from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, cast, override

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import has_fit_parameter

from wineclass.core.exceptions import InputError, Option
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.controls import append_controls, get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.data.errors import parse_error
from wineclass.data.folds import assign_folds, encode_class_indices, iter_folds
from wineclass.data.steps import Step
from wineclass.models.methods import Method
from wineclass.models.predictor import (
    Predictor,
    Samples,
    add_encoder,
    list_estimators,
    withhold_clear,
)
from wineclass.uncertainty.verdicts.thresholds import MAX_CLEAR_THRESHOLD

FOLD_COUNT = 5
DEFAULT_ALPHA = 0.05

type Progress = Callable[[float], object]  # gets the fraction done, and raises to cancel the work


@dataclass(eq=False)
class HeldOutCache:
    """What cross-validating a model has produced so far. Copies with other priors share it."""

    data: Dataset
    probabilities: FloatArray | None = None  # (n_rows, n_classes), at the training table's priors
    fold_models: dict[int, Model] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldOutCache, (self.data, self.probabilities)  # a worker needs no fold models


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    """The one path from samples to results. `fit_model` and `load_model` return it.

    Its methods replay the training table's steps on the samples, and pass their errors and limits
    through each preprocessing step to the classifier.

    Attributes
    ----------
    estimator : BaseEstimator
        The fitted classifier or pipeline.
    data : Dataset
        The training table.
    method : Method or BaseEstimator
        What was fitted. The settings that a search has chosen are filled in.
    random_state : int or None
        The seed of the fit.
    searched_method : Method or None
        The method as it was given, if a search has chosen its settings.
    scores : mapping of str to float
        The cross-validated scores that `score_model` has added, if any.
    provenance : mapping of str to str
        For a loaded model: the file's name and checksum, and its date and library versions.
    held_out : HeldOutCache
        What `predict_held_out` has computed.
    validation : Dataset or None
        The rows on which the classifier has stopped early, if any.
    fit_params : mapping
        The further arguments of the classifier's `fit`.
    alpha : float
        The significance level of claims, unless a call gives another. See `with_defaults`.
    error : str, float or None
        The error of sample values that state none, unless a call gives another.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("uncertainty"), wc.load_iris())
    >>> model
    <Model: Uncertainty on 'iris', 4 features, 3 classes>
    >>> model.classes
    ['setosa', 'versicolor', 'virginica']
    """

    data: Dataset
    method: Method | BaseEstimator
    random_state: int | None = 0
    searched_method: Method | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    provenance: Mapping[str, str] = field(default_factory=dict)
    held_out: HeldOutCache = field(default=cast(Any, None), kw_only=True)
    validation: Dataset | None = field(default=None, kw_only=True)
    fit_params: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    alpha: float = field(default=DEFAULT_ALPHA, kw_only=True)
    error: str | float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.held_out is None or self.held_out.data is not self.data:
            vars(self)["held_out"] = HeldOutCache(self.data)

    def __repr__(self) -> str:
        sizes = f"{len(self.features)} features, {len(self.classes)} classes"
        return f"<Model: {get_method_name(self.method)} on {self.data.name!r}, {sizes}>"

    @property
    def features(self) -> list[str]:
        """The features of the training table, after its steps."""
        return self.data.features

    @property
    def classes(self) -> list[Any]:
        """The labels of the training table, sorted."""
        return self.data.classes

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps of the training table, which are replayed on samples."""
        return self.data.steps

    @property
    def preprocessing(self) -> tuple[str, ...]:
        """The named preprocessing steps. A scikit-learn estimator has none."""
        return self.method.preprocessing if isinstance(self.method, Method) else ()

    @property
    def notes(self) -> list[str]:
        """The classifier's warnings about the training table."""
        return list(getattr(list_estimators(self.estimator)[-1], "notes_", []))

    @cached_property
    @override
    def classifier(self) -> Any:
        """The last step of `estimator`. A model of one class has none."""
        if not _can_classify(self.data, self.method):
            raise InputError(
                f"{self.data.name} holds only one class, {self.classes[0]!r}. That is enough to "
                "verify a claim, but classifying needs rows of a second class."
            )
        return list_estimators(self.estimator)[-1]

    def with_priors(self, priors: Any) -> Model:
        """Return a copy of an uncertainty model that equals a refit with these priors.

        Parameters
        ----------
        priors : None, "uniform" or dict
            As for `UncertaintyClassifier`.

        Returns
        -------
        Model
            It has no `scores` if the priors have changed.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("uncertainty"), wc.load_wine())
        >>> model.with_priors("uniform").method
        Method('uncertainty', priors='uniform')
        """
        if not self.uses_errors:
            raise InputError("Only the uncertainty classifier takes priors.")
        estimator = self.classifier.with_priors(priors)
        if isinstance(self.estimator, Pipeline):
            estimator = make_pipeline(*list_estimators(self.estimator)[:-1], estimator)
        is_method = isinstance(self.method, Method)
        method = self.method.replace(priors=priors) if is_method else clone(estimator)
        scores = self.scores if method == self.method else {}
        searched = self.searched_method and self.searched_method.replace(priors=priors)
        return replace(
            self, estimator=estimator, method=method, searched_method=searched, scores=scores
        )

    def with_defaults(self, alpha: float | None = None, error: str | float | None = None) -> Model:
        """Return a copy that judges samples with these settings, which its model file stores.

        Parameters
        ----------
        alpha : float, default=None
            The probability of rejecting a genuine claim. None keeps the model's.
        error : str or float, default=None
            The error of values that state none, as for `with_errors`. None keeps the model's.

        Returns
        -------
        Model
            The functions that take a model and samples, such as `apply_model` and
            `verify_claims`, use these unless they are given others. The model's own methods take
            samples as they are.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("neighbors"), wc.load_wine())
        >>> model.alpha, model.with_defaults(alpha=0.001, error="2%").alpha
        (0.05, 0.001)
        """
        alpha, error = resolve_defaults(self, alpha, error)
        return replace(self, alpha=alpha, error=error)

    def with_controls(self, controls: Dataset) -> Model:
        """Return the method refitted with controls, which calibrate its results for their batch.

        Parameters
        ----------
        controls : Dataset
            Samples of known class that were measured with the new batch, as from `read_controls`.
            They may cover only some classes or add one, and need not have the batch's class mix.

        Returns
        -------
        Model
            Its `data` ends with the controls, which `is_control` marks. Earlier controls become
            ordinary training rows. It has no `scores`.

        Examples
        --------
        >>> import wineclass as wc
        >>> train, controls, _ = wc.random_split(wc.load_wine(), random_state=0)
        >>> model = wc.fit_model(wc.Method("neighbors"), train).with_controls(controls)
        >>> print(model.data.is_control.sum() == len(controls))
        True
        """
        model = fit_as_given(self.method, append_controls(self.data, controls), self.random_state)
        if model.uses_errors and len(model.classes) > 1:
            model.predict_held_out()  # once, here, and not in each worker that calls `assess`
        return replace(
            model,
            searched_method=self.searched_method,
            provenance=self.provenance,
            alpha=self.alpha,
            error=self.error,
        )

    @cached_property
    def without_priors(self) -> Model:
        """The model with the training table's class sizes as its priors."""
        has_priors = self.uses_errors and self.classifier.priors is not None
        return self.with_priors(None) if has_priors else self

    def apply_priors(self, probabilities: FloatArray) -> FloatArray:
        """Return this model's probabilities from those of `without_priors`, by Bayes' rule.

        Parameters
        ----------
        probabilities : ndarray of shape (n_samples, n_classes)
            The probabilities at the training table's class sizes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> import wineclass as wc
        >>> method = wc.Method("uncertainty", priors={1: 1, 2: 0, 3: 0})
        >>> model = wc.fit_model(method, wc.load_wine())
        >>> model.apply_priors(np.array([[0.2, 0.3, 0.5]]))
        array([[1., 0., 0.]])
        """
        weights = (probabilities + np.finfo(float).tiny) * self.prior_ratios
        return weights / weights.sum(axis=1, keepdims=True)

    def remove_priors(self, results: pd.DataFrame, samples: Dataset) -> FloatArray:
        """Return the probabilities of `without_priors`, by Bayes' rule unless a prior is zero.

        Parameters
        ----------
        results : DataFrame
            The result of `assess`.
        samples : Dataset
            The samples of those results. They are predicted again if a prior is zero.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> import wineclass as wc
        >>> method = wc.Method("uncertainty", priors={1: 0, 2: 1, 3: 1})
        >>> model = wc.fit_model(method, wc.load_wine())
        >>> sample = model.data.take([0])
        >>> model.remove_priors(model.assess(sample), sample).round(2)
        array([[1., 0., 0.]])
        """
        if not self.prior_ratios.all():
            return self.without_priors.predict_proba(samples)
        weights = results[[f"p_{label}" for label in self.classes]].to_numpy() / self.prior_ratios
        return weights / weights.sum(axis=1, keepdims=True)

    @property
    def prior_ratios(self) -> FloatArray:
        """Each class's prior over its fraction of the training table."""
        if (base := self.without_priors) is self:
            return np.ones(len(self.classes))
        return self.classifier.priors_ / base.classifier.priors_

    def predict_held_out(
        self,
        copies: Dataset | None = None,
        rows: IndexArray | None = None,
        progress: Progress = lambda fraction: None,
    ) -> FloatArray:
        """Return each training row's probabilities from a model that has not seen its specimen.

        The five fold models and the result are computed once, and without any priors.

        Parameters
        ----------
        copies : Dataset, default=None
            Altered versions of training rows, such as noisier ones, to predict in their place.
        rows : ndarray of shape (n_copies,), default=None
            The index of each copy's training row.
        progress : callable
            Called before each fold with the fraction that is complete. An exception aborts.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_copies, n_classes)

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.fit_model(wc.Method("neighbors"), wc.load_wine()).predict_held_out().shape
        (178, 3)
        """
        cache = self.held_out
        if copies is None or rows is None:
            if cache.probabilities is None:
                all_rows = np.arange(len(self.data))
                cache.probabilities = self.predict_held_out(self.data, all_rows, progress)
            return cache.probabilities
        probabilities = np.zeros((len(rows), len(self.classes)))
        folds = assign_folds(self.data, FOLD_COUNT, np.random.default_rng(self.random_state or 0))
        for fold, (train, _) in enumerate(iter_folds(folds, progress)):
            if fold not in cache.fold_models:
                cache.fold_models[fold] = self.without_priors._refit(self.data.take(train))
            model, tested = cache.fold_models[fold], np.flatnonzero(folds[rows] == fold)
            columns = pd.Index(self.classes).get_indexer(model.classes)
            if len(tested):
                probabilities[np.ix_(tested, columns)] = model.predict_proba(copies.take(tested))
        return probabilities

    def _refit(self, data: Dataset) -> Model:
        """Return the model of a fold. A classifier with `refit` keeps what it has tuned."""
        if len(data.classes) == 1:
            return fit_as_given(Method("majority_class"), data, self.random_state)
        if data.classes != self.classes or not hasattr(self.classifier, "refit"):
            return fit_as_given(self.method, data, self.random_state)
        steps = [clone(step) for step in list_estimators(self.estimator)[:-1]]
        model = Model(make_pipeline(*steps, self.classifier), data, self.method)
        measurements = model._fit_transformers(data)
        metadata = measurements.get_metadata() | {"groups": data.groups}
        refitted = self.classifier.refit(measurements.X, data.labels, data.weights, **metadata)
        return Model(make_pipeline(*steps, refitted), data, self.method)

    @cached_property
    def _clear_threshold(self) -> float:
        """The lowest probability from which the held-out controls reach `clear_from` precision."""
        is_control = get_control_mask(self.data)
        if not is_control.any():
            return 0.0
        probabilities = self.apply_priors(self.predict_held_out()[is_control])
        is_correct = probabilities.argmax(axis=1) == encode_class_indices(self.data)[is_control]
        confidences, clear_from = probabilities.max(axis=1), self.classifier.clear_from
        # The loop ends at the latest above the most confident control, where none is clear.
        for threshold in [clear_from, *np.nextafter(np.sort(confidences[~is_correct]), np.inf)]:
            is_clear = confidences >= max(threshold, clear_from)
            if is_correct[is_clear].sum() >= clear_from * is_clear.sum():
                break
        return min(float(threshold), max(MAX_CLEAR_THRESHOLD, clear_from))  # 1 is unreachable

    @override
    def _calibrate_verdicts(self, results: pd.DataFrame) -> pd.DataFrame:
        if not self._clear_threshold:
            return results
        confidences = results[[f"p_{label}" for label in self.classes]].to_numpy().max(axis=1)
        return withhold_clear(results, confidences < self._clear_threshold)

    @override
    def _prepare(self, samples: Samples) -> Dataset:
        return self.data.replay(super()._prepare(samples))

    @override
    def _wrap(self, X: Any, **parts: Any) -> Dataset:
        if not isinstance(X, pd.DataFrame):
            if np.ndim(X) != 2 or np.shape(X)[1] != len(self.features):
                raise InputError(
                    f"The samples have shape {np.shape(X)}: expected one row per sample, and "
                    f"{len(self.features)} columns."
                )
            X = pd.DataFrame(X, columns=self.features)
        if categorical := [name for name in self.data.categorical_features if name in X]:
            X = X.astype(dict.fromkeys(categorical, "category"))
        return Dataset(X, **parts, name="The table of samples", steps=self.steps)

    @override
    def _predicts_argmax(self) -> bool:
        return isinstance(self.method, Method) or super()._predicts_argmax()


def fit_as_given(
    method: Method | BaseEstimator,
    data: Dataset,
    random_state: int | None,
    validation: Dataset | None = None,
    **fit_params: Any,
) -> Model:
    """Fit a copy of a method that has no settings left to search."""
    if isinstance(method, Method):
        estimator = method.build(random_state)
    else:
        estimator = _clone_with_seed(method, random_state)
        method = clone(method)
    stops_early = bool(validation) and has_fit_parameter(list_estimators(estimator)[-1], "X_val")
    validation = data.replay(validation) if validation and stops_early else None
    model = Model(add_encoder(estimator, data), data, method, random_state, validation=validation)
    if not len(data.labels):
        raise InputError(f"{data.name} has no labelled rows to train on.")
    if _can_classify(data, method):
        model._fit_classifier(data, validation, fit_params)
    else:
        model._fit_transformers(data)
    return model


def resolve_defaults(
    model: object, alpha: float | None, error: str | float | None
) -> tuple[float, str | float | None]:
    """Return a call's `alpha` and `error`. None takes that of a model or verifier, if any."""
    alpha = getattr(model, "alpha", DEFAULT_ALPHA) if alpha is None else alpha
    error = getattr(model, "error", None) if error is None else error
    check_alpha(alpha)
    if error is not None:
        parse_error(error)
    return float(alpha), error


def check_alpha(alpha: Any) -> None:
    """Raise an InputError unless `alpha` is a probability."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(
            f"The significance level must be between 0 and 1, got {alpha!r}.",
            hint="A usual choice is {option}.",
            option=Option("alpha", DEFAULT_ALPHA),
        )


def get_method_name(method: Method | BaseEstimator) -> str:
    """Return a Method's name, or the class name of an estimator's last step."""
    return method.name if isinstance(method, Method) else type(list_estimators(method)[-1]).__name__


def _can_classify(data: Dataset, method: Method | BaseEstimator) -> bool:
    is_baseline = isinstance(method, Method) and method.family == "majority_class"
    return is_baseline or bool((data.labels != data.labels[0]).any())


def _clone_with_seed(estimator: Any, random_state: int | None) -> BaseEstimator:
    """Return an unfitted copy in which every unset `random_state`, however nested, is set."""
    if not hasattr(estimator, "fit"):
        raise InputError(f"{estimator!r} is neither a Method nor a scikit-learn classifier.")
    estimator = clone(estimator)
    seeds = {
        name: random_state
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**seeds)
