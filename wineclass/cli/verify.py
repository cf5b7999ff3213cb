"""`wineclass verify`: test whether samples are what their labels claim."""

from typing import Any

import click

from wineclass.cli import model_options
from wineclass.cli.classify import print_decisions
from wineclass.cli.model_options import print_notes
from wineclass.cli.progress import show_progress
from wineclass.cli.reading_options import reading_options


@click.command("verify")
@click.argument("reference_path", metavar="REFERENCE", type=click.Path())
@click.argument("samples", type=click.Path())
@click.option("-o", "--output", required=True, metavar="OUT.csv", help="Its suffix is its format.")
@model_options.report_option
@click.option(
    "--claim",
    metavar="COLUMN|CLASS",
    help="The column of SAMPLES that holds the claims, or the class that all of them claim.",
)
@click.option("--truth", metavar="COLUMN", help="The column of true classes, to measure the test.")
@model_options.alpha_option
@model_options.make_repeated_option("--preprocess", "STEP", "A step, as for `wineclass fit`.")
@model_options.step_options
@model_options.review_options
@model_options.sample_options
@model_options.controls_option
@reading_options
def command(reference_path: str, samples: str, output: str, **options: Any) -> None:
    """Accept or reject each claim in SAMPLES, and name the likeliest adulterant.

    REFERENCE is a table of authentic samples, of one class or more, or a .wcm model file.
    """
    import wineclass as wc
    from wineclass.evaluation.authenticity import describe_known_claims
    from wineclass.io.writing import check_output_suffix

    check_output_suffix(output)
    names = "claim", "truth", "controls", "alpha", "error", "per_sample"
    inputs = reference_path, samples, options["controls"]
    with model_options.open_report(options["report"], output, *inputs) as write_report:
        reference = model_options.read_reference(reference_path, options)
        with show_progress("Verifying") as set_progress:
            record = wc.verify_file(
                reference,
                samples,
                output,
                preprocessing=options["preprocess"],
                progress=set_progress,
                on_complete=lambda record: write_report(record=record),
                **{name: options[name] for name in names},
                **model_options.get_sample_reading(reference, options),
            )
    print_notes(samples, [record.describe_batch(), *record.notes])
    summary = [f"Wrote {record.row_count:,} rows.", describe_known_claims(record)]
    print_notes(output, filter(None, summary))
    print_decisions(output, record)
