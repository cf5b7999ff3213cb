"""The tutorials' commands run as they stand."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from astropy.table import Table
from click.testing import CliRunner

import wineclass as wc
from tests.test_docs import ROOT
from wineclass.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_tutorial(name):
    page = (ROOT / "docs" / name).read_text("utf-8")
    for arguments in re.findall(r"(?m)^wineclass (.* (?:-o|--report) .*)", page):
        result = CliRunner().invoke(main, shlex.split(arguments))
        assert result.exit_code == 0, result.output


def test_authenticity_tutorial_finds_the_blend():
    run_tutorial("authenticity.md")
    results = pd.read_excel("results.xlsx", index_col=0, engine="openpyxl")
    assert results["finding"].to_dict() == dict.fromkeys("ADF", "consistent") | {
        "B": "blend",
        "C": "outlier",
        "E": "other class",
    }
    assert results.loc["B", "adulterant"] == "hazelnut"
    assert results.loc["B", "fraction_low"] < 0.25 < results.loc["B", "fraction_high"]
    assert "Detection of blends" in Path("report.html").read_text("utf-8")
    assert pd.read_csv("harvest.csv")["accepted"].mean() > 0.85


def test_catalogue_tutorial_selects_quasars():
    run_tutorial("catalogues.md")
    selected = Table.read("selected.fits")
    assert len(selected) > 150
    assert {"ra", "dec", "r"} <= set(selected.colnames)
    true_classes = wc.load_catalogue("samples").extra_columns["true_class"]
    assert (true_classes[selected["source_id"].astype(int).tolist()] == "QSO").mean() > 0.85
    assert f"{len(selected)} samples are selected" in Path("report.html").read_text("utf-8")


def test_teaching_tutorial_writes_the_study_and_a_report():
    run_tutorial("teaching.md")
    assert len(pd.read_csv("study/neighbors.csv")) == 18
    assert "<html" in Path("report.html").read_text("utf-8")
