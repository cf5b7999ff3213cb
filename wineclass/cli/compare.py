"""`wineclass compare`: rank the methods on a table."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import click

from wineclass.cli import model_options
from wineclass.cli.progress import show_progress
from wineclass.cli.reading_options import reading_options

if TYPE_CHECKING:
    from wineclass import Comparison, Dataset, Method
    from wineclass.inference.batch import BatchRecord

FILE = click.Path()
MAX_PRINTED_SUSPECTS = 10


@click.command("compare")
@click.argument("file", type=FILE, required=False)
@click.option("-o", "--output", type=FILE, metavar="OUT.csv", help="Write the scores here.")
@model_options.report_option
@click.option("--samples", type=FILE, metavar="FILE", help="New samples to classify in the report.")
@model_options.error_option
@model_options.step_options
@model_options.preprocess_option
@click.option("--tune", is_flag=True, help="Also score each family with its settings searched.")
@click.option("--folds", default=5, type=click.IntRange(2), show_default=True)
@click.option("--repeats", type=click.IntRange(1), help="By default 3, or 1 on a large table.")
@model_options.seed_option
@model_options.scheduler_option
@reading_options
def command(file: str | None, output: str | None, samples: str | None, **options: Any) -> None:
    """Rank the methods by cross-validation on FILE, or on the wines."""
    if options["reading"] and not file:
        raise click.UsageError("The options for reading a table need its FILE.")
    if samples and not options["report"]:
        raise click.UsageError("--samples goes into a report: add --report OUT.html.")

    import wineclass as wc
    from wineclass.evaluation.comparison import iter_best_settings, list_compared_methods
    from wineclass.io.writing import open_table_writer

    with ExitStack() as stack:  # invalid outputs and samples are refused before the comparison
        write_report = stack.enter_context(
            model_options.open_report(options["report"], output, file, samples)
        )
        writer = output and stack.enter_context(open_table_writer(output, [file, samples]))
        data = wc.read_table(file, **options["reading"]) if file else wc.load_wine()
        data = wc.with_errors(model_options.apply_step_options(data, options), options["error"])
        is_searched = model_options.get_preprocessing(options) == "auto"
        steps = () if is_searched else options["preprocess"]
        methods = list_compared_methods(wc.default_methods(), steps, options["tune"], is_searched)
        record = _classify_samples(samples, data, methods[0], options) if samples else None
        comparison = _run_comparison(data, methods, options)
        if writer:
            writer.write(comparison.table)
        write_report(comparison=comparison, record=record)
    _print_comparison(comparison)
    if best_methods := list(iter_best_settings(methods, data, options["seed"])):
        click.echo("\nThe best settings on all rows; the scores above repeat each search per fold:")
        for method in best_methods:
            click.echo(f"  {method!r}")


def _classify_samples(
    path: str, data: Dataset, method: Method, options: dict[str, Any]
) -> BatchRecord:
    import wineclass as wc

    samples = wc.read_samples(path, data, **model_options.get_sample_reading(data, options))
    model = wc.fit_model(method, data.labelled(), options["seed"])
    record = wc.classify_samples(model, samples, error=options["error"])
    model_options.print_notes(path, [record.describe_batch(), *record.notes])
    return record


def _run_comparison(data: Dataset, methods: list[Method], options: dict[str, Any]) -> Comparison:
    from wineclass import cluster
    from wineclass.evaluation.comparison import compare_live

    live = compare_live(data, methods, options["folds"], options["repeats"], options["seed"])
    with cluster(options["scheduler"]), closing(live), show_progress("Comparing") as set_progress:
        for comparison in live:
            set_progress(comparison.progress)
    return comparison


def _print_comparison(comparison: Comparison) -> None:
    from wineclass.ui.formatting import format_score_table

    table, suspects = comparison.table, comparison.suspects
    has_failed = table["problem"] != ""
    click.echo("{folds} folds, repeats {repeats}, seed {seed}\n".format(**comparison.settings))
    scores = format_score_table(table[~has_failed]).set_index("method").rename_axis(None)
    click.echo(f"{scores.to_string()}\n")
    problems = table["method"][has_failed] + " could not run. " + table["problem"][has_failed]
    for sentence in [comparison.summary, *problems, *comparison.notes]:
        click.echo(sentence)
    if len(suspects):
        shown = suspects.drop(columns="position").head(MAX_PRINTED_SUSPECTS)
        click.echo(f"\nSuspect rows ({len(shown)} of {len(suspects):,}):")
        click.echo(shown.to_string(index=False, formatters={"wrong_share": "{:.0%}".format}))
