import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy, norm

import wineclass as wc
from wineclass.uncertainty import UncertaintyClassifier

KERNELS = [(0, "round"), (0.8, "round"), (0.6, "class-shaped"), (1, "pooled")]


@pytest.mark.parametrize(("smoothing", "shape"), KERNELS)
def test_explain_evidence_equals_leave_one_out(smoothing, shape, wines):
    X, y, samples, _ = wines
    model = UncertaintyClassifier(smoothing, shape=shape).fit(X, y)
    sample, errors = samples[15], X.std(axis=0)
    sample[3] = np.nan
    result = model.explain(sample, errors)
    variants = np.vstack([sample, np.where(np.eye(13), np.nan, sample)])
    p = model.predict_proba(variants, errors)
    odds = np.log(p[:, result.predicted] / p[:, result.runner_up])
    np.testing.assert_allclose(result.evidence, odds[0] - odds[1:], atol=1e-8)
    np.testing.assert_allclose(result.probabilities, p[0])
    assert result.members["label"].tolist() == y[result.members["row"]].tolist()


def test_explain_member_shares(wines):
    X, y, samples, _ = wines
    shares = softmax(norm.logpdf(samples[0], X, X.std(axis=0)).sum(axis=1))
    result = UncertaintyClassifier(0).fit(X, y).explain(samples[0], X.std(axis=0)).members
    assert result["row"].tolist() == np.argsort(-shares)[:5].tolist()
    np.testing.assert_allclose(result["share"], shares[result["row"]])


@pytest.mark.parametrize("shape", ["round", "class-shaped"])
@pytest.mark.slow
def test_explain_gain_of_missing_value(shape):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 3)) + y[:, None] * [2, 0, 1]
    model = UncertaintyClassifier(0.6, shape=shape).fit(X, y)
    result = model.explain([np.nan, np.nan, 0.5])
    after = model.predict_proba(np.column_stack([X[:, 0], np.tile([np.nan, 0.5], (2000, 1))]))
    expected = entropy(result.probabilities, base=2) - entropy(after, base=2, axis=1).mean()
    np.testing.assert_allclose(result.gains, [expected, 0, 0], atol=0.07)
    assert result.remeasure == 0
    assert model.explain(X[0]).remeasure is None


def test_explain_names_suspect_value():
    wine = wc.load_wine()
    model = UncertaintyClassifier().fit(wine.X.iloc[1:], wine.y.iloc[1:])
    sample = wine.X.iloc[0].to_dict()
    assert model.explain(sample).slip is None
    assert model.explain({name: 3 * value for name, value in sample.items()}).slip is None
    for name in wine.features:
        result = model.explain({**sample, "Hue": None, name: 10 * sample[name]})
        assert (result.verdict, result.slip) == ("none", name)


@pytest.mark.parametrize("smoothing", [0.3, 2])
@pytest.mark.parametrize("error", [0.1, 1.0])
@pytest.mark.parametrize("row_count", [60, 600])
def test_explain_gain_equals_integral(smoothing, error, row_count):
    rng, y = np.random.default_rng(0), np.arange(row_count) % 2
    x = rng.normal(size=row_count) + 2 * y
    variance = (x[y == 0].var() + x[y == 1].var()) / 2
    width = smoothing**2 * variance
    # The true value given each center, then a new measurement with a tenth of the error.
    weights = softmax(norm.logpdf(1.0, x, np.sqrt(width + error**2)))
    gain = width / (width + error**2)
    spread = np.sqrt(gain * error**2 + min(error**2, variance) / 100)
    grid = 1 + error * np.linspace(-8, 8, 801)
    joint = (weights * norm.pdf(grid[:, None], x + gain * (1 - x), spread)) @ np.eye(2)[y]
    expected = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint.ravel())

    model = UncertaintyClassifier(smoothing, shape="round").fit(x[:, None], y)
    assert model.explain([1.0], error).gains[0] == pytest.approx(expected / np.log(2), rel=0.05)
    assert model.explain([1.0], 1e-9).gains[0] == 0


@pytest.mark.parametrize("error", [0.3, 1.0])
@pytest.mark.parametrize("training_error", [0.0, 0.1])
def test_explain_gain_matches_generating_model(error, training_error):
    y, quantiles = np.arange(400) % 2, norm.ppf((np.arange(200) + 0.5) / 200)
    X = (quantiles.repeat(2) + 2 * y)[:, None]
    model = UncertaintyClassifier(1, shape="pooled").fit(X, y, errors=training_error * y[:, None])
    # Measured midway between N(0, 1) and N(2, 1), the classes are equally probable.
    gain = 1 / (1 + error**2)
    grid, means = np.linspace(-5, 7, 1201), gain + np.array([0, 2]) * (1 - gain)
    joint = norm.pdf(grid[:, None], means, error * np.sqrt(gain + 0.01))
    expected = 1 + entropy(joint.sum(axis=1), base=2) - entropy(joint.ravel(), base=2)
    assert model.explain([1.0], error).gains[0] == pytest.approx(expected, rel=0.05)


@pytest.mark.slow
def test_explain_ensemble_matches_assess(ensemble):
    sample, errors = np.array([0.35, 0.45, np.nan, 0.1]), 0.1
    result = ensemble.explain(sample, errors)
    p = ensemble.predict_proba(np.vstack([sample, np.where(np.eye(4), np.nan, sample)]), errors)
    odds = np.log(p[:, result.predicted] / p[:, result.runner_up])
    np.testing.assert_allclose(result.probabilities, p[0])
    np.testing.assert_allclose(result.evidence, odds[0] - odds[1:], atol=1e-8)
    row = ensemble.assess([sample], errors).iloc[0]
    assert result.verdict == row["verdict"]
    assert "|".join(map(str, result.plausible)) == row["plausible"]
