"""The schema of `model.json` in format version 2, which docs/model-files.md explains.

These names are the file format, and never follow a rename elsewhere. A later release may add a
field that has a default. An addition that changes results needs a new format version, since
readers ignore unknown fields.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from wineclass.core.exceptions import InputError

FORMAT_VERSION = 2

type Name = str | int | float  # a table from an array has numbers as its features' names
type Scalar = str | int | float | bool | None


class StoredMethod(Struct):
    """A `Method`. Each setting is the result of `encode_setting`."""

    family: str
    settings: dict[str, Any]


class Decision(Struct):
    """The defaults with which the model judges samples."""

    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    error: str | float | None = None


class Column(Struct):
    """One entry per row. Its array holds the values or, with `levels`, indices into those."""

    name: Scalar = None
    levels: list[Scalar] | None = None


class Features(Struct):
    """The columns of a directory of measurements. A categorical one holds its levels' indices."""

    names: Sequence[Name]
    units: dict[str, str] = {}
    categories: Sequence[tuple[Name, list[str]]] = ()


class SelectStep(Struct, tag="select"):
    features: tuple[Name, ...]
    dropped: tuple[Name, ...]


class LogScaleStep(Struct, tag="log_scale"):
    features: tuple[Name, ...]
    floors: tuple[float | None, ...]


class DeriveStep(Struct, tag="derive"):
    definitions: tuple[tuple[str, str], ...]


type StoredStep = SelectStep | LogScaleStep | DeriveStep


class StoredReview(Struct):
    excluded: tuple[str, ...] = ()
    relabelled: tuple[tuple[str, str, str], ...] = ()
    kept: tuple[str, ...] = ()
    keeps_all: bool = False


class StoredErrorColumn(Struct):
    feature: str | None = None
    coverage_factor: float | None = None
    unit: str | None = None


class StoredReading(Struct):
    """A `Reading`, without the path, which would disclose the author's directories."""

    name: str = ""
    file_format: str = ""
    sha256: str = ""
    row_count: int = 0
    has_header: bool = True
    roles: dict[str, str] = {}
    error_columns: dict[str, StoredErrorColumn] = {}
    label_candidates: list[str] = []
    class_counts: list[tuple[Scalar, int]] = []
    missing_value_count: int = 0
    notes: list[str] = []
    sentinels: list[float] = []
    percent_error_columns: list[str] = []
    axis_unit: str = ""
    categorical_features: list[str] = []
    text_columns: list[str] = []


class Table(Struct):
    """The training table, apart from its arrays."""

    name: str
    features: Features
    columns: dict[str, Column]
    steps: list[StoredStep] = []
    step_notes: tuple[str, ...] = ()
    source: Features | None = None
    review: StoredReview | None = None
    reading: StoredReading | None = None


class Rows(Struct):
    """Further rows with the training table's features, after its steps."""

    features: Features
    labels: Column | None = None


class Header(Struct, kw_only=True):
    """The content of `model.json`."""

    format_version: int
    created: str
    versions: dict[str, str]
    software_digest: str = ""
    method: StoredMethod
    resolved_settings: dict[str, Any] = {}
    searched_method: StoredMethod | None = None
    random_state: Annotated[int, Meta(ge=0)] | None
    decision: Decision | None = None
    scores: dict[str, float] = {}
    table: Table
    validation: Rows | None = None
    probes: Rows


def encode_setting(name: str, value: Any) -> Any:
    """Return a setting as strict JSON, which has neither infinity nor keys that are numbers."""
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return [encode_setting(name, item) for item in value]
        case Mapping():
            return {"pairs": encode_setting(name, list(value.items()))}
    raise InputError(
        f"The setting {name} holds a {type(value).__name__}, which a model file cannot store: "
        "use numbers, text, lists and dicts."
    )


def decode_setting(value: Any) -> Any:
    """Reverse `encode_setting`."""
    match value:
        case list():
            return tuple(map(decode_setting, value))
        case {"float": str(text)}:
            return float(text)
        case {"pairs": list(pairs)}:
            return dict(decode_setting(pairs))
        case dict():
            raise InputError("A setting is an object with neither 'float' nor 'pairs'.")
    return value
