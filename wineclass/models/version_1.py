"""Format version 1, translated to version 2. Its object graph, `state.*`, is never read."""

import io
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.models.schema import encode_setting
from wineclass.models.table_storage import Arrays, encode_column

HELD_OUT_MEMBER = "held_out.bin"
COLUMN_NAMES = {  # version 1's name of each column, and version 2's
    "id": "ids",
    "y": "labels",
    "weights": "weights",
    "group_ids": "groups",
    "is_control": "is_control",
}


def upgrade_header(
    header: dict[str, Any], arrays: Arrays, read_member: Callable[[str], bytes | None]
) -> dict[str, Any]:
    """Return the header in the schema of version 2, and add that version's arrays to `arrays`."""
    table = header["table"]
    rows = _read_rows(read_member("table/rows.parquet"), len(arrays["table/values"]))
    names = table["column_names"] | {"id": table["id_name"]}
    columns = {
        new: encode_column(rows[old].rename(names[old]), arrays, f"table/{new}")
        for old, new in COLUMN_NAMES.items()
        if old in names
    }
    if content := read_member(HELD_OUT_MEMBER):
        arrays["held_out"] = np.frombuffer(content, "<f8").reshape(len(rows), -1)
    # A row of results is a probe's probabilities, then any typicality. One class has neither.
    results, class_count = np.array(header["probe_results"], float), rows["y"].nunique()
    if class_count > 1:
        arrays["probes/assessment/probabilities"] = results[:, :class_count]
        if results.shape[1] > class_count:
            arrays["probes/assessment/typicality"] = results[:, class_count]

    features = _upgrade_features(table)
    source = table["source"] and _upgrade_features(table["source"])
    changes = {"features": features, "columns": msgspec.to_builtins(columns), "source": source}
    return header | {
        "method": _upgrade_method(header["method"]),
        "searched_method": header["searched_method"] and _upgrade_method(header["searched_method"]),
        "table": table | changes,
        "probes": {"features": features},
    }


def _read_rows(content: bytes | None, row_count: int) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile  # slow to import

    file = ParquetFile(io.BytesIO(content or b""))
    if file.metadata.num_rows != row_count:
        raise InputError(f"table/rows.parquet does not have the {row_count:,} rows of the values.")
    # pandas' metadata names dtypes for it to construct, and Arrow's own types suffice.
    return file.read().to_pandas(ignore_metadata=True)


def _upgrade_features(fields: dict[str, Any]) -> dict[str, Any]:
    return {"names": fields["features"], "units": fields["units"]}


def _upgrade_method(fields: dict[str, Any]) -> dict[str, Any]:
    settings = _decode_value(fields["settings"]).items()
    return fields | {"settings": {name: encode_setting(name, value) for name, value in settings}}


def _decode_value(node: Any) -> Any:
    """Return a setting. One that JSON lacks is a list that starts with its type."""
    match node:
        case ["tuple" | "list", *items]:
            return tuple(map(_decode_value, items))
        case ["dict", *items]:
            parts = list(map(_decode_value, items))
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case ["generator"]:  # a random generator, whose state was not stored
            return None
        case list():
            raise InputError("A setting holds an object, and no object is ever constructed.")
    return node
