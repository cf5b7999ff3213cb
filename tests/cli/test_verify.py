import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass.cli import main

IRIS = wc.load_iris()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = IRIS.X.assign(Species=IRIS.y)
    table.to_csv("known.csv", index=False)
    table.head(50).to_csv("authentic.csv", index=False)
    IRIS.X.head(50).to_csv("unlabelled.csv", index=False)
    samples = IRIS.X.iloc[[0, 0, 125]].assign(id=list("AAB"), Declared="setosa", lot=[7, 7, 8])
    samples.to_csv("new.csv", index=False)


def run_command(line):
    return CliRunner().invoke(main, line.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "known.csv new.csv --claim declared",
        "known.csv new.csv --claim Setosa",
        "authentic.csv new.csv",
        "unlabelled.csv new.csv",
    ],
)
def test_verify_takes_a_column_a_class_or_the_only_class(arguments):
    result = run_command(f"verify {arguments} --keep lot -o out.csv")
    assert result.exit_code == 0, result.output
    output = pd.read_csv("out.csv")
    assert output["accepted"].tolist() == [True, True, False]
    assert output["lot"].tolist() == [7, 7, 8]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["known.csv", "authentic.csv"])
def test_verify_with_a_model_file_matches_the_library(table):
    run_command(f"fit {table} -o model.wcm --method neighbors --preprocess normalize")
    run_command("verify model.wcm new.csv --claim Declared --error 2% -o out.csv")
    model = wc.fit_model(wc.Method("neighbors", preprocessing="normalize"), wc.read_table(table))
    samples = wc.with_errors(wc.read_samples("new.csv", model), "2%")
    expected = wc.verify_claims(model, samples, "setosa")["p_value"]
    assert pd.read_csv("out.csv")["p_value"].tolist() == pytest.approx(expected.tolist())


def test_verify_writes_rows_without_a_testable_claim():
    IRIS.X[:3].assign(Declared=["setosa", "", "rose"]).to_csv("new.csv", index=False)
    assert (
        "Wrote 3 rows" in run_command("verify known.csv new.csv --claim Declared -o o.csv").output
    )
    expected = ["consistent", "not tested: no claim", "not tested: unknown class"]
    assert pd.read_csv("o.csv")["finding"].tolist() == expected


def test_verify_per_sample_combines_replicates():
    run_command("verify known.csv new.csv --claim Declared --per-sample -o out.csv")
    assert pd.read_csv("out.csv", index_col=0)["accepted"].to_dict() == {"A": True, "B": False}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--claim"),
        ("--claim rose", "neither a column"),
        ("--claim lot", "“7” is not a class"),
        ("--claim setosa --alpha 5", "between 0 and 1"),
    ],
)
def test_verify_refuses_invalid_input(tmp_path, arguments, message):
    result = run_command(f"verify known.csv new.csv -o out.csv {arguments}")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "out.csv").exists()
