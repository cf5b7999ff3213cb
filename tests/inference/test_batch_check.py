"""The batch check and the estimates that rest on it, against simulated batches."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import wineclass as wc
from wineclass.inference.batch_check import measure_excess
from wineclass.inference.selection import find_selection

CENTERS = {"a": [0, 0], "b": [4, 0], "c": [0, 4], "foreign": [9, -2], "near_b": [5.3, -1.3]}


def make_batch(seed, error=0.0, offset=(0, 0, 0), **counts):
    """Return unit Gaussian classes in "x" and "y", and a feature "noise" that they all share."""
    labels = np.repeat(list(counts), list(counts.values()))
    X = np.random.default_rng(seed).normal(offset, np.hypot(1, error), (len(labels), 3))
    X[:, :2] += [CENTERS[label] for label in labels]
    errors = np.full(X.shape, error) if error else None
    return wc.Dataset(pd.DataFrame(X, columns=["x", "y", "noise"]), labels, errors)


TRAINING = make_batch(0, a=150, b=150, c=150)


@pytest.fixture(scope="module")
def model():
    return wc.fit_model(wc.Method("uncertainty"), TRAINING)


def covers(fractions, batch):
    expected = batch.y.value_counts(normalize=True).reindex(list("abc"), fill_value=0)
    return expected.between(*fractions.loc[list("abc"), ["low", "high"]].to_numpy().T).all()


def test_measure_excess_has_few_false_alarms_and_estimates_a_contamination():
    rng, class_indices = np.random.default_rng(0), np.repeat([0, 1], [200, 50])

    def measure(contamination):
        means = rng.choice([0, 2, 9], 300, p=np.r_[[0.5 - contamination / 2] * 2, contamination])
        scores = rng.normal(2 * class_indices)
        return measure_excess(scores, class_indices, np.array([0.5, 0.5]), rng.normal(means))

    assert np.mean([measure(0) > 0 for _ in range(300)]) < 0.02
    assert_allclose(np.mean([measure(0.3) for _ in range(20)]), 0.3, atol=0.02)
    assert measure(1) == 1


def remove_values(batch):
    return replace(batch, X=batch.X.assign(x=batch.X["x"].mask(batch.X.index % 3 > 0)))


def repeat_scans(batch):
    scans = batch.take(np.repeat(np.arange(len(batch)), 5))
    return wc.Dataset(scans.X + np.random.default_rng(0).normal(0, 0.01, scans.X.shape))


@pytest.mark.slow
@pytest.mark.parametrize(
    "batch",
    [
        make_batch(1, a=300, b=10),
        make_batch(2, error=2, a=100, b=200),
        wc.with_errors(make_batch(3, a=100, b=200), 2),  # assumed, and larger than the true error
        remove_values(make_batch(4, a=100, b=100, c=100)),
        repeat_scans(make_batch(5, a=30, b=30)),
        wc.Dataset(repeat_scans(make_batch(6, a=30, b=30)).X.reset_index(drop=True)),
    ],
    ids=["mix", "errors", "assumed errors", "gaps", "replicates", "replicates without ids"],
)
def test_check_batch_allows_for_expected_differences(batch):
    assert str(wc.check_batch(TRAINING, batch)) == "This batch resembles the training table."


@pytest.mark.slow
def test_check_batch_needs_only_one_class_and_names_what_moved():
    training, batch = make_batch(0, a=60), make_batch(1, offset=(0, -8, 0), a=30)
    check = wc.check_batch(training, batch)
    assert (check.unexplained, check.shifts.index.tolist()) == (1, ["y"])
    expected = (batch.X.mean() - training.X.mean()) / training.X.std(ddof=0)
    assert_allclose(check.shifts, expected["y"])
    assert "adulterated, or the instrument or harvest" in check.describe(verifying=True)
    assert "measure 20 samples" in str(check)


@pytest.mark.slow
def test_check_batch_ignores_what_preprocessing_removes():
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(120, 6)), columns=map(str, range(900, 906))
    )
    training, batch = wc.Dataset(X[:60], ["oil"] * 60), wc.Dataset(X[60:] + 5)
    assert wc.check_batch(training, batch).has_failed
    assert not wc.check_batch(training, batch, ["snv"]).has_failed


@pytest.mark.slow
def test_check_batch_fails_on_values_whose_square_overflows():
    batch = wc.Dataset(make_batch(1, a=20).X.assign(x=1e300))
    assert wc.check_batch(make_batch(0, a=40), batch).unexplained == 1


def test_check_batch_does_not_judge_single_rows():
    check = wc.check_batch(TRAINING, make_batch(1, foreign=4))
    assert (check.unexplained, "too few samples" in str(check)) == (0, True)


@pytest.mark.slow
def test_intervals_widen_only_if_the_drift_affects_the_classes():
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    widths = {}
    for name, offset in {"none": (0, 0, 0), "noise": (0, 0, 3), "x": (2, -4, 0)}.items():
        batch = make_batch(1, offset=offset, a=200, b=50, c=50)
        report, fractions = (
            function(model, batch)
            for function in (wc.assess_representativeness, wc.estimate_class_fractions)
        )
        low, high = report.accuracy_interval
        assert low <= np.mean(model.predict(batch) == batch.labels) <= high
        assert (report.unexplained > 0.4) == (name != "none")
        assert covers(fractions, batch)
        widths[name] = np.mean(fractions["high"] - fractions["low"])
    assert widths["noise"] < 1.1 * widths["none"]
    assert widths["x"] > 3 * widths["none"]


@pytest.mark.slow
def test_controls_make_a_drifted_batch_precise_again():
    model = wc.fit_model(wc.Method("neighbors"), TRAINING)
    batch = make_batch(1, offset=(2, -8, 0), a=200, b=50, c=50)
    before, is_covered, widths = wc.estimate_class_fractions(model, batch), [], []
    for seed in range(2, 7):
        updated = model.with_controls(make_batch(seed, offset=(2, -8, 0), a=10, b=10, c=10))
        after = wc.estimate_class_fractions(updated, batch)
        is_covered.append(covers(after, batch))
        widths.append(np.mean(after["high"] - after["low"]))
    assert np.median(widths) < 0.6 * np.mean(before["high"] - before["low"])
    assert sum(is_covered) >= 4
    check = wc.assess_representativeness(updated, batch).check
    assert (check.unexplained, check.drift > 0.8) == (0, True)
    assert "resembles the 30 controls" in str(check)


@pytest.mark.slow
def test_controls_reveal_a_drift_that_the_values_hide(model):
    """In this batch, the classes "a" and "b" have exchanged their values."""

    def exchange(rows):
        return replace(rows, y=rows.y.replace({"a": "b", "b": "a"}))

    batch = exchange(make_batch(1, a=200, b=50))
    updated = model.with_controls(exchange(make_batch(2, a=10, b=10)))
    assert covers(wc.estimate_class_fractions(updated, batch), batch)
    clear_rates = [np.mean(m.assess(batch)["verdict"] == "clear") for m in (model, updated)]
    assert clear_rates[0] > 0.7
    assert clear_rates[1] < 0.05


@pytest.mark.slow
def test_outliers_are_unknown_and_never_selected(model):
    batch = make_batch(1, a=150, b=100, c=50, foreign=100)
    fractions = wc.estimate_class_fractions(model, batch)
    assert fractions.index.tolist() == ["a", "b", "c", "unknown"]
    assert_allclose(fractions["fraction"], [0.375, 0.25, 0.125, 0.25], atol=0.05)
    selection = wc.select_by_purity(model, batch, "b")
    assert not selection.mask[model.assess(batch)["verdict"] == "none"].any()
    assert np.mean(batch.labels[selection.mask] == "b") > 0.85


@pytest.mark.slow
def test_purity_interval_allows_for_foreign_samples_in_one_selection():
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    batch = make_batch(1, a=300, b=60, foreign=60)
    with pytest.raises(wc.InputError, match="cannot be reached"):
        wc.select_by_purity(model, batch, "b", 0.9)
    selection = wc.select_by_purity(model, batch, "b", 0.4)
    purity = np.mean(batch.labels[selection.mask] == "b")
    assert selection.purity_interval[0] < purity < 0.55
    assert_allclose(selection.purity, purity, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 4))
def test_selection_allows_for_foreign_samples_that_are_not_outliers(model, seed):
    batch = make_batch(seed, a=300, b=200, c=300, near_b=200)
    mix = wc.estimate_class_mix(model, batch)
    assert mix.samples.is_outlier[batch.labels == "near_b"].mean() < 0.5
    selection = find_selection(mix, "b", threshold=0.5)
    purity = np.mean(batch.labels[selection.mask] == "b")
    assert selection.purity_interval[0] < purity < 0.7
    assert selection.purity < 0.85
    unaffected = wc.select_by_purity(model, batch, "c", 0.9)
    assert np.mean(batch.labels[unaffected.mask] == "c") > 0.87


@pytest.mark.slow
def test_purity_interval_allows_for_a_foreign_class_that_passes_the_check():
    """The 15 foreign samples are 5% of the batch, and 40% of the selection.

    They overlap the class "b", so in some batches too few of them are atypical to be noticed.
    """
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    is_covered, lower_ends = [], []
    for seed in range(1, 11):
        batch = make_batch(seed, a=125, b=22, c=125, near_b=15)
        mix = wc.estimate_class_mix(model, batch)
        if not mix.drift.check.has_failed:
            selection = find_selection(mix, "b", threshold=0.5)
            purity = np.mean(batch.labels[selection.mask] == "b")
            is_covered.append(selection.purity_interval[0] <= purity)
            lower_ends.append(find_selection(mix, "c", threshold=0.5).purity_interval[0])
    assert len(is_covered) >= 5
    assert np.mean(is_covered) > 0.7
    assert np.median(lower_ends) > 0.85  # the other selections stay narrow


@pytest.mark.slow
def test_completeness_falls_if_drifted_members_miss_the_threshold():
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    members, others = make_batch(1, b=150), make_batch(2, a=150)
    members = members.X.assign(x=2.6 + (members.X["x"] - 4) / 4)  # all close to the boundary
    batch = wc.Dataset(pd.concat([members, others.X], ignore_index=True))
    selection = find_selection(wc.estimate_class_mix(model, batch), "b", threshold=0.99)
    completeness = selection.mask[:150].mean()
    assert selection.completeness_interval[0] <= completeness < 0.2
    assert_allclose(selection.completeness, completeness, atol=0.05)


@pytest.mark.slow
def test_drift_in_an_irrelevant_feature_does_not_prevent_a_selection():
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    batch = make_batch(1, offset=(0, 0, 3), a=200, b=100, c=100)
    selection = wc.select_by_purity(model, batch, "b", 0.9)
    assert selection.mix.drift.check.has_failed
    assert np.mean(batch.labels[selection.mask] == "b") > 0.85
    assert selection.completeness > 0.8


@pytest.mark.slow
def test_fractions_allow_for_a_foreign_class_that_differs_in_an_irrelevant_feature():
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    batch = make_batch(1, a=200, b=200, c=200)
    offsets = np.repeat([0, 8, 0], [200, 150, 250])  # 150 of the 200 "b" become a foreign class
    batch = wc.Dataset(batch.X.assign(noise=batch.X["noise"] + offsets))
    assert wc.estimate_class_fractions(model, batch).loc["b", "low"] < 0.2


@pytest.mark.slow
def test_controls_correct_a_drift_that_resembles_a_change_of_the_class_mix():
    """Both overlapping classes move towards "b", so the batch check can hardly see the drift."""
    model = wc.fit_model(wc.Method("linear_discriminant"), make_batch(0, error=3, a=150, b=150))
    errors, is_covered = [], []
    for seed in range(1, 11):
        batch = make_batch(seed, error=3, offset=(1.5, 0, 0), a=150, b=150)
        controls = make_batch(100 + seed, error=3, offset=(1.5, 0, 0), a=10, b=10)
        estimate = wc.estimate_class_fractions(model.with_controls(controls), batch).loc["b"]
        errors.append(estimate["fraction"] - 0.5)
        is_covered.append(estimate["low"] < 0.5 < estimate["high"])
    assert abs(np.mean(errors)) < 0.15  # the drift alone adds 1.5 / 4
    assert sum(is_covered) >= 8


@pytest.mark.slow
def test_accuracy_interval_allows_for_a_foreign_class_that_the_check_sees_in_part(model):
    for seed in range(1, 6):
        batch = make_batch(seed, a=300, b=200, c=300, near_b=200)
        report = wc.assess_representativeness(model, batch)
        assert 0 < report.unexplained < 0.2
        low, high = report.accuracy_interval
        assert low < np.mean(model.predict(batch) == batch.labels) < high < low + 0.5


@pytest.mark.slow
def test_accuracy_interval_follows_the_controls_if_all_classes_scatter_more():
    """The training rows alone would promise 96%, and the batch's accuracy is about 70%."""
    model = wc.fit_model(wc.Method("linear_discriminant"), TRAINING)
    is_covered = []
    for seed in range(1, 21):
        batch = replace(make_batch(seed, error=2, a=100, b=100, c=100), errors=None)
        controls = replace(make_batch(100 + seed, error=2, a=7, b=7, c=7), errors=None)
        updated = model.with_controls(controls)
        low, high = wc.assess_representativeness(updated, batch).accuracy_interval
        is_covered.append(low < np.mean(updated.predict(batch) == batch.labels) < high)
    assert np.mean(is_covered) >= 0.85


