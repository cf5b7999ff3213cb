"""Class fractions, selections and expected accuracy, against Gaussian classes of known mix."""

import pickle
from copy import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.svm import LinearSVC

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.evaluation.class_scores import predict_held_out
from wineclass.inference import label_shift, subsample
from wineclass.inference.degradation import degrade_rows
from wineclass.inference.fractions import estimate_class_mix
from wineclass.inference.label_shift import ClassMix, Drift, Holdout, Predictions
from wineclass.inference.model_file import encode_model
from wineclass.inference.precision import estimate_precision
from wineclass.inference.representativeness import assess_representativeness
from wineclass.inference.selection import compute_purity_curve, find_selection
from wineclass.inference.subsample import draw_subsample

SEPARATION = 2.0


def make_catalogue(size, quasar_fraction, error=0.0, seed=0):
    rng = np.random.default_rng(seed)
    is_quasar = np.arange(size) < size * quasar_fraction
    X = pd.DataFrame(rng.normal(0, np.hypot(1, error), (size, 2)), columns=["a", "b"])
    X["a"] += SEPARATION * is_quasar
    errors = np.full(X.shape, error) if error else None
    return wc.Dataset(X, np.where(is_quasar, "QSO", "star"), errors)


@pytest.fixture(scope="module")
def model():
    return wc.fit_model(wc.Method("linear_discriminant"), make_catalogue(3000, 0.5, seed=1))


@pytest.fixture(scope="module")
def samples():
    return make_catalogue(6000, 0.1)


@pytest.fixture(scope="module")
def mix(model, samples):
    return estimate_class_mix(model, samples)


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 1.5])
def test_estimate_class_fractions_removes_counting_bias(model, error):
    samples = make_catalogue(6000, 0.1, error)
    result = wc.estimate_class_fractions(model, samples)
    assert (list(result.index), list(result)) == (["QSO", "star"], ["fraction", "low", "high"])
    fraction, low, high = result.loc["QSO"]
    assert low < 0.1 < high < low + 0.12
    assert abs(fraction - 0.1) < 0.3 * abs(np.mean(model.predict(samples) == "QSO") - 0.1)
    assert_allclose(result["fraction"].sum(), 1)


@pytest.mark.slow
def test_class_mix_intervals_cover_with_miscalibrated_probabilities(monkeypatch):
    monkeypatch.setattr(label_shift, "DRAW_COUNT", 200)
    rng = np.random.default_rng(0)

    def draw_probabilities(labels):
        logits = 2.5 * np.eye(3)[labels] + rng.normal(size=(len(labels), 3))
        return softmax(np.sinh(logits) + np.array([1, 0, -1]), axis=1)

    labels, expected = np.repeat([0, 1, 2], [300, 100, 25]), np.array([0.01, 0.69, 0.3])
    is_covered, purities = [], []
    for _ in range(400):
        no_flags = np.zeros(425, bool)
        rows = Holdout(draw_probabilities(labels), labels, np.ones(425), np.arange(425), no_flags)
        sample_labels = rng.choice(3, 500, p=expected)
        samples = Predictions(
            draw_probabilities(sample_labels), np.arange(500), np.zeros(500, bool)
        )
        mix = ClassMix(range(3), rows, samples)
        is_covered.append((mix.fractions["low"] <= expected) & (expected <= mix.fractions["high"]))
        if len(purities) < 100:
            selection = find_selection(mix, 2, 0.9)
            purity = np.mean(sample_labels[selection.mask] == 2)
            purities.append([purity, purity >= selection.purity_interval[0]])
    # The standard error is 0.011. A fraction next to 0 may be covered more often.
    rare_coverage, *coverages = np.mean(is_covered, axis=0)
    assert_allclose(coverages, 0.95, atol=0.025)
    assert rare_coverage >= 0.925
    assert (np.mean(purities, axis=0) > [0.89, 0.93]).all()


