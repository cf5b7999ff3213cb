"""Interpolating a table of spectra to the axis of the training table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.io.cells.table import Table
from wineclass.io.names import matching
from wineclass.io.names.channels import find_covered_positions, group_channels, interpolate_rows
from wineclass.io.names.units import is_same_unit
from wineclass.preprocessing.channels import parse_headers


def find_other_axis(table: Table, training: Dataset) -> list[str] | None:
    """Return the channels of `table` if they must be interpolated to those of `training`."""
    groups, expected_groups = group_channels(table.names), group_channels(training.features)
    if len(groups) != 1 or len(expected_groups) != 1:
        return None
    ((affix, channels),), ((expected_affix, expected),) = groups.items(), expected_groups.items()
    finder = matching.ColumnFinder(channels)
    if len(expected) < len(training.features) or all(map(finder.find, expected)):
        return None
    axis, positions = _get_positions(channels), _get_positions(expected)
    is_other_unit = affix and expected_affix and not is_same_unit(affix, expected_affix)
    if is_other_unit or not find_covered_positions(axis, positions).all():
        raise InputError(
            f"its spectral axis does not cover that of {training.name}: it has {len(axis):,}"
            f" channels from {channels[0]} to {channels[-1]}, not {len(expected):,} from"
            f" {expected[0]} to {expected[-1]}. Export both tables over the same range."
        )
    table.notes.add_sentence(
        f"The spectra are interpolated linearly from their {len(axis):,} channels to the"
        f" {len(expected):,} of {training.name}."
    )
    return channels


def _get_positions(channels: Sequence[str]) -> FloatArray:
    return cast(FloatArray, parse_headers(channels))


def interpolate_channels(data: Dataset, channels: Sequence[str]) -> Dataset:
    """Return spectra on another axis. Between a limit and a value, the nearer one decides."""
    axis, positions = _get_positions(data.features), _get_positions(channels)

    def interpolate_frame(frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            interpolate_rows(axis, frame.to_numpy(), positions), frame.index, channels
        )

    unit = data.units.get(data.features[0])
    return replace(
        data,
        X=interpolate_frame(data.X),
        errors=None if data.errors is None else interpolate_frame(data.errors),
        limits=None if data.limits is None else interpolate_frame(data.limits).round(),
        units={**data.units, **dict.fromkeys(channels, unit)} if unit else data.units,
        error_covariances=None,
        steps=(),
    )
