from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from wineclass import Method, apply_model, fit_model
from wineclass.models.families import FAMILIES

WINE = wc.load_wine()
IS_MISSING = np.random.default_rng(0).random(WINE.X.shape) < 0.1
TRAIN, VALIDATION, TEST = wc.random_split(replace(WINE, X=WINE.X.mask(IS_MISSING)), 0)


def test_method_repr_evaluates_without_numpy():
    method = Method(
        "uncertainty",
        priors={np.str_('it\'s\n"odd"'): np.float64(0.5), np.int64(2): 0.5},
        sizes=np.array([3, 4]),
    )
    assert eval(repr(method), {"Method": Method}) == method


def test_method_equality_and_hash():
    one = Method("network", hidden_layer_sizes=[5], trainer="lm")
    assert len({one, Method("network", trainer="lm", hidden_layer_sizes=(5,))}) == 1
    assert one != Method("network", hidden_layer_sizes=[6], trainer="lm")


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (Method("random_forest"), "Random forest"),
        (Method("neighbors", metric="chi2", n_neighbors=5), "Neighbors (chi2, k=5)"),
        (Method("neighbors", n_neighbors=1, scaling="auto"), "Neighbors (euclidean)"),
        (Method("kmeans", whiten=True, n_init=1), "K-means (euclidean, whitened, n init 1)"),
        (Method("kmeans", tune=True), "K-means (tuned)"),
        (Method("network", trainer="br", hidden_layer_sizes=(5, 5)), "Network (br, 5+5 neurons)"),
    ],
)
def test_method_name(method, name):
    assert method.name == name


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Method("svm"), "'svm': choose one of uncertainty"),
        (lambda: Method("neighbors", k=3).build(), "cannot use.*'k'"),
        (lambda: Method("neighbors", tune=True).build(), "use fit_model"),
        (lambda: fit_model(Method("neighbors", metric="l3"), WINE), "'l3'"),
    ],
)
def test_method_refuses_invalid_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_fit_model_accepts_missing_values_and_is_reproducible(family):
    model = fit_model(Method(family), TRAIN, 1, validation=VALIDATION, callback=lambda _: False)
    result = apply_model(model, TEST)
    assert result.index.equals(TEST.X.index)
    np.testing.assert_array_equal(result["predicted"], model.predict(TEST.X))
    assert (result["predicted"] == TEST.y).mean() > (0.3 if family == "majority_class" else 0.8)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(result[["p_1", "p_2", "p_3"]], model.predict_proba(TEST.X))
    again = fit_model(Method(family), TRAIN, 1, validation=VALIDATION)
    pd.testing.assert_frame_equal(apply_model(again, TEST), result)


def test_neighbors_family_matches_scikit_learn():
    peer = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), KNeighborsClassifier())
    actual = apply_model(fit_model(Method("neighbors", n_neighbors=5), TRAIN), TEST)
    expected = peer.fit(TRAIN.X, TRAIN.y).predict_proba(TEST.X)
    np.testing.assert_allclose(actual.filter(like="p_"), expected)


def test_apply_model_keeps_the_classifier_tie_break():
    two = apply_model(fit_model(Method("neighbors", n_neighbors=2, scaling="none"), TRAIN), TEST)
    one = apply_model(fit_model(Method("neighbors", scaling="none"), TRAIN), TEST)
    assert (two["p_2"] == 0.5).any()
    assert two["predicted"].equals(one["predicted"])


def test_apply_model_keeps_a_decision_threshold():
    data = WINE.take(WINE.labels < 3).select(["Ash"])
    model = fit_model(FixedThresholdClassifier(LogisticRegression(), threshold=0.9), data)
    np.testing.assert_array_equal(apply_model(model, data)["predicted"], model.predict(data.X))


def test_fit_model_passes_imputed_validation_rows_and_callback():
    calls = []
    model = fit_model(Method("network"), TRAIN, 0, validation=VALIDATION, callback=calls.append)
    medians = TRAIN.X.median()
    plain = wc.NetworkClassifier(random_state=0)
    plain.fit(TRAIN.X.fillna(medians), TRAIN.y, VALIDATION.X.fillna(medians), VALIDATION.y)
    np.testing.assert_allclose(model.classifier.curves_["validation"], plain.curves_["validation"])
    assert len(calls) >= plain.n_epochs_ > 0


@pytest.mark.slow
def test_fit_model_passes_errors_and_weights():
    weights = pd.Series(np.linspace(0.1, 3, len(WINE)), WINE.X.index)
    data = replace(WINE, errors=WINE.X * 0.05, weights=weights)
    samples = replace(WINE, X=WINE.X * 1.1, errors=WINE.X * 0.3)
    direct = wc.UncertaintyClassifier(smoothing=0).fit(WINE.X, WINE.y, weights, data.errors)
    pd.testing.assert_frame_equal(
        apply_model(fit_model(Method("uncertainty", smoothing=0), data), samples),
        direct.assess(samples.X, errors=samples.errors),
    )
    forest = RandomForestClassifier(5, random_state=0)
    actual = fit_model(forest, data).predict_proba(samples.X)
    assert not hasattr(forest, "classes_")
    np.testing.assert_allclose(actual, forest.fit(WINE.X, WINE.y, weights).predict_proba(samples.X))


def test_fit_model_skips_passthrough_steps():
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline("passthrough", scaler, None, wc.Whitener(), LogisticRegression())
    model = fit_model(pipeline, WINE)
    expected = pipeline.fit(WINE.X, WINE.y).predict_proba(WINE.X)
    np.testing.assert_allclose(model.predict_proba(WINE.X), expected)
    np.testing.assert_allclose(apply_model(model, WINE).filter(like="p_"), expected)


def test_fit_model_accepts_a_step_without_fit_transform():
    class Centered(BaseEstimator):
        def fit(self, X, y):
            self.mean_ = X.mean()
            return self

        def transform(self, X):
            return X - self.mean_

    pipeline = make_pipeline(Centered(), KNeighborsClassifier())
    actual = apply_model(fit_model(pipeline, WINE), WINE).filter(like="p_")
    np.testing.assert_allclose(actual, pipeline.fit(WINE.X, WINE.y).predict_proba(WINE.X))
