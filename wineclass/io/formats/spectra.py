"""Files that hold one spectrum each, as two-column text or JCAMP-DX."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, takewhile
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import format_count, quote_text
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import parse_float
from wineclass.io.cells.size_limits import MAX_SPECTRUM_BYTES, check_column_count, check_limit
from wineclass.io.cells.table import Block, Input, Options, Table
from wineclass.io.formats.base import BLOCK_CELLS, make_damage_error, translate_parser_errors
from wineclass.io.formats.text import open_text
from wineclass.preprocessing.channels import is_monotonic

JCAMP_SUFFIXES = (".jdx", ".dx", ".jcm")
SPECTRUM_SUFFIXES = (".txt", ".csv", ".tsv", ".dat", ".asc", ".xy", ".dpt", ".prn", *JCAMP_SUFFIXES)
MIN_AXIS_COVERAGE = 0.9
NUMBER = r"[+-]?(?:\d+(?:[{0}]\d+|\.)?|\.\d+)(?:[eE][+-]?\d+)?"
POINT_PATTERNS = [
    re.compile(rf'(?m)^[ \t"]*({number})"?{delimiter}"?({number}|[Nn]a[Nn])[ \t;,"]*$')
    for number, delimiter in [(NUMBER.format("."), r" *,[ \t]*"), (NUMBER.format(".,"), r"[ \t;]+")]
]
# In JCAMP-DX's compressed forms, a letter stands for the sign and the first digit of a value
# (SQZ), of a difference from the previous value (DIF) or of a repeat count (DUP).
SQZ, DIF, DUP = "ihgfedcba@ABCDEFGHI", "rqponmlkj%JKLMNOPQR", "STUVWXYZs"
PLAIN_TOKEN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]\d+)?|\?"
JCAMP_TOKEN = re.compile(rf"{PLAIN_TOKEN}|[{SQZ}{DIF}{DUP}]\d*\.?\d*")


class Spectrum(NamedTuple):
    """The points of one file, and the units of both axes if it states them."""

    x: np.ndarray
    y: np.ndarray
    units: str = ""


def read_jcamp(source: Input) -> Table:
    """Read a single spectrum as a table of one row."""
    return read_spectra(
        {source.name: lambda: nullcontext(source.stream)}, source.options, source.notes
    )


def read_spectra(
    files: Mapping[str, Callable[[], AbstractContextManager[IO[bytes]]]],
    options: Options,
    notes: Notes,
) -> Table:
    """Return one row per file. The subdirectories in which the paths differ are the classes.

    `files` maps each relative POSIX path to a function that opens the file.
    """
    paths = [PurePosixPath(name) for name in files]
    directories = [path.parts[:-1] for path in paths]
    depth = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*directories, strict=False)))
    )
    classes = [parts[depth] if len(parts) > depth else None for parts in directories]
    ids = [path.stem for path in paths]
    if len(set(ids)) < len(ids):  # equal ids would be taken for replicates
        ids = ["/".join(path.parts[depth:]) for path in paths]
    text_columns = {"sample": ids} | ({"class": classes} if any(classes) else {})

    def load_spectrum(name: str) -> Spectrum:
        try:
            with translate_parser_errors(), files[name]() as stream:
                content = stream.read(MAX_SPECTRUM_BYTES + 1)
            return _parse_spectrum(content, options)
        except InputError as error:
            error.args = (f"in {quote_text(name)}, {error.cause}",)
            raise

    first = load_spectrum(next(iter(files)))
    axis = np.array(list(map(parse_float, options.expected_names)))
    names = list(options.expected_names)
    if not len(axis) or np.isnan(axis).any():
        axis, names = first.x, [f"{x:.8g}" for x in first.x]
    check_column_count(len(axis))

    def resample_spectrum(row_number: int, name: str) -> np.ndarray:
        x, y, units = first if row_number == 1 else load_spectrum(name)
        if units and first.units and units != first.units:
            raise InputError(
                f"{quote_text(name)} is in {units}, but the first is in {first.units}."
            )
        if len(x) == len(axis) and np.allclose(x, axis, rtol=1e-7, atol=0):
            return y
        step = np.median(np.abs(np.diff(x)))
        is_covered = (axis > x.min() - step) & (axis < x.max() + step)
        if is_covered.mean() < MIN_AXIS_COVERAGE:
            raise InputError(
                f"{quote_text(name)} covers {x.min():g} to {x.max():g}, but the other spectra cover"
                f" {axis.min():g} to {axis.max():g}; remove it or measure it again."
            )
        notes.add_rows("Interpolated linearly to the common axis", [row_number])
        return np.where(is_covered, np.interp(axis, np.sort(x), y[np.argsort(x)]), np.nan)

    def iter_blocks() -> Iterator[Block]:
        for batch in batched(enumerate(files, 1), BLOCK_CELLS // len(axis), strict=False):
            start, stop = batch[0][0] - 1, batch[-1][0]
            values = np.array([resample_spectrum(*item) for item in batch], order="F")
            texts = [pa.array(column[start:stop], pa.string()) for column in text_columns.values()]
            cells = pa.table([*texts, *values.T], [*text_columns, *names])
            yield Block(cells, np.arange(start, stop) + 1, stop / len(files))

    description = f"{format_count(len(files), 'file')} of one spectrum each"
    roles = dict(zip(text_columns, ["id", "label"], strict=False))
    return Table(description, [*text_columns, *names], iter_blocks(), notes, declared_roles=roles)


def _parse_spectrum(content: bytes, options: Options) -> Spectrum:
    check_limit(len(content), MAX_SPECTRUM_BYTES, "bytes", "store one spectrum in each file")
    text = open_text(Input(io.BytesIO(content), "", options)).read().removeprefix("\ufeff")
    if re.search(r"(?mi)^\s*##TITLE *=", text) and re.search(r"(?mi)^\s*##(XY|JCAMP)", text):
        try:
            spectrum = _parse_jcamp(text)
        except (KeyError, IndexError, ValueError) as error:
            raise make_damage_error(f"JCAMP-DX: {error}") from error
    else:
        spectrum = _parse_two_columns(text)
    if len(spectrum.x) < 3 or not is_monotonic(spectrum.x):
        raise InputError(
            "no spectrum was found; expected two columns of numbers, the first in order.",
            hint="To read one table of an archive, name it with {option}.",
            option=Option("sheet"),
        )
    return spectrum


def _parse_two_columns(text: str) -> Spectrum:
    matches = max((list(pattern.finditer(text)) for pattern in POINT_PATTERNS), key=len)
    lines = text[matches[0].start() : matches[-1].end()].split("\n") if matches else []
    if len(matches) != sum(bool(line.strip()) for line in lines):
        raise InputError("a line between its points does not hold two numbers; correct that line.")
    points = [[float(number.replace(",", ".")) for number in match.groups()] for match in matches]
    return Spectrum(*np.array(points).reshape(-1, 2).T)


def _parse_jcamp(text: str) -> Spectrum:
    records = re.findall(r"(?ms)^\s*##([^=\n]*)=(.*?)(?=^\s*##|\Z)", re.sub(r"\$\$.*", "", text))
    labels = [re.sub(r"[\s/_-]", "", label).upper() for label, _ in records]
    fields = dict(zip(labels, (value.strip() for _, value in records), strict=True))
    if labels.count("XYDATA") + labels.count("XYPOINTS") != 1:
        raise ValueError("expected one XYDATA or XYPOINTS record")

    def get_number(label: str) -> float:
        return float(({"XFACTOR": "1", "YFACTOR": "1"} | fields)[label].replace(",", "."))

    form, *lines = (fields.get("XYDATA") or fields["XYPOINTS"]).splitlines()
    check_column_count(point_count := int(fields["NPOINTS"]))
    if "++" in form:
        x = np.linspace(get_number("FIRSTX"), get_number("LASTX"), point_count)
        y = np.array(_decode_ordinates(lines, point_count))
    else:
        tokens = re.findall(r"[^\s,;]+", " ".join(lines).replace("?", "nan"))
        x, y = np.array(tokens, float).reshape(-1, 2).T * [[get_number("XFACTOR")], [1]]
    if len(y) != point_count:
        raise ValueError(f"{len(y)} values for NPOINTS={point_count}")
    units = [fields[label].lower() for label in ("YUNITS", "XUNITS") if fields.get(label)]
    return Spectrum(x, y * get_number("YFACTOR"), " over ".join(map(quote_text, units)))


def _decode_ordinates(lines: list[str], point_count: int) -> list[float]:
    """Decode (X++(Y..Y)) lines. After a difference, the next line repeats the last value."""
    values: list[float] = []
    difference = None
    for line in lines:
        for index, token in enumerate(JCAMP_TOKEN.findall(line)[1:]):
            letter, digits = token[0], token[1:]
            if letter in DUP:
                for _ in range(min(int(f"{DUP.index(letter) + 1}{digits}") - 1, point_count)):
                    values.append(values[-1] + (difference or 0))
            elif letter in DIF:
                difference = float(f"{DIF.index(letter) - 9}{digits}")
                values.append(values[-1] + difference)
            else:
                number = f"{SQZ.index(letter) - 9}{digits}" if letter in SQZ else token
                value = float(number.replace("?", "nan"))
                if index or difference is None:
                    values.append(value)
                elif len(values) < point_count and not np.isclose(value, values[-1]):
                    raise ValueError(f"the check value {value:g} differs from {values[-1]:g}")
                difference = None
            if len(values) > point_count:
                return values
    return values
