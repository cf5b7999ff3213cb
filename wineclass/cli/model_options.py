"""The options that prepare a training table and choose a method, shared by several commands."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from wineclass import Dataset, Method, Model

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# The reading options that describe a file's form, and so apply to the samples too.
FORMAT_PARAMETERS = ("encoding", "delimiter", "decimal", "header", "coverage_factor", "transpose")
TRAINING_PARAMETERS = (
    *("label", "derive", "log", "drop", "unlabelled_class"),
    *("exclude", "relabel", "keep_suspects"),
    *("family", "metric", "settings", "preprocess", "seed"),
)


class _FamilyChoice(click.Choice):
    """Looks up the families only when needed, since that imports scikit-learn."""

    def __init__(self) -> None:
        self.case_sensitive = False

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from wineclass.models.families import FAMILIES

        return tuple(FAMILIES)


def _parse_settings(_: click.Context, __: click.Parameter, pairs: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, separator, value = pair.partition("=")
        if not separator:
            raise click.BadParameter(f"write {pair!r} as NAME=VALUE, such as n_neighbors=5.")
        try:
            settings[name] = ast.literal_eval(value)
        except ValueError, SyntaxError:
            settings[name] = value
    return settings


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds these options, in this order."""

    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def make_repeated_option(flag: str, metavar: str, text: str) -> Decorator:
    return click.option(flag, metavar=metavar, multiple=True, help=f"{text} Can be repeated.")


step_options = combine_options(
    make_repeated_option("--derive", '"NAME = EXPRESSION"', 'Add a feature, as in "u_g = u - g".'),
    make_repeated_option("--log", "FEATURE", "Put a feature on a log scale."),
    make_repeated_option("--drop", "FEATURE", "Drop a feature after deriving others from it."),
)
preprocess_option = make_repeated_option(
    "--preprocess",
    "STEP",
    "snv, msc, savgol:WINDOW,ORDER,DERIVATIVE, baseline, range:LOW,HIGH[,LOW,HIGH...], normalize "
    "or clr; auto searches the usual chains for spectra.",
)
seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0), show_default=True, help="The random seed."
)
method_options = combine_options(
    click.option(
        "--method", "family", type=_FamilyChoice(), default="uncertainty", show_default=True
    ),
    click.option("--metric", metavar="NAME", help="The distance, for neighbors and kmeans."),
    click.option(
        "--set",
        "settings",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_parse_settings,
        help="A setting of the method, such as n_neighbors=5. Can be repeated.",
    ),
    preprocess_option,
    click.option("--unlabelled-class", is_flag=True, help="Make a class of the unlabelled rows."),
    seed_option,
)
error_option = click.option(
    "--error", metavar="2%|0.05", help="The measurement error of values that state none."
)
alpha_option = click.option(
    "--alpha", type=float, help="The rate of false rejections.  [default: a model file's, or 0.05]"
)
report_option = click.option(
    "--report", metavar="OUT.html", help="Write a report that opens offline and prints on A4."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster."
)
review_options = combine_options(
    make_repeated_option("--exclude", "ID", "Leave the training rows with this id out."),
    make_repeated_option("--relabel", "ID=CLASS", "Move the rows with this id to another class."),
    click.option("--keep-suspects", is_flag=True, help="Let the claim test use suspect rows."),
)
controls_option = click.option(
    "--controls",
    metavar="CONTROLS.csv",
    type=click.Path(),
    help="Samples of known class that were measured with the batch. They calibrate the results.",
)
sample_options = combine_options(
    error_option,
    make_repeated_option("--keep", "COLUMN", "Copy a column of SAMPLES to the output."),
    click.option("--per-sample", is_flag=True, help="Combine replicates into one output row."),
    click.option("--samples-sheet", metavar="NAME", help="The sheet of SAMPLES."),
    click.option("--samples-encoding", metavar="NAME", help="If it differs from --encoding."),
)


def build_method(options: dict[str, Any]) -> Method:
    """Return the Method that the `method_options` describe."""
    from wineclass import Method

    settings = options["settings"] | ({"metric": options["metric"]} if options["metric"] else {})
    return Method(options["family"], **{"preprocessing": get_preprocessing(options)} | settings)


