"""Parsing cells as measurements: 12,5 and 12.3 ± 0.2 and <0.05 and <LOD."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import quote_text
from wineclass.io.cells.table import Input, trim_cells

# These mean "no value" in any column, even one of labels.
MISSING_MARKERS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?", "n.d."})
_LIMIT_NAME = r"(?:l?l\.?o\.?[dqr]|[mi]?d\.?l|[pr]q?l|l?l[dq])\.?"
# Each pattern is matched against a whole cell, in any letter case.
_NONDETECT = (
    r"<[^\d>]*|(below|less than) \D+|l\.?o\.?[dq]\.?|b\.?(d\.?l?|lo?[dq]|ql)\.?|n\.n\.|n\.?q\.?"
    r"|(not? ?|non-? ?|un)(detect|quantifi)[a-z]*|traces?|(?-i:N\.?D\.?)"
)
_OVER_RANGE = (
    r"\+?(?:inf|infinity|∞)|>[^\d<]*|(?:above|greater than) \D+|over(?:[ -]?(?:range|flow|load))?"
    r"|ovr(?:flw)?|ovfl?|o\.?l\.?|[au]lo?q|adl|off[ -]?scale|too high|tntc"
)
_SATURATED = r"sat(?:\.|urated|uration)?"  # over-range in a cell, but also the name of a column
# "Not detected" or "not determined". Laboratories write the first in capitals.
_AMBIGUOUS = r"n\.?d\.?"
_NO_VALUE = "|".join(map(re.escape, sorted(MISSING_MARKERS))) + (
    r"|[-–—.]{1,3}|none|missing|n/d|n\.b\.|#(div/0|value|ref|num|null)!|#name\?"
)
_NONDETECT_CELL, _AMBIGUOUS_CELL, _OVER_RANGE_CELL, _MARKER_CELL = (
    rf"(?i)^(?:{pattern})\*?$"
    for pattern in (
        _NONDETECT,
        _AMBIGUOUS,
        f"{_OVER_RANGE}|{_SATURATED}",
        f"{_NONDETECT}|{_AMBIGUOUS}|{_OVER_RANGE}|{_NO_VALUE}",
    )
)
_MARKER = re.compile(_MARKER_CELL)

FLOAT = pa.float64()
_TO_FLOAT = pc.CastOptions.unsafe(FLOAT)
_PLAIN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DIGITS = r"(?:\d{1,3}(?:[ ',.]\d{3})+(?:[.,]\d*)?|\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_MEASUREMENT = (
    rf"^(?P<limit>[<>≤≥]?)=? ?(?P<value>[+-]?{_DIGITS}) ?(?P<unit>%?)"
    rf"(?: ?(?:±|\+/?-) ?(?P<error>{_DIGITS}) ?(?P<error_unit>%?))?$"
)
_EXPONENT = r" ?(?:[dDeE]|[x×*] ?10\^?)([+−-]?\d+)$"
_BOUND = r"([\d.,][\d.,eE-]*)[)\]]?$"
_STATED_LIMIT = rf"(?i:< ?{_LIMIT_NAME}|bdl|n\.?d\.?)[ (\[:=<]+{_BOUND}"
# (1) is left out, because it numbers a column or a footnote more often than it is negative.
_NUMBER = re.compile(
    rf"{_MEASUREMENT}|\(\d*[.,][\d.,]+\)$|\d*[.,][\d.,]+(-|{_EXPONENT})$|{_STATED_LIMIT}"
)
_REWRITES = [
    (r"^[−–](\d|\.)", r"-\1"),
    (r"(\d)(?: ?\*+| J)$", r"\1"),  # a footnote, or the qualifier of an estimated value
    (r"^([\d.,]+) U$", r"<\1"),  # the qualifier of a non-detect
    (rf"(\d){_EXPONENT}", r"\1e\2"),
    ("−", "-"),
    (rf"^(?:\( ?({_DIGITS} ?%?) ?\)|({_DIGITS})-)$", r"-\1\2"),
    (r"^(?:±|\+/-) ?", ""),
    (f"^{_STATED_LIMIT}", r"<\1"),
    (rf"^(?i:{_OVER_RANGE}|{_SATURATED}) ?[(\[:=>] ?{_BOUND}", r">\1"),  # "over 65" is a class
]
_PLAIN_DECIMAL = re.compile(r"(?m)^-?(0\.\d+|\d+\.(\d\d?|\d{4,}))$")
_TWO_POINTS = re.compile(r"\.\d{3}\.\d{3}")
# Cells that prove which mark is the decimal one. 1.234 and 1,234 do not.
_PROVES_MARK = {
    mark: rf"(?:^|[^\d.,])(?:0|\d{{4,}})?[{mark}]\d+(?:$|[^\d.,])|[{mark}]\d+[eE]"
    rf"|[{mark}](?:\d{{1,2}}|\d{{4,}})(?:$|[^\d.,])|[{other}' ]\d{{3}}[{mark}]\d+$"
    rf"|\d[{other}]\d{{3}}[{other}]\d{{3}}"
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Numbers:
    """A column's values, and what else its cells state. A field that no cell states is None."""

    values: NDArray[np.float64]  # +inf where a cell is over-range and states no bound
    errors: NDArray[np.float64] | None = None
    limits: NDArray[np.int8] | None = None
    is_percent: NDArray[np.bool_] | None = None
    has_thousands_mark: NDArray[np.bool_] | None = None  # 1,234 was read as 1234
    is_text: NDArray[np.bool_] | None = None  # neither a number nor a known marker
    is_nondetect: NDArray[np.bool_] | None = None  # below a limit that the cell does not state
    may_be_nondetect: NDArray[np.bool_] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the cells state nothing but their values."""
        return sum(part is not None for part in vars(self).values()) == 1


def is_number(cell: str) -> bool:
    """Return whether a cell holds a number, possibly with a limit sign or an error."""
    if cell.removeprefix("-").replace(".", "", 1).isdecimal():  # several times faster
        return True
    return _NUMBER.match(cell.replace("−", "-").replace("\xa0", " ")) is not None


def is_value(cell: str) -> bool:
    """Return whether a cell holds a number, a marker such as <LOD or NA, or nothing."""
    return is_number(cell) or (cell not in ("Na", "Nd") and _MARKER.match(cell) is not None)


def parse_float(cell: str) -> float:
    """Return a plain number with either decimal mark, or NaN for anything else."""
    cell = cell.replace(",", ".")
    return float(cell) if re.fullmatch(f"-?{_PLAIN}", cell) else np.nan


def match_cells(cells: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    """Return which cells contain a match of the regular expression."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()


