"""A training table: its source and the steps that the user has applied to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.inference.batch import AUTHENTIC_CLASS
from wineclass.preprocessing.channels import get_channel_positions
from wineclass.ui import scripts
from wineclass.ui.scripts import Recorded
from wineclass.ui.state.sources import DataSource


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

    def format_code(self) -> list[str]:
        """Return the lines of a script that assign `data`, and `unlabelled` if rows lack labels."""
        lines, dataset = [self.source.format_table_code()], self.dataset
        if self.derived_features:
            lines.append(f"data = data.derive({dict(self.derived_features)!r})")
        if dropped := [name for name in self.extended_table.features if name not in dataset.X]:
            lines.append(f"dropped = {dropped!r}")
            lines.append("data = data.select(f for f in data.features if f not in dropped)")
        if logged := [name for name in dataset.features if name in self.logged_features]:
            lines.append(f"data = data.log_scale({logged!r})")
        if self.unlabelled_count:
            lines.append("unlabelled = data.unlabelled()")
            lines.append(f"data = data.labelled(unlabelled_class={self.unlabelled_class})")
        if dataset.y is None:
            lines.insert(0, "from wineclass.inference.batch import get_authentic_rows\n")
            lines.append("data = get_authentic_rows(data)")
        return lines

    def validate(self) -> None:
        """Raise InputError if no page could use this table."""
        if not self.classes:
            raise InputError(f"No row of {self.source.name} has a class. Choose another label.")

    @cached_property
    def recorded_data(self) -> Recorded:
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
        return get_channel_positions(self.dataset.features) is not None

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
        """The features, by the fraction of their variance that lies between the classes."""
        X = self.data.X.reset_index(drop=True)
        classes = (X - X.mean()).groupby(self.data.labels)
        between = (classes.mean() ** 2 * classes.count()).sum() / (X.var() * len(X))
        return X.columns[np.argsort(-between.fillna(0).to_numpy(), kind="stable")].tolist()

    @cached_property
    def standard_deviations(self) -> pd.Series:
        return self.data.X.std().fillna(0)

    @cached_property
    def caches(self) -> dict[Callable[..., Any], dict[Any, Any]]:
        """The results of `cache_by`, which are freed with this table."""
        return {}
