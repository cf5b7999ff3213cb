import os
import signal
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from wineclass.cli import main
from wineclass.core.exceptions import InputError, Option


@pytest.fixture
def run_raising(monkeypatch):
    """A function that runs a subcommand whose body raises the given exception."""

    def run_raising(error, arguments=("serve",), before=lambda: None):
        def raise_error(**_):
            before()
            raise error

        monkeypatch.setattr(main.commands[arguments[0]], "callback", raise_error)
        return CliRunner().invoke(main, arguments)

    return run_raising


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("roles", "ignored"), "Bad. Use --ignore."),
        (Option("roles", "error"), "Bad. Use --error-column."),
        (Option("roles", "weight"), "Bad. Use --weight."),
        (Option("decimal", ","), "Bad. Use --decimal ','."),
        (Option("delimiter", ";"), "Bad. Use --delimiter ';'."),
        (Option("delimiter", "\t"), r"Bad. Use --delimiter '\t'."),
        (Option("header", False), "Bad. Use --no-header."),
        (Option("header", True), "Bad. Use --header."),
        (Option("error_columns"), "Bad. Use --error-feature or --error-unit."),
        (Option("label"), "Bad. Use --label."),
        (Option("random_state", 1), "Bad."),
        (Option("file"), "Bad."),
    ],
)
def test_main_names_the_flag_of_an_input_error(run_raising, option, expected):
    result = run_raising(InputError("Bad.", hint="Use {option}.", option=option))
    assert (result.exit_code, result.stderr) == (1, f"Error: {expected}\n")


def test_main_names_the_flag_of_the_running_command(run_raising):
    error = InputError("Bad.", hint="Use {option}.", option=Option("random_state", 1))
    assert run_raising(error, ["reproduce"]).stderr == "Error: Bad. Use --seed 1.\n"


def test_main_reports_an_os_error_in_one_line(run_raising):
    result = run_raising(OSError(28, "No space left on device", "out.csv"))
    assert result.stderr == "Error: [Errno 28] No space left on device: 'out.csv'\n"


def test_main_propagates_a_bug(run_raising):
    error = ValueError("operands could not be broadcast")
    assert run_raising(error).exception is error


def test_main_reports_an_interrupted_import_as_aborted(run_raising):
    def suppress_interrupt():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    result = run_raising(ImportError("initialization failed"), before=suppress_interrupt)
    assert (result.exit_code, result.stderr) == (1, "Aborted!\n")


def test_main_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "wineclass", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert click.__name__ in imported
    assert not imported & {"numpy", "pandas", "tornado"}


@pytest.mark.slow
def test_main_redirects_any_name_as_utf8_under_a_windows_code_page(tmp_path):
    rows = [f"{index + index % 2 * 20},{'ab'[index % 2]}" for index in range(20)]
    (tmp_path / "δ.csv").write_text("\n".join(["δ13C,class", *rows]), encoding="utf-8")
    command = [sys.executable, "-m", "wineclass", "inspect", tmp_path / "δ.csv"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "δ13C" in subprocess.check_output(command, env=env).decode("utf-8")
