"""`wineclass fit`: write a model file."""

from typing import Any

import click

from wineclass.cli import model_options
from wineclass.cli.reading_options import reading_options


@click.command("fit")
@click.argument("file", type=click.Path())
@click.option("-o", "--output", required=True, metavar="MODEL.wcm", help="The file to write.")
@model_options.method_options
@model_options.step_options
@model_options.review_options
@click.option("--no-scores", is_flag=True, help="Skip the five-fold cross-validation.")
@reading_options
def command(file: str, output: str, **options: Any) -> None:
    """Fit a method on the training table FILE, and save it with its validation scores."""
    import wineclass as wc
    from wineclass.inference.batch import assign_single_class
    from wineclass.inference.model_file import encode_model
    from wineclass.inference.suspects import describe_suspects
    from wineclass.io.writing import write_atomically
    from wineclass.models.description import describe_model
    from wineclass.models.storage import TRAINING_ROWS_NOTICE, check_model_path

    check_model_path(output)
    method = model_options.build_method(options)
    with write_atomically(output, [file]) as stream:
        data = model_options.apply_step_options(wc.read_table(file, **options["reading"]), options)
        data = assign_single_class(data.labelled(options["unlabelled_class"]))
        model = wc.fit_model(method, data, options["seed"])
        model = model if options["no_scores"] else wc.score_model(model)
        stream.write(encode_model(model))
    suspects = wc.find_suspects(data, model.preprocessing)
    click.echo(describe_model(model))
    model_options.print_notes(
        output, [*model.notes, *describe_suspects(suspects), TRAINING_ROWS_NOTICE]
    )
