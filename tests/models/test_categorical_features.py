"""Every method, and what is built on methods, takes a table with categorical features."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import wineclass as wc
from wineclass.inference.claims import ClaimVerifier
from wineclass.models.families import FAMILIES
from wineclass.preprocessing.encoding import CategoryEncoder


def make_data(row_count=150, seed=0):
    """Return a table whose class shows only in the category "color", in 95% of the rows."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["a", "b"], row_count)
    is_red = (y == "a") ^ (rng.random(row_count) < 0.05)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["x", "z"])
    X.insert(1, "color", pd.Categorical(np.where(is_red, "red", "white")))
    X["shape"] = pd.Categorical(rng.choice(["round", "flat", "long", None], row_count))
    return wc.Dataset(X, y)


DATA, SAMPLES = make_data(), make_data(400, seed=1)


def set_color(samples, color):
    return replace(samples, X=samples.X.assign(color=pd.Categorical([color] * len(samples))))


def test_the_encoder_equals_scikit_learns_on_known_levels():
    X = DATA.X.dropna()
    expected = OneHotEncoder(drop="if_binary").fit_transform(X[["color", "shape"]]).toarray()
    encoded = CategoryEncoder().fit_transform(X)
    assert encoded.columns[:4].tolist() == ["x", "z", "color = white", "shape = flat"]
    assert_allclose(encoded.iloc[:, 2:], expected)


@pytest.mark.slow
@pytest.mark.parametrize("features", [DATA.features, ["color"]])
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"majority_class"}))
def test_every_family_learns_from_a_category(family, features):
    settings = {"n_clusters": 12} if family == "kmeans" and len(features) > 1 else {}
    model = wc.fit_model(wc.Method(family, **settings), DATA.select(features))
    assert np.mean(model.predict(SAMPLES) == SAMPLES.labels) > 0.8


def test_an_unseen_level_equals_a_missing_one_and_is_reported():
    model = wc.fit_model(LogisticRegression(), DATA)
    with pytest.warns(UserWarning, match="“color” has levels that table lacks.*“blue”"):
        unseen = wc.apply_model(model, set_color(SAMPLES, "blue"))
    assert unseen.equals(wc.apply_model(model, set_color(SAMPLES, None)))
    assert abs(unseen["p_a"].mean() - np.mean(DATA.y == "a")) < 0.1


def test_samples_can_be_plain_text_in_any_case():
    model = wc.fit_model(wc.Method("linear_discriminant"), DATA)
    X = SAMPLES.X.assign(color=SAMPLES.X["color"].astype(str).str.upper())
    assert_allclose(model.predict_proba(X), model.predict_proba(SAMPLES))


def test_a_pipeline_that_encodes_categories_gets_them_unchanged():
    encoder = make_column_transformer((OneHotEncoder(), ["color"]))
    model = wc.fit_model(make_pipeline(encoder, LogisticRegression()), DATA)
    assert model.classifier.n_features_in_ == 2


@pytest.mark.slow
def test_spectral_steps_and_bands_leave_a_category_out():
    spectra = np.random.default_rng(0).normal(size=(len(DATA), 30))
    X = pd.DataFrame(spectra, columns=[str(1000 + 2 * index) for index in range(30)])
    data = wc.Dataset(X.assign(color=DATA.X["color"]), DATA.y)
    method = wc.Method("linear_discriminant", preprocessing=["range:1010,1050", "snv"])
    transformed = wc.fit_model(method, data).transform(data).X.to_numpy()
    assert_allclose(transformed[:, :-1].mean(axis=1), 0, atol=1e-12)
    assert_allclose(transformed[:, -1], DATA.X["color"] == "white")
    ranking = wc.rank_features(method, data, band_count=2, folds=2)
    assert ranking.index[0] == "color"
    assert set(ranking.index[1:]) == {"1010–1030", "1032–1050"}


@pytest.mark.slow
def test_a_comparison_scores_the_methods_on_the_category():
    methods = [wc.Method("linear_discriminant"), wc.Method("majority_class")]
    scores = wc.compare(DATA, methods, repeats=1).table.set_index("method")["accuracy"]
    assert scores["Linear discriminant"] > 0.9 > 0.6 > scores["Majority class"]


def test_importances_name_the_feature_and_not_its_levels():
    ranking = wc.rank_features(wc.Method("linear_discriminant"), DATA, folds=2)
    assert ranking.index[0] == "color"
    assert sorted(ranking.index) == sorted(DATA.features)


