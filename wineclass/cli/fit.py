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
@model_options.controls_option
@click.option("--priors", metavar="uniform|A=0.2,B=0.8", help="The class priors.")
@model_options.alpha_option
@model_options.error_option
@click.option("--no-scores", is_flag=True, help="Skip the five-fold cross-validation.")
@reading_options
def command(file: str, output: str, **options: Any) -> None:
    """Fit a method on the training table FILE, and save it with its validation scores.

    The file keeps --priors, --alpha and --error, which classify and verify then use by default.
    """
    import wineclass as wc
    from wineclass.inference.batch import assign_single_class
    from wineclass.inference.batch_file import load_controls
    from wineclass.inference.model_file import encode_model
    from wineclass.inference.suspects import describe_suspects
    from wineclass.io.writing import write_atomically
    from wineclass.models.description import describe_model
    from wineclass.models.model import resolve_defaults
    from wineclass.models.storage import TRAINING_ROWS_NOTICE, check_model_path

    check_model_path(output)
    method = model_options.build_method(options)
    if options["priors"] and method.family != "uncertainty":
        raise click.UsageError("Only --method uncertainty takes --priors.")
    if options["priors"] == "estimate":
        raise click.UsageError("--priors estimate needs samples: give it to classify.")
    alpha, error = resolve_defaults(None, options["alpha"], options["error"])  # before a long fit
    with write_atomically(output, [file, options["controls"]]) as stream:
        data = model_options.apply_step_options(wc.read_table(file, **options["reading"]), options)
        data = assign_single_class(data.labelled(options["unlabelled_class"]))
        formats = model_options.get_sample_reading(data, options)
        data, _, control_notes = load_controls(data, options["controls"], formats)
        if priors := model_options.parse_priors(options["priors"], data.classes):
            method = method.replace(priors=priors)
        model = wc.fit_model(method, data, options["seed"])
        model = model.with_defaults(alpha, error)
        model = model if options["no_scores"] else wc.score_model(model)
        try:  # the file's probes need the claim test, whose fit also finds the suspects
            verifier = wc.fit_verifier(model.data, model.preprocessing)
        except wc.InputError:
            verifier = None
        stream.write(encode_model(model, verifier))
    suspects = verifier.suspects if verifier else wc.find_suspects(data, model.preprocessing)
    click.echo(describe_model(model))
    model_options.print_notes(
        output, [*control_notes, *model.notes, *describe_suspects(suspects), TRAINING_ROWS_NOTICE]
    )
