import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_wine

import wineclass as wc

X = pd.DataFrame({"a": [10.0, 100, 5], "b": [1.0, 2, 3], "c": [7.0, 8, 9]}, ["p", "q", "r"])


@pytest.fixture
def data():
    X = pd.DataFrame({"a": [10.0, 100, 0, 1], "b": [1.0, 2, 3, 4]}, ["p", "q", "p", "r"])
    limits = pd.DataFrame({"a": [-1, 0, 0, 0], "b": [0, -1, 1, 0]}, X.index)
    y = pd.Series([2, None, 1, 1], X.index, dtype=object)
    return wc.Dataset(X, y, X / 10, limits, X["b"] * 2)


def test_load_wine_matches_scikit_learn():
    wine, (X, y) = wc.load_wine(), load_wine(return_X_y=True)
    assert np.array_equal(wine.X, X)
    assert np.array_equal(wine.y, y + 1)


@pytest.mark.slow
@given(st.permutations(list(X.index)), st.permutations(list(X.columns)))
def test_dataset_aligns_shuffled_parts(rows, columns):
    shuffled = X.loc[rows, columns]
    data = wc.Dataset(
        X,
        shuffled["b"].astype(int),
        shuffled / 10,
        -(shuffled > 9).astype(int),
        shuffled["c"],
        group_ids=shuffled["a"],
        extra_columns=shuffled[["c"]],
    )
    assert_frame_equal(data.errors, X / 10)
    assert_frame_equal(data.limits, -(X > 9).astype(int))
    assert data.y.tolist() == [1, 2, 3]
    assert data.weights.tolist() == data.extra_columns["c"].tolist() == [7, 8, 9]
    assert data.group_ids.tolist() == [10, 100, 5]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"y": [1, 2]}, r"y has shape \(2,\)"),
        ({"y": pd.Series([1, 2, 3])}, "index of y does not match"),
        ({"errors": X.iloc[:2]}, "errors has 2 rows"),
        ({"errors": X.rename(columns={"a": "z"})}, "'z' of errors"),
        ({"errors": np.ones((3, 2))}, "errors has shape"),
        ({"errors": -X}, "errors holds -10.0 in column 'a'"),
        ({"limits": X}, "limits holds 10.0"),
        ({"weights": [1, np.nan, 1]}, "weights holds nan"),
        ({"weights": [1, -1, 1]}, "weights holds -1"),
        ({"error_covariances": np.ones((3, 2))}, "error_covariances has shape"),
        ({"error_covariances": np.ones((3, 3, 3)), "errors": X}, "differs from the diagonal"),
        ({"X": X.set_axis(["a", "a", "c"], axis=1)}, "several columns named 'a'"),
        ({"X": X.assign(c="high")}, "X must hold only numbers"),
    ],
)
def test_dataset_refuses_invalid_parts(parts, message):
    with pytest.raises(wc.InputError, match=message):
        wc.Dataset(**{"X": X} | parts)


def test_with_errors_keeps_errors_of_reordered_columns():
    data = wc.with_errors(wc.Dataset(X, errors=X[["c", "a"]] / 10), 0.5)
    assert_frame_equal(data.errors, (X / 10).assign(b=0.5))


def test_take_and_select_keep_parts_aligned(data):
    part = data.take([3, 0]).select(["b"])
    columns = part.X["b"], part.y, part.errors["b"], part.limits["b"], part.weights
    assert [column.tolist() for column in columns] == [[4, 1], [1, 2], [0.4, 0.1], [0, 0], [8, 2]]


def test_groups_come_from_group_ids_or_repeated_ids(data):
    assert data.groups.tolist() == [0, 1, 0, 2]
    assert replace(data, group_ids=["x", "x", None, None]).groups.tolist() == [0, 0, 6, 7]
    assert replace(data, group_ids=range(4)).groups is None


def test_values_halves_upper_limits_on_both_scales(data):
    assert data.values.to_numpy().tolist() == [[5, 1], [100, 1], [0, 3], [1, 4]]
    np.testing.assert_allclose(10 ** data.log_scale(["a"]).values["a"], [5, 100, 0.5, 1])


