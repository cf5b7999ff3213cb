import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.decomposition import PCA

import wineclass as wc
from tests.ui.user import make_spectra


@pytest.fixture
def spectra(script_user):
    script_user.upload_table(spectra := make_spectra())
    script_user.open_page("Data")
    return spectra.set_index("class")


def test_numeric_headers_open_as_spectra(user, spectra):
    assert user.view.title == "Spectra and preprocessing"
    user.assert_complete()
    user.select_table("wine")
    assert user.view.title == "Overview"


def test_dragged_range_precedes_the_other_steps(user, spectra):
    user.set_controls(add="snv")
    user.click_card("before", low=1000.5, high=1051)
    user.click_card("before", low=1009.5, high=1041)
    assert user.state.preprocessing == ("range:1009.5,1041", "snv")
    selected = spectra.loc["pork", "1010":"1040"].to_numpy()
    expected = zscore(selected, axis=1, ddof=1).mean(axis=0)
    np.testing.assert_allclose(user.get_numbers("after")["pork"], expected)
    np.testing.assert_allclose(user.run_script()[0]["data"].X[1::2].mean(), expected)
    user.set_controls(shown=1)
    np.testing.assert_allclose(user.get_numbers("after")["pork"], selected.mean(axis=0))
    user.get_control("step 0").receive_message(value="×")
    assert user.state.preprocessing == ("snv",)


@pytest.mark.parametrize(
    ("name", "value"), [("step 1 window", 4), ("step 1 derivative", 3), ("step 0 range 0 to", 1004)]
)
def test_invalid_argument_is_refused(user, spectra, name, value):
    user.set_controls(add="savgol")
    user.set_controls(add="range")
    previous = user.get_control(name).value
    user.set_controls(**{name: value})
    assert user.app.alert.text
    assert "unexpected" not in user.app.alert.text
    assert user.get_control(name).value == previous


def test_steps_are_edited_and_reordered(user, spectra):
    for name in "snv", "savgol", "normalize":
        user.set_controls(add=name)
    user.set_controls(**{"step 1 window": 7, "step 1 derivative": 2, "step 2 norm": "max"})
    for index, action in (1, "↑"), (1, "↓"), (0, "↑"):  # the last is disabled
        user.get_control(f"step {index}").receive_message(value=action)
    assert user.state.preprocessing == ("savgol:7,2,2", "normalize:max", "snv")
    title = user.get_content("after")["title"]
    assert "Savitzky-Golay (window 7, order 2, derivative 2)" in title


def test_second_range_keeps_the_first(user, spectra):
    user.click_card("before", low=1040, high=1058)
    user.click_card("before", low=1000, high=1010)
    assert user.state.preprocessing == ("range:1000,1010,1040,1058",)
    assert len(user.get_content("before")["figure"]["layout"]["shapes"]) == 2
    x = user.get_content("after")["figure"]["data"][-1]["x"]
    assert x == [*range(1000, 1011, 2), None, *range(1040, 1059, 2)]
    user.set_controls(add="range")
    user.get_control("step 0 range 0").receive_message(value="×")
    user.set_controls(**{"step 0 range 1 to": 1050})
    assert user.state.preprocessing == ("range:1017.5,1032.5,1040,1050",)


def test_differences_from_the_mean_agree_in_chart_csv_and_script(user, spectra):
    user.set_controls(subtract_mean=True)
    expected = spectra.loc["pork"].mean() - spectra.mean()
    np.testing.assert_allclose(user.get_numbers("before")["pork"], expected)
    np.testing.assert_allclose(user.get_content("before")["figure"]["data"][-1]["y"], expected)
    assert f"{expected.iloc[0]:.6f}" in user.run_script()[1]


def test_principal_components_match_scikit_learn(user, spectra):
    user.set_controls(add="snv")
    user.open_view("Data", "Principal components", y="PC3")
    user.assert_complete()
    expected = PCA(5).fit_transform(zscore(spectra.to_numpy(), axis=1, ddof=1))
    np.testing.assert_allclose(abs(user.get_numbers("scores")), abs(expected), atol=1e-8)
    assert user.run_script()[0]["components"].scores.equals(user.get_numbers("scores"))


@pytest.mark.slow
def test_steps_apply_to_compare_and_new_samples(user, spectra):
    user.set_controls(add="snv")
    user.select_page("Compare")
    names = user.get_control("methods").names
    user.set_controls(methods=[name for name in names if name != "Linear discriminant"], repeats=1)
    assert user.get_numbers("scores")["method"].tolist() == ["Linear discriminant (SNV)"]
    view = user.set_controls(search_steps=True)
    assert "preprocessing='auto'" in view.summary.script
    assert "The best settings on all rows are: PLS-DA" in view.summary.note

    user.open_view("Compare", "Classes and features", method="PLS-DA")
    user.assert_complete()
    variables = user.run_script()[0]
    assert variables["scores"].equals(user.get_numbers("classes"))
    assert variables["ranking"].equals(user.get_numbers("importances"))
    assert abs(variables["ranking"]["start"].iloc[0] - 1020) <= 4

    user.open_page("New samples")
    user.upload_file("new.csv", make_spectra(4, seed=1).drop(columns="class"))
    assert user.state.model.method.name == "PLS-DA (SNV)"
    assert user.get_numbers("verdicts")["predicted"].tolist() == ["beef", "pork"] * 2


@pytest.mark.slow
def test_compare_names_the_steps_once(user):
    user.upload_table(make_spectra())
    user.open_view("Data", "Spectra and preprocessing", add="snv")
    user.select_page("Compare")
    field = user.get_control("methods")
    field.receive_message(value=[name for name in field.names if "discriminant" not in name])
    [[name, *_]] = user.get_content("scores")["table"]["rows"]
    assert "SNV" not in name + user.view.summary.sentence
    assert "The methods follow the steps SNV." in user.view.summary.note
    assert "SNV" in user.get_numbers("scores")["method"].iloc[0]


def test_method_name_has_its_steps_in_words():
    name = wc.Method("pls_da", preprocessing=["snv", "savgol:9,2,1"]).name
    assert name == "PLS-DA (SNV → Savitzky-Golay (window 9, order 2, derivative 1))"


@pytest.mark.slow
def test_importances_and_report_label_the_spectral_axis(user):
    table = make_spectra().rename(columns=lambda name: name if name == "class" else f"{name} nm")
    user.upload_table(table)
    user.open_view("Compare", "Classes and features", method="Linear discriminant")
    xaxis = user.get_content("importances")["figure"]["layout"]["xaxis"]
    assert xaxis["title"]["text"] == "wavelength (nm)"
    user.open_page("New samples")
    view = user.upload_file("new.csv", table[:2])
    assert b'"text":"wavelength (nm)"' in user.download_file(view.downloads["report"])
