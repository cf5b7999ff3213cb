import socket
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass.cli import main
from wineclass.models.families import FAMILIES


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wine = wc.load_wine()
    table = wine.X.assign(Cultivar=wine.y.map({1: "01", 2: "<b>", 3: "=1+1"}))
    table.to_csv("training.csv", index=False)
    new = wine.X.loc[[170, 1, 100]].set_axis(pd.Index(["007", "1e5", "NA"], name="Vial"))
    new.to_csv("new.csv", sep=";", decimal=",")
    table.loc[[1, 100], "Cultivar"] = None
    table.to_csv("mixed.csv", index=False)


def classify(line):
    return CliRunner().invoke(main, ["classify", "-o", "out.csv", *line.split()])


def read_output():
    return pd.read_csv("out.csv", dtype=str, keep_default_na=False)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in FAMILIES if name != "majority_class"])
def test_classify_preserves_ids_and_labels(method):
    result = classify(f"training.csv new.csv --method {method}")
    assert result.exit_code == 0, result.output
    assert read_output().iloc[:, :2].to_dict("list") == {
        "Vial": ["007", "1e5", "NA"],
        "predicted": ["'=1+1", "01", "<b>"],
    }


@pytest.mark.slow
def test_classify_default_columns():
    classify("training.csv new.csv --error 2% --log proline")
    assert list(read_output())[2:] == [
        "verdict",
        "typicality",
        "p_01",
        "p_<b>",
        "p_=1+1",
        "plausible",
        "missing_values",
    ]


def test_classify_passes_settings():
    classify("training.csv new.csv --method neighbors --metric chi2 --set n_neighbors=178")
    assert read_output()["predicted"].tolist() == ["<b>"] * 3


