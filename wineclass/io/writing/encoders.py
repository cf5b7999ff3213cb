"""The output formats. Each is a context manager that yields a function to append a chunk."""

import codecs
import io
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text, replace_unprintable

type WriteChunk = Callable[[pa.Table], object]
type TableEncoder = Callable[[BinaryIO, pa.Schema], AbstractContextManager[WriteChunk]]

# A spreadsheet evaluates a cell that starts like this, unless the cell is a signed number.
FORMULA = r"(?s)^\s*[=+\-@].|^[\t\r]"
SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
MAX_XLSX_ROWS, MAX_XLSX_COLUMNS, MAX_XLSX_CHARACTERS = 1_048_575, 16_384, 32_767
MAX_FITS_COLUMNS = 999
MAX_FITS_NAME_LENGTH = 68  # a name must fit in one card
FITS_CODES = {"int16": "I", "int32": "J", "int64": "K", "float": "E", "double": "D"}
FITS_PROMOTIONS = {"int8": "int16", "uint8": "int16", "uint16": "int32", "uint32": "int64"}
VOTABLE_TYPES = {"int16": "short", "int32": "int", "int64": "long"}
VOTABLE_TYPES |= {"bool": "boolean", "string": "unicodeChar"}
VOTABLE_START = b"""<?xml version="1.0" encoding="utf-8"?>
<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">
<RESOURCE type="results"><TABLE name="results">
"""
NOT_XML_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"


def encode_csv(table: pa.Table, header: bool, delimiter: str = ",") -> bytes:
    """Return delimited UTF-8 text in which no cell is a spreadsheet formula."""
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    content = _format_rows(pa.table(list(map(_escape_formulas, table)), names), header, delimiter)
    # Excel needs the byte-order mark to recognize UTF-8.
    return codecs.BOM_UTF8 + content if header and not content.isascii() else content


def _format_rows(table: pa.Table, header: bool, delimiter: str) -> bytes:
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter)
    pyarrow.csv.write_csv(table, file := io.BytesIO(), options)
    return file.getvalue()


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    is_formula = pc.match_substring_regex(column, FORMULA)
    if not pc.any(is_formula).as_py():
        return column
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)


def _get_unit(field: pa.Field) -> str:
    return (field.metadata or {}).get(b"unit", b"").decode()


def _check_size(size: int, limit: int, unit: str, format_name: str) -> None:
    if size > limit:
        raise InputError(f"{format_name} holds at most {limit:,} {unit}; write CSV or Parquet.")


def _replace_types(schema: pa.Schema, replacements: dict[str, str]) -> pa.Schema:
    """Return the schema of a typed format, which needs unique names. Timestamps become text."""
    for name in schema.names:
        if len(schema.get_all_field_indices(name)) > 1:
            raise InputError(f"Two output columns are named {quote_text(name)}; rename one.")
    return pa.schema(
        field.with_type(pa.type_for_alias(replacements.get(str(field.type), str(field.type))))
        if not pa.types.is_temporal(field.type)
        else field.with_type(pa.string())
        for field in schema
    )


@contextmanager
def _open_delimited(file: BinaryIO, schema: pa.Schema, delimiter: str) -> Iterator[WriteChunk]:
    chunk_indices = count()
    yield lambda table: file.write(encode_csv(table, next(chunk_indices) == 0, delimiter))


@contextmanager
def _open_parquet(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteChunk]:
    import pyarrow.parquet

    _replace_types(schema, {})
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        yield lambda table: writer.write_table(table.cast(schema))


