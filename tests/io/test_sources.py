"""Compressed files and archives."""

import gzip
import io
import zipfile

import numpy as np
import pytest

from wineclass.core.exceptions import InputError
from wineclass.io import sources


def make_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_read_table_compressed(read, oils):
    csv = oils.to_csv(index=False).encode("cp1252")
    files = {
        "t.csv.gz": gzip.compress(csv),
        "t.csv": gzip.compress(csv),
        "t.parquet.GZ": gzip.compress(oils.to_parquet()),
        "t.zip": make_zip({"a/t.csv": csv, "__MACOSX/a/._t.csv": "x", "README.txt": "Oils"}),
    }
    for name, content in files.items():
        data = read(content, name=name)
        np.testing.assert_array_equal(data.X, oils.iloc[:, 2:])
        assert data.y.tolist() == oils["Origin"].tolist()


def test_read_table_selects_zip_member(read, oils):
    content = make_zip({"a.csv": oils.to_csv(index=False), "b.csv": oils[:9].to_csv(index=False)})
    assert len(read(content, name="t.zip", sheet="b.csv")) == 9
    with pytest.raises(InputError, match="name it with the parameter sheet"):
        read(content, name="t.zip")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip"])
def test_read_table_unpacked_size_limit(read, monkeypatch, name):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    text = b"1.5,2.5\n" * 200
    with pytest.raises(InputError, match="more than 1,000 bytes when unpacked"):
        read(make_zip({"t.csv": text}) if name == "t.zip" else gzip.compress(text), name=name)


def test_read_table_truncated_gzip(read, oils):
    with pytest.raises(InputError, match="truncated"):
        read(gzip.compress(oils.to_csv().encode())[:-20], name="t.csv.gz")


@pytest.mark.parametrize("system", ["Windows", "macOS"])
def test_read_table_zip_member_names(read, system):
    separator = "\\" if system == "Windows" else "/"
    members = {f"{name}{separator}{name}.txt": "1 5\n2 6\n3 7\n" for name in ("CoXXte", "Puglia")}
    # The replacement leaves the flag for UTF-8 unset, as macOS does.
    content = make_zip({f"Puglia{separator}": "", **members}).replace(b"XX", "\u0302".encode())
    assert read(content, name="t.zip").y.to_dict() == {"Côte": "Côte", "Puglia": "Puglia"}


@pytest.mark.parametrize(("name", "cause"), [("t.wcm", "a model file"), ("t.npz", "no workbook")])
def test_read_table_names_other_zip_formats(read, name, cause):
    with pytest.raises(InputError, match=cause):
        read(make_zip({"weights.npy": "1"}), name=name)


@pytest.mark.parametrize("name", ["t.xlsx", "t.mat", "t.1"])
def test_read_table_content_overrides_suffix(read, oils, name):
    for content in (oils.to_csv(index=False), oils.to_parquet()):
        np.testing.assert_array_equal(read(content, name=name).X, oils.iloc[:, 2:])


def test_file_name_is_placed_by_the_error_type_not_the_wording(read):
    with pytest.raises(InputError, match=r"^t\.csv is empty; save"):
        read(b"")
    for cause in "it rained.", "t.csv rained.":
        file = sources.File(b"a,b\n1,2\n", "t.csv")
        with pytest.raises(InputError) as raised, file.open_table(sources.Options()):
            raise InputError(cause)
        assert raised.value.cause == f"t.csv: {cause}"


def test_error_in_an_archived_spectrum_names_both_files(read):
    spectrum = "\n".join(f"{1000 + index},{index / 7}" for index in range(30))
    with pytest.raises(InputError, match=r"^t\.zip: in “b\.spc”, it is "):
        read(make_zip({"a.txt": spectrum, "b.spc": b"\0" * 600}), name="t.zip")
