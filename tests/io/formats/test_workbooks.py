"""Workbooks are written by independent libraries or, for .xlsb, record by record."""

import io
import re
import struct
import zipfile

import numpy as np
import pytest

from wineclass.core.exceptions import InputError
from wineclass.io.cells.table import Options
from wineclass.io.sources import File


def get_rows(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


def assert_reads_as(data, oils):
    assert data.features == list(oils.columns[2:])
    np.testing.assert_array_equal(data.X, oils.iloc[:, 2:])
    assert data.y.to_dict() == dict(zip(oils["Sample ID"], oils["Origin"], strict=True))


def read_cells(content, name):
    with File(content, name).open_table(Options()) as table:
        return [column.to_pylist() for column in table.read_all().cells]


def make_xls(rows, row_formats=None):
    import xlwt

    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            style = xlwt.easyxf(num_format_str=(row_formats or {}).get(row))
            sheet.write(row, column, cell, style)
    book.save(file := io.BytesIO())
    return file.getvalue()


def make_ods(rows, float_type="float", repeat_count=1):
    from odf import opendocument, table, text

    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Data")
    for cells in rows:
        sheet.addElement(row := table.TableRow(numberrowsrepeated=repeat_count))
        for value in cells:
            if isinstance(value, str):
                row.addElement(cell := table.TableCell(valuetype="string"))
            else:
                row.addElement(cell := table.TableCell(valuetype=float_type, value=value))
            cell.addElement(text.P(text=str(value)))
    book.spreadsheet.addElement(sheet)
    book.write(file := io.BytesIO())
    return file.getvalue()


def encode_record(kind, body=b""):
    def encode_integer(value):
        return bytes([value] if value < 128 else [value & 127 | 128, value >> 7])

    return encode_integer(kind) + encode_integer(len(body)) + body


def encode_text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def make_xlsb_styles(format_ids, codes):
    """Write cell styles with these formats, after a named style with a percent format."""
    records = [(615, struct.pack("<I", len(codes)))]
    records += [(44, struct.pack("<H", key) + encode_text(code)) for key, code in codes.items()]
    records += [(616,), (626, struct.pack("<I", 1)), (47, struct.pack("<2H12x", 65535, 9)), (627,)]
    records += [(617, struct.pack("<I", len(format_ids)))]
    records += [(47, struct.pack("<2H12x", 0, key)) for key in format_ids]
    return b"".join(encode_record(*record) for record in [*records, (618,)])


def make_xlsb(rows, last_row=None, styles=None):
    """Write the records of [MS-XLSB] that a reader needs. A cell of bytes is a whole record."""
    dimensions = struct.pack("<4I", 0, last_row or len(rows) - 1, 0, len(rows[0]) - 1)
    sheet = encode_record(129) + encode_record(148, dimensions) + encode_record(145)
    for row, cells in enumerate(rows):
        sheet += encode_record(0, struct.pack("<I", row) + bytes(13))
        for column, cell in enumerate(cells):
            position = struct.pack("<2I", column, 0)
            if isinstance(cell, bytes):
                sheet += cell
            elif isinstance(cell, str):
                sheet += encode_record(6, position + encode_text(cell))
            else:
                sheet += encode_record(5, position + struct.pack("<d", cell))
    entry = struct.pack("<2I", 0, 1) + encode_text("rId1") + encode_text("Data")
    book = [(131,), (143,), (156, entry), (144,), (157, bytes(26)), (132,)]
    prefix = "http://schemas.openxmlformats.org"
    relationship = (
        f'<Relationships xmlns="{prefix}/package/2006/relationships"><Relationship Id="rId1"'
        f' Type="{prefix}/officeDocument/2006/relationships/%s" Target="%s"/></Relationships>'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        if styles:
            archive.writestr("xl/styles.bin", styles)
        archive.writestr("_rels/.rels", relationship % ("officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/workbook.bin", b"".join(encode_record(*record) for record in book))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", relationship % ("worksheet", "worksheets/sheet1.bin")
        )
        archive.writestr(
            "xl/worksheets/sheet1.bin", sheet + encode_record(146) + encode_record(130)
        )
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "make_file"), [("xls", make_xls), ("ods", make_ods), ("xlsb", make_xlsb)]
)
def test_read_workbook_formats(read, oils, suffix, make_file):
    assert_reads_as(read(make_file(get_rows(oils)), name=f"t.{suffix}"), oils)


@pytest.mark.slow
def test_read_workbook_selects_sheet(read, oils, workbook):
    rows = [["Oils"], [], *([None, *row] for row in get_rows(oils))]
    content = workbook(Notes=[["Measured in", 2020]], Oils=rows, Few=rows[:6])
    assert_reads_as(read(content, name="t.XLSX"), oils)
    assert_reads_as(read(content, "origin", name="t.xlsx", sheet="few"), oils[:3])
    assert_reads_as(read(content, "origin", name="t.xlsx", sheet=2), oils[:3])


