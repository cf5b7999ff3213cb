from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import wineclass as wc
from wineclass import Dataset, Method, compare
from wineclass.evaluation import comparison
from wineclass.evaluation.comparison import compare_live, default_methods
from wineclass.inference.suspects import find_suspects

WINE = wc.load_wine()
NEAREST, DISCRIMINANT = Method("neighbors"), Method("linear_discriminant")
MAJORITY = Method("majority_class")
FAST_SETTINGS = {"random_forest": {"n_estimators": 5}, "gradient_boosting": {"max_iter": 5}}
FAST_METHODS = [
    method.replace(**FAST_SETTINGS.get(method.family, {})) for method in default_methods()
]


def get_splits(result):
    everything = np.arange(len(result.plan.data))
    return [(np.setdiff1d(everything, test), test) for test in result.plan.test_rows]


def get_scores(result):
    return result.table.drop(columns="seconds")


@pytest.mark.slow
def test_compare_default_methods_on_wine():
    result = compare(WINE, repeats=1)
    table = result.table.set_index("method")
    assert len(table) == len(default_methods())
    assert (table["problem"] == "").all()
    assert table["accuracy"].is_monotonic_decreasing
    assert table["accuracy"].drop("Majority class").min() > 0.9
    assert table.at["Majority class", "accuracy"] == pytest.approx(71 / 178)
    assert table.at["Majority class", "balanced_accuracy"] == pytest.approx(1 / 3)
    assert not table.at["Majority class", "tied_with_best"]
    assert table["log_loss"].isna().equals(table.index.to_series().str.match("Neighbors|K-means"))
    assert result.summary.startswith(table.index[0])
    assert result.settings == {"folds": 5, "repeats": 1, "seed": 0}
    assert (result.progress, result.notes) == (1, [])


@pytest.mark.slow
def test_compare_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    data = WINE.take(np.r_[:55, 60:130, 133:178]).select(["Ash", "Hue", "Magnesium"])
    data = replace(data, X=data.X.mask(rng.random(data.X.shape) < 0.2))
    result = compare(data, [DISCRIMINANT], repeats=2)
    row = result.table.iloc[0]
    peer = make_pipeline(SimpleImputer(strategy="median"), LinearDiscriminantAnalysis())
    for scoring in ["accuracy", "balanced_accuracy", "neg_log_loss"]:
        scores = abs(cross_val_score(peer, data.X, data.y, cv=get_splits(result), scoring=scoring))
        name = scoring.removeprefix("neg_")
        margin = stats.t.ppf(0.975, 9) * np.sqrt((1 / 10 + 1 / 4) * scores.var(ddof=1))
        assert row[name] == pytest.approx(scores.mean())
        if name == "log_loss":
            expected = scores.mean() - margin, scores.mean() + margin
        else:  # Korn and Graubard's interval
            p, count = scores.mean(), 170 if name == "accuracy" else 9 / (1 / 55 + 1 / 70 + 1 / 45)
            count = min(count, p * (1 - p) * (stats.norm.ppf(0.975) / margin) ** 2)
            correct, wrong = p * count, (1 - p) * count
            expected = stats.beta.ppf([0.025, 0.975], [correct, correct + 1], [wrong + 1, wrong])
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(expected)


def test_compare_fits_scaling_per_fold_and_pools_uneven_folds():
    X = WINE.X.copy()
    X.iloc[0] *= np.geomspace(1, 1000, 13)  # a row that would bend any scaling that saw it
    result = compare(replace(WINE, X=X), [NEAREST, DISCRIMINANT], repeats=1)
    table, cv = result.table.set_index("method"), get_splits(result)
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    predicted = cross_val_predict(peer, X, WINE.y, cv=cv)
    matrix = confusion_matrix(WINE.y, predicted)
    np.testing.assert_array_equal(result.confusions[NEAREST.name], matrix)
    expected = balanced_accuracy_score(WINE.y, predicted)
    assert table.at[NEAREST.name, "balanced_accuracy"] == pytest.approx(expected)
    p = cross_val_predict(LinearDiscriminantAnalysis(), X, WINE.y, cv=cv, method="predict_proba")
    assert table.at[DISCRIMINANT.name, "log_loss"] == pytest.approx(log_loss(WINE.y, p))


