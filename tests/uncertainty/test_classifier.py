import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import wineclass as wc
from wineclass.uncertainty import UncertaintyClassifier

WINE = wc.load_wine()


@pytest.mark.slow
@parametrize_with_checks([UncertaintyClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_assess_index_and_thresholds():
    model = UncertaintyClassifier(none_below=0.5, clear_from=0.99).fit(WINE.X, WINE.y)
    samples = WINE.X.set_axis(["a", "b"] * 89)
    result = model.assess(samples)
    assert result.index.equals(samples.index)
    assert list(result) == ["predicted", "verdict", "typicality", "p_1", "p_2", "p_3", "plausible"]
    is_confident = (
        result.filter(like="p_").max(axis=1)
        >= model.clear_thresholds_[result["predicted"]].to_numpy()
    )
    expected = np.select([result["typicality"] < 0.5, is_confident], ["none", "clear"], "ambiguous")
    assert result["verdict"].tolist() == expected.tolist()
    assert result["predicted"].tolist() == model.predict(samples).tolist()
    assert WINE.features[model.feature_ranking_[0]] == "Flavonoids"


@pytest.mark.parametrize("priors", [None, "uniform", {1: 0, 2: 1, 3: 50}], ids=str)
@pytest.mark.slow
def test_with_priors_equals_refit(priors):
    arguments = WINE.X, WINE.y, 1 + np.arange(178) % 3
    model = UncertaintyClassifier(priors={1: 9, 2: 1, 3: 1}).fit(*arguments)
    before, refit = (
        model.assess(WINE.X, WINE.X),
        UncertaintyClassifier(priors=priors).fit(*arguments),
    )
    changed = model.with_priors(priors)
    assert changed.get_params() == refit.get_params()
    pd.testing.assert_frame_equal(changed.assess(WINE.X, WINE.X), refit.assess(WINE.X, WINE.X))
    pd.testing.assert_frame_equal(model.assess(WINE.X, WINE.X), before)
    with pytest.raises(wc.InputError, match="missing class 3"):
        model.with_priors({1: 1, 2: 1})


@pytest.mark.slow
def test_predict_proba_error_forms(wine_model):
    named = {"Proline": 300, "Alcohol": 0.5}
    row = pd.Series(named).reindex(WINE.features).to_numpy()
    expected = wine_model.predict_proba(WINE.X, np.tile(np.nan_to_num(row), (178, 1)))
    assert not np.allclose(expected, wine_model.predict_proba(WINE.X))
    for errors in named, {**named, "Hue": None}, pd.Series(named), row, pd.DataFrame([named] * 178):
        np.testing.assert_allclose(wine_model.predict_proba(WINE.X, errors), expected)


@pytest.mark.parametrize(
    ("settings", "fit_arguments", "assess_arguments", "message"),
    [
        ({}, {}, {"errors": {"Hue": -1}}, "'Hue'.*negative"),
        ({}, {"errors": -1}, {}, "negative"),
        ({}, {}, {"errors": [1, 2]}, r"shape \(2,\)"),
        ({}, {}, {"errors": {"Hew": 1}}, "'Hew', which is not a feature"),
        ({}, {}, {"errors": "2%"}, "only numbers"),
        ({}, {}, {"limits": {"Ash": 2}}, "limits holds 2.0 in column 'Ash'"),
        ({}, {"sample_weight": [-1, 0, 1]}, {}, "-1.0 at index 0"),
        ({}, {"groups": [1, 2]}, {}, "groups has shape"),
        ({"priors": {1: 1, 2: 1}}, {}, {}, "missing class 3"),
        ({"priors": {1: 1, 2: 1, 3: 1, 4: 1}}, {}, {}, "unknown class 4"),
        ({"priors": {1: 1, 2: -1, 3: 1}}, {}, {}, "class 2"),
        ({"priors": "flat"}, {}, {}, "'uniform'"),
        ({"ensemble": "no"}, {}, {}, "ensemble is 'no'"),
        ({}, {"limits": 3}, {}, "limits holds 3.0 in column 'Alcohol'"),
        ({}, {}, {"error_covariances": np.eye(12)}, r"shape \(12, 12\)"),
        ({}, {}, {"error_covariances": -np.eye(13)}, "variance cannot be negative"),
        ({}, {}, {"error_covariances": np.tri(13)}, "not symmetric"),
        ({}, {}, {"error_covariances": 2 - np.eye(13)}, "not positive semidefinite"),
        ({}, {}, {"error_covariances": np.eye(13), "errors": 2}, "'Alcohol'.*differs from"),
        ({"smoothing": -1}, {}, {}, "smoothing"),
        ({"smoothing": 0}, {}, {"errors": {"Alcohol": 1}}, "'Malic acid' has none"),
    ],
)
def test_assess_invalid_input(settings, fit_arguments, assess_arguments, message):
    X, y = WINE.X.iloc[::70], WINE.y.iloc[::70]
    with pytest.raises(wc.InputError, match=message):
        UncertaintyClassifier(**settings).fit(X, y, **fit_arguments).assess(X, **assess_arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows", [[0, 60, 130], [0, 1, 60], [0, 1, 60, 61, 130], [*range(130), 131]]
)
def test_fit_tiny_classes_and_uninformative_features(rows):
    X, y = WINE.X.iloc[rows].assign(constant=7.0, empty=np.nan), WINE.y.iloc[rows]
    model = UncertaintyClassifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.explain(X.iloc[-1], errors=0.01).predicted == y.iloc[-1]
    assert (model.assess(X * 100)["verdict"] == "none").all()


@pytest.mark.slow
def test_fit_wines_loads_no_compiler():
    script = (
        "import sys, wineclass as wc; wine = wc.load_wine();"
        "model = wc.UncertaintyClassifier().fit(wine.X, wine.y);"
        "model.assess(wine.X, wine.X / 9); model.explain(wine.X.iloc[0], 1);"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_cross_val_score_routes_errors():
    X, y = WINE.X.to_numpy(), WINE.y.to_numpy()
    rng = np.random.default_rng(0)
    errors = X.std(axis=0) * np.where(rng.random(X.shape) < 0.3, 5, 0.01)
    X = X + errors * rng.normal(size=X.shape)
    folds = list(StratifiedKFold(2).split(X, y))
    expected = [
        UncertaintyClassifier(1)
        .fit(X[train], y[train], errors=errors[train])
        .score(X[test], y[test], errors=errors[test])
        for train, test in folds
    ]
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            UncertaintyClassifier(1), X, y, cv=folds, params={"errors": errors}
        )
        search = GridSearchCV(UncertaintyClassifier(), {"smoothing": [1]}, cv=folds)
        search.fit(X, y, errors=errors)
    assert scores.tolist() == expected
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert scores.mean() > cross_val_score(UncertaintyClassifier(1), X, y, cv=folds).mean()


def test_fit_failure_keeps_fitted_state():
    model = UncertaintyClassifier(priors={1: 1, 2: 1, 3: 2}).fit(WINE.X, WINE.y)
    expected = model.assess(WINE.X)
    with pytest.raises(wc.InputError, match="unknown class"):
        model.fit(WINE.X.iloc[:, :3], WINE.y.map({1: "a", 2: "b", 3: "c"}))
    pd.testing.assert_frame_equal(model.assess(WINE.X), expected)


def test_fit_wines_drops_experts(wine_model):
    assert wine_model.expert_weights_.index.tolist() == ["mixture"]
