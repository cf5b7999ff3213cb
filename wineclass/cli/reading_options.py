"""The options that control how a table is read, shared by every command that takes one."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from wineclass.cli.model_options import combine_options

POSITIVE_NUMBER = click.FloatRange(0, min_open=True)
ROLE_OPTIONS = {  # flag: role, help
    "--id": ("id", "The column that names the samples."),
    "--feature": ("feature", "A column to use as a feature. Text becomes categorical."),
    "--categorical": ("categorical", "A column of codes to use as a categorical feature."),
    "--error-column": ("error", "A column of errors for the feature to its left."),
    "--weight": ("weight", "The column of training weights."),
    "--ignore": ("ignored", "A column to leave out."),
}
ERROR_OPTIONS = {  # flag: field of ErrorColumn, metavar, help
    "--error-feature": ("feature", "FEATURE", "The feature that a column of errors belongs to."),
    "--error-factor": ("coverage_factor", "K", "The coverage factor of one column of errors."),
    "--error-unit": ("unit", "UNIT", "The unit of one column of errors: ppm, 'relative %', ..."),
}
KEYWORD_OPTIONS: dict[str, dict[str, Any]] = {  # each is a keyword of read_table
    "--label": {"metavar": "COLUMN", "help": "The column of classes."},
    "--group": {"metavar": "COLUMN", "help": "The column that replicates have in common."},
    "--text-features": {
        "is_flag": True,
        "default": None,
        "help": "Use the text columns that have few levels as categorical features.",
    },
    "--coverage-factor": {
        "metavar": "K",
        "type": POSITIVE_NUMBER,
        "help": "The standard deviations in an error, if its column does not say. Default: 1.",
    },
    "--encoding": {"metavar": "NAME", "help": "Required unless UTF-8, UTF-16 or Windows-1252."},
    "--sheet": {"metavar": "NAME", "help": "The sheet, FITS extension or other table in a file."},
    "--delimiter": {"metavar": "CHARACTER", "help": r"The character between cells; \t is a tab."},
    "--decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "--header/--no-header": {"default": None, "help": "Whether a row names the columns."},
    "--transpose/--no-transpose": {"default": None, "help": "Whether samples are in columns."},
}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass those given to `command` as `reading`, for `read_table`."""

    @wraps(command)
    def invoke_command(**arguments: Any) -> Any:
        def pop_argument(flag: str) -> Any:
            return arguments.pop(_get_parameter_name(flag))

        reading = {_get_parameter_name(flag): pop_argument(flag) for flag in KEYWORD_OPTIONS}
        reading["roles"] = _collect_roles({flag: pop_argument(flag) for flag in ROLE_OPTIONS})
        assignments = {flag: pop_argument(flag) for flag in ERROR_OPTIONS}
        reading["error_columns"] = _collect_error_columns(assignments)
        given = {name: value for name, value in reading.items() if value is not None}
        return command(reading=given, **arguments)

    return combine_options(
        *(click.option(flag, **settings) for flag, settings in KEYWORD_OPTIONS.items()),
        *(
            click.option(flag, metavar="COLUMN", multiple=True, help=text)
            for flag, (_, text) in ROLE_OPTIONS.items()
        ),
        *(
            click.option(flag, metavar=f"COLUMN={metavar}", multiple=True, help=text)
            for flag, (_, metavar, text) in ERROR_OPTIONS.items()
        ),
    )(invoke_command)


def _get_parameter_name(flag: str) -> str:
    return flag.partition("/")[0].lstrip("-").replace("-", "_")


def _collect_roles(columns_by_flag: dict[str, tuple[str, ...]]) -> dict[str, str] | None:
    roles: dict[str, str] = {}
    for flag, columns in columns_by_flag.items():
        for column in columns:
            if roles.setdefault(column, ROLE_OPTIONS[flag][0]) != ROLE_OPTIONS[flag][0]:
                raise click.UsageError(f"The column {column!r} is given two roles: keep one.")
    return roles or None


def _collect_error_columns(assignments: dict[str, tuple[str, ...]]) -> dict[str, Any] | None:
    if not any(assignments.values()):
        return None
    from wineclass.data.reading import ErrorColumn

    settings: dict[str, dict[str, Any]] = {}
    for flag, texts in assignments.items():
        field_name, metavar, _ = ERROR_OPTIONS[flag]
        for text in texts:
            column, _, value = text.rpartition("=")
            if not column:
                raise click.UsageError(f"{flag} expects COLUMN={metavar}, but got {text!r}.")
            parsed = POSITIVE_NUMBER(value) if field_name == "coverage_factor" else value
            settings.setdefault(column, {})[field_name] = parsed
    return {column: ErrorColumn(**values) for column, values in settings.items()}
