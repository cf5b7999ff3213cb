import json

import numpy as np
import pytest

import wineclass as wc
from tests.models.archives import Archive
from tests.ui.user import User, make_table
from wineclass.inference.model_file import encode_model
from wineclass.models.families import FAMILIES
from wineclass.ui import TABLE_VARIABLE


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_uploaded_model_gives_the_verdicts_without_a_refit(script_user, family, monkeypatch):
    user, table = script_user, make_table(30, 3, 2)
    user.upload_table(table)
    user.edit_column("f1", "log scale", True)
    user.open_page("New samples", method=wc.Method(family).name)
    user.upload_file("new.csv", samples := table[:4].drop(columns="class"))
    expected = user.get_numbers("verdicts")
    view = user.open_view("New samples", "Model file")
    assert "contains the training rows" in view.summary.note
    content = user.download_file(view.downloads["model"])
    assert wc.load_model(content).scores == user.run_script()[0]["model"].scores != {}

    monkeypatch.setattr(wc, "fit_model", None)
    user.upload_table(content, "lab.wcm")
    assert f"Method: {wc.Method(family).name}" in user.get_content("notes")["lines"]
    user.open_page("New samples", seed=4)
    user.upload_file("new.csv", samples)
    assert user.get_control("method").disabled
    assert user.get_numbers("verdicts").equals(expected)
    assert user.run_script()[0]["verdicts"].equals(expected)


def test_damaged_model_file_keeps_the_table(user):
    view = user.upload_table(b"not a zip file", "lab.wcm")
    assert view.summary.sentence.startswith("lab.wcm is damaged")
    assert user.state.data.name == "wine"


@pytest.mark.slow
def test_served_model_file_is_selected(tmp_path, monkeypatch):
    wc.save_model(wc.fit_model(wc.Method("neighbors"), wc.load_iris()), path := tmp_path / "a.wcm")
    monkeypatch.setenv(TABLE_VARIABLE, json.dumps({"file": str(path), "name": "a.wcm"}))
    user = User()
    user.assert_complete()
    assert user.state.model.provenance["file"] == "a.wcm"
    user.app.close()


@pytest.mark.slow
def test_model_file_keeps_the_significance_level_and_the_error(script_user):
    user, table = script_user, make_table(30, 3, 2)
    user.upload_table(table)
    view = user.open_view("New samples", "Model file", alpha=0.001, error_percent=2.0)
    assert user.run_script()[0]["model"].alpha == 0.001
    user.upload_table(user.download_file(view.downloads["model"]), "lab.wcm")
    user.open_page("New samples")
    user.upload_file("new.csv", table[:4].drop(columns="class"))
    user.open_view("New samples", "Claims")
    assert user.get_control("alpha").value == 0.001
    assert user.get_control("saved_error").disabled
    samples = user.state.samples
    np.testing.assert_allclose(samples.errors, 0.02 * samples.X.abs())


@pytest.mark.filterwarnings("ignore:lab.wcm")
def test_changed_results_are_shown_as_a_warning(user):
    archive = Archive(encode_model(wc.fit_model(wc.Method("neighbors"), wc.load_iris())))
    archive.arrays["probes/assessment/probabilities"][0] = 0.5
    view = user.upload_table(archive.to_bytes(), "lab.wcm")
    assert "the probabilities differ by up to 0.5" in view.summary.warning
