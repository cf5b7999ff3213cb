import pickle
import re
import threading
from copy import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wineclass as wc
from wineclass.core.cancellation import Cancelled, cancel_on
from wineclass.inference.blends import blend_samples
from wineclass.inference.claims import ClaimVerifier, fit_verifier
from wineclass.inference.replicates import verify_claims_per_sample

MEANS = {"olive": [30, 30, 30, 30], "hazel": [45, 30, 20, 30], "maize": [30, 45, 30, 40]}


def make_oils(count, seed, classes=MEANS):
    labels = np.repeat(list(classes), count)
    X = np.random.default_rng(seed).normal([MEANS[label] for label in labels])
    return wc.Dataset(pd.DataFrame(X, columns=list("abcd")), labels)


def make_spectra(count, seed, peak):
    rng, channels = np.random.default_rng(seed), np.arange(80)
    peaks = np.exp(-(((channels - np.array([[15], [40], [peak]])) / 6) ** 2))
    X = rng.normal(1, 0.03, (count, 3)) @ peaks + rng.normal(0, 0.003, (count, 80))
    return wc.Dataset(pd.DataFrame(X, columns=(900 + channels).astype(str)), [peak] * count)


OLIVE, HAZEL = make_oils(400, 1, ["olive"]), make_oils(400, 2, ["hazel"])


@pytest.fixture(scope="module")
def verifier():
    return ClaimVerifier(make_oils(150, 0))


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.05, 0.3])
@pytest.mark.parametrize("condition", ["measured", "noisy", "missing", "limits", "correlated"])
def test_verify_false_rejection_rate(verifier, condition, alpha):
    rng, X = np.random.default_rng(3), OLIVE.X
    samples = {
        "measured": OLIVE,
        "noisy": wc.Dataset(X + rng.normal(0, 4, X.shape), errors=np.full(X.shape, 4)),
        "missing": wc.Dataset(X.assign(b=np.nan)),
        "limits": wc.Dataset(X.assign(a=60.0), limits=np.tile([-1, 0, 0, 0], (400, 1))),
        "correlated": wc.Dataset(
            X + rng.normal(0, 6, (400, 1)), error_covariances=np.full((400, 4, 4), 36.0)
        ),
    }[condition]
    rate = 1 - verifier.verify(samples, "olive", alpha)["accepted"].mean()
    standard_error = np.sqrt(alpha * (1 - alpha) * (1 / 150 + 1 / 400))
    assert alpha / 4 < rate < alpha + 2.5 * standard_error


@pytest.mark.slow
@pytest.mark.parametrize("error", [0.3, 1.0, 4.0])
def test_verify_false_rejection_rate_of_noisy_classes_of_unequal_spread(error):
    """The wide class gives every feature long tails, and so an asinh scale."""
    rng = np.random.default_rng(0)

    def draw_rows(count, error=0.0):
        is_wide = np.arange(count) % 3 == 0
        spreads = np.hypot(np.where(is_wide, 1, 0.1), error)
        X = pd.DataFrame(spreads[:, None] * rng.normal(size=(count, 20))).add_prefix("x")
        errors = np.full(X.shape, error) if error else None
        return wc.Dataset(X, np.where(is_wide, "wide", "tight"), errors)

    verifier, samples = ClaimVerifier(draw_rows(300)), draw_rows(1500, error)
    is_accepted = verifier.verify(samples, samples.y)["accepted"]
    assert is_accepted.groupby(samples.labels).mean().min() > 0.92


@pytest.mark.slow
def test_verify_false_rejection_rate_of_a_tight_class_with_missing_values():
    rng = np.random.default_rng(0)

    def draw_rows(count, missing_rate):
        y = np.arange(count) % 3
        X = y[:, None] + np.array([[0.15], [1], [2]])[y] * rng.normal(size=(count, 8))
        X[rng.random(X.shape) < missing_rate] = np.nan
        return wc.Dataset(pd.DataFrame(X).add_prefix("x"), y)

    verifier, samples = ClaimVerifier(draw_rows(450, 0).keep_suspects()), draw_rows(1500, 0.5)
    is_rejected = pd.Series(verifier.compute_p_values(samples, samples.y) <= 0.05)
    assert is_rejected.groupby(samples.labels).mean().max() < 0.1


@pytest.mark.slow
def test_verify_violated_limit_is_rejected(verifier):
    sample = wc.Dataset(OLIVE.X[:1].assign(a=15.0), limits=[[-1, 0, 0, 0]])
    assert not verifier.verify(sample, "olive")["accepted"].item()


