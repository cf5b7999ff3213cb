"""The scikit-learn estimator."""

from collections.abc import Callable
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from wineclass.core.estimators import restore_on_failure
from wineclass.core.exceptions import InputError
from wineclass.core.threads import get_thread_count, limit_blas_threads, run_in_blocks
from wineclass.core.validation import (
    FloatArray,
    check_choice,
    check_rows,
    encode_classes,
    encode_labels,
)
from wineclass.uncertainty import inputs
from wineclass.uncertainty.censoring import find_class_dependent_limits
from wineclass.uncertainty.conditions import CONDITIONS
from wineclass.uncertainty.explanation import MIN_GAIN_BITS, Explanation, SampleExplainer
from wineclass.uncertainty.formulas import compute_posterior
from wineclass.uncertainty.kernel import is_worth_compiling
from wineclass.uncertainty.model import Evaluation, FittedModel
from wineclass.uncertainty.precision import get_block_size
from wineclass.uncertainty.samples import Samples
from wineclass.uncertainty.training import TrainingTable, prepare_training_set
from wineclass.uncertainty.tuning import WIDTHS_BY_SHAPE
from wineclass.uncertainty.verdicts import format_class_sets

VERDICTS = pd.Index(["clear", "ambiguous", "none"])
MEASUREMENT_METADATA = ("errors", "limits", "error_covariances")
MIN_LOG_RATIO = 0.1  # likelihoods that differ by less do not discriminate the classes

type Tables = tuple[FloatArray, FloatArray | None, FloatArray | None, FloatArray | None]


