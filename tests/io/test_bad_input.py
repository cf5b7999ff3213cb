"""A file that cannot be read raises an InputError with its name and the cause."""

import gzip
import io
import lzma
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io import sources
from wineclass.io.cells import size_limits, table
from wineclass.io.formats import workbooks
from wineclass.io.writing import open_table_writer

GOOD = "x,y,z,class\n" + "1.5,2.5,3.5,a\n2.5,3.5,4.5,b\n" * 2
NOISE = np.random.default_rng(0).bytes(5000)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        ("x,y,class\n", {}, "no rows of numbers"),
        ("Dear colleague,\nhere is the table.\n", {}, "no rows of numbers"),
        (NOISE, {}, "binary file in an unknown format"),
        (b"\0\1\2\3" * 100, {}, "binary file in an unknown format"),
        (GOOD.encode("utf-16-le"), {"encoding": "utf-8"}, "not text"),
        (b"%PDF-1.7\n" + NOISE, {"name": "t.xlsx"}, "t.xlsx is a PDF document"),
        (b"PEPE2D constant interval DataSet file" + NOISE, {"name": "t.sp"}, "PerkinElmer"),
        (b"\x89HDF\r\n" + NOISE, {"name": "t.h5"}, "t.h5 is an HDF5"),
        (lzma.compress(GOOD.encode()), {"name": "t.xz"}, "unpack it first"),
        ("<html><table><tr><td>1.5</td></tr></table></html>", {"name": "t.xls"}, "t.xls is HTML"),
        ('<?xml version="1.0"?><mzML/>', {"name": "t.xml"}, "XML other than VOTable"),
        ('[{"x": 1.5}]', {"name": "t.json"}, "t.json is JSON"),
        (NOISE, {"name": "t.xlsx"}, "damaged"),
        (NOISE, {"name": "t.parquet"}, "damaged"),
        *((GOOD, {"name": f"t.{s}"}, "damaged") for s in ("arff", "zip")),
        pytest.param(GOOD, {"name": "t.vot"}, "damaged", marks=pytest.mark.slow),
        pytest.param(GOOD, {"name": "t.ecsv"}, "damaged", marks=pytest.mark.slow),
        (GOOD + "1.5,2.", {}, "row 6 has 2 cells where the others have 4; .* truncated"),
        (GOOD + '1.5,2.5,3.5,"b', {}, "quote in row 6 is never closed"),
        (GOOD + '1.5,2.5,3.5,"b\n1,2,3,a\n', {}, "quote in row 6 is never closed"),
        (GOOD + "1,5,2.5,3.5,a\n1,2,3,a\n", {}, "row 6 has 5 cells"),
        (GOOD.replace("class", "class,more"), {}, "row 1 names 5 columns, but row 2 has 4"),
        (GOOD.replace("y", "x"), {}, "2 columns are named “x”"),
        (GOOD, {"label": "kind"}, "no column “kind”; choose from “x”, “y”"),
        (GOOD, {"roles": {"x": "colour"}}, "“colour” is not a role"),
        (GOOD, {"roles": {"x": "id", "y": "id"}}, "only one of “x”, “y” can be the id"),
        (GOOD, {"roles": {"class": "weight"}}, "“class” holds no numbers"),
        (GOOD, {"roles": {"x": "error"}}, "“x” belong to no feature"),
        (GOOD, {"roles": dict.fromkeys("xyz", "ignored")}, "no column of measurements"),
        (GOOD, {"encoding": "klingon"}, "“klingon” is not an encoding"),
        (GOOD + "1,2,3,é\n", {"encoding": "ascii"}, "not text in ascii"),
        ("x,x_err\n1.5,0.1\n2.5,-0.2\n", {}, "row 3 of “x_err” is -0.2"),
        ("x,member_weight\n1.5,1\n2.5,-2\n", {}, "row 3 of “member_weight” is -2"),
        ("x,class\n" + "".join(f"1.5,c{n}\n" for n in range(201)), {}, "more than 200 different"),
        ("1," * 25_001, {}, "more than 25,000 columns"),
        ("1" * 2_000_001, {}, "characters in a line"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_read_table_error_names_file_and_cause(read, content, options, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(content, **options)
    assert re.fullmatch(r"t\.\w+:? (?!it )[^\n]+\.", str(caught.value))


def test_read_table_path_without_table(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=re.escape(path.name)):
            wc.read_table(path)


@pytest.mark.parametrize("path", ["absent.csv", "data/absent.csv"])
def test_read_table_missing_file_names_the_directory(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as caught:
        wc.read_table(path)
    directory = (tmp_path / path).parent
    assert str(caught.value) == f"absent.csv: No such file or directory (searched in {directory})."


def test_read_table_missing_sheet(read, workbook):
    with pytest.raises(InputError, match="no sheet “B”; choose from “A”"):
        read(workbook(A=[[1]]), name="t.xlsx", sheet="B")


@pytest.mark.parametrize(
    ("module", "limit"),
    [(sources, "MAX_UPLOAD_BYTES"), (workbooks, "MAX_UNPACKED_BYTES"), (table, "MAX_CELLS")],
)
def test_read_table_size_limits(read, workbook, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(InputError, match="more than 10 "):
        read(workbook(A=[[1.5, 2.5]] * 10), name="t.xlsx")


def test_read_table_distant_cell(read, workbook):
    content = workbook(lambda book: book["A"].cell(1_000_000, 16_000, 1), A=[[1.5, 2.5]])
    with pytest.raises(InputError, match=f"{size_limits.MAX_SHEET_CELLS:,} cells in a sheet"):
        read(content, name="t.xlsx")


def make_files(oils, workbook):
    csv = oils.to_csv(index=False).encode()
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("t.csv", csv)
    return {
        "csv": csv,
        "csv.gz": gzip.compress(csv, mtime=0),
        "zip": archive.getvalue(),
        "xlsx": workbook(A=oils.to_numpy().tolist()),
        "arff": b"@relation r\n@attribute x real\n@attribute c {a,b}\n@data\n1,a\n{0 2, 1 b}\n",
        "jdx": b"##TITLE=a\n##FIRSTX=1\n##LASTX=5\n##NPOINTS=5\n##XYDATA=(X++(Y..Y))\n1AJT\n3Cj1K",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "suffix",
    "csv csv.gz zip xlsx arff jdx parquet fits vot ecsv".split(),  # noqa: SIM905
)
def test_read_table_corrupted_bytes(tmp_path, read, oils, workbook, suffix):
    """Any exception other than InputError fails this test."""
    if not (content := make_files(oils, workbook).get(suffix)):
        with open_table_writer(path := tmp_path / f"t.{suffix}") as writer:
            writer.write(oils)
        content = path.read_bytes()
    assert len(read(content, name=f"t.{suffix}"))
    rng = np.random.default_rng(0)
    for index in rng.integers(len(content), size=40):
        for damaged in (content[:index], content[:index] + rng.bytes(2) + content[index + 2 :]):
            with suppress(InputError):
                read(damaged, name=f"t.{suffix}")
