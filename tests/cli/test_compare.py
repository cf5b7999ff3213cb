import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass.cli import main
from wineclass.evaluation import comparison

FEW_FOLDS = ["--folds", "2", "--repeats", "1"]


def compare(*arguments):
    return CliRunner().invoke(main, ["compare", *arguments])


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iris = wc.load_iris()
    table = iris.X.assign(Species=iris.y.replace("setosa", "<b>=1+1</b>"))
    table.iloc[::3].to_csv("training.csv", index=False)
    iris.X.iloc[[1, 148]].assign(id=["new one", "new two"]).to_csv("new.csv", index=False)
    return tmp_path


@pytest.mark.slow
def test_compare_output_matches_the_library():
    result = compare("-o", "out.csv", "--seed", "4", *FEW_FOLDS)
    assert result.exit_code == 0, result.output
    expected = wc.compare(wc.load_wine(), folds=2, repeats=1, random_state=4)
    assert expected.summary in result.stdout
    output = pd.read_csv("out.csv")
    assert output.columns.tolist() == expected.table.columns.tolist()
    columns = ["method", "accuracy", "accuracy_low", "log_loss"]
    pd.testing.assert_frame_equal(output[columns], expected.table[columns])


@pytest.mark.slow
def test_compare_report_escapes_user_text(directory):
    result = compare("training.csv", "--report", "out.html", "--samples", "new.csv", *FEW_FOLDS)
    assert result.exit_code == 0, result.output
    report = (directory / "out.html").read_text(encoding="utf-8")
    assert "<td>new one</td><td>clear</td><td>&lt;b&gt;=1+1&lt;/b&gt;</td>" in report
    assert "<td>new two</td><td>clear</td><td>virginica</td>" in report
    assert "<b>=1+1" not in report


@pytest.mark.slow
def test_compare_tune_prints_best_settings():
    result = compare("training.csv", "--tune", "-o", "out.csv", *FEW_FOLDS)
    assert pd.read_csv("out.csv")["method"].str.endswith("(tuned)").sum() == 4
    assert repr(comparison.best_settings("kmeans", wc.read_table("training.csv"))) in result.stdout


@pytest.mark.slow
def test_compare_names_a_failed_method():
    pd.read_csv("training.csv").iloc[[0, 1, 2, 47, 48, 49]].to_csv("few.csv", index=False)
    result = compare("few.csv", *FEW_FOLDS)
    assert result.exit_code == 0, result.output
    assert "Neighbors (cityblock, k=5) could not run. There are only 3" in result.stdout
    assert "Majority class" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("training.csv -o training.csv", "is one of the inputs"),
        ("training.csv --samples new.csv --report new.csv", "is one of the inputs"),
        ("training.csv -o out.csv --report ./out.csv", "the same file"),
        ("training.csv -o out.csv --report nowhere/out.html", "does not exist"),
        ("training.csv --samples new.csv", "add --report"),
        ("training.csv --label Colour -o out.csv", "Colour"),
        ("absent.csv -o out.csv", "absent.csv"),
        ("--label Species", "need its FILE"),
    ],
)
def test_compare_invalid_input_changes_no_file(directory, arguments, message):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    result = compare(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_compare_interrupt_keeps_old_output(directory, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(comparison, "run_trial", interrupted)
    (directory / "out.csv").write_text("earlier")
    assert compare("-o", "out.csv").exit_code != 0
    assert (directory / "out.csv").read_text() == "earlier"
    assert len(list(directory.iterdir())) == 3


@pytest.mark.slow
def test_compare_error_changes_only_the_uncertainty_classifier():
    def read_losses(*arguments):
        compare("training.csv", "-o", "out.csv", *FEW_FOLDS, *arguments)
        return pd.read_csv("out.csv", index_col="method")["log_loss"].dropna().sort_index()

    is_changed = read_losses("--error", "30%") != read_losses()
    assert is_changed[is_changed].index.tolist() == ["Uncertainty"]
