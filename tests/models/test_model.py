from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from wineclass.models.screening import describe_shifted_features

TRAIN, _, TEST = wc.random_split(wc.load_wine(), 0)
SAMPLES = replace(wc.disturb(TEST, TRAIN.X.std()), limits=-(TEST.X[["Ash"]] > 2.5).astype(int))


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["standard", "l2"])
def test_fit_model_carries_errors_through_a_scaler(scaling):
    data = wc.with_errors(TRAIN, "1%")
    scaled = wc.fit_model(make_pipeline(wc.Scaler(scaling), wc.UncertaintyClassifier()), data)
    direct = wc.UncertaintyClassifier().fit(data.X, data.y, errors=data.errors)
    expected = direct.assess(SAMPLES.X, SAMPLES.errors, SAMPLES.limits)
    assert_frame_equal(wc.apply_model(scaled, SAMPLES), expected, atol=1e-6)
    assert scaled.explain(SAMPLES.take([0])).evidence.index.tolist() == data.features


@pytest.mark.slow
def test_apply_model_refuses_a_step_that_would_drop_errors():
    model = wc.fit_model(make_pipeline(StandardScaler(), wc.UncertaintyClassifier()), TRAIN)
    assert "verdict" in wc.apply_model(model, TEST)
    with pytest.raises(wc.InputError, match="StandardScaler cannot carry errors"):
        wc.apply_model(model, SAMPLES)


def test_pipeline_refuses_to_route_errors_past_a_scaler():
    pipeline = make_pipeline(wc.Scaler(), wc.UncertaintyClassifier())
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        pipeline.fit(TRAIN.X, TRAIN.y, errors=0.1)


@pytest.mark.slow
def test_apply_model_takes_a_fitted_estimator():
    estimator = wc.UncertaintyClassifier().fit(TRAIN.X, TRAIN.y)
    expected = estimator.assess(SAMPLES.X, SAMPLES.errors, SAMPLES.limits)
    assert_frame_equal(wc.apply_model(estimator, SAMPLES), expected)


def test_model_replays_its_steps_on_raw_samples():
    def apply_steps(data):
        return data.log_scale(["Proline"]).select(["Proline", "Hue"])

    model = wc.fit_model(wc.Method("uncertainty"), apply_steps(TRAIN))
    expected = model.classifier.predict_proba(apply_steps(TEST).X)
    for samples in TEST, apply_steps(TEST), apply_steps(TEST).X, apply_steps(TEST).X.to_numpy():
        np.testing.assert_array_equal(model.predict_proba(samples), expected)
    with pytest.raises(wc.InputError, match="no feature 'Proline'"):
        model.predict(TEST.select(["Hue"]))


def test_explain_takes_values_or_a_dataset():
    model = wc.fit_model(wc.Method("uncertainty"), TRAIN)
    values, errors = SAMPLES.X.iloc[3], {"Hue": 0.3}
    expected = model.classifier.explain(values, errors).probabilities
    sample = wc.Dataset(values.to_frame().T, errors=pd.DataFrame(errors, [values.name]))
    for result in model.explain(values.to_dict(), errors), model.explain(sample):
        np.testing.assert_array_equal(result.probabilities, expected)


@pytest.mark.slow
def test_with_priors_equals_a_refit():
    priors = {1: 0.9, 2: 0.05, 3: 0.05}
    changed = wc.fit_model(wc.Method("uncertainty"), TRAIN).with_priors(priors)
    refitted = wc.fit_model(wc.Method("uncertainty", priors=priors), TRAIN)
    assert changed.method == refitted.method
    assert_frame_equal(changed.assess(SAMPLES), refitted.assess(SAMPLES))


def test_fit_model_seeds_nested_estimators():
    estimator = make_pipeline(wc.Scaler(), BaggingClassifier(RandomForestClassifier(2), 2))
    first, second, other = (wc.fit_model(estimator, TRAIN, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.predict_proba(SAMPLES), second.predict_proba(SAMPLES))
    assert (first.predict_proba(SAMPLES) != other.predict_proba(SAMPLES)).any()
    assert estimator[-1].random_state is None


def test_model_of_one_class_cannot_classify():
    model = wc.fit_model(wc.Method("uncertainty"), TRAIN.take(TRAIN.labels == 1))
    assert model.classes == [1]
    with pytest.raises(wc.InputError, match="only one class"):
        wc.apply_model(model, TEST)


def test_assess_appends_extra_columns_without_overwriting_results():
    extra = pd.DataFrame({"ra": 1.5, "predicted": "old"}, TEST.X.index)
    results = wc.fit_model(wc.Method("neighbors"), TRAIN).assess(replace(TEST, extra_columns=extra))
    assert results.columns[-2:].tolist() == ["ra", "predicted_input"]
    assert results["predicted"].isin([1, 2, 3]).all()


@pytest.mark.parametrize("jitter", [0, 0.3])
def test_apply_model_names_a_feature_that_makes_most_samples_outliers(jitter):
    noise = jitter * np.random.default_rng(0).normal(size=len(TRAIN))
    data = replace(TRAIN, X=TRAIN.X.assign(Exposure=60 + noise))
    model = wc.fit_model(wc.Method("neighbors"), data)
    with pytest.warns(UserWarning, match="“Exposure” alone makes 100%.*median is 120"):
        wc.apply_model(model, replace(TEST, X=TEST.X.assign(Exposure=120.0)))
    assert describe_shifted_features(data, replace(TEST, X=TEST.X.assign(Exposure=60.0))) == []


def test_describe_shifted_features_allows_for_stated_errors():
    assert describe_shifted_features(TRAIN, wc.disturb(TEST, 30 * TRAIN.X.std())) == []


def test_describe_shifted_features_allows_for_censored_training_values():
    data = wc.Dataset({"Cd": [0.5, 0.5, 2.0, 2.1]}, list("aabb"), limits=[[-1], [-1], [0], [0]])
    assert describe_shifted_features(data, wc.Dataset({"Cd": [0.02, 0.1]})) == []
    assert describe_shifted_features(data, wc.Dataset({"Cd": [20.0, 21.0]}))
