"""The user's own table: upload it, see how it was read, and correct the reading."""

from collections.abc import Callable
from contextlib import suppress
from copy import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import format_count, join_truncated
from wineclass.data.dataset import Dataset
from wineclass.data.reading import ROLES, ErrorColumn
from wineclass.io import AmbiguousLabel
from wineclass.models.description import describe_model
from wineclass.ui.form import Form
from wineclass.ui.pages.examples import add_tutorial_buttons
from wineclass.ui.pages.read_options import (
    ERROR_UNITS,
    FEATURE_UNIT,
    OPTIONS,
    add_error_unit_menus,
    add_read_options,
    reject_file,
    set_error_unit,
)
from wineclass.ui.scripts import format_script
from wineclass.ui.state import (
    AppState,
    Content,
    DataSource,
    RejectedFile,
    TableState,
    TrainingTable,
)
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep, View

UNIQUE_ROLES = "label", "id", "group", "weight"  # a table has at most one column with each
MAX_LISTED_LEVELS = 4
MAX_MENU_FEATURES = 100  # with more, an error's feature is typed
COLUMN_HELP = {"coverage factor": "The stated errors are this many standard deviations."}


class ColumnsView(View):
    page = "Your table"
    title = "Columns"
    grid = "columns classes 1fr \n columns notes 2fr / 3fr 1fr"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        if state.training.source.model:
            return NextStep("Next, upload the samples for this model.", "New samples")
        if state.training.source.is_file:
            return NextStep("If the roles are right, look at the data next.", "Data")
        if state.training.source.tutorial:
            return NextStep("This example comes with samples to try.", "New samples")
        return NextStep("Start with “Upload a table…”, or explore this example.", "Data")

    def add_controls(self, form: Form, state: AppState) -> None:
        help = "Samples of known class, in any table format, or a .wcm model file."
        form.add_upload("upload", "Upload a table…", help, self._open_table)
        training, rejected = state.training, state.rejected_table
        source, read = (
            (rejected.source, self._open_table) if rejected else (training.source, self._read_again)
        )
        if rejected:
            add_error_unit_menus(form, source, rejected, read)
        if source.is_file:
            _add_label_menu(form, state, source, read)
        if source.is_file and (rejected or _has_text_columns(source)):  # it may have only text
            form.add_checkbox(
                "text_features",
                "Use text columns",
                "As categorical features.",
                bool(source.options.get("text_features")),
                on_change=lambda is_on: read(source.with_options(text_features=is_on or None)),
            )
        if training.unlabelled_count and not rejected:
            form.add_checkbox(
                "unlabelled_class",
                "Unlabelled is a class",
                "Otherwise, rows without a label are new samples.",
                training.unlabelled_class,
                on_change=lambda is_class: self.store.update_training(unlabelled_class=is_class),
            )
        if rejected and rejected.lacks_label:
            open_table = partial(self._open_table, source.with_options(label=False))
            help = "To verify claims against authentic samples of one kind."
            form.add_button("authentic", "Use as one class", help, open_table)
        self._add_removal_buttons(form, state)
        if source.is_file:
            add_read_options(form, source, OPTIONS, read)
        elif not source.model:
            add_tutorial_buttons(form, self.store)

    def draw(self, state: AppState, settings: Settings) -> None:
        training, data = state.training, state.data
        columns = _describe_columns(training)
        plain = columns.map(lambda cell: cell["value"] if isinstance(cell, dict) else cell)
        self.cards["columns"].show_table("Columns", columns, plain, column_help=COLUMN_HELP)
        counts = pd.Series(data.labels).value_counts().sort_index().rename(str)
        self.cards["classes"].show_table("Classes", counts.rename_axis("class").to_frame("rows"))
        notes = [*map(str, data.steps), *data.notes] or ["Nothing was omitted or changed."]
        if model := training.source.model:
            notes = describe_model(model).splitlines()
        self.cards["notes"].show_text("The model" if model else "How it was read", *notes)
        shape = (
            f"{training.source.name}: {len(data):,} labelled rows, {len(data.features)} features, "
            f"{format_count(len(counts), 'class')} and "
            f"{training.missing_value_count:,} missing values."
        )
        script = format_script(state.recorded_data, state.recorded_data.y.value_counts())
        if rejected := state.rejected_table:
            note = f"The table in use is still {shape}"
            self.summary.show_text(rejected.message, note, script, problem=True)
        else:
            note = "Every page except Study uses this table."
            if model:
                note = "New samples uses this model as it was saved. Other pages use its rows."
            elif len(counts) == 1:
                note = "One class is enough to verify claims. To classify, choose another label."
            elif unused_count := _count_unused_text_columns(training):
                unused = format_count(unused_count, "text column")
                note = f"Not counted: {unused}, which “Use text columns” would add as features."
            warning = model.provenance.get("note", "") if model else ""
            self.summary.show_text(shape, note, script, warning=warning)

    def edit_columns(self, row: int, column: str, value: Any) -> None:
        training = self.store.state.training
        name = self.cards["columns"].numbers["column"].iloc[row]
        self.store.update(rejected_table=None)
        if column == "use":
            dropped = _set_membership(training.dropped_features, name, not value)
            self.store.update_training(dropped_features=dropped)
        elif column == "log scale":
            logged = _set_membership(training.logged_features, name, value)
            self.store.update_training(logged_features=logged)
        elif column == "role":
            self._change_role(training.source, name, value)
        else:
            self._read_again(_set_error_option(training.source, name, column, value))

    def _change_role(self, source: DataSource, column: str, role: str) -> None:
        try:
            self._read_again(_assign_role(source, column, role))
        except InputError as error:
            if role != "error" or error.option != Option("error_columns"):
                raise
            # The name does not tell the feature: offer the preceding one, for the user to change.
            columns = self.cards["columns"].numbers["column"].tolist()
            index, features = columns.index(column), source.table.numeric.features
            nearest = [*columns[:index][::-1], *columns[index + 1 :]]
            feature = next((name for name in nearest if name in features), "")
            source = _assign_role(source, column, role)
            self._read_again(_set_error_option(source, column, "error of", feature))

    def _read_again(self, source: DataSource) -> None:
        self.store.update_training(source=source)

    def _open_table(self, source: DataSource) -> None:
        """Select the table, adding it unless it is there already, or keep it as rejected."""
        tables = self.store.state.tables
        for index, table in enumerate(tables):
            loaded = table.training.source
            if (loaded.name, loaded.content.value) == (source.name, source.content.value):
                self.store.update(table_index=index, rejected_table=None)
                return
        training = TrainingTable(source)
        try:
            training.validate()
            if source.table.y is None and source.options.get("label") is not False:
                raise InputError(
                    f"No column of classes was found in {source.name}. Choose its label, use it "
                    "as one class or, if these are unknown samples, upload them under New samples."
                )
        except InputError as error:
            self.store.update(rejected_table=_reject_table(source, error))
        else:
            self._append_table(TableState.from_source(source))
            self.store.update(views={})  # each page opens on the view that suits the new table

    def _add_removal_buttons(self, form: Form, state: AppState) -> None:
        """Each button is bound to its file, so that a late second click cannot remove another."""
        if rejected := state.rejected_table:
            discard = partial(self.store.update, rejected_table=None)
            form.add_button("discard", f"Discard {rejected.source.name}", "", discard)
        elif isinstance((source := state.training.source).content.value, bytes):
            remove = partial(self._remove_table, source.content)
            form.add_button("remove", f"Remove {source.name}", "", remove)
        if removed := state.removed_table:
            label = f"Undo removing {removed.training.source.name}"
            form.add_button("undo", label, "With its samples and settings.", self._restore_table)

    def _remove_table(self, content: Content) -> None:
        state = self.store.state
        if state.training.source.content is content:
            tables = tuple(table for table in state.tables if table is not state.table)
            self.store.update(tables=tables, table_index=0, removed_table=state.table)

    def _restore_table(self) -> None:
        if removed := self.store.state.removed_table:
            self._append_table(removed)
            self.store.update(removed_table=None)

    def _append_table(self, table: TableState) -> None:
        tables = (*self.store.state.tables, table)
        self.store.update(tables=tables, table_index=len(tables) - 1, rejected_table=None)


