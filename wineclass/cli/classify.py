"""`wineclass classify`: label new samples."""

from typing import TYPE_CHECKING, Any

import click

from wineclass.cli import model_options
from wineclass.cli.model_options import print_notes
from wineclass.cli.progress import show_progress
from wineclass.cli.reading_options import reading_options

if TYPE_CHECKING:
    from wineclass.inference.batch import BatchRecord


@click.command("classify")
@click.argument("reference_path", metavar="REFERENCE", type=click.Path())
@click.argument("samples", type=click.Path(), required=False)
@click.option("-o", "--output", required=True, metavar="OUT.csv", help="Its suffix is its format.")
@model_options.report_option
@model_options.method_options
@model_options.step_options
@model_options.review_options
@model_options.sample_options
@model_options.controls_option
@click.option(
    "--priors",
    metavar="uniform|estimate|A=0.2,B=0.8",
    help="The class priors; estimate infers them from SAMPLES.",
)
@click.option("--select", metavar="CLASS", help="Mark the samples selected as this class.")
@click.option("--purity", default=0.9, show_default=True, help="The purity of the selection.")
@click.option("--only-selected", is_flag=True, help="Write only the selected samples.")
@model_options.scheduler_option
@reading_options
def command(reference_path: str, samples: str | None, output: str, **options: Any) -> None:
    """Label each row of SAMPLES by REFERENCE, a training table or a .wcm model file.

    Without SAMPLES, the rows of REFERENCE that have no label are classified. The options that
    name columns describe a training table; the columns of SAMPLES are matched to it by name.
    """
    import wineclass as wc
    from wineclass.inference.batch import load_reference
    from wineclass.io.writing import check_output_suffix

    check_output_suffix(output)
    if model_options.is_option_given("purity") and options["select"] is None:
        raise click.UsageError("--purity applies to a selection: add --select CLASS.")
    names = ("error", "unlabelled_class", "select", "purity", "only_selected", "per_sample")
    inputs = reference_path, samples, options["controls"]
    with model_options.open_report(options["report"], output, *inputs) as write_report:
        reference = model_options.read_reference(reference_path, options)
        is_fitted = isinstance(reference, wc.Model)
        classes = load_reference(reference)[0].labelled(options["unlabelled_class"]).classes
        with wc.cluster(options["scheduler"]), show_progress("Classifying") as set_progress:
            record = wc.classify_file(
                reference,
                samples,
                output,
                None if is_fitted else model_options.build_method(options),
                controls=options["controls"],
                random_state=options["seed"],
                priors=model_options.parse_priors(options["priors"], classes),
                progress=set_progress,
                notify=lambda note: print_notes(samples or reference_path, [note]),
                on_complete=lambda record: write_report(record=record),
                **{name: options[name] for name in names},
                **model_options.get_sample_reading(reference, options),
            )
    print_notes(output, _summarize_record(record))
    print_decisions(output, record)


def print_decisions(output: str, record: BatchRecord) -> None:
    """Print the decisions last, where they are seen, with outliers and rejections in red."""
    from wineclass.inference.decisions import describe_decisions

    counts, alert = describe_decisions(record)
    print_notes(output, [counts, *([click.style(alert, fg="red", bold=True)] if alert else [])])


def _summarize_record(record: BatchRecord) -> list[str]:
    lines = [f"Wrote {record.row_count:,} rows."]
    if record.check and not record.batch_warning:  # a warning was already printed
        lines += [record.describe_batch()]
    if record.predicted:
        title = "Predicted, without the outliers" if record.verdicts["none"] else "Predicted"
        counts = (f"{label!r} ({count:,})" for label, count in record.predicted.most_common())
        lines += [f"{title}: {', '.join(counts)}."]
    if record.representativeness:
        lines += [record.representativeness.describe_accuracy()]
    return [*lines, *record.describe_fractions(), *filter(None, [record.describe_selection()])]
