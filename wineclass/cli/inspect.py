"""`wineclass inspect`: how a table is read."""

import sys
from typing import Any

import click

from wineclass.cli.reading_options import reading_options


@click.command("inspect")
@click.argument("file", type=click.Path())
@reading_options
def command(file: str, reading: dict[str, Any]) -> None:
    """Show how a table is read (rows, roles, classes and notes), or what a model file holds."""
    import wineclass as wc

    # Importing `is_model_path` would load every classifier, which a table does not need.
    if file.lower().endswith(".wcm"):
        from wineclass.models.description import describe_model

        report = describe_model(wc.load_model(file))
    else:
        report = str(wc.read_table(file, **reading).reading)
    # A redirected output on Windows cannot hold every character.
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(report.encode(encoding, "backslashreplace").decode(encoding))
