from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from tests.ui.user import make_table
from wineclass.ui.formatting import format_alternatives, format_verdict


def get_column(user, key):
    return np.array([entry[key] for entry in user.get_entries().values()])


@pytest.mark.slow
def test_plain_bars_follow_wolfs_formula(user):
    user.open_page("Uncertainty", plain=True, size=2.0)
    user.edit_sample("Alcohol", error=0.2)
    user.edit_sample("Total phenols", measured=False)
    values = np.where(get_column(user, "measured"), get_column(user, "value"), np.nan)
    train = wc.random_split(wc.load_wine(), 0).train
    exponents = -0.5 * (((train.X - values) / get_column(user, "error")) ** 2).sum(axis=1)
    sums = np.exp(exponents).groupby(train.y).sum()
    traces = {trace["name"]: trace for trace in user.get_content("probabilities")["figure"]["data"]}
    assert list(traces) == ["ensemble", "mixture", "plain"]
    np.testing.assert_allclose(traces["plain"]["x"], sums / sums.sum(), rtol=1e-9)
    mixture = wc.UncertaintyClassifier(ensemble=False).fit(train.X, train.y)
    expected = mixture.explain(values, get_column(user, "error")).probabilities
    np.testing.assert_allclose(traces["mixture"]["x"], expected)
    np.testing.assert_allclose(user.get_numbers("members").sum(), 1)


@pytest.mark.slow
def test_sample_without_values_gets_the_priors(user):
    user.open_page("Uncertainty", sample=-1)
    expected = np.array([39, 47, 32]) / 118
    np.testing.assert_allclose(user.get_numbers("probabilities")["probability"], expected)
    user.set_controls(has_priors=True)
    user.move_controls(priors={"1": 2})
    np.testing.assert_allclose(user.get_numbers("probabilities")["probability"], [0.5, 0.25, 0.25])


@pytest.mark.slow
def test_percent_errors_follow_the_values(user):
    user.open_page("Uncertainty", percent=True, size=10, sample=20)
    np.testing.assert_allclose(get_column(user, "error"), get_column(user, "value") / 10, rtol=5e-3)


@pytest.mark.slow
def test_error_unit_changes_no_error(user):
    user.upload_table(make_table().assign(f1_err=0.0028))
    user.open_page("Uncertainty")
    user.edit_sample("f0", error=0.7)
    probabilities = user.get_numbers("probabilities")
    for is_percent in True, False:
        user.set_controls(percent=is_percent)
        assert get_column(user, "error").tolist() == [0.7, 0.0028, 0, 0]
        assert user.get_numbers("probabilities").equals(probabilities)


@pytest.mark.slow
def test_log_scaled_feature_is_typed_in_its_own_unit(user):
    user.edit_column("Proline", "log scale", True)
    user.open_page("Uncertainty", sample=0)
    wine = wc.load_wine()
    test = wc.random_split(wine, 0).test
    assert user.get_entries()["Proline"]["value"] == test.X["Proline"].iloc[0]
    user.set_controls(sample=-1)
    user.edit_sample("Proline", value=700, measured=True, error=70)
    train = wc.random_split(wine.log_scale(["Proline"]), 0).train
    model = wc.UncertaintyClassifier().fit(train.X, train.y)
    values = np.where(wine.X.columns == "Proline", np.log10(700), np.nan)
    expected = model.explain(values, 0.1 / np.log(10)).probabilities
    np.testing.assert_allclose(user.get_numbers("probabilities")["probability"], expected)


@pytest.mark.slow
def test_outlier_names_values_out_of_range(user):
    user.open_page("Uncertainty")
    for name, value in ("Alcohol", 30), ("Ash", 9), ("Magnesium", 400):
        summary = user.edit_sample(name, value=value).summary
    assert summary.sentence.startswith("Outlier")
    assert "Alcohol is 30 (training range: 11" in summary.note
    user.edit_sample("Alcohol", value=30, limit=1)
    summary = user.edit_sample("Proline", value=90_000, limit=-1).summary
    assert "Alcohol is >30 (training range: 11" in summary.note
    assert "Proline" not in summary.note


@pytest.mark.slow
def test_suspect_value_is_named(user):
    user.open_page("Uncertainty")
    summary = user.edit_sample("Ash", value=10 * user.get_entries()["Ash"]["value"]).summary
    assert summary.sentence.startswith("Outlier")
    assert "Ash is a suspect value" in summary.note