@pytest.mark.slow
def test_intervals_cover_the_rates_of_a_small_batch(monkeypatch):
    """The held-out rows fix the expected rates, so the scatter of 60 samples dominates."""
    monkeypatch.setattr(label_shift, "DRAW_COUNT", 200)
    rng = np.random.default_rng(0)

    def draw_rows(count):
        labels = rng.integers(2, size=count)
        log_odds = SEPARATION * rng.normal(SEPARATION * (labels - 0.5))
        return softmax(np.outer(log_odds, [0, 1]), axis=1), labels

    is_covered = []
    for _ in range(150):
        rows = Holdout(*draw_rows(600), np.ones(600), np.arange(600), np.zeros(600, bool))
        probabilities, labels = draw_rows(60)
        mix = ClassMix([0, 1], rows, Predictions(probabilities, np.arange(60), np.zeros(60, bool)))
        _, interval = estimate_precision(mix, lambda probabilities: probabilities > 0.5)
        selection = find_selection(mix, 1, threshold=0.5)
        rates = [
            np.mean(probabilities.argmax(axis=1) == labels),
            np.mean(labels[selection.mask] == 1),
            np.mean(selection.mask[labels == 1]),
        ]
        low, high = np.transpose(
            [interval, selection.purity_interval, selection.completeness_interval]
        )
        is_covered.append((low <= rates) & (rates <= high))
    assert_allclose(np.mean(is_covered, axis=0), 0.95, atol=0.04)  # the standard error is 0.018


@pytest.mark.slow
def test_drift_never_narrows_the_interval_of_a_fraction(mix):
    samples = mix.samples.take(np.r_[:4, 5960:6000])  # 4 quasars and 40 stars
    samples = samples._replace(specimens=np.arange(44))
    plain, drifted = (
        ClassMix(mix.classes, mix.holdout, samples, Drift(drift, drift)).fractions
        for drift in (0, 0.7)
    )
    assert (drifted["low"] <= plain["low"]).all()
    assert (drifted["high"] >= plain["high"]).all()
    assert drifted.loc["QSO", "high"] > 0.6


@pytest.mark.slow
def test_class_mix_interval_survives_controls_that_are_unusual_by_chance():
    """Nothing has drifted, but all 20 controls lie one SD toward the second class."""
    rng = np.random.default_rng(0)

    def draw_probabilities(labels, shifts=0):
        log_odds = SEPARATION * rng.normal(SEPARATION * (labels - 0.5) + shifts)
        return softmax(np.outer(log_odds, [0, 1]), axis=1)

    labels, is_control = np.arange(620) % 2, np.arange(620) < 20
    probabilities = draw_probabilities(labels, is_control)
    rows = Holdout(probabilities, labels, np.ones(620), np.arange(620), is_control)
    samples = Predictions(draw_probabilities(labels), np.arange(620), np.zeros(620, bool))
    fraction, low, high = ClassMix([0, 1], rows, samples).fractions.loc[1]
    assert low < fraction < 0.4 < 0.5 < high


@pytest.mark.slow
def test_class_mix_uninformative_model_gives_wide_intervals(samples):
    model = wc.fit_model(wc.Method("majority_class"), make_catalogue(200, 0.5))
    _, low, high = wc.estimate_class_fractions(model, samples).loc["QSO"]
    assert high - low > 0.9


@pytest.mark.slow
def test_class_mix_replicates_do_not_narrow_intervals(model):
    samples = make_catalogue(40, 0.3)
    once, repeated = (
        wc.estimate_class_fractions(model, samples.take(np.tile(np.arange(40), count)))
        for count in (1, 10)
    )
    assert_allclose(repeated, once, atol=0.02)


def test_adjust_probabilities_matches_bayes_rule(model, samples, mix):
    log_odds = np.log(0.1 / 0.9) + SEPARATION * (samples.X["a"] - SEPARATION / 2)
    adjusted = pickle.loads(pickle.dumps(mix)).adjust_probabilities(model.predict_proba(samples))
    assert np.abs(adjusted[:, 0] - 1 / (1 + np.exp(-log_odds))).mean() < 0.02