@contextmanager
def _open_xlsx(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteChunk]:
    import xlsxwriter

    row_count = 0

    def write_cell(row: int, column: int, value: Any) -> None:
        # Excel keeps 15 digits of a number and has no infinity.
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif (type(value) is float and isfinite(value)) or (
            type(value) is int and abs(value) < 1e15
        ):
            sheet.write_number(row, column, value)
        elif (text := str(value)).startswith("<r>"):  # XlsxWriter would insert this as markup
            sheet.write_rich_string(row, column, text[0], plain_format, text[1:])
        else:
            _check_size(len(text), MAX_XLSX_CHARACTERS, "characters in a cell", "An .xlsx file")
            sheet.write_string(row, column, text)

    def write_chunk(table: pa.Table) -> None:
        nonlocal row_count
        _check_size(row_count + len(table), MAX_XLSX_ROWS, "rows", "An .xlsx file")
        for values in zip(*(column.to_pylist() for column in table), strict=True):
            row_count += 1
            for column, value in enumerate(values):
                if value is not None:
                    write_cell(row_count, column, value)

    _check_size(len(schema), MAX_XLSX_COLUMNS, "columns", "An .xlsx file")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        options = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
        book = xlsxwriter.Workbook(archive := io.BytesIO(), options)
        sheet, plain_format = book.add_worksheet("Results"), book.add_format()
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(schema.names):
            write_cell(0, column, name)
        try:
            yield write_chunk
        except BaseException:
            with suppress(Exception):
                book.close()  # closes its temporary files
            raise
        if units := [(field.name, _get_unit(field)) for field in schema if _get_unit(field)]:
            sheet = book.add_worksheet("Units")
            for row, (name, unit) in enumerate([("column", "unit"), *units]):
                write_cell(row, 0, name)
                write_cell(row, 1, unit)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        file.write(archive.getbuffer())


@contextmanager
def _open_fits(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteChunk]:
    """Spool the chunks to disk, because the header states the row count and the text widths.

    astropy cannot append rows. For three million it took 1.2 GB and 5 s, against 40 MB and 1.2 s.
    """
    from astropy.io import fits

    row_count, widths, has_nulls = 0, [1] * len(schema), [False] * len(schema)

    def write_chunk(table: pa.Table) -> None:
        nonlocal row_count
        row_count += len(table)
        writer.write_table(table := table.cast(schema))
        for index, column in enumerate(table):
            has_nulls[index] |= column.null_count > 0
            if column.type == pa.string():
                widths[index] = max(widths[index], pc.max(pc.binary_length(column)).as_py() or 0)

    _check_size(len(schema), MAX_FITS_COLUMNS, "columns", "A FITS table")
    schema = _replace_types(schema, FITS_PROMOTIONS)
    directory = Path(file.name).parent if hasattr(file, "name") else None
    with tempfile.TemporaryFile(dir=directory) as spool:
        with pa.ipc.new_stream(spool, schema) as writer:
            yield write_chunk
        header, row_size = fits.BinTableHDU(name="RESULTS").header, 0
        for index, field in enumerate(schema):
            row_size += _encode_fits_column(pa.array([], field.type), widths[index]).itemsize
            for keyword, value in _describe_fits_column(field, widths[index], has_nulls[index]):
                header[f"{keyword}{index + 1}"] = value
        header.update(NAXIS1=row_size, NAXIS2=row_count, TFIELDS=len(schema))
        file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        spool.seek(0)
        for batch in pa.ipc.open_stream(spool):
            arrays = list(map(_encode_fits_column, batch.columns, widths, strict=True))
            file.write(np.rec.fromarrays(arrays).tobytes())
        file.write(bytes(-row_size * row_count % 2880))


def _describe_fits_column(field: pa.Field, width: int, has_nulls: bool) -> list[tuple[str, Any]]:
    def escape(text: str) -> str:  # a header holds only printable ASCII
        text = text.replace("µ", "u").replace("μ", "u")
        return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)

    codes = FITS_CODES | {"string": f"{width}A", "bool": "L", "uint64": "K"}
    name = escape(field.name)
    cards: list[tuple[str, Any]] = [("TTYPE", name), ("TFORM", codes[str(field.type)])]
    if len(name) + name.count("'") > MAX_FITS_NAME_LENGTH:  # a quote is stored twice
        short_name = name.replace("'", "")[: MAX_FITS_NAME_LENGTH - 9]
        cards[:1] = [("TTYPE", f"{short_name}_{zlib.crc32(name.encode()):08x}"), ("TCOMM", name)]
    if unit := _get_unit(field):
        cards.append(("TUNIT", escape(unit)))
    if field.type == pa.uint64():
        cards.append(("TZERO", 2**63))
    if has_nulls and pa.types.is_integer(field.type):
        cards.append(("TNULL", 2 ** (field.type.bit_width - 1) - 1))
    return cards