def test_compare_interval_is_binomial_for_perfect_folds():
    setosa_or_not = wc.load_iris().take(slice(30, 70))
    row = compare(setosa_or_not, [DISCRIMINANT]).table.iloc[0]
    assert row["accuracy"] == 1
    assert row["accuracy_low"] == row["balanced_accuracy_low"] == pytest.approx(0.025 ** (1 / 40))


@pytest.mark.slow
def test_compare_scores_chance_on_replicates_with_shuffled_labels():
    rng = np.random.default_rng(0)
    shuffled = replace(WINE, y=pd.Series(rng.permutation(WINE.y), WINE.X.index))
    twice = shuffled.take(np.arange(len(WINE)).repeat(2))
    twice = replace(twice, X=twice.X * rng.normal(1, 0.001, twice.X.shape))
    tuned = Method("neighbors", n_neighbors=1, tune=True)
    result = compare(twice, [*FAST_METHODS, tuned], folds=3, repeats=1)
    chance, spread = 1 / 3, np.sqrt(2 / 9 / len(WINE))
    assert result.table["balanced_accuracy"].between(chance - 4 * spread, chance + 4 * spread).all()
    assert "the 356 rows are 178 samples" in result.notes[0]

    without_ids = Dataset(twice.X.reset_index(drop=True), twice.y.reset_index(drop=True))
    result = compare(without_ids, [NEAREST], repeats=1)
    assert result.table.at[0, "balanced_accuracy"] < chance + 4 * spread
    assert "near-duplicates" in result.notes[0]


@pytest.mark.slow
def test_compare_passes_errors_and_weights():
    rng = np.random.default_rng(0)
    errors = WINE.X.std() * pd.DataFrame(rng.uniform(0.3, 3, WINE.X.shape), *WINE.X.axes)
    weights = pd.Series(rng.uniform(0.1, 5, len(WINE)), WINE.X.index)
    data = replace(WINE, errors=errors, weights=weights)
    result = compare(data, [Method("uncertainty", smoothing=0)], repeats=1)
    p = np.empty((len(WINE), 3))
    for train, test in get_splits(result):
        model = wc.UncertaintyClassifier(smoothing=0)
        model.fit(WINE.X.iloc[train], WINE.y.iloc[train], weights.iloc[train], errors.iloc[train])
        p[test] = model.predict_proba(WINE.X.iloc[test], errors=errors.iloc[test])
    assert result.table.at[0, "log_loss"] == pytest.approx(log_loss(WINE.y, p))


