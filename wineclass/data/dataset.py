"""A table of measured samples, with everything that must stay aligned with its rows."""

from collections.abc import Callable, Iterable, Mapping
from copy import replace
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wineclass.core.categories import (
    CategoryLevels,
    get_categorical_features,
    mask_categories,
    replace_columns,
    restore_categories,
)
from wineclass.core.exceptions import InputError, Option
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data import alignment
from wineclass.data.reading import Reading
from wineclass.data.review import Review, format_ids, match_ids
from wineclass.data.steps import Derive, LogScale, Select, Step, trace_columns

UNLABELLED = "unlabelled"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Samples in rows and features in columns. It is immutable: methods return a new Dataset.

    A pandas part is aligned with `X` by column name and row id, and an array by position. A part
    that cannot be aligned raises `InputError`. Every parameter is also an attribute.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_features)
        The values. NaN is missing, and the index holds the sample ids. A column of the dtype
        ``category`` is a categorical feature: its levels become text, and it has no error or limit.
    y : Series of shape (n_samples,), default=None
        The class labels, missing where a row has none.
    errors : DataFrame of shape (n_samples, n_features), default=None
        One standard deviation per value. NaN is not stated.
    limits : DataFrame of shape (n_samples, n_features), default=None
        -1 where the value is an upper limit, +1 where it is a lower limit, else 0.
    weights : Series of shape (n_samples,), default=None
        The weight of each row in training.
    name : str, default="table"
        The name used in messages and reports.
    units : mapping of str to str, default={}
        The unit of each column that has one.
    reading : Reading, default=None
        How the file was read, if the table came from one.
    group_ids : Series of shape (n_samples,), default=None
        The specimen that each row measures. By default, rows that share an id are replicates.
    error_covariances : ndarray of shape (n_samples, n_features, n_features), default=None
        The covariance of each sample's errors, if they are correlated.
    extra_columns : DataFrame of shape (n_samples, n_columns), default=None
        Columns that are copied to the results, such as coordinates.
    is_control : Series of shape (n_samples,), default=None
        True for a training row that was measured with the new batch. `with_controls` sets it.
    has_unreadable_cells : Series of shape (n_samples,), default=None
        True for a sample with a cell that could not be read. It is never accepted or clear.
    review : Review, default=Review()
        The decisions that `exclude`, `relabel` and `keep_suspects` have recorded.
    steps : tuple, default=()
        The steps that `select`, `log_scale` and `derive` have recorded.
    step_notes : tuple of str, default=()
        What those steps had to replace.
    source : Dataset, default=None
        The values before the first step that changed any. Use `raw` to read them.

    Examples
    --------
    >>> import pandas as pd
    >>> import wineclass as wc
    >>> X = pd.DataFrame({"Fe": [1.2, 2.4], "Zn": [0.6, 1.9]}, index=["A1", "A2"])
    >>> data = wc.Dataset(X, ["Puglia", "Liguria"], errors=0.1 * X[["Zn"]])
    >>> data
    <Dataset 'table': 2 rows, 2 features, 2 classes>
    >>> data.errors
        Fe    Zn
    A1 NaN  0.06
    A2 NaN  0.19
    """

    X: pd.DataFrame
    y: pd.Series | None = None
    errors: pd.DataFrame | None = None
    limits: pd.DataFrame | None = None
    weights: pd.Series | None = None
    name: str = "table"
    units: Mapping[str, str] = field(default_factory=dict)
    reading: Reading | None = None
    _: KW_ONLY
    group_ids: pd.Series | None = None
    error_covariances: FloatArray | None = None
    extra_columns: pd.DataFrame | None = None
    is_control: pd.Series | None = None
    has_unreadable_cells: pd.Series | None = None
    review: Review = field(default_factory=Review)
    steps: tuple[Step, ...] = ()
    step_notes: tuple[str, ...] = ()
    source: Dataset | None = None

    def __post_init__(self) -> None:
        parts = vars(self)  # bypasses the frozen dataclass's __setattr__
        parts["X"] = X = alignment.check_values(self.X)
        aligners = {
            "y": lambda y, X: alignment.align_series(y, X, "y"),
            "errors": alignment.align_errors,
            "limits": alignment.align_limits,
            "weights": alignment.align_weights,
            "group_ids": lambda ids, X: alignment.align_series(ids, X, "group_ids"),
            "extra_columns": lambda extra, X: alignment.align_rows(extra, X.index, "extra_columns"),
            "is_control": lambda mask, X: alignment.align_series(mask, X, "is_control") != 0,
            "has_unreadable_cells": lambda mask, X: (
                alignment.align_series(mask, X, "has_unreadable_cells") != 0
            ),
        }
        parts |= {
            name: align(parts[name], X)
            for name, align in aligners.items()
            if parts[name] is not None
        }
        if self.error_covariances is not None:
            parts["error_covariances"], parts["errors"] = alignment.check_covariances(
                self.error_covariances, X, self.errors
            )
        if self.source is not None and not self.source.X.index.equals(X.index):
            raise InputError("X has other rows than the source of its steps: use take(rows).")

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        shape = f"{len(self)} rows, {len(self.features)} features, {len(self.classes)} classes"
        return f"<Dataset {self.name!r}: {shape}>"

    @property
    def features(self) -> list[str]:
        """The column names of `X`."""
        return self.X.columns.tolist()

    @cached_property
    def categorical_features(self) -> list[str]:
        """The features whose values are levels, such as a sex or a spectral type."""
        return get_categorical_features(self.X)

    @cached_property
    def categories(self) -> CategoryLevels:
        """The levels that occur in each categorical feature."""
        return CategoryLevels.from_table(self.X)

    @property
    def numeric(self) -> Dataset:
        """The table without its categorical features. It may have no feature left."""
        return self._get_cached(_select_numeric) if self.categorical_features else self

    @property
    def classes(self) -> list[Any]:
        """The distinct labels, sorted."""
        labels = () if self.y is None else pd.unique(self.y.to_numpy())
        return sorted(label for label in np.asarray(labels).tolist() if not pd.isna(label))

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The labels as an array of shape (n_samples,). Every row must have one."""
        if self.y is None:
            hint = "Name the column of classes with {option}."
            raise InputError(f"{self.name} has no labels.", hint=hint, option=Option("label"))
        if self.y.hasnans:
            raise InputError(f"{self.name} has rows without a label: use its .labelled() rows.")
        return self.y.to_numpy()

    @cached_property
    def groups(self) -> IndexArray | None:
        """An integer per row that replicates share, or None if there are no replicates."""
        ids = self.X.index if self.group_ids is None else pd.Index(self.group_ids)
        if ids.is_unique:
            return None
        group_indices = pd.factorize(ids)[0]
        return np.where(group_indices < 0, len(self) + np.arange(len(self)), group_indices)

    @property
    def values(self) -> pd.DataFrame:
        """`X` with each upper limit replaced by half of it, for methods that ignore limits."""
        if self.limits is None:
            return self.X
        numbers = mask_categories(self.X)
        X = numbers.to_numpy()
        halves = np.where(self.X.columns.isin(self.logged), X - np.log10(2), X - np.abs(X) / 2)
        return restore_categories(numbers.mask(self.limits.to_numpy() < 0, halves), self.X)

    @property
    def measurements(self) -> Measurements:
        """The values, errors, limits and error covariances, as estimators take them."""
        errors = None if self.errors is None else self.errors.to_numpy()
        limits = None if self.limits is None else self.limits.to_numpy()
        return Measurements(self.X, errors, limits, self.error_covariances)

    @property
    def logged(self) -> tuple[str, ...]:
        """The features that `log_scale` has turned into logarithms."""
        steps = (step for step in self.steps if isinstance(step, LogScale))
        return tuple(name for step in steps for name in step.features if name in self.X.columns)

    @property
    def notes(self) -> list[str]:
        """What the reader, the steps and the user treated as missing, replaced or omitted."""
        reading_notes = self.reading.notes if self.reading else []
        return [*reading_notes, *self.step_notes, *self.review.describe_decisions()]

    @property
    def raw(self) -> Dataset:
        """The same rows with their values as read, before `log_scale` and `derive`."""
        source = self if self.source is None else self.source
        return self._with_measurements(
            source.measurements, units=source.units, steps=(), step_notes=(), source=None
        )

    @property
    def input_features(self) -> list[str]:
        """The columns of `raw` that the features are computed from, in the order of `raw`."""
        inputs = set(trace_columns(self.steps, self.features)[0])
        source = self if self.source is None else self.source
        return [name for name in source.features if name in inputs]

    def take(self, rows: ArrayLike | slice) -> Dataset:
        """Return the rows at these positions, or where this mask is true.

        Parameters
        ----------
        rows : slice, or array-like of int or bool
            Positions from 0, or a mask of shape (n_samples,).

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.load_wine().take([0, 177]).classes
        [1, 3]
        """
        indices = np.arange(len(self))[cast(Any, rows)]
        parts = {
            name: part.take(indices, axis=0)
            for name, part in self._get_fields().items()
            if isinstance(part, pd.DataFrame | pd.Series | np.ndarray)
        }
        return self._copy(**parts, source=None if self.source is None else self.source.take(rows))

    def labelled(self, unlabelled_class: bool = False) -> Dataset:
        """Return the rows that have a label.

        Parameters
        ----------
        unlabelled_class : bool, default=False
            If True, return every row, with the class "unlabelled" where a label is missing.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Dataset([[1.0], [2.0]], ["a", None]).labelled(unlabelled_class=True).classes
        ['a', 'unlabelled']
        """
        if self.y is None or not self.y.hasnans:
            return self
        has_label = self.y.notna().to_numpy()
        if unlabelled_class:
            return self._copy(y=self.y.map(str).where(has_label, UNLABELLED).astype(str))
        return self.take(has_label)._copy(y=self.y[has_label].infer_objects())

    def unlabelled(self) -> Dataset:
        """Return the rows that have no label.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> len(wc.Dataset([[1.0], [2.0]], ["a", None]).unlabelled())
        1
        """
        return self if self.y is None else self.take(self.y.isna().to_numpy())._copy(y=None)

    def exclude(self, ids: Iterable[Any]) -> Dataset:
        """Return the table without the rows that have these ids, and record that in `review`.

        Parameters
        ----------
        ids : iterable
            Entries of the index of `X`, or their text.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Dataset([[1.0], [2.0]], ["a", "b"]).exclude([1]).notes
        ['Excluded by the user: “1”.']
        """
        names = format_ids(ids)
        review = replace(self.review, excluded=(*self.review.excluded, *names))
        return self.take(~match_ids(self.X.index, names, self.name))._copy(review=review)

    def relabel(self, labels: Mapping[Any, Any]) -> Dataset:
        """Return the table with other labels for some rows, and record that in `review`.

        Parameters
        ----------
        labels : mapping
            The new label of each id. It must be one of `classes`, or the text of one.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Dataset([[1.0], [2.0]], ["a", "b"]).relabel({1: "a"}).classes
        ['a']
        """
        classes = {str(label): label for label in self.classes}
        y, changes = self.y, self.review.relabelled
        for row_id, label in labels.items():
            if y is None or str(label) not in classes:
                raise InputError(f"“{label}” is not a class of {self.name}.")
            rows = match_ids(self.X.index, [row_id], self.name)
            changes += ((str(row_id), str(y[rows].iloc[0]), str(label)),)
            y = y.mask(rows, classes[str(label)])
        return self._copy(y=y, review=replace(self.review, relabelled=changes))

    def keep_suspects(self, ids: Iterable[Any] | None = None) -> Dataset:
        """Return the table with suspect rows marked as genuine, so that the claim test uses them.

        Parameters
        ----------
        ids : iterable, default=None
            The rows to keep. None keeps every suspect.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Dataset([[1.0], [2.0]], ["a", "b"]).keep_suspects([0]).notes
        ['Kept by the user: “0”.']
        """
        if ids is None:
            return self._copy(review=replace(self.review, keeps_all=True))
        names = format_ids(ids)
        match_ids(self.X.index, names, self.name)
        return self._copy(review=replace(self.review, kept=(*self.review.kept, *names)))

    def select(self, features: Iterable[str]) -> Dataset:
        """Return only these features, in this order.

        Parameters
        ----------
        features : iterable of str
            Names from `features`.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.load_wine().select(["Hue", "Ash"]).features
        ['Hue', 'Ash']
        """
        if (names := self._check_features(features)) == self.features:
            return self
        dropped = self.X.columns.difference(names, sort=False)
        return self._apply(Select(tuple(names), tuple(dropped)), names)

    def log_scale(self, features: Iterable[str]) -> Dataset:
        """Replace these features by their log10, and propagate their errors.

        A value of zero or less becomes an upper limit at the feature's lowest positive value.

        Parameters
        ----------
        features : iterable of str
            Names from `features`. Those that are categorical, already on a log scale, or
            undetected in every row with no stated limit, are left as they are.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> data = wc.Dataset({"Pb": [100.0, 10.0, 0.0]}).log_scale(["Pb"])
        >>> data.X["Pb"].tolist(), data.limits["Pb"].tolist()
        ([2.0, 1.0, 1.0], [0, 0, -1])
        """
        skipped = {*self.logged, *self.categorical_features}
        if self.limits is not None:  # never detected, with no stated limit: there is no floor
            is_detected = (mask_categories(self.X) > 0).any()
            skipped |= set(self.X.columns[(self.limits < 0).any() & ~is_detected])
        if not (names := [name for name in self._check_features(features) if name not in skipped]):
            return self
        floors = self.X[names].where(self.X[names].to_numpy() > 0).min()
        units = {name: f"log₁₀ {self.units.get(name, '')}".strip() for name in names}
        data = self._apply(LogScale(tuple(names), tuple(floors)), self.features)
        return data._copy(units={**self.units, **units})

    def derive(self, expressions: Mapping[str, str]) -> Dataset:
        """Append features that are computed from the others, with correlated errors.

        Parameters
        ----------
        expressions : mapping of str to str
            The expression for each new feature: arithmetic, powers, ``log10``, ``log``, ``exp``,
            ``sqrt`` and ``abs``. Backticks quote a column name.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> data = wc.Dataset({"u": [20.0], "g": [19.0]}, errors=[[0.3, 0.4]])
        >>> data.derive({"u_g": "u - g"}).errors["u_g"].tolist()
        [0.5]
        """
        if not expressions:
            return self
        step = Derive(tuple(expressions.items()))
        for name in (*expressions, *step.get_inputs(list(expressions))):
            if name in self.categorical_features:
                raise InputError(
                    f"{name!r} is a categorical feature, which no expression can read or replace."
                )
        result = self._apply(step, [*self.features, *expressions])
        for name, expression in expressions.items():
            # A feature of unlabelled samples may be missing in all of them.
            if self.y is not None and len(self) and result.X[name].isna().all():
                raise InputError(
                    f"“{name} = {expression}” has no value in any row of {self.name}. Check for a "
                    "division by zero, or a logarithm or square root of negative values."
                )
        return result

    def replay(self, samples: Dataset) -> Dataset:
        """Return other samples with this table's features, by applying its steps to them.

        The levels of a categorical feature are spelled as in this table.

        Parameters
        ----------
        samples : Dataset
            Rows that have the `input_features`. Steps that they share are not repeated.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import wineclass as wc
        >>> known = wc.load_wine().log_scale(["Proline"]).select(["Proline"])
        >>> known.replay(wc.Dataset({"Ash": [2.4], "Proline": [1000.0]})).X
           Proline
        0      3.0
        """
        if samples._get_transforms() == self._get_transforms():
            is_ready = samples.X.columns.equals(self.X.columns)
            return self._align_levels(samples if is_ready else samples.select(self.features))
        inputs, *outputs = trace_columns(self.steps, self.features)
        samples = samples.raw
        samples._check_features(inputs)
        for step, columns in zip(self.steps, outputs, strict=True):
            samples = samples._apply(step, columns)
        samples = self._align_levels(samples.select(self.features))
        return samples._copy(units={**samples.units, **self.units})

    def _align_levels(self, samples: Dataset) -> Dataset:
        """Return samples that have this table's features with its dtypes and spellings."""
        for name in samples.categorical_features:
            if name not in self.categorical_features:
                raise InputError(f"{name!r} is categorical, but numeric in {self.name}.")
        columns = {
            name: self.categories.align(samples.X[name])
            for name in self.categorical_features
            if samples.X[name].dtype != self.X[name].dtype
        }
        return samples._copy(X=replace_columns(samples.X, columns)) if columns else samples

    def _get_cached[Result](self, compute: Callable[[Dataset], Result]) -> Result:
        """Return `compute(self)`, which is computed once. Copies do not inherit it."""
        cache = vars(self).setdefault("_cache", {})
        if compute not in cache:
            cache[compute] = compute(self)
        return cache[compute]

    def _get_transforms(self) -> list[Step]:
        return [step for step in self.steps if not isinstance(step, Select)]

    def _apply(self, step: Step, outputs: list[str]) -> Dataset:
        source = self.source
        if source is None and not isinstance(step, Select):
            source = self.raw._copy(y=None, weights=None, group_ids=None, extra_columns=None)
        categorical = self.categorical_features
        numeric_outputs = [name for name in outputs if name not in categorical]
        measurements = self.measurements.map_numeric(lambda part: step.apply(part, numeric_outputs))
        return self._with_measurements(
            measurements.select_columns(outputs),
            steps=(*self.steps, step),
            step_notes=(*self.step_notes, *step.describe_changes(self.X)),
            source=source,
        )

    def _with_measurements(self, measurements: Measurements, **changes: Any) -> Dataset:
        X, errors, limits, covariances = measurements
        return self._copy(
            X=X,
            errors=None if errors is None else pd.DataFrame(errors, *X.axes, copy=False),
            limits=None if limits is None else pd.DataFrame(limits.astype(np.int8), *X.axes),
            error_covariances=covariances,
            **changes,
        )

    def _check_features(self, features: Iterable[str]) -> list[str]:
        names = list(dict.fromkeys(features))
        if unknown := [name for name in names if name not in self.X.columns]:
            raise InputError(f"{self.name} has no feature {unknown[0]!r}.")
        return names

    def _get_fields(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def _copy(self, **changes: Any) -> Dataset:
        """Like `dataclasses.replace`, without validating parts that are aligned already."""
        result = object.__new__(Dataset)
        vars(result).update(self._get_fields(), **changes)
        return result


def _select_numeric(data: Dataset) -> Dataset:
    return data.select(data.X.columns.drop(data.categorical_features))
