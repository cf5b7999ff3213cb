from pathlib import Path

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
    table.to_csv("training.csv", index=False)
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
        "training.csv new.csv --claim declared",
        "training.csv new.csv --claim Setosa",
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
@pytest.mark.parametrize("table", ["training.csv", "authentic.csv"])
def test_verify_with_a_model_file_matches_the_library(table):
    run_command(f"fit {table} -o model.wcm --method neighbors --preprocess normalize")
    run_command("verify model.wcm new.csv --claim Declared --error 2% -o out.csv")
    model = wc.fit_model(wc.Method("neighbors", preprocessing="normalize"), wc.read_table(table))
    samples = wc.with_errors(wc.read_samples("new.csv", model), "2%")
    expected = wc.verify_claims(model, samples, "setosa")["p_value"]
    assert pd.read_csv("out.csv")["p_value"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.slow
def test_verify_writes_rows_without_a_testable_claim():
    IRIS.X[:3].assign(Declared=["setosa", "", "rose"]).to_csv("new.csv", index=False)
    assert (
        "Wrote 3 rows"
        in run_command("verify training.csv new.csv --claim Declared -o o.csv").output
    )
    expected = ["consistent", "not tested: no claim", "not tested: unknown class"]
    assert pd.read_csv("o.csv")["finding"].tolist() == expected


@pytest.mark.slow
def test_verify_per_sample_combines_replicates():
    run_command("verify training.csv new.csv --claim Declared --per-sample -o out.csv")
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
    result = run_command(f"verify training.csv new.csv -o out.csv {arguments}")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.slow
def test_verify_names_suspects_and_takes_decisions():
    labels = IRIS.y.mask(IRIS.X.index == 120, "setosa")
    IRIS.X.assign(id=[f"f{n}" for n in range(150)], Species=labels).to_csv(
        "training.csv", index=False
    )
    assert "“f119” (fits “v" in run_command("fit training.csv -o m.wcm --method neighbors").stderr
    command = "verify training.csv new.csv --claim setosa -o out.csv"
    assert "“f119” (fits “v" in run_command(command).stderr
    assert pd.read_csv("out.csv")["accepted"].tolist() == [True, True, False]
    for option, note in [
        ("--exclude f119", "Excluded by the user: “f119”"),
        ("--relabel f119=virginica", "“f119” from “setosa” to “virginica”"),
        ("--keep-suspects", "kept all suspect"),
    ]:
        output = run_command(f"{command} {option}").stderr
        assert note in output
        assert "“f119” (fits" not in output


@pytest.mark.slow
def test_verify_does_not_accept_an_unreadable_or_over_range_cell():
    samples = IRIS.X[:40].astype(object)
    samples.iloc[1:5, 2] = ["OVER", "inf", "2 500 mg", "5..1"]
    samples.to_csv("new.csv", index=False)
    run_command("verify authentic.csv new.csv -o out.csv")
    assert pd.read_csv("out.csv")["accepted"].tolist()[:5] == [True] + [False] * 4


@pytest.mark.slow
def test_verify_measures_rates_from_true_classes_in_every_chunk(monkeypatch):
    IRIS.X.assign(truth=IRIS.y).iloc[::2].to_csv("new.csv", index=False)
    command = "verify authentic.csv new.csv -o out.csv --report report.html"
    run_command(command)
    whole = pd.read_csv("out.csv")
    monkeypatch.setattr("wineclass.io.samples.CHUNK_CELLS", 50)
    output = run_command(command).stderr
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), whole)
    accepted_count = whole["accepted"][:25].sum()
    assert f"{accepted_count} of 25 genuine samples are accepted" in output
    assert "50 of 50 false samples are rejected (specificity 100%)" in output
    assert "Measured sensitivity and specificity" in Path("report.html").read_text("utf-8")


@pytest.mark.slow
def test_verify_takes_a_class_that_only_the_controls_have():
    IRIS.X.assign(Species=IRIS.y).iloc[100:124].to_csv("controls.csv", index=False)
    result = run_command(
        "verify authentic.csv new.csv --claim virginica --controls controls.csv -o out.csv"
    )
    assert "Added 24 controls from controls.csv" in result.stderr
    assert pd.read_csv("out.csv")["accepted"].tolist() == [False, False, True]


@pytest.mark.slow
def test_verify_file_matches_columns_as_the_reader_does():
    table = pd.read_csv("new.csv").assign(**{"setosa (%)": 1, "True_Class": "setosa"})
    content = table.rename(columns={"Declared": "Declared_Class"}).to_csv(index=False).encode()
    for claim, expected in ("declared class", "Declared_Class"), ("setosa", None):
        record = wc.verify_file("authentic.csv", content, "out.csv", claim, keep="lot")
        assert (record.settings["claim_column"], record.settings["truth"]) == (
            expected,
            "True_Class",
        )
        assert record.results["lot"].tolist() == [7, 7, 8]
        assert "setosa (%)" not in record.results


@pytest.mark.slow
def test_fit_saves_the_whole_decision():
    controls = IRIS.X.assign(Species=IRIS.y).iloc[::25]
    controls.to_csv("controls.csv", index=False)
    options = "--alpha 0.9 --error 2% --controls controls.csv"
    priors = "--priors setosa=2,versicolor=1,virginica=1"
    result = run_command(f"fit training.csv -o model.wcm --no-scores {options} {priors}")
    assert "Significance level of claims: 0.9\nAssumed error: 2%" in result.stdout
    model = wc.load_model("model.wcm")
    assert model.data.is_control.sum() == len(controls)
    assert model.classifier.priors_.tolist() == [0.5, 0.25, 0.25]

    run_command("verify model.wcm unlabelled.csv --claim setosa -o saved.csv")
    run_command(f"verify training.csv unlabelled.csv --claim setosa -o given.csv {options}")
    run_command("verify model.wcm unlabelled.csv --claim setosa -o other.csv --alpha 0.001")
    assert Path("saved.csv").read_text() == Path("given.csv").read_text()
    assert pd.read_csv("other.csv")["accepted"].sum() > pd.read_csv("saved.csv")["accepted"].sum()