def parse_priors(text: str | None, classes: list[Any]) -> Any:
    """Return the text of --priors as the library takes it."""
    from wineclass.core.labels import match_class

    if text in (None, "uniform", "estimate"):
        return text
    try:
        pairs = [pair.rsplit("=", 1) for pair in text.split(",")]
        priors = {name: float(prior) for name, prior in pairs}
    except ValueError:
        message = "write uniform, estimate, or every class as in A=0.2,B=0.8."
        raise click.BadParameter(message, param_hint="--priors") from None
    # A name that matches none may be a class that the controls add; the library checks it.
    indices = {name: match_class(classes, name) for name in priors}
    return {name if i is None else classes[i]: priors[name] for name, i in indices.items()}


def get_preprocessing(options: dict[str, Any]) -> str | tuple[str, ...]:
    """Return the steps of --preprocess as a Method takes them."""
    return "auto" if options["preprocess"] == ("auto",) else options["preprocess"]


def apply_step_options(data: Dataset, options: dict[str, Any]) -> Dataset:
    """Apply --derive, --log and --drop in this order, and print how the table was read."""
    from wineclass.data.expressions import parse_definition
    from wineclass.io.names.matching import find_column

    for definition in options["derive"]:
        data = data.derive(dict([parse_definition(definition)]))
    data = data.log_scale(find_column(name, data.features) for name in options["log"])
    dropped = [find_column(name, data.features) for name in options["drop"]]
    data = data.select(name for name in data.features if name not in dropped)
    if not data.features:
        raise click.UsageError("--drop leaves no feature.")
    data = _apply_review_options(data, options)
    if data.reading:
        label = "" if data.y is None else f", label {data.y.name!r}"
        print_notes(data.name, [f"{len(data.features)} features{label}.", *data.notes])
    return data


def _apply_review_options(data: Dataset, options: dict[str, Any]) -> Dataset:
    for pair in options.get("relabel", ()):
        row_id, separator, label = pair.rpartition("=")
        if not separator:
            raise click.BadParameter(f"write {pair!r} as ID=CLASS.", param_hint="--relabel")
        data = data.relabel({row_id: label})
    if excluded := options.get("exclude"):
        data = data.exclude(excluded)
    return data.keep_suspects() if options.get("keep_suspects") else data


def is_option_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def read_reference(path: str, options: dict[str, Any]) -> Dataset | Model:
    """Return the prepared training table or, for a .wcm file, the model."""
    from wineclass import load_model, read_table
    from wineclass.models.storage import is_model_path

    if not is_model_path(path):
        return apply_step_options(read_table(path, **options["reading"]), options)
    for parameter in click.get_current_context().command.params:
        if parameter.name in TRAINING_PARAMETERS and is_option_given(parameter.name):
            raise click.UsageError(f"{parameter.opts[0]} cannot change a model file: fit again.")
    return load_model(path)


def get_sample_reading(reference: Dataset | Model, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `read_samples`. Beside a model file, all reading options apply."""
    from wineclass import Model

    reading = options["reading"]
    if not isinstance(reference, Model):
        reading = {name: value for name, value in reading.items() if name in FORMAT_PARAMETERS}
    own = {"sheet": "samples_sheet", "encoding": "samples_encoding", "keep": "keep"}
    return reading | {name: options[key] for name, key in own.items() if options.get(key)}


@contextmanager
def open_report(
    path: str | None, output: str | None, *inputs: str | None
) -> Iterator[Callable[..., None]]:
    """Yield a function that takes the arguments of `build_report`, and writes to any `path`."""
    from wineclass.io.writing import write_atomically

    if path is None:
        yield lambda **_: None
        return
    if output and Path(output).resolve() == Path(path).resolve():
        raise click.UsageError("-o and --report name the same file: give each its own.")
    with write_atomically(path, inputs) as file:
        if Path(path).suffix.lower() not in (".html", ".htm", ""):
            raise click.UsageError(f"The report is a web page: end {path} with .html.")
        from wineclass.ui.report import build_report

        def write_report(**parts: Any) -> None:
            file.write(build_report(**parts).encode())
            file.flush()  # a full disk is then reported before the other output is replaced

        yield write_report


def print_notes(file: object, notes: Iterable[str]) -> None:
    """Print each note on standard error, after the name of the file that it concerns."""
    from tqdm import tqdm

    with tqdm.external_write_mode():
        for note in notes:
            click.echo(f"{file}: {note}", err=True)
