"""Directories and archives of files that hold one spectrum each."""

import shutil

import numpy as np
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError

AXIS = np.arange(1000.0, 1040, 2)
VALUES = np.random.default_rng(0).random((6, 20)).round(4)
JCAMP = """##TITLE=Oil $$ a comment
##JCAMP-DX=4.24
##XUNITS=1/CM
##YUNITS={units}
##YFACTOR=0.5
##FIRSTX=10
##LASTX=1
##NPOINTS=10
##XYDATA=(X++(Y..Y))
{lines}
##END=
"""
ORDINATES = [10, 12, 14, 16, 16, 16, -3, 0, 55, 41]


def write_spectrum(path, x, y, template="{} {}\n", header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + "".join(map(template.format, x, y, strict=True)), encoding="cp1252")


@pytest.fixture
def directory(tmp_path):
    root = tmp_path / "oils"
    templates = ["{} {}\n", "{},{}\r\n", "{}\t{:e}\n", '"{}", "{}"\n', "  {}   {}\n\n", "{};{};\n"]
    for index, template in enumerate(templates):
        path = root / ("olive" if index < 3 else "rape") / f"{'abcdef'[index]}.txt"
        write_spectrum(path, AXIS, VALUES[index], template, "Gain: 4\nµm,Absorbance\n")
    path.write_bytes(path.read_bytes().replace(b".", b","))
    (root / "README.txt").write_text("Six oils")
    (root / "olive" / "._a.txt").write_bytes(b"\0\5")
    return root


@pytest.mark.parametrize("is_zipped", [False, True])
def test_read_spectra_classes_from_subdirectories(directory, is_zipped):
    source = (
        shutil.make_archive(directory, "zip", directory.parent, "oils") if is_zipped else directory
    )
    data = wc.read_table(source)
    assert data.y.to_dict() == dict(zip("abcdef", ["olive"] * 3 + ["rape"] * 3, strict=True))
    assert data.features == [str(x) for x in range(1000, 1040, 2)]
    np.testing.assert_array_equal(data.X, VALUES)


def test_read_spectra_checksum_covers_contents(directory):
    before = wc.read_table(directory).reading.sha256
    write_spectrum(directory / "olive" / "a.txt", AXIS, VALUES[1])
    assert wc.read_table(directory).reading.sha256 != before


def test_read_spectra_equal_file_names_are_distinct_ids(directory):
    (directory / "rape" / "d.txt").rename(directory / "rape" / "a.txt")
    assert wc.read_table(directory).X.index[[0, 3]].tolist() == ["olive/a.txt", "rape/a.txt"]


def test_read_samples_interpolates_to_training_axis(directory, tmp_path):
    x = np.arange(1043.0, 995, -3)
    write_spectrum(tmp_path / "new" / "q.csv", x, x / 1000)
    samples = wc.read_samples(tmp_path / "new", wc.read_table(directory))
    np.testing.assert_allclose(samples.X.loc["q"], AXIS / 1000)
    assert "Interpolated" in str(samples.reading)


def test_read_samples_single_two_column_file(directory):
    samples = wc.read_samples(directory / "olive" / "b.txt", wc.read_table(directory))
    np.testing.assert_array_equal(samples.X, VALUES[[1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1000 1\n1002 2\n1004 3\n", "“rape/z.txt” covers 1000 to 1004"),
        ("1000 1\n1002 oops\n1004 3\n1006 3\n", "“rape/z.txt”, a line between its points"),
        ("a,b,c\n1,2,3\n", "“rape/z.txt”, no spectrum"),
    ],
)
def test_read_spectra_names_invalid_file(directory, text, cause):
    (directory / "rape" / "z.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        wc.read_table(directory)


@pytest.mark.parametrize(
    "lines",
    [
        "10 10 12 1.4E+01 16 16\n5 16 -3 0 55 41",
        "10+10+12+14+16+16\n5+16-3+0+55+41",
        "10A0A2A4A6U\n4c@E5D1",
        "10A0KU%T\n5A6j9LN5j4\n1D1",
    ],
    ids=["AFFN", "PAC", "SQZ", "DIFDUP"],
)
def test_read_jcamp_compressed_forms(read, lines):
    data = read(JCAMP.format(units="ABSORBANCE", lines=lines), name="t.jdx")
    assert data.features == [str(x) for x in range(10, 0, -1)]
    assert (2 * data.X.iloc[0]).tolist() == ORDINATES


@pytest.mark.parametrize(
    ("lines", "cause"),
    [("10A0KU%T\n5A7j9LN5j4", "check value 17"), ("10A0KU", "4 values"), ("10As9999999", "values")],
)
def test_read_jcamp_damaged_data(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(JCAMP.format(units="ABSORBANCE", lines=lines), name="t.jdx")


def test_read_spectra_refuses_mixed_units(tmp_path):
    for units in ("ABSORBANCE", "TRANSMITTANCE"):
        (tmp_path / f"{units}.dx").write_text(JCAMP.format(units=units, lines="10AS0"))
    with pytest.raises(InputError, match=r"“transmittance”.*“absorbance”"):
        wc.read_table(tmp_path)


def test_read_jcamp_linked_blocks(read):
    block = JCAMP.format(units="ABSORBANCE", lines="10AS0")
    text = (
        f"##TITLE=all\n##DATA TYPE=LINK\n{block}{block.replace('Oil', 'Fat').replace('10A', '10B')}"
    )
    assert read(text, name="t.jdx").X["10"].to_dict() == {"t Oil": 0.5, "t Fat": 1}


@pytest.mark.parametrize(
    ("record", "cause"), [("PEAK TABLE", "peak table"), ("NTUPLES", "NTUPLES")]
)
def test_read_jcamp_names_unsupported_record(read, record, cause):
    with pytest.raises(InputError, match=f"JCAMP-DX with (a )?{cause}"):
        read(f"##TITLE=a\n##JCAMP-DX=5\n##{record}=(XY..XY)\n27,5\n##END=", name="t.jdx")


def test_read_jcamp_averages_repeated_points(read):
    text = "##TITLE=a\n##NPOINTS=4\n##XYPOINTS=(XY..XY)\n9,1\n8,2\n8,3\n7,4\n##END="
    assert read(text, name="t.jdx").X.iloc[0].to_dict() == {"9": 1, "8": 2.5, "7": 4}


@pytest.mark.slow
def test_read_samples_compares_units_of_spectra(read):
    text = JCAMP.format(units="ABSORBANCE", lines="10AS0")
    training = read(text, name="t.jdx")
    assert len(wc.read_samples(text.replace("1/CM", "cm-1").encode(), training)) == 1
    with pytest.raises(InputError, match="its axis is in “NANOMETERS”, but in “1/CM”"):
        wc.read_samples(text.replace("1/CM", "NANOMETERS").encode(), training)
    with pytest.raises(InputError, match="“transmittance”, but in “absorbance”"):
        wc.read_samples(
            ("cm-1,%T\n" + "".join(f"{x},5\n" for x in range(1, 11))).encode(), training
        )


def test_read_samples_single_spectrum_with_more_digits(directory, tmp_path):
    write_spectrum(path := tmp_path / "q.dpt", AXIS + 4e-5, VALUES[0])
    np.testing.assert_array_equal(wc.read_samples(path, wc.read_table(directory)).X, VALUES[:1])
