"""Running a pipeline so that errors and limits pass through each step to the classifier.

scikit-learn's `Pipeline` routes metadata to a step unchanged, so it cannot rescale errors.
"""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from wineclass.core.exceptions import InputError
from wineclass.core.measurements import ErrorAwareClassifier, ErrorPropagator, Measurements
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.preprocessing.encoding import CategoryEncoder

type Samples = Dataset | ArrayLike


class Prediction(NamedTuple):
    """Each sample's class, and its probabilities if the classifier has any."""

    labels: NDArray[Any]
    probabilities: FloatArray | None


def list_estimators(estimator: Any) -> list[Any]:
    """Return the active steps of a possibly nested pipeline, the classifier last."""
    if isinstance(estimator, Pipeline):
        return [step for _, child in estimator.steps for step in list_estimators(child)]
    return [] if estimator in (None, "passthrough") else [estimator]


def add_encoder(estimator: BaseEstimator, data: Dataset) -> BaseEstimator:
    """Return the estimator with a `CategoryEncoder`, if it needs one for the features of `data`.

    The encoder follows the steps that propagate errors, which get the numeric features alone.
    """
    if not data.categorical_features:
        return estimator
    from sklearn.compose import ColumnTransformer  # slow to import

    steps = list_estimators(estimator)
    index = next(i for i, step in enumerate(steps) if not isinstance(step, ErrorPropagator))
    takes_categories = isinstance(
        steps[index], ErrorAwareClassifier | ColumnTransformer | CategoryEncoder
    )
    if takes_categories or get_tags(steps[index]).input_tags.categorical:
        return estimator
    return make_pipeline(*steps[:index], CategoryEncoder(), *steps[index:])


