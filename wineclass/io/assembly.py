"""Building a Dataset from columns with roles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wineclass.core.categories import replace_columns
from wineclass.core.text import quote_text
from wineclass.data.dataset import Dataset
from wineclass.data.reading import Reading
from wineclass.io.cells.columns import Column, stack_values, strip_unit
from wineclass.io.cells.numbers import FLOAT
from wineclass.io.cells.sentinels import read_finite_values
from wineclass.io.cells.table import Table
from wineclass.io.names.matching import split_unit
from wineclass.io.roles import identifiers
from wineclass.io.roles.assignment import ColumnRoles, RoleSettings
from wineclass.io.sources import File
from wineclass.io.values import extras
from wineclass.io.values.categories import read_levels
from wineclass.io.values.censoring import find_unreadable_cells
from wineclass.io.values.errors import AnnotationReader, build_covariances
from wineclass.io.values.missing import (
    TrainingValues,
    check_non_negative,
    note_missing_cells,
    remove_sentinels,
)


class Assembler:
    """Turns the blocks of one table into Datasets. The first block decides what all share."""

    def __init__(
        self,
        file: File,
        table: Table,
        columns: Mapping[str, Column],
        assigned: ColumnRoles,
        settings: RoleSettings,
        training: TrainingValues | None = None,
    ) -> None:
        self.file, self.table, self.assigned, self.training = file, table, assigned, training
        features = (name for name, role in assigned.roles.items() if role == "feature")
        self.features = training.features if training else {name: name for name in features}
        self.sentinels: set[float] = set()
        self.annotations = AnnotationReader(
            table, columns, assigned, settings.coverage_factor, training
        )
        kept = settings.resolve_kept_columns(table.names)
        self.kept_types = {name: extras.detect_type(columns[name]) for name in kept}
        self.id_name, self.group_name = assigned.get_column("id"), assigned.get_column("group")
        self.has_rounded_ids = self.has_repeated_ids = self.has_suffixes = False
        if self.group_name and identifiers.has_id_name(columns[self.group_name]):
            self.id_name = self.id_name or self.group_name
        elif self.id_name and not self.group_name:
            ids, label = columns[self.id_name], columns.get(assigned.get_column("label") or "")
            self.has_rounded_ids = identifiers.has_rounded_ids(ids)
            self.has_repeated_ids = identifiers.has_repeated_cells(ids)
            classes = training.classes if training else ()
            self.has_suffixes = identifiers.has_replicate_suffixes(ids, label, classes)
        if self.has_rounded_ids:
            table.notes.add_sentence(
                f"The ids in {quote_text(self.id_name)} were rounded, probably by a spreadsheet,"
                " so rows that share one are not treated as replicates."
            )

    def assemble(self, columns: Mapping[str, Column], y: pd.Series | None = None) -> Dataset:
        """Return the rows of one block, with their errors, limits, groups and kept columns."""
        features = [self._get_number_cells(columns[name]) for name in self.features]
        notes = self.table.notes
        matrix = stack_values(features)
        error_cells = self.annotations.get_error_cells(columns)
        incomplete, self.sentinels = remove_sentinels(
            matrix, features, error_cells, notes, y, self.training
        )
        categorical = self.assigned.categorical_features
        incomplete = [index for index in incomplete if features[index].name not in categorical]
        errors, limits = self.annotations.read_block(columns, features, matrix, set(incomplete))
        for index in incomplete:
            note_missing_cells(features[index], np.isnan(matrix[index]), notes)

        row_numbers = features[0].row_numbers
        ids = self._build_index(columns, row_numbers)
        X = pd.DataFrame(matrix.T, ids, list(self.features.values()), copy=False)
        levels = {name: self._read_levels(columns[name]) for name in categorical}
        X = replace_columns(X, {self.features[name]: levels[name] for name in levels})
        error_frame, covariances = _build_frame(errors, X, np.nan), None
        if self.assigned.correlations and error_frame is not None:
            positions = {name: index for index, name in enumerate(self.features)}
            correlations = {
                (positions[first], positions[second]): columns[name]
                for name, (first, second) in self.assigned.correlations.items()
            }
            covariances = build_covariances(error_frame.to_numpy(), correlations)
        extra = {n: extras.convert_column(columns[n], kind) for n, kind in self.kept_types.items()}
        is_unreadable = np.zeros(len(X), bool)
        if self.training:
            for index in incomplete:
                is_unreadable |= find_unreadable_cells(features[index], self.training)
            known = {
                self.features[name]: values.set_categories(self.training.levels[name])
                for name, values in levels.items()
            }
            missing_values = extras.list_missing_values(replace_columns(X, known))
            extra[extras.MISSING_VALUES_COLUMN] = missing_values
        output_names, units = {name: name for name in extra} | self.features, self.table.units
        return Dataset(
            X,
            None if y is None else y.set_axis(ids),
            error_frame,
            _build_frame(limits, X, np.int8(0)),
            self._read_weights(columns, ids),
            self.file.name,
            {output: units[name] for name, output in output_names.items() if name in units},
            group_ids=self._read_group_ids(columns, ids, row_numbers),
            error_covariances=covariances,
            extra_columns=pd.DataFrame(extra, ids, copy=False) if extra else None,
            has_unreadable_cells=pd.Series(is_unreadable, ids) if is_unreadable.any() else None,
        )

    def attach_reading(
        self, data: Dataset, class_counts: dict[int | str, int], sha256: str
    ) -> Dataset:
        """Return a whole table with the record of how it was read."""
        may_repeat = data.group_ids is not None or self.has_repeated_ids
        if may_repeat and (groups := data.groups) is not None:
            suffix = " apart from its suffix" if self.has_suffixes else ""
            self.table.notes.add_sentence(
                f"Rows with the same {quote_text(self.group_name or self.id_name)}{suffix} are"
                " treated as replicates of one specimen:"
                f" {len(data):,} rows in {len(np.unique(groups)):,} groups."
            )
        reading = Reading(
            name=self.file.name,
            file_format=self.table.description,
            sha256=sha256,
            row_count=len(data),
            has_header=self.table.has_header,
            roles=self.assigned.roles,
            error_columns=self.annotations.error_columns,
            label_candidates=self.assigned.label_candidates,
            class_counts=class_counts,
            missing_value_count=int(np.count_nonzero(data.X.isna().to_numpy())),
            notes=self.table.notes.format_sentences(),
            path=self.file.path,
            sentinels=sorted(self.sentinels),
            percent_error_columns=self.annotations.percent_error_columns,
            axis_unit=self.table.axis_unit,
            categorical_features=self.assigned.categorical_features,
            text_columns=self.assigned.text_columns,
        )
        return replace(data, reading=reading)

    def _get_number_cells(self, column: Column) -> Column:
        """Return a feature without its unit. A categorical one has no numbers."""
        if column.name in self.assigned.categorical_features:
            return replace(column, cells=pa.chunked_array([pa.nulls(len(column.cells), FLOAT)]))
        return strip_unit(column, self._get_unit(column.name))

    def _read_levels(self, column: Column) -> pd.Categorical:
        known_levels = self.training.levels[column.name] if self.training else None
        is_na_literal = column.name in self.table.literal_na_columns
        return read_levels(column, is_na_literal, known_levels, self.table.notes)

    def _get_unit(self, name: str) -> str:
        training_unit = self.training.units[name] if self.training else ""
        return self.table.units.get(name) or split_unit(name)[1] or training_unit

    def _build_index(self, columns: Mapping[str, Column], rows: NDArray[np.int64]) -> pd.Index:
        if self.id_name:
            column = columns[self.id_name]
            if pa.types.is_integer(stored_type := column.stored_cells.type):  # to join catalogues
                return pd.Index(extras.convert_column(column, stored_type), name=self.id_name)
            return pd.Index(column.text.to_pandas(), name=self.id_name, copy=False)
        span = range(rows[0], rows[-1] + 1)
        return pd.Index(span if len(span) == len(rows) else rows, name="row")

    def _read_weights(self, columns: Mapping[str, Column], ids: pd.Index) -> pd.Series | None:
        if (name := self.assigned.get_column("weight")) is None:
            return None
        weights = read_finite_values(columns[name])
        check_non_negative(weights, columns[name], "a weight")
        rows = columns[name].row_numbers[np.isnan(weights)]
        self.table.notes.add_rows("A missing weight counts as 1", rows, name)
        return pd.Series(np.nan_to_num(weights, nan=1), ids, name=name)

    def _read_group_ids(
        self, columns: Mapping[str, Column], ids: pd.Index, rows: NDArray[np.int64]
    ) -> pd.Series | None:
        if self.has_rounded_ids:
            return pd.Series(rows, ids, name="row")
        if not (name := self.id_name if self.has_suffixes else self.group_name):
            return None
        return identifiers.read_group_ids(columns[name], self.has_suffixes).set_axis(ids)


def _build_frame(
    columns: Mapping[int, NDArray[Any]], X: pd.DataFrame, fill_value: Any
) -> pd.DataFrame | None:
    if not columns:
        return None
    stacked = np.full(X.shape[::-1], fill_value)
    for index, values in columns.items():
        stacked[index] = values
    return pd.DataFrame(stacked.T, X.index, X.columns, copy=False)
