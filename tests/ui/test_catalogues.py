import io

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from tests.ui.user import make_table


@pytest.fixture
def samples(script_user):
    """Noisier samples, of which 80% are of the first class."""
    table = make_table(400, 2, 2, seed=3)
    script_user.upload_table(table[:100])
    script_user.open_page("New samples", method="Linear discriminant")
    samples = pd.concat([table[100::2][:120], table[101::2][:30]]).assign(ra=10.123456789)
    script_user.upload_file("new.csv", samples.drop(columns="class"))
    return samples


@pytest.mark.slow
def test_fractions_cover_the_true_mix(user, samples):
    user.open_view("New samples", "Fractions")
    user.assert_complete()
    fractions = user.get_numbers("fractions")
    assert fractions.loc["kind 0", "low"] < 0.8 < fractions.loc["kind 0", "high"]
    assert user.run_script()[0]["mix"].fractions.equals(fractions)


@pytest.mark.slow
def test_selection_follows_the_purity_and_the_dragged_threshold(user, samples):
    view = user.open_view("New samples", "Selection", label="kind 1", purity=60)
    user.set_controls(keep="ra", format=".parquet")
    user.assert_complete()
    expected = wc.select_by_purity(user.state.model, user.state.samples, "kind 1", 0.6)
    saved = pd.read_parquet(io.BytesIO(user.download_file(view.downloads["selection"])))
    assert saved["id"].tolist() == samples["id"][expected.mask].tolist()
    assert (saved["ra"] == 10.123456789).all()
    assert "10.1234568" in user.get_content("selected")["table"]["rows"][0]
    assert saved["adjusted_probability"].min() >= expected.threshold
    assert f"adjusted probability of {expected.threshold:.4g} or more" in view.summary.sentence

    user.click_card("curve", x=0.5)
    variables = user.run_script()[0]
    assert variables["record"].selection.completeness == pytest.approx(0.5, abs=0.03)
    assert variables["selected"].equals(user.get_numbers("selected"))
    assert len(variables["selected"]) < len(saved)
    assert "Few held-out rows pass" in user.click_card("curve", x=0).summary.note
    user.click_button("reset")
    assert len(user.get_numbers("selected")) == len(saved)


@pytest.mark.slow
def test_controls_calibrate_a_shifted_batch(user, samples):
    shifted = samples.assign(f0=samples["f0"] + 30)
    user.upload_file("new.csv", shifted.drop(columns="class"))
    view = user.open_view("New samples", "Fractions")
    assert "“f0” by +" in view.summary.warning
    assert "measure 20 samples" in view.summary.warning

    user.upload_file("no_labels.csv", shifted.drop(columns="class"), "controls")
    assert user.state.controls is None
    controls = make_table(30, 2, 2, seed=3).assign(f0=lambda table: table["f0"] + 30)
    user.upload_file("controls.csv", controls, "controls")
    assert "resembles the 30 controls" in user.view.summary.note
    assert user.run_script()[0]["record"].mix.fractions.equals(user.get_numbers("fractions"))
    user.reload()
    assert len(user.state.controls) == 30
    user.click_button("remove_controls")
    assert user.view.summary.warning


def test_negative_prior_is_refused(user):
    user.open_page("New samples", has_priors=True)
    with pytest.raises(wc.InputError, match="cannot be negative"):
        user.get_control("priors").parse_value({"1": -1})


@pytest.mark.slow
def test_unreachable_purity_keeps_the_curve(user, samples):
    view = user.open_view("New samples", "Selection", label="kind 1", purity=99.9)
    assert "cannot be reached" in view.summary.sentence
    assert "figure" in user.get_content("curve")
    assert view.downloads["selection"].dimmed


@pytest.mark.slow
def test_representativeness_names_a_shifted_feature(user, samples):
    user.upload_file("new.csv", samples.drop(columns="class").assign(f1=samples["f1"] + 2.5))
    view = user.open_view("New samples", "Representativeness")
    assert user.get_content("distributions")["title"] == "Distributions of f1"
    assert "“f1”" in user.get_content("warnings")["lines"][0]
    assert view.summary.sentence in user.run_script()[1]
    user.click_card("features", row=0)
    assert user.get_content("distributions")["title"] == "Distributions of f0"


@pytest.mark.slow
def test_estimated_priors_match_classify_file(user, samples):
    view = user.set_controls(method="Uncertainty", has_priors="estimate")
    record = wc.classify_file("mine.csv", "new.csv", "out.csv", priors="estimate")
    verdicts = user.get_numbers("verdicts")
    np.testing.assert_allclose(verdicts["p_kind 0"], record.results["p_kind 0"])
    assert user.run_script()[0]["verdicts"].equals(verdicts)
    assert b"Classification of new.csv" in user.download_file(view.downloads["report"])
    view = user.open_view("New samples", "Selection")
    assert b"<h1>Selection of kind 0 from new.csv" in user.download_file(view.downloads["report"])