def parse_numbers(cells: pa.ChunkedArray, decimal: str = ".") -> Numbers:
    """Parse each cell as a number. `decimal` decides the cells that are ambiguous."""
    if not pa.types.is_string(cells.type):
        return Numbers(_cast_to_float(cells))
    # A cast that fails on every cell is slow, so the first cell is checked beforehand.
    if len(cells) and (cells[0].as_py() or "0")[0] not in "0123456789+-.":
        if not match_cells(cells, r"(?i)^[^a-z]|[ (\[:=<>][\d.,]").any():
            return _classify_markers(cells, Numbers(np.full(len(cells), np.nan)))
    elif decimal == ".":
        with suppress(pa.ArrowInvalid):
            return Numbers(_cast_to_float(cells))
    text = _swap_marks(cells) if decimal == "," else cells
    is_plain = match_cells(text, rf"^[+-]?{_PLAIN}$")
    values = _cast_to_float(pc.if_else(is_plain, text, None)).copy()
    indices = np.flatnonzero(~is_plain & cells.is_valid().to_numpy())
    if not len(indices):
        return Numbers(values)
    others = _parse_measurements(cells.take(indices), decimal)
    values[indices] = others.values
    parts = {}
    for name in (entry.name for entry in fields(Numbers)[1:]):
        if (part := getattr(others, name)) is not None and (name == "errors" or part.any()):
            parts[name] = np.full(len(values), np.nan if name == "errors" else 0, part.dtype)
            parts[name][indices] = part
    return Numbers(values, **parts)


def _classify_markers(cells: pa.ChunkedArray, numbers: Numbers) -> Numbers:
    """Return `numbers` with the meaning of the `cells` that hold no number."""
    text = trim_cells(cells).fill_null("")
    is_marker = match_cells(text, _MARKER_CELL)
    values = np.where(match_cells(text, _OVER_RANGE_CELL), np.inf, numbers.values)
    masks = {"is_text": np.isnan(values) & ~is_marker}
    if is_marker.any():
        masks["is_nondetect"] = match_cells(text, _NONDETECT_CELL)
        masks["may_be_nondetect"] = match_cells(text, _AMBIGUOUS_CELL)
    stated: dict[str, Any] = {name: mask for name, mask in masks.items() if mask.any()}
    return replace(numbers, values=values, **stated)


