"""Controls for the options that `read_table` and `read_samples` auto-detect."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from wineclass.core.exceptions import InputError, Option
from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT
from wineclass.io.roles.companions import InvalidErrorUnit
from wineclass.ui.form import Form
from wineclass.ui.messages import format_error
from wineclass.ui.state import DataSource, RejectedFile

AUTO = "auto-detect"
FEATURE_UNIT = "the feature's"
ERROR_UNITS = FEATURE_UNIT, RELATIVE_PERCENT, RELATIVE, "%", "ppm", "ppb"
# The label, help and menu of each option. One without a menu is a text box.
OPTIONS: dict[str, tuple[str, str, dict[Any, str]]] = {
    "delimiter": (
        "Delimiter",
        "",
        {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", "|": "vertical bar"},
    ),
    "decimal": ("Decimal", "", {".": "1.5", ",": "1,5"}),
    "header": ("Header row", "", {True: "yes", False: "no"}),
    "transpose": ("Samples", "", {False: "in rows", True: "in columns"}),
    "coverage_factor": (
        "Stated errors",
        "Unless their header says.",
        {1: "are 1σ", 2: "are 2σ", 3: "are 3σ"},
    ),
    "sheet": ("Sheet", "The name of a workbook's sheet.", {}),
    "encoding": ("Encoding", "If letters look wrong: try cp1251.", {}),
}


def add_read_options(
    form: Form, source: DataSource, names: Iterable[str], read: Callable[[DataSource], None]
) -> None:
    """Add a control per option in `names`. A change calls `read` with the changed source."""

    def change_option(name: str, value: Any) -> None:
        read(source.with_options(**{name: value}))

    for name in names:
        label, help, menu = OPTIONS[name]
        value, on_change = source.options.get(name, ""), partial(change_option, name)
        if menu:  # the command line accepts values that the menu lacks
            menu = {"": AUTO} | menu | ({} if value in ("", *menu) else {value: repr(value)})
            form.add_choice(name, label, menu, help, value, on_change=on_change)
        else:
            form.add_text(name, label, help, str(value), on_change=on_change, placeholder=AUTO)


def reject_file(source: DataSource, error: InputError) -> RejectedFile:
    """Return the refused upload, with a message that names only the controls that it has."""
    if isinstance(error, InvalidErrorUnit):
        message = error.format_message(lambda option: f"the menu “Unit of {error.column}”")
        return RejectedFile(source, message, error_column=error.column)
    needs_column_row = error.option in (Option("error_columns"), Option("roles", "feature"))
    return RejectedFile(source, error.cause if needs_column_row else format_error(error))


def add_error_unit_menus(
    form: Form,
    source: DataSource,
    rejected: RejectedFile | None,
    read: Callable[[DataSource], None],
) -> None:
    """Add a menu for each column of errors whose unit was refused, or has been chosen."""

    def change_unit(column: str, text: str) -> None:
        read(set_error_unit(source, column, text))

    settings = source.options.get("error_columns", {}).items()
    units = {rejected.error_column: AUTO} if rejected and rejected.error_column else {}
    for column, setting in settings:
        if (unit := setting.get("unit")) is not None:
            units[column] = unit or FEATURE_UNIT
    for column, unit in units.items():
        menu = {text: text for text in (AUTO, *ERROR_UNITS, unit)}
        on_change = partial(change_unit, column)
        form.add_choice(
            f"unit of {column}", f"Unit of {column}", menu, "", unit, on_change=on_change
        )


def set_error_unit(source: DataSource, column: str, text: str) -> DataSource:
    """Return the source with a menu's `text` as the unit of this column of errors."""
    return source.with_error_column(column, unit={AUTO: None, FEATURE_UNIT: ""}.get(text, text))
