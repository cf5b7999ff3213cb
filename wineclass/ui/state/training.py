"""A training table: its source and the steps that the user has applied to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.categories import mask_categories
from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.inference.batch import AUTHENTIC_CLASS
from wineclass.preprocessing.channels import get_channel_positions
from wineclass.ui import scripts
from wineclass.ui.scripts import Recorded
from wineclass.ui.state.sources import DataSource

KEEP, EXCLUDE, RELABEL_PREFIX = "keep", "exclude", "relabel as "


@dataclass(frozen=True)
class TrainingTable:
    """Everything that determines `data`. A new step is a field, applied in `dataset`.

    A step may name a column that has since lost the role of feature, and then skips it.
    """

    source: DataSource
    derived_features: tuple[tuple[str, str], ...] = ()  # names and expressions
    dropped_features: tuple[str, ...] = ()
    logged_features: tuple[str, ...] = ()
    unlabelled_class: bool = False
    decisions: tuple[tuple[str, str], ...] = ()  # a row's id, and KEEP, EXCLUDE or its new label

    @cached_property
    def _recorded_extended_table(self) -> Recorded:
        table, expressions = self.source.recorded_table, dict(self.derived_features)
        return table.derive(expressions).assign_to("data") if expressions else table

    @property
    def extended_table(self) -> Dataset:
        """The source's table with the derived features, before any is dropped or log-scaled."""
        return self._recorded_extended_table.value

    @cached_property
    def recorded_dataset(self) -> Recorded:
        """All rows, after the steps."""
        table, features = self._recorded_extended_table, self.extended_table.features
        kept = [name for name in features if name not in self.dropped_features]
        if not kept:
            raise InputError("At least one feature must stay in use.")
        if kept != features:
            table = table.select(kept).assign_to("data")
        if logged := [name for name in kept if name in self.logged_features]:
            table = table.log_scale(logged).assign_to("data")
        y = table.value.y
        return table.assign_to("all_rows") if y is not None and y.hasnans else table

    @property
    def dataset(self) -> Dataset:
        return self.recorded_dataset.value

    def validate(self) -> None:
        """Raise InputError if no page could use this table."""
        if not self.classes:
            raise InputError(f"No row of {self.source.name} has a class. Choose another label.")

    @cached_property
    def recorded_data(self) -> Recorded:
        """The rows that have a class, after the user's decisions about single rows."""
        table = self.recorded_labelled_rows
        labels = {
            row_id: decision.removeprefix(RELABEL_PREFIX)
            for row_id, decision in self.decisions
            if decision.startswith(RELABEL_PREFIX)
        }
        if labels:
            table = table.relabel(labels).assign_to("data")
        if kept := [row_id for row_id, decision in self.decisions if decision == KEEP]:
            table = table.keep_suspects(kept).assign_to("data")
        if excluded := [row_id for row_id, decision in self.decisions if decision == EXCLUDE]:
            table = table.exclude(excluded).assign_to("data")
        return table

    @cached_property
    def recorded_labelled_rows(self) -> Recorded:
        """The rows that have a class. A table without a label column is one authentic class."""
        table = self.recorded_dataset
        if self.dataset.y is None:
            labels = scripts.pd.Series(AUTHENTIC_CLASS, table.X.index, name="class")
            return scripts.replace(table, y=labels).assign_to("data")
        if self.unlabelled_count:
            return table.labelled(unlabelled_class=self.unlabelled_class).assign_to("data")
        return table

    @property
    def data(self) -> Dataset:
        return self.recorded_data.value

    @cached_property
    def is_spectra(self) -> bool:
        return get_channel_positions(self.dataset.numeric.features) is not None

    @cached_property
    def classes(self) -> list[Any]:
        return self.data.classes

    @cached_property
    def unlabelled_count(self) -> int:
        return 0 if self.dataset.y is None else int(self.dataset.y.isna().sum())

    @cached_property
    def missing_value_count(self) -> int:
        return int(self.data.X.isna().to_numpy().sum())

    @cached_property
    def ranked_features(self) -> list[str]:
        """The numeric features, by the fraction of their variance that lies between the classes."""
        X = self.data.numeric.X.reset_index(drop=True)
        classes = (X - X.mean()).groupby(self.data.labels)
        between = (classes.mean() ** 2 * classes.count()).sum() / (X.var() * len(X))
        return X.columns[np.argsort(-between.fillna(0).to_numpy(), kind="stable")].tolist()

    @cached_property
    def standard_deviations(self) -> pd.Series:
        return mask_categories(self.data.X).std().fillna(0)

    @cached_property
    def caches(self) -> dict[Callable[..., Any], dict[Any, Any]]:
        """The results of `cache_by`, which are freed with this table."""
        return {}
