import json
import os
import platform
import subprocess
import sys
import zipfile
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from sklearn.covariance import LedoitWolf
from sklearn.naive_bayes import GaussianNB

import wineclass as wc
from tests.models.archives import Archive
from tests.models.write_model_files import (
    describe_stored_parts,
    make_assay_table,
    make_threshold_table,
)
from wineclass.data.reading import Reading
from wineclass.inference import claims
from wineclass.inference.model_file import encode_model
from wineclass.models import schema, storage
from wineclass.models.families import FAMILIES
from wineclass.ui.report import build_report
from wineclass.uncertainty import classifier
from wineclass.uncertainty.verdicts import thresholds

pytestmark = pytest.mark.filterwarnings("error:(The model file|.*wcm):UserWarning")
TRAIN, VALIDATION, TEST = wc.random_split(wc.load_wine(), 0)
SAMPLES = wc.disturb(TEST, TRAIN.X.std() / 2)
FAST_SETTINGS = {"random_forest": {"n_estimators": 5}, "gradient_boosting": {"max_iter": 5}}
METHODS = [
    *(wc.Method(family, **FAST_SETTINGS.get(family, {})) for family in FAMILIES),
    wc.Method("uncertainty", priors={1: 0.2, 2: 0.3, 3: 0.5}, shape="round"),
    wc.Method("uncertainty", smoothing=0),
    wc.Method("neighbors", metric="mahalanobis", covariance_of=2),
    wc.Method("neighbors", metric="minkowski", p=np.inf),
    wc.Method("kmeans", metric="cityblock", whiten=True),
    wc.Method("network", network="cascade", trainer="lm", hidden_layer_sizes=(3, 2)),
    wc.Method("network", trainer="br", hidden_layer_sizes=2),
    wc.Method("pls_da", preprocessing=["msc", "savgol:5,2,1", "snv"]),
]


@pytest.fixture(scope="module")
def content():
    return encode_model(wc.fit_model(wc.Method("pls_da"), TRAIN))


def assert_same_results(loaded, model, samples=SAMPLES):
    assert_frame_equal(loaded.assess(samples), model.assess(samples), check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_load_model_gives_identical_results(method, tmp_path):
    model = wc.fit_model(method, TRAIN.log_scale(["Proline"]), 3, VALIDATION)
    wc.save_model(model, tmp_path / "wine.wcm")
    loaded = wc.load_model(tmp_path / "wine.wcm")
    assert (loaded.method, loaded.random_state, loaded.steps) == (method, 3, model.steps)
    assert "note" not in loaded.provenance
    assert_same_results(loaded, model)
    header = zipfile.ZipFile(tmp_path / "wine.wcm").read("model.json")
    json.loads(header, parse_constant=pytest.fail)  # strict JSON has no NaN or Infinity


@pytest.mark.slow
def test_load_model_restores_the_experts_without_a_search(monkeypatch):
    data = make_threshold_table()
    model = wc.fit_model(wc.Method("uncertainty"), data)
    monkeypatch.setattr(wc.UncertaintyClassifier, "_search_settings", None)
    monkeypatch.setattr(classifier, "calibrate_typicality", None)
    loaded, samples = wc.load_model(encode_model(model)), wc.disturb(data, 0.2)
    assert len(loaded.classifier.expert_weights_) > 1
    assert_same_results(loaded, model, samples)
    assert_series_equal(*(one.explain(samples.take([0])).evidence for one in (loaded, model)))
    mixtures = (one.classifier.without_experts() for one in (loaded, model))
    assert_frame_equal(*(mixture.assess(samples.X) for mixture in mixtures))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        (wc.Method("random_forest", n_estimators=5), {"random_state": None}),
        (wc.Method("random_forest", n_estimators=5, random_state=None), {}),
        (wc.Method("random_forest", n_estimators=5, random_state=np.random.RandomState(1)), {}),
        (wc.Method("random_forest", n_estimators=5), {"sample_weight": np.arange(len(TRAIN))}),
        (
            wc.Method("gradient_boosting", max_iter=30, early_stopping=True, n_iter_no_change=1),
            {"validation": wc.disturb(VALIDATION, TRAIN.X.std())},
        ),
    ],
)
def test_load_model_repeats_a_fit_with_its_seed_weights_and_validation_rows(method, options):
    model = wc.fit_model(method, TRAIN, **options)
    assert_same_results(wc.load_model(encode_model(wc.load_model(encode_model(model)))), model)


@pytest.mark.slow
def test_load_model_restores_the_whole_table():
    data = make_assay_table().exclude(["003"]).relabel({"007": "Sardegna"}).keep_suspects()
    model = wc.score_model(wc.fit_model(wc.Method("pls_da"), data))
    loaded = wc.load_model(encode_model(model))
    assert describe_stored_parts(loaded) == describe_stored_parts(model)
    assert (loaded.data.reading, loaded.data.notes) == (data.reading, data.notes)
    np.testing.assert_array_equal(loaded.held_out.probabilities, model.predict_held_out())


