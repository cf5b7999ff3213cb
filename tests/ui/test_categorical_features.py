import numpy as np
import pytest

import wineclass as wc
from tests.ui.user import make_table
from wineclass.ui.pages import VIEWS, regions, uncertainty


def make_mixed_table(row_count=60, seed=0):
    rng, table = np.random.default_rng(seed), make_table(row_count, 3, 2, seed=0)
    is_first = (table["class"] == "kind 0") ^ (rng.random(row_count) < 0.15)
    table.insert(2, "color", np.where(is_first, "red", "white"))
    return table.assign(cask=rng.choice(["oak", "steel", "clay", ""], row_count))


def upload_with_text(user, table):
    user.upload_table(table)
    return user.set_controls(text_features=True)


def test_one_checkbox_uses_the_text_columns(script_user):
    user = script_user
    user.upload_table(make_mixed_table())
    assert user.state.data.features == ["f0", "f1", "f2"]
    user.set_controls(text_features=True)
    assert user.get_numbers("columns").set_index("column").loc["color", "values"] == "red, white"
    assert user.run_script()[0]["data"].categorical_features == ["color", "cask"]
    user.set_controls(text_features=False)
    assert not user.state.data.categorical_features


def test_role_menu_makes_codes_categorical_and_numeric_again(script_user):
    user = script_user
    user.upload_table(make_table(60).assign(pain=[1, 2, 3, 4] * 15))
    user.edit_column("pain", "log scale", True)
    user.edit_column("pain", "role", "categorical")
    row = user.get_numbers("columns").set_index("column").loc["pain"]
    assert (row["role"], row["values"]) == ("categorical", "1, 2, 3, 4")
    assert user.run_script()[0]["data"].categorical_features == ["pain"]
    assert user.reload().state.data.categorical_features == ["pain"]
    user.edit_column("pain", "role", "feature")
    assert user.state.data.raw.X["pain"].tolist() == [1, 2, 3, 4] * 15


@pytest.mark.slow
@pytest.mark.parametrize("has_numbers", [True, False])
def test_every_view_works_or_says_that_it_needs_numbers(script_user, monkeypatch, has_numbers):
    for module in regions, uncertainty:
        monkeypatch.setattr(module, "GRID_SIZE", 6)
    user, table, samples = script_user, make_mixed_table(), make_mixed_table(30, seed=1)
    upload_with_text(user, table if has_numbers else table.drop(columns=["f0", "f1", "f2"]))
    samples.loc[0, "cask"] = "concrete"
    user.app.store.update_table(method=wc.Method("linear_discriminant"))  # quick to refit
    user.open_page("New samples")
    user.upload_file("new.csv", samples)
    for view in (view for view in VIEWS if view.uses_table and view.title != "Ranking"):
        user.select_page(view.page)
        if user.view.title != view.title:
            user.open_view(view.page, view.title)
        if view.title == "Selection":
            user.set_controls(purity=50.0)
        summary = user.view.summary
        if summary.problem and not has_numbers:
            assert "numeric feature" in summary.sentence
            continue
        user.assert_complete()
        if view.title == "Verdicts":
            assert "“concrete”" in summary.warning
        for download in user.view.downloads.values():
            user.download_file(download)
        if view.page in ("Data", "Uncertainty", "Neighbors"):
            user.run_script()


@pytest.mark.slow
def test_the_sample_editor_offers_levels_and_the_plane_has_no_such_axis(user):
    upload_with_text(user, make_mixed_table().drop(columns=["f2"]))
    user.open_page("Uncertainty", size=3.0)
    features = {feature["name"]: feature for feature in user.view.cards["editor"].features}
    assert features["color"]["levels"] == ("red", "white")
    probabilities = []
    for level_index in 0, None, 1:
        user.edit_sample("color", value=level_index, measured=level_index is not None)
        probabilities.append(user.get_numbers("probabilities").loc["kind 0", "probability"])
    assert probabilities[0] > probabilities[1] > probabilities[2]
    user.open_view("Uncertainty", "Decision regions")
    assert set(dict(user.get_control("x").options)) == {"f0", "f1"}
    user.click_card("regions", x=20.0, y=20.0)
    assert user.get_entries()["color"]["value"] == 1
    assert user.get_entries()["f0"]["value"] == pytest.approx(20, abs=0.01)
