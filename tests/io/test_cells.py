"""The interpretation of single cells: numbers, labels, missing values and non-detects."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError

nan = np.nan


@pytest.fixture
def read_column(read):
    """Read these cells as the column x."""

    def read_column(*cells, **options):
        rows = [f"{cell}\t{'ab'[index % 2]}\n" for index, cell in enumerate(cells)]
        return read("x\tclass\n" + "".join(rows), **options)

    return read_column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([".28", "+3", "1E-3", "5.", " 7 "], [0.28, 3, 0.001, 5, 7]),
        (["1.5", "−2.5", "１２", "1.5D+02", "2×10^-3", "4%"], [1.5, -2.5, 12, 150, 0.002, 4]),
        (["1.5", "2.5", "12,5", "0,125"], [1.5, 2.5, 12.5, 0.125]),
        (["1.5", "1,234", "1,234.5", "1,234,567", "1'234.5"], [1.5, 1234, 1234.5, 1234567, 1234.5]),
        (["1,5", "1,234", "1.234", "1.234,5", "1\xa0234,5"], [1.5, 1.234, 1234, 1234.5, 1234.5]),
        (["1,5", "2,5", "3.25", "1,5e-3", "n.d."], [1.5, 2.5, 3.25, 0.0015, nan]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1", "", "NA", "?", "n.d.", "#DIV/0!", "-", "-inf"], [1, *[nan] * 7]),
        (["12", "25", "-99", "-999.0", "-9999", "99"], [12, 25, nan, nan, nan, nan]),
        (["(3.87)", "3.87-", "(1,234.5)", "(12)", "2.5"], [-3.87, -3.87, -1234.5, -12, 2.5]),
        (["(3,87)", "3,87-", "2,5", "2×10⁻³"], [-3.87, -3.87, 2.5, 0.002]),
        (["278", "1680", "999", "-99"], [278, 1680, 999, nan]),
        (["-120", "40", "-99"], [-120, 40, -99]),
        (["95.2", "96.1", "99.9", "99"], [95.2, 96.1, 99.9, 99]),
    ],
)
def test_read_table_values(read_column, cells, values):
    np.testing.assert_array_equal(read_column(*cells).X["x"], values)


def test_read_table_ambiguous_comma(read_column):
    with pytest.raises(InputError, match=r"“1,234” in “x” could have decimals or thousands"):
        read_column("1,234", "2,345")
    assert read_column("1,234", "2,345", decimal=",").X["x"].tolist() == [1.234, 2.345]
    assert read_column("1,234", "2,345", decimal=".").X["x"].tolist() == [1234, 2345]


def test_read_table_inline_errors(read_column):
    data = read_column("12.3 ± 0.2", "5+/-1", "-50 ± 2%", "4.5")
    assert data.X["x"].tolist() == [12.3, 5, -50, 4.5]
    np.testing.assert_array_equal(data.errors["x"], [0.2, 1, 1, nan])
    assert read_column("12,3 ± 0,2", "1,5±0,125").errors["x"].tolist() == [0.2, 0.125]


def test_read_table_inline_limits(read_column):
    data = read_column("<0.05", "0.2", "> 8", "≤ 0.1")
    assert data.X["x"].tolist() == [0.05, 0.2, 8, 0.1]
    assert data.limits["x"].tolist() == [-1, 0, 1, -1]
    assert "uses half the limit" in data.reading.notes[0]
    assert "2 cells of “x” (rows 2, 5)" in data.reading.notes[0]


def test_read_table_clean_cells(read_column):
    data = read_column("1.5", "2.5")
    assert (data.errors, data.limits, data.weights, data.reading.notes) == (None, None, None, [])


@pytest.mark.parametrize("index", [0, 1, 3])
def test_read_table_reports_text_with_its_row(read_column, index):
    cells = ["1.5", "2.5", "3.5", "4.5"]
    cells[index] = "spilled"
    data = read_column(*cells)
    assert data.X["x"].isna().tolist() == [row == index for row in range(4)]
    assert data.reading.notes == [
        f"“spilled” is not a number, and is treated as missing: 1 cell of “x” (row {index + 2})."
    ]


def test_read_table_limits_note_count(read_column):
    data = read_column(*(cell for n in range(200) for cell in ("1.5", "2.5", f"word{n}")))
    assert data.reading.missing_value_count == 200
    assert len(data.reading.notes) < 40


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["Red", " red ", "RED", "Red", "white"], ["Red"] * 4 + ["white"]),
        (["Rosé", "Rose\u0301", "a\xa0b", "a b"], ["Rosé", "Rosé", "a b", "a b"]),
        (["1", "2.0", "-1", "2.000e+00"], [1, 2, -1, 2]),
        (["01", "02", "01"], ["01", "02", "01"]),
        (["1", "2", "2b"], ["1", "2", "2b"]),
        (["AA", "Aa"] * 4 + ["aa", "AA."], ["AA", "Aa"] * 4 + ["aa", "AA"]),
        (["Puglia"] * 20 + ["puglia"] * 3, ["Puglia"] * 23),
        (["d'Azur", "d’Azur", "a-b", "a–b"], ["d'Azur", "d'Azur", "a-b", "a-b"]),
        (["EU", "NA"] * 4, ["EU", "NA"] * 4),
        (["EU", "EU", "SA", '"NA"'], ["EU", "EU", "SA", "NA"]),
        (["+", "-", "None"], ["+", "-", "None"]),
    ],
)
def test_read_table_label_spellings(read, typed, labels):
    assert read("x,class\n" + "".join(f"1.5,{label}\n" for label in typed)).y.tolist() == labels


def test_read_table_keeps_unlabelled_rows(read):
    data = read("x,class\n1.5,1\n2.5,\n3.5,2\n4.5,?\n")
    assert data.unlabelled().X["x"].to_dict() == {3: 2.5, 5: 4.5}
    assert data.labelled().labels.dtype == np.int64
    assert data.labelled(unlabelled_class=True).classes == ["1", "2", "unlabelled"]


@pytest.mark.parametrize("labels", [["a", "b"] * 10 + ["NA"], ["1", "2", "NA"] * 5])
def test_read_table_rare_or_numeric_na_is_no_label(read, labels):
    data = read("x,class\n" + "".join(f"1.5,{label}\n" for label in labels))
    assert data.y.isna().tolist() == [label == "NA" for label in labels]


@pytest.mark.parametrize(
    "marker",
    [
        "<LOD",
        "< LOQ",
        "<mdl",
        "BDL",
        "b.d.l.",
        "ND",
        "not detected",
        "< L.O.D.",
        "<PQL",
        "ND*",
        "Below limit",
        "trace",
    ],
)
def test_read_table_nondetect_at_lowest_detected_value(read_column, marker):
    data = read_column(marker, "0,7", "0", "2,5")
    assert data.X["x"].tolist() == [0.7, 0.7, 0, 2.5]
    assert data.limits["x"].tolist() == [-1, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("Pb,Pb Error (2σ)\n30.5,2\n<LOD,4.8\n", 4.8),
        ("Pb,Pb Error\n30.5,2\nn.d.,4.8\n", 4.8),
        ("Pb (ppm),Pb err (ppb)\n30.5,2000\n<LOD,4800\n", 4.8),
        ("Pb,Pb RSD\n30.5,2\n<LOD,4.8\n", 30.5),
        ("Pb,Pb_LOD,Pb_err\n30.5,0.4,2\n<LOD,0.5,4.8\n", 0.5),
        ("Pb,Pb_LOD,Pb flag\n30.5,0.4,\n,0.5,U\n", 0.5),
        ("Pb,Zn\n30.5,1.5\n<0.2,1.5\n<LOD,1.5\n", 0.2),
        ("Pb,Zn\n30.5,1.5\n<LOD (0.3),1.5\n", 0.3),
        ("Sample,Pb\nLOD,0.1\nA,30.5\nB,<LOD\n", 0.1),
        ("Sample,Pb\nA,30.5\nB,bdl\nDetection limit,0.1\n", 0.1),
    ],
)
def test_read_table_nondetect_at_stated_limit(read, text, limit):
    data = read(text)
    assert data.X.iloc[[0, -1], 0].tolist() == pytest.approx([30.5, limit])
    assert data.limits.iloc[[0, -1], 0].tolist() == [0, -1]
    assert data.errors is None or np.isnan(data.errors.iloc[-1, 0])


@pytest.mark.parametrize(
    ("cells", "limit"),
    [(["<LOD", "<LOQ"], 0), (["ND"] * 2, 0), (["n.d."] * 2, 0), (["ND", "<2"], 2)],
)
def test_read_table_keeps_undetected_column_as_upper_limits(read, cells, limit):
    data = read("Fe,Cd,kind\n" + "1.5,{},a\n2.5,{},b\n".format(*cells) * 3)
    assert (data.features, data.y.name) == (["Fe", "Cd"], "kind")
    assert (data.X["Cd"].tolist(), data.limits["Cd"].tolist()) == ([limit] * 6, [-1] * 6)
    samples = wc.read_samples(b"Fe,Cd\n1.5,ND\n1.5,2500\n", data)
    assert (samples.X["Cd"].tolist(), samples.limits["Cd"].tolist()) == ([limit, 2500], [-1, 0])


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("l_J", ["<", "", ">"], [-1, 0, 1]),
        ("Jlim", ["1", "0", "-1"], [-1, 0, 1]),
        ("J_lolim", ["True", "False", "False"], [1, 0, 0]),
        ("J_uplim", ["1", "0", "0"], [-1, 0, 0]),
        ("J flag", ["<", "", ""], [-1, 0, 0]),
    ],
)
def test_read_table_limit_flags(read, name, flags, expected):
    data = read(f"J,{name},K\n" + "".join(f"14.5,{flag},13.5\n" for flag in flags))
    assert (data.features, data.reading.roles[name]) == (["J", "K"], "limit")
    assert data.limits["J"].tolist() == expected


@pytest.mark.parametrize(
    ("last_rows", "missing_count"),
    [
        (["99,0.1,20.5"], 0),
        (["99,0.1,20.5", "99,0.1,20.5"], 0),
        (["999,0.1,20.5"], 0),
        (["99,0.1,999"], 0),
        (["99,99,20.5"], 1),
        (["99,9.99,20.5"], 1),
        (["99,0.1,99"], 2),
        (["99,0.1,20.5", "20.5,0.1,99"], 2),
        (["99,0.1,-99"], 2),
        (["9999,0.1,20.5", "9999,0.1,20.5"], 2),
    ],
)
def test_read_table_positive_sentinel_needs_evidence(read, last_rows, missing_count):
    data = read("\n".join(["u,u_err,g", *["19.5,0.1,18.5", "21.5,0.1,20.5"] * 4, *last_rows]))
    assert data.reading.missing_value_count == missing_count
    assert any("resemble" in note for note in data.reading.notes) == (not missing_count)


def test_read_table_keeps_purity_of_whole_classes(read):
    data = read("Cu,Zn,class\n" + "99.9,0.05,copper\n0.05,99.9,zinc\n2.5,3.5,solder\n" * 5)
    assert data.reading.missing_value_count == 0


def test_read_table_single_precision_sentinels(read, tmp_path):
    values = pa.array([19.5, 20.5, 99.99, -9999.99], pa.float32())
    pq.write_table(pa.table({"u": values, "g": values}), path := tmp_path / "t.parquet")
    assert read(path.read_bytes(), name=path.name).X["u"].isna().tolist() == [0, 0, 1, 1]


def test_read_table_laboratory_qualifiers(read_column):
    data = read_column("1.5", "0.02 U", "0.03 J", "<0.01*", "2.5*")
    assert data.X["x"].tolist() == [1.5, 0.02, 0.03, 0.01, 2.5]
    assert data.limits["x"].tolist() == [0, -1, 0, -1, 0]


@pytest.mark.parametrize("code", ["-32768", "-2147483648", "-1e30"])
def test_read_table_binary_fill_values(read_column, code):
    np.testing.assert_array_equal(read_column("1.5", code, "-2.5").X["x"], [1.5, nan, -2.5])


@pytest.mark.parametrize(
    ("rows", "classes", "hint"),
    [
        ('1.5,"EU"\n2.5,NA\n', ["EU"], "put it in double quotes"),  # R's write.csv
        ("1.5,EU\nNA,EU\n2.5,NA\n3.5,NA\n", ["EU"], "put it in double quotes"),  # readr
        ("1.5,EU\n2.5,NA\n", ["EU", "NA"], "empty those cells"),
    ],
)
def test_read_table_frequent_na_follows_file_convention(read, rows, classes, hint):
    data = read("x,class\n" + rows * 10)
    assert data.classes == classes
    assert hint in " ".join(data.reading.notes)


def test_read_table_keeps_code_typical_of_class_in_two_columns(read):
    data = read("class,purity,assay\n" + "a,99.9,99.9\nb,12.5,11.5\n" * 4)
    assert data.X.iloc[0].tolist() == [99.9, 99.9]


@pytest.mark.parametrize(
    ("cells", "missing_count"),
    [
        ("1.5 -9.99 2.5 -9.99", 2),
        ("1.5 -9 2.5 -9 -999", 3),
        ("-1.5 -9.999 0.5 -9.999", 2),
        ("1.5 -9.99 2.5", 0),
        ("-7.5 -9.99 2.5 -9.99", 0),
        ("-9.9 -9.9", 0),
    ],
)
def test_read_table_short_sentinel_must_repeat(read_column, cells, missing_count):
    assert read_column(*cells.split()).X["x"].isna().sum() == missing_count


def test_read_table_short_sentinel_in_two_columns_and_errors(read):
    data = read("u,u_err,g\n-9.99,-9.99,1.5\n2.5,0.5,-9.99\n3.5,-9.99,2.5\n")
    np.testing.assert_array_equal(data.X, [[nan, 1.5], [2.5, nan], [3.5, 2.5]])
    np.testing.assert_array_equal(data.errors["u"], [nan, 0.5, nan])
