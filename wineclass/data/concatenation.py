"""Joining the rows of several Datasets that have the same features."""

from collections.abc import Sequence
from copy import replace
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.categories import get_categorical_features
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset

# The value of each optional part in the rows of a table that lacks it.
_CELL_DEFAULTS = {"errors": np.nan, "limits": 0}
_ROW_DEFAULTS = {
    "y": None,
    "weights": 1.0,
    "group_ids": None,
    "is_control": False,
    "has_unreadable_cells": False,
}


def concatenate_rows(tables: Sequence[Dataset]) -> Dataset:
    """Return all rows in order, with the first table's name, steps and notes.

    The tables must have the same features and steps. Their extra columns are dropped.
    """
    parts: dict[str, Any] = {"X": _concatenate_values([table.X for table in tables])}
    for name, default in (_CELL_DEFAULTS | _ROW_DEFAULTS).items():
        if any(getattr(table, name) is not None for table in tables):
            parts[name] = pd.concat(_get_part(table, name, default) for table in tables)
    if any(table.error_covariances is not None for table in tables):
        parts["errors"] = None  # the covariances imply them
        parts["error_covariances"] = np.concatenate([get_covariances(table) for table in tables])
    if (first := tables[0]).source is not None:
        sources = [table if table.source is None else table.source for table in tables]
        inputs = concatenate_rows([source.select(first.input_features) for source in sources])
        parts["source"] = replace(inputs, steps=())
    return replace(first, **parts, extra_columns=None)


def get_covariances(data: Dataset) -> FloatArray:
    """Return the error covariances, which are diagonal if the errors are independent."""
    if data.error_covariances is not None:
        return np.nan_to_num(data.error_covariances)
    variances = np.zeros(data.X.shape) if data.errors is None else data.errors.to_numpy() ** 2
    return np.nan_to_num(variances)[:, :, None] * np.eye(len(data.features))


def _concatenate_values(frames: list[pd.DataFrame]) -> pd.DataFrame:
    X, names = pd.concat(frames), get_categorical_features(frames[0])
    # pandas joins categories as plain text unless their levels are the same.
    return X.astype(dict.fromkeys(names, "category")) if names else X


def _get_part(table: Dataset, name: str, default: Any) -> pd.Series | pd.DataFrame:
    if (part := getattr(table, name)) is not None:
        return part
    if name in _CELL_DEFAULTS:
        return pd.DataFrame(default, *table.X.axes)
    return pd.Series([default] * len(table), table.X.index)
