"""A table inside a model file: JSON for its description, and named arrays for its values."""

import math
from copy import replace
from typing import Any, cast

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.categories import replace_columns
from wineclass.core.exceptions import InputError
from wineclass.core.state import Shape, read_array, read_indices
from wineclass.data.dataset import Dataset
from wineclass.data.reading import Reading
from wineclass.data.review import Review
from wineclass.data.steps import Derive, LogScale, Select, Step
from wineclass.models import schema

type Arrays = dict[str, NDArray[Any]]  # by member name, without ".npy"

NUMPY_KINDS = "biufmM"  # a column of any other dtype is stored as levels
# The Dataset attribute of each column besides "ids", by its name in the file.
ROW_ATTRIBUTES = {
    "labels": "y",
    "weights": "weights",
    "groups": "group_ids",
    "is_control": "is_control",
}


def encode_table(data: Dataset, arrays: Arrays) -> schema.Table:
    """Return the description of a training table, and add its arrays to `arrays`."""
    columns = {"ids": data.X.index} | {
        name: getattr(data, attribute) for name, attribute in ROW_ATTRIBUTES.items()
    }
    source = None if data.source is None else data.source.select(data.input_features)
    return schema.Table(
        name=data.name,
        features=encode_measurements(data, arrays, "table"),
        columns={
            name: encode_column(column, arrays, f"table/{name}")
            for name, column in columns.items()
            if column is not None
        },
        steps=list(map(_encode_step, data.steps)),
        step_notes=data.step_notes,
        source=None if source is None else encode_measurements(source, arrays, "source"),
        review=msgspec.convert(data.review, schema.StoredReview, from_attributes=True),
        reading=_encode_reading(data.reading) if data.reading else None,
    )


def decode_table(table: schema.Table, arrays: Arrays) -> Dataset:
    """Reverse `encode_table`."""
    ids = decode_column(table.columns["ids"], arrays, "table/ids")
    columns: dict[str, Any] = {
        attribute: decode_column(table.columns[name], arrays, f"table/{name}").to_series(ids)
        for name, attribute in ROW_ATTRIBUTES.items()
        if name in table.columns
    }
    data = replace(
        decode_measurements(table.features, arrays, "table", ids),
        **columns,
        name=table.name,
        reading=_decode_reading(table.reading) if table.reading else None,
        review=msgspec.convert(table.review or {}, Review, from_attributes=True),
        steps=tuple(map(_decode_step, table.steps)),
        step_notes=table.step_notes,
        source=decode_measurements(table.source, arrays, "source", ids) if table.source else None,
    )
    data.replay(data.take(slice(1)).raw)  # raises unless the steps lead from the source to X
    return data


def encode_rows(rows: Dataset, arrays: Arrays, directory: str) -> schema.Rows:
    """Return the description of measurements with any labels, and add their arrays."""
    labels = None if rows.y is None else encode_column(rows.y, arrays, f"{directory}/labels")
    return schema.Rows(encode_measurements(rows, arrays, directory), labels)


def decode_rows(rows: schema.Rows, arrays: Arrays, directory: str, data: Dataset) -> Dataset:
    """Reverse `encode_rows`, for rows that have had the steps of the training table `data`."""
    if list(rows.features.names) != data.features:
        raise InputError(f"The features of {directory!r} are not those of the training table.")
    labels = rows.labels and decode_column(rows.labels, arrays, f"{directory}/labels").to_numpy()
    return replace(
        decode_measurements(rows.features, arrays, directory), y=labels, steps=data.steps
    )


def encode_column(column: pd.Series | pd.Index, arrays: Arrays, name: str) -> schema.Column:
    """Add one array: numbers and times as they are, and other values as indices into levels."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in NUMPY_KINDS:
        arrays[name] = column.to_numpy()
        return schema.Column(_convert_to_scalar(column.name))
    arrays[name], levels = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
    return schema.Column(_convert_to_scalar(column.name), list(map(_convert_to_scalar, levels)))


def decode_column(column: schema.Column, arrays: Arrays, name: str) -> pd.Index:
    """Reverse `encode_column`."""
    if column.levels is None:
        return pd.Index(read_array(arrays, name, (None,), NUMPY_KINDS), name=column.name)
    indices = read_indices(arrays, name, (None,), len(column.levels))
    return pd.Index(column.levels, name=column.name).take(indices)


def encode_measurements(data: Dataset, arrays: Arrays, directory: str) -> schema.Features:
    """Return the description of the features, and add the values, errors and limits."""
    X, errors, limits, covariances = data.measurements
    categories = [(name, X[name].cat.categories.tolist()) for name in data.categorical_features]
    codes = {name: X[name].cat.codes.where(X[name].notna().to_numpy()) for name, _ in categories}
    parts = {
        "values": replace_columns(X, codes).to_numpy(float),
        "errors": errors,
        "limits": limits,
        "error_covariances": covariances,
    }
    arrays |= {f"{directory}/{name}": part for name, part in parts.items() if part is not None}
    return schema.Features(data.features, dict(data.units), categories)


def decode_measurements(
    features: schema.Features, arrays: Arrays, directory: str, ids: pd.Index | None = None
) -> Dataset:
    """Reverse `encode_measurements`."""

    def read_optional(name: str, shape: Shape, kinds: str) -> Any:
        name = f"{directory}/{name}"
        return read_array(arrays, name, shape, kinds) if name in arrays else None

    shape = None if ids is None else len(ids), len(features.names)
    values = read_array(arrays, f"{directory}/values", shape, "f")
    X = pd.DataFrame(values, ids, features.names)
    for name, levels in features.categories:
        X[name] = pd.Categorical.from_codes(X[name].fillna(-1).astype(int), levels)
    return Dataset(
        X,
        errors=read_optional("errors", X.shape, "f"),
        limits=read_optional("limits", X.shape, "fi"),
        error_covariances=read_optional("error_covariances", (*X.shape, X.shape[1]), "f"),
        units=features.units,
    )


def _convert_to_scalar(value: Any) -> schema.Scalar:
    """Return an id, label or name as a JSON value. A date or a tuple becomes its text."""
    value = value.item() if isinstance(value, np.generic) else value
    if pd.isna(value):
        return None
    return value if isinstance(value, str | int | float) else str(value)


def _encode_step(step: Step) -> schema.StoredStep:
    match step:
        case Select(features, dropped):
            return schema.SelectStep(features, dropped)
        case LogScale(features, floors):
            return schema.LogScaleStep(features, tuple(None if pd.isna(x) else x for x in floors))
        case Derive(definitions):
            return schema.DeriveStep(definitions)
    raise TypeError(f"The model file has no schema for the step {step!r}.")


def _decode_step(step: schema.StoredStep) -> Step:
    if isinstance(step, schema.DeriveStep):
        return Derive(step.definitions)
    features = cast(tuple[str, ...], step.features)
    if isinstance(step, schema.SelectStep):
        return Select(features, cast(tuple[str, ...], step.dropped))
    return LogScale(features, tuple(math.nan if floor is None else floor for floor in step.floors))


def _encode_reading(reading: Reading) -> schema.StoredReading:
    fields = vars(reading) | {"class_counts": list(reading.class_counts.items())}
    return msgspec.convert(fields, schema.StoredReading, from_attributes=True)


def _decode_reading(stored: schema.StoredReading) -> Reading:
    fields = msgspec.structs.asdict(stored) | {"class_counts": dict(stored.class_counts)}
    return msgspec.convert(fields, Reading, from_attributes=True)
