"""The training table inside a model file: JSON for its description, arrays for its values."""

import io
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from wineclass.data.dataset import Dataset
from wineclass.data.reading import Reading
from wineclass.data.review import Review
from wineclass.data.steps import Derive, LogScale, Select

STEP_TYPES: dict[str, Any] = {"select": Select, "log_scale": LogScale, "derive": Derive}
ARRAY_NAMES = ("values", "errors", "limits", "error_covariances")
ROW_FIELDS = ("y", "weights", "group_ids", "is_control")


def encode_table(data: Dataset) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the table's description, and the archive members that hold its values."""
    step_names = {cls: name for name, cls in STEP_TYPES.items()}
    rows = {name: part for name in ROW_FIELDS if (part := getattr(data, name)) is not None}
    frame = pd.DataFrame({"id": data.X.index} | {name: part.array for name, part in rows.items()})
    members = {"table/rows.parquet": frame.to_parquet(index=False)} | encode_arrays(data, "table")
    description = {
        "name": data.name,
        "features": data.features,
        "units": dict(data.units),
        "id_name": data.X.index.name,
        "column_names": {name: part.name for name, part in rows.items()},
        "steps": [{"type": step_names[type(step)]} | vars(step) for step in data.steps],
        "step_notes": data.step_notes,
        "review": asdict(data.review),
        "reading": None,
        "source": None,
    }
    if data.reading:  # the path would disclose the author's directories
        reading = asdict(replace(data.reading, path=None))
        description["reading"] = reading | {"class_counts": list(reading["class_counts"].items())}
    if data.source is not None:
        source = data.source.select(data.input_features)
        description["source"] = {"features": source.features, "units": dict(source.units)}
        members |= encode_arrays(source, "source")
    return description, members


def decode_table(description: dict[str, Any], members: dict[str, bytes]) -> Dataset:
    """Reverse `encode_table`."""
    rows = pd.read_parquet(io.BytesIO(members["table/rows.parquet"]))
    rows.index = pd.Index(rows["id"]).rename(description["id_name"])
    source = reading = None
    if fields := description["source"]:
        source = decode_arrays(members, "source", fields["features"], rows.index)
        source = replace(source, units=fields["units"])
    if fields := description["reading"]:
        reading = msgspec.convert(fields | {"class_counts": dict(fields["class_counts"])}, Reading)
    names = description["column_names"]
    return replace(
        decode_arrays(members, "table", description["features"], rows.index),
        **{field: rows[field].rename(names[field]) for field in ROW_FIELDS if field in names},
        name=description["name"],
        units=description["units"],
        reading=reading,
        steps=tuple(_decode_step(**step) for step in description["steps"]),
        step_notes=tuple(description["step_notes"]),
        review=msgspec.convert(description.get("review", {}), Review),
        source=source,
    )


def encode_arrays(data: Dataset, directory: str) -> dict[str, bytes]:
    """Return one .npy member for each part of the measurements that is present."""
    members = {}
    for name, array in zip(ARRAY_NAMES, data.measurements, strict=True):
        if array is not None:
            np.save(buffer := io.BytesIO(), np.asarray(array), allow_pickle=False)
            members[f"{directory}/{name}.npy"] = buffer.getvalue()
    return members


def decode_arrays(
    members: dict[str, bytes], directory: str, features: list[str], index: pd.Index | None = None
) -> Dataset:
    """Reverse `encode_arrays`."""
    contents = (members.get(f"{directory}/{name}.npy") for name in ARRAY_NAMES)
    X, errors, limits, covariances = (
        None if content is None else np.load(io.BytesIO(content), allow_pickle=False)
        for content in contents
    )
    X = pd.DataFrame(X, index, features)
    return Dataset(X, None, errors, limits, error_covariances=covariances)


def _decode_step(type: str, **fields: list[Any]) -> Any:
    def freeze(item: Any) -> Any:
        return tuple(map(freeze, item)) if isinstance(item, list) else item

    return STEP_TYPES[type](**{name: freeze(items) for name, items in fields.items()})