@pytest.mark.slow
def test_read_workbook_samples_in_columns(read, oils, workbook):
    columns = [list(column) for column in zip(*get_rows(oils), strict=True)]
    assert_reads_as(read(workbook(Oils=[["Oils"], [], *columns]), name="t.xlsx"), oils)


def test_read_workbook_merged_label(read, workbook):
    rows = [["Class", "x"], ["a", 1.5], [None, 2.5], ["b", 3.5]]
    content = workbook(lambda book: book["Data"].merge_cells("A2:A3"), Data=rows)
    assert read(content, name="t.xlsx").y.tolist() == ["a", "a", "b"]


def test_read_workbook_percent_format(workbook):
    def set_formats(book):
        for row, code in enumerate(["0%", "0.000%", '0.0"%"', r"0\%"], 2):
            book["Data"].cell(row, 2).number_format = code

    content = workbook(set_formats, Data=[["x", "x_err"], *[[1.5, 0.07]] * 5])
    assert read_cells(content, "t.xlsx") == [["1.5"] * 5, ["7%", "7%", "0.07", "0.07", "0.07"]]
    assert read_cells(make_ods([["x"], [0.07], [0.125]], "percentage"), "t.ods") == [
        ["7%", "12.5%"]
    ]


def test_read_workbook_xls_percent_format():
    content = make_xls([["x_err"], *[[0.07]] * 4], {0: "0%", 1: "0%", 2: "0.000%", 3: '0.0"%"'})
    assert read_cells(content, "t.xls") == [["7%", "7%", "0.07", "0.07"]]


@pytest.mark.parametrize(
    ("kind", "value", "number", "percentage"),
    [
        (5, struct.pack("<d", 0.125), "0.125", "12.5%"),
        (9, struct.pack("<d", 0.07) + bytes(200), "0.07", "7%"),
        (2, struct.pack("<i", 3 << 2 | 2), "3", "300%"),
        (2, struct.pack("<i", -7 << 2 | 3), "-0.07", "-7%"),
        (2, struct.pack("<d", 0.25)[4:], "0.25", "25%"),
        (2, struct.pack("<I", 0x40290001), "0.125", "12.5%"),
        (16, struct.pack("<d", 0.07), "0.07", "7%"),
        (13, struct.pack("<i", 7 << 2 | 3), "0.07", "7%"),
    ],
    ids=["real", "formula", "integer", "integer/100", "float", "float/100", "short", "short RK"],
)
def test_read_workbook_xlsb_percent_format(kind, value, number, percentage):
    styles = make_xlsb_styles([0, 9, 10, 164, 165], {164: "0.000%", 165: '0.0"%"'})
    column = struct.pack("<I", 1) if kind < 12 else b""
    cells = [encode_record(kind, column + struct.pack("<I", style) + value) for style in range(5)]
    rows = [["x", "x_err", "y"], *([1.5, cell, 2.5] for cell in cells)]
    expected = [["1.5"] * 5, [number, *[percentage] * 3, number], ["2.5"] * 5]
    assert read_cells(make_xlsb(rows, styles=styles), "t.xlsb") == expected


def test_read_workbook_xlsb_relative_error(read):
    rows = [["x", "x_err"], [50.0, encode_record(5, struct.pack("<2Id", 1, 1, 0.04))]]
    data = read(make_xlsb(rows, styles=make_xlsb_styles([0, 9], {})), name="t.xlsb")
    assert data.errors["x"].tolist() == [2]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c s="1" r="B2"><v>0.07</v></c>', "7%"),
        ('<c r="B2" s="1" cm="1"><f t="array" ref="B2">A2/2</f><v>0.07</v></c>', "7%"),
        ('<c t="n" r="B2" s="1">\n  <f t="shared" si="0"/>\n  <v>7E-2</v>\n</c>', "7%"),
        ('<x:c xmlns:x="x" r="B2" s="1"><x:v>0.07</x:v></x:c>', "7%"),
        ('<c r="B2" s="1" t="str"><v>0.07</v></c>', "0.07"),
    ],
)
def test_read_workbook_xlsx_percent_cell_markup(workbook, cell, expected):
    def set_format(book):
        book["Data"]["B2"].number_format = "0%"

    original = zipfile.ZipFile(io.BytesIO(workbook(set_format, Data=[["x", "x_err"], [1.5, 0.5]])))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name in original.namelist():
            copy.writestr(name, re.sub(b'<c r="B2".*?</c>', cell.encode(), original.read(name)))
    assert read_cells(file.getvalue(), "t.xlsx") == [["1.5"], [expected]]


def test_read_workbook_cell_limit(read):
    with pytest.raises(InputError, match="cells in a sheet"):
        read(make_ods([[1.5] * 80], repeat_count=1_000_000), name="t.ods")
    with pytest.raises(InputError, match="cells in a sheet"):
        read(make_xlsb([[1.5] * 30] * 2, last_row=1_000_000), name="t.xlsb")


def test_read_table_text_named_xls(read, oils):
    assert_reads_as(read(oils.to_csv(index=False, sep="\t"), name="export.xls"), oils)