@pytest.mark.slow
def test_no_interval_has_zero_width_on_the_boundary():
    model = wc.fit_model(wc.Method("linear_discriminant"), make_batch(0, error=3, a=60, b=60))
    rows = make_batch(1, error=3, b=600)
    mix = wc.estimate_class_mix(model, rows.take(rows.X["x"].to_numpy() > 2))
    assert mix.fractions.loc["b", "fraction"] == 1
    assert (mix.fractions["high"] - mix.fractions["low"] > 0.05).all()
    assert mix.priors["a"] > 0.01


@pytest.mark.slow
def test_completeness_interval_includes_the_sampling_error_of_the_outlier_rate(model):
    mix = wc.estimate_class_mix(model, make_batch(1, a=200))
    expected = binomtest(np.sum(~mix.samples.is_outlier), 200).proportion_ci(method="wilson")
    assert_allclose(
        find_selection(mix, "a", threshold=0).completeness_interval, expected, atol=0.01
    )


@pytest.mark.slow
def test_fractions_count_specimens_and_ignore_priors(model):
    batch = make_batch(1, a=80, b=20)
    scans = batch.take(np.r_[np.arange(80), np.repeat(np.arange(80, 100), 6)])
    expected = wc.estimate_class_fractions(model, batch)["fraction"]
    assert_allclose(expected, [0.8, 0.2, 0], atol=0.04)
    assert_allclose(wc.estimate_class_fractions(model, scans)["fraction"], expected, atol=1e-6)
    biased = model.with_priors({"a": 0, "b": 1, "c": 1})
    assert_allclose(wc.estimate_class_fractions(biased, batch)["fraction"], expected, atol=1e-6)
    record = wc.select_class(wc.classify_samples(model, scans), "b")
    specimen_count = record.results.index[record.results["selected"]].nunique()
    assert f"{specimen_count} samples are selected, in " in record.describe_selection()