@pytest.mark.slow
def test_classify_unlabelled_rows():
    classify("mixed.csv")
    assert read_output().iloc[:, :2].to_numpy().tolist() == [["2", "01"], ["101", "<b>"]]
    classify("mixed.csv new.csv --unlabelled-class")
    assert "p_unlabelled" in read_output()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("training.csv", "Every row of training.csv has a label"),
        ("mixed.csv --unlabelled-class", "both a class and the samples"),
        ("new.csv new.csv --ignore Vial --ignore Magnesium --ignore Proline", "has no labels"),
        ("training.csv absent.csv", "absent.csv"),
        ("training.csv new.csv -o training.csv", "one of the inputs"),
        ("training.csv new.csv -o new.csv", "one of the inputs"),
        ("training.csv new.csv --error lots", "not a measurement error"),
        ("training.csv new.csv --log Iron", "no column “Iron”"),
        ("training.csv new.csv -o out.docx", "out.docx"),
        ("training.csv new.csv --priors 01=1", "missing class"),
        ("training.csv new.csv --priors uniform --method kmeans", "Only the uncertainty"),
        ("training.csv new.csv --select Rioja", "“Rioja” is not a class"),
        ("training.csv new.csv --only-selected", "--select"),
        ("training.csv new.csv --preprocess smooth", "savgol"),
        ("training.csv new.csv --derive x=Ash+Iron", "Iron"),
        ("training.csv new.csv --set colour=red", "colour"),
        ("training.csv new.csv --method neighbors --metric nearest", "cityblock"),
    ],
)
def test_classify_refuses_invalid_input(tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = classify(line)
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_classify_reports_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("wineclass.evaluation.parallel.CONNECT_TIMEOUT", 0.2)
    with socket.socket() as bound_socket:  # not listening, and nothing else can have the port
        bound_socket.bind(("127.0.0.1", 0))
        result = classify(
            f"training.csv new.csv --scheduler tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        )
    assert result.exit_code == 1
    assert "Dask" in result.stderr


@pytest.mark.slow
def test_classify_with_a_model_file_matches_the_table():
    training = "--method pls_da --derive ratio=Ash/Hue --log ratio --drop Ash --seed 2"
    fitted = CliRunner().invoke(main, ["fit", "training.csv", "-o", "wine.wcm", *training.split()])
    assert "contains the training rows" in fitted.stderr
    inspected = CliRunner().invoke(main, ["inspect", "wine.wcm"]).stdout
    for text in (
        "PLS-DA",
        "Derive ratio = Ash/Hue",
        "5-fold cross-validation",
        "SHA-256 of the model",
    ):
        assert text in inspected
    classify(f"training.csv new.csv {training}")
    expected = read_output()
    assert classify("wine.wcm new.csv -o out.tsv").exit_code == 0
    actual = pd.read_csv("out.tsv", sep="\t", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(actual, expected)
    assert "--log cannot change a model file" in classify("wine.wcm new.csv --log Ash").stderr


def test_classify_applies_priors():
    classify("training.csv new.csv --priors 01=0,<b>=1,=1+1=0")
    assert read_output()["predicted"].tolist() == ["<b>"] * 3


@pytest.mark.slow
def test_classify_warns_of_a_shifted_feature_before_the_results():
    wc.load_wine().X.assign(Ash=2400.0).head(5).to_csv("shifted.csv", index=False)
    lines = classify("training.csv shifted.csv").stderr.splitlines()
    assert "“Ash” alone makes 100%" in lines[1]


@pytest.mark.slow
def test_classify_estimates_priors_and_selects_like_the_library():
    training = wc.read_table("training.csv")
    wc.disturb(training.take(slice(40, 140)), training.X.std()).X.assign(ra=1.25).to_csv("many.csv")
    options = "--error 20% --priors estimate --select <b> --purity 0.75 --keep ra -o out.parquet"
    result = classify(f"training.csv many.csv {options}")
    assert "Estimated fraction of '<b>'" in result.stderr
    model = wc.fit_model(wc.Method("uncertainty"), training)
    samples = wc.with_errors(wc.read_samples("many.csv", model), "20%")
    expected = model.with_priors(wc.estimate_class_mix(model, samples).priors).assess(samples)
    mask = (selection := wc.select_by_purity(model, samples, "<b>", 0.75)).mask
    output = pd.read_parquet("out.parquet")
    assert output["p_01"].tolist() == pytest.approx(expected["p_01"].tolist())
    assert output["selected"].tolist() == mask.tolist()
    is_above = output["adjusted_probability"] >= selection.threshold
    assert output["selected"].equals(is_above & (output["verdict"] != "none"))
    assert (output["ra"] == 1.25).all()
    classify(f"training.csv many.csv {options} --only-selected")
    assert 0 < len(pd.read_parquet("out.parquet")) == mask.sum() < len(mask)


@pytest.mark.slow
def test_classify_per_sample_combines_replicates():
    X = wc.load_wine().X.loc[[1, 1, 170, 170, 170]].mul([1, 1.01, 1, 0.99, 1.01], axis=0)
    X.set_axis(pd.Index(list("AABBB"), name="id")).to_csv("scans.csv")
    classify("training.csv scans.csv --per-sample")
    assert read_output().iloc[:, :2].to_numpy().tolist() == [["A", "01"], ["B", "'=1+1"]]


@pytest.mark.slow
def test_classify_reports_drift_and_takes_controls():
    table = pd.read_csv("training.csv", dtype={"Cultivar": str})
    table.iloc[::2].to_csv("training.csv", index=False)
    later = table.iloc[1::2].assign(Hue=table["Hue"] + 2)
    later.iloc[::4].to_csv("controls.csv", index=False)
    later.drop(later.index[::4]).drop(columns="Cultivar").to_csv("later.csv", index=False)
    line = "training.csv later.csv --method linear_discriminant --report report.html"
    assert classify(line).stderr.count("(moved: “Hue” by +") == 1
    assert 'class="caution">This batch differs' in Path("report.html").read_text("utf-8")
    assert "resembles the 23 controls" in classify(f"{line} --controls controls.csv").stderr
    assert "controls.csv (SHA-256 " in Path("report.html").read_text("utf-8")
    assert "one of the inputs" in classify(f"{line} --controls controls.csv -o controls.csv").stderr


def test_classify_prints_counts_apart_from_labels():
    result = classify("training.csv new.csv --method neighbors --set n_neighbors=178")
    assert "Predicted: '<b>' (3)." in result.output