def _encode_fits_column(column: pa.Array, width: int) -> np.ndarray:
    if column.type == pa.bool_():
        column = pc.if_else(column, "T", "F")
    if column.type == pa.string():
        return column.fill_null("").cast(pa.binary()).to_numpy(False).astype(f"S{width}")
    if pa.types.is_integer(column.type):
        column = column.fill_null(np.iinfo(column.type.to_pandas_dtype()).max)
    values = column.to_numpy(False)
    if column.type == pa.uint64():
        values = values ^ np.uint64(2**63)
    return values.astype(values.dtype.newbyteorder(">"))


@contextmanager
def _open_ecsv(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteChunk]:
    """Write the header with astropy, and the rows with Arrow, which quotes all text.

    astropy cannot append rows, and took 1.3 s for 100,000 of them, against 0.2 s.
    """
    from astropy.table import Table

    def write_chunk(table: pa.Table) -> None:
        columns = [
            pc.if_else(column, "True", "False") if column.type == pa.bool_() else column
            for column in table.cast(schema)
        ]
        file.write(_format_rows(pa.table(columns, schema.names), False, ","))

    schema, header = _replace_types(schema, {}), io.StringIO()
    dtypes = [str if t == pa.string() else t.to_pandas_dtype() for t in schema.types]
    units = [_get_unit(field) or None for field in schema]
    template = Table(names=schema.names, dtype=dtypes, units=units)
    template.write(header, format="ascii.ecsv", delimiter=",")
    file.write(header.getvalue().encode())
    yield write_chunk


@contextmanager
def _open_votable(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteChunk]:
    """Write TABLEDATA with Arrow.

    astropy cannot append rows, and took 4.7 s for 100,000 of them, against 0.2 s.
    """

    def write_chunk(table: pa.Table) -> None:
        cells = map(_encode_votable_column, table.cast(schema))
        rows = pc.binary_join_element_wise(*cells, "</TD><TD>").to_pylist()
        file.write("".join(f"<TR><TD>{row}</TD></TR>\n" for row in rows).encode())

    schema = _replace_types(schema, FITS_PROMOTIONS | {"uint64": "string"})
    file.write(VOTABLE_START)
    for field in schema:
        attributes = {
            "name": field.name,
            "datatype": VOTABLE_TYPES.get(str(field.type), str(field.type)),
            "arraysize": "*" if field.type == pa.string() else "",
            "unit": _get_unit(field),
        }
        attributes = {key: replace_unprintable(text) for key, text in attributes.items() if text}
        file.write(ElementTree.tostring(ElementTree.Element("FIELD", attributes)) + b"\n")
    file.write(b"<DATA><TABLEDATA>\n")
    yield write_chunk
    file.write(b"</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>\n")


def _encode_votable_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_floating(column.type):
        return pc.replace_substring(pc.replace_substring(text, "-inf", "-Inf"), "inf", "+Inf")
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        text = pc.replace_substring(text, character, entity)
    return pc.replace_substring_regex(text, NOT_XML_CHARACTER, " ")


ENCODERS: dict[str, TableEncoder] = {
    ".csv": partial(_open_delimited, delimiter=","),
    ".tsv": partial(_open_delimited, delimiter="\t"),
    ".xlsx": _open_xlsx,
    **dict.fromkeys([".parquet", ".pq"], _open_parquet),
    **dict.fromkeys([".fits", ".fit"], _open_fits),
    **dict.fromkeys([".vot", ".votable", ".xml"], _open_votable),
    ".ecsv": _open_ecsv,
}
