"""The preprocessing steps by name, as they are written in a `Method` and on the command line."""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any, NamedTuple

from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.data.dataset import Dataset
from wineclass.preprocessing import spectra


class Argument(NamedTuple):
    """A parameter of a step's transformer: an integer within `bounds`, or one of `choices`."""

    name: str
    label: str
    bounds: tuple[int, int] = (0, spectra.MAX_POLYNOMIAL_ORDER)
    increment: int = 1
    choices: tuple[str, ...] = ()


class StepDefinition(NamedTuple):
    """A step's names, its syntax with optional arguments in brackets, and how to build it."""

    title: str
    short_title: str
    syntax: str
    example: str
    transformer: Callable[..., Any]
    arguments: tuple[Argument, ...] = ()


def _build_range_selector(*bounds: float) -> spectra.RangeSelector:
    first, *others = batched(bounds, 2, strict=True)
    return spectra.RangeSelector(first[0], first[1], tuple((low, high) for low, high in others))


STEPS = {
    "snv": StepDefinition(
        "Standard normal variate (SNV)", "SNV", "snv", "snv", spectra.StandardNormalVariate
    ),
    "msc": StepDefinition(
        "Multiplicative scatter correction (MSC)",
        "MSC",
        "msc",
        "msc",
        spectra.MultiplicativeScatterCorrection,
    ),
    "savgol": StepDefinition(
        "Savitzky-Golay smoothing or derivative",
        "Savitzky-Golay",
        "savgol[:WINDOW,ORDER,DERIVATIVE]",
        "savgol:15,2,1",
        spectra.SavitzkyGolayFilter,
        (
            Argument("window", "Window", (1, 999), increment=2),
            Argument("order", "Order"),
            Argument("derivative", "Derivative"),
        ),
    ),
    "baseline": StepDefinition(
        "Polynomial baseline correction",
        "Baseline",
        "baseline[:ORDER]",
        "baseline:2",
        spectra.BaselineCorrection,
        (Argument("order", "Order"),),
    ),
    "range": StepDefinition(
        "Spectral range",
        "Range",
        "range:LOW,HIGH[,LOW,HIGH...]",
        "range:1100,1800",
        _build_range_selector,
    ),
    "normalize": StepDefinition(
        "Row normalization",
        "Normalization",
        "normalize[:l2|area|max]",
        "normalize",
        spectra.RowNormalizer,
        (Argument("norm", "Norm", choices=("l2", "area", "max")),),
    ),
    "clr": StepDefinition(
        "Centered log-ratio (CLR)", "CLR", "clr", "clr", spectra.CenteredLogRatio
    ),
}

# The candidates of a search over chains for spectra, simplest first.
SPECTRAL_CHAINS: tuple[tuple[str, ...], ...] = (
    (),
    ("snv",),
    ("msc",),
    ("savgol:15,2,1",),
    ("snv", "baseline"),
    ("snv", "savgol:15,2,1"),
    ("snv", "savgol:15,2,2"),
)


def get_step_name(specification: str) -> str:
    """Return the step's key in `STEPS`."""
    return str(specification).partition(":")[0].strip().lower()


def build_step(specification: str) -> Any:
    """Return the unfitted transformer for a key of `STEPS` with any arguments.

    >>> build_step("savgol:11,2,1")
    SavitzkyGolayFilter(derivative=1, window=11)
    """
    name, argument_text = get_step_name(specification), str(specification).lower().partition(":")[2]
    if (definition := STEPS.get(name)) is None:
        choices = ", ".join(step.syntax for step in STEPS.values())
        raise InputError(f"{specification!r} is not a preprocessing step. The steps are {choices}.")
    texts = [text.strip() for text in argument_text.split(",")] if argument_text else []
    types: list[type] = [str if each.choices else int for each in definition.arguments]
    types = [float] * len(texts) if name == "range" else types[: len(texts)]
    try:
        step = definition.transformer(*(cast(t) for cast, t in zip(types, texts, strict=True)))
    except TypeError, ValueError:
        raise InputError(
            f"The step {specification!r} has invalid arguments: expected {definition.syntax}, "
            f"such as {definition.example}."
        ) from None
    try:
        step._check_parameters()
    except InputError as error:
        raise InputError(f"The step {specification!r} is invalid. {error}") from None
    return step


def build_steps(specifications: Sequence[str]) -> list[Any]:
    """Return a chain's transformers. A filter does not reach across the gaps of earlier ranges.

    >>> build_steps(["range:1100,1300,1500,1800", "savgol"])[1]
    SavitzkyGolayFilter(breaks=(1400.0,))
    """
    steps, gaps = list(map(build_step, specifications)), list[float]()
    for step in steps:
        if isinstance(step, spectra.RangeSelector):
            gaps += step.find_gaps()
        elif isinstance(step, spectra.SavitzkyGolayFilter):
            step.set_params(breaks=tuple(gaps))
    return steps


def describe_step(specification: str) -> str:
    """Return a step in words, for a page or a report.

    >>> describe_step("savgol:15,2,1")
    'Savitzky-Golay (window 15, order 2, derivative 1)'
    >>> describe_step("range:1100,1300,1500,1800")
    'Range (1100 to 1300, 1500 to 1800)'
    """
    step, definition = build_step(specification), STEPS[get_step_name(specification)]
    details = [f"{each.name} {getattr(step, each.name)}" for each in definition.arguments]
    if isinstance(step, spectra.RangeSelector):
        details = [f"{low:g} to {high:g}" for low, high in step.list_ranges()]
    return f"{definition.short_title} ({', '.join(details)})" if details else definition.short_title


def describe_steps(specifications: Sequence[str]) -> str:
    """Return a chain of steps in words.

    >>> describe_steps(["snv", "baseline"])
    'SNV → Baseline (order 2)'
    """
    return " → ".join(map(describe_step, specifications))


def preprocess(data: Dataset, steps: Sequence[str], training: Dataset | None = None) -> Dataset:
    """Return a table after preprocessing steps, for plots and summaries.

    The steps are fitted on `training`, or on `data`. Limits are replaced as in `Dataset.values`.
    Categorical features pass through unchanged.

    >>> preprocess(Dataset({"900": [1.0], "950": [3.0]}), ["normalize:area"]).X
        900   950
    0  0.25  0.75
    """
    if not steps:
        return data
    result = data.measurements._replace(X=data.values, limits=None)
    fitted = None if training is None else Measurements(training.numeric.values)
    for step in build_steps(steps):
        step.fit((fitted or result).select_numeric().X)
        result = result.map_numeric(step.transform_measurements)
        fitted = fitted and step.transform_measurements(fitted)
    return Dataset(
        result.X, data.y, result.errors, None, data.weights, data.name, group_ids=data.group_ids
    )