@pytest.mark.parametrize("fraction", [0.33, 0.6])
def test_verify_blend_fraction_and_interval(verifier, fraction):
    results = verifier.verify(blend_samples(OLIVE, HAZEL, fraction), "olive")
    blends = results[results["finding"] == "blend"]
    assert len(blends) > 380
    assert (blends["adulterant"] == "hazel").all()
    assert blends["fraction"].mean() == pytest.approx(fraction, abs=0.015)
    assert ((blends["fraction_low"] < fraction) & (fraction < blends["fraction_high"])).mean() > 0.9
    # Least squares along the line between the means has this standard error.
    expected = np.hypot(fraction, 1 - fraction) / np.hypot(15, 10)
    assert (blends["fraction_high"] - blends["fraction_low"]).median() < 6 * expected


@pytest.mark.slow
def test_verify_log_scale_blends_are_linear_in_raw_values():
    def make_table(count, seed):
        data = make_oils(count, seed, ["olive", "hazel"])
        return replace(data, X=10 ** (data.X / 15))  # hazel has ten times as much of a

    verifier, test = ClaimVerifier(make_table(60, 0).log_scale(list("abcd"))), make_table(99, 1)
    results = verifier.verify(
        blend_samples(test.take(slice(99)), test.take(slice(99, None)), 0.2), "olive"
    )
    assert results["fraction"].median() == pytest.approx(0.2, abs=0.03)  # 0.45 on the log scale


def test_verify_unknown_adulterant_and_empty_row(verifier):
    samples = wc.Dataset(pd.DataFrame([[30, 30, 50, 10], [np.nan] * 4], columns=list("abcd")))
    results = verifier.verify(samples, "olive")
    assert results["finding"].tolist() == ["outlier", "no data"]
    assert not results["accepted"].any()
    assert results[["adulterant", "fraction"]].isna().all(axis=None)


@pytest.mark.slow
def test_verify_independent_of_batch_and_refit(verifier):
    samples = wc.with_errors(make_oils(3, 4), "2%")
    claims = ["Olive ", "hazel", "MAIZE"] * 3
    expected = verifier.verify(samples, claims)
    copy = pickle.loads(pickle.dumps(ClaimVerifier(verifier.data)))
    pd.testing.assert_frame_equal(
        copy.verify(samples.take([4, 0]), ["hazel", "olive"]), expected.iloc[[4, 0]]
    )
    assert verifier.verify(samples.take(slice(0)), "olive").columns.equals(expected.columns)


def test_verify_can_be_cancelled(verifier):
    (token := threading.Event()).set()
    with cancel_on(token), pytest.raises(Cancelled):
        verifier.verify(make_oils(2, 1), "olive")


def test_verify_sorted_blocks_keep_each_row_with_its_claim(verifier):
    samples = make_oils(60, 1)
    claims = np.random.default_rng(0).choice([*MEANS, "unknown"], len(samples))
    results = verifier.verify(samples, claims)
    assert results["p_value"].isna().tolist() == (claims == "unknown").tolist()
    for label in MEANS:
        expected = verifier.compute_p_values(samples.take(claims == label), label)
        np.testing.assert_allclose(results["p_value"][claims == label], expected)


@pytest.mark.slow
def test_verify_claims_single_class_spectra():
    method = wc.Method("uncertainty", preprocessing=["snv", "savgol:7,2,1"])
    verifier = fit_verifier(wc.fit_model(method, make_spectra(80, 0, 60)))
    pure = make_spectra(200, 1, 60)
    results = wc.verify_claims(verifier, pure, 60)
    joint = np.logaddexp(results["distance_score"], results["adulterant_score"])
    assert results["accepted"].equals(joint < verifier.get_joint_scores(60, 0.05))
    assert results["accepted"].mean() > 0.88
    noise = np.random.default_rng(2).normal(0, 0.03, pure.X.shape)
    noisy = wc.Dataset(pure.X + noise, errors=np.full(noise.shape, 0.03))
    assert verifier.verify(noisy, 60)["accepted"].mean() > 0.88
    blends = blend_samples(pure, make_spectra(200, 3, 68), 0.1)
    assert (verifier.verify(blends, 60)["finding"] == "outlier").all()


def test_verify_claims_replicates_count_once_in_small_class():
    specimens = make_oils(12, 0, ["olive"])
    verifier = ClaimVerifier(specimens.take(np.repeat(np.arange(12), 4)))
    with pytest.warns(UserWarning, match="12 specimens, and a test at 5% needs 19"):
        assert not wc.verify_claims(verifier, HAZEL, "olive")["accepted"].any()
    assert verifier.verify(OLIVE, "olive")["accepted"].mean() > 0.85
    assert not verifier.list_notes(alpha=0.1)


