"""The record of how a file was read."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from wineclass.core.text import format_count, replace_unprintable

ROLES = (
    "label",
    "id",
    "group",
    "feature",
    "categorical",  # only as a setting: a Reading lists such a column as a feature
    "error",
    "limit",
    "correlation",
    "weight",
    "ignored",
)
RELATIVE = "relative"
RELATIVE_PERCENT = "relative %"
MAX_LISTED_COLUMNS = 60


@dataclass(frozen=True)
class ErrorColumn:
    """How a column of errors is interpreted. As a setting, None means auto-detect.

    Parameters
    ----------
    feature : str, default=None
        The column whose errors it holds.
    coverage_factor : float, default=None
        The number of standard deviations that a cell states. In a `Reading`, it is None only if
        a column of the file gives different factors for different rows.
    unit : str, default=None
        "" for the feature's unit, "relative %" for a percentage of the value, "relative" for a
        fraction of the value, or a unit that can be converted to the feature's, such as "ppm".

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.io import ErrorColumn
    >>> spread = ErrorColumn("Fe", coverage_factor=2, unit="relative %")
    >>> data = wc.read_table(b"Fe,Zn,spread\\n50.0,1.5,4.0", error_columns={"spread": spread})
    >>> data.errors["Fe"].tolist()
    [1.0]
    >>> print(data.reading.error_columns["spread"])
    error of Fe, 2σ in % of the value
    """

    feature: str | None = None
    coverage_factor: float | None = None
    unit: str | None = None

    def __str__(self) -> str:
        return f"error of {self.feature}, {self.format_scale()}"

    def format_scale(self) -> str:
        """Return the coverage factor and the unit, such as "2σ in ppm"."""
        factor = f"{self.coverage_factor:.3g}σ" if self.coverage_factor else "kσ (k given per row)"
        units = {RELATIVE: "as a fraction of the value", RELATIVE_PERCENT: "in % of the value"}
        unit = units.get(self.unit or "") or f"in {self.unit or 'the same unit'}"
        return f"{factor} {unit}"


@dataclass(frozen=True)
class Reading:
    """How a file was read. `str` formats it as ``wineclass inspect`` prints it.

    Attributes
    ----------
    name : str
        The file's name.
    file_format : str
        The format, with its delimiter and encoding or its sheet.
    sha256 : str
        The file's checksum.
    row_count : int
        The number of samples.
    has_header : bool
        Whether the file names its columns.
    roles : dict of str to str
        The role of each column, in the file's order.
    error_columns : dict of str to ErrorColumn
        The feature, coverage factor and unit of each column of errors.
    label_candidates : list of str
        The columns that could be the label, the likeliest first.
    class_counts : dict
        The number of rows in each class.
    missing_value_count : int
        The number of missing values.
    notes : list of str
        Everything that was treated as missing, converted, grouped, merged or left out.
    path : Path or None
        The file's absolute path, or None for an upload.
    sentinels : list of float
        The positive codes, such as 99, that stand for a missing value in this file.
    percent_error_columns : list of str
        The error columns that are relative because their cells have percent signs.
    axis_unit : str
        The unit of a spectrum's positions, if its file states one.
    categorical_features : list of str
        The columns with the role "feature" that hold levels, and not measurements.
    text_columns : list of str
        The columns that ``text_features=True`` takes, whether or not it was given.

    Examples
    --------
    >>> import wineclass as wc
    >>> reading = wc.read_table(b"id,Fe,Fe_err,class\\nA,1.5,0.1,red\\nB,2.5,0.1,white").reading
    >>> reading.roles
    {'id': 'id', 'Fe': 'feature', 'Fe_err': 'error', 'class': 'label'}
    >>> reading.get_columns("feature")
    ['Fe']
    """

    name: str
    file_format: str
    sha256: str
    row_count: int
    has_header: bool
    roles: dict[str, str]
    error_columns: dict[str, ErrorColumn]
    label_candidates: list[str]
    class_counts: dict[int | str, int]
    missing_value_count: int
    notes: list[str]
    path: Path | None = None
    sentinels: list[float] = field(default_factory=list)
    percent_error_columns: list[str] = field(default_factory=list)
    axis_unit: str = ""
    categorical_features: list[str] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)

    def get_columns(self, role: str) -> list[str]:
        """Return the names of the columns that have this role."""
        return [name for name, column_role in self.roles.items() if column_role == role]

    def __str__(self) -> str:
        counts = [
            format_count(self.row_count, "row"),
            format_count(len(self.get_columns("feature")), "feature"),
            format_count(len(self.class_counts), "class"),
            format_count(self.missing_value_count, "missing value"),
        ]
        lines = [f"{self.name}: {', '.join(counts)}", f"Read as {self.file_format}.", "", "Columns"]
        for role in ROLES:
            names, prefix = self.get_columns(role), f"  {role:<13}"
            if role == "feature":
                names = [
                    f"{n} (categorical)" if n in self.categorical_features else n for n in names
                ]
            if role == "error":
                names = [f"{name} ({self.error_columns[name]})" for name in names]
            if len(names) > MAX_LISTED_COLUMNS:
                names[MAX_LISTED_COLUMNS - 2 : -1] = [
                    f"… {len(names) - MAX_LISTED_COLUMNS + 1:,} more …"
                ]
            for paragraph in names if role == "error" else [", ".join(names)]:
                indent = " " * len(prefix)
                lines += textwrap.wrap(
                    paragraph,
                    100,
                    initial_indent=prefix,
                    subsequent_indent=indent,
                    break_on_hyphens=False,
                )
                prefix = indent
        if self.class_counts:
            lines += ["", "Classes"]
            lines += [f"  {count:>7,}  {label}" for label, count in self.class_counts.items()]
        if self.notes:
            lines += ["", "Notes", *(f"  - {note}" for note in self.notes)]
        return "\n".join(map(replace_unprintable, lines))