def _add_label_menu(
    form: Form, state: AppState, source: DataSource, read: Callable[[DataSource], None]
) -> None:
    def change_label(name: Any) -> None:  # False is no label
        read(_assign_role(source, name, "label"))

    options: dict[Any, str] = {False: "none: one class"}
    if rejected := state.rejected_table:
        label: Any = ""
        options = {"": "choose…"} | options | {name: name for name in rejected.label_candidates}
    else:
        assert source.table.reading is not None
        label = getattr(source.table.y, "name", False)
        options |= {name: name for name in source.table.reading.roles}
    help = "The column of classes."
    form.add_choice("label", "Label", options, help, label, on_change=change_label)


def _has_text_columns(source: DataSource) -> bool:
    return bool(source.table.reading and source.table.reading.text_columns)


def _count_unused_text_columns(training: TrainingTable) -> int:
    reading = training.source.table.reading if training.source.is_file else None
    if reading is None or training.source.options.get("text_features"):
        return 0
    return sum(reading.roles[name] == "ignored" for name in reading.text_columns)


def _reject_table(source: DataSource, error: InputError) -> RejectedFile:
    rejected = reject_file(source, error)
    if isinstance(error, AmbiguousLabel):
        return replace(rejected, label_candidates=tuple(error.candidates))
    with suppress(InputError):
        if reading := source.table.reading:  # it was read, but its label is unusable
            lacks_label = source.table.y is None
            return replace(rejected, label_candidates=tuple(reading.roles), lacks_label=lacks_label)
    return rejected