def _has_probabilities(predictor: Predictor) -> bool:
    return hasattr(list_estimators(predictor.estimator)[-1], "predict_proba")


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A scikit-learn classifier or pipeline that is fitted on, and applied to, Datasets."""

    estimator: BaseEstimator

    @cached_property
    def classifier(self) -> Any:
        """The last step of `estimator`."""
        return list_estimators(self.estimator)[-1]

    @property
    def classes_(self) -> NDArray[Any]:
        """The class of each column of `predict_proba`, of shape (n_classes,)."""
        return self.classifier.classes_

    @cached_property
    def uses_errors(self) -> bool:
        """Whether the classifier takes errors and limits, and gives verdicts."""
        return isinstance(list_estimators(self.estimator)[-1], ErrorAwareClassifier)

    def transform(self, samples: Samples) -> Measurements:
        """Return the samples as the classifier sees them.

        Parameters
        ----------
        samples : Dataset, or array-like of shape (n_samples, n_features)
            An array holds the model's features as they are, with no steps left to apply.

        Returns
        -------
        Measurements
            `X` has shape (n_samples, n_transformed_features). It is the only part that is given
            if the classifier does not use errors.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("neighbors"), wine := wc.load_wine())
        >>> print(model.transform(wine).X["Proline"].std(ddof=0).round(6))
        1.0
        """
        measurements = self._get_measurements(self._prepare(samples))
        for step in list_estimators(self.estimator)[:-1]:
            measurements = self._apply_step(step, measurements, step.transform)
        return measurements

    def predict(self, samples: Samples) -> NDArray[Any]:
        """Return the predicted class of each sample.

        Parameters
        ----------
        samples : Dataset, or array-like of shape (n_samples, n_features)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("neighbors"), wine := wc.load_wine())
        >>> model.predict(wine.take([0, 177]))
        array([1, 3])
        """
        measurements = self.transform(samples)
        return self.classifier.predict(measurements.X, **measurements.get_metadata())

    @available_if(_has_probabilities)
    def predict_proba(self, samples: Samples) -> FloatArray:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        samples : Dataset, or array-like of shape (n_samples, n_features)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("uncertainty"), wine := wc.load_wine())
        >>> model.predict_proba(wine.take([0])).round(2)
        array([[1., 0., 0.]])
        """
        measurements = self.transform(samples)
        return self.classifier.predict_proba(measurements.X, **measurements.get_metadata())

    def predict_with_probabilities(self, samples: Samples) -> Prediction:
        """Return the results of `predict` and `predict_proba`, in one pass where they agree.

        Parameters
        ----------
        samples : Dataset, or array-like of shape (n_samples, n_features)
            As for `transform`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        probabilities : ndarray of shape (n_samples, n_classes), or None

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("neighbors"), wine := wc.load_wine())
        >>> model.predict_with_probabilities(wine.take([0]))
        Prediction(labels=array([1]), probabilities=array([[1., 0., 0.]]))
        """
        probabilities = self.predict_proba(samples) if _has_probabilities(self) else None
        if probabilities is not None and self._predicts_argmax():
            return Prediction(self.classes_[probabilities.argmax(axis=1)], probabilities)
        return Prediction(self.predict(samples), probabilities)

    def assess(self, samples: Samples) -> pd.DataFrame:
        """Return the table of results, with one row per sample.

        Parameters
        ----------
        samples : Dataset, or array-like of shape (n_samples, n_features)
            As for `transform`.

        Returns
        -------
        DataFrame of shape (n_samples, n_columns)
            `predicted`; the classifier's verdict columns and `p_<class>`, if it has them; and
            the samples' `extra_columns`.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("neighbors"), wine := wc.load_wine())
        >>> model.assess(wine).columns.tolist()
        ['predicted', 'p_1', 'p_2', 'p_3']
        """
        samples = self._prepare(samples)
        if self.uses_errors:
            measurements = self.transform(samples)
            results = self.classifier.assess(measurements.X, **measurements.get_metadata())
            results = self._restrict_verdicts(results, samples)
        else:
            labels, probabilities = self.predict_with_probabilities(samples)
            columns = {"predicted": labels}
            if probabilities is not None:
                names = [f"p_{label}" for label in self.classes_]
                columns |= dict(zip(names, probabilities.T, strict=True))
            results = pd.DataFrame(columns, samples.X.index)
        return append_extra_columns(results, samples)

    def explain(self, sample: Samples, errors: Any = None, limits: Any = None) -> Any:
        """Return the uncertainty classifier's result for one sample, with its reasons.

        Parameters
        ----------
        sample : Dataset with one row, or Series, dict or array-like of shape (n_features,)
            The sample.
        errors, limits : float, Series, dict or array-like of shape (n_features,), default=None
            The sample's errors and limit flags, if it is not a Dataset.

        Returns
        -------
        Explanation
            As from `UncertaintyClassifier.explain`, in the features that the classifier sees.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.fit_model(wc.Method("uncertainty"), wine := wc.load_wine())
        >>> model.explain(wc.with_errors(wine.take([0]), "2%")).predicted
        1
        """
        if not self.uses_errors:
            raise InputError("Only the uncertainty classifier explains its results.")
        if not isinstance(sample, Dataset):
            X = self._prepare(_convert_to_row(sample)).X.reset_index(drop=True)
            errors, limits = (
                None if part is None else _convert_to_row(part, len(X.columns))
                for part in (errors, limits)
            )
            sample = self._wrap(X, errors=errors, limits=limits)
        measurements = self.transform(sample)
        explanation = self.classifier.explain(measurements.X, **measurements.get_metadata())
        row = explanation.probabilities.add_prefix("p_").to_frame().T
        results = self._restrict_verdicts(row.assign(verdict=explanation.verdict), sample)
        return replace(explanation, verdict=results["verdict"].iloc[0])

    def _restrict_verdicts(self, results: pd.DataFrame, samples: Dataset) -> pd.DataFrame:
        """Withhold "clear" for reasons that the classifier does not know of."""
        results = self._calibrate_verdicts(results)
        if samples.has_unreadable_cells is None:
            return results
        return withhold_clear(results, samples.has_unreadable_cells.to_numpy())

    def _prepare(self, samples: Samples) -> Dataset:
        return samples if isinstance(samples, Dataset) else self._wrap(samples)

    def _wrap(self, X: Any, **parts: Any) -> Dataset:
        return Dataset(X, **parts)

    def _calibrate_verdicts(self, results: pd.DataFrame) -> pd.DataFrame:
        return results

    def _predicts_argmax(self) -> bool:
        return self.uses_errors  # another classifier may have a decision threshold of its own

    def _get_measurements(self, data: Dataset) -> Measurements:
        return data.measurements if self.uses_errors else Measurements(data.values)

    def _apply_step(
        self, step: Any, measurements: Measurements, transform: Callable[[Any], Any]
    ) -> Measurements:
        if isinstance(step, ErrorPropagator):
            result = measurements.map_numeric(step.transform_measurements)
            return result if self.uses_errors else Measurements(result.X)
        if metadata := measurements.get_metadata():
            raise InputError(
                f"The step {type(step).__name__} cannot carry {' and '.join(metadata)} to the "
                "classifier. Remove it: the uncertainty classifier scales the features itself."
            )
        return Measurements(_restore_names(step, measurements.X, transform(measurements.X)))

    def _fit_transformers(self, data: Dataset) -> Measurements:
        measurements, y = self._get_measurements(data), data.labels
        for step in list_estimators(self.estimator)[:-1]:
            inputs = (
                measurements.select_numeric() if isinstance(step, ErrorPropagator) else measurements
            )
            if inputs is not measurements and inputs.X.columns.empty:
                raise InputError(f"Preprocessing needs numeric features, and {data.name} has none.")
            if isinstance(step, ErrorPropagator) or not hasattr(step, "fit_transform"):
                transform = step.fit(inputs.X, y).transform
            else:  # fit_transform may differ from transform, as for a target encoder
                transform = partial(step.fit_transform, y=y)
            measurements = self._apply_step(step, measurements, transform)
        return measurements

    def _fit_classifier(
        self, data: Dataset, validation: Dataset | None, fit_params: dict[str, Any]
    ) -> None:
        measurements, classifier = self._fit_transformers(data), self.classifier
        optional = {"sample_weight": data.weights, "groups": data.groups}
        optional["is_control"] = data.is_control
        optional["callback"] = fit_params.pop("callback", None)
        if validation is not None and len(validation) and has_fit_parameter(classifier, "X_val"):
            optional |= {"X_val": self.transform(validation).X, "y_val": validation.labels}
        accepted = {
            name: value
            for name, value in optional.items()
            if value is not None and has_fit_parameter(classifier, name)
        }
        metadata = measurements.get_metadata() | accepted | fit_params
        classifier.fit(measurements.X, data.labels, **metadata)


