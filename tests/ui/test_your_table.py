import json

import numpy as np
import pytest

from tests.ui.user import User, make_table
from wineclass.io import MAX_UPLOAD_BYTES
from wineclass.ui.pages import PAGES

TABLE_PAGES = [title for title in PAGES if title != "Study"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [(20, 2, 2, 0), (42, 600, 7, 0), (240, 5, 30, 0), (120, 6, 3, 0.3), (60, 1, 2, 0)],
    ids=["tiny", "wide", "many classes", "missing values", "one feature"],
)
def test_pages_any_table_shape(user, shape):
    table = make_table(*shape)
    table.loc[0, "class"] = "a class of one"
    user.upload_table(table)
    for title in TABLE_PAGES:
        user.open_page(title, **({"repeats": 1} if title == "Compare" else {}))
        user.assert_complete()
    assert ("medians" in user.open_page("Neighbors").summary.note) == bool(shape[3])


@pytest.mark.parametrize("content", [b"", b"\x00\x01\x02\xff" * 50, b"a,a,class\n1,2,x\n3,4,y\n"])
def test_upload_invalid_file_keeps_the_table(user, content):
    user.upload_table(make_table())
    summary = user.upload_file("bad.csv", content).summary
    assert summary.problem
    assert "bad.csv" in summary.sentence
    assert "--" not in summary.sentence
    assert user.state.data.name == user.get_selected_label("table_index") == "mine.csv"
    user.click_button("discard")
    user.assert_complete()
    assert user.state.data.name == "mine.csv"


def test_upload_oversized_file_is_refused_by_size(user):
    message = {"name": "huge.csv", "file_id": "1", "size": MAX_UPLOAD_BYTES + 1, "offset": 0}
    user.get_control("upload").receive_message(b"", **message)
    assert "huge.csv is larger than" in user.app.alert.text


def test_upload_ambiguous_label_offers_the_candidates(user):
    table = make_table().rename(columns={"class": "farm"})
    table["weather"] = np.random.default_rng(1).choice(["dry", "wet", "cold"], len(table))
    assert "the Label menu" in user.upload_table(table).summary.sentence
    assert {"farm", "weather"} <= set(dict(user.get_control("label").options).values())
    user.set_controls(label="weather")
    assert user.get_numbers("classes").index.tolist() == ["cold", "dry", "wet"]
    user.edit_column("farm", "role", "label")
    assert user.get_numbers("classes").index.tolist() == ["kind 0", "kind 1", "kind 2"]


@pytest.mark.slow
def test_upload_ambiguous_decimal_mark_names_the_control(user):
    rows = "".join(f"{label}\t{n},{n}25\t{n + 1},500\n" for n, label in enumerate("aaabbb", 1))
    sentence = user.upload_file("ambiguous.txt", f"class\tx\ty\n{rows}").summary.sentence
    assert "the Decimal menu" in sentence
    assert "--" not in sentence
    user.set_controls(decimal=",")
    assert user.state.data.X.iloc[0].tolist() == [1.125, 2.5]
    user.assert_complete()
    user.open_page("New samples")
    assert user.upload_file("new.txt", "x\ty\n1,200\t2,600\n6,200\t7,100\n").summary.problem
    user.set_controls(decimal=",")
    assert user.get_numbers("verdicts")["predicted"].tolist() == ["a", "b"]


def test_edit_columns_drops_and_log_scales_with_errors(user):
    table = make_table().assign(f1_err=0.5)
    user.upload_table(table)
    user.edit_column("f0", "use", False)
    user.edit_column("f1", "log scale", True)
    user.edit_column("f2", "role", "ignored")
    data = user.state.data
    assert data.features == ["f1", "f3"]
    np.testing.assert_allclose(data.X["f1"], np.log10(table["f1"]))
    np.testing.assert_allclose(data.errors["f1"], 0.5 / table["f1"] / np.log(10))
    user.edit_column("f1", "use", False)
    user.edit_column("f3", "use", False)
    assert "At least one feature" in user.app.alert.text
    assert user.state.data.features == ["f3"]


