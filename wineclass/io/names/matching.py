"""Comparing column names across spellings."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from wineclass.core.exceptions import FileError
from wineclass.core.text import format_names, quote_text
from wineclass.io.names.patterns import LABEL_NAME

_INVISIBLE = re.compile("[\0\u200b\ufeff]")
_BRACKETED = re.compile(r"(.+?) ?[(\[]([^()\[\]]+)[)\]]")
_TRAILING_ZEROS = re.compile(r"(?<=\d)(?:[.,]0+|([.,]\d*?[1-9])0*)(?![\d.,])")
# R prefixes a number with X, and NumPy writes it with an exponent.
_AXIS_VALUE = re.compile(r"x?(\d{3,9}(\.\d+)?|\d(\.\d+)?e[+-]\d\d)")
_SEPARATOR = re.compile(r"[\s_]|(?<!\d)\.|\.(?!\d)")


def normalize_text(text: str) -> str:
    """Remove invisible characters and extra whitespace, and compose accents."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


@lru_cache(maxsize=4096)
def split_words(name: str) -> str:
    """Return the words in lowercase, without the unit: "spec obj id" for `specObjID (raw)`."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", split_unit(name)[0]).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_label_name(name: str) -> bool:
    """Return whether a name such as Class or Label marks its column as the label."""
    return LABEL_NAME.fullmatch(split_words(name)) is not None


def split_unit(name: str) -> tuple[str, str]:
    """Return "Iron" and "mg/L" for `Iron (mg/L)`."""
    match = _BRACKETED.fullmatch(name)
    return (match[1], match[2].strip()) if match else (name, "")


def make_key(name: str) -> str:
    """Return a name without letter case, word separators and the zeros that end a decimal."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = _TRAILING_ZEROS.sub(lambda match: (match[1] or "").replace(",", "."), name)
    match = _AXIS_VALUE.fullmatch(name := _SEPARATOR.sub("", name))
    return f"{float(match[1]):.12g}" if match else name


class ColumnFinder:
    """Finds a column by its exact name, or by another spelling that fits only one."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._names_by_key: dict[str, list[str]] = {}
        for name in self.names:
            for spelling in {name, split_unit(name)[0]}:
                self._names_by_key.setdefault(make_key(spelling), []).append(name)

    def find(self, name: str) -> str | None:
        """Return the column that `name` refers to, or None."""
        if name in self.names:
            return name
        matches = self._names_by_key.get(make_key(name)) or [
            other
            for other in self._names_by_key.get(make_key(split_unit(name)[0]), [])
            if not split_unit(other)[1]
        ]
        return matches[0] if len(matches) == 1 else None

    def count_matches(self, cells: Iterable[str]) -> int:
        """Return the number of cells that name one of the columns."""
        return sum(bool(self.find(normalize_text(cell))) for cell in cells)


def find_column(column: str | int, names: Sequence[str]) -> str:
    """Return the name of the column that the user gave by name or by position from 0."""
    if isinstance(column, str) and column in names:
        return column
    if isinstance(column, str) and (name := ColumnFinder(names).find(normalize_text(column))):
        return name
    if re.fullmatch(r"-?\d+", str(column)) and -len(names) <= int(column) < len(names):
        return names[int(column)]
    raise FileError(f"has no column {quote_text(column)}; choose from {format_names(names, 20)}.")
