"""The columns that are carried to the output: kept columns, and the list of missing values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.io.cells.columns import Column
from wineclass.io.cells.numbers import FLOAT, match_cells

MISSING_VALUES_COLUMN = "missing_values"
_INTEGER = r"^(0|-?[1-9]\d{0,18})$"


def detect_type(column: Column) -> pa.DataType:
    """Return the type in which to keep a column: its own, or the one that its text fits exactly."""
    if column.name == MISSING_VALUES_COLUMN:
        raise InputError(f"the output has its own column {column.name}; rename the one to keep.")
    if not pa.types.is_string(column.stored_cells.type):
        return column.stored_cells.type
    if column.is_numeric:
        for candidate in (pa.int64(), FLOAT):
            if not _find_unfit_cells(column, candidate).any():
                return candidate
    return pa.string()


def convert_column(column: Column, data_type: pa.DataType) -> ExtensionArray:
    """Return a kept column as a pandas array. Integers stay exact even if some are missing."""
    if (cells := column.stored_cells).type != data_type:
        if data_type != pa.string() and (is_unfit := _find_unfit_cells(column, data_type)).any():
            raise InputError(
                f"the kept column {quote_text(column.name)} starts with {data_type} numbers,"
                f" but row {column.row_numbers[is_unfit][0]} holds"
                f" {quote_text(column.text[is_unfit.argmax()])}; give its cells one type."
            )
        if data_type == FLOAT:
            return pd.array(column.numbers.values, np.dtype(float))
        cells = (column.text if data_type == pa.string() else column.keys).cast(data_type)
    if pa.types.is_integer(data_type) or pa.types.is_boolean(data_type):
        return pd.Series(cells, dtype=pd.ArrowDtype(data_type)).convert_dtypes().array
    return cells.to_pandas().array


def _find_unfit_cells(column: Column, data_type: pa.DataType) -> np.ndarray:
    is_filled = column.keys.is_valid().to_numpy()
    if data_type == FLOAT:
        loses_text = match_cells(column.text, r"^0\d|^-?\d{16,}$|[±%]|\+/?-")
        if (limits := column.numbers.limits) is not None:
            loses_text = loses_text | (limits != 0)
        return is_filled & (np.isnan(column.numbers.values) | loses_text)
    fits = pc.or_(pc.less(pc.utf8_length(column.text), 19), pc.less(column.text, str(2**63)))
    return is_filled & ~(match_cells(column.text, _INTEGER) & fits.fill_null(False).to_numpy())


def list_missing_values(X: pd.DataFrame) -> ExtensionArray:
    """Return the names of each row's missing features, separated by semicolons."""
    is_missing = X.isna().to_numpy()
    rows = np.flatnonzero(is_missing.any(axis=1))
    text_indices, texts = np.zeros(len(X), np.intp), [""]
    if len(rows):
        packed = np.ascontiguousarray(np.packbits(is_missing[rows], axis=1))
        patterns = packed.view(f"V{packed.shape[1]}").ravel()
        _, first_rows, inverse = np.unique(patterns, return_index=True, return_inverse=True)
        text_indices[rows], features = inverse + 1, X.columns.to_numpy()
        texts += ["; ".join(map(str, features[is_missing[row]])) for row in rows[first_rows]]
    return pa.array(texts, pa.large_string()).take(text_indices).to_pandas().array
