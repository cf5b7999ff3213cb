"""Each page's copied script reproduces the numbers on the page."""

import pandas as pd
import pytest

from tests.ui.user import make_table

pytestmark = pytest.mark.slow


@pytest.fixture(params=["wine", "uploaded"])
def configured(request, user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    user.set_controls(seed=5, standard_split=request.param == "wine")
    if request.param == "uploaded":
        table = make_table(missing_fraction=0.05).assign(f1_err=0.3)
        table = table.rename(columns={"f0": 'it\'s "f"\\', "f2": "');raise SystemExit#"})
        table["class"] = table["class"].replace({"kind 0": "''' + 1/0 + '''"})
        table.loc[:4, "class"] = None
        table.to_csv("the lab's table.csv", index=False)
        user.upload_table(table, "the lab's table.csv")
        user.edit_column("f1", "log scale", True)
        user.edit_column("f3", "use", False)
        assert user.state.data.name == "the lab's table.csv"
    return user


def test_script_data(configured):
    configured.open_page("Data", normalized=True, matrix="covariance")
    variables, output = configured.run_script()
    assert pd.concat(variables["matrices"]).equals(configured.get_numbers("matrices"))
    assert f"{configured.get_numbers('means').iloc[0, 1]:.6f}" in output


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("Neighbors", {"metric": "mahalanobis", "n_neighbors": 4}),
        ("K-means", {"metric": "cosine", "n_clusters": 7, "n_init": 1, "whitening": "all rows"}),
        ("Network", {"trainer": "lm", "network": "cascade", "target": "class_number"}),
    ],
)
def test_script_prints_confusion(configured, title, values):
    configured.open_page(title, **values)
    assert str(configured.get_numbers("confusion")) in configured.run_script()[1]


def test_script_uncertainty(configured):
    configured.open_page("Uncertainty", sample=9, size=1.5, has_priors=True)
    variables, output = configured.run_script()
    assert str(configured.get_numbers("confusion")) in output
    explanation = variables["explanation"]
    assert explanation.probabilities.equals(configured.get_numbers("probabilities")["probability"])
    assert explanation.evidence.equals(configured.get_numbers("evidence")["evidence"])


def test_script_compare(configured):
    headline = configured.open_page("Compare", repeats=1).summary.sentence
    variables, output = configured.run_script()
    expected = configured.get_numbers("scores").drop(columns="seconds")
    assert variables["comparison"].table.drop(columns="seconds").equals(expected)
    assert headline in output


def test_script_new_samples(configured, tmp_path):
    configured.state.training.source.table.X[::9].to_csv("new.csv")
    configured.open_page("New samples", error_percent=3)
    configured.upload_file("new.csv", (tmp_path / "new.csv").read_bytes())
    assert configured.run_script()[0]["verdicts"].equals(configured.get_numbers("verdicts"))


def test_script_your_table(configured):
    assert configured.run_script()[0]["data"].X.equals(configured.state.data.X)


def test_script_study(user):
    user.open_page("Study")
    user.click_card("figures", row=12)
    output = user.run_script()[1]
    assert str(user.get_numbers("figures")) in output
    assert str(user.get_numbers("detail")) in output