class OneFeature(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.cut_ = X.iloc[:, self.column].mean()
        return self

    def predict(self, X):
        return (X.iloc[:, self.column] > self.cut_).to_numpy().astype(int)


@pytest.mark.slow
def test_compare_interval_coverage_and_test_power():
    rng = np.random.default_rng(0)
    false_alarms = found = covered = 0
    for _ in range(30):
        y = pd.Series(np.arange(200) % 2)
        X = pd.DataFrame(rng.normal(size=(200, 4)) + np.outer(y, [2, 2, 2, 0.3]))
        result = compare(Dataset(X, y), map(OneFeature, range(4)), repeats=2)
        table = result.table.set_index("method")
        good, poor = table.loc["OneFeature"], table.loc["OneFeature 4"]
        false_alarms += not good["tied_with_best"]
        found += not poor["tied_with_best"]
        covered += good["accuracy_low"] < stats.norm.cdf(1) < good["accuracy_high"]
    assert false_alarms <= 4
    assert found >= 27
    assert covered >= 27


@pytest.mark.slow
@pytest.mark.parametrize(("accuracy", "folds", "repeats"), [(0.96, 5, 1), (0.8, 5, 3), (0.9, 2, 1)])
def test_compare_intervals_cover_and_exclude_perfect_scores(accuracy, folds, repeats):
    rng, y = np.random.default_rng(0), np.arange(150) % 2
    rows = []
    for _ in range(100):
        X = pd.DataFrame({"x": rng.normal(2 * stats.norm.ppf(accuracy) * y)})
        rows.append(compare(Dataset(X, y), [OneFeature()], folds, repeats).table)
    table = pd.concat(rows)
    for name in "accuracy", "balanced_accuracy":
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        assert ((low < accuracy) & (accuracy < high)).mean() >= 0.93
        assert ((high < 1) == (table[name] < 1)).all()


def test_compare_live_intervals_exclude_impossible_scores():
    for step in compare_live(WINE.select(["Ash", "Hue"]), [DISCRIMINANT], folds=2, repeats=1):
        row = step.table.iloc[0]
        assert 0 < row["accuracy_low"] < row["accuracy"] < row["accuracy_high"] < 1
    row = compare(WINE, [DISCRIMINANT], repeats=1).table.iloc[0]
    assert 0 < row["log_loss_low"] < row["log_loss"]


def test_score_model_equals_one_repeat_of_compare():
    scores = dict(wc.score_model(wc.fit_model(NEAREST, WINE)).scores)
    assert scores.pop("folds") == 5
    assert scores == compare(WINE, [NEAREST], repeats=1).table.iloc[0][list(scores)].to_dict()


def test_compare_notes_name_duplicate_rows():
    X = WINE.X.set_axis([f"wine {number}" for number in range(len(WINE))])
    X.iloc[3, 0] = np.nan
    X.iloc[[10, 20]] = X.iloc[[3, 15]].to_numpy()
    note = compare(Dataset(X, WINE.y.to_numpy()), [MAJORITY], repeats=1).notes[0]
    assert "exactly: “wine 10” repeats “wine 3”, “wine 20” repeats “wine 15”. If" in note


@pytest.mark.parametrize(
    ("methods", "ending"),
    [
        ([DISCRIMINANT], "is the only method with a score"),
        ([DISCRIMINANT, MAJORITY], "and every other method is significantly worse."),
        ([DISCRIMINANT, NEAREST], "but no other method is significantly worse."),
        (
            [DISCRIMINANT, MAJORITY, NEAREST],
            "but Neighbors (euclidean) is not significantly worse.",
        ),
        (
            [DISCRIMINANT, MAJORITY, NEAREST, Method("neighbors", n_neighbors=3)],
            "but only Majority class is significantly worse.",
        ),
        (
            [DISCRIMINANT, LinearDiscriminantAnalysis()],
            "Linear discriminant and LinearDiscriminantAnalysis tie for the highest accuracy",
        ),
        (
            [DISCRIMINANT, *(LinearDiscriminantAnalysis(tol=10.0**-n) for n in (5, 6, 7))],
            "4 methods tie for the highest accuracy",
        ),
        ([Method("neighbors", n_neighbors=999)], "No method could run on this table."),
    ],
)
def test_comparison_summary(methods, ending):
    assert ending in compare(WINE, methods, repeats=1).summary


@pytest.mark.slow
def test_comparison_suspects_finds_mislabels():
    y = WINE.y.map("cultivar {}".format)
    y.iloc[[0, 1]] = None
    y.iloc[[10, 170]] = "cultivar 3", "cultivar 1"
    result = compare(replace(WINE, y=y), [NEAREST, DISCRIMINANT, MAJORITY])
    suspects = result.suspects.set_index("position")
    assert suspects.loc[10].tolist() == [11, "cultivar 3", "cultivar 1", 1, "fits another class"]
    assert suspects.loc[170].tolist() == [171, "cultivar 1", "cultivar 3", 1, "fits another class"]
    assert len(suspects) < 10
    assert result.notes == ["Rows without a label are left out (2)."]


def test_compare_reports_failed_methods_and_continues():
    data = replace(WINE, X=WINE.X - 1)
    result = compare(data, [Method("neighbors", metric="chi2"), OneFeature(99), NEAREST], repeats=1)
    table = result.table
    assert table.at[0, "method"] == NEAREST.name
    assert table["accuracy"].isna().tolist() == [False, True, True]
    assert table["tied_with_best"].tolist() == [True, False, False]
    assert "negative" in table.at[1, "problem"]
    assert "IndexError" in table.at[2, "problem"]
    assert list(result.confusions) == [NEAREST.name]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [np.r_[:20, 60:63, 140], np.r_[:20, 140]])
def test_compare_notes_tiny_classes(rows):
    data = WINE.take(rows)
    named = [
        Method("neighbors", metric="mahalanobis", covariance_of=3),
        Method("uncertainty", priors=dict.fromkeys(data.classes, 1 / len(data.classes))),
        Method("kmeans", metric="euclidean", tune=True),
    ]
    result = compare(data, FAST_METHODS + named, repeats=1)
    assert result.table["problem"].tolist() == [""] * len(result.table)
    assert result.table["accuracy"].max() <= 1 - 1 / len(data) + 1e-9
    assert "fewer samples than the 5 folds" in result.notes[0]
    assert "3 (1)" in result.notes[0]
    assert 3 not in result.suspects["label"].tolist()
    assert all(matrix.sum(axis=None) == len(data) for matrix in result.confusions.values())


