"""Workbook cells that are displayed as percentages. calamine gives only the stored fraction."""

import io
import re
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import BinaryIO
from xml.etree import ElementTree

SHEET_PATH = re.compile(r"xl/worksheets/[^/]+\.(xml|bin)")
BUILT_IN_FORMATS = {9: "0%", 10: "0.00%"}
# Record types of [MS-XLSB]. A "short" cell has no column index: it follows the previous cell.
BRT_FMT, BRT_XF, BRT_BEGIN_CELL_XFS = 44, 47, 617
BRT_CELL_RK, BRT_CELL_REAL, BRT_CELL_ST, BRT_FMLA_NUM = 2, 5, 6, 9
BRT_SHORT_RK, BRT_SHORT_REAL, BRT_SHORT_ST = 13, 16, 17
NUMBER_RECORDS = {BRT_CELL_RK, BRT_CELL_REAL, BRT_FMLA_NUM, BRT_SHORT_RK, BRT_SHORT_REAL}
_NUMBER = rb"(?P<value>[-\d.eE+]+)"


def format_percent(fraction: float) -> str:
    """Return "20%" for 0.2."""
    return f"{100 * fraction:.15g}%"


def convert_percent_cells(archive: zipfile.ZipFile) -> BinaryIO | None:
    """Return a copy of an .xlsx, .xlsb or .ods file with text in its percent cells, if any."""
    names = archive.namelist()
    convert: Callable[[bytes], bytes]
    if "content.xml" in names and b'"percentage"' in archive.read("content.xml"):
        convert = _convert_ods_content
    elif "xl/styles.xml" in names and (styles := _find_xlsx_styles(archive.read("xl/styles.xml"))):
        convert = partial(_convert_xlsx_sheet, styles)
    elif "xl/styles.bin" in names and (styles := _find_xlsb_styles(archive.read("xl/styles.bin"))):
        convert = partial(_convert_xlsb_sheet, styles)
    else:
        return None
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in names:
            has_cells = name == "content.xml" or SHEET_PATH.fullmatch(name)
            copy.writestr(name, convert(archive.read(name)) if has_cells else archive.read(name))
    return stream


def find_xls_percent_cells(stream: BinaryIO, sheet_name: str) -> list[tuple[int, int]]:
    """Return the row and column indices of the numbers that are displayed as percentages."""
    import xlrd

    stream.seek(0)
    book = xlrd.open_workbook(
        file_contents=stream.read(), formatting_info=True, on_demand=True, logfile=io.StringIO()
    )
    codes = {key: entry.format_str or "" for key, entry in book.format_map.items()}
    styles = _select_styles([-1 if xf.is_style else xf.format_key for xf in book.xf_list], codes)
    return [
        (row_index, index)
        for row_index, row in enumerate(book.sheet_by_name(sheet_name) if styles else [])
        for index, cell in enumerate(row)
        if cell.ctype == xlrd.XL_CELL_NUMBER and cell.xf_index in styles
    ]


def _select_styles(format_ids: list[int], codes: Mapping[int, str]) -> set[int]:
    """Return the indices of the `format_ids` whose code has a percent sign that is no literal."""
    percent_ids = {
        format_id
        for format_id, code in {**BUILT_IN_FORMATS, **codes}.items()
        if "%" in re.sub(r'"[^"]*"|[\\_*].|\[.*?\]', "", code)
    }
    return {index for index, format_id in enumerate(format_ids) if format_id in percent_ids}


def _convert_ods_content(xml: bytes) -> bytes:
    def replace_cell(cell: re.Match[bytes]) -> bytes:
        text = format_percent(float(cell["value"])).encode()
        return b'office:value-type="string" office:string-value="%s"' % text

    kind = rb'office:value-type="percentage"'
    return re.sub(rb'(%s )?office:value="%s"(?(1)| %s)' % (kind, _NUMBER, kind), replace_cell, xml)