@pytest.mark.slow
def test_unlabelled_rows_are_samples_or_a_class(user):
    table = make_table()
    table.loc[:9, "class"] = None
    user.upload_table(table)
    user.open_page("New samples")
    assert user.get_numbers("verdicts").index.tolist() == table["id"][:10].tolist()
    user.open_page("Your table", unlabelled_class=True)
    assert user.get_numbers("classes").loc["unlabelled", "rows"] == 10
    assert user.open_page("New samples").summary.sentence.startswith("Upload samples")


@pytest.mark.slow
def test_charts_escape_user_text(user):
    table = make_table().rename(columns={"f0": "<i>f</i>", "f1": "$x$"})
    table["class"] = table["class"].replace({"kind 0": "<u>a</u>", "kind 1": "%{x}$y$"})
    user.upload_table(table.assign(id="<a>" + table["id"]))
    for title in TABLE_PAGES:
        user.open_page(title, **({"repeats": 1} if title == "Compare" else {}))
        for name in user.get_cards():
            text = json.dumps(user.get_content(name).get("figure", {}))
            assert not any(raw in text for raw in ["<i>", "<u>", "<a>", "$"]), (title, name)
    user.open_page("Neighbors")
    assert "&lt;u&gt;a" in json.dumps(user.get_content("confusion"))


@pytest.mark.slow
def test_edit_error_column_changes_feature_factor_and_unit(user, tmp_path, monkeypatch):
    table = make_table().assign(f1_err=4.0)
    user.upload_table(table)
    row = user.get_numbers("columns").set_index("column").loc["f1_err"]
    assert row[["error of", "coverage factor", "unit"]].tolist() == ["f1", "1", "the feature's"]
    user.edit_column("f1_err", "error of", "f2")
    user.edit_column("f1_err", "coverage factor", "2")
    user.edit_column("f1_err", "unit", "relative %")
    errors = user.state.data.errors
    np.testing.assert_allclose(errors["f2"], 0.02 * table["f2"])
    assert errors["f1"].isna().all()
    monkeypatch.chdir(tmp_path)
    table.to_csv("mine.csv", index=False)
    assert user.run_script()[0]["data"].errors.equals(errors)
    restored = user.reload()
    assert restored.state.data.errors.equals(errors)
    restored.app.close()

    user.edit_column("f1_err", "coverage factor", "two")
    assert "coverage factor must be" in user.app.alert.text
    user.edit_column("f1_err", "role", "ignored")
    assert user.state.data.errors is None


def test_edit_role_error_pairs_with_the_preceding_feature(user):
    table = make_table()
    user.upload_table(table)
    user.edit_column("f2", "role", "error")
    np.testing.assert_allclose(user.state.data.errors["f1"], table["f2"])


def test_edit_role_group_keeps_specimens_in_one_part_of_the_split(user):
    table = make_table().assign(tank=[f"{index % 3}-{index // 9}" for index in range(90)])
    user.upload_table(table)
    user.edit_column("tank", "role", "group")
    tanks = table.set_index("id")["tank"]
    train, _, test = user.state.split
    assert set(tanks[train.X.index]).isdisjoint(tanks[test.X.index])


def test_transpose_override_reads_samples_from_columns(user):
    table = make_table(row_count=12, class_count=2).set_index("id")
    user.upload_file("columns.csv", table.T.rename_axis("id").to_csv())
    user.set_controls(transpose=True)
    user.assert_complete()
    np.testing.assert_allclose(user.state.data.X, table.drop(columns="class"))


def test_duplicate_scans_without_label_are_one_class(script_user):
    user, table = script_user, make_table(40).drop(columns="class")
    user.upload_table(table.assign(id=table["id"][:20].repeat(2).array))
    user.click_button("authentic")
    user.edit_column("id", "role", "group")
    user.assert_complete()
    for data in user.state.data, user.run_script()[0]["data"]:
        assert (data.classes, len(set(data.groups))) == (["authentic"], 20)