def test_draw_subsample_is_uniform_and_independent_of_chunks(model, samples, monkeypatch):
    monkeypatch.setattr(subsample, "MAX_SUBSAMPLE_ROWS", 500)
    whole = draw_subsample(model.data, samples).samples
    chunks = [samples.take(slice(start, start + 700)) for start in range(0, 7000, 700)]
    chunks[3] = wc.with_errors(chunks[3], 0.5)
    chunked = draw_subsample(model.data, iter(chunks)).samples
    pd.testing.assert_frame_equal(chunked.X, whole.X)
    assert len(whole) == 500
    assert abs(np.mean(whole.X.index) - 3000) < 300
    assert_array_equal(chunked.errors["a"].notna(), whole.X.index // 700 == 3)


def test_draw_subsample_replays_steps_with_covariances():
    raw, colors = make_catalogue(60, 0.5, error=0.1), {"sum": "a + b", "double": "2 * a"}
    raw = replace(raw, limits=np.eye(60, 2))
    training = raw.derive(colors).select(colors)
    model = wc.fit_model(wc.Method("linear_discriminant"), training)
    rows = draw_subsample(training, [raw.take(slice(25)), raw.take(slice(25, None))]).samples
    assert_allclose(rows.error_covariances, training.error_covariances)
    assert_allclose(model.predict_proba(rows), model.predict_proba(raw))


def test_estimate_class_mix_rejects_invalid_input(model, samples):
    with pytest.raises(InputError, match="no rows"):
        estimate_class_mix(model, samples.take([]))
    with pytest.raises(InputError, match="must be a Dataset"):
        estimate_class_mix(model, samples.X)
    with pytest.raises(InputError, match="no probabilities"):
        estimate_class_mix(wc.fit_model(LinearSVC(), model.data), samples)
    tiny = wc.fit_model(wc.Method("neighbors"), make_catalogue(20, 0.1))
    with pytest.raises(InputError, match="'QSO' has too few"):
        estimate_class_mix(tiny, samples)


@pytest.mark.slow
def test_held_out_predictions_are_computed_once(monkeypatch):
    model = wc.fit_model(wc.Method("neighbors"), data := make_catalogue(200, 0.5))
    fit_sizes, fit = [], wc.NearestNeighborClassifier.fit

    def count_fit(self, X, y):
        fit_sizes.append(len(X))
        return fit(self, X, y)

    monkeypatch.setattr(wc.NearestNeighborClassifier, "fit", count_fit)
    scored = wc.score_model(model)
    estimate_class_mix(scored, make_catalogue(50, 0.5, error=1, seed=1))
    loaded = wc.load_model(encode_model(scored))
    assert_array_equal(loaded.predict_held_out(), model.predict_held_out())
    assert_allclose(predict_held_out(scored), model.predict_held_out(), atol=1e-12)
    assert fit_sizes == [160] * 5 + [200]  # loading fits the whole table, and no fold
    expected = wc.compare(data, [model.method], repeats=1).table.iloc[0]
    for name in "accuracy", "accuracy_low", "balanced_accuracy_high":
        assert scored.scores[name] == expected[name] < 0.95


def degrade_with_random_donors(data, samples):
    rng = np.random.default_rng(0)
    donors = rng.choice(len(samples), len(data))
    return degrade_rows(data, np.ones(len(data)), samples, donors, rng)


def test_degrade_rows_matches_errors_and_missing_values():
    rng = np.random.default_rng(2)
    data, samples = (
        replace(rows, X=rows.X.mask(rng.random(rows.X.shape) < rate))
        for rows, rate in [(make_catalogue(4000, 0, 0.6), 0.2), (make_catalogue(4000, 0, 1), 0.5)]
    )
    degraded = degrade_with_random_donors(data, samples)
    assert_allclose(degraded.X.isna().mean(), 0.5, atol=0.03)
    assert_allclose(degraded.errors.where(degraded.X.notna()).mean(), 1, atol=0.01)
    assert_allclose((degraded.X - data.X).std(), 0.8, atol=0.04)


def test_degrade_rows_keeps_correlations():
    colors = {"sum": "a + b", "difference": "-a"}
    data = make_catalogue(4000, 0).derive(colors).select(colors)
    degraded = degrade_with_random_donors(data, data.replay(make_catalogue(100, 0, 1)))
    assert_allclose(degraded.error_covariances[0], [[2, -1], [-1, 1]])
    assert_allclose((degraded.X - data.X).cov(), [[2, -1], [-1, 1]], atol=0.12)


@pytest.mark.parametrize("scale", [0.5, 1])
def test_degrade_rows_changes_nothing_unless_samples_are_noisier(scale):
    errors = np.random.default_rng(0).lognormal(size=(2, 1000, 2))
    data = replace(make_catalogue(1000, 0), errors=errors[0])
    assert degrade_with_random_donors(data, replace(data, errors=scale * errors[1])) is data


@pytest.mark.slow
def test_select_by_purity_matches_true_labels(model, samples, monkeypatch):
    monkeypatch.setattr(subsample, "MAX_SUBSAMPLE_ROWS", 4000)
    selection = wc.select_by_purity(model, samples, "QSO", purity=0.7)
    is_quasar = samples.labels == "QSO"
    low, high = selection.purity_interval
    assert low < is_quasar[selection.mask].mean() < high < low + 0.3
    assert 0.7 <= selection.purity < 0.74
    assert_allclose(selection.completeness, selection.mask[is_quasar].mean(), atol=0.06)


@pytest.mark.slow
def test_compute_purity_curve_matches_gaussian_tails(mix):
    thresholds = np.array([0.05, 0.2, 0.5])
    curve = compute_purity_curve(mix, "QSO", thresholds)
    cuts = (np.log(thresholds / (1 - thresholds)) - np.log(0.1 / 0.9)) / SEPARATION + 1
    completeness, leakage = norm.sf(cuts - SEPARATION), norm.sf(cuts)
    selected = 0.1 * completeness + 0.9 * leakage
    assert_allclose(curve["completeness"], completeness, atol=0.05)
    assert_allclose(curve["purity"], 0.1 * completeness / selected, atol=0.06)
    assert_allclose(curve["selected_fraction"], selected, atol=0.04)
    mask = find_selection(mix, "QSO", threshold=0.5).mask
    assert_allclose(mask.mean(), curve["selected_fraction"][2])


@pytest.mark.parametrize(
    ("label", "purity", "expected"),
    [
        ("QSO", 0.999, "99.9% cannot be reached.*The highest is"),
        ("galaxy", 0.9, "The classes are QSO, star"),
        ("QSO", 90, "between 0 and 1"),
        ("QSO", np.nan, "between 0 and 1"),
    ],
)
def test_find_selection_rejects_invalid_target(mix, label, purity, expected):
    with pytest.raises(InputError, match=expected):
        find_selection(mix, label, purity)


@pytest.mark.slow
def test_select_by_purity_refuses_absent_class(model):
    with pytest.raises(InputError, match="cannot be reached"):
        wc.select_by_purity(model, make_catalogue(3000, 0), "QSO")


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 1.5])
def test_assess_representativeness_accuracy_matches_gaussian_tail(model, error):
    report = assess_representativeness(model, make_catalogue(3000, 0.2, error))
    low, high = report.accuracy_interval
    assert low < norm.cdf(SEPARATION / 2 / np.hypot(1, error)) < high < low + 0.05
    assert_allclose(report.training_accuracy, norm.cdf(SEPARATION / 2), atol=0.02)
    assert report.warnings == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda b: b.mask(b.index % 10 == 0, 9), "outside the training range in “b” (10% of"),
        (lambda b: b / 2 + 1, "(moved: “b” by +1.0 SD)"),
        (
            lambda b: b.mask(b.index % 2 == 0),
            "missing more often than in the training table in “b”",
        ),
    ],
)
def test_assess_representativeness_warns(model, samples, change, expected):
    changed = wc.Dataset(samples.X.assign(b=change(samples.X["b"])))
    assert expected in assess_representativeness(model, changed).warnings[-1]


@pytest.mark.slow
def test_assess_representativeness_compares_errors():
    model = wc.fit_model(wc.Method("linear_discriminant"), make_catalogue(300, 0.5, 0.1))
    report = assess_representativeness(model, make_catalogue(300, 0.5, 0.3, seed=1))
    assert_allclose(report.features[["training_error", "sample_error"]], [[0.1, 0.3]] * 2)
    assert "“a” (3.0 times)" in str(report)
