"""`wineclass example`: write the files of a tutorial."""

from pathlib import Path

import click


@click.command("example")
@click.argument("name", type=click.Choice(["oils", "catalogue"]))
@click.option(
    "-o",
    "--output",
    "output_directory",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIRECTORY",
    help="Created if it does not exist.  [default: the current one]",
)
def command(name: str, output_directory: Path) -> None:
    """Write a generated training table, samples, a drifted batch and its controls.

    oils has near-infrared spectra as CSV, and catalogue has magnitudes with errors as FITS. An
    existing file is never replaced.
    """
    import pandas as pd

    from wineclass.core.exceptions import InputError
    from wineclass.data.examples import EXAMPLES
    from wineclass.data.tutorials import EXAMPLE_FILES
    from wineclass.io.writing import encode_frame, write_atomically

    contents = {}
    for subset, file_name in EXAMPLE_FILES[name].items():
        data, path = EXAMPLES[name](subset), output_directory / file_name
        errors = None if data.errors is None else data.errors.add_suffix("_err")
        table = pd.concat([data.y, data.extra_columns, data.X, errors], axis=1)
        contents[path] = encode_frame(table, path.suffix, data.units)
        if path.exists() and path.read_bytes() != contents[path]:
            raise InputError(f"{path} exists with other content: choose another directory.")
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with write_atomically(path) as file:
            file.write(content)
        click.echo(f"Wrote {path}.", err=True)
