from html import escape

import pandas as pd
import pytest

import wineclass as wc
from tests.ui.user import make_table
from wineclass.ui.pages import VIEWS

pytestmark = pytest.mark.slow


@pytest.fixture
def table(script_user):
    script_user.upload_table(table := make_table(75, 6))
    return table


def test_claims_from_a_column(user, table):
    samples = table[:4].rename(columns={"class": "declared"}).assign(batch=list("wxyz"))
    samples.loc[0, "declared"] = "kind 1"
    user.open_view("New samples", "Claims", alpha=0.04, error_percent=1)
    user.upload_file("new.csv", samples)
    view = user.set_controls(keep="batch")
    user.assert_complete()
    results = user.get_numbers("claims")
    assert results["claimed"].tolist() == samples["declared"].tolist()
    assert results["batch"].tolist() == list("wxyz")
    assert not results["accepted"].iloc[0]
    assert user.get_content("acceptance")["title"] == "Acceptance plot of class kind 1"
    assert user.run_script()[0]["record"].results.equals(results)
    assert user.get_content("residuals")["title"].startswith("Sample s000 (")
    user.click_card("claims", row=2)
    assert user.get_content("residuals")["title"] == "Sample s002 (consistent) against class kind 2"
    assert user.get_content("acceptance")["title"] == "Acceptance plot of class kind 2"
    report = user.download_file(view.downloads["report"]).decode()
    assert "Verification of new.csv" in report
    assert "s003" in report
    user.set_controls(claim="class kind 2")
    assert user.get_numbers("claims")["accepted"].tolist() == [False, False, True, False]


def test_rejected_claims_are_listed_first(user, table):
    samples = table[:4].rename(columns={"class": "declared"})
    samples.loc[3, "declared"] = "kind 1"
    user.open_view("New samples", "Claims")
    user.upload_file("new.csv", samples)
    assert [row[0] for row in user.get_content("claims")["table"]["rows"]][:2] == ["s003", "s000"]
    assert user.get_numbers("claims").index.tolist() == samples["id"].tolist()
    user.click_card("claims", row=1)
    assert user.get_content("residuals")["title"].startswith("Sample s000 (")


def test_note_has_the_expected_number_of_chance_rejections(user, table):
    user.open_view("New samples", "Claims", alpha=0.1)
    view = user.upload_file("new.csv", table[:30])
    assert "rejected by chance: about 3 here, if all are genuine." in view.summary.note
    assert "rejected by chance." in user.upload_file("two.csv", table[:2]).summary.note


def test_samples_with_claims_open_on_claims(user, table):
    assert user.open_page("New samples", method="Linear discriminant").title == "Verdicts"
    assert user.upload_file("validation.csv", table[:2]).title == "Verdicts"
    assert (
        user.upload_file("new.csv", table[:2].rename(columns={"class": "Claim"})).title == "Claims"
    )
    assert "to test the column “Claim”" in user.open_view("New samples", "Verdicts").summary.note


def test_claims_per_sample(user, table):
    user.open_view("New samples", "Claims")
    user.upload_file(
        "new.csv", table.iloc[[0, 3, 6, 1]].assign(id=list("aabb")).drop(columns="class")
    )
    view = user.set_controls(claim="class kind 0")
    assert user.get_numbers("claims")["replicates_disagree"].to_dict() == {"a": False, "b": True}
    assert "The replicates of 1 disagree." in view.summary.note
    assert user.run_script()[0]["record"].results.equals(user.get_numbers("claims"))


def test_claims_asks_for_a_missing_claim(user, table):
    user.open_view("New samples", "Claims")
    view = user.upload_file("new.csv", table[1:2].drop(columns="class"))
    assert view.summary.sentence == "Which class do the samples claim?"
    assert user.get_numbers("claims") is None
    view = user.set_controls(claim="class kind 1")
    assert view.summary.sentence == "Claimed class kind 1: 1 of 1 claim accepted."
    assert user.set_controls(claim="").downloads["report"].is_stale