def test_compare_falls_back_to_leave_one_out():
    data = WINE.take([0, 1, 176, 177])
    result = compare(data, [NEAREST])
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    assert result.settings["folds"] == 4
    expected = cross_val_score(peer, data.X, data.y, cv=LeaveOneOut()).mean()
    assert result.table.at[0, "accuracy"] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": replace(WINE, y=None)}, "has no labels"),
        ({"data": WINE.take(slice(20))}, "at least two classes"),
        ({"methods": []}, "no methods"),
        ({"methods": [3]}, "3 is neither a Method"),
        ({"folds": 1}, "folds cannot be 1: give a whole number of 2 or more"),
        ({"repeats": 1.5}, "repeats cannot be 1.5"),
        ({"random_state": -1}, "seed cannot be -1"),
    ],
)
def test_compare_refuses_invalid_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"data": WINE, "methods": [NEAREST]} | arguments)


def test_compare_deduplicates_methods():
    again = Method("neighbors", metric="euclidean", n_neighbors=1, scaling="auto")
    assert len(compare(WINE, [NEAREST, again], repeats=1).table) == 1


@pytest.mark.slow
def test_compare_records_a_random_seed():
    first = compare(WINE, [NEAREST], random_state=None)
    again = compare(WINE, [NEAREST], random_state=first.settings["seed"])
    pd.testing.assert_frame_equal(get_scores(first), get_scores(again))


@pytest.mark.slow
def test_compare_live_yields_valid_partial_results():
    steps = list(compare_live(WINE, [NEAREST, DISCRIMINANT], folds=3, repeats=1))
    assert [step.progress for step in steps] == pytest.approx(np.arange(1, 7) / 6)
    assert steps[0].table["accuracy"].notna().tolist() == [True, False]
    for step in steps[:-1]:
        assert "leads so far" in step.summary
        assert step.confusions
        assert step.suspects["id"].tolist() == find_suspects(WINE).index.tolist()
    whole = compare(WINE, [NEAREST, DISCRIMINANT], folds=3, repeats=1)
    pd.testing.assert_frame_equal(get_scores(steps[-1]), get_scores(whole))


@pytest.mark.slow
def test_compare_uses_processes_only_for_long_work(monkeypatch):
    sent, run_tasks = [], comparison.run_tasks

    def spy(function, tasks, n_jobs, checkpoint):
        sent.append(len(tasks))
        return run_tasks(function, tasks, 2)

    monkeypatch.setattr(comparison, "run_tasks", spy)
    methods = [NEAREST, Method("network"), Method("kmeans")]
    here = compare(WINE, methods, repeats=1)
    assert sent == []
    monkeypatch.setattr(comparison, "MIN_PARALLEL_SECONDS", 1e-9)
    pd.testing.assert_frame_equal(get_scores(compare(WINE, methods, repeats=1)), get_scores(here))
    assert sent == [14]


def test_comparison_with_too_few_folds_does_not_claim_a_tie():
    result = compare(WINE, [NEAREST, DISCRIMINANT, MAJORITY], folds=2, repeats=1)
    assert "too few folds to tell" in result.summary
    assert result.table["tied_with_best"].fillna(False).tolist() == [True, False, False]


def test_compare_seeds_scikit_learn_estimators():
    first, second = (compare(WINE, [RandomForestClassifier(3)], repeats=1) for _ in range(2))
    pd.testing.assert_frame_equal(get_scores(first), get_scores(second))


@pytest.mark.parametrize(("min_values", "expected"), [(10**6, 1), (0, 3)])
def test_compare_limits_threads_only_on_small_tables(min_values, expected, monkeypatch):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info()}

    observed = set()

    class RecordingClassifier(LinearDiscriminantAnalysis):
        def fit(self, X, y):
            observed.update(get_thread_counts())
            return super().fit(X, y)

    monkeypatch.setattr(comparison, "MIN_THREADED_VALUES", min_values)
    with threadpool_limits(3):
        compare(WINE, [RecordingClassifier()], folds=2, repeats=1)
        assert observed == {expected}
        assert get_thread_counts() == {3}
