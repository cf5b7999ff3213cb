"""Error rates of the verdicts and of the plausible classes, in every class."""

from copy import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import StratifiedKFold

import wineclass as wc
from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.ensemble.conditions import HeldOutPredictions
from wineclass.uncertainty.verdicts.thresholds import compute_clear_thresholds


def make_classes(rng, counts, means, scales):
    y = np.arange(len(counts)).repeat(counts)
    return np.take(means, y)[:, None] + np.take(scales, y)[:, None] * rng.normal(
        size=(len(y), 4)
    ), y


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "scale"), [(4, 1), (8, 3), (0, 3)])
def test_assess_rare_class_rejection_rate(mean, scale):
    rng = np.random.default_rng(0)
    X, y = make_classes(rng, [9900, 100], [0, mean], [1, scale])
    samples, labels = make_classes(rng, [1000, 1000], [0, mean], [1, scale])
    model = UncertaintyClassifier(ensemble=False).fit(X, y)
    rates = (model.assess(samples)["verdict"] == "none").groupby(labels).mean()
    assert rates.max() < 0.1  # 5% and two standard errors of a quantile from 100 rows
    assert (model.assess(samples[:100] - 30)["verdict"] == "none").all()


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 1])
def test_assess_plausible_coverage(error):
    rng = np.random.default_rng(0)
    X, y = make_classes(rng, [800, 200, 100], [0, 1, 3], [1, 1, 1])
    samples, labels = make_classes(rng, [700] * 3, [0, 1, 3], [1, 1, 1])
    samples += error * rng.normal(size=samples.shape)
    plausible = UncertaintyClassifier(ensemble=False).fit(X, y).assess(samples, error)["plausible"]
    is_plausible = plausible.str.get_dummies("|").to_numpy()
    assert is_plausible[np.arange(len(labels)), labels].reshape(3, -1).mean(axis=1).min() > 0.93
    assert is_plausible.sum(axis=1).mean() < 2


def test_compute_clear_thresholds_overconfident_class():
    confidence = np.array([0.99, 0.98, 0.97, 0.96, 0.95, 0.94, 0.93, 0.92])
    first = np.concatenate([confidence, 1 - confidence, np.full(6, 0.5)])
    classes = np.array([0, 0, 0, 0, 1, 1, 0, 1] + [1] * 8 + [0] * 6)  # 11 of each
    logs = np.log(np.column_stack([first, 1 - first]))
    held_out = HeldOutPredictions(logs, classes, np.ones(22), np.zeros(22, int))
    thresholds = compute_clear_thresholds(held_out, np.array([0.5, 0.5]), 0.9)
    assert 0.94 < thresholds[0, 0] < 0.95  # the first wrong row may be mislabelled, the second not
    assert thresholds[0, 1] == 0.9


@pytest.mark.parametrize("mislabelled_count", [1, 3])
def test_assess_mislabelled_rows_leave_clear_reachable(mislabelled_count, wines):
    X, y, samples, labels = wines
    y = y.copy()
    y[np.flatnonzero(y == 2)[-mislabelled_count:]] = 0
    model = UncertaintyClassifier(priors={0: 98, 1: 1, 2: 1}, ensemble=False).fit(X, y)
    assert model.clear_thresholds_.max() <= (0.9 if mislabelled_count == 1 else 0.999)
    if mislabelled_count == 1:
        assert np.mean(model.assess(samples[labels == 2])["verdict"] == "clear") > 0.5


def test_assess_zero_prior_is_not_plausible(wines):
    model = UncertaintyClassifier(priors={0: 0, 1: 1, 2: 1}).fit(*wines[:2])
    assert not model.assess(wines[2], errors=wines[2])["plausible"].str.contains("0").any()
    assert 0 not in model.explain(wines[2][0]).plausible


def test_assess_empty_sample_is_ambiguous(wines):
    model = UncertaintyClassifier(priors={0: 98, 1: 1, 2: 1}).fit(*wines[:2])
    result = model.assess([np.full(13, np.nan), wines[2][0]], errors=[[0] * 13, [1e12] * 13])
    assert result["verdict"].tolist() == ["ambiguous"] * 2
    assert result["plausible"].tolist() == ["0|1|2"] * 2
    np.testing.assert_allclose(result["p_0"], 0.98)


@pytest.mark.slow
@pytest.mark.parametrize("rows_per_class", [1, 2, pytest.param(4, marks=pytest.mark.slow)])
def test_assess_tiny_classes_rejection_rate(rows_per_class):
    (X, y), rng, rates = load_wine(return_X_y=True), np.random.default_rng(0), []
    for _ in range(6):
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(y == k))[:rows_per_class] for k in range(3)]
        )
        result = UncertaintyClassifier().fit(X[rows], y[rows]).assess(np.delete(X, rows, axis=0))
        rates.append(np.mean(result["verdict"] == "none"))
    assert np.mean(rates) < 0.12


@pytest.mark.slow
def test_wrong_control_raises_the_threshold_within_reach():
    """A control that is confidently wrong withholds "clear" below 99.9%, in `explain` too."""
    wine = wc.load_wine()
    controls = replace(wine.take([0]), y=[3])
    model = wc.fit_model(wc.Method("uncertainty", ensemble=False), wine.take(slice(1, None)))
    model = model.with_controls(controls)
    results = model.assess(wine).query("verdict != 'none'")
    confidences = results.filter(like="p_").max(axis=1)
    assert set(results["verdict"][confidences >= 0.999]) == {"clear"}
    withheld = results.index[(results["verdict"] == "ambiguous") & (confidences > 0.99)]
    assert model.explain(wine.X.loc[withheld[0]]).verdict == "ambiguous"


@pytest.mark.slow
def test_assess_rejection_rate_of_noisy_long_tailed_samples():
    X, y = load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(0)
    errors = X.std(axis=0) * 0.1 * 20 ** rng.random(X.shape)
    samples, is_rejected = rng.normal(X, errors), np.empty(len(X), bool)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        model = UncertaintyClassifier(ensemble=False).fit(X[train], y[train])
        is_rejected[test] = model.assess(samples[test], errors[test])["verdict"] == "none"
    assert 0.01 < is_rejected.mean() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("error", [0.1, 0.3, 1.0, 4.0])
def test_assess_rejection_rate_of_a_noisy_diffuse_class_beside_a_tight_one(error):
    rng = np.random.default_rng(0)

    def draw_rows(count):
        y = np.arange(count) % 3 == 0
        return np.where(y, 1, 0.1)[:, None] * rng.normal(size=(count, 20)), y

    model = UncertaintyClassifier(ensemble=False).fit(*draw_rows(300))
    X, y = draw_rows(1500)
    verdicts = model.assess(rng.normal(X, error), np.full(X.shape, error))["verdict"]
    assert (verdicts == "none").groupby(y).mean().max() < 0.07


@pytest.mark.slow
def test_assess_rejects_outliers_if_few_groups_span_all_classes():
    """Eight sites each supply all eight classes, so every class has eight specimens."""
    rng = np.random.default_rng(0)
    X, y = make_classes(rng, [32] * 8, 3 * np.arange(8), [1] * 8)
    model = UncertaintyClassifier(ensemble=False).fit(X, y, groups=np.arange(len(y)) % 8)
    genuine, _ = make_classes(rng, [100] * 8, 3 * np.arange(8), [1] * 8)
    assert np.mean(model.assess(genuine)["verdict"] == "none") < 0.07
    outliers = genuine + np.array([3, -3, 3, -3])  # 6 SD from the line of the class means
    assert np.mean(model.assess(outliers)["verdict"] == "none") > 0.9