@pytest.mark.slow
def test_model_file_holds_no_path_and_no_unused_column(tmp_path):
    table = TRAIN.X.iloc[:, :2].assign(secret=7654.321 + np.arange(len(TRAIN)), label=TRAIN.y)
    table.to_csv(tmp_path / "known.csv", index=False)
    data = wc.read_table(tmp_path / "known.csv", label="label")
    data = data.log_scale(data.features[:1]).select(data.features[:2])
    archive = Archive(encode_model(wc.fit_model(wc.Method("neighbors"), data)))
    assert tmp_path.name not in json.dumps(archive.header)
    assert archive.arrays["source/values"].shape == (len(TRAIN), 2)


def test_schema_has_every_field_of_a_reading():
    expected = {field.name for field in fields(Reading)} - {"path"}
    assert set(schema.StoredReading.__struct_fields__) == expected


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (pd.to_datetime([1, 2, 4, 8, 9, 9], unit="D").rename("day"), [True, False] * 3),
        (pd.Index(["007", "a", None, "é", "a", ""]), [1.0, 2.0] * 3),
        (pd.Index([1, "a", 2.5, 4, 5, 6]), ["1", "01"] * 3),
    ],
)
def test_load_model_restores_ids_and_labels_of_any_type(ids, labels):
    data = wc.Dataset(pd.DataFrame(np.arange(12.0).reshape(6, 2), ids), labels)
    loaded = wc.load_model(encode_model(wc.fit_model(wc.Method("neighbors"), data))).data
    assert_index_equal(loaded.X.index, ids)
    assert_frame_equal(loaded.X, data.X)
    assert_series_equal(loaded.y, data.y)


def test_load_model_takes_a_single_class():
    model = wc.fit_model(wc.Method("uncertainty", preprocessing="snv"), TRAIN.take(TRAIN.y == 1))
    assert wc.load_model(encode_model(model)).classes == [1]


@pytest.mark.parametrize("family", ["uncertainty", "pls_da", "gradient_boosting"])
@pytest.mark.parametrize("numeric_count", [0, 2])
@pytest.mark.slow
def test_load_model_restores_categories(family, numeric_count):
    colors = pd.Categorical.from_codes(np.arange(len(TRAIN)) % 3 - (TRAIN.y == 1), [*"wrp"])
    X = TRAIN.X.iloc[:, :numeric_count].copy()
    X.insert(0, "color", colors)
    data = replace(TRAIN, X=X).log_scale(X.columns[1:2])
    model = wc.fit_model(wc.Method(family, **FAST_SETTINGS.get(family, {})), data)
    loaded = wc.load_model(encode_model(model))
    assert_frame_equal(loaded.data.X, data.X)
    assert_frame_equal(loaded.data.raw.X, X)
    assert_same_results(loaded, model, data.raw)


@pytest.mark.slow
def test_load_model_keeps_a_default_that_a_later_release_has_changed():
    model = wc.fit_model(wc.Method("neighbors", n_neighbors=5, scaling="none"), TRAIN)
    archive = Archive(encode_model(model))
    archive.header["method"]["settings"] = {}  # as if these had been the defaults
    archive.header["resolved_settings"]["removed_parameter"] = 1
    loaded = wc.load_model(archive.to_bytes())
    assert loaded.method == model.method
    assert_same_results(loaded, model)


@pytest.mark.slow
def test_load_model_opens_a_file_with_an_unknown_setting_or_field(content):
    archive = Archive(content)
    archive.header["method"]["settings"]["renamed_parameter"] = 1
    archive.header["table"]["later_field"] = 1
    with pytest.warns(UserWarning, match="no setting 'renamed_parameter', and ignores it.$"):
        assert_same_results(wc.load_model(archive.to_bytes()), wc.load_model(content))


def test_load_model_refuses_a_seed_that_only_a_later_fit_would_use(content):
    archive = Archive(content)
    archive.header["method"]["settings"]["random_state"] = -1
    with pytest.raises(wc.InputError, match="cannot fit it: Seed must be"):
        wc.load_model(archive.to_bytes())


@pytest.mark.slow
def test_load_model_bounds_the_cost_of_a_fit():
    archive = Archive(encode_model(wc.fit_model(wc.Method("kmeans"), TRAIN)))
    archive.header["resolved_settings"]["n_init"] = 10**12
    with pytest.warns(UserWarning, match="n_init is reduced to 1,000"):
        assert wc.load_model(archive.to_bytes()).classifier.n_init == 1000


