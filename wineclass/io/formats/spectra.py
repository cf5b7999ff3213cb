"""Collecting files of spectra into a table, and parsing those of two-column text."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, takewhile
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import format_count, quote_text
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.size_limits import MAX_SPECTRUM_BYTES, check_column_count, check_limit
from wineclass.io.cells.table import Block, Input, Options, Table
from wineclass.io.formats.base import BLOCK_CELLS, translate_parser_errors
from wineclass.io.formats.instruments import INSTRUMENT_SUFFIXES, parse_instrument_file
from wineclass.io.formats.jcamp import JCAMP_SUFFIXES, parse_jcamp
from wineclass.io.formats.spectrum import Spectrum, parse_quantity
from wineclass.io.formats.text import open_text
from wineclass.io.formats.unsupported import check_signature, check_text
from wineclass.io.names.channels import find_covered_positions, interpolate_rows
from wineclass.io.names.units import is_same_unit
from wineclass.preprocessing.channels import is_monotonic, parse_headers

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".dat", ".asc", ".xy", ".dpt", ".prn", *JCAMP_SUFFIXES)
BINARY_SUFFIXES = (*INSTRUMENT_SUFFIXES, ".sp")  # PerkinElmer's are refused, not skipped
SPECTRUM_SUFFIXES = (*TEXT_SUFFIXES, *BINARY_SUFFIXES)
MIN_AXIS_COVERAGE = 0.9
NUMBER = r"[+-]?(?:\d+(?:[{0}]\d+|\.)?|\.\d+)(?:[eE][+-]?\d+)?"
POINT_PATTERNS = [
    re.compile(rf'(?m)^[ \t"]*({number})"?{delimiter}"?({number}|[Nn]a[Nn])[ \t;,"]*$')
    for number, delimiter in [(NUMBER.format("."), r" *,[ \t]*"), (NUMBER.format(".,"), r"[ \t;]+")]
]

type Openers = Mapping[str, Callable[[], AbstractContextManager[IO[bytes]]]]  # by relative path


def read_spectrum_file(source: Input) -> Table:
    """Read a single file as a table of one row per spectrum."""
    source.stream.seek(0)
    files = {source.name: lambda: nullcontext(source.stream)}
    return read_spectra(files, source.options, source.notes)


def read_spectra(files: Openers, options: Options, notes: Notes) -> Table:
    """Return one row per spectrum. The subdirectories in which the paths differ are the classes."""
    paths = {name: PurePosixPath(name) for name in files}
    levels = zip(*(path.parts[:-1] for path in paths.values()), strict=False)
    depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    # Equal ids would be taken for replicates.
    has_unique_stems = len({path.stem for path in paths.values()}) == len(paths)
    roles = {"sample": "id"}
    if any(len(path.parts) > depth + 1 for path in paths.values()):
        roles["class"] = "label"

    def load_spectra(name: str) -> list[Spectrum]:
        try:
            with translate_parser_errors(), files[name]() as stream:
                return _parse_spectra(stream.read(MAX_SPECTRUM_BYTES + 1), name, options, notes)
        except InputError as error:
            if len(files) == 1:
                raise
            cause = f"in {quote_text(name)}, {error.cause}"
            raise InputError(cause, hint=error.hint, option=error.option) from error

    first = (first_spectra := load_spectra(next(iter(files))))[0]
    names, axis = list(options.expected_names), parse_headers(options.expected_names)
    if axis is None:
        names, axis = [f"{x:.8g}" for x in first.x], first.x
    check_column_count(len(axis))
    table = Table(
        f"{format_count(len(files), 'file')} of spectra", [*roles, *names], iter(()), notes
    )

    def resample_spectrum(spectrum: Spectrum, name: str) -> np.ndarray:
        _check_units(spectrum, name, table)
        x, y = spectrum.x, spectrum.y
        if len(x) == len(axis) and np.allclose(x, axis, rtol=1e-7, atol=0):
            return y
        if (is_covered := find_covered_positions(x, axis)).mean() < MIN_AXIS_COVERAGE:
            raise InputError(
                f"{quote_text(name)} covers {x.min():g} to {x.max():g}, but the other spectra cover"
                f" {axis.min():g} to {axis.max():g}; remove it or measure it again."
            )
        notes.add_names("Interpolated linearly to the common axis", [name])
        return np.where(is_covered, interpolate_rows(x, y[np.newaxis], axis)[0], np.nan)

    def iter_rows() -> Iterator[tuple[list[str | None], np.ndarray, float]]:
        for index, (name, path) in enumerate(paths.items()):
            spectra, parts = load_spectra(name) if index else first_spectra, path.parts[depth:]
            stem = path.stem if has_unique_stems else "/".join(parts)
            has_titles = len({spectrum.title for spectrum in spectra}) == len(spectra)
            for number, spectrum in enumerate(spectra, 1):
                suffix = f" {spectrum.title if has_titles else number}" if spectra[1:] else ""
                texts = [stem + suffix, parts[0] if parts[1:] else None][: len(roles)]
                progress = (index + number / len(spectra)) / len(paths)
                yield texts, resample_spectrum(spectrum, name), progress

    def iter_blocks() -> Iterator[Block]:
        for batch in batched(enumerate(iter_rows(), 1), BLOCK_CELLS // len(axis), strict=False):
            texts, values, progress = zip(*(row for _, row in batch), strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*texts, strict=True)]
            cells = pa.table([*columns, *np.array(values, float, order="F").T], table.names)
            yield Block(cells, np.array([number for number, _ in batch]), progress[-1])

    table.blocks, table.declared_roles = iter_blocks(), roles
    return table


def _check_units(spectrum: Spectrum, name: str, table: Table) -> None:
    """Record the first stated units in `table`, and refuse a spectrum with others."""
    if spectrum.quantity and not table.units:
        table.units = {n: spectrum.quantity for n in table.names if n not in table.declared_roles}
    table.axis_unit = table.axis_unit or spectrum.x_unit
    quantity = table.units.get(table.names[-1], "")
    for unit, expected in ((spectrum.quantity, quantity), (spectrum.x_unit, table.axis_unit)):
        if unit and not is_same_unit(unit, expected):
            raise InputError(
                f"{quote_text(name)} is in {quote_text(unit)}, but an earlier spectrum is in"
                f" {quote_text(expected)}; export all in one unit."
            )


def _parse_spectra(content: bytes, name: str, options: Options, notes: Notes) -> list[Spectrum]:
    check_limit(len(content), MAX_SPECTRUM_BYTES, "bytes", "store one spectrum in each file")
    if (spectra := parse_instrument_file(content, name)) is None:
        check_signature(content)
        check_text(content)
        text = open_text(Input(io.BytesIO(content), "", options)).read().removeprefix("\ufeff")
        is_jcamp = re.search(r"(?msi)^\s*##TITLE *=.*^\s*##(XY|JCAMP)", text)
        spectra = parse_jcamp(text) if is_jcamp else [_parse_two_columns(text)]
    for index, spectrum in enumerate(spectra):
        if len(spectrum.x) / 2 < len(np.unique(spectrum.x)) < len(spectrum.x):
            means = pd.Series(spectrum.y).groupby(spectrum.x, sort=False).mean()
            spectra[index] = spectrum._replace(x=means.index.to_numpy(), y=means.to_numpy())
            notes.add_names("Points at the same position are averaged", [name])
    if not spectra or any(len(one.x) < 3 or not is_monotonic(one.x) for one in spectra):
        raise InputError(
            "no spectrum was found; expected two columns of numbers, the first in order.",
            hint="To read one table of an archive, name it with {option}.",
            option=Option("sheet"),
        )
    return spectra


def _parse_two_columns(text: str) -> Spectrum:
    matches = max((list(pattern.finditer(text)) for pattern in POINT_PATTERNS), key=len)
    start, end = (matches[0].start(), matches[-1].end()) if matches else (0, 0)
    if len(matches) != sum(bool(line.strip()) for line in text[start:end].split("\n")):
        raise InputError("a line between its points does not hold two numbers; correct that line.")
    points = [[float(number.replace(",", ".")) for number in match.groups()] for match in matches]
    x, y = np.array(points).reshape(-1, 2).T
    return Spectrum(x, y, quantity=parse_quantity(text[:start].rstrip().rpartition("\n")[2]))
