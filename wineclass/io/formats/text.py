"""Decoding a text file, and splitting it into parts that end with a complete row."""

import io
import re
from collections.abc import Iterator
from itertools import filterfalse
from typing import BinaryIO, cast

import chardet

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import quote_text
from wineclass.io.cells.size_limits import MAX_LINE_CHARACTERS, check_limit
from wineclass.io.cells.table import Input
from wineclass.io.layout.grid import HEAD_ROWS
from wineclass.io.layout.row_filters import is_comment

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
PART_CHARACTERS = 2_000_000
HEAD_CHARACTERS = 50_000
MAX_LINES_IN_QUOTES = 100


class _TextView(io.TextIOWrapper):
    def __del__(self) -> None:
        """Leave the stream open for its owner to close."""


def open_text(source: Input) -> io.TextIOWrapper:
    """Return the stream as text, in the stated encoding or the one that chardet detects."""
    stream, encoding = source.stream, source.options.encoding
    if encoding is None:
        # ASCII is the same in these encodings, and a large file must not be loaded whole.
        chunks = iter(lambda: stream.read(2**16), b"")
        sample = next(filterfalse(bytes.isascii, chunks), b"") + stream.readline(2**16)
        encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
        stream.seek(0)
    if encoding is None:
        raise make_encoding_error()
    try:
        return _TextView(stream, encoding)
    except LookupError:
        raise InputError(f"{quote_text(encoding)} is not an encoding, such as cp1251.") from None


def make_encoding_error(encoding: str = "UTF-8, UTF-16 or Windows-1252") -> InputError:
    """Return the error for bytes that cannot be decoded."""
    return FileError(
        f"is not text in {encoding}; save it as CSV or Excel.",
        hint="Name another encoding with {option}.",
        option=Option("encoding"),
    )


def read_whole_lines(text: io.TextIOWrapper, min_size: int) -> str:
    """Read `min_size` characters and the rest of the line."""
    start, line = text.read(min_size), text.readline(MAX_LINE_CHARACTERS + 1)
    check_limit(len(line), MAX_LINE_CHARACTERS, "characters in a line", "use one line per sample")
    return start + line


def read_head(text: io.TextIOWrapper) -> list[str]:
    """Read enough lines to detect the dialect and the layout."""
    lines: list[str] = []
    row_count = size = 0
    while row_count < HEAD_ROWS and (row_count < 8 or size < HEAD_CHARACTERS):
        if not (line := read_whole_lines(text, 0)):
            break
        lines.append(line if lines else line.removeprefix("\ufeff"))
        if len(lines) > 2000 or (line.strip() and not is_comment(line)):
            row_count, size = row_count + 1, size + len(line)
    start = "".join(lines)[:4000]
    if not start.strip():
        raise FileError("is empty; save the table again.")
    if len(re.findall("[\0-\x08\x0e-\x19]", start)) > len(start) / 25:
        raise make_encoding_error()
    return lines


def iter_parts(
    text: io.TextIOWrapper, start: str, quote: str, file_size: int, width: int = 0
) -> Iterator[tuple[str, float]]:
    """Yield `start` and the rest of `text` in parts, each with the fraction of the file read.

    The last part is never short, so it contains the whole footer.
    """

    def read_part(part: str) -> str:
        part += read_whole_lines(text, size)
        for _ in range(MAX_LINES_IN_QUOTES if has_odd_quote_count(part, quote) else 0):
            part += (line := read_whole_lines(text, 0))
            if line.count(quote) % 2:
                break
        return part

    size = PART_CHARACTERS * (1 + width // 1000)  # each column of a part has a fixed cost
    part = read_part(start)
    while part:
        progress = min(cast(BinaryIO, text.buffer).tell() / file_size, 0.999)
        if len(next_part := read_part("")) < size / 4:
            part, next_part, progress = part + next_part, "", 1.0
        yield part, progress
        part = next_part


def has_odd_quote_count(text: str, quote: str) -> bool:
    """Return whether `text` may end inside a quoted cell."""
    return quote in text and text.count(quote) % 2 == 1
