from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import wineclass as wc
from wineclass.data import replicates
from wineclass.data.replicates import group_replicates, merge_groups


def make_replicates(specimens, feature_count, noise=0.03):
    """Return one noisy row per entry of `specimens`, with labels unrelated to the values."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(specimens.max() + 1, feature_count))
    X = centers[specimens] + noise * rng.normal(size=(len(specimens), feature_count))
    return wc.Dataset(X, specimens % 2)


@pytest.mark.parametrize(
    ("specimen_count", "replicate_count", "feature_count"),
    [(6, 25, 4), (20, 25, 4), (40, 12, 4), (40, 3, 4), (40, 2, 6), (30, 3, 200)],
)
def test_group_replicates_finds_specimens(specimen_count, replicate_count, feature_count):
    specimens = np.random.default_rng(1).permutation(
        np.arange(specimen_count).repeat(replicate_count)
    )
    grouped = group_replicates(make_replicates(specimens, feature_count))
    assert adjusted_rand_score(specimens, grouped.groups) > 0.95
    assert f"{len(specimens)} rows in" in grouped.notes[0]
    assert group_replicates(grouped) is grouped


def test_group_replicates_finds_a_few_copies():
    specimens = np.r_[np.arange(200), np.arange(20)]
    groups = group_replicates(make_replicates(specimens, 6, noise=0)).groups
    assert adjusted_rand_score(specimens, groups) == 1


def test_group_replicates_with_missing_and_constant_columns():
    specimens = np.arange(40).repeat(3)
    data = make_replicates(specimens, 6)
    X = data.X.assign(constant=1.0, empty=np.nan)
    X.iloc[0, 0] = np.nan
    assert adjusted_rand_score(specimens, group_replicates(replace(data, X=X)).groups) > 0.9


@pytest.mark.parametrize(
    "data",
    [
        wc.load_wine(),
        wc.load_wine().select(["Magnesium"]),
        wc.Dataset(*load_iris(return_X_y=True)),
        wc.Dataset(*make_moons(300, noise=0.1, random_state=0)),
        wc.Dataset(np.random.default_rng(0).integers(2, size=(200, 4)), np.arange(200) % 2),
        wc.Dataset([[1.0], [2.0]], ["a", "b"]),
        wc.Dataset(np.ones((20, 2))),
    ],
    ids=["wine", "one feature", "iris", "moons", "binary", "two rows", "constant"],
)
def test_group_replicates_leaves_independent_rows(data):
    assert group_replicates(data) is data


def test_group_replicates_leaves_the_two_modes_of_a_class():
    centers = [[0, 0], [0, 9], [9, 9], [9, 0]]
    X, blobs = make_blobs(160, centers=centers, cluster_std=0.5, random_state=0)
    assert group_replicates(wc.Dataset(X, blobs % 2)).groups is None


def test_group_replicates_respects_stated_groups():
    data = make_replicates(np.arange(40).repeat(3), 4)
    assert group_replicates(replace(data, group_ids=pd.Series(range(120)))).groups is None


@pytest.mark.parametrize("replicate_count", [1, 3])
def test_group_replicates_searches_a_table_once(monkeypatch, replicate_count):
    search = Mock(wraps=replicates.group_near_duplicates)
    monkeypatch.setattr(replicates, "group_near_duplicates", search)
    data = make_replicates(np.arange(40).repeat(replicate_count), 4)
    for seed in range(3):
        wc.random_split(data, seed)
    assert search.call_count == 1
    assert len(group_replicates(data.take(slice(30)))) == 30
    assert search.call_count == 2


def test_merge_groups_is_transitive():
    merged = merge_groups(np.array([0, 0, 1, 2, 3]), np.array([0, 1, 1, 2, 2]))
    assert merged.tolist() == [0, 0, 0, 1, 1]