@pytest.mark.parametrize("edit", [np.zeros_like, np.transpose, lambda array: array * np.nan])
def test_load_model_refits_an_unusable_state_and_says_so(content, edit):
    archive = Archive(content)
    archive.arrays["state/coefficients"] = edit(archive.arrays["state/coefficients"])
    with pytest.warns(UserWarning, match="so the model was fitted again.$"):
        model = wc.load_model(archive.to_bytes())
    assert_same_results(model, wc.load_model(content))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "constant", "value", "expected"),
    [
        (thresholds, "MIN_LOG_RATIO", 1e9, "verdicts differ for"),
        (claims, "STATISTIC_WEIGHTS", (1, 1, 1, 9), "claims' p-values differ by up to"),
    ],
)
def test_later_release_says_what_has_changed(module, constant, value, expected, monkeypatch):
    archive = Archive(encode_model(wc.score_model(wc.fit_model(wc.Method("uncertainty"), TRAIN))))
    archive.header["software_digest"] = "of an earlier release"
    assert wc.load_model(archive.to_bytes()).held_out.probabilities is not None
    monkeypatch.setattr(module, constant, value)
    with pytest.warns(UserWarning, match=f"have changed: the {expected}"):
        model = wc.load_model(archive.to_bytes())
    for record in wc.classify_samples(model, TEST), wc.verify_samples(model, TEST, 1):
        assert "Validate the model again" in build_report(record=record)


@pytest.mark.parametrize("seed", range(20))
def test_load_model_refuses_damage_or_is_unaffected(content, seed):
    rng = np.random.default_rng(seed)
    damaged, position = bytearray(content), rng.integers(len(content))
    damaged[position] ^= 0xFF
    with pytest.raises(wc.InputError, match="damaged"):
        wc.load_model(content[:position])
    try:
        model = wc.load_model(bytes(damaged))
    except wc.InputError:
        return
    assert_same_results(model, wc.load_model(content))


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("table/values", np.zeros((3, 13)), r"'table/values' has shape \(3, 13\)"),
        ("table/values", np.zeros((10**12, 0)), "has the shape"),
        ("table/labels", np.array([print]), "copy.$"),  # an array of objects is a pickle
        ("held_out", np.full((len(TRAIN), 3), 2.0), "outside the range"),
    ],
)
def test_load_model_refuses_an_invalid_array(content, name, array, cause):
    archive = Archive(content)
    archive.arrays[name] = array
    with pytest.raises(wc.InputError, match=f"is damaged.*{cause}"):
        wc.load_model(archive.to_bytes())


def test_load_model_refuses_a_newer_format(content):
    archive = Archive(content)
    archive.header = {"format_version": 3}
    with pytest.raises(wc.InputError, match=r"format version 3.*upgrade"):
        wc.load_model(archive.to_bytes())


def test_load_model_bounds_the_unpacked_size(content, monkeypatch):
    with pytest.raises(wc.InputError, match="unsupported compression"):
        wc.load_model(Archive(content).to_bytes(zipfile.ZIP_LZMA))
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(wc.InputError, match="too large"):
        wc.load_model(content)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (GaussianNB(), {}, "from a Method"),
        (
            wc.Method("linear_discriminant", solver="lsqr", covariance_estimator=LedoitWolf()),
            {},
            "covariance_estimator holds a LedoitWolf",
        ),
        (wc.Method("pls_da"), {"groups": np.arange(len(TRAIN))}, "fit parameter groups"),
        (wc.Method("random_forest", n_estimators=1, n_jobs=1001), {}, "n_jobs up to 1,000"),
    ],
)
@pytest.mark.slow
def test_save_model_leaves_the_old_file_if_it_fails(method, options, message, tmp_path):
    (path := tmp_path / "wine.wcm").write_text("earlier")
    with pytest.raises(wc.InputError, match=message):
        wc.save_model(wc.fit_model(method, TRAIN, **options), path)
    with pytest.raises(wc.InputError, match=r"end it with \.wcm"):
        wc.save_model(wc.fit_model(wc.Method("neighbors"), TRAIN), tmp_path / "wine.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names the kernels of x86 processors")
def test_model_file_gives_the_same_results_on_another_processor(tmp_path):
    """Refitting the experts must not amplify the rounding of older SIMD and BLAS kernels."""
    model = wc.fit_model(wc.Method("uncertainty"), make_threshold_table())
    assert "boosted trees" in model.classifier.expert_weights_.index
    wc.save_model(model, path := tmp_path / "experts.wcm")
    kernels = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3"}
    code = "import sys, wineclass as wc; print(wc.load_model(sys.argv[1]).provenance.get('note'))"
    command = [sys.executable, "-c", code, path]
    assert subprocess.check_output(command, env=os.environ | kernels, text=True) == "None\n"