def _find_xlsx_styles(xml: bytes) -> set[int]:
    root = ElementTree.fromstring(xml)
    return _select_styles(
        [int(style.get("numFmtId", 0)) for style in root.iterfind("{*}cellXfs/*")],
        {int(e.attrib["numFmtId"]): e.get("formatCode", "") for e in root.iterfind("{*}numFmts/*")},
    )


def _convert_xlsx_sheet(styles: set[int], xml: bytes) -> bytes:
    def replace_cell(cell: re.Match[bytes]) -> bytes:
        prefix, attributes = cell["prefix"], cell["attributes"].replace(b't="n"', b"")
        text = format_percent(float(cell["value"])).encode()
        return b'<%sc%s t="str"><%sv>%s' % (prefix, attributes, prefix, text)

    # A cell without the attribute s has style 0, and one without t holds a number.
    style = rb'(?=[^>]*\ss="(?:%s)")' % b"|".join(b"%d" % index for index in styles)
    if 0 in styles:
        style += rb'|(?![^>]*\ss=")'
    pattern = (
        rb'<(?P<prefix>\w+:|)c\b(?:%s)(?![^>]*\st="[^n])(?P<attributes>[^>/]*)>\s*'
        rb"(?:<(?P=prefix)f[^<]*(?:</(?P=prefix)f>\s*)?)?<(?P=prefix)v>%s(?=<)" % (style, _NUMBER)
    )
    return re.sub(pattern, replace_cell, xml)


def _iter_records(content: bytes) -> Iterator[tuple[int, int, bytes, int]]:
    """Yield the type, start, body and end of each record in a part of an .xlsb file."""

    def read_integer(position: int) -> tuple[int, int]:  # 7 bits per byte, the lowest first
        value = content[position]
        if value < 128:
            return value, position + 1
        rest, end = read_integer(position + 1)
        return value & 127 | rest << 7, end

    start = 0
    while start < len(content):
        record_type, position = read_integer(start)
        size, position = read_integer(position)
        yield record_type, start, content[position : position + size], position + size
        start = position + size


def _find_xlsb_styles(content: bytes) -> set[int]:
    codes = {}
    format_ids: list[int] = []
    for record_type, _, body, _ in _iter_records(content):
        if record_type == BRT_FMT:
            codes[int.from_bytes(body[:2], "little")] = body[6:].decode("utf-16-le", "replace")
        elif record_type == BRT_BEGIN_CELL_XFS:  # the earlier BrtXF records are named styles
            format_ids.clear()
        elif record_type == BRT_XF:
            format_ids.append(int.from_bytes(body[2:4], "little"))
    return _select_styles(format_ids, codes)


def _convert_xlsb_sheet(styles: set[int], content: bytes) -> bytes:
    result, copied_end = bytearray(), 0
    for record_type, start, body, end in _iter_records(content):
        if record_type not in NUMBER_RECORDS:
            continue
        offset, text_type = (4, BRT_SHORT_ST) if record_type >= BRT_SHORT_RK else (8, BRT_CELL_ST)
        if int.from_bytes(body[offset - 4 : offset - 1], "little") not in styles:
            continue
        if record_type in (BRT_CELL_RK, BRT_SHORT_RK):
            text = format_percent(_decode_rk(*struct.unpack_from("<i", body, offset)))
        else:
            text = format_percent(*struct.unpack_from("<d", body, offset))
        body = body[:offset] + struct.pack("<I", len(text)) + text.encode("utf-16-le")
        result += content[copied_end:start] + bytes([text_type, len(body)]) + body
        copied_end = end
    return bytes(result) + content[copied_end:]


def _decode_rk(rk: int) -> float:
    """Decode 30 bits of an integer (bit 1 set) or of a double, in hundredths if bit 0 is set."""
    value = rk >> 2 if rk & 2 else struct.unpack("<d", struct.pack("<4xi", rk & ~3))[0]
    return value / 100 if rk & 1 else value
