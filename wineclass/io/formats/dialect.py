"""Detecting how a text file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import clevercsv

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import quote_text
from wineclass.io.cells.numbers import is_number
from wineclass.io.cells.table import Row, count_filled
from wineclass.io.layout.row_filters import is_comment

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "vertical bars"}
_SAME_DIGIT = str.maketrans("023456789", "1" * 9)  # the detector scores equal cells only once
_DELIMITED_NUMBER = re.compile(r"([,;\t|])-?\d*[.,]\d+\1")


@dataclass(frozen=True)
class Dialect:
    """The delimiter and the quote character."""

    delimiter: str
    quote: str

    def clean_text(self, text: str) -> str:
        """Remove the NULs that pad some exports. Between spaces, a tab counts as a space."""
        text = text.replace("\0", "") if "\0" in text else text  # the test is much faster
        return text.replace("\t", " ") if self.delimiter == " " else text

    def split_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Yield the stripped cells of each row."""
        rows = csv.reader(
            map(self.clean_text, lines),
            delimiter=self.delimiter,
            quotechar=self.quote,
            skipinitialspace=self.delimiter != " ",
        )
        return (list(map(str.strip, row)) for row in rows)

    def skip_rows(self, row_count: int, lines: Iterable[str]) -> str:
        """Return the text after `row_count` rows, each of which may span several lines."""
        remaining = iter(lines)
        list(islice(self.split_rows(remaining), row_count))
        return "".join(remaining)

    def trim_row(self, row: Row, width: int) -> Row:
        """Remove the empty cells that padding or trailing delimiters added to a row."""
        if len(row) != width and (
            self.delimiter == " " or (self.delimiter == "\t" and count_filled(row) == width)
        ):
            return [cell for cell in row if cell]
        return row[:width] if not any(row[width:]) else row


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """Detect the dialect from the last of `lines`, because titles are at the top."""
    delimiter = "\t" if delimiter == r"\t" else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '\r\n"'):
        raise InputError(f"the delimiter {quote_text(delimiter)} must be one character.")
    filled = [line.replace("\0", "") for line in lines if re.search(r"\w", line)]
    data = [line for line in filled if not is_comment(line)] or filled or [""]
    last = data[-3:] if len(data[-1]) > 300 else data[-8:]
    sample = "\n".join(re.sub(" +", " ", line[:2000]).strip(" \n") for line in last)
    if len({line.count("\t") for line in last}) == 1:  # spaces only pad the cells of such a file
        sample = re.sub(" ?\t ?", "\t", sample)
    # The spaces between the words of a remark can outnumber the delimiters.
    candidates = [one for one in DELIMITERS if one != " " or not _DELIMITED_NUMBER.search(sample)]
    found = clevercsv.Detector().detect(
        sample.translate(_SAME_DIGIT), list(delimiter or candidates), method="consistency"
    )
    if found is None and delimiter is None:
        raise InputError(
            "its delimiter is ambiguous.", hint="Name it with {option}.", option=Option("delimiter")
        )
    delimiter = delimiter or (found and found.delimiter) or ","
    return Dialect(delimiter, "'" if _has_single_quotes("".join(lines), delimiter) else '"')


def _has_single_quotes(text: str, delimiter: str) -> bool:
    """Return whether every ' encloses a whole cell, as in Weka's files, and is no apostrophe."""
    if '"' in text or "'" not in text:
        return False
    inside = rf"[^\n{re.escape(delimiter)}]"
    return "'" not in re.sub(rf"(?<!{inside})'[^'\n]*'(?!{inside})", "", text)


def detect_width(head: Sequence[Row], delimiter: str) -> int:
    """Return the number of cells in a row of data, without tabs or spaces that only align it."""
    rows = [row for row in head if any(row)]
    rows = [row for row in rows if not is_comment(row[0])] or rows
    data = [row for row in rows if any(map(is_number, row))] or rows
    lengths, filled_counts = Counter(map(len, data)), Counter(map(count_filled, data))
    widest_row = max(rows, key=count_filled, default=[])
    is_ragged = len({*lengths, len(widest_row)}) > 1
    is_complete = list(filled_counts) == [count_filled(widest_row)]
    if (delimiter == "\t" and is_ragged and is_complete) or (
        delimiter == " " and (is_ragged or len(filled_counts) == 1)
    ):
        lengths = filled_counts
    return max(lengths, key=lambda length: length * lengths[length], default=1)
