import subprocess
import sys

import pytest
from click.testing import CliRunner

from wineclass.cli import main

TABLE = """id,color,grower,Fe,Fe_err,Zn
a,red,Åsa,1.5,0.1,?
b,red,Bo,2.5,0.1,3.5
c,white,Åsa,3.5,0.1,4.5
d,white,bo,4.5,0.1,5.5
"""


@pytest.fixture
def inspect(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE, encoding="utf-8")
    return lambda line="", charset="utf-8": CliRunner(charset).invoke(
        main, ["inspect", str(tmp_path / "t.csv"), *line.split()]
    )


def test_inspect_report(inspect):
    assert inspect("--label grower").stdout.splitlines() == [
        "t.csv: 4 rows, 2 features, 2 classes, 1 missing value",
        "Read as utf-8 text separated by commas.",
        "",
        "Columns",
        "  label        grower",
        "  id           id",
        "  feature      Fe, Zn",
        "  error        Fe_err (error of Fe, 1σ in the same unit)",
        "  ignored      color",
        "",
        "Classes",
        "        2  Bo",
        "        2  Åsa",
        "",
        "Notes",
        "  - 1 unused text column, which “Use text columns” in the app, --text-features or"
        " text_features=True would use as categorical features: “color”.",
        "  - The labels “Bo”, “bo” are one class, “Bo”.",
        "  - “?” is treated as missing: 1 cell of “Zn” (row 2).",
    ]


def test_inspect_ambiguous_label(inspect):
    result = inspect()
    assert result.exit_code == 1
    assert "“color”, “grower”. Choose one with --label" in result.stderr


def test_inspect_role_options(inspect):
    shown = inspect("--label color --feature Fe_err --weight Zn --ignore id --id grower").stdout
    assert (
        "id           grower\n  feature      Fe, Fe_err\n  weight       Zn\n  ignored      id\n"
        in shown
    )


def test_inspect_conflicting_roles(inspect):
    assert "two roles" in inspect("--id Fe --ignore Fe").stderr


def test_inspect_limited_output_encoding(inspect):
    assert inspect("--label grower", charset="cp1251").exit_code == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--coverage-factor 2", "Fe_err (error of Fe, 2σ in the same unit)"),
        (
            "--error-feature fe_err=Zn --error-factor fe_err=3",
            "Fe_err (error of Zn, 3σ in the same",
        ),
        ("--error-unit Fe_err=%", "Fe_err (error of Fe, 1σ in % of the value)"),
        ("--group grower", "group        grower"),
    ],
)
def test_inspect_error_and_group_options(inspect, options, expected):
    assert expected in inspect(f"--label color {options}").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--error-factor Fe_err", "expects COLUMN=K"),
        ("--error-factor Fe_err=two", "not a valid"),
        ("--coverage-factor 0", "not in the range"),
        ("--coverage-factor nan", "must be a positive number"),
        ("--error-unit Fe_err=ppm", "cannot be converted"),
    ],
)
def test_inspect_invalid_error_options(inspect, options, message):
    assert message in inspect(f"--label color {options}").stderr


@pytest.mark.slow
def test_inspect_imports_no_classifier(tmp_path):
    (path := tmp_path / "oils.csv").write_text("class,Fe\na,1.5\nb,2.5\n")
    command = [sys.executable, "-X", "importtime", "-m", "wineclass", "inspect", path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "wineclass.io" in imports
    assert "wineclass.models" not in imports
