"""The scikit-learn estimator."""

from collections.abc import Callable
from copy import copy
from math import ceil
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from wineclass.core import inputs
from wineclass.core.categories import CategoryLevels
from wineclass.core.estimators import restore_on_failure
from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.core.state import State
from wineclass.core.text import format_names
from wineclass.core.threads import get_thread_count, limit_blas_threads, run_in_blocks
from wineclass.core.validation import (
    FloatArray,
    IndexArray,
    check_choice,
    check_groups,
    check_rows,
    encode_classes,
    encode_labels,
)
from wineclass.uncertainty.ensemble.conditions import (
    CONDITIONS,
    PRECISE,
    HeldOutPredictions,
    predict_held_out,
)
from wineclass.uncertainty.ensemble.pooling import (
    Ensemble,
    Evaluation,
    TunedSettings,
    choose_experts,
)
from wineclass.uncertainty.explanation import MIN_GAIN_BITS, Explanation, SampleExplainer
from wineclass.uncertainty.measurement.levels import LevelEncoder, convert_categories
from wineclass.uncertainty.measurement.precision import get_block_size
from wineclass.uncertainty.measurement.samples import ScaledSamples, WithinClassScaler
from wineclass.uncertainty.mixture import tuning
from wineclass.uncertainty.mixture.kernels import (
    KernelSetting,
    compute_log_posterior,
    should_use_threads,
)
from wineclass.uncertainty.state import SearchResults, decode_state, encode_state
from wineclass.uncertainty.training.preparation import (
    find_class_dependent_limits,
    prepare_training_set,
)
from wineclass.uncertainty.training.rows import TrainingSet
from wineclass.uncertainty.verdicts import thresholds
from wineclass.uncertainty.verdicts.typicality import TypicalityModel, calibrate_typicality

