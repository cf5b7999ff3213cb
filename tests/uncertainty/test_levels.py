"""Categorical features and missingness as evidence, against formulas written as plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from scipy.stats.contingency import expected_freq

from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.measurement.levels import LevelFrequencies


def make_table(row_count, seed):
    """The color is red in 80% of class 1 and in 20% of class 0. The site is uninformative."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    columns = {
        "color": pd.Categorical(np.where(rng.random(row_count) < 0.2 + 0.6 * y, "red", "white")),
        "mass": rng.normal(y, 1),
        "site": pd.Categorical(rng.choice(["east", "north", "west"], row_count)),
    }
    return pd.DataFrame(columns), y


@pytest.fixture(scope="module")
def mixture():
    return UncertaintyClassifier(ensemble=False).fit(*make_table(600, 0))


def test_level_frequencies_match_contingency_tables():
    rng, level_columns = np.random.default_rng(0), np.array([0, 0, 1, 1, 1, 1])
    classes = rng.integers(3, size=200)
    levels = np.column_stack([rng.choice([-1, 0, 1], 200), rng.choice([-1, 2, 3, 4], 200)])
    frequencies = LevelFrequencies.from_rows(levels, level_columns, classes, np.ones(200))
    for column in levels.T:
        counts = pd.crosstab(column[column >= 0], classes[column >= 0])
        expected = np.log((counts + 1) / (expected_freq(counts) + 1))
        np.testing.assert_allclose(frequencies.log_ratios[counts.index], expected)
    np.testing.assert_allclose(frequencies.log_ratios[5], 0, atol=1e-12)  # it never occurs

    uniforms = np.tile((np.arange(1000)[:, None] + 0.5) / 1000, 2)
    drawn = frequencies.draw_unknown(np.full((1000, 2), -1), np.full(1000, 2), uniforms)
    fractions = np.bincount(drawn.ravel(), minlength=6) / 1000
    np.testing.assert_allclose(fractions, frequencies.probabilities[:, 2], atol=0.001)


def test_predict_proba_approaches_bayes_rule(mixture):
    X, _ = make_table(300, 1)
    odds = np.where(X["color"] == "red", 4, 1 / 4) * norm.pdf(X["mass"], 1) / norm.pdf(X["mass"])
    assert np.abs(mixture.predict_proba(X)[:, 1] - odds / (1 + odds)).mean() < 0.04
    assert mixture.feature_ranking_.tolist() == [1]


def test_predict_proba_unseen_level_equals_missing(mixture):
    samples = pd.DataFrame({"color": ["rosé", None, " RED", "red"], "mass": np.nan, "site": None})
    unseen, missing, respelled, red = mixture.predict_proba(samples)
    np.testing.assert_allclose([unseen, missing], [mixture.priors_] * 2)
    np.testing.assert_array_equal(respelled, red)
    assert red[1] == pytest.approx(0.8, abs=0.05)


def test_predict_proba_ignores_errors_of_categories(mixture):
    X, _ = make_table(20, 1)
    expected = mixture.predict_proba(X, errors={"mass": 0.5})
    np.testing.assert_array_equal(mixture.predict_proba(X, errors=0.5), expected)


@pytest.mark.slow
def test_fit_discounts_repeated_columns():
    X, y = make_table(600, 0)
    X = X.assign(**{f"copy {index}": X["color"] for index in range(7)})
    model = UncertaintyClassifier(ensemble=False).fit(X, y)
    sample = X[X["color"] == "red"].iloc[:1].assign(mass=np.nan)
    restored = UncertaintyClassifier(ensemble=False).fit(X, y, state=model.export_state())
    assert model.predict_proba(sample)[0, 1] == pytest.approx(0.8, abs=0.05)
    np.testing.assert_array_equal(restored.predict_proba(sample), model.predict_proba(sample))


def test_explain_categories(mixture):
    explanation = mixture.explain({"color": "red", "mass": 0.5, "site": "east"})
    assert explanation.evidence["color"] == pytest.approx(np.log(4), abs=0.3)
    assert abs(explanation.evidence["site"]) < 0.2
    explanation = mixture.explain({"color": None, "mass": 0.5, "site": None})
    channel_capacity = 1 + 0.8 * np.log2(0.8) + 0.2 * np.log2(0.2)
    assert explanation.remeasure == "color"
    assert explanation.gains["color"] == pytest.approx(channel_capacity, abs=0.06)
    assert mixture.explain({"color": "red", "mass": 40, "site": "east"}).slip == "mass"


def test_plain_formula_with_categories():
    X, y = make_table(300, 0)
    model = UncertaintyClassifier(smoothing=0).fit(X[["color", "mass"]], y)
    counts = pd.crosstab(X["color"], y)
    ratios = ((counts + 1) / (expected_freq(counts) + 1)).loc["red"]
    sums = np.array([ratios[k] * norm.pdf(0.3, X["mass"][y == k], 0.4).sum() for k in range(2)])
    actual = model.predict_proba(pd.DataFrame({"color": ["red"], "mass": 0.3}), {"mass": 0.4})
    np.testing.assert_allclose(actual[0], sums / sums.sum())


@pytest.mark.slow
def test_fit_only_categories_with_interaction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["no", "yes"], (400, 2)), columns=["a", "b"]).astype("category")
    y = (X["a"] == X["b"]).to_numpy() ^ (rng.random(400) < 0.1)
    model = UncertaintyClassifier().fit(X, y)
    samples = pd.DataFrame({"a": ["no", "no", "no"], "b": ["no", "yes", None]})
    results = model.assess(samples)
    np.testing.assert_allclose(results["p_True"], [0.9, 0.1, 0.5], atol=0.1)
    assert (results["verdict"] != "none").all()


@pytest.mark.slow
def test_fit_order_invariance_and_batch_independence():
    X, y = make_table(300, 0)
    y = y ^ (X["site"] == "east").to_numpy()
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model = UncertaintyClassifier().fit(X, y)
    reversed_model = UncertaintyClassifier().fit(X.iloc[::-1, ::-1], y[::-1])
    assert len(model.expert_weights_) > 1
    singly = [reversed_model.predict_proba(X.iloc[[row], ::-1])[0] for row in range(30)]
    np.testing.assert_allclose(model.predict_proba(X[:30]), singly, atol=1e-5)


@pytest.mark.parametrize("feature", ["mass", "site"])
@pytest.mark.parametrize("ensemble", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_missingness_counts_only_on_request(feature, ensemble):
    rng = np.random.default_rng(1)
    X, _ = make_table(900, 0)
    y = rng.integers(2, size=900)  # unrelated to the values
    X[feature] = X[feature].mask(rng.random(900) < 0.1 + 0.8 * y)
    is_missing, effects = X[feature][450:].isna(), {}
    for use_missingness in (False, True):
        model = UncertaintyClassifier(ensemble=ensemble, use_missingness=use_missingness)
        probabilities = model.fit(X[:450], y[:450]).predict_proba(X[450:])[:, 1]
        effects[use_missingness] = (
            probabilities[is_missing].mean() - probabilities[~is_missing].mean()
        )
    assert effects == pytest.approx({False: 0, True: 0.8}, abs=0.1)
    unseen = pd.DataFrame({"color": ["red"], "mass": 0.0, "site": "south"})
    assert model.explain(unseen).evidence["site"] == 0