@pytest.mark.slow
def test_clear_precision_matches_a_noisy_and_unbalanced_batch(model):
    batch = make_batch(1, error=2, a=1600, b=240, c=160)
    record = wc.classify_samples(model, batch)
    is_clear = (record.results["verdict"] == "clear").to_numpy()
    precision = np.mean((record.results["predicted"] == batch.y)[is_clear])
    low, high = record.representativeness.clear_precision_interval
    # The interval is of this batch's rate, so it adds the binomial scatter of the clear verdicts.
    binomial_width = 2 * 1.96 * np.sqrt(precision * (1 - precision) / is_clear.sum())
    assert low < precision < high < low + np.hypot(0.2, binomial_width)
    assert_allclose(record.representativeness.clear_precision, precision, atol=0.05)


@pytest.mark.slow
def test_row_results_do_not_depend_on_the_batch(model):
    batch = make_batch(1, offset=(2, 0, 0), a=30)
    whole, single = (wc.classify_samples(model, rows).results for rows in (batch, batch.take([7])))
    pd.testing.assert_frame_equal(single, whole.iloc[[7]])


@pytest.mark.slow
def test_unreachable_purity_still_writes_the_classifications(model, tmp_path):
    content = make_batch(1, a=50).X.to_csv(index=False).encode()
    record = wc.classify_file(model, content, tmp_path / "out.csv", select="b", purity=0.99)
    output = pd.read_csv(tmp_path / "out.csv")
    assert (len(output), output["selected"].any()) == (50, False)
    assert record.describe_selection().startswith("Nothing was selected. A purity of 99.0%")
