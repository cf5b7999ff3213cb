"""A saved model's alpha and assumed error apply wherever a call gives none."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import wineclass as wc
from tests.models.archives import Archive
from wineclass.inference.model_file import encode_model

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
TRAIN, _, TEST = wc.random_split(wc.load_iris(), 0)
ALPHA, ERROR = 0.4, "10%"


@pytest.fixture(scope="module")
def model():
    data = TRAIN.derive({"ratio": "`Petal length` / `Sepal length`"}).log_scale(["Petal width"])
    return wc.fit_model(wc.Method("uncertainty"), data)


@pytest.fixture(scope="module")
def loaded(model):
    return wc.load_model(encode_model(model.with_defaults(ALPHA, ERROR)))


CLASSIFY = {
    "apply_model": wc.apply_model,
    "apply_model_per_sample": wc.apply_model_per_sample,
    "classify_samples": lambda model, samples: wc.classify_samples(model, samples).results,
    "estimate_class_fractions": wc.estimate_class_fractions,
    "select_by_purity": lambda model, samples: (
        wc.select_by_purity(model, samples, "setosa", 0.6).curve
    ),
}
VERIFY = {
    "verify_claims": wc.verify_claims,
    "verify_claims_per_sample": wc.verify_claims_per_sample,
    "verify_samples": lambda *args, **options: wc.verify_samples(*args, **options).results,
    "fit_verifier": lambda model, *args, **options: wc.fit_verifier(model).verify(*args, **options),
}


@pytest.mark.parametrize("name", CLASSIFY)
def test_classifying_uses_the_saved_error(name, model, loaded):
    expected = CLASSIFY[name](model, wc.with_errors(TEST, ERROR))
    assert_frame_equal(CLASSIFY[name](loaded, TEST), expected)
    assert not CLASSIFY[name](model, TEST).equals(expected)


@pytest.mark.parametrize("name", VERIFY)
def test_verifying_uses_the_saved_alpha_and_error(name, model, loaded):
    verify, samples = VERIFY[name], wc.with_errors(TEST, ERROR)
    expected = verify(model, samples, "virginica", alpha=ALPHA)
    assert_frame_equal(verify(loaded, TEST, "virginica"), expected)
    overridden = verify(loaded, TEST, "virginica", alpha=0.001)
    assert_frame_equal(overridden, verify(model, samples, "virginica", alpha=0.001))
    assert overridden["accepted"].sum() > expected["accepted"].sum()


def test_files_record_the_settings_that_apply(loaded, tmp_path):
    content, output = TEST.X.to_csv().encode(), tmp_path / "out.csv"
    assert wc.classify_file(loaded, content, output).settings["error"] == ERROR
    assert wc.classify_file(loaded, content, output, error=0).settings["error"] == 0
    settings = wc.verify_file(loaded, content, output, "virginica").settings
    assert (settings["alpha"], settings["error"]) == (ALPHA, ERROR)
    results = pd.read_csv(output)
    assert results["accepted"].equals(results["p_value"] > ALPHA)


def test_assumed_error_leaves_the_claim_probes_unchanged(model, loaded):
    plain, with_error = (Archive(encode_model(one)).arrays for one in (model, loaded))
    assert plain["probes/claims/p_value"].tolist() == with_error["probes/claims/p_value"].tolist()


def test_copies_keep_the_defaults(loaded):
    for copy in loaded.with_priors("uniform"), loaded.with_controls(TEST), wc.score_model(loaded):
        assert (copy.alpha, copy.error) == (ALPHA, ERROR)
        assert copy.provenance == loaded.provenance  # so reports repeat any warning


@pytest.mark.parametrize("options", [{"alpha": 5}, {"error": "some"}])
def test_with_defaults_refuses_invalid_values(model, options):
    with pytest.raises(wc.InputError, match=r"significance level|not a measurement error"):
        model.with_defaults(**options)
