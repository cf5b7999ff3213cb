import io
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from tests.ui.user import TIMEOUT, make_table
from wineclass.ui.formatting import format_p_value, format_probability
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
    assert view.summary.note.startswith("This is sample s056.")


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
    report = user.download_file(user.open_page("New samples").downloads["report"])
    assert f"<td>{format_probability(listed.max())}</td>".encode() in report


@pytest.mark.slow
def test_comparison_report_has_no_samples_and_one_score_table(user, table):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table[-6:])
    user.select_page("Compare")
    view = user.set_controls(repeats=1, methods=user.get_control("methods").names[:2])
    report = user.download_file(view.downloads["report"]).decode()
    assert "<title>Comparison of methods on mine.csv" in report
    assert "new.csv" not in report
    assert report.count("<th>method</th>") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("upload", "button", "field"),
    [("upload", "remove", "samples_source"), ("controls", "remove_controls", "controls_source")],
)
def test_undo_restores_a_removed_file(user, table, upload, button, field):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table[-6:])
    user.upload_file("secret.csv", table[-6:].assign(id=list("abcdef")), upload)
    source, remove = getattr(user.state.table, field), user.get_control(button)
    assert remove.label == "Remove secret.csv"
    remove.receive_message()
    remove.receive_message()  # a double click
    assert getattr(user.state.table, field) is None
    assert "secret.csv" not in user.app.storage.snapshot
    assert source.content.id not in user.app.storage.upload_ids
    assert user.get_control(f"undo_{field}").label == "Undo removing secret.csv"
    user.click_button(f"undo_{field}")
    assert getattr(user.state.table, field) == source
    user.assert_complete()


@pytest.mark.slow
def test_double_click_on_discard_keeps_the_previous_samples(user, table):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table[-6:])
    assert user.upload_file("bad.csv", "a,b\n1,2\n").summary.problem
    discard = user.get_control("discard")
    assert discard.label == "Discard bad.csv"
    discard.receive_message()
    discard.receive_message()
    assert user.view.summary.sentence.startswith("6 samples from new.csv")


def test_instructions_name_a_feature_of_the_table(user, table):
    user.open_page("New samples")
    assert "“f0_err”" in str(user.get_content("counts"))


@pytest.mark.slow
def test_other_gaps_replace_the_passed_batch_check(user, tmp_path):
    table = make_table(row_count=300)
    table.loc[:199:2, "f0"] = np.nan
    data = wc.Dataset(table.filter(like="f")[:200], table["class"][:200])
    model = wc.fit_model(wc.Method("uncertainty", use_missingness=True), data)
    wc.save_model(model, tmp_path / "gaps.wcm")
    user.upload_table((tmp_path / "gaps.wcm").read_bytes(), "gaps.wcm")
    assert user.open_page("New samples").summary.sentence.endswith("model file is gaps.wcm.")
    view = user.upload_file("new.csv", table[200:])
    assert view.summary.warning.startswith("Values are missing less often")
    assert "resembles" not in view.summary.note
    assert "A verdict is clear from a probability of 90%" in str(user.get_content("notes"))
    report = user.download_file(view.downloads["report"]).decode()
    assert '<p class="caution">Values are missing less often' in report
    assert "This batch resembles" not in report


@pytest.mark.slow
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
        in user.view.summary.warning
    )


@pytest.mark.slow
def test_verdicts_per_sample_combine_replicates(script_user, table):
    user = script_user
    user.upload_table(table, "all.csv")
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", table.iloc[[0, 3, 1, 2], :-1].assign(id=list("aabb")))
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_kept_columns_offer_features_after_ignored_columns(user, table):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", get_samples(table).assign(remark="ok"))
    assert list(dict(user.get_control("keep").options)) == ["", "remark", "f0", "f1", "f2", "f3"]
    content = user.download_file(user.set_controls(keep="f2").downloads["verdicts"])
    assert pd.read_csv(io.BytesIO(content))["f2"].tolist() == table["f2"][-6:].tolist()


@pytest.mark.slow
def test_outlier_is_marked_and_counted_under_no_class(user, table):
    samples = table.groupby("class").mean(numeric_only=True).assign(id=list("abc"))
    samples.iloc[2, :4] += [30, -30, 30, -30]
    user.open_page("New samples")
    view = user.upload_file("new.csv", samples)
    assert view.summary.highlight == "1 is an outlier that matches no class: “c”."
    shown = user.get_content("verdicts")["table"]
    assert shown["rows"][2][:4] == ["c", "outlier", "", ""]
    assert shown["severities"] == ["", "", "danger"]
    bars = {bar["name"]: bar for bar in user.get_content("counts")["figure"]["data"]}
    assert (bars["clear"]["y"], bars["outlier"]["x"], bars["outlier"]["y"]) == ([1, 1, 0], [3], [1])
    report = user.download_file(view.downloads["report"]).decode()
    assert "without the outliers: kind 0 1, kind 1 1." in report
    assert "<tr class=danger><td>c</td><td>outlier</td><td></td><td></td>" in report