MEASUREMENT_METADATA = ("errors", "limits", "error_covariances")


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
    use_missingness : bool, default=False
        Whether it counts as evidence which values are missing. That helps only if samples have
        gaps for the same reasons as the training rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    categories_ : CategoryLevels
        The levels of the categorical features, in its attribute `levels`.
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
    feature_ranking_ : ndarray of shape (n_numeric_features,)
        The numeric features' indices, the most discriminative first.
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
    _held_out: HeldOutPredictions | None
    _mixture_held_out: HeldOutPredictions | None

    def __init__(
        self,
        smoothing: float | str = "auto",
        priors: Any = None,
        shape: str = "auto",
        none_below: float = 0.05,
        clear_from: float = 0.9,
        *,
        ensemble: bool = True,
        use_missingness: bool = False,
    ) -> None:
        self.smoothing = smoothing
        self.priors = priors
        self.shape = shape
        self.none_below = none_below
        self.clear_from = clear_from
        self.ensemble = ensemble
        self.use_missingness = use_missingness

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
        is_control: ArrayLike | None = None,
        state: State | None = None,
    ) -> Self:
        """Fit on a training table. A fit that fails leaves the estimator unchanged.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is missing. A pandas `category` column is a categorical feature.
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
        is_control : array-like of shape (n_samples,), default=None
            Marks rows that were measured with the new batch. They calibrate its typicality.
        state : dict of str to array-like, default=None
            The result of `export_state` after a fit on the same rows. It replaces the searches.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> wc.UncertaintyClassifier().fit(wine.X, wine.y, errors=0.02 * wine.X).classes_
        array([1, 2, 3])
        """
        self._check_parameters()
        self.categories_ = CategoryLevels.from_table(X)
        values = self._check_values(X, fitting=True)
        positions = pd.RangeIndex(values.shape[1])
        self._features = X.columns if isinstance(X, pd.DataFrame) else positions
        self._encoder = LevelEncoder(values, self._features, self.categories_, self.use_missingness)
        table = self._check_measurements(values, errors, limits, error_covariances)
        if is_control is not None:
            is_control = np.asarray(is_control, bool)
            check_consistent_length(values, is_control)
        with limit_blas_threads():
            training = self._prepare_table(table, y, sample_weight, groups)
            if state is None:
                settings = self._search_settings(training)
                calibration = calibrate_typicality(training, is_control)
            else:
                results = decode_state(state, len(self.classes_))
                settings, self._held_out, self._mixture_held_out, calibration = results
            self._ensemble = Ensemble(training, settings)
            self._typicality = TypicalityModel(training, calibration)
        self.shape_, self.smoothing_ = settings.kernel.shape, float(settings.kernel.smoothing)
        numeric_features = self._encoder.numeric_features
        separation = training.scaler.separation[: len(numeric_features)]
        self.feature_ranking_ = numeric_features[np.argsort(-separation, kind="stable")]
        return self

    def export_state(self) -> State:
        """Return what the searches of `fit` chose, for a model file.

        Returns
        -------
        dict of str to array-like
            What `fit` takes as `state`.
        """
        check_is_fitted(self)
        settings, calibration = self._ensemble.settings, self._typicality.calibration
        held_out = self._held_out, self._mixture_held_out
        return encode_state(SearchResults(settings, *held_out, calibration))

    def refit(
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
        """Return a copy that is trained on other rows, with the settings that `fit` chose.

        It searches nothing and has half the trees, so it suits the folds of a cross-validation.
        The scaling, the typicality and the verdicts' thresholds remain those of this model.

        Parameters
        ----------
        X, y : array-like
            Rows with the same features and classes as in `fit`.
        sample_weight, errors, groups, limits, error_covariances : array-like, default=None
            As in `fit`.

        Examples
        --------
        >>> import wineclass as wc
        >>> wine = wc.load_wine()
        >>> model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
        >>> model.refit(wine.X[::2], wine.y[::2]).smoothing_ == model.smoothing_
        True
        """
        check_is_fitted(self)
        values = self._check_values(X, fitting=False)
        table = self._check_measurements(values, errors, limits, error_covariances)
        model, scaler = copy(self), self._ensemble.training.scaler
        with limit_blas_threads():
            training = model._prepare_table(table, y, sample_weight, groups, scaler)
            if (classes := model.classes_.tolist()) != self.classes_.tolist():
                raise InputError(
                    f"y has the classes {classes}: refit needs those of fit, "
                    f"{self.classes_.tolist()}."
                )
            model._ensemble = Ensemble(training, self._ensemble.settings, is_final=False)
        return model

    def _prepare_table(
        self,
        table: Measurements,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        scaler: WithinClassScaler | None = None,
    ) -> TrainingSet:
        """Set the classes, the priors and the notes, and return the training set."""
        n_rows = len(table.X)
        labels, label_indices = encode_labels(y, n_rows)
        weights = inputs.check_weights(sample_weight, n_rows)
        if not len(kept := np.flatnonzero(weights)):
            raise InputError("Every sample_weight is zero: give some rows a positive weight.")
        classes = np.zeros(n_rows, np.intp)  # a label that only rows of weight 0 have is no class
        self.classes_, classes[kept] = encode_classes(labels[label_indices[kept]], len(kept))
        self._class_weights = np.bincount(classes, weights).astype(float)
        self.priors_ = inputs.check_priors(self.priors, self.classes_.tolist(), self._class_weights)
        self.notes_ = self._describe_limits(table.take(kept), classes[kept])
        groups = check_groups(groups, n_rows)
        is_plain, encoder = self.smoothing == 0, self._encoder
        return prepare_training_set(table, classes, weights, groups, is_plain, scaler, encoder)

    def _describe_limits(self, table: Measurements, classes: IndexArray) -> list[str]:
        if table.limits is None:
            return []
        if not (features := find_class_dependent_limits(table.X.to_numpy(), table.limits, classes)):
            return []
        return [
            f"The detection limits of {format_names(self._features[features], 5)} differ between "
            "the classes. This is target leakage if the limits reflect the laboratory and not the "
            "samples."
        ]

    def _search_settings(self, training: TrainingSet) -> TunedSettings:
        """Keep the held-out predictions, and return the settings."""
        folds = tuning.make_tuning_folds(training)
        self._held_out = self._mixture_held_out = None
        if self.smoothing == 0:
            return TunedSettings(KernelSetting("round", 0.0))
        smoothing = None if self.smoothing == "auto" else float(self.smoothing)
        shapes = list(tuning.WIDTHS_BY_SHAPE) if self.shape == "auto" else [self.shape]
        kernel = tuning.choose_kernel(folds, shapes, smoothing, len(training))
        settings = TunedSettings(kernel)
        if folds:  # there are none if each class is a single specimen
            samples, mixture = predict_held_out(folds, kernel)
            self._held_out = self._mixture_held_out = mixture
            if self.ensemble and smoothing is None and self.shape == "auto":
                settings, self._held_out = choose_experts(
                    training, kernel, folds, samples, mixture, self.use_missingness
                )
        return settings

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """The relative weights of the mixture and the experts, by condition."""
        _, names, pool = self._ensemble.settings
        if pool is None:
            return pd.DataFrame(1.0, ["mixture"], CONDITIONS)
        weights = pool.weights.T + 1e-300
        return pd.DataFrame(weights / weights.sum(axis=0), ["mixture", *names], CONDITIONS)

    @property
    def clear_thresholds_(self) -> pd.Series:
        """The probability from which a precise sample is "clear", by predicted class."""
        return pd.Series(self._compute_clear_thresholds()[PRECISE], self.classes_, name="threshold")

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
        model._ensemble, model._held_out = self._ensemble.remove_experts(), self._mixture_held_out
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
        samples = self._check_samples(X, errors, limits, error_covariances)

        def predict_block(block: ScaledSamples) -> FloatArray:
            return self._compute_probabilities(self._ensemble.evaluate(block))

        return np.concatenate(self._map_blocks(predict_block, samples))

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
        samples = self._check_samples(X, errors, limits, error_covariances)
        blocks = self._map_blocks(
            lambda block: self._assess_samples(block, self._ensemble.evaluate(block)), samples
        )
        results = map(np.concatenate, zip(*blocks, strict=True))
        probabilities, typicality, verdict_indices, is_plausible = results
        columns = {
            "predicted": pd.Index(self.classes_).array.take(probabilities.argmax(axis=1)),
            "verdict": thresholds.VERDICTS.array.take(verdict_indices),
            "typicality": typicality,
            **{f"p_{name}": p for name, p in zip(self.classes_, probabilities.T, strict=True)},
            "plausible": thresholds.format_class_sets(is_plausible, self.classes_).array,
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
        row = _convert_to_row(x, features)
        measurements = self._check_samples(row, errors, limits, error_covariances)
        sample = self._scale_samples(measurements)

        def is_typical(variant: ScaledSamples) -> bool:
            [typicality] = self._compute_typicality(variant, self._ensemble.evaluate(variant))
            return bool(typicality >= self.none_below)

        with limit_blas_threads():
            evaluation = self._ensemble.evaluate(sample)
            results = self._assess_samples(sample, evaluation)
            [probabilities], [typicality], [verdict], [is_plausible] = results
            explainer = SampleExplainer(self._ensemble, sample, evaluation, probabilities)
            sum_by_feature = self._encoder.sum_by_feature
            evidence = sum_by_feature(
                explainer.compute_evidence(), explainer.compute_level_evidence()
            )
            gains = sum_by_feature(explainer.compute_gains(), explainer.compute_level_gains())
            rows, classes, fractions = explainer.find_top_rows()
            is_outlier = verdict == thresholds.NONE
            suspect = explainer.find_suspect_feature(is_typical) if is_outlier else None
        return Explanation(
            probabilities=pd.Series(probabilities, self.classes_, name="probability"),
            predicted=labels[explainer.ranking[0]],
            runner_up=labels[explainer.ranking[1]],
            typicality=float(typicality),
            verdict=thresholds.VERDICTS[verdict],
            evidence=pd.Series(evidence, features, name="evidence"),
            members=pd.DataFrame(
                {"row": rows, "label": self.classes_[classes], "share": fractions}
            ),
            slip=None if suspect is None else features[self._encoder.numeric_features[suspect]],
            gains=pd.Series(gains, features, name="gain"),
            remeasure=features[gains.argmax()] if gains.max() >= MIN_GAIN_BITS else None,
            plausible=self.classes_[is_plausible].tolist(),
        )

    def _compute_probabilities(self, evaluation: Evaluation) -> FloatArray:
        return np.exp(compute_log_posterior(evaluation.log_likelihoods, self.priors_))

    def _compute_typicality(self, samples: ScaledSamples, evaluation: Evaluation) -> FloatArray:
        samples = samples.subtract_noise(self._ensemble.training.scaler.noise_variances)
        return self._typicality.compute_typicality(samples, evaluation.mixture_log_likelihoods)

    def _compute_clear_thresholds(self) -> FloatArray:
        return thresholds.compute_clear_thresholds(self._held_out, self.priors_, self.clear_from)

    def _assess_samples(
        self, samples: ScaledSamples, evaluation: Evaluation
    ) -> tuple[FloatArray, FloatArray, IndexArray, NDArray[np.bool_]]:
        """Return the probabilities, typicalities, verdict indices and plausible classes."""
        log_likelihoods, mixture_logs, condition_weights = evaluation
        probabilities = self._compute_probabilities(evaluation)
        typicality = self._compute_typicality(samples, evaluation)
        # Only the increases are interpolated, so that rounding cannot move `clear_from` itself.
        threshold_increases = self._compute_clear_thresholds() - self.clear_from
        clear_thresholds = self.clear_from + condition_weights @ threshold_increases
        verdict_indices = thresholds.assign_verdicts(
            probabilities, clear_thresholds, mixture_logs, typicality < self.none_below
        )
        bounds = thresholds.compute_plausible_thresholds(self._held_out, len(self.classes_))
        is_plausible = (log_likelihoods >= condition_weights @ bounds) & (self.priors_ > 0)
        is_plausible[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = True
        return probabilities, typicality, verdict_indices, is_plausible

    def _map_blocks[T](
        self, process: Callable[[ScaledSamples], T], samples: Measurements
    ) -> list[T]:
        """Return `process` of consecutive blocks of the samples, in scaled units."""
        training, (n_rows, n_features) = self._ensemble.training, samples.X.shape
        block_count = ceil(n_rows / get_block_size(n_features))
        if should_use_threads(n_rows, training):  # equally many blocks for every thread
            block_count += -block_count % get_thread_count()

        def process_block(rows: slice) -> T:
            return process(self._scale_samples(samples.take(rows)))

        with limit_blas_threads():
            return run_in_blocks(process_block, n_rows, ceil(n_rows / block_count))

    def _scale_samples(self, samples: Measurements) -> ScaledSamples:
        scaled = self._ensemble.training.scaler.transform(self._encoder.select_numeric(samples))
        return scaled._replace(levels=self._encoder.encode(samples))

    def _check_values(self, X: Any, fitting: bool) -> FloatArray:
        if self.categories_:
            X = convert_categories(X, self.categories_)
        return check_rows(self, X, fitting=fitting, allow_nan=True)

    def _check_measurements(
        self, values: FloatArray, errors: Any, limits: Any, covariances: Any
    ) -> Measurements:
        features = self._features
        errors = inputs.check_errors(errors, len(values), features)
        limits = inputs.check_limits(limits, len(values), features)
        if covariances is not None:
            errors, covariances = inputs.check_error_covariances(
                covariances, errors, values, features
            )
        return Measurements(pd.DataFrame(values, copy=False), errors, limits, covariances)

    def _check_samples(self, X: Any, errors: Any, limits: Any, covariances: Any) -> Measurements:
        check_is_fitted(self)
        values = self._check_values(X, fitting=False)
        samples = self._check_measurements(values, errors, limits, covariances)
        if self.smoothing_ == 0:
            is_exact = ~np.isnan(values) & ~self._features.isin(self.categories_.features)
            if samples.errors is not None:
                is_exact &= ~(samples.errors > 0)
            if is_exact.any():
                feature = self._features.tolist()[is_exact.any(axis=0).argmax()]
                raise InputError(
                    f"The plain formula (smoothing 0) needs an error above 0 for every value, and "
                    f"feature {feature!r} has none: state one, or use smoothing."
                )
        return samples

    def _check_parameters(self) -> None:
        smoothing = self.smoothing
        if smoothing != "auto" and not (isinstance(smoothing, Real) and 0 <= smoothing <= 1e6):
            raise InputError(f"smoothing is {smoothing!r}: use 'auto' or a number from 0 to 1e6.")
        check_choice("shape", self.shape, ["auto", *tuning.WIDTHS_BY_SHAPE])
        for name in ("none_below", "clear_from"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) <= 1):
                raise InputError(f"{name} is {value!r}: use a number from 0 to 1.")
        for name in ("ensemble", "use_missingness"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is {value!r}: use True or False.")


def _convert_to_row(x: Any, features: pd.Index) -> Any:
    """Return a sample in any of its forms as a table of one row."""
    if isinstance(x, pd.Series | dict):
        x = pd.DataFrame([dict(x)])
    elif not isinstance(x, pd.DataFrame):
        x = np.atleast_2d(x)
        if x.shape == (1, len(features)):
            x = pd.DataFrame(x, columns=features)
    if len(x) != 1:
        raise InputError(f"explain takes one sample, not {len(x)}: use assess for several.")
    return x