def withhold_clear(results: pd.DataFrame, mask: NDArray[np.bool_]) -> pd.DataFrame:
    """Return the results with the verdict "ambiguous" in place of "clear" where `mask` is true."""
    verdicts = results["verdict"]
    return results.assign(verdict=verdicts.mask(mask & (verdicts == "clear"), "ambiguous"))


def append_extra_columns(results: pd.DataFrame, samples: Dataset) -> pd.DataFrame:
    """Return the results with the samples' extra columns, renamed if a name is taken."""
    if samples.extra_columns is None:
        return results
    taken = {*results.columns, results.index.name}
    extra = samples.extra_columns.rename(columns={name: f"{name}_input" for name in taken})
    return pd.concat([results, extra.set_axis(results.index)], axis=1)


def _restore_names(step: Any, X: Any, values: Any) -> Any:
    """Return a step's output as a DataFrame, with the names of X if the columns correspond."""
    if not (isinstance(values, np.ndarray) and isinstance(X, pd.DataFrame)):
        return values
    is_one_to_one = isinstance(step, OneToOneFeatureMixin) and values.shape == X.shape
    # Each later step checks the names, which is several times faster with the object dtype.
    names = X.columns.astype(object, copy=False) if is_one_to_one else None
    return pd.DataFrame(values, X.index, names, copy=False)


def _convert_to_row(part: Any, column_count: int | None = None) -> Any:
    """Return a table of one row. A scalar is repeated `column_count` times."""
    if isinstance(part, dict | pd.Series):
        return pd.DataFrame([dict(part)])
    if isinstance(part, pd.DataFrame):
        return part.reset_index(drop=True)
    return np.full((1, column_count or 1), part) if np.ndim(part) == 0 else np.atleast_2d(part)
