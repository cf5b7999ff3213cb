"""`wineclass verify`: test whether samples are what their labels claim."""

from typing import Any

import click

from wineclass.cli import model_options
from wineclass.cli.classify import format_counts
from wineclass.cli.model_options import print_notes
from wineclass.cli.reading_options import reading_options


@click.command("verify")
@click.argument("reference", type=click.Path())
@click.argument("samples", type=click.Path())
@click.option("-o", "--output", required=True, metavar="OUT.csv", help="Its suffix is its format.")
@model_options.report_option
@click.option(
    "--claim",
    metavar="COLUMN|CLASS",
    help="The column of SAMPLES that holds the claims, or the class that all of them claim.",
)
@click.option("--alpha", default=0.05, show_default=True, help="The rate of false rejections.")
@model_options.make_repeated_option("--preprocess", "STEP", "A step, as for `wineclass fit`.")
@model_options.step_options
@model_options.sample_options
@reading_options
def command(reference: str, samples: str, output: str, **options: Any) -> None:
    """Accept or reject each claim in SAMPLES, and name the likeliest adulterant.

    REFERENCE is a table of authentic samples, of one class or more, or a .wcm model file.
    """
    import wineclass as wc
    from wineclass.io.writing import check_output_suffix

    check_output_suffix(output)
    with model_options.open_report(options["report"], output, reference, samples) as write_report:
        known = model_options.read_reference(reference, options)
        record = wc.verify_file(
            known,
            samples,
            output,
            preprocessing=options["preprocess"],
            on_complete=lambda record: write_report(record=record),
            **{name: options[name] for name in ("claim", "alpha", "error", "per_sample")},
            **model_options.get_sample_reading(known, options),
        )
    print_notes(samples, record.notes)
    row_count = record.verdicts.total()
    print_notes(
        output, [f"Wrote {row_count:,} rows.", f"Findings: {format_counts(record.verdicts)}."]
    )