@pytest.mark.slow
def test_the_claim_test_rejects_a_level_that_its_class_lacks():
    data = make_data(400, seed=2)
    data = data.take((data.y == "a") == (data.X["color"] == "red"))
    verifier, samples = ClaimVerifier(data), SAMPLES.take(SAMPLES.y == "a")
    results = {
        color: verifier.verify(set_color(samples, color), "a")
        for color in ("red", "white", "blue", None)
    }
    assert 0.9 < results["red"]["accepted"].mean() < 0.99
    assert not results["white"]["accepted"].any()
    assert (results["white"]["deviating_feature"] == "color").all()
    assert results["blue"].equals(results[None])
    assert results[None]["accepted"].mean() > 0.9


@pytest.mark.slow
def test_the_claim_test_does_not_depend_on_row_order():
    first, second = (ClaimVerifier(data) for data in (DATA, DATA.take(slice(None, None, -1))))
    assert_allclose(first.compute_p_values(SAMPLES, "a"), second.compute_p_values(SAMPLES, "a"))


@pytest.mark.slow
@pytest.mark.parametrize("features", [DATA.features, ["color"]])
@pytest.mark.parametrize("family", ["uncertainty", "neighbors", "random_forest"])
def test_a_model_file_keeps_the_levels(tmp_path, family, features):
    model = wc.fit_model(wc.Method(family), DATA.log_scale(["x"]).select(features))
    wc.save_model(model, path := tmp_path / "model.wcm")
    loaded = wc.load_model(path)
    assert loaded.data.X.equals(model.data.X)
    assert_allclose(loaded.predict_proba(SAMPLES), model.predict_proba(SAMPLES))


@pytest.mark.slow
@pytest.mark.parametrize("features", [DATA.features, ["color", "shape"]])
def test_the_batch_check_finds_a_changed_frequency_but_not_a_changed_class_mix(features):
    data = DATA.select(features)
    assert not wc.check_batch(data, SAMPLES.take(SAMPLES.y == "a")).has_failed
    flat = pd.Categorical(["Flat"] * len(SAMPLES))
    check = wc.check_batch(data, replace(SAMPLES, X=SAMPLES.X.assign(shape=flat)))
    # The samples get the table's 25% of gaps, and 2/3 of its other rows have another level.
    assert check.unexplained == pytest.approx(0.75 * 2 / 3, abs=0.1)
    assert check.shifts.index[0] == "shape = flat"


@pytest.mark.slow
def test_class_fractions_and_selection_use_a_category():
    samples = SAMPLES.take((SAMPLES.y == "a") | (np.arange(len(SAMPLES)) % 4 == 0))
    model = wc.fit_model(wc.Method("uncertainty"), DATA)
    fractions = wc.estimate_class_fractions(model, samples)
    assert fractions.loc["a", "low"] < np.mean(samples.y == "a") < fractions.loc["a", "high"]
    assert fractions.loc["a", "low"] > 0.6
    record = wc.select_class(wc.classify_samples(model, samples), "a", purity=0.95)
    low, high = record.selection.purity_interval
    purity = np.mean(samples.y[record.results["selected"]] == "a")
    assert np.mean(samples.y == "a") < low <= purity <= high


@pytest.mark.slow
@pytest.mark.parametrize("use_missingness", [False, True])
def test_other_gaps_are_reported_if_the_model_uses_them(use_missingness):
    def remove_values(data, fraction):
        is_removed = np.random.default_rng(2).random(len(data)) < fraction
        return replace(data, X=data.X.assign(z=data.X["z"].mask(is_removed)))

    method = wc.Method("uncertainty", use_missingness=use_missingness)
    model = wc.fit_model(method, remove_values(DATA, 0.5))
    for fraction, phrase in (0, "less often"), (0.5, None), (1, "more often"):
        report = wc.assess_representativeness(model, remove_values(SAMPLES, fraction))
        advice = [warning for warning in report.warnings if "use_missingness" in warning]
        assert len(advice) == bool(use_missingness and phrase)
        assert all(phrase in warning and "“z”" in warning for warning in advice)


def test_a_table_of_categories_alone_has_no_claim_test_suspects_or_preprocessing():
    data = DATA.select(["color", "shape"])
    assert wc.find_suspects(data).empty
    with pytest.raises(wc.InputError, match="needs a numeric feature"):
        ClaimVerifier(data)
    with pytest.raises(wc.InputError, match="needs numeric features"):
        wc.fit_model(wc.Method("neighbors", preprocessing="snv"), data)
