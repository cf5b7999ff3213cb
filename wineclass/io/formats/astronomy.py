"""FITS, VOTable, ECSV, IPAC, CDS and SExtractor tables. astropy is imported on demand."""

import re
import warnings
from functools import partial
from itertools import chain
from typing import Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wineclass.core.exceptions import FileError, InputError
from wineclass.io.cells.size_limits import MAX_SHEET_CELLS, MAX_VOTABLE_BYTES, check_limit
from wineclass.io.cells.table import NO_ROWS_MESSAGE, Input, Table, select_sheet
from wineclass.io.formats import metadata
from wineclass.io.formats.base import (
    Chunks,
    convert_array,
    make_damage_error,
    make_typed_table,
    translate_parser_errors,
)
from wineclass.io.formats.text import iter_parts, open_text, read_whole_lines

FITS_CHUNK_BYTES = 8_000_000
HEADER_CHARACTERS = 500_000
ROLES_BY_UCD = {"meta.id;meta.main": "id", "meta.record": "ignored"}
# astropy warns of each deviation from a standard, such as a unit that it does not know.
_ignore_warnings = partial(warnings.catch_warnings, action="ignore")


def read_fits(source: Input) -> Table:
    """Open a binary or ASCII table extension, and read its rows in chunks."""
    from astropy.io import fits

    def iter_chunks() -> Chunks:
        source.stream.seek(offset)
        step = max(1, FITS_CHUNK_BYTES // max(1, row_size))
        for start in range(0, row_count, step):
            count = min(step, row_count - start)
            with translate_parser_errors():
                records = np.ndarray(
                    count, dtype, source.stream.read(count * row_size), 0, row_size
                )
                arrays = [_decode_fits_column(records[c.name], c) for c in columns]
            yield pa.table(arrays, [c.name for c in columns]), (start + count) / row_count

    size = source.get_size()
    with translate_parser_errors(), _ignore_warnings():
        hdus = fits.open(source.stream, memmap=False)
        tables = [hdu for hdu in hdus if type(hdu) in (fits.BinTableHDU, fits.TableHDU)]
        if not tables:
            raise FileError("has no table extension; images are not read.")
        names = [hdu.name or f"HDU {hdus.index(hdu)}" for hdu in tables]
        # The first table of a FITS_LDAC catalogue is the image's header.
        default = next((i for i, name in enumerate(names) if name != "LDAC_IMHEAD"), 0)
        hdu = tables[select_sheet(names, source.options.sheet, default, source.notes, "table")]
        for number in range(1, hdu.header["TFIELDS"] + 1):  # the standard requires no names
            hdu.header[f"TTYPE{number}"] = (
                hdu.header.get(f"TTYPE{number}") or f"column {number - 1}"
            )
        columns, dtype = list(hdu.columns), hdu.columns.dtype.newbyteorder(">")
        offset = hdu.fileinfo()["datLoc"]
        row_size, row_count = int(hdu.header["NAXIS1"]), int(hdu.header["NAXIS2"])
        texts = metadata.read_fits_metadata(hdus[0].header, hdu.header, hdu.columns.names)
    if offset + row_size * row_count > size or row_size < 1:
        raise make_damage_error(f"the header states {row_count:,} rows of {row_size:,} bytes")
    units = {column.name: str(column.unit or "") for column in columns}
    return make_typed_table("FITS", iter_chunks(), source, units, None, *texts)


def _decode_fits_column(stored: np.ndarray, column: Any) -> pa.Array:
    """Apply TNULL, TSCAL and TZERO to a chunk.

    `Table.read` of astropy 8.0 holds or maps the whole table, returns a scaled TNULL as a number
    and an undefined logical as False, and fails on a column of width 0.
    """
    code, scale, zero = column.format.format, column.bscale or 1, column.bzero or 0
    if code in "PQX" or not stored.nbytes:  # variable-length arrays, bit fields, or a width of 0
        return pa.nulls(len(stored), pa.list_(pa.null()))
    if code == "L":
        return convert_array(stored == ord("T"), stored == 0)
    if stored.dtype.kind == "S":
        if stored.ndim > 1:
            return convert_array(stored)
        text = pc.utf8_trim_whitespace(convert_array(stored).cast(pa.string()))
        text = pc.if_else(
            pc.is_in(text, pa.array(["", str(column.null or "").strip()])), None, text
        )
        if code == "A":
            return text
        # An ASCII table stores its numbers as text.
        numbers = pc.replace_substring_regex(pc.utf8_ltrim(text, "+"), "[dD]", "E")
        numbers = numbers.cast(pa.int64() if code == "I" else pa.float64())
        stored, mask = numbers.fill_null(0).to_numpy(), numbers.is_null().to_numpy(False)
    else:
        mask = np.isnan(stored) if stored.dtype.kind == "f" else stored == column.null
    size = stored.dtype.itemsize
    if stored.dtype.kind == "i" and (scale, zero) == (1, 2 ** (8 * size - 1)):
        stored = stored.astype(f"u{size}") ^ np.array(zero, f"u{size}")
    elif (scale, zero) != (1, 0):
        stored = stored * np.float64(scale) + zero
    return convert_array(stored, mask)


def read_votable(source: Input) -> Table:
    """Read a VOTable into memory."""
    from astropy.io import votable

    def check_element(name: str, attributes: dict[str, str]) -> None:
        if name.endswith("STREAM") and any(key.endswith("href") for key in attributes):
            raise InputError("its rows are in another file; save a VOTable that contains them.")
        if name.rpartition(":")[2] == "TABLE":  # astropy allocates this many rows in advance
            check_limit(int(attributes.get("nrows") or 0), MAX_SHEET_CELLS, "rows", hint)
            xml_comments.append([])

    xml_comments: list[list[str]] = [[]]  # those above the first table, then those in each table
    hint = "convert it to FITS or Parquet"
    check_limit(source.get_size(), MAX_VOTABLE_BYTES, "bytes, the limit for a VOTable", hint)
    with translate_parser_errors(), _ignore_warnings():
        parser = expat.ParserCreate()
        parser.StartElementHandler = check_element
        parser.CommentHandler = lambda text: xml_comments[-1].append(text)
        parser.ParseFile(source.stream)
        source.stream.seek(0)
        document = votable.parse(source.stream.read, verify="ignore")
        if not (tables := list(document.iter_tables())):
            raise FileError("has no TABLE element; save the query's result again.")
        names = [table.name or f"table {index}" for index, table in enumerate(tables)]
        element = tables[
            index := select_sheet(names, source.options.sheet, 0, source.notes, "table")
        ]
        table = element.to_table(use_names_over_ids=True)
        comments = metadata.list_votable_comments(document, element)
        comments += xml_comments[0] + xml_comments[index + 1]
    roles = {field.name: ROLES_BY_UCD.get(str(field.ucd).lower(), "") for field in element.fields}
    chunks = iter([(_convert_table(table), 1.0)] if len(table) else [])
    units, descriptions = metadata.get_units_and_descriptions(table)
    return make_typed_table("VOTable", chunks, source, units, roles, comments, descriptions)


def _read_ascii(source: Input, description: str, header_pattern: str, **options: Any) -> Table:
    """Open a text format whose header is passed to astropy again with each part of the rows."""
    from astropy.io import ascii

    def parse_part(part: str) -> Any:
        with translate_parser_errors(), _ignore_warnings():
            # astropy would read a blank line of a CDS table as a row of missing values.
            lines = [line for line in (header + part).split("\n") if line.strip()]
            return ascii.read(lines, format=description.lower(), guess=False, **options)

    size, text = source.get_size(), open_text(source)
    start = read_whole_lines(text, HEADER_CHARACTERS).removeprefix("\ufeff")
    section = find_readme_section(source) if description == "CDS" else ""
    if not (match := re.match(header_pattern, start := section + start)):
        raise make_damage_error(f"no {description} header")
    header = match[0]
    parts = iter_parts(text, start[len(header) :], '"', size)
    if description == "IPAC":  # astropy drops a comment that has no space after its backslash
        header = re.sub(r"(?m)^\\(?! |\w+ *=)", r"\\ ", header)
    tables = ((table, progress) for part, progress in parts if len(table := parse_part(part)))
    if (first := next(tables, None)) is None:
        raise FileError(NO_ROWS_MESSAGE)
    units, descriptions = metadata.get_units_and_descriptions(first[0])
    comments = metadata.list_table_comments(first[0].meta)
    if description == "CDS":
        readme = _load_readme(source) if section else header
        comments, descriptions = metadata.read_cds_metadata(readme, source.name, descriptions)
    chunks = ((_convert_table(table), progress) for table, progress in chain([first], tables))
    return make_typed_table(description, chunks, source, units, None, comments, descriptions)


read_ecsv = partial(
    _read_ascii,
    description="ECSV",
    header_pattern=r"(#.*\n|\s*\n)+.*\n",
    fill_values=[("", "0"), ("null", "0")],  # the Gaia archive writes null
)
read_ipac = partial(_read_ascii, description="IPAC", header_pattern=r"(\\.*\n|\s)*+(\|.*\n)+")
read_cds = partial(_read_ascii, description="CDS", header_pattern=r"(?s).*\n(-{6,}|={7,}) *\n")
read_sextractor = partial(_read_ascii, description="SExtractor", header_pattern=r"(#.*\n)+")


def find_readme_section(source: Input) -> str:
    """Return the description of the file's columns in a CDS ReadMe beside it, or else ""."""
    return metadata.select_cds_section(_load_readme(source), source.name)


def _load_readme(source: Input) -> str:
    path = source.directory and source.directory / "ReadMe"
    return path.read_text("latin-1") if path and path.is_file() else ""


def _convert_table(table: Any) -> pa.Table:
    arrays = [
        convert_array(np.asarray(column), np.ma.getmaskarray(column))
        if isinstance(column, np.ndarray)
        else convert_array(np.empty(len(table), object))  # such as SkyCoord or Time
        for column in table.itercols()
    ]
    return pa.table(arrays, table.colnames)
