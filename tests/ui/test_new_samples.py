import io
import threading

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from tests.ui.user import TIMEOUT, make_table
from wineclass.ui.pages.new_samples import OUTPUT_FORMATS


@pytest.fixture
def table(user):
    """A table whose last six rows are not uploaded."""
    table = make_table(row_count=60)
    user.upload_table(table[:-6])
    return table


def get_samples(table):
    return table[-6:].drop(columns="class")


def get_shown_probabilities(user):
    return user.get_numbers("probabilities")["probability"].to_numpy()


@pytest.mark.slow
def test_verdicts_match_the_library(user, table):
    unknown = get_samples(table).iloc[:, ::-1]
    unknown.iloc[2, 0] = 200
    user.open_page("New samples", error_percent=2)
    view = user.upload_file("unknown.csv", unknown)
    X = table.set_index("id").drop(columns="class")
    model = wc.UncertaintyClassifier().fit(X[:-6], table["class"][:-6])
    samples = unknown.set_index("id")[X.columns]
    expected = model.assess(samples, errors=0.02 * samples)
    content = user.download_file(view.downloads["verdicts"])
    saved = pd.read_csv(io.BytesIO(content), index_col=0, keep_default_na=False)
    pd.testing.assert_frame_equal(saved[expected.columns], expected, check_dtype=False, atol=1e-6)

    assert user.upload_file("wrong.csv", "a,b\n1,2\n").summary.problem
    assert len(user.get_numbers("verdicts")) == 6
    user.set_controls(verdict="none")
    view = user.click_card("verdicts", row=user.get_numbers("verdicts").index.get_loc("s056"))
    np.testing.assert_allclose(
        get_shown_probabilities(user), expected.filter(like="p_").loc["s056"], atol=1e-9
    )
    assert "f3 is a suspect value" in view.summary.note


@pytest.mark.slow
def test_priors_apply_to_list_explanation_download_script_and_report(
    user, table, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table[:-6].to_csv("mine.csv", index=False)
    means = table.groupby("class").mean(numeric_only=True)
    samples = pd.DataFrame([(means.iloc[0] + means.iloc[1]) / 2]).assign(id="between", f1_err=3.0)
    samples.to_csv("new.csv", index=False)
    user.edit_column("f1", "log scale", True)
    user.open_page("New samples", error_percent=10)
    user.upload_file("new.csv", samples)
    without_priors = user.get_numbers("verdicts").filter(like="p_").to_numpy()[0]

    user.open_page("Uncertainty", has_priors=True)
    user.move_controls(priors={"kind 1": 20})
    view = user.open_page("New samples")
    verdicts = user.get_numbers("verdicts")
    listed = verdicts.filter(like="p_").to_numpy()[0]
    assert listed[1] > without_priors[1] + 0.1
    saved = pd.read_csv(io.BytesIO(user.download_file(view.downloads["verdicts"])))
    np.testing.assert_allclose(saved.filter(like="p_").iloc[0], listed, atol=1e-6)
    pd.testing.assert_frame_equal(user.run_script()[0]["verdicts"], verdicts)
    user.click_card("verdicts", row=0)
    np.testing.assert_allclose(get_shown_probabilities(user), listed)
    np.testing.assert_allclose(user.run_script()[0]["explanation"].probabilities, listed)
    report = user.download_file(user.open_page("Compare", repeats=1).downloads["report"])
    assert "".join(f"<td>{p:.3f}</td>" for p in listed).encode() in report


def test_upload_after_a_log_scaled_feature_is_dropped(user, table):
    user.edit_column("f1", "log scale", True)
    user.edit_column("f1", "use", False)
    user.open_page("New samples")
    user.upload_file("new.csv", get_samples(table).drop(columns="f1"))
    user.assert_complete()
    assert len(user.get_numbers("verdicts")) == 6

    user.open_page("Your table")
    user.edit_column("f1", "use", True)
    view = user.open_page("New samples")
    assert view.summary.problem
    assert "f1" in view.summary.sentence
    assert view.downloads["verdicts"].dimmed
    user.click_button("remove")
    user.assert_complete()


@pytest.mark.slow
def test_shifted_feature_is_named_before_any_result(user, table, monkeypatch):
    reached, released = threading.Event(), threading.Event()

    def fit_when_released(*arguments, fit_model=wc.fit_model, **options):
        reached.set()
        released.wait(TIMEOUT)
        return fit_model(*arguments, **options)

    monkeypatch.setattr(wc, "fit_model", fit_when_released)
    view = user.open_page("New samples")
    monkeypatch.setattr(view.worker, "wait", lambda timeout: None)
    user.upload_file("new.csv", get_samples(table).assign(f2=120))
    assert reached.wait(TIMEOUT)
    notes = view.cards["notes"].content
    released.set()
    monkeypatch.undo()
    assert "alone makes 100% of the samples outliers" in notes
    assert (
        "100% of the samples fit no mix of the classes (moved: “f2” by +"
        in user.view.summary.sentence
    )


def test_verdicts_per_sample_combine_replicates(script_user, table):
    user = script_user
    user.upload_table(table, "all.csv")
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table.iloc[[0, 3, 1, 2], :-1].assign(id=list("aabb")))
    user.set_controls(per_sample=True)
    verdicts = user.get_numbers("verdicts")
    assert verdicts["replicates_disagree"].to_dict() == {"a": False, "b": True}
    assert user.run_script()[0]["verdicts"].equals(verdicts)


@pytest.mark.parametrize("suffix", OUTPUT_FORMATS)
@pytest.mark.slow
def test_verdicts_download_in_each_format(user, table, suffix):
    user.open_page("New samples", method="Linear discriminant", format=suffix)
    view = user.upload_file("new.csv", get_samples(table))
    content = user.download_file(view.downloads["verdicts"])
    saved = wc.read_table(content, name=f"out{suffix}", label="predicted")
    assert saved.y.tolist() == user.get_numbers("verdicts")["predicted"].tolist()


def test_download_failure_is_shown_beside_the_button(user, table):
    user.open_page("New samples", method="Linear discriminant")
    download = user.upload_file("new.csv", get_samples(table)).downloads["verdicts"]
    download.offer_file("verdicts.csv", lambda: 1 / 0)
    download.receive_message()
    download.worker.wait(TIMEOUT)
    assert "ZeroDivisionError" in download.problem
    assert not download.busy


def test_next_step_leads_from_a_table_to_new_samples(user, table):
    pages = []
    for _ in range(2):
        user.view.footer.fields["next"].receive_message()
        pages.append(user.state.page)
    user.app.view.footer.fields["next"].receive_message()  # without waiting for the comparison
    assert [*pages, user.state.page] == ["Data", "Compare", "New samples"]


def test_kept_columns_offer_features_after_ignored_columns(user, table):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", get_samples(table).assign(remark="ok"))
    assert list(dict(user.get_control("keep").options)) == ["", "remark", "f0", "f1", "f2", "f3"]
    content = user.download_file(user.set_controls(keep="f2").downloads["verdicts"])
    assert pd.read_csv(io.BytesIO(content))["f2"].tolist() == table["f2"][-6:].tolist()
