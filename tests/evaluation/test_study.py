from itertools import product

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass.evaluation import published, study

WINE = wc.load_wine()


def test_means_table_matches_published():
    table = study.means_table()
    assert len(table) == 2 * 4 * 13
    assert table["ours"].tolist() == table["published"].tolist()


def test_neighbor_table_matches_published_and_confusion():
    table = study.neighbor_table()
    assert len(table) == 18
    assert table["ours"].tolist() == table["published"].tolist()
    for row in table.itertuples():
        matrix = study.neighbor_confusion(row.data, row.metric)
        assert matrix.sum(axis=1).tolist() == [13, 16, 11]
        assert 2.5 * np.trace(matrix) == row.published


@pytest.mark.slow
def test_kmeans_table_range_covers_published():
    table = study.kmeans_table()
    assert len(table) == 80
    assert table["published"].between(table["low"], table["high"]).all()
    assert f"over {(table['high'] - table['low']).median()} points" in " ".join(study.CAVEATS)


@pytest.mark.slow
def test_kmeans_table_matches_kmeans_confusion():
    row = study.kmeans_table(n_seeds=3).query("k == 10 and variant == 'h'").iloc[1]
    draws = [2.5 * np.trace(study.kmeans_confusion(10, "h", "cityblock", s)) for s in range(3)]
    assert row[["low", "median", "high"]].tolist() == sorted(draws)
    assert row["description"] == "normalized, whitened by class 2"


def test_kmeans_rows_resumes_from_start():
    assert list(study.iter_kmeans_rows(1, start=77)) == list(study.iter_kmeans_rows(1))[77:]


def test_network_table_selects_comparable_runs():
    columns = ["network", "layers", "neurons", "accuracy", "mse"]
    counted = [("fit", 1, 10, 0.9, 0.1), ("fit", 1, 15, 0.95, 0.2), ("fit", 1, 50, 1.0, 0.6)]
    others = [("fit", 1, 9, 0, 9), ("fit", 2, 20, 0, 9), ("cascade", 1, 25, 0, 9), counted[0]]
    runs = pd.DataFrame(counted + others, columns=columns).assign(split="random", trainer="br")
    table = study.network_table(runs).set_index(["split", "trainer"])
    assert table.loc["random", "br"].tolist() == [97.5, 95, 0.022, 0.2]
    assert table["accuracy"].count() == 1
    assert study.network_table(pd.DataFrame())["accuracy"].isna().sum() == 24


def test_study_refuses_unknown_names():
    with pytest.raises(ValueError, match="raw, normalized"):
        study.neighbor_confusion("scaled", "chi2")
    with pytest.raises(ValueError, match="variant cannot be 'z'"):
        study.kmeans_confusion(3, "z", "cosine")


def compute_neighbor_accuracies(split, norms):
    """The 18 figures on any split, with NumPy's covariance and Cholesky factor."""
    train, test, y = split.train.X.to_numpy(), split.test.X.to_numpy(), split.train.labels
    figures = {}
    for data, name in product(study.DATA, published.NEIGHBORS):
        metric, _, whose = name.partition("_")
        change = np.diag(1 / norms) if data == "normalized" else np.eye(13)
        if whose:
            rows = (train if whose == "all" else train[y == int(whose)]) / norms
            metric, change = "euclidean", change @ np.linalg.cholesky(np.linalg.inv(np.cov(rows.T)))
        model = wc.NearestNeighborClassifier(metric).fit(train @ change, y)
        figures[data, name] = 2.5 * (model.predict(test @ change) == split.test.labels).sum()
    return pd.Series(figures)


@pytest.mark.slow
def test_caveats_match_measurements():
    norms, standard_split = np.linalg.norm(WINE.X, axis=0), wc.standard_split(WINE)
    standard = compute_neighbor_accuracies(standard_split, norms)
    random = (
        sum(compute_neighbor_accuracies(wc.random_split(WINE, s), norms) for s in range(100)) / 100
    )
    training_norms = compute_neighbor_accuracies(
        standard_split, np.linalg.norm(standard_split.train.X, axis=0)
    )
    normalized, text = random["normalized"], " ".join(study.CAVEATS)

    assert f"{normalized.mean():.0f}% on normalized data and {random['raw'].mean():.0f}%" in text
    assert f"scores {normalized.mean() - standard['normalized'].mean():.0f} points below" in text
    assert random["raw"].mean() < standard["raw"].mean()
    assert normalized.rank(ascending=False)[standard["normalized"].idxmax()] == 6
    assert training_norms[training_norms != standard].to_dict() == {("normalized", "cosine"): 92.5}
