"""The preprocessing steps by name, as they are written in a `Method` and on the command line."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.data.dataset import Dataset
from wineclass.preprocessing import spectra


class StepDefinition(NamedTuple):
    """A step's title, its syntax with optional arguments in brackets, and how to build it."""

    title: str
    syntax: str
    example: str
    transformer: Callable[..., Any]
    argument_types: tuple[type, ...] = ()


STEPS = {
    "snv": StepDefinition(
        "Standard normal variate (SNV)", "snv", "snv", spectra.StandardNormalVariate
    ),
    "msc": StepDefinition(
        "Multiplicative scatter correction (MSC)",
        "msc",
        "msc",
        spectra.MultiplicativeScatterCorrection,
    ),
    "savgol": StepDefinition(
        "Savitzky-Golay smoothing or derivative",
        "savgol[:WINDOW,ORDER,DERIVATIVE]",
        "savgol:15,2,1",
        spectra.SavitzkyGolayFilter,
        (int, int, int),
    ),
    "baseline": StepDefinition(
        "Polynomial baseline correction",
        "baseline[:ORDER]",
        "baseline:2",
        spectra.BaselineCorrection,
        (int,),
    ),
    "range": StepDefinition(
        "Spectral range", "range:LOW,HIGH", "range:1100,1800", spectra.RangeSelector, (float, float)
    ),
    "normalize": StepDefinition(
        "Row normalization", "normalize[:l2|area|max]", "normalize", spectra.RowNormalizer, (str,)
    ),
    "clr": StepDefinition("Centered log-ratio (CLR)", "clr", "clr", spectra.CenteredLogRatio),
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


def build_step(specification: str) -> Any:
    """Return the unfitted transformer for a key of `STEPS` with any arguments.

    >>> build_step("savgol:11,2,1")
    SavitzkyGolayFilter(derivative=1, window=11)
    """
    name, _, argument_text = str(specification).lower().partition(":")
    if (definition := STEPS.get(name.strip())) is None:
        choices = ", ".join(step.syntax for step in STEPS.values())
        raise InputError(f"{specification!r} is not a preprocessing step. The steps are {choices}.")
    texts = [text.strip() for text in argument_text.split(",")] if argument_text else []
    types = definition.argument_types[: len(texts)]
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
    for step in map(build_step, steps):
        step.fit((fitted or result).select_numeric().X)
        result = result.map_numeric(step.transform_measurements)
        fitted = fitted and step.transform_measurements(fitted)
    return Dataset(
        result.X, data.y, result.errors, None, data.weights, data.name, group_ids=data.group_ids
    )