def _set_membership(names: tuple[str, ...], name: str, is_member: bool) -> tuple[str, ...]:
    others = tuple(other for other in names if other != name)
    return (*others, name) if is_member else others


def _assign_role(source: DataSource, column: str, role: str) -> DataSource:
    """Return the source with this role for `column`, overriding any conflicting option."""
    roles = {
        other: other_role
        for other, other_role in source.options.get("roles", {}).items()
        if other != column and not (role in UNIQUE_ROLES and other_role == role)
    }
    options: dict[str, Any] = {
        name: None
        for name in ("label", "group")
        if column == source.options.get(name) or name == role
    }
    errors = source.options.get("error_columns", {}).items()
    options["error_columns"] = {
        name: setting for name, setting in errors if column not in (name, setting.get("feature"))
    }
    if role == "label":
        return source.with_options(**options | {"label": column, "roles": roles})
    return source.with_options(**options, roles=roles | {column: role})


def _set_error_option(source: DataSource, column: str, header: str, text: str) -> DataSource:
    """Return the source with one cell of an error column's row changed."""
    if header == "error of":
        return source.with_error_column(column, feature=text.strip() or None)
    if header == "unit":
        return set_error_unit(source, column, text)
    try:
        factor = float(text.replace(",", ".")) if text.strip() else None
    except ValueError:
        raise InputError(f"A coverage factor must be a number, such as 2: got “{text}”.") from None
    return source.with_error_column(column, coverage_factor=factor)


def _describe_error(error: ErrorColumn, table: Dataset, is_editable: bool) -> dict[str, Any]:
    factor, unit = error.coverage_factor, error.unit or FEATURE_UNIT
    cells: dict[str, Any] = {
        "error of": {"value": error.feature},
        "coverage factor": {"value": f"{factor:.3g}" if factor else ""},
        "unit": {"value": unit, "options": list(dict.fromkeys([*ERROR_UNITS, unit]))},
    }
    if len(table.features) <= MAX_MENU_FEATURES:
        cells["error of"]["options"] = table.numeric.features
    return cells if is_editable else {header: cell["value"] for header, cell in cells.items()}


def _format_ranges(table: Dataset) -> dict[str, str]:
    """Return each numeric feature's range, with < or > where an end is a limit."""
    X, limits = table.X, 0 if table.limits is None else table.limits
    lows, highs = X.min(), X.max()
    low_signs = np.where((X.eq(lows) & (limits < 0)).any(), "<", "")
    high_signs = np.where((X.eq(highs) & (limits > 0)).any(), ">", "")
    texts = map("{}{:.4g} to {}{:.4g}".format, low_signs, lows, high_signs, highs, strict=True)
    return dict(zip(table.features, texts, strict=True))


def _describe_columns(training: TrainingTable) -> pd.DataFrame:
    """Return a row per column of the file, with the editable cells that `Card` takes."""
    table, is_editable = training.extended_table, training.source.is_file
    is_fixed = training.source.model is not None
    reading, X = None if is_fixed else table.reading, table.X
    roles = reading.roles if reading else dict.fromkeys(table.features, "feature")
    derived = {name: "derived" for name, _ in training.derived_features}
    missing, levels = X.isna().sum().to_dict(), table.categories.levels
    roles = roles | dict.fromkeys(levels, "categorical")
    ranges = _format_ranges(table.numeric)
    rows = []
    for name, role in (roles | derived).items():
        row: dict[str, Any] = {"column": name}
        row["role"] = {"value": role, "options": ROLES} if is_editable and role in ROLES else role
        if name in missing:
            row["use"] = name not in training.dropped_features
            if name in levels:
                values = join_truncated([*levels[name][:MAX_LISTED_LEVELS]], len(levels[name]))
            else:
                row["log scale"] = name in training.logged_features
                values = f"{ranges[name]} {table.units.get(name, '')}".strip()
            row["values"] = values if missing[name] < len(X) else "none"
            row["missing"] = f"{missing[name]:,}" if missing[name] else ""
        elif reading and name in reading.error_columns:
            row |= _describe_error(reading.error_columns[name], training.source.table, is_editable)
        rows.append(row)
    headers = ["column", "role", *([] if is_fixed else ["use", "log scale"]), "values", "missing"]
    if reading and reading.error_columns:
        headers += ["error of", "coverage factor", "unit"]
    return pd.DataFrame(rows, columns=headers)
