"""Each output format is read back with an independent library."""

import csv
import io
import os

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from wineclass.core.exceptions import InputError
from wineclass.io.writing import encoders, open_table_writer, to_csv, write_atomically

IDS = [2**62 + 1, 2**62 + 3, 2**62 + 5, 2**62 + 7]
TEXTS = ["007", "=1+1", '#a, "b"\tc', "<r>Côte d'Azur, longer than the first chunk</r>"]


@pytest.fixture
def results():
    columns = {
        "predicted": TEXTS,
        "ra": [0.1, np.nan, 1e-300, 359.123456789012],
        "mag": np.float32([1.5, 2.5, 3.5, 4.5]),
        "count": pd.array([1, 2, None, -4], "Int16"),
        "selected": [True, False, True, False],
        "objid": np.uint64([2**63 + 1, 1, 2, 3]),
        "p_a b": pd.Categorical([1, 2, 1, 2]),
    }
    return pd.DataFrame(columns, pd.Index(IDS, name="source_id"))


def write_in_chunks(path, frame):
    with open_table_writer(path) as writer:
        writer.write(frame[:2], units={"ra": "deg", "mag": "mag"})
        writer.write(frame[2:2])
        writer.write(frame[2:])
    return path


def parse_csv(content, delimiter=","):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter=delimiter))


def test_to_csv_escapes_formulas():
    frame = pd.DataFrame(
        {"=a": ["=1+1", "@x", "-1+2", "-1", "+"], "n": [-1.5, np.nan, 1e-300, 0.1 + 0.2, 2]},
        pd.Index(["007", "+x", 'a,"b"', "<b>", None], name="id"),
    )
    assert parse_csv(to_csv(frame)) == [
        ["id", "'=a", "n"],
        ["007", "'=1+1", "-1.5"],
        ["'+x", "'@x", ""],
        ['a,"b"', "'-1+2", "1e-300"],
        ["<b>", "-1", "0.30000000000000004"],
        ["", "+", "2"],
    ]


def test_to_csv_omits_unnamed_index():
    assert parse_csv(to_csv(pd.DataFrame({1: [2]}))) == [["1"], ["2"]]


def test_to_csv_byte_order_mark():
    assert to_csv(pd.DataFrame({"a": ["é"]})).startswith(b"\xef\xbb\xbf")
    assert to_csv(pd.DataFrame({"a": ["é"]}), header=False) == '"é"\n'.encode()


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("TSV", "\t")])
def test_open_table_writer_delimited(tmp_path, results, suffix, delimiter):
    content = write_in_chunks(tmp_path / f"out.{suffix}", results).read_bytes()
    header, *rows = parse_csv(content, delimiter)
    assert header == ["source_id", *results.columns]
    assert [int(row[0]) for row in rows] == IDS
    assert [row[1] for row in rows] == ["007", "'=1+1", *TEXTS[2:]]


def test_open_table_writer_parquet(tmp_path, results):
    table = pyarrow.parquet.read_table(write_in_chunks(tmp_path / "out.parquet", results))
    assert (table["source_id"].to_pylist(), table["predicted"].to_pylist()) == (IDS, TEXTS)
    assert table["count"].to_pylist() == [1, 2, None, -4]
    assert (table["count"].type, table["mag"].type) == ("int16", "float32")
    assert table.field("ra").metadata == {b"unit": b"deg"}


def test_open_table_writer_xlsx(tmp_path, results):
    import openpyxl

    book = openpyxl.load_workbook(write_in_chunks(tmp_path / "out.xlsx", results))
    columns = {name: list(values) for name, *values in zip(*book["Results"].values, strict=True)}
    assert columns["source_id"] == list(map(str, IDS))
    assert columns["predicted"] == TEXTS
    assert book["Results"]["B3"].data_type == "s"
    assert columns["ra"] == [0.1, None, 1e-300, 359.123456789012]
    assert (columns["count"], columns["selected"]) == ([1, 2, None, -4], [True, False] * 2)
    assert list(book["Units"].values)[1:] == [("ra", "deg"), ("mag", "mag")]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["fits", "vot", "ecsv"])
def test_open_table_writer_astronomy_formats(tmp_path, results, suffix):
    from astropy.table import Table

    options = {"use_names_over_ids": True} if suffix == "vot" else {}
    table = Table.read(write_in_chunks(tmp_path / f"out.{suffix}", results), **options)
    assert table.colnames == ["source_id", *results.columns]
    assert (table["source_id"].tolist(), list(table["predicted"])) == (IDS, TEXTS)
    assert table["ra"].tolist() == [0.1, None, 1e-300, 359.123456789012]
    assert table["count"].tolist() == [1, 2, None, -4]
    assert table["selected"].tolist() == [True, False] * 2
    assert list(map(int, table["objid"])) == results["objid"].tolist()
    assert (table["count"].dtype.name, table["mag"].dtype.name) == ("int16", "float32")
    assert (table["ra"].unit, table["mag"].unit) == ("deg", "mag")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["fits", "vot", "ecsv"])
