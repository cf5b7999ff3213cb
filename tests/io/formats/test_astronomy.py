"""Catalogues are written by astropy, or as text in the layout of the format's specification."""

import io

import numpy as np
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io.cells.table import Options
from wineclass.io.formats import astronomy, text
from wineclass.io.sources import File

pytestmark = pytest.mark.slow  # importing astropy takes about a second

README = """\
Title: Two stars
================================================================================
Byte-by-byte Description of file: other.dat
--------------------------------------------------------------------------------
   Bytes Format Units   Label     Explanations
--------------------------------------------------------------------------------
   1-  3  I3    ---     Seq       Number
--------------------------------------------------------------------------------
Byte-by-byte Description of file: table[12].dat
--------------------------------------------------------------------------------
   Bytes Format Units   Label     Explanations
--------------------------------------------------------------------------------
   1-  4  A4    ---     Name      Designation
   5-  9  F5.2  mag     Vmag      ?=99.99 Magnitude
  10- 13  F4.2  mag   e_Vmag      ? Its error
--------------------------------------------------------------------------------
"""


@pytest.fixture
def catalogue():
    from astropy.table import MaskedColumn, Table

    rng = np.random.default_rng(0)
    return Table(
        {
            "source_id": 2**62 + np.arange(40),
            "u": MaskedColumn(rng.normal(19, 1, 40).round(3), mask=np.arange(40) == 3, unit="mag"),
            "u_err": rng.uniform(0.1, 0.2, 40).round(3),
            "counts": MaskedColumn(rng.integers(1000, 5000, 40), mask=np.arange(40) == 35),
            "class": ["star", "white dwarf"] * 20,
        }
    )


def read_cells(content, name="t.fits", **options):
    with File(content, name).open_table(Options(**options)) as table:
        return table.read_all().cells


def make_fits(*hdus):
    from astropy.io import fits

    fits.HDUList([fits.PrimaryHDU(np.zeros((2, 2))), *hdus]).writeto(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "format_name"),
    [
        ("fits", "fits"),
        ("fits.gz", "fits"),
        ("vot", "votable"),
        ("ecsv", "ascii.ecsv"),
        ("tbl", "ascii.ipac"),
        ("mrt", "ascii.mrt"),
        ("parquet", "parquet"),
    ],
)
@pytest.mark.parametrize("name", [None, "upload.txt"])
def test_read_table_catalogue(tmp_path, monkeypatch, catalogue, suffix, format_name, name):
    monkeypatch.setattr(astronomy, "FITS_CHUNK_BYTES", 500)
    catalogue.write(path := tmp_path / f"t.{suffix}", format=format_name)
    data = wc.read_table(path, name=name)
    assert (data.features, data.units) == (["u", "counts"], {"u": "mag"})
    assert list(map(int, data.X.index)) == catalogue["source_id"].tolist()
    assert data.y.tolist() == catalogue["class"].tolist()
    np.testing.assert_array_equal(data.X["u"], catalogue["u"].filled(np.nan))
    np.testing.assert_array_equal(data.X["counts"], (catalogue["counts"] * 1.0).filled(np.nan))
    np.testing.assert_array_equal(data.errors["u"][4:], catalogue["u_err"][4:])


@pytest.mark.parametrize("format_name", ["fits", "ascii.ecsv", "ascii.ipac", "ascii.mrt"])
def test_open_table_catalogue_in_chunks(tmp_path, monkeypatch, catalogue, format_name):
    monkeypatch.setattr(astronomy, "FITS_CHUNK_BYTES", 500)
    monkeypatch.setattr(astronomy, "HEADER_CHARACTERS", 1300)
    monkeypatch.setattr(text, "PART_CHARACTERS", 300)
    catalogue.write(path := tmp_path / "t.txt", format=format_name)
    with File(path, None).open_table(Options()) as table:
        blocks = list(table.iter_chunks(1))
    assert len(blocks) > 1
    assert [block.progress == 1 for block in blocks] == [False] * (len(blocks) - 1) + [True]
    assert [n for block in blocks for n in block.cells[0].to_pylist()] == list(
        catalogue["source_id"]
    )


@pytest.mark.parametrize("format_name", ["ascii.ecsv", "ascii.ipac", "ascii.mrt"])
def test_read_table_catalogue_with_blank_lines(catalogue, format_name):
    catalogue.write(file := io.StringIO(), format=format_name)
    lines = file.getvalue().splitlines()
    data = wc.read_table("\n".join([*lines[:-2], "   ", *lines[-2:], "", ""]).encode())
    assert data.y.tolist() == catalogue["class"].tolist()


def test_read_fits_column_types():
    from astropy.io import fits

    hdu = fits.BinTableHDU.from_columns(
        [
            fits.Column("objid", "K", bzero=2**63, array=np.uint64([2**63 + 1, 5])),
            fits.Column("scaled", "I", null=-1, array=[7, -1]),
            fits.Column("mag", "2E", array=[[1.5, 2.5], [np.nan, 4.5]]),
            fits.Column("curve", "PE()", array=[[1.5], [1.5, 2.5]]),
            fits.Column("good", "L", array=[True, False]),
            fits.Column("class", "6A", array=["STAR  ", ""]),
        ]
    )
    content = make_fits(hdu)
    end = content.index(b"END" + b" " * 77, 2880 * 2)
    cards = fits.Header({"TSCAL2": 0.5, "TZERO2": 10}).tostring(padding=False).encode()
    cells = read_cells(content[:end] + cards + content[end + len(cards) :])
    assert cells.to_pydict() == {
        "objid": [2**63 + 1, 5],
        "scaled": [13.5, None],
        "mag_1": [1.5, None],
        "mag_2": [2.5, 4.5],
        "good": [True, False],
        "class": ["STAR", None],
    }