@pytest.mark.parametrize(
    ("claimed", "alpha", "message"),
    [
        ("palm", 0.05, "not a class"),
        ([None, None], 0.05, "no claim"),
        ([None, "palm"], 0.05, "“palm” is not a class"),
        (["olive"], 0.05, "2 rows"),
        ("olive", 5, "between 0 and 1"),
    ],
)
def test_verify_claims_invalid_input(verifier, claimed, alpha, message):
    with pytest.raises(wc.InputError, match=message):
        wc.verify_claims(verifier, OLIVE.take([0, 1]), claimed, alpha)


@pytest.mark.parametrize("verify", [wc.verify_claims, verify_claims_per_sample])
@pytest.mark.filterwarnings("ignore:The class “hazel” has 1")
@pytest.mark.slow
def test_verify_untestable_claims_do_not_block_other_rows(verify):
    verifier, samples = ClaimVerifier(make_oils(30, 0).take(slice(31))), OLIVE.take(slice(4))
    results = verify(verifier, samples, [None, "palm", "hazel", "Olive"])
    reasons = [f"not tested: {reason}" for reason in ("no claim", "unknown class", "small class")]
    assert results["finding"].tolist() == [*reasons, "consistent"]
    assert results["accepted"].tolist() == [False, False, False, True]
    assert results["claimed"].fillna("").tolist() == ["", "palm", "hazel", "olive"]
    assert (
        results[["p_value", "adulterant", "fraction", "score_distance"]][:3].isna().all(axis=None)
    )
    expected = verifier.verify(samples, "olive")["p_value"].iloc[3]
    assert results["p_value"].iloc[3] == pytest.approx(expected)


@pytest.mark.slow
def test_verify_missing_claim_keeps_integer_classes():
    results = ClaimVerifier(wines := wc.load_wine()).verify(wines.take([0, 1]), [1, np.nan])
    assert str(results["claimed"].iloc[0]) == "1"


@pytest.mark.slow
def test_verify_flags_acceptance_on_few_values(verifier):
    # Only b and d separate olive from maize, and only a and c separate it from hazel.
    rows = [[30, 30, 30, 30], [30, 30, 30, None], [30, None, None, None], [60, None, None, None]]
    samples = wc.Dataset(pd.DataFrame(rows, columns=list("abcd"), dtype=float))
    for one in verifier, ClaimVerifier(OLIVE):
        results = one.verify(samples, "olive")
        assert results["finding"][:3].tolist() == ["consistent", "consistent", "few values"]
        assert results["accepted"].tolist() == [True, True, True, False]


def test_verify_finding_of_rejected_sample_is_independent_of_alpha(verifier):
    samples = blend_samples(OLIVE, HAZEL, 0.2)
    samples = replace(samples, X=samples.X + np.outer(np.linspace(0, 5, 400), [0, 1, 0, -1]))
    strict, usual = (verifier.verify(samples, "olive", alpha) for alpha in (0.001, 0.05))
    findings = strict.loc[~strict["accepted"], "finding"]
    assert set(findings) == {"blend", "outlier"}
    assert findings.equals(usual.loc[findings.index, "finding"])


def test_verify_outlier_of_the_other_class_is_not_a_blend(verifier):
    # Orthogonal to every blend. In four dimensions, 1% of samples lie beyond 3.6 deviations.
    X = MEANS["hazel"] + np.outer([0, 4.6], [0, 0.555, 0, -0.832])
    results = verifier.verify(wc.Dataset(pd.DataFrame(X, columns=list("abcd"))), "olive")
    assert results["finding"].tolist() == ["other class", "outlier"]


@pytest.mark.slow
def test_cross_validate_claims_simulates_assumed_and_stated_errors():
    verifier = ClaimVerifier(make_oils(400, 0, ["olive", "hazel"]))

    def validate(**errors):
        classes, detection = wc.cross_validate_claims(verifier, fractions=[0.3], folds=2, **errors)
        assert 0.85 < classes["sensitivity"].mean() < 1
        return detection.loc[detection["fraction"] > 0, "detection_rate"].mean()

    # A 30% blend is 5.4 from the mean. With an error of 6, that is 0.9 deviations: 23% power.
    assert validate() > 0.95
    assert 0.1 < (rate := validate(error=6)) < 0.4
    assert validate(samples=wc.with_errors(OLIVE, 6)) == rate
    assert validate(samples=wc.with_errors(OLIVE, 0.1), error=6) > 0.95
    assert validate(samples=wc.with_errors(OLIVE, "20%"), error="20%") == validate(error="20%")


