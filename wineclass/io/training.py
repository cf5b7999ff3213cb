"""Reading a training table, detecting the role of each column."""

from collections.abc import Mapping, Sequence

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import quote_text
from wineclass.data.dataset import Dataset
from wineclass.data.reading import ErrorColumn
from wineclass.io.assembly import Assembler
from wineclass.io.cells.table import Options
from wineclass.io.roles.assignment import RoleSettings, assign_roles
from wineclass.io.sources import File, Source
from wineclass.io.values.censoring import build_sample_columns
from wineclass.io.values.labels import read_labels


def read_table(
    source: Source,
    label: str | int | None = None,
    *,
    roles: Mapping[str, str] | None = None,
    group: str | int | None = None,
    error_columns: Mapping[str, ErrorColumn] | None = None,
    coverage_factor: float | None = None,
    keep: Sequence[str | int] = (),
    text_features: bool = False,
    encoding: str | None = None,
    sheet: str | int | None = None,
    name: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    transpose: bool | None = None,
) -> Dataset:
    """Read a table of samples. Every setting that is None is detected from the file.

    A column can be given by its name, in any letter case, or by its position from 0.

    Parameters
    ----------
    source : str, path-like or bytes
        The path, or the content of the file.
    label : str, int or False, default=None
        The column of classes, or False if the table has none.
    roles : mapping of str to str, default=None
        A role from `wineclass.io.ROLES` for any column whose detected role is wrong. A column of
        text with the role "feature" becomes a categorical feature, and so does a column of
        numeric codes with the role "categorical".
    group : str or int, default=None
        The column that names the specimen. Rows that share it are replicates.
    error_columns : mapping of str to ErrorColumn, default=None
        The feature, coverage factor or unit of any column of errors.
    coverage_factor : float, default=None
        The number of standard deviations in errors whose columns state none. None is the factor
        that a column's description, a title, a comment or a footnote states, or else 1.
    keep : sequence of str or int, default=()
        The columns to copy to `extra_columns`, with their types and units.
    text_features : bool, default=False
        Whether to use every text column with few levels as a categorical feature, unless it is
        an id, a group, a batch or a nested label.
    encoding : str, default=None
        Required unless the text is UTF-8, UTF-16 or Windows-1252.
    sheet : str or int, default=None
        A workbook's sheet, by name or by position from 0.
    name : str, default=None
        The name of the file. For bytes, its suffix determines the format.
    delimiter : str, default=None
        The character between cells.
    decimal : {".", ","}, default=None
        The decimal mark.
    header : bool, default=None
        Whether a row names the columns.
    transpose : bool, default=None
        Whether the samples are in columns.

    Returns
    -------
    Dataset
        The table. Its `reading` reports the roles, and all that was converted or left out.

    Raises
    ------
    AmbiguousLabel
        If several columns are equally likely to be the label.
    InputError
        If the file cannot be read.

    Examples
    --------
    >>> import wineclass as wc
    >>> text = "Origin,Fe,Fe_2SE\\nPuglia,1.2,0.2\\nPuglia,<LOD,0.4\\nUmbria,2.5,0.2"
    >>> data = wc.read_table(text.encode())
    >>> data.classes
    ['Puglia', 'Umbria']
    >>> data.X["Fe"].tolist(), data.errors["Fe"].tolist(), data.limits["Fe"].tolist()
    ([1.2, 0.4, 2.5], [0.1, nan, 0.1], [0, -1, 0])
    """
    file = File(source, name)
    settings = RoleSettings(
        label, roles, group, error_columns, coverage_factor, keep, text_features
    )
    with file.open_table(Options(encoding, sheet, delimiter, decimal, header, transpose)) as table:
        stated = settings.resolve_roles(table.names)
        block, checksum = table.read_all(), file.start_checksum()
        block, columns = build_sample_columns(table, block, {})
        for column in (columns[n] for n in stated if stated[n] in ("error", "weight")):
            if column.filled_count and not len(column.finite_values) and not column.is_undetected:
                raise InputError(
                    f"{quote_text(column.name)} holds no numbers; give it another role."
                )
        used = {n: c for n, c in columns.items() if c.heading or c.filled_count or n in stated}
        assigned = assign_roles(table, used, settings) if used else None
        if assigned is None or "feature" not in assigned.roles.values():
            if assigned and assigned.text_columns:
                raise InputError(
                    "no column of measurements was found, only text.",
                    hint="To use the text as categorical features, set {option}.",
                    option=Option("text_features", True),
                )
            raise InputError(
                "no column of measurements was found.",
                hint="Name one with {option}.",
                option=Option("roles", "feature"),
            )
        y = None
        class_counts: dict[int | str, int] = {}
        if label := assigned.get_column("label"):
            is_literal = label in table.literal_na_columns
            uses_na = table.quotes_text or any(c.has_na_among_numbers for c in columns.values())
            y, class_counts = read_labels(
                columns[label], is_literal, uses_na, table.notes, keep_controls=label in stated
            )
        assembler = Assembler(file, table, columns, assigned, settings)
        data = assembler.assemble(columns, y if class_counts else None)
        assembler.annotations.check_error_scale(data, exempt_names=stated)
        return assembler.attach_reading(data, class_counts, checksum.result())
