import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass import Dataset, Method
from wineclass.evaluation.comparison import best_settings
from wineclass.models import tuning
from wineclass.models.families import TUNABLE_FAMILIES

WINE = wc.load_wine()


def make_noisy_classes(n_rows, copies=1):
    """Two classes with a quarter of the labels flipped: one neighbor is the worst choice."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    y = ((X["a"] > 0) ^ (rng.random(n_rows) < 0.25)).astype(int)
    return Dataset(X, y).take(np.arange(n_rows).repeat(copies))


@pytest.mark.slow
@pytest.mark.parametrize("family", TUNABLE_FAMILIES)
def test_fit_model_tuned_equals_best_settings(family):
    train, _, test = wc.random_split(WINE, 0)
    chosen = wc.apply_model(wc.fit_model(best_settings(family, train, 1), train, 1), test)
    tuned = wc.apply_model(wc.fit_model(Method(family, tune=True), train, 1), test)
    pd.testing.assert_frame_equal(tuned, chosen)
    assert (tuned["predicted"] == test.y).mean() > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 3])
def test_best_settings_prefers_large_k_on_noisy_labels(copies):
    best = best_settings(Method("neighbors", metric="cityblock"), make_noisy_classes(400, copies))
    assert best.settings["metric"] == "cityblock"
    assert best.settings["n_neighbors"] >= 7


@pytest.mark.slow
def test_best_settings_skips_failed_candidates():
    data = make_noisy_classes(12)
    assert best_settings("neighbors", data).settings["metric"] not in ("chi2", "intersection")
    with pytest.raises(ValueError, match="negative"):
        best_settings(Method("neighbors", metric="chi2"), data)


@pytest.mark.slow
def test_compare_nests_the_search(monkeypatch):
    searched, search = [], tuning._select_candidate

    def spy(candidates, data, *rest):
        searched.append(set(data.X.index))
        return search(candidates, data, *rest)

    monkeypatch.setattr(tuning, "_select_candidate", spy)
    result = wc.compare(WINE, [Method("neighbors", n_neighbors=1, tune=True)], folds=3, repeats=1)
    everything = set(WINE.X.index)
    assert searched == [everything - set(WINE.X.index[rows]) for rows in result.plan.test_rows]


def test_best_settings_refuses_a_family_without_grid():
    with pytest.raises(ValueError, match="choose one of uncertainty"):
        best_settings("random_forest", WINE)


@pytest.mark.slow
def test_best_settings_finds_the_preprocessing_that_removes_scatter():
    rng, channels = np.random.default_rng(0), np.arange(1000, 1120, 2)
    y = np.arange(60) % 2
    peaks = [np.exp(-(((channels - center) / 8) ** 2)) for center in (1030, 1080)]
    spectra = peaks[0] + np.outer(1 + 0.1 * y, peaks[1]) + rng.normal(0, 0.002, (60, 60))
    X = spectra * rng.uniform(0.5, 2, (60, 1)) + rng.normal(0, 1, (60, 1))
    data = Dataset(pd.DataFrame(X, columns=channels.astype(str)), y)
    searched = Method("neighbors", preprocessing="auto")
    assert best_settings(searched, data).preprocessing
    table = wc.compare(data, [searched, Method("neighbors")], repeats=1).table
    assert table.at[0, "accuracy"] > 0.95 > 0.75 > table.at[1, "accuracy"]
