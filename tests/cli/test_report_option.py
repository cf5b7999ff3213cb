import hashlib
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass.cli import main
from wineclass.inference.claims import ClaimVerifier
from wineclass.io import samples as sample_reading
from wineclass.preprocessing.registry import describe_step
from wineclass.ui import report

IRIS = wc.load_iris()
COMMANDS = [
    "classify known.csv new.csv --method neighbors",
    "verify known.csv new.csv --claim setosa",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = IRIS.X.set_axis(list("abcd"), axis=1).assign(Species=IRIS.y)
    table[::2].to_csv("known.csv", index=False)
    table[1::2].drop(columns="Species").to_csv("many.csv", index=False)
    Path("new.csv").write_text("id,a,b,c,d\nA,5.125,3.5,1.4,<0.3\nA,5,3.4,1.5,0.2\nB,6.5,,5.5,2")
    Path("out.csv").write_text("old")
    Path("out.html").write_text("old")


def run_command(line):
    return CliRunner().invoke(main, shlex.split(line))


def read_report(line):
    result = run_command(f"{line} -o out.csv --report out.html")
    assert result.exit_code == 0, result.output
    page = Path("out.html").read_text("utf-8").partition("<script>")[0]
    return page, dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page))


def compute_checksum(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


@pytest.mark.slow
def test_classify_report_identifies_inputs_and_settings():
    run_command("fit known.csv -o m.wcm --log a --drop c --preprocess normalize --seed 7")
    priors = "Setosa=2,versicolor=1,virginica=1"
    page, facts = read_report(f"classify m.wcm new.csv --error 2% --priors {priors}")
    for title, name in (
        ("training table", "known.csv"),
        ("model file", "m.wcm"),
        ("samples", "new.csv"),
    ):
        assert facts[f"SHA-256 of the {title}"] == compute_checksum(name)
        assert facts[title.capitalize()].startswith(name)
    assert facts["Steps"] == "Put “a” on a log₁₀ scale. Drop “c”."
    assert (facts["Seed"], facts["Preprocessing"]) == ("7", describe_step("normalize"))
    assert facts["Priors"] == "setosa 50.0%, versicolor 25.0%, virginica 25.0%"
    assert facts["Assumed error"].startswith("2%")
    assert f"cross-validation is {wc.load_model('m.wcm').scores['accuracy']:.1%}" in page
    assert "<td>5.125\xa0±0.1</td><td>3.5\xa0±0.07</td><td>&lt;0.3</td>" in page
    assert "<td>missing</td>" in page


@pytest.mark.slow
def test_classify_report_covers_every_chunk(monkeypatch):
    monkeypatch.setattr(sample_reading, "CHUNK_CELLS", 40)
    options = "--method linear_discriminant --select Virginica --purity 0.8 --only-selected"
    page, facts = read_report(f"classify known.csv many.csv {options}")
    output = pd.read_csv("out.csv")
    assert facts["Samples"] == "many.csv, 75 rows"
    assert facts["SHA-256 of the samples"] == compute_checksum("many.csv")
    assert f"{len(output)} samples are selected" in page
    listed = re.findall(
        r"<tr[^>]*><td>(\d+)<", page.partition("<h2>Results")[2].partition("<h2>")[0]
    )
    assert listed == output["row"].astype(str).tolist()
    assert len(output) > 20
    assert "Class fractions" in page


@pytest.mark.slow
def test_verify_report_shows_results_and_validation():
    page, facts = read_report("verify known.csv new.csv --claim setosa --per-sample --alpha 0.1")
    assert facts["SHA-256 of the samples"] == compute_checksum("new.csv")
    assert facts["Significance level"] == "0.1"
    assert "<td>A</td><td>setosa</td><td>accepted</td><td class=long>consistent;" in page
    expected = ["Claims of setosa", "B, claimed as setosa: other class", "Detection of blends"]
    assert re.findall("<figcaption>(.+?)<", page) == expected
    expected = wc.cross_validate_claims(ClaimVerifier(wc.read_table("known.csv")), 0.1).classes
    assert f"<td>virginica</td><td>25</td><td>{expected['sensitivity'].iloc[2]:.1%} (" in page


@pytest.mark.slow
def test_verify_report_validates_with_the_assumed_error():
    known = pd.read_csv("known.csv").astype({"d": str})
    known.loc[0, "d"] = "<30"
    known.to_csv("known.csv", index=False)
    page, facts = read_report("verify known.csv new.csv --claim setosa --error 50%")
    assert "the assumed error of 50%" in page
    assert page.count("<td>not reached</td>") == 3
    assert "Steps" not in facts
    assert f"<td>d</td><td>{known['d'].replace('<30', '15').astype(float).mean():.4g}<" in page


@pytest.mark.slow
def test_verify_report_on_a_table_too_small_to_validate():
    pd.read_csv("known.csv").head(5).to_csv("few.csv", index=False)
    page, _ = read_report("verify few.csv new.csv --per-sample")
    assert "cannot be cross-validated" in page
    assert page.count("has 5 specimens, and a test at 5% needs 19") == 1


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent/out.html", "does not exist"),
        ("new.csv", "is one of the inputs"),
        ("./out.csv", "the same file"),
        ("out.pdf", ".html"),
    ],
)
def test_report_path_is_refused_before_reading(command, path, message):
    stderr = run_command(f"{command} -o out.csv --report {path}").stderr
    assert message in stderr
    assert "4 features" not in stderr
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("command", COMMANDS)
def test_report_failure_replaces_no_file(command, monkeypatch):
    def raise_error(**_):
        raise OSError("The report failed.")

    monkeypatch.setattr(report, "build_report", raise_error)
    assert "The report failed." in run_command(f"{command} -o out.csv --report out.html").stderr
    assert Path("out.csv").read_text() == Path("out.html").read_text() == "old"
    assert len(list(Path().iterdir())) == 5


@pytest.mark.parametrize("command", COMMANDS)
def test_per_sample_prints_each_warning_once(command, recwarn):
    Path("new.csv").write_text("id,a,b,c,d\nA,500,3.5,1.4,0.2\nA,510,3.4,1.5,0.2")
    stderr = run_command(
        f"{command} -o out.csv --per-sample" + (" --alpha 0.01" if "verify" in command else "")
    ).stderr
    assert stderr.count("“a” alone makes") == 1
    assert [warning for warning in recwarn if warning.category is UserWarning] == []
