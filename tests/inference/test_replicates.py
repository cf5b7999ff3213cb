from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wineclass as wc
from wineclass.inference.claims import fit_verifier
from wineclass.inference.replicates import (
    apply_model_per_sample,
    assess_specimens,
    combine_p_values,
    combine_replicates,
    verify_claims_per_sample,
)

CHANNELS = np.arange(80)
PEAKS = np.exp(-(((CHANNELS - np.linspace(5, 75, 6)[:, None]) / 8) ** 2))
FOREIGN_BAND = np.exp(-(((CHANNELS - 33) / 2) ** 2))
TABLE_COUNT, TRAINING_COUNT, SPECIMEN_COUNT = 6, 150, 100


def simulate_scans(
    kind, count, replicate_count=1, scan_share=0.5, fraction=0.0, shift=0.0, error=0.0, seed=0
):
    """Return scans of class 0, blended with `fraction` of class 1 and shifted off that axis.

    `scan_share` of the class's covariance is between scans. `error` adds stated noise to it.
    """
    rng = np.random.default_rng(seed)
    loadings, noise, direction = np.eye(4), 0, np.array([1, 0, 1, 1])
    columns = list("abcd")
    if kind == "spectra":
        loadings, noise, direction = PEAKS, 0.05, 0.1 * FOREIGN_BAND
        columns, error = (900 + CHANNELS).astype(str), 0.05 * error

    def draw_deviations(row_count):
        scores = rng.normal(size=(row_count, len(loadings)))
        return scores @ loadings + rng.normal(0, noise, (row_count, len(columns)))

    X = 30 * loadings.sum(axis=0) + 12 * fraction * loadings[1] + shift * direction
    X = X + np.sqrt(1 - scan_share) * draw_deviations(count).repeat(replicate_count, axis=0)
    X += np.sqrt(scan_share) * draw_deviations(len(X)) + rng.normal(0, error, X.shape)
    return wc.Dataset(
        pd.DataFrame(X, columns=columns),
        errors=np.full(X.shape, error) if error else None,
        group_ids=np.arange(count).repeat(replicate_count),
    )


@cache
def fit_models(kind, table_index=0):
    X = [
        simulate_scans(kind, TRAINING_COUNT, fraction=k, seed=2 * table_index + k + 1).X
        for k in (0, 1)
    ]
    data = wc.Dataset(pd.concat(X, ignore_index=True), np.repeat([0, 1], TRAINING_COUNT))
    model = wc.fit_model(wc.Method("uncertainty", ensemble=False), data)
    return model, fit_verifier(model)


def compute_p_values(kind, test, scans, table_index=0):
    """Return the p-values of the rows, and those of the specimens."""
    model, verifier = fit_models(kind, table_index)
    if test == "typicality":
        return model.assess(scans)["typicality"], assess_specimens(model, scans)["typicality"]
    specimens = verify_claims_per_sample(verifier, scans, 0)
    return verifier.verify(scans, 0)["p_value"], specimens["p_value"]


def simulate_p_values(kind, test, **settings):
    """Pool `compute_p_values` over training tables, since the level is an average over them."""
    results = []
    for index in range(TABLE_COUNT):
        scans = simulate_scans(kind, SPECIMEN_COUNT, seed=100 + index, **settings)
        results.append(compute_p_values(kind, test, scans, index))
    return map(np.concat, zip(*results, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "spectra"])