class UncertaintyClassifier(ClassifierMixin, BaseEstimator):
    """Class probabilities from a sample's values and errors, after a proposal by Chris Wolf.

    Every training sample adds a Gaussian kernel to its class, as wide as the sample's errors plus
    a width of its own. By default this mixture is pooled with discriminative classifiers (the
    experts), which are averaged over the true values that the measurement allows.

    Parameters
    ----------
    smoothing : "auto" or float, default="auto"
        The kernels' own width h, in within-class standard deviations. "auto" chooses it by
        cross-validation. A number gives the mixture alone, and 0 is Wolf's plain formula.
    priors : None, "uniform" or dict, default=None
        The prior probability of each class. None takes the classes' total training weights.
    shape : {"auto", "class-shaped", "pooled", "round"}, default="auto"
        The kernels' covariance. "auto" chooses it by cross-validation, and any other value gives
        the mixture alone.
    none_below : float, default=0.05
        The typicality below which the verdict is "none": an outlier that matches no class.
    clear_from : float, default=0.9
        The verdict "clear" needs at least this probability, and at least this precision among the
        held-out training samples of the predicted class.
    ensemble : bool, default=True
        Whether to pool the mixture with the experts that improve it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    priors_ : ndarray of shape (n_classes,)
        The prior probabilities.
    shape_ : str
        The kernel shape in use.
    smoothing_ : float
        The kernel width in use.
    expert_weights_ : DataFrame of shape (1 + n_experts, 3)
        The relative weights of the "mixture" and of each expert that was kept, for "precise",
        "noisy" and "missing" values. Each column sums to 1.
    clear_thresholds_ : Series of shape (n_classes,)
        The probability from which a precise sample's verdict is "clear", by predicted class.
    feature_ranking_ : ndarray of shape (n_features,)
        The features' indices, the most discriminative first.
    notes_ : list of str
        Warnings about the training table, as sentences.

    Examples
    --------
    >>> import wineclass as wc
    >>> wine = wc.load_wine()
    >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
    >>> model.assess(wine.X.iloc[[0, 100]], errors={"Proline": 50})["verdict"].tolist()
    ['clear', 'clear']
    """

    # Requested by default, so that metadata routing never drops the errors.
    __metadata_request__fit = dict.fromkeys([*MEASUREMENT_METADATA, "groups"], True)
    __metadata_request__predict = dict.fromkeys(MEASUREMENT_METADATA, True)
    __metadata_request__predict_proba = dict.fromkeys(MEASUREMENT_METADATA, True)
    __metadata_request__score = dict.fromkeys(MEASUREMENT_METADATA, True)

    _features: pd.Index

    def __init__(
        self,
        smoothing: float | str = "auto",
        priors: Any = None,
        shape: str = "auto",
        none_below: float = 0.05,
        clear_from: float = 0.9,
        *,
        ensemble: bool = True,
    ) -> None:
        self.smoothing = smoothing
        self.priors = priors
        self.shape = shape
        self.none_below = none_below
        self.clear_from = clear_from
        self.ensemble = ensemble

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @restore_on_failure
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        errors: Any = None,
        groups: ArrayLike | None = None,
        *,
        limits: Any = None,
        error_covariances: ArrayLike | None = None,
    ) -> Self:
        """Fit on a training table. A fit that fails leaves the estimator unchanged.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals a repeated row, and 0 a removed one.
        errors : float, array-like, dict, Series or DataFrame, default=None
            The errors of the training values, as in `predict_proba`.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same group are replicates, and are held out together.
        limits : array-like, dict, Series or DataFrame, default=None
            Marks censored training values, as in `predict_proba`.
        error_covariances : array-like of shape (n_samples, n_features, n_features), default=None
            Correlated errors of the training values, as in `predict_proba`.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> wc.UncertaintyClassifier().fit(wine.X, wine.y, errors=0.02 * wine.X).classes_
        array([1, 2, 3])
        """
        self._check_parameters()
        values = check_rows(self, X, fitting=True, allow_nan=True)
        labels, codes = encode_labels(y, len(values))
        positions = pd.RangeIndex(values.shape[1])
        self._features = X.columns if isinstance(X, pd.DataFrame) else positions
        _, errors, limits, covariances = self._check_metadata(
            values, errors, limits, error_covariances
        )
        weights = inputs.check_weights(sample_weight, len(values))
        table = TrainingTable(
            values,
            None if errors is None else np.fmax(errors, 0),
            limits,
            inputs.compute_correlations(covariances),
            codes,
            weights,
            inputs.check_groups(groups, len(values)),
            np.arange(len(values)),
        ).take(np.flatnonzero(weights))
        self.classes_, classes = encode_classes(labels[table.classes], len(table.X))
        self._fit_table(table._replace(classes=classes))
        return self

    def _fit_table(self, table: TrainingTable) -> None:
        self._class_weights = np.bincount(table.classes, table.weights).astype(float)
        self.priors_ = inputs.check_priors(self.priors, self.classes_.tolist(), self._class_weights)
        smoothing = None if self.smoothing == "auto" else float(self.smoothing)
        shapes = list(WIDTHS_BY_SHAPE) if self.shape == "auto" else [self.shape]
        use_experts = self.ensemble and smoothing is None and self.shape == "auto"
        with limit_blas_threads():
            training = prepare_training_set(table, is_plain=smoothing == 0)
            self._model = FittedModel(training, shapes, smoothing, use_experts)
        self.shape_ = self._model.setting.shape
        self.smoothing_ = float(self._model.setting.smoothing)
        self.feature_ranking_ = np.argsort(-training.scaler.separation, kind="stable")
        self.notes_: list[str] = []
        if table.limits is not None and (
            features := find_class_dependent_limits(table.X, table.limits, table.classes)
        ):
            names = ", ".join(map(str, self._features[features[:5]]))
            others = f" and {len(features) - 5} other features" if len(features) > 5 else ""
            self.notes_.append(
                f"The detection limits of {names}{others} differ between the classes. This is "
                "target leakage if the limits reflect the laboratory and not the samples."
            )

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """The relative weights of the mixture and the experts, by condition."""
        if (ensemble := self._model.ensemble) is None:
            return pd.DataFrame(1.0, ["mixture"], CONDITIONS)
        weights = ensemble.pool.weights.T + 1e-300
        return pd.DataFrame(weights / weights.sum(axis=0), ["mixture", *ensemble.names], CONDITIONS)

    @property
    def clear_thresholds_(self) -> pd.Series:
        """The probability from which a precise sample is "clear", by predicted class."""
        thresholds = self._model.held_out.compute_clear_thresholds(self.priors_, self.clear_from)
        return pd.Series(thresholds[0], self.classes_, name="threshold")

    def with_priors(self, priors: Any) -> Self:
        """Return a copy that shares the fitted state, and equals a refit with these priors.

        Parameters
        ----------
        priors : None, "uniform" or dict
            As in the constructor.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
        >>> model.with_priors({1: 2, 2: 1, 3: 1}).priors_
        array([0.5 , 0.25, 0.25])
        """
        check_is_fitted(self)
        model = copy(self).set_params(priors=priors)
        model.priors_ = inputs.check_priors(priors, self.classes_.tolist(), self._class_weights)
        return model

    def without_experts(self) -> Self:
        """Return a copy that shares the mixture, and equals a refit with ``ensemble=False``.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
        >>> model.without_experts().expert_weights_.index.tolist()
        ['mixture']
        """
        check_is_fitted(self)
        model = copy(self).set_params(ensemble=False)
        model._model = self._model.remove_experts()
        return model

    def predict_proba(
        self,
        X: ArrayLike,
        errors: Any = None,
        limits: Any = None,
        *,
        error_covariances: ArrayLike | None = None,
    ) -> FloatArray:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing.
        errors : float, array-like, dict, Series or DataFrame, default=None
            Standard deviations in the features' own units: one number, one per feature or one
            per value. Names align by feature, and rows by position. NaN adds no width.
        limits : array-like, dict, Series or DataFrame, default=None
            In the same forms: -1 marks an upper limit ("<0.05"), and +1 a lower limit.
        error_covariances : array-like of shape (n_samples, n_features, n_features), default=None
            The covariance matrix of each sample's errors, or one matrix for all. It may be
            singular. Its diagonal replaces `errors`, and must agree with any that are given.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
        >>> model.predict_proba(wine.X.iloc[:1], errors=0.05 * wine.X.iloc[:1]).round(2)
        array([[1., 0., 0.]])
        """
        tables = self._check_samples(X, errors, limits, error_covariances)

        def predict_block(samples: Samples, use_compiled: bool) -> FloatArray:
            evaluation = self._model.evaluate(samples, use_compiled)
            return compute_posterior(evaluation.log_likelihoods, self.priors_)

        return np.concatenate(self._map_blocks(predict_block, tables))

    def predict(
        self,
        X: ArrayLike,
        errors: Any = None,
        limits: Any = None,
        *,
        error_covariances: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing.
        errors, limits, error_covariances : array-like, default=None
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> wc.UncertaintyClassifier().fit(wine.X, wine.y).predict(wine.X.iloc[[0, 100]])
        array([1, 2])
        """
        probabilities = self.predict_proba(X, errors, limits, error_covariances=error_covariances)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        errors: Any = None,
        limits: Any = None,
        error_covariances: ArrayLike | None = None,
    ) -> float:
        """Return the fraction of correct predictions on labelled samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.
        errors, limits, error_covariances : array-like, default=None
            As in `predict_proba`.

        Returns
        -------
        float
            The weighted accuracy, from 0 to 1.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> wc.UncertaintyClassifier().fit(wine.X, wine.y).score(wine.X, wine.y, errors=0.01) > 0.98
        True
        """
        predicted = self.predict(X, errors, limits, error_covariances=error_covariances)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def assess(
        self,
        X: ArrayLike,
        errors: Any = None,
        limits: Any = None,
        *,
        error_covariances: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Return the prediction, the verdict and the probabilities of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing.
        errors, limits, error_covariances : array-like, default=None
            As in `predict_proba`.

        Returns
        -------
        DataFrame with the index of X
            `predicted`; `verdict` ("clear", "ambiguous", or "none" for an outlier); `typicality`
            (a p-value); `p_<class>` for each class; and `plausible`, the classes that cannot be
            ruled out, joined by "|".

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
        >>> model.assess(wine.X.iloc[:1], errors=10 * wine.X.std())[["verdict", "plausible"]]
             verdict plausible
        ...  ambiguous     1|2|3
        """
        tables = self._check_samples(X, errors, limits, error_covariances)
        blocks = self._map_blocks(self._assess_samples, tables)
        results = zip(*blocks, strict=True)
        probabilities, typicality, verdicts, is_plausible = map(np.concatenate, results)
        columns = {
            "predicted": pd.Index(self.classes_).array.take(probabilities.argmax(axis=1)),
            "verdict": VERDICTS.array.take(verdicts),
            "typicality": typicality,
            **{f"p_{name}": p for name, p in zip(self.classes_, probabilities.T, strict=True)},
            "plausible": format_class_sets(is_plausible, self.classes_).array,
        }
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def explain(
        self,
        x: ArrayLike,
        errors: Any = None,
        limits: Any = None,
        *,
        error_covariances: ArrayLike | None = None,
    ) -> Explanation:
        """Return the result for one sample, with its reasons.

        Parameters
        ----------
        x : array-like of shape (n_features,), dict, Series or a DataFrame of one row
            The values. NaN is missing.
        errors, limits, error_covariances : array-like, default=None
            As in `predict_proba`.

        Returns
        -------
        Explanation
            The result of `assess`, with the evidence and the expected gains by feature.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> explanation = wc.UncertaintyClassifier().fit(wine.X, wine.y).explain(wine.X.iloc[0])
        >>> explanation.predicted, explanation.plausible
        (1, [1])
        """
        check_is_fitted(self)
        features, labels = self._features, self.classes_.tolist()
        row = inputs.check_single_sample(x, features)
        tables = self._check_samples(row, errors, limits, error_covariances)
        sample = self._model.standardize(*tables)
        with limit_blas_threads():
            evaluation = self._model.evaluate(sample)
            results = self._assess_samples(sample, use_compiled=False, evaluation=evaluation)
            [probabilities], [typicality], [verdict], [is_plausible] = results
            explainer = SampleExplainer(self._model, sample, evaluation, probabilities)
            evidence, gains = explainer.compute_evidence(), explainer.compute_gains()
            rows, classes, shares = explainer.find_top_rows()
            is_outlier = typicality < self.none_below
            suspect = explainer.find_suspect_feature(self.none_below) if is_outlier else None
        return Explanation(
            probabilities=pd.Series(probabilities, self.classes_, name="probability"),
            predicted=labels[explainer.ranking[0]],
            runner_up=labels[explainer.ranking[1]],
            typicality=float(typicality),
            verdict=VERDICTS[verdict],
            evidence=pd.Series(evidence, features, name="evidence"),
            members=pd.DataFrame({"row": rows, "label": self.classes_[classes], "share": shares}),
            slip=None if suspect is None else features[suspect],
            gains=pd.Series(gains, features, name="gain"),
            remeasure=features[gains.argmax()] if gains.max() >= MIN_GAIN_BITS else None,
            plausible=self.classes_[is_plausible].tolist(),
        )

    def _assess_samples(
        self, samples: Samples, use_compiled: bool, evaluation: Evaluation | None = None
    ) -> tuple[FloatArray, FloatArray, NDArray[np.intp], NDArray[np.bool_]]:
        """Return the probabilities, typicalities, verdict codes and plausible classes."""
        evaluation = evaluation or self._model.evaluate(samples, use_compiled)
        held_out, conditions = self._model.held_out, evaluation.condition_weights
        probabilities = compute_posterior(evaluation.log_likelihoods, self.priors_)
        predicted = np.arange(len(probabilities)), probabilities.argmax(axis=1)
        raises = held_out.compute_clear_thresholds(self.priors_, self.clear_from) - self.clear_from
        is_ambiguous = probabilities[predicted] < self.clear_from + (conditions @ raises)[predicted]
        # Without informative values the probabilities are the priors, which support no verdict.
        is_ambiguous |= np.ptp(evaluation.mixture_log_likelihoods, axis=1) < MIN_LOG_RATIO
        typicality = self._model.compute_typicality(samples, evaluation, use_compiled)
        thresholds = conditions @ held_out.compute_plausible_thresholds()
        is_plausible = evaluation.log_likelihoods >= thresholds
        is_plausible[predicted] = True
        verdicts = np.where(typicality < self.none_below, 2, is_ambiguous)
        return probabilities, typicality, verdicts, is_plausible

    def _map_blocks[T](self, process: Callable[[Samples, bool], T], tables: Tables) -> list[T]:
        n_rows, n_features = tables[0].shape
        use_compiled = is_worth_compiling(n_rows, self._model.training_shape)

        def process_block(rows: slice) -> T:
            block: Any = [None if table is None else table[rows] for table in tables]
            return process(self._model.standardize(*block), use_compiled)

        block_count = -(-n_rows // get_block_size(n_features))
        if use_compiled:  # equally many for every thread
            block_count += -block_count % get_thread_count()
        with limit_blas_threads():
            return run_in_blocks(process_block, n_rows, -(-n_rows // block_count))

    def _check_metadata(
        self, X: FloatArray, errors: Any, limits: Any, error_covariances: Any
    ) -> Tables:
        features = self._features.tolist()
        errors = inputs.check_errors(errors, len(X), features)
        errors, covariances = inputs.check_error_covariances(
            error_covariances, errors, len(X), features
        )
        return X, errors, inputs.check_limits(limits, len(X), features), covariances

    def _check_samples(self, X: Any, errors: Any, limits: Any, error_covariances: Any) -> Tables:
        check_is_fitted(self)
        X = check_rows(self, X, fitting=False, allow_nan=True)
        _, errors, *_ = tables = self._check_metadata(X, errors, limits, error_covariances)
        if self.smoothing_ == 0:
            is_exact = ~np.isnan(X) if errors is None else ~np.isnan(X) & ~(errors > 0)
            if is_exact.any():
                feature = inputs.describe_first_feature(is_exact, self._features.tolist())
                raise InputError(
                    f"The plain formula (smoothing 0) needs an error above 0 for every value, and "
                    f"{feature} has none: state one, or use smoothing."
                )
        return tables

    def _check_parameters(self) -> None:
        smoothing = self.smoothing
        if smoothing != "auto" and not (isinstance(smoothing, Real) and 0 <= smoothing <= 1e6):
            raise InputError(f"smoothing is {smoothing!r}: use 'auto' or a number from 0 to 1e6.")
        check_choice("shape", self.shape, ["auto", *WIDTHS_BY_SHAPE])
        for name in ("none_below", "clear_from"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) <= 1):
                raise InputError(f"{name} is {value!r}: use a number from 0 to 1.")
        if not isinstance(self.ensemble, bool | np.bool_):
            raise InputError(f"ensemble is {self.ensemble!r}: use True or False.")
