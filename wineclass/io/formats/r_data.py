"""R's .rds and .RData files, read with rdata of the extra ``formats``."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wineclass.core.exceptions import FileError
from wineclass.core.text import quote_text
from wineclass.io.cells.table import Input, Table, select_sheet
from wineclass.io.formats.base import import_optional, make_typed_table, translate_parser_errors

R_SUFFIXES = (".rds", ".rda", ".rdata")


def read_r_data(source: Input) -> Table:
    """Read the largest data frame or matrix."""
    rdata = import_optional("rdata", "an R data")
    # rdata's own constructor fails on a matrix in a column, which is how R stores spectra.
    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _build_frame}
    with translate_parser_errors(), warnings.catch_warnings(action="ignore"):
        content = rdata.conversion.convert(
            rdata.parser.parse_data(source.stream.read()), constructors
        )
        frames = dict(sorted(_find_frames(content, "data"), key=lambda item: -item[1].size))
        if not frames:
            raise FileError("holds no R data frame or matrix; save one with saveRDS.")
        name = list(frames)[
            select_sheet(list(frames), source.options.sheet, 0, source.notes, "table")
        ]
        if (frame := frames[name]).index.inferred_type == "string":
            frame = frame.reset_index(names="row name")
        cells = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    return make_typed_table(f"R data, table {quote_text(name)}", iter([(cells, 1.0)]), source)


def _convert_matrix(matrix: Any, name: str) -> pd.DataFrame:
    """Convert an array, or the xarray that rdata makes of a matrix with dimnames."""
    frame = pd.DataFrame(matrix) if isinstance(matrix, np.ndarray) else matrix.to_pandas()
    is_named = frame.columns.inferred_type == "string"
    return frame if is_named else frame.rename(columns=lambda index: f"{name}_{index + 1}")


def _build_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    parts = [
        _convert_matrix(column, name) if np.ndim(column) == 2 else pd.Series(column, name=name)
        for name, column in columns.items()
    ]
    frame = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    row_names = attributes["row.names"]
    return frame.set_axis(row_names) if row_names.dtype.kind in "UO" else frame


def _find_frames(value: Any, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    if isinstance(value, dict):  # a workspace or a list
        for key, item in value.items():
            yield from _find_frames(item, str(key))
    elif getattr(value, "ndim", 0) == 2:
        yield name, value if isinstance(value, pd.DataFrame) else _convert_matrix(value, name)