def test_verify_class_of_one_specimen_gives_no_fraction():
    verifier = ClaimVerifier(make_oils(30, 0).take(slice(31)))
    result = verifier.verify(HAZEL.take([0]), "olive").iloc[0]
    assert result["finding"] == "outlier"
    assert result[["adulterant", "plausible_adulterants", "fraction", "fraction_high"]].isna().all()
    with pytest.raises(wc.InputError, match="at least 5"):
        verifier.verify(HAZEL, "hazel")


@pytest.mark.slow
def test_verify_power_with_half_as_many_features_as_specimens():
    rng, rates = np.random.default_rng(0), []
    for _ in range(10):
        verifier = ClaimVerifier(wc.Dataset(rng.normal(size=(25, 12)), ["a"] * 25))
        X = rng.normal(size=(200, 12)) + np.repeat([0, 6 / np.sqrt(12)], 100)[:, None]
        accepted = verifier.verify(wc.Dataset(X), "a")["accepted"].to_numpy()
        rates.append(accepted.reshape(2, 100).mean(axis=1))
    pure_rate, shifted_rate = np.mean(rates, axis=0)
    assert 0.9 < pure_rate < 0.99
    assert shifted_rate < 0.2


def make_table(X, labels="a", **parts):
    labels = np.repeat(labels, len(X) // np.size(labels))
    return wc.Dataset(pd.DataFrame(X).rename(columns="x{}".format), labels, **parts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("specimen_count", "feature_count", "labels"),
    [(20, 4, ["a"]), (20, 100, ["a"]), (30, 6, ["a", "b", "c"]), (7, 3, ["a"]), (7, 100, ["a"])],
)
def test_verify_level_on_clean_tables(specimen_count, feature_count, labels):
    rng, rates = np.random.default_rng(0), []
    for _ in range(60 // len(labels)):
        means = rng.normal(0, 3, (len(labels), feature_count))
        verifier = ClaimVerifier(make_table(rng.normal(means.repeat(specimen_count, 0)), labels))
        samples = make_table(rng.normal(means[0], size=(200, feature_count)))
        rates.append(np.mean(verifier.compute_p_values(samples, "a") <= 0.05))
    assert np.mean(rates) < 0.05 + 2 * stats.sem(rates)


def test_verify_unknown_adulterant_beside_other_classes(verifier):
    # The shift of 2.8 is orthogonal to both blends. The χ² test with known parameters rejects 59%.
    shifted = wc.Dataset(OLIVE.X + 2.8 * np.array([0, 0.555, 0, -0.832]))
    assert (verifier.compute_p_values(shifted, "olive") <= 0.05).mean() > 0.4


@pytest.mark.parametrize("specimen_count", [5, 9, 15])
@pytest.mark.parametrize("feature_count", [2, 80])
def test_verify_gross_deviation_in_small_class(specimen_count, feature_count):
    rng = np.random.default_rng(specimen_count)
    verifier = ClaimVerifier(make_table(rng.normal(size=(specimen_count, feature_count))))
    samples = make_table(rng.normal(30, size=(20, feature_count)))
    assert (verifier.verify(samples, "a")["finding"] == "outlier").all()
    assert "would pass" in verifier.list_notes()[-1]


@pytest.mark.slow
def test_list_notes_states_pass_rate_of_close_class():
    X = np.random.default_rng(0).normal(np.repeat([[0], [1], [9]], 300, axis=0))
    verifier = ClaimVerifier(make_table(X, ["a", "b", "c"]))
    note = verifier.list_notes(labels=["a"])[-1]
    rate = int(re.search(r"(\d+)% of “b”", note)[1]) / 100
    # It lies between the rates of the one-sided and the two-sided test.
    assert stats.norm.cdf(0.645) - 0.07 < rate < stats.norm.cdf(0.96) + 0.07
    assert "“c”" not in note
    assert "passes" not in "".join(verifier.list_notes(labels=["c"]))


@pytest.mark.parametrize(("limit", "detected"), [(0.05, 0.2), (0, 2500), (0, 1e-4)])
@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.slow
def test_verify_detection_of_undetected_marker(limit, detected, is_logged):
    def add_marker(data, value, flag):
        X = data.X.assign(melamine=value)
        return wc.Dataset(X, data.y, limits=X[["melamine"]] * 0 + flag)

    data = add_marker(OLIVE.take(slice(60)), limit, -1)
    verifier = ClaimVerifier(data.log_scale(["melamine"] if is_logged else []))
    samples = OLIVE.take(slice(60, 260))
    assert verifier.verify(add_marker(samples, limit, -1), "olive")["accepted"].mean() > 0.88
    results = verifier.verify(add_marker(samples, detected, 0), "olive")
    assert set(results["finding"]) == {"outlier"}
    assert set(results["deviating_feature"]) == {"melamine"}


def test_verify_unreadable_cell_is_never_accepted(verifier):
    X = pd.DataFrame([[30, 30, 30, np.nan], [60, 30, 30, np.nan]], columns=list("abcd"))
    results = verifier.verify(wc.Dataset(X, has_unreadable_cells=[True, True]), "olive")
    assert results["finding"].tolist() == ["not tested: unreadable value", "outlier"]
    assert not results["accepted"].any()


@pytest.mark.slow
def test_verify_names_adulterants_only_where_they_fit():
    means = np.array([[0, 0, 0], [20, 0, 0], [20, 0.5, 0], [0, 0, 20]])
    rng, labels = np.random.default_rng(0), ["beef", "pork", "chicken", "lamb"]
    verifier = ClaimVerifier(make_table(rng.normal(means.repeat(40, axis=0)), labels))
    samples = make_table([[0, 0, 0], [8, 0, 0], [0, 0, 20], [8, -9, 0]])
    results = verifier.verify(samples, "beef").fillna({"plausible_adulterants": ""})
    assert results["finding"].tolist() == ["consistent", "blend", "other class", "outlier"]
    assert results["plausible_adulterants"].tolist() == ["", "chicken|pork", "lamb", ""]
    assert results["adulterant"].isna().tolist() == [True, False, False, True]
    assert results["fraction"].isna().tolist() == [True, False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_verify_interval_coverage_with_gaps_in_training(missing_rate):
    rng, blends, covered = np.random.default_rng(0), blend_samples(OLIVE, HAZEL, 0.4), []
    for seed in range(8):
        data = make_oils(40, seed)
        data = replace(data, X=data.X.mask(rng.random(data.X.shape) < missing_rate))
        results = ClaimVerifier(data).verify(blends, "olive").query("finding == 'blend'")
        covered.extend((results["fraction_low"] <= 0.4) & (results["fraction_high"] >= 0.4))
    assert len(covered) > 3000
    assert np.mean(covered) > 0.94


@pytest.mark.slow
def test_verify_independent_of_row_order_and_units():
    rng, names = np.random.default_rng(0), [f"mz_{mass}" for mass in range(40, 65)]
    X = pd.DataFrame(rng.normal(np.repeat([[0], [1]], 30, axis=0), size=(60, 25)), columns=names)
    data = wc.Dataset(X, np.repeat(["a", "b"], 30))
    samples = wc.Dataset(pd.DataFrame(rng.normal(0.3, size=(50, 25)), columns=names))
    expected = ClaimVerifier(data).verify(samples, "a")
    factors = np.where(X.columns == "mz_43", 1e7, 1)
    changed = replace(data, X=X * factors).take(rng.permutation(60))
    results = ClaimVerifier(changed).verify(wc.Dataset(samples.X * factors), "a")
    pd.testing.assert_frame_equal(results, expected, atol=1e-5)


def test_compute_residuals_matches_regression_on_other_features():
    rng = np.random.default_rng(0)
    first = rng.normal(size=2000)
    verifier = ClaimVerifier(make_table(np.c_[first, 0.8 * first + rng.normal(0, 0.6, 2000)]))
    residuals = verifier.compute_residuals(make_table([[2.0, -1.0]]), "a")
    np.testing.assert_allclose(residuals["from_mean"], [2, -1], rtol=0.08)
    np.testing.assert_allclose(residuals["from_others"], [2.8 / 0.6, -2.6 / 0.6], rtol=0.08)


@pytest.mark.slow
def test_verify_controls_calibrate_a_shifted_batch():
    def shift(data):
        return replace(data, X=(data.X - 30) * 1.5 + [33, 30, 27, 30])

    training, batch = OLIVE.take(slice(150)), shift(OLIVE.take(slice(180, None)))
    assert fit_verifier(training).verify(batch, "olive")["accepted"].mean() < 0.4
    updated = fit_verifier(training, controls=shift(OLIVE.take(slice(150, 180))))
    assert updated.verify(batch, "olive")["accepted"].mean() > 0.88
    assert not updated.verify(wc.Dataset(batch.X + np.array([0, 15, 0, 0])), "olive")[
        "accepted"
    ].any()