def test_log_scale_errors_match_finite_differences(data):
    logged = data.log_scale(["b"]).log_scale(["b"])
    slopes = (np.log10(data.X["b"] + 1e-7) - np.log10(data.X["b"])) / 1e-7
    np.testing.assert_allclose(logged.errors["b"], slopes * data.errors["b"], rtol=1e-6)
    assert data.X["b"].tolist() == [1, 2, 3, 4]


def test_log_scale_censors_zeros_at_the_training_floor():
    training = wc.Dataset({"Pb": [0, 0.01, 5]}).log_scale(["Pb"])
    samples = training.replay(wc.Dataset({"Pb": [-1, 0.001, 0]}, limits=[[0], [0], [1]]))
    np.testing.assert_allclose(samples.X["Pb"], [-2, -3, np.nan])
    assert samples.limits["Pb"].tolist() == [-1, 0, 0]
    assert training.limits["Pb"].tolist() == [-1, 0, 0]
    assert "below 0.01" in training.notes[0]
    assert samples.notes == training.notes


def test_derive_then_log_scale_covariance_matches_monte_carlo():
    def apply_steps(data):
        return data.derive({"r": "a / b", "s": "b * c"}).log_scale(["s"]).select(["r", "s"])

    data = wc.Dataset(X, errors=X / 1000).take([0])
    draws = np.random.default_rng(0).normal(data.X, data.errors, (20_000, 3))
    expected = np.cov(apply_steps(wc.Dataset(pd.DataFrame(draws, columns=X.columns))).X.T)
    np.testing.assert_allclose(apply_steps(data).error_covariances[0], expected, rtol=0.05)


STEPS = st.lists(
    st.tuples(st.sampled_from(["drop", "log", "derive"]), st.integers(0, 9)), max_size=6
)


@pytest.mark.slow
@given(STEPS, st.lists(st.integers(0, 2), min_size=1, max_size=4))
def test_replay_equals_the_recorded_steps_and_needs_only_input_features(steps, rows):
    data = raw = wc.Dataset(X, errors=X / 100)
    for position, (kind, index) in enumerate(steps):
        name = data.features[index % len(data.features)]
        if kind == "derive":
            data = data.derive({f"d{position}": f"{name} * {data.features[0]} + 2"})
        elif kind == "log":
            data = data.log_scale([name])
        elif len(data.features) > 1:
            data = data.select(other for other in data.features if other != name)
    expected = pickle.loads(pickle.dumps(data)).take(rows)
    for samples in raw.select(data.input_features), expected.raw, data:
        samples = data.replay(samples)
        assert_frame_equal(samples.X, data.X.loc[samples.X.index])
        assert_frame_equal(samples.errors, data.errors.loc[samples.X.index])


def test_labelled_and_unlabelled_partition_the_rows(data):
    assert data.labelled().labels.dtype.kind == "i"
    assert data.unlabelled().X.index.tolist() == ["q"]
    assert data.labelled(unlabelled_class=True).classes == ["1", "2", "unlabelled"]
    with pytest.raises(wc.InputError, match="without a label"):
        wc.random_split(data)


def test_select_names_an_unknown_feature(data):
    with pytest.raises(wc.InputError, match="no feature 'c'"):
        data.select(["a", "c"])


def test_with_errors_reaches_the_raw_values_of_a_log_scale():
    data = wc.with_errors(wc.Dataset({"Fe": [50.0], "Zn": [200.0]}).log_scale(["Fe"]), "2%")
    assert data.raw.errors.iloc[0].tolist() == [1.0, 4.0]


@pytest.mark.parametrize("features", [["ab", "bc"], ["bc", "ab"], ["c", "ab"]])
def test_input_features_keep_the_order_of_the_table(features):
    data = wc.Dataset(X).derive({"ab": "a - b", "bc": "b - c"}).select(features)
    assert data.input_features == ["a", "b", "c"]