@pytest.mark.parametrize("role", [None, "id", "group", "ignored"])
def test_label_is_removed_and_restored(user, role):
    user.upload_table(make_table())
    if role:
        user.edit_column("class", "role", role)
    else:
        user.set_controls(label=False)
    user.assert_complete()
    assert user.state.data.classes == ["authentic"]
    assert user.get_selected_label("label") == "none: one class"
    user.set_controls(label="class")
    assert user.state.data.classes == ["kind 0", "kind 1", "kind 2"]


def test_dashboard_opens_a_file_without_label_as_one_class(tmp_path):
    make_table().drop(columns="class").to_csv(path := tmp_path / "oils.csv", index=False)
    user = User(path)
    user.assert_complete()
    assert user.state.data.classes == ["authentic"]
    user.app.close()


@pytest.mark.parametrize("column", ["f0_err", "f0_rel_err", "f0_err (mV)"])
def test_refused_error_unit_is_corrected_by_a_menu(user, column):
    table = make_table(30).assign(f0=lambda table: table["f0"] / 1000, **{column: 3.0})
    summary = user.upload_table(table.rename(columns={"f0": "f0 (ppm)"})).summary
    assert summary.problem
    assert f"the menu “{user.get_control(f'unit of {column}').label}”" in summary.sentence
    user.set_controls(**{f"unit of {column}": "relative %"})
    user.assert_complete()
    np.testing.assert_allclose(user.state.data.errors.iloc[:, 0], 0.03 * table["f0"])


@pytest.mark.slow
def test_refused_error_unit_of_samples_is_corrected_and_restored(user):
    user.upload_table(table := make_table(30))
    user.select_page("New samples")
    samples = table.drop(columns="class").head(3).assign(f0_rel_err=3.0)
    assert "the menu “Unit of f0_rel_err”" in user.upload_file("new.csv", samples).summary.sentence
    user.set_controls(**{"unit of f0_rel_err": "relative %"})
    np.testing.assert_allclose(user.state.samples.errors["f0"], 0.03 * samples["f0"])
    view = user.set_controls(**{"unit of f0_rel_err": "auto-detect"})
    assert "implausibly large" in view.summary.sentence


def test_repeated_click_removes_no_other_table(user):
    user.upload_table(make_table(), "good.csv")
    user.upload_table(make_table()[:0], "bad.csv")
    button = user.get_control("discard")
    assert button.label == "Discard bad.csv"
    for _ in range(2):
        button.receive_message()
    assert (user.state.data.name, user.state.rejected_table) == ("good.csv", None)
    button, table_count = user.get_control("remove"), len(user.state.tables)
    for _ in range(2):
        button.receive_message()
    assert len(user.state.tables) == table_count - 1


def test_undo_restores_a_removed_table_that_the_browser_has_dropped(user):
    user.upload_table(make_table(), "good.csv")
    user.edit_column("f1", "use", False)
    table = user.state.table
    user.click_button("remove")
    assert user.app.storage.upload_ids == []
    assert "good.csv" not in user.app.storage.snapshot
    user.click_button("undo")
    assert user.state.table is table
    user.assert_complete()


def test_summary_counts_unused_text_columns(user):
    table = make_table().assign(color=np.resize(["red", "white"], 90))
    assert "1 text column, which “Use text columns”" in user.upload_table(table).summary.note
    assert "text column" not in user.set_controls(text_features=True).summary.note


def test_ranges_mark_the_ends_that_are_limits(user):
    columns = {"f0": ["<3", ">3"], "f1": ["<1", "2.5"], "f2": ["1.5", "<2", "4.5"]}
    user.upload_table(make_table().assign(**{k: np.resize(v, 90) for k, v in columns.items()}))
    ranges = user.get_numbers("columns").set_index("column")["values"]
    assert ranges[list(columns)].tolist() == ["<3 to >3", "<1 to 2.5", "1.5 to 4.5"]