@pytest.mark.parametrize("test", ["typicality", "claim"])
@pytest.mark.parametrize(
    ("replicate_count", "scan_share", "error"), [(2, 0.1, 0), (2, 0.9, 0), (5, 0.5, 0), (3, 0.5, 2)]
)
def test_per_sample_level_and_power(kind, test, replicate_count, scan_share, error):
    settings = {"replicate_count": replicate_count, "scan_share": scan_share, "error": error}
    rows, specimens = simulate_p_values(kind, test, **settings)
    for alpha in 0.05, 0.2:
        variance = alpha * (1 - alpha) * (1 / TRAINING_COUNT + 1 / SPECIMEN_COUNT) / TABLE_COUNT
        assert (specimens <= alpha).mean() < alpha + 2.5 * np.sqrt(variance)
    assert specimens.mean() < rows.mean() + 0.07
    assert (specimens > 0.9).mean() < (rows > 0.9).mean() + 0.05

    scale = 2 if error else 1
    deviation = {"fraction": 0.2 * scale} if test == "claim" else {"shift": 2.5 * scale**1.5}
    rows, specimens = simulate_p_values(kind, test, **settings, **deviation)
    assert 0.3 < (rows <= 0.05).mean() <= (specimens <= 0.05).mean()


@pytest.mark.parametrize("replicate_count", [2, 3, 8, 25])
@pytest.mark.parametrize("correlation", [0, 0.2, 0.5, 0.9])
def test_combine_p_values_level_for_correlated_normal_scores(replicate_count, correlation):
    rng, groups = np.random.default_rng(0), np.arange(20_000).repeat(replicate_count)
    shared = rng.normal(0, np.sqrt(correlation), 20_000)[groups]
    rows = stats.norm.cdf(rng.normal(shared, np.sqrt(1 - correlation)))
    p_values = combine_p_values(rows, groups, np.ones(20_000))
    assert (p_values <= 0.05).mean() < 0.065
    assert p_values.mean() == pytest.approx(0.5, abs=0.01)
    assert (p_values[rows.reshape(20_000, -1).max(axis=1) <= 0.05] <= 0.05).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "spectra"])
def test_per_sample_decisions_match_p_values_and_unanimous_rows(kind):
    model, verifier = fit_models(kind)
    scans = simulate_scans(kind, 100, 3, 0.9, fraction=0.15, shift=2)
    results = verify_claims_per_sample(verifier, scans, 0)
    is_any_accepted = verifier.verify(scans, 0)["accepted"].to_numpy().reshape(-1, 3).any(axis=1)
    assert results.index.tolist() == list(range(100))
    assert results["accepted"].equals(results["p_value"] > 0.05)
    assert results["accepted"].equals(results["finding"] == "consistent")
    assert results["fraction"].notna().equals(results["finding"].isin(["blend", "other class"]))
    assert not results["accepted"][~is_any_accepted].any()
    verdicts = assess_specimens(model, scans)
    assert (verdicts["verdict"] == "none").equals(verdicts["typicality"] < 0.05)


@pytest.mark.slow
def test_per_sample_rejects_outliers_whose_mean_is_typical():
    model, verifier = fit_models("table")
    X = pd.DataFrame([[30.0, 29, 30, 50], [30, 29, 30, 10]], columns=list("abcd"))
    scans = wc.Dataset(X, group_ids=["x", "x"])
    assert assess_specimens(model, scans)["verdict"].item() == "none"
    result = verify_claims_per_sample(verifier, scans, 0).iloc[0]
    assert (result["accepted"], result["finding"]) == (False, "replicates differ")
    assert np.isnan(result["fraction"])


@pytest.mark.parametrize("test", ["typicality", "claim"])
@pytest.mark.slow
def test_per_sample_p_value_ignores_copies_and_empty_rows(test):
    X = simulate_scans("table", 1, shift=1).X
    scans = wc.Dataset(pd.concat([X, X, X, X, X * np.nan]), group_ids=list("xyyzz"))
    rows, specimens = compute_p_values("table", test, scans)
    np.testing.assert_allclose(specimens, rows.iloc[0])