def _parse_measurements(cells: pa.ChunkedArray, decimal: str) -> Numbers:
    # NFKC would turn the exponent of 10³ into a digit of the mantissa.
    text = pc.replace_substring_regex(cells, "10(⁻?[⁰¹²³⁴-⁹])", r"10^\1")
    text = cells = trim_cells(pc.utf8_normalize(text, "NFKC")).fill_null("")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    parts = pc.extract_regex(_swap_marks(text) if decimal == "," else text, _MEASUREMENT)
    limit, value, unit, error, error_unit = (pc.struct_field(parts, index) for index in range(5))
    values, errors, is_percent = _parse_digits(value), _parse_digits(error), match_cells(unit, "%")
    is_relative = match_cells(error_unit, "%") & ~is_percent
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.where(is_relative, errors * np.abs(values) / 100, errors)
    numbers = Numbers(
        values,
        None if np.isnan(errors).all() else errors,
        match_cells(limit, "[>≥]").astype(np.int8) - match_cells(limit, "[<≤]"),
        is_percent,
        match_cells(value, r"^[+-]?[1-9]\d{0,2},\d{3}$"),
    )
    return _classify_markers(cells, numbers)


def _parse_digits(digits: pa.ChunkedArray) -> NDArray[np.float64]:
    """Parse numbers with thousands marks. A cell such as 12,5 has its own decimal mark."""
    digits = pc.if_else(match_cells(digits, _PROVES_MARK[","]), _swap_marks(digits), digits)
    digits = pc.replace_substring_regex(digits, "[ ',]", "")
    return _cast_to_float(pc.if_else(match_cells(digits, rf"^[+-]?{_PLAIN}$"), digits, None))


def _swap_marks(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    for old, new in (".\0", ",.", "\0,"):
        cells = pc.replace_substring(cells, old, new)
    return cells


def _cast_to_float(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    return pc.call_function("cast", [cells], _TO_FLOAT).to_numpy()


def detect_decimal_marks(
    names: Sequence[str], rows: Sequence[Sequence[str]], source: Input
) -> dict[str, str]:
    """Return each column's decimal mark: as stated, else as its cells prove, else the table's."""
    if source.options.decimal:
        return dict.fromkeys(names, source.options.decimal)
    text = "\n".join("\n".join(row) for row in rows)
    may_have_thousands = "," in source.usual_decimal_marks and not _PLAIN_DECIMAL.search(text)
    if "," not in text and not _TWO_POINTS.search(text) and not may_have_thousands:
        return {}
    marks, ambiguous_cells, has_integer_neighbor = {}, [], False
    for name, *cells in zip(names, *rows, strict=True):
        numbers = list(filter(is_number, cells))
        point_count, comma_count = (
            sum(map(bool, map(re.compile(_PROVES_MARK[mark]).search, numbers))) for mark in ".,"
        )
        if point_count or comma_count:
            marks[name] = "," if comma_count > point_count else "."
        elif found := [(name, cell) for cell in numbers if re.search(r"[.,]\d{3}", cell)]:
            ambiguous_cells += found
            has_integer_neighbor |= len(found) < len(numbers)  # 1.082 beside 961
    table_marks = set(marks.values())
    if not table_marks and any("," in cell for _, cell in ambiguous_cells):
        table_marks = set(source.usual_decimal_marks or ".,")
    elif not table_marks and ambiguous_cells and "," in source.usual_decimal_marks:
        table_marks = set(".," if has_integer_neighbor else ".")
        treatment = "A point is read as the decimal mark, though it could separate thousands, in"
        source.notes.add_names(treatment, dict(ambiguous_cells))
    if ambiguous_cells and len(table_marks) > 1:
        name, cell = ambiguous_cells[0]
        raise InputError(
            f"{quote_text(cell)} in {quote_text(name)} could have decimals or thousands.",
            hint="Set the decimal mark with {option}.",
            option=Option("decimal"),
        )
    return dict.fromkeys(names, max(table_marks, default=".")) | marks
