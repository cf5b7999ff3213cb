"""`wineclass serve`"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from wineclass.cli.reading_options import reading_options
from wineclass.ui import TABLE_VARIABLE

USE_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's libraries do not survive one


@click.command("serve")
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--port",
    default=8866,
    type=click.IntRange(1, 65535),
    help="If it is in use, the next is tried.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--classroom", is_flag=True, help="Accept other computers that have the token.")
@click.option(
    "--max-visitors",
    default=30,
    type=click.IntRange(1),
    show_default=True,
    help="The largest number of open tabs.",
)
@click.option(
    "--reconnect-timeout",
    default=7200,
    type=click.IntRange(1),
    metavar="SECONDS",
    show_default=True,
    help="How long a disconnected tab keeps its session.",
)
@reading_options
def command(
    file: Path | None, no_browser: bool, reading: dict[str, Any], **server_options: Any
) -> None:
    """Open the web app, on the wines or on FILE (a table, spectra or a .wcm model file).

    If FILE is a notebook (.ipynb), such as a lesson that you have edited, it is served instead.
    """
    # jsonschema's optional IRI checker, which the server never uses, takes 2 s to import.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from wineclass.ui.server import run_server

    os.environ.pop(TABLE_VARIABLE, None)
    notebook = file.resolve() if file and file.suffix == ".ipynb" else None
    if file and not notebook:
        from wineclass.ui.app import check_served_file

        name = file.name or file.resolve().name  # "." has no name of its own
        table = {"file": str(file.resolve()), "name": name, **reading}
        check_served_file(**table)  # a bad file is refused here, not on every page
        os.environ[TABLE_VARIABLE] = json.dumps(table, default=asdict)
    run_server(notebook=notebook, use_fork=USE_FORK, open_browser=not no_browser, **server_options)
