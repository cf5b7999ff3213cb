"""Files of every released format open whole. write_model_files.py says where they come from."""

import json
import re
import warnings

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import wineclass as wc
from tests.models.archives import Archive
from tests.models.write_model_files import DIRECTORY, compute_results, describe_stored_parts
from wineclass.inference.model_file import encode_model

EXPECTED = {
    f"{path.stem}_{name}": case
    for path in sorted(DIRECTORY.glob("*.json"))
    for name, case in json.loads(path.read_text()).items()
}
SIMPLE_FAMILIES = [
    *("uncertainty", "neighbors", "kmeans", "network", "pls_da", "linear_discriminant"),
    *("random_forest", "gradient_boosting"),
]
# The families whose fit has changed since a release, and how far that may move the probabilities
# of an average sample, with a warning. For the last two, only the fit of the temperature differs.
MAX_MEAN_CHANGES = {"uncertainty": 0.1, "network": 0.01, "pls_da": 0.01}


def load_and_record_warnings(source):
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        model = wc.load_model(source)
    return model, " ".join(str(warning.message) for warning in caught)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_released_file_opens_whole(name):
    expected = EXPECTED[name]
    model, warning = load_and_record_warnings(DIRECTORY / f"{name}.wcm")
    saved_again = wc.load_model(encode_model(model))
    for parts in map(describe_stored_parts, (model, saved_again)):
        assert {key: parts[key] for key in expected["parts"]} == expected["parts"]

    results = compute_results(model)
    assert compute_results(saved_again) == results
    changes = np.abs(np.subtract(results["probabilities"], expected["probabilities"]))
    if "the probabilities differ" in warning:
        assert "have changed" in model.provenance["note"]
        assert changes.max(axis=1).mean() < MAX_MEAN_CHANGES[model.method.family]
    else:
        assert changes.max(initial=0) < 1e-4
        assert results["predicted"] == expected["predicted"]


def test_version_1_keeps_its_held_out_predictions():
    content = (DIRECTORY / "v1b_controls.wcm").read_bytes()
    stored = np.frombuffer(Archive(content).other_members["held_out.bin"])
    np.testing.assert_array_equal(wc.load_model(content).held_out.probabilities.ravel(), stored)


def test_version_1_opens_without_its_object_graph():
    archive = Archive(content := (DIRECTORY / "v1a_forest.wcm").read_bytes())
    del archive.other_members["state.json"], archive.other_members["state.bin"]
    model = wc.load_model(archive.to_bytes())
    assert_frame_equal(model.assess(model.data), wc.load_model(content).assess(model.data))


def test_version_1_setting_that_names_a_function_is_refused():
    archive = Archive((DIRECTORY / "v1a_forest.wcm").read_bytes())
    archive.header["method"]["settings"] += ["criterion", ["global", "wineclass.metrics:f"]]
    with pytest.raises(wc.InputError, match="no object is ever constructed"):
        wc.load_model(archive.to_bytes())


@pytest.mark.parametrize("family", SIMPLE_FAMILIES)
def test_version_1_opens_for_every_family(family):
    model, warning = load_and_record_warnings(DIRECTORY / f"v1_{family}.wcm")
    if family == "pls_da":  # its temperature is now fitted to a tighter tolerance
        assert re.search(r"probabilities differ by up to 0\.000\d", warning)
    elif family != "uncertainty":
        assert not warning  # so the stored probes are reproduced
    iris = wc.load_iris()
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
