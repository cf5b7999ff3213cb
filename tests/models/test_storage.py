import io
import json
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.datasets import make_moons
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import wineclass as wc
from wineclass.models import storage
from wineclass.models.families import FAMILIES
from wineclass.models.serialization import Decoder, Encoder
from wineclass.models.storage import encode_model

pytestmark = pytest.mark.filterwarnings("error:This release cannot use")
FIXTURES = Path(__file__).with_name("model_files")
RELEASED_FAMILIES = [
    *("uncertainty", "neighbors", "kmeans", "network", "pls_da", "linear_discriminant"),
    *("random_forest", "gradient_boosting"),
]
TRAIN, _, TEST = wc.random_split(wc.load_wine(), 0)
SAMPLES = wc.disturb(TEST, TRAIN.X.std() / 2)
FAST_SETTINGS = {"random_forest": {"n_estimators": 5}, "gradient_boosting": {"max_iter": 5}}
METHODS = [
    *(wc.Method(family, **FAST_SETTINGS.get(family, {})) for family in FAMILIES),
    wc.Method("uncertainty", priors={1: 0.2, 2: 0.3, 3: 0.5}, shape="round"),
    wc.Method("neighbors", metric="mahalanobis", covariance_of=2),
    wc.Method("kmeans", metric="cityblock", whiten=True),
    wc.Method("network", network="cascade", trainer="lm", hidden_layer_sizes=(3, 2)),
    wc.Method("pls_da", preprocessing=["msc", "savgol:5,2,1", "snv"]),
]


@pytest.fixture(scope="module")
def content():
    return encode_model(wc.fit_model(wc.Method("linear_discriminant"), TRAIN))


def edit_member(content, member, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as original:
        members = {name: original.read(name) for name in original.namelist()}
    members[member] = edit(members[member])
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_load_model_gives_identical_results(method, tmp_path):
    model = wc.fit_model(method, TRAIN.log_scale(["Proline"]), 3)
    wc.save_model(model, tmp_path / "wine.wcm")
    loaded = wc.load_model(tmp_path / "wine.wcm")
    assert (loaded.method, loaded.random_state, loaded.steps) == (method, 3, model.steps)
    assert_frame_equal(loaded.assess(SAMPLES), model.assess(SAMPLES), check_exact=True)


@pytest.mark.slow
def test_load_model_restores_the_experts():
    X, y = make_moons(400, noise=0.1, random_state=0)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(400, 6))])
    data = wc.Dataset(pd.DataFrame(X).add_prefix("x"), y)
    model = wc.fit_model(wc.Method("uncertainty"), data)
    loaded, samples = wc.load_model(encode_model(model)), wc.disturb(data, 0.2)
    assert len(loaded.classifier.expert_weights_) > 1
    assert_frame_equal(loaded.assess(samples), model.assess(samples), check_exact=True)
    assert_series_equal(*(one.explain(samples.take([0])).evidence for one in (loaded, model)))


@pytest.mark.slow
def test_load_model_restores_the_whole_table(tmp_path):
    (tmp_path / "known.csv").write_text(
        "id,class,u [mag],u_err,g [mag],secret,member_weight\n"
        + "".join(
            f"00{n // 2},{n // 6},{n * 1.5},0.1,{'<' * (n % 2)}{n + 1.2},7.{n}1,{n + 1}\n"
            for n in range(12)
        )
    )
    raw = wc.read_table(tmp_path / "known.csv")
    u, g = raw.features[:2]
    data = raw.derive({"ratio": f"`{u}` / `{g}`"}).log_scale([u]).select(["ratio", u])
    content = encode_model(wc.score_model(wc.fit_model(wc.Method("neighbors", tune=True), data)))
    model = wc.load_model(content)
    for restored, expected in (model.data, data), (model.data.raw, raw.select([u, g])):
        for part in "X", "errors", "limits":
            assert_frame_equal(getattr(restored, part), getattr(expected, part))
        assert_series_equal(restored.y, expected.y)
        assert_series_equal(restored.weights, expected.weights)
        np.testing.assert_array_equal(restored.groups, expected.groups)
        assert restored.units == expected.units
    np.testing.assert_array_equal(model.data.error_covariances, data.error_covariances)
    assert model.data.reading == replace(data.reading, path=None)
    assert model.data.notes == data.notes
    assert model.searched_method == wc.Method("neighbors", tune=True)
    assert 0 < model.scores["accuracy"] <= 1
    assert tmp_path.name not in zipfile.ZipFile(io.BytesIO(content)).read("model.json").decode()