def test_claims_page_and_report_agree_on_incomplete_rows(user, table):
    samples = table.groupby("class").mean(numeric_only=True).iloc[[0, 0, 0, 0, 1]].astype(object)
    samples = samples.assign(id=list("abcde"), declared=["kind 0", None, "palm", *["kind 0"] * 2])
    samples.iloc[3, 1:6] = "n.d."
    user.open_view("New samples", "Claims")
    view = user.upload_file("new.csv", samples)
    assert user.get_selected_label("claim") == "declared (column)"
    assert view.summary.sentence == (
        "2 of 3 claims accepted, 1 on too few values to exclude a blend. Not tested: 2 samples. "
        "1 rejected: “e” (other class)."
    )
    assert view.summary.highlight == "1 rejected: “e” (other class)."
    notes = " ".join(user.get_content("notes")["lines"])
    assert "“n.d.” is treated as missing" in notes
    shown = user.get_content("claims")["table"]
    assert [row[2] for row in shown["rows"]] == [
        *("rejected", "not tested", "not tested", "accepted", "accepted")
    ]
    assert shown["severities"] == ["danger", "warning", "warning", "warning", ""]
    assert shown["rows"][0][3:5] == ["other class: kind 1", "<0.0001"]
    report = user.download_file(view.downloads["report"]).decode().replace(" class=long", "")
    positions = [report.index("</td><td>".join(map(escape, row[:5]))) for row in shown["rows"]]
    assert positions == sorted(positions)
    assert positions[-1] < report.index("SHA-256")
    assert "<tr class=danger><td>e</td>" in report


def test_detection_limits_use_the_errors_and_warn_of_small_classes(user, table):
    user.open_view("New samples", "Detection limits", alpha=0.02)
    specificity = user.get_numbers("classes")["specificity"].mean()
    user.open_view("New samples", "Claims", error_percent=30)
    user.upload_file("new.csv", table[:3].assign(f0_err=5.0))
    view = user.open_view("New samples", "Detection limits")
    assert user.get_numbers("classes")["specificity"].mean() < specificity - 0.3
    assert "stated errors or else the assumed error of 30%" in view.summary.note
    assert "“kind 0” has 25 specimens" in user.get_content("notes")["lines"][0]
    assert view.summary.warning
    assert user.run_script()[0]["validation"].classes.equals(user.get_numbers("classes"))


def test_detection_limits_match_the_script(user, table):
    user.open_view("New samples", "Detection limits", adulterant=2, alpha=0.1)
    user.assert_complete()
    validation = user.run_script()[0]["validation"]
    pd.testing.assert_frame_equal(validation.classes, user.get_numbers("classes"))
    assert set(user.get_numbers("detection")["claimed"]) == {"kind 0", "kind 1"}


@pytest.mark.parametrize("has_label", [True, False])
def test_one_class_table_verifies_claims(script_user, has_label):
    user, table = script_user, make_table(75, 6)
    authentic = table[::3] if has_label else table[::3].drop(columns="class")
    user.upload_table(authentic)
    if not has_label:
        assert user.view.summary.problem
        user.click_button("authentic")
    user.assert_complete()
    assert user.open_page("New samples").title == "Claims"
    samples = table.iloc[[0, 3]].drop(columns="class").assign(declared="Umbria")
    samples.loc[3, "f0"] += 30
    user.upload_file("new.csv", samples)
    results = user.get_numbers("claims")
    assert results["accepted"].tolist() == [True, False]
    assert user.run_script()[0]["record"].results.equals(results)
    for view in VIEWS:
        if view.uses_table:
            user.app.store.handle_event(user.app.store.open_page, view.page, view.title)
            if view.min_classes == 1:
                user.assert_complete()
            else:
                assert "has only one class" in user.view.summary.sentence
    view = user.open_view("New samples", "Model file")
    assert len(wc.load_model(user.download_file(view.downloads["model"])).classes) == 1


def test_suspect_decisions_reach_the_model_the_report_and_a_reload(script_user):
    user, table = script_user, make_table(75, 6)
    table.loc[[0, 3], "class"] = "kind 2"
    user.upload_table(table)
    user.open_view("Your table", "Suspect rows")
    user.assert_complete()
    ids = user.get_numbers("suspects").index.tolist()
    for row_id, value in ("s000", "exclude"), ("s003", "relabel as kind 0"):
        card = user.view.cards["suspects"]
        card.receive_message(event="edit", row=ids.index(row_id), column="decision", value=value)
        user.assert_complete()
    assert user.get_numbers("suspects").index.tolist() == ids
    user.run_script()
    restored = user.reload().state.data
    assert restored.y["s003"] == "kind 0"
    assert "s000" not in restored.X.index
    user.open_view("New samples", "Claims")
    user.upload_file("new.csv", table[1:3].assign(declared="kind 1"))
    view = user.set_controls(claim="column declared")
    assert "1 of 1 genuine samples are accepted" in view.summary.note
    report = user.download_file(view.downloads["report"]).decode()
    assert "Excluded by the user: “s000”" in report
    view = user.open_view("New samples", "Model file")
    model = wc.load_model(user.download_file(view.downloads["model"]))
    assert model.data.review.relabelled == (("s003", "kind 2", "kind 0"),)
