import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass import Dataset
from wineclass.data.folds import assign_array_folds, assign_folds
from wineclass.evaluation.class_scores import compute_class_scores, predict_held_out

SPECIMENS = np.arange(60).repeat(3)


@pytest.fixture(scope="module")
def triplicates():
    """60 specimens in triplicate, with no ids and with labels unrelated to the values."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 80))[SPECIMENS] + 0.03 * rng.normal(size=(180, 80))
    X = pd.DataFrame(X).add_prefix("x").add_suffix("a")
    return Dataset(X, rng.permutation(np.arange(60) % 2)[SPECIMENS])


@pytest.mark.parametrize("seed", range(20))
def test_assign_folds_is_stratified_and_grouped(seed):
    rng = np.random.default_rng(seed)
    folds, n_samples = rng.integers(2, 8), rng.integers(8, 60)
    labels = rng.choice(list("abcd"), n_samples, p=[0.6, 0.3, 0.07, 0.03])
    ids = rng.permutation(np.arange(n_samples).repeat(rng.integers(1, 2 + seed % 3, n_samples)))
    data = Dataset(pd.DataFrame({"x": 0.0}, ids), pd.Series(labels[ids], ids))

    by_sample = pd.Series(assign_folds(data, folds, rng)).groupby(ids)
    assert (by_sample.nunique() == 1).all()
    counts = pd.crosstab(by_sample.first().to_numpy(), labels).to_numpy()
    assert len(counts) == folds
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_replicates_without_ids_share_a_fold(triplicates):
    folds = assign_folds(triplicates, 5, np.random.default_rng(0))
    assert (folds.reshape(60, 3) == folds[::3, None]).all()
    arrays = triplicates.X.to_numpy(), triplicates.labels, np.arange(180)
    assert (assign_array_folds(*arrays, 5, np.random.default_rng(0)) == folds).all()


def test_class_scores_of_random_labels_are_at_chance(triplicates):
    probabilities = predict_held_out(wc.Method("neighbors", n_neighbors=1), triplicates)
    scores = compute_class_scores(probabilities, triplicates)
    assert scores["specimens"].tolist() == [30, 30]
    assert scores["sensitivity"].mean() < 0.63  # two standard errors above chance
    assert scores["auc"].max() < 0.63


def test_comparison_of_random_labels_is_at_chance(triplicates):
    table = wc.compare(triplicates, [wc.Method("neighbors", n_neighbors=1)], n_jobs=1).table
    assert table["accuracy"].item() < 0.63


def test_importances_of_random_labels_are_zero(triplicates):
    data = triplicates.select(triplicates.features[:6])
    ranking = wc.rank_features(wc.Method("neighbors", n_neighbors=1), data)
    assert (ranking["low"] < 0).all()