def test_read_fits_selects_extension():
    from astropy.io import fits

    binary = fits.BinTableHDU.from_columns([fits.Column("x", "D", array=[1.5])], name="FIRST")
    columns = [
        fits.Column("name", "A4", array=["a", "b c"]),
        fits.Column("flux", "D12.4", array=[1.5e-12, -2.5]),
        fits.Column("n", "I4", array=[3, 4]),
    ]
    content = make_fits(binary, fits.TableHDU.from_columns(columns, name="TEXT"))
    assert read_cells(content).to_pydict() == {"x": [1.5]}
    expected = {"name": ["a", "b c"], "flux": [1.5e-12, -2.5], "n": [3, 4]}
    assert read_cells(content, sheet="text").to_pydict() == expected


def test_read_fits_refusals(catalogue):
    from astropy.io import fits

    with pytest.raises(InputError, match="no table extension"):
        read_cells(make_fits())
    with pytest.raises(InputError, match=r"truncated.*40 rows"):
        read_cells(make_fits(fits.table_to_hdu(catalogue))[:-2000])


def test_read_votable_refuses_external_stream(tmp_path):
    (rows := tmp_path / "rows.bin").write_bytes(bytes(8))
    content = (
        '<VOTABLE><RESOURCE><TABLE><FIELD name="x" datatype="double"/><DATA><BINARY>'
        f'<STREAM href="{rows.as_uri()}"/></BINARY></DATA></TABLE></RESOURCE></VOTABLE>'
    )
    with pytest.raises(InputError, match="rows are in another file"):
        read_cells(content.encode(), "t.vot")


def test_read_ecsv_gaia_null():
    content = (
        b"# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n"
        b"# - {name: source_id, datatype: int64}\n"
        b"# - {name: parallax, datatype: float64, unit: mas}\nsource_id,parallax\n1,null\n2,0.5\n"
    )
    assert read_cells(content, "GaiaSource.csv")["parallax"].to_pylist() == [None, 0.5]


def test_read_cds_with_readme(tmp_path):
    (tmp_path / "ReadMe").write_text(README)
    (path := tmp_path / "table2.dat").write_text("HD 111.250.05\nHD 299.99\n")
    expected = {"Name": ["HD 1", "HD 2"], "Vmag": [11.25, None], "e_Vmag": [0.05, None]}
    assert read_cells(path, None).to_pydict() == expected


def test_read_sextractor_vector_column():
    content = b"""\
#   1 NUMBER     Running object number
#   2 MAG_APER   Fixed aperture magnitude vector  [mag]
#   4 ELONGATION A_IMAGE/B_IMAGE
   1  18.5  17.5  1.25
   2  19.5  18.5  1.75
"""
    with File(content, "t.cat").open_table(Options()) as table:
        assert table.names == ["NUMBER", "MAG_APER", "MAG_APER_1", "ELONGATION"]
        assert table.units == {"MAG_APER": "mag", "MAG_APER_1": "mag"}
        assert table.read_all().cells[3].to_pylist() == [1.25, 1.75]


def test_read_fits_pairs_of_errors():
    from astropy.io import fits

    columns = [
        fits.Column("Flux100_300", "E", array=[10, 20]),
        fits.Column("Unc_Flux100_300", "2E", array=[[-1, 3], [np.nan, 4]]),
        fits.Column("Flux_Band", "2E", array=[[10, 20], [30, 40]]),
        fits.Column("Unc_Flux_Band", "4E", dim="(2,2)", array=[[[-1, 1], [-2, 4]]] * 2),
    ]
    errors = wc.read_table(make_fits(fits.BinTableHDU.from_columns(columns))).errors
    expected = {"Flux100_300": [2, 4], "Flux_Band_1": [1, 1], "Flux_Band_2": [3, 3]}
    assert errors.to_dict("list") == expected


@pytest.mark.parametrize("empty_format", ["0A", "0D"])
def test_read_fits_columns_without_name_or_width(empty_format):
    from astropy.io import fits

    columns = [fits.Column("x", "D", array=[1.5]), fits.Column("z", "D", array=[2.5])]
    content = make_fits(fits.BinTableHDU.from_columns(columns)).replace(b"TTYPE2  =", b"COMMENT  ")
    content = content.replace(b"TFIELDS =" + b"2".rjust(21), b"TFIELDS =" + b"3".rjust(21))
    end = content.index(b"END" + b" " * 77, 2880 * 2)
    cards = fits.Header({"TFORM3": empty_format}).tostring(padding=False).encode()
    cells = read_cells(content[:end] + cards + content[end + len(cards) :])
    assert cells.to_pydict() == {"x": [1.5], "column 1": [2.5]}