@pytest.mark.slow
def test_search_lists_features_of_a_wide_table(user):
    user.upload_table(make_table(feature_count=40))
    user.open_page("Uncertainty")
    assert len(user.get_entries()) == 15
    user.set_controls(search="F3")
    assert list(user.get_entries()) == ["f3", *(f"f{index}" for index in range(30, 40))]
    user.edit_sample("f31", value=5.0)
    user.set_controls(search="f1")
    user.set_controls(search="f31")
    assert user.get_entries()["f31"]["value"] == 5


@pytest.mark.parametrize(
    ("verdict", "probabilities", "plausible", "reason", "alternatives"),
    [
        (
            "clear",
            [0.95, 0.04, 0.01],
            "a",
            "95%.",
            "These values would be unusual for any other class.",
        ),
        ("clear", [1, 0, 0], "ac", "over 99.9%.", "not excluded by the values alone: “c”."),
        ("ambiguous", [0.7, 0.2, 0.1], "ab", "but it could also be class b (20%).", ""),
        ("ambiguous", [0.7, 0.2, 0.1], "ac", "class b (20%).", "values alone: “c”."),
        ("ambiguous", [0.95, 0.04, 0.01], "a", "were wrong too often.", ""),
        ("ambiguous", [0.5, 0.25, 0.25], "ab", "so this is about the prior.", ""),
        ("ambiguous", [0.54, 0.23, 0.23], "ab", "so this is about the prior.", ""),
        ("none", [1, 0, 0], "ab", "matches no class. The nearest is class a.", ""),
    ],
)
def test_verdict_states_its_reason(verdict, probabilities, plausible, reason, alternatives):
    classifier = SimpleNamespace(classes_="abc", priors_=np.array([2, 1, 1]) / 4, clear_from=0.9)
    explanation = SimpleNamespace(predicted="a", runner_up="b", verdict=verdict)
    explanation.probabilities = pd.Series(probabilities, list("abc"))
    explanation.plausible = list(plausible)
    assert format_verdict(explanation, classifier).endswith(reason)
    text = format_alternatives(explanation)
    assert text.endswith(alternatives) if alternatives else text == ""


@pytest.mark.slow
def test_edited_or_moved_sample_is_marked_until_reset(user):
    user.open_page("Uncertainty", sample=3, size=0.5)
    label, entries = user.get_selected_label("sample"), user.get_entries()
    assert user.view.summary.note.startswith(f"This is sample {label.split()[0]}.")
    for edit in (
        lambda: user.edit_sample("Ash", value=2.0),
        lambda: (
            user.open_view("Uncertainty", "Decision regions")
            and user.click_card("regions", x=2, y=2)
        ),
    ):
        assert edit().summary.note.startswith("This is an edited copy of sample")
        assert user.get_selected_label("sample") == f"edited: {label}"
        assert get_column(user, "is_edited").any()
        user.click_button("reset")
        assert (user.get_selected_label("sample"), user.get_entries()) == (label, entries)


@pytest.mark.slow
def test_lesson_sample_shows_the_plain_formulas_overconfidence(user):
    user.open_page("Uncertainty", plain=True, size=0.1)
    indices = {label: index for index, label in user.get_control("sample").options}
    user.set_controls(sample=indices["97 (class 2)"])
    highest = user.get_numbers("probabilities").max()
    assert highest["probability"] < 0.9 < 0.999 < highest["plain"]


@pytest.mark.slow
def test_highlight_and_tooltip_follow_the_explanation_not_the_wording(user):
    table = make_table(60).assign(id=[f"{index} of the doubt" for index in range(60)])
    user.upload_table(table)
    summary = user.open_page("Uncertainty", size=3.0).summary
    assert "would help most" in summary.note
    assert (summary.highlight, summary.tooltip.split()[-1]) == ("", "bits.")
    user.set_controls(size=0.1)
    summary = user.edit_sample("f0", value=500.0).summary
    assert "of the doubt" in summary.note  # in the sample's id
    assert (summary.highlight, summary.tooltip) == ("Outlier: the sample matches no class.", "")
    assert summary.sentence.startswith(summary.highlight)