def test_combine_replicates_errors_and_limits():
    X = pd.DataFrame({"a": [1.0, 9, 3, 5], "b": [2.0, 1, 2, np.nan], "c": [4.0, 1, 4, 4]})
    limits = pd.DataFrame({"b": [-1, 0, -1, 0], "c": [-1, 0, 0, 0]})
    samples = wc.Dataset(X, None, X[["a"]] * 0 + 0.1, limits, group_ids=["x", "y", "x", "x"])
    combined = combine_replicates(samples)
    assert combined.X.index.tolist() == ["x", "y"]
    np.testing.assert_allclose(combined.X, [[3, 2, 10 / 3], [9, 1, 1]])
    np.testing.assert_allclose(combined.errors["a"], [0.1 / np.sqrt(3), 0.1])
    assert combined.limits.loc["x"].tolist() == [0, -1, 0]
    logged = combine_replicates(samples.log_scale(["a"]))
    np.testing.assert_allclose(logged.X["a"], np.log10([3, 9]))


def test_combine_replicates_scatter_is_not_an_error():
    assert combine_replicates(simulate_scans("spectra", 2, 3)).errors is None


def test_per_sample_results_flag_disagreement():
    X = pd.DataFrame([[30.0, 30, 30, 30]] * 3 + [[30, 42, 30, 30]], columns=list("abcd"))
    scans, verifier = wc.Dataset(X, group_ids=["x", "x", "y", "y"]), fit_models("table")[1]
    model = wc.fit_model(wc.Method("neighbors"), verifier.data)
    for results in (
        apply_model_per_sample(model, scans),
        verify_claims_per_sample(verifier, scans, 0),
    ):
        assert results["replicates_disagree"].to_dict() == {"x": False, "y": True}
        assert results["replicate_count"].tolist() == [2, 2]
    findings = verify_claims_per_sample(verifier, scans, [0, 0, 0, 1])["finding"]
    assert findings.to_dict() == {"x": "consistent", "y": "not tested: conflicting claims"}


@pytest.mark.parametrize("kind", ["table", "spectra"])
@pytest.mark.slow
def test_per_sample_one_foreign_row_among_six(kind):
    _, verifier = fit_models(kind)
    scans, foreign = (simulate_scans(kind, 30, 6, fraction=f, seed=9) for f in (0, 1))
    X = scans.X.copy()
    X.iloc[::6] = foreign.X.iloc[::6]
    results = verify_claims_per_sample(verifier, wc.Dataset(X, group_ids=scans.group_ids), 0)
    assert set(results["finding"]) == {"replicates differ"}
    assert not results["accepted"].any()


@pytest.mark.slow
def test_per_sample_scatter_is_that_of_the_training_replicates():
    training = simulate_scans("table", 40, 3, scan_share=0.01)
    verifier = fit_verifier(wc.Dataset(training.X, [0] * 120, group_ids=training.group_ids))
    repeated = simulate_scans("table", 100, 3, scan_share=0.01, seed=1)
    assert verify_claims_per_sample(verifier, repeated, 0)["accepted"].mean() > 0.88
    # Each row is a genuine sample, but they are not of one specimen.
    mixed = simulate_scans("table", 100, 3, scan_share=1, seed=2)
    assert (verify_claims_per_sample(verifier, mixed, 0)["finding"] == "replicates differ").all()


def test_replicate_without_a_claim_has_that_of_its_specimen():
    X = pd.DataFrame([[30.0, 30, 30, 30], [30.5, 30, 30, 30]] * 2, columns=list("abcd"))
    scans, verifier = wc.Dataset(X, group_ids=["x", "x", "y", "y"]), fit_models("table")[1]
    results = verify_claims_per_sample(verifier, scans, [None, 0, None, None])
    expected = verify_claims_per_sample(verifier, scans, 0)
    pd.testing.assert_frame_equal(results[:1], expected[:1], check_dtype=False)
    assert results.loc["y", "finding"] == "not tested: no claim"


def test_combine_replicates_keeps_assumed_errors_on_a_log_scale():
    scans = wc.Dataset({"Pb": [100.0, 100.0]}, group_ids=["x", "x"]).log_scale(["Pb"])
    errors = combine_replicates(wc.with_errors(scans, "10%")).errors
    assert errors["Pb"].item() == pytest.approx(0.1 / np.log(10) / np.sqrt(2))