@pytest.mark.filterwarnings("ignore:.*did not parse as fits unit")
def test_open_table_writer_unusual_names_and_units(tmp_path, suffix):
    from astropy.table import Table

    frame = pd.DataFrame({"p_Côte": [0.5], "Fe": [np.inf], "day": pd.to_datetime(["2024-03-01"])})
    with open_table_writer(path := tmp_path / f"out.{suffix}") as writer:
        writer.write(frame, {"Fe": "µg/L dry", "p_Côte": "%"})
    table = Table.read(path)
    assert list(table[0])[:2] == [0.5, np.inf]
    assert table["day"][0].startswith("2024-03-01")


@pytest.mark.parametrize("name", ["out.json", "out", "out.csv.gz"])
def test_open_table_writer_refuses_unknown_suffix_on_entry(tmp_path, name):
    with pytest.raises(InputError, match=r"use one of \.csv"), open_table_writer(tmp_path / name):
        pytest.fail("The block must not run.")
    assert not list(tmp_path.iterdir())


def test_open_table_writer_xlsx_row_limit(tmp_path, results, monkeypatch):
    monkeypatch.setattr(encoders, "MAX_XLSX_ROWS", 3)
    with pytest.raises(InputError, match="at most 3 rows"):
        write_in_chunks(tmp_path / "out.xlsx", results)
    assert not list(tmp_path.iterdir())


def test_open_table_writer_duplicate_names(tmp_path):
    with pytest.raises(InputError, match="Two output columns are named “a”"):
        write_in_chunks(tmp_path / "out.parquet", pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_open_table_writer_pipe_gets_csv(results):
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb") as source:
        with open(write_descriptor, "wb"):
            write_in_chunks(f"/dev/fd/{write_descriptor}", results)
        assert parse_csv(source.read()) == parse_csv(to_csv(results))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "fits", "vot", "ecsv"])
def test_open_table_writer_full_disk(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    frame = pd.DataFrame({"ra": np.random.default_rng(0).random(5000)})
    (path := tmp_path / f"out.{suffix}").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        with pytest.raises(InputError, match=f"out.{suffix} could not be written"):
            write_in_chunks(path, frame)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def write_bytes(path, inputs=(), failure=None):
    with write_atomically(path, inputs) as file:
        file.write(b"new")
        if failure:
            raise failure


def test_write_atomically_replaces_only_on_success(tmp_path):
    (path := tmp_path / "out.csv").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_bytes(path, failure=KeyboardInterrupt)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
    write_bytes(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new", [path])


def test_write_atomically_refuses_linked_input(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(b"old")
    (link := tmp_path / "link.csv").hardlink_to(path)
    with pytest.raises(InputError, match="one of the inputs"):
        write_bytes(link, [None, path])


def test_write_atomically_invalid_paths(tmp_path):
    with pytest.raises(InputError, match="is a directory"):
        write_bytes(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        write_bytes(tmp_path / "absent" / "out.csv")


def test_write_atomically_refuses_file_in_input_directory(tmp_path):
    (path := tmp_path / "olive" / "a.csv").parent.mkdir()
    path.write_bytes(b"old")
    with pytest.raises(InputError, match="one of the inputs"):
        write_bytes(path, [tmp_path])
    assert path.read_bytes() == b"old"


def test_write_atomically_keeps_output_if_target_is_locked(tmp_path, monkeypatch):
    def refuse_replacement(source, target):
        raise PermissionError(13, "Access is denied")

    for name in ("out.xlsx", "out (2).xlsx"):
        (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(os, "replace", refuse_replacement)
    with pytest.raises(InputError, match=r"open in another program.*out \(3\)\.xlsx"):
        write_bytes(tmp_path / "out.xlsx")
    contents = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert contents == {"out.xlsx": b"old", "out (2).xlsx": b"old", "out (3).xlsx": b"new"}


@pytest.mark.slow
def test_open_table_writer_fits_with_long_names(tmp_path):
    from astropy.io import fits

    names = ["p_Краснодарский край", "p_Краснодарский чай", "'" * 40]
    with open_table_writer(path := tmp_path / "out.fits") as writer:
        writer.write(pd.DataFrame([[1.5, 2.5, 3.5]], columns=names), {names[0]: "мг/л" * 9})
    with fits.open(path) as hdus:
        hdus.verify("exception")
        assert hdus[1].data.tolist() == [[1.5, 2.5, 3.5]]
        assert hdus[1].header["TCOMM2"].encode().decode("unicode_escape") == names[1]
