"""Reading new samples, whose columns must match those of a training table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import compress
from typing import Any, Protocol

import numpy as np

from wineclass.core.categories import mask_categories
from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.data.dataset import Dataset
from wineclass.io.assembly import Assembler
from wineclass.io.cells.columns import Column, strip_unit
from wineclass.io.cells.table import Block, Options, Table
from wineclass.io.names import matching
from wineclass.io.names.units import compute_conversion_factor, is_known_unit, is_same_unit
from wineclass.io.roles.assignment import (
    RoleSettings,
    find_coordinates,
)
from wineclass.io.roles.samples import assign_sample_roles, match_names, match_positions
from wineclass.io.sources import File, Source
from wineclass.io.values.censoring import build_sample_columns, estimate_detection_limit
from wineclass.io.values.missing import TrainingValues
from wineclass.io.values.resampling import find_other_axis, interpolate_channels

CHUNK_CELLS = 500_000  # enough to amortize the overhead of each call to a model


class HasTrainingTable(Protocol):
    """A model that holds its training table."""

    @property
    def data(self) -> Dataset: ...


def read_samples(
    source: Source,
    reference: Dataset | HasTrainingTable,
    *,
    name: str | None = None,
    **options: Any,
) -> Dataset:
    """Read samples to classify, and give them the features of a training table.

    Columns match by name, in any order and letter case. The training table's derived features
    and log scales are applied, so the file needs only the columns that they are computed from.

    Parameters
    ----------
    source : str, path-like or bytes
        The path, or the content of the file.
    reference : Dataset or Model
        The training table, or a model that was fitted to it.
    name : str, default=None
        The name of the file. For bytes, its suffix determines the format.
    **options
        Any keyword of `read_table` except `label`. The roles can be "id", "group", "error",
        "limit" or "ignored". A column of errors that the training table also has inherits its
        coverage factor and unit, unless the file or an option states them.

    Returns
    -------
    Dataset
        The samples. `extra_columns` holds the kept columns and ``missing_values``, which names
        the features that were taken as missing in each row, or have a level that training lacks.

    Examples
    --------
    >>> import wineclass as wc
    >>> training = wc.load_wine().select(["Alcohol", "Hue"])
    >>> text = "id,vat,hue,alcohol\\nA,7,1.1,13.2\\nB,9,?,12.4"
    >>> samples = wc.read_samples(text.encode(), training, keep=["vat"])
    >>> samples.features
    ['Alcohol', 'Hue']
    >>> samples.extra_columns.loc["B"].to_dict()
    {'vat': 9, 'missing_values': 'Hue'}
    """
    reader = SampleChunks(source, reference, name=name, **options)
    with reader._file.open_table(reader._options) as table:
        block, checksum = table.read_all(), reader._file.start_checksum()
        assembler, samples = next(reader._read_blocks(table, [block]))
        return reader._reference.replay(assembler.attach_reading(samples, {}, checksum.result()))


class SampleChunks:
    """Iterates over the result of `read_samples` in Datasets of a few megabytes each.

    Parameters
    ----------
    source, reference, name, **options
        As for `read_samples`.

    Attributes
    ----------
    progress : float
        The fraction of the file that has been read.
    notes : list of str
        All that was treated as missing, converted or left out. It is filled after the last chunk.

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.io import SampleChunks
    >>> training = wc.load_wine().select(["Hue"])
    >>> [len(chunk) for chunk in SampleChunks(b"id,Hue\\nA,1.1\\nB,0.7", training)]
    [2]
    """

    def __init__(
        self,
        source: Source,
        reference: Dataset | HasTrainingTable,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        self._file = File(source, name)
        self._reference = reference if isinstance(reference, Dataset) else reference.data
        role_keys = {entry.name for entry in fields(RoleSettings)} - {"label"}
        self._settings = RoleSettings(**{key: options.pop(key) for key in role_keys & set(options)})
        self._options = Options(**options, expected_names=self._reference.input_features)
        self.progress = 0.0
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Dataset]:
        with self._file.open_table(self._options) as table:
            step_notes: dict[str, None] = {}
            for _, raw_samples in self._read_blocks(table, table.iter_chunks(CHUNK_CELLS)):
                samples = self._reference.replay(raw_samples)
                step_notes |= dict.fromkeys(samples.step_notes)
                yield samples
            self.notes[:] = [*table.notes.format_sentences(), *step_notes]

    def list_coordinates(self) -> list[str]:
        """Return the names of the file's sky or map coordinates, such as ra and dec.

        Examples
        --------
        >>> import wineclass as wc
        >>> from wineclass.io import SampleChunks
        >>> training = wc.load_wine().select(["Hue"])
        >>> SampleChunks(b"id,lat,lon,Hue\\nA,44.6,7.9,1.1", training).list_coordinates()
        ['lat', 'lon']
        """
        with self._file.open_table(self._options) as table:
            for block in table.iter_chunks(CHUNK_CELLS):  # the first is enough
                columns = list(build_sample_columns(table, block, {})[1].values())
                coordinates = find_coordinates(columns)
                return [column.name for column in columns if column in coordinates]
        return []

    def _read_blocks(
        self, table: Table, blocks: Iterable[Block]
    ) -> Iterator[tuple[Assembler, Dataset]]:
        """Yield the raw samples of each block. The first block decides the roles."""
        training = self._reference.raw.select(self._reference.input_features)
        features, assembler = training.features, None
        if channels := find_other_axis(table, training):  # check the cells on their own axis
            training = interpolate_channels(training, channels)
        detection_limits: dict[str, float] = {}
        for block in blocks:
            self.progress = block.progress
            kept, columns = build_sample_columns(table, block, detection_limits)
            if assembler and kept is not block:
                row = np.setdiff1d(block.row_numbers, kept.row_numbers)[0]
                raise InputError(
                    f"row {row} states detection limits, but the rows above it were already"
                    " classified; move it to the top of the table."
                )
            if assembler is None:
                matches = (
                    match_names(table, training)
                    if table.has_header
                    else match_positions(columns, training)
                )
                assigned = assign_sample_roles(table, columns, training, matches, self._settings)
                summary = _summarize_training(training, matches)
                assembler = Assembler(self._file, table, columns, assigned, self._settings, summary)
                _check_features(assembler, columns, summary, training)
            samples = assembler.assemble(columns)
            yield assembler, interpolate_channels(samples, features) if channels else samples


def _check_features(
    assembler: Assembler, columns: Mapping[str, Column], summary: TrainingValues, training: Dataset
) -> None:
    """Refuse features with text or with other units, and note the columns that are left out."""
    table, assigned = assembler.table, assembler.assigned
    axis_unit = training.reading.axis_unit if training.reading else ""
    if table.axis_unit and axis_unit and not is_same_unit(table.axis_unit, axis_unit):
        raise _make_unit_error("its axis", table.axis_unit, axis_unit, training)
    for name, feature in summary.features.items():
        if name in summary.levels:
            continue
        _check_numbers(strip_unit(columns[name], summary.units[name]))
        unit = table.units.get(name) or matching.split_unit(name)[1]
        row_unit, expected = assembler.annotations.row_unit, summary.units[name]
        if not unit and compute_conversion_factor(row_unit, expected):
            unit = row_unit
        is_declared = name in table.units and feature in training.units
        if not unit or not expected or is_same_unit(unit, expected):
            continue
        if is_declared or (is_known_unit(unit) and is_known_unit(expected)):
            raise _make_unit_error(quote_text(name), unit, expected, training)
    table.notes.add_names(
        f"Left out, since they are not features of {training.name}",
        (
            name
            for name, column in columns.items()
            if assigned.roles[name] == "ignored" and name not in assembler.kept_types
            if column.heading or column.filled_count
        ),
    )


def _make_unit_error(subject: str, unit: str, expected: str, training: Dataset) -> InputError:
    return InputError(
        f"{subject} is in {quote_text(unit)}, but in {quote_text(expected)} in {training.name};"
        " convert one of them."
    )


def _summarize_training(training: Dataset, matches: Mapping[str, str]) -> TrainingValues:
    features = {matches[feature]: feature for feature in training.features}
    values, limits = mask_categories(training.X).to_numpy().T, training.measurements.limits
    ranges = np.column_stack(
        [ufunc.reduce(values, axis=1, initial=np.nan) for ufunc in (np.fmin, np.fmax)]
    )
    units = {
        n: training.units.get(f) or matching.split_unit(str(f))[1] for n, f in features.items()
    }
    flags = [None] * len(features) if limits is None else limits.T
    return TrainingValues(
        features,
        units,
        dict(zip(features, ranges, strict=True)),
        dict(zip(features, map(estimate_detection_limit, values, flags, strict=True), strict=True)),
        [] if limits is None else list(compress(features, (limits > 0).any(axis=0))),
        training.reading.sentinels if training.reading else (),
        training.classes,
        {matches[name]: levels for name, levels in training.categories.levels.items()},
    )


def _check_numbers(column: Column) -> None:
    is_text = column.numbers.is_text
    if is_text is not None and column.filled_count > 2 and not len(column.finite_values):
        index = int(np.argmax(is_text))
        raise InputError(
            f"{quote_text(column.name)} holds text such as {quote_text(column.cells[index])} (row"
            f" {column.row_numbers[index]}) and no numbers; check its cells."
        )