@pytest.mark.slow
def test_clicked_verdict_is_explained_as_listed(user, table):
    """The list combines replicates, and withholds "clear" from a row with an unreadable cell."""
    samples = table.iloc[[0, 3, 1, 4, 2], :-1].assign(id=list("aabbc")).astype({"f0": object})
    samples.iloc[4, 1] = "12..3"
    user.open_page("New samples")
    user.upload_file("new.csv", samples)
    verdicts, shown = user.get_numbers("verdicts"), user.get_content("verdicts")["table"]
    assert verdicts.index.tolist() == list("abc")
    assert "a cell could not be read" in shown["rows"][2]
    for row, (name, expected) in enumerate(verdicts.iterrows()):
        user.open_page("New samples")
        summary = user.click_card("verdicts", row=row).summary
        assert summary.sentence.lower().startswith(shown["rows"][row][1])
        assert summary.note.startswith(f"This is sample {name}, with any replicates")
        assert format_p_value(expected["typicality"]) in summary.note
        np.testing.assert_allclose(
            get_shown_probabilities(user), expected.filter(like="p_").astype(float)
        )
    assert summary.sentence.endswith("but a cell could not be read.")


@pytest.mark.slow
def test_coordinates_are_kept_until_removed(user, table):
    user.open_page("New samples", method="Linear discriminant")
    user.upload_file("new.csv", get_samples(table).assign(RAJ2000=150.25, DEJ2000=-2.5, run=7))
    assert user.get_selected_label("keep") == "RAJ2000, DEJ2000"
    assert user.get_numbers("verdicts")["DEJ2000"].tolist() == [-2.5] * 6
    user.set_controls(keep="RAJ2000")
    assert "RAJ2000" not in user.get_numbers("verdicts")


@pytest.mark.slow
def test_priors_and_method_menus_show_the_priors_in_use(user, table):
    user.open_page("Uncertainty", has_priors=True)
    user.move_controls(priors={"kind 0": 8})
    user.click_button("pin")
    user.move_controls(priors={"kind 0": 2})
    user.open_page("New samples")
    [pinned] = [name for name, _ in user.get_control("method").options if "priors" in name]
    user.set_controls(method=pinned)
    np.testing.assert_allclose(user.state.model.classifier.priors_, [0.8, 0.1, 0.1])
    assert user.get_selected_label("has_priors") == "as in the pinned method"
    assert user.get_help("has_priors") == "kind 0: 80%, kind 1: 10%, kind 2: 10%."
    user.set_controls(has_priors=True)
    np.testing.assert_allclose(user.state.model.classifier.priors_, 1 / 3)
    assert user.get_selected_label("method") == "Uncertainty"


def test_template_reads_back_with_its_limits(user):
    table = make_table(30).astype({"f0": object, "f1": object})
    table.loc[:2, "f0"], table.loc[1, "f1"] = ["<3", None, 19.123456789], ">25.5"
    user.upload_table(table)
    user.edit_column("f0", "log scale", True)
    card = user.open_page("New samples").cards["verdicts"]
    rows = user.get_content("verdicts")["table"]["rows"]
    assert [row[1] for row in rows] == ["<3", "", "19.12"]
    samples = wc.read_samples(user.download_file(card, event="csv"), user.state.data).raw
    np.testing.assert_array_equal(samples.X["f0"], [3, np.nan, 19.123456789])
    assert samples.X["f1"].iloc[1] == 25.5
    assert samples.limits[["f0", "f1"]].to_numpy().tolist() == [[-1, 0], [0, 1], [0, 0]]


@pytest.mark.slow
def test_only_the_invitation_is_replaced_while_samples_are_classified(user, table):
    summary = user.open_page("New samples").summary
    with mock.patch.object(summary, "show_text", wraps=summary.show_text) as show_text:
        user.upload_file("new.csv", get_samples(table))
        user.set_controls(error_percent=2)
    sentences = [call.args[0] for call in show_text.call_args_list]
    assert sentences.index("Working on new.csv…") == 0
    assert sentences.count("Working on new.csv…") == 1