def test_load_model_takes_a_single_class():
    model = wc.fit_model(wc.Method("uncertainty", preprocessing="snv"), TRAIN.take(TRAIN.y == 1))
    assert wc.load_model(encode_model(model)).classes == [1]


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
    assert_frame_equal(model.assess(TEST), wc.load_model(content).assess(TEST))


def test_load_model_refuses_a_newer_format(content):
    newer = edit_member(content, "model.json", lambda _: json.dumps({"format_version": 2}))
    with pytest.raises(wc.InputError, match=r"format version 2.*upgrade"):
        wc.load_model(newer)


def test_load_model_refuses_an_oversized_file(content, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(wc.InputError, match="too large"):
        wc.load_model(content)


@pytest.mark.parametrize(
    ("member", "edit"),
    [
        ("state.json", lambda text: text.replace(b"MedianImputer", b"RemovedImputer")),
        ("state.bin", lambda data: bytes(len(data))),
    ],
)
def test_load_model_refits_unusable_state_and_says_so(content, member, edit):
    with pytest.warns(UserWarning, match="refitted.*are unchanged"):
        model = wc.load_model(edit_member(content, member, edit))
    assert_frame_equal(model.assess(TEST), wc.load_model(content).assess(TEST))
    assert "refitted" in model.provenance["note"]


@pytest.mark.parametrize(
    "name", ["pathlib:Path", "wineclass.io.writing:to_csv", "wineclass.metrics:np", "sklearn:clone"]
)
def test_decoder_refuses_names_outside_the_estimators(name):
    with pytest.raises(TypeError, match="not allowed"):
        Decoder(b"").decode(["global", name])


def test_decoder_refuses_a_tree_with_an_invalid_index():
    tree = DecisionTreeClassifier().fit(TRAIN.X, TRAIN.y).tree_
    tree.children_left[0] = 10**6
    node = (encoder := Encoder()).encode(tree)
    with pytest.raises(ValueError, match="out of range"):
        Decoder(encoder.buffer.getvalue()).decode(json.loads(json.dumps(node)))


def test_save_model_leaves_the_old_file_if_it_fails(tmp_path):
    (path := tmp_path / "wine.wcm").write_text("earlier")
    with pytest.raises(wc.InputError, match="from a Method"):
        wc.save_model(wc.fit_model(GaussianNB(), TRAIN), path)
    with pytest.raises(wc.InputError, match=r"end it with \.wcm"):
        wc.save_model(wc.fit_model(wc.Method("neighbors"), TRAIN), tmp_path / "wine.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("family", RELEASED_FAMILIES)
def test_load_model_opens_format_version_1(family):
    """These files are never regenerated. A release may refit them, but must lose nothing."""
    warnings.filterwarnings("ignore", "This release cannot use")  # overrides the module's mark
    model, iris = wc.load_model(FIXTURES / f"v1_{family}.wcm"), wc.load_iris()
    expected = iris.take(slice(None, None, 5))
    assert model.method.family == family
    assert model.scores["accuracy"] > 0.6
    assert model.features == ["Petal width", "Petal length", "ratio"]
    assert_series_equal(model.data.y, expected.y)
    np.testing.assert_allclose(model.data.X["Petal width"], np.log10(expected.X["Petal width"]))
    np.testing.assert_allclose(model.data.raw.errors, 0.02 * expected.X[model.data.raw.features])
    assert model.data.error_covariances[0, 1, 2] > 0
    predicted = model.predict(iris.take([1, 122]))
    assert predicted.tolist() == ["setosa", "virginica"]
