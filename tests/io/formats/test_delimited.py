"""Delimited text in any dialect and layout reads as the frame that it was saved from."""

import csv
import hashlib
import io
import itertools

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io.cells.table import Options
from wineclass.io.formats import text as text_module
from wineclass.io.sources import File


def assert_reads_as(data, oils):
    assert data.features == list(oils.columns[2:])
    np.testing.assert_array_equal(data.X, oils.iloc[:, 2:])
    assert data.X.index.tolist() == oils["Sample ID"].tolist()
    assert data.y.tolist() == oils["Origin"].tolist()


def get_rows(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


@pytest.mark.parametrize(("sep", "decimal"), list(itertools.product(",;\t |", ".,")))
@pytest.mark.parametrize(("quoting", "rows"), [(csv.QUOTE_MINIMAL, 2), (csv.QUOTE_ALL, 24)])
def test_read_table_delimiters_and_decimal_marks(read, oils, sep, decimal, quoting, rows):
    text = oils[:rows].to_csv(index=False, sep=sep, decimal=decimal, quoting=quoting)
    assert_reads_as(read(text, "Origin" if rows == 2 else None), oils[:rows])


@pytest.mark.parametrize(
    ("encoding", "newline", "word"),
    [
        ("utf-8", "\r", "µg"),
        ("utf-8-sig", "\r\n", "±"),
        ("utf-16", "\r\n", "Größe"),
        *(("cp1252", "\n", word) for word in ("µg", "é", "°C", "€ – “x”", "Åland ½")),
    ],
)
def test_read_table_encodings_and_line_ends(read, oils, encoding, newline, word):
    oils = oils.replace("Côte d'Azur", "Nice").rename(columns={"Iron": f"Iron {word} x"})
    assert_reads_as(read(oils.to_csv(index=False, lineterminator=newline).encode(encoding)), oils)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_read_table_single_non_ascii_symbol(read, encoding):
    for symbol in "±µÉÖß°€‰²™" + ("" if encoding == "cp1252" else "≤≥−δ№弧"):
        text = "x,class\n" + f"1.5,{symbol}\n" * 3
        assert read(text.encode(encoding)).classes == [symbol]


def test_read_table_named_encoding(read, oils):
    oils = oils.replace("Côte d'Azur", "Крым")
    assert_reads_as(read(oils.to_csv(index=False).encode("cp1251"), encoding="cp1251"), oils)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.slow
def test_read_table_late_non_ascii_character(read, encoding):
    text = "x,class\n" + "1.5,a\n2.5,b\n" * 20_000 + "3.5,é\n"
    assert read(text.encode(encoding)).classes == ["a", "b", "é"]


EXTRA_ROWS = {
    "title": lambda lines: ["Oils of 2020, first batch", "", *lines],
    "padded title": lambda lines: ["Oils,,,,", "Batch,12,,,", ",,,,", *lines],
    "details": lambda lines: [*(f"Setting {n},{n}" for n in range(30)), *lines],
    "comments": lambda lines: [*["# a, b"] * 300, *lines[:5], "# redone", *lines[5:]],
    "commented row": lambda lines: [*lines[:5], "#" + lines[5], *lines[5:]],
    "commented header": lambda lines: ["# " + lines[0], *lines[1:]],
    "groups": lambda lines: ["About,,Measured,,", *lines],
    "empty rows": lambda lines: [lines[0], "", *lines[1:5], ",,,,", "  ", *lines[5:], ",,,,", ""],
    "empty columns": lambda lines: [f",{line},," for line in lines],
    "delimiter ends the data": lambda lines: [lines[0], *(f"{line}," for line in lines[1:])],
    "delimiter ends the header": lambda lines: [lines[0] + ",", *lines[1:]],
    "delimiter ends one row": lambda lines: [*lines[:3], lines[3] + ",,", *lines[4:]],
    "spaces": lambda lines: [line.replace(",", " , ") for line in lines],
    "quotes after spaces": lambda lines: ['"' + line.replace(",", '", "') + '"' for line in lines],
    "repeated header": lambda lines: [*lines[:9], lines[0], *lines[9:]],
    "totals": lambda lines: [*lines, "Mean,,75,0,1800", "SD,,3,2,300"],
    "footnote": lambda lines: [*lines, ",,,,", "Measured twice,,,,", "Source: our laboratory"],
    "code fence": lambda lines: ["```csv", *lines, "```"],
}


@pytest.mark.parametrize("kind", EXTRA_ROWS)
def test_read_table_skips_non_sample_rows(read, oils, kind):
    lines = EXTRA_ROWS[kind](oils.to_csv(index=False).splitlines())
    assert_reads_as(read("\n".join(lines)), oils)


def test_read_table_reports_skipped_rows(read, oils):
    lines = EXTRA_ROWS["totals"](EXTRA_ROWS["title"](oils.to_csv(index=False).splitlines()))
    assert read("\n".join(lines)).reading.notes == [
        "Left out above the table: row 1.",
        "Left out as a mean or standard deviation of other rows: rows 28, 29.",
    ]


def test_read_table_class_named_average(read):
    assert len(read("grade,x\ngood,1.5\naverage,2.5\ngood,1.2\naverage,2.2\n")) == 4


@pytest.mark.parametrize("sep", ",;\t")
def test_read_table_apostrophes(read, oils, sep):
    oils["Origin"] = ["'s Hertogenbosch", "Côte d'Azur", "growers'"] * 8
    oils = oils.rename(columns={"Oleic acid": "5' end", "Iron": "g'", "Sterols": "r'"})
    assert_reads_as(read(oils.to_csv(index=False, sep=sep)), oils)


@pytest.mark.parametrize("sep", ",;\t")
@pytest.mark.parametrize(("repeats", "first"), [(3, True), (30, False)])
def test_read_table_remarks_with_many_spaces(read, oils, sep, repeats, first):
    oils["Origin"] = ["Nice", "Puglia", "Liguria"] * 8  # so that every row has as many spaces
    table = oils.copy()
    remarks = [f"run on day {day} again " * repeats for day in range(24)]
    table.insert(0 if first else 5, "Notes", remarks)
    assert_reads_as(read(table.to_csv(index=False, sep=sep)), oils)


def test_read_table_single_quotes(read, oils):
    oils["Origin"] = ["Nice, France", "Puglia", "West Liguria"] * 8
    assert_reads_as(read(oils.to_csv(index=False, quotechar="'")), oils)


def test_read_table_comment_like_ids(read, oils):
    oils["Sample ID"] = "#" + oils["Sample ID"]
    assert_reads_as(read(oils), oils)


@pytest.mark.parametrize("units", [",,%,mg/kg,ppm", "-,-,[%],[mg/kg],(ppm)"])
def test_read_table_unit_row(read, oils, units):
    header, *lines = oils.to_csv(index=False).splitlines()
    data = read("\n".join([header, units, *lines]))
    assert_reads_as(data, oils)
    assert data.units == {"Oleic acid": "%", "Iron": "mg/kg", "Sterols": "ppm"}


def test_read_table_sparse_first_row(read, oils):
    oils.iloc[0, 2:] = np.nan
    assert_reads_as(read(oils), oils)


def test_read_table_two_row_header(read):
    data = read("Class,Fe,,Zn,\n,mean,SD,mean,SD\na,1.5,0.1,2.5,0.2\nb,3.5,0.3,4.5,0.4\n")
    assert data.features == ["Fe", "Zn"]
    assert data.errors.to_numpy().tolist() == [[0.1, 0.2], [0.3, 0.4]]


@pytest.mark.parametrize("gap", ["  ", "\t", " \t "])
def test_read_table_repeated_whitespace(read, oils, gap):
    oils = oils.replace(" ", "_", regex=True).rename(columns={"Oleic acid": "Oleic"})
    rows = get_rows(oils.rename(columns={"Sample ID": "id"}))
    lines = [(gap * (1 + index % 3)).join(map(str, row)) for index, row in enumerate(rows)]
    assert_reads_as(read("\n".join(lines)), oils)


def test_read_table_aligned_columns(read, oils):
    oils = oils.replace(" ", "_", regex=True).rename(columns=lambda name: name.replace(" ", "_"))
    assert_reads_as(
        read(oils.to_string(index=False)), oils.rename(columns={"Sample_ID": "Sample ID"})
    )


def test_read_table_empty_cell_between_tabs(read, oils):
    oils.iloc[3, 2] = oils.iloc[5, 4] = np.nan
    assert_reads_as(read(oils.to_csv(index=False, sep="\t")), oils)


def test_read_table_r_and_numpy_output(read):
    data = read('"x" "y" "Species"\n"1" 1.5 2.5 "a"\n"2" 3.5 4.5 "b"\n"3" 5.5 6.5 "a"\n')
    assert (data.features, data.y.tolist()) == (["x", "y"], ["a", "b", "a"])
    np.savetxt(file := io.BytesIO(), [[1.5, 2.5, 1], [3.5, 4.5, 2]] * 4, header="u g kind")
    data = read(file.getvalue())
    assert (data.features, data.classes) == (["u", "g"], [1, 2])


@pytest.mark.parametrize("axis", [range(1, 31), np.linspace(1100, 900.5, 30), [450, 550, 650]])
def test_read_table_wavelength_header(read, axis):
    spectra = pd.DataFrame(np.random.default_rng(0).random((12, len(axis))), columns=list(axis))
    spectra.insert(0, "Coffee", [1, 2] * 6)
    data = read(spectra)
    assert (data.X.shape, data.y.name) == ((12, len(axis)), "Coffee")
    assert read(spectra.to_csv(index=False, header=False)).X.shape == (12, len(axis))


def test_read_table_explicit_options(read):
    assert read("1,2\n5,7\n6,9\n", header=True).features == ["1", "2"]
    assert read("a:b\n1,234:2\n", delimiter=":", decimal=",").X.iloc[0].tolist() == [1.234, 2]


@pytest.mark.slow
def test_read_table_several_parts(read, oils, monkeypatch):
    monkeypatch.setattr(text_module, "PART_CHARACTERS", 100)
    oils = pd.concat([oils] * 12, ignore_index=True)
    oils["Sample ID"] = [f'a "b"\n{row}' for row in range(len(oils))]
    text = oils.to_csv(index=False)
    assert_reads_as(read(text), oils)
    assert "(row 290)" in read(text + "z,Puglia,1,oops,3\n").reading.notes[0]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("late", ["-99.00", "NaN", "oops", "<0.5", ""])
def test_read_table_late_text_in_numeric_column(read, monkeypatch, late, mark):
    monkeypatch.setattr(text_module, "PART_CHARACTERS", 500)
    rows = [f"{row}.10;{row % 2}.50;{late if row == 300 else 0.25}" for row in range(400)]
    data = read("\n".join(["id;class;x", *rows]).replace(".", mark))
    assert data.X.index[7] == f"7{mark}10"
    assert data.classes == [f"0{mark}50", f"1{mark}50"]
    expected = np.where(np.arange(400) != 300, 0.25, 0.5 if "<" in late else np.nan)
    np.testing.assert_array_equal(data.X["x"], expected)
    (note,) = data.reading.notes
    assert "(row 302)" in note
    assert "<" in late or late.replace(".", mark) in note


@pytest.mark.parametrize("size", range(1000, 1024))
@pytest.mark.slow
def test_read_table_footer_at_part_boundary(read, monkeypatch, size):
    monkeypatch.setattr(text_module, "PART_CHARACTERS", size)
    rows = [f"s{row},1.5,2.5\n,," for row in range(134)]
    data = read("\n".join(["id,a,b", *rows, "Mean,1.5,2.5", "SD,0.1,0.1"]))
    assert len(data) == 134
    assert data.reading.notes[0] == "Left out as empty: rows 3, 5, 7, 9, 11, …."


def test_read_table_path_and_checksum(tmp_path, oils):
    oils.to_csv(path := tmp_path / "my oils.csv", index=False)
    data = wc.read_table(path)
    assert_reads_as(data, oils)
    assert data.name == "my oils.csv"
    assert data.reading.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.slow
def test_read_table_exact_floats(read):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2)) * 10.0 ** rng.integers(-30, 30, (60_000, 2))
    np.testing.assert_array_equal(read(pd.DataFrame(X, columns=["a", "b"])).X, X)


@pytest.mark.parametrize("template", ["{:>14}", "{:<14}", " {} "])
def test_read_table_padded_tabs(read, oils, template):
    lines = ["\t".join(map(template.format, row)) for row in get_rows(oils)]
    assert_reads_as(read("\n".join(lines)), oils)
    data = read("a\tb\n" + "".join(f"{n / 3:12.4e}\t{n + 0.5:12.4e}\n" for n in range(9)))
    assert (data.features, data.X["b"].iloc[8]) == (["a", "b"], 8.5)


@pytest.mark.parametrize("axis", [range(4), range(30), np.geomspace(900, 1700, 12).round(1)])
def test_read_table_numeric_header_above_monotonic_spectra(read, axis):
    values = np.random.default_rng(0).uniform(0.1, 0.2, (12, len(axis))).cumsum(axis=1)
    spectra = pd.DataFrame(values, columns=list(axis))
    assert read(spectra).features == list(map(str, axis))
    assert read(spectra.to_csv(index=False, header=False)).X.shape == values.shape


@pytest.mark.parametrize(
    ("types", "flags"),
    [
        ("s\tc\tc\tc\td\td", "m\t\t\tm\ti\tc"),
        ("string\tcontinuous\t\tcontinuous\t0 1\t1 2", "meta\tunit=g\t\tmeta\tignore\tclass"),
    ],
)
def test_read_table_orange_header(read, types, flags):
    rows = [f"s{n}\t{n}.5\t{n * n}.25\t{n}.75\t{n % 2}\t{n // 4 + 1}" for n in range(8)]
    data = read("\n".join(["name\tx\tz\tage\ttype\tsoil", types, flags, *rows]), name="t.tab")
    assert (data.features, data.y.name, data.X.index[0]) == (["x", "z"], "soil", "s0")
    assert (len(data), data.units) == (8, {})


def test_read_table_repeated_error_names(read):
    data = read("Class,Fe,Error,Zn,Error\na,1.5,0.1,2.5,0.2\nb,3.5,0.3,4.5,0.4\n")
    assert data.errors.to_dict("list") == {"Fe": [0.1, 0.3], "Zn": [0.2, 0.4]}


@pytest.mark.parametrize("value", ["1.5", "<0.5"])
def test_read_table_quoted_na(read, value):
    rows = [f'"NA",NA,{value}', "NA,EU,2.5", "EU,EU,3.5", "# comment", *["EU,EU,4.5"] * 30]
    text = "\n".join(["origin,market,x", *rows])
    assert read(text, "origin").y.tolist()[:3] == ["NA", "NA", "EU"]
    assert read(text, "market").y.isna().tolist()[:3] == [True, False, False]


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
@pytest.mark.parametrize("title", ["", "Oils, by column\n\n"])
def test_read_table_samples_in_columns(read, oils, sep, decimal, title):
    text = oils.to_csv(index=False, sep=sep, decimal=decimal)
    columns = zip(*csv.reader(io.StringIO(text), delimiter=sep), strict=True)
    data = read(title + "\n".join(map(sep.join, columns)))
    assert_reads_as(data, oils)
    assert "transposed" in str(data.reading)


@pytest.mark.parametrize("name", ["Wavelength (nm)", "cm-1", "Raman shift", None])
def test_read_table_spectra_in_columns(read, name):
    values = np.random.default_rng(0).random((200, 3)).round(4)
    spectra = pd.DataFrame(values, pd.Index(range(1800, 1400, -2), name=name), ["A1", "B7", "C3"])
    data = read(spectra.to_csv())
    assert (data.features[:2], data.X.index.tolist()) == (["1800", "1798"], ["A1", "B7", "C3"])
    np.testing.assert_array_equal(data.X, values.T)


def test_read_table_refuses_axis_column_per_spectrum(read):
    rows = [f"{x},0.{x},{x},0.{x + 7}" for x in range(400, 420)]
    with pytest.raises(InputError, match="axis column of its own"):
        read("\n".join(["A1,,B7,", "Wavelength (nm),Abs,Wavelength (nm),Abs", *rows]))


def test_read_samples_single_feature_is_not_transposed(read):
    text = "Fe,2σ\n0.3,1.5\n2.5,7.25\n1.5,1.5\n"
    assert wc.read_samples(text.encode(), read(text)).X["Fe"].tolist() == [0.3, 2.5, 1.5]


def test_read_samples_only_nondetects(read):
    samples = wc.read_samples(b"id,Fe\nA,<LOD\nB,BDL\n", read("Fe\n0.3\n2.5\n1.5\n"))
    assert samples.limits["Fe"].to_dict() == {"A": -1, "B": -1}


def test_read_samples_in_columns_by_training_features(read, oils):
    samples = wc.read_samples(
        b"feature,A,B\nIron,1.5,2.5\nSterols,3,4\nOleic acid,5,6\n", read(oils)
    )
    assert samples.X.to_numpy().tolist() == [[5, 1.5, 3], [6, 2.5, 4]]


@pytest.mark.parametrize(
    ("text", "transpose", "names"),
    [
        ("gene,A,B\nx,1.5,2.5\nz,3.5,4.5\nw,5.5,6.5\n", None, ["gene", "A", "B"]),
        ("gene,A,B\nx,1.5,2.5\nz,3.5,4.5\nw,5.5,6.5\n", True, ["gene", "x", "z", "w"]),
        ("id,A,B,C,D\nType,1,1,2,2\nz,3.5,4.5,1,2\n", None, ["id", "Type", "z"]),
        ("id,A,B,C,D\nType,1,1,2,2\nz,3.5,4.5,1,2\n", False, ["id", "A", "B", "C", "D"]),
        ("id,x,z,w,c\nType,n,n,n,s\nA,1,2,3,a\nB,4,5,6,b\n", None, ["id", "x", "z", "w", "c"]),
        ("id,A,B,C,D\nSoil,wet,wet,dry,dry\nz,3.5,4.5,1,2\n", None, ["id", "Soil", "z"]),
        ("id,A,B,C,D\nname,ppm,ppm,%,%\nz,3.5,4.5,1,2\n", None, ["id", "A", "B", "C", "D"]),
        ("nm,1,2\n" + "".join(f"{n},0.{n},1.5\n" for n in range(7)), None, ["sample", *"0123456"]),
        ("nm,class\n" + "".join(f"{n}.5,a\n" for n in range(9)), None, ["nm", "class"]),
    ],
)
def test_open_table_transpose_option(text, transpose, names):
    with File(text.encode(), "t.csv").open_table(Options(transpose=transpose)) as table:
        assert table.names == names


def test_read_table_ragged_row_in_transposed_table(read):
    rows = ["id,A,B,C,D", "Class,1,1,2,2", "x,1.5,2,3,4", "z,3.5,4.5,1", "w,1.5,2,3,4"]
    with pytest.raises(InputError, match="row 4 has 4 cells"):
        read("\n".join(rows))


@pytest.mark.parametrize("header", ["Sample,Class,Na,Nd\n", "Oils\nSample,Class,%Na,%Nd\n", ""])
@pytest.mark.parametrize(
    "cells", ["ND,<LOD", "trace,n.q.", "-,-", "NA,", "<LOD (0.1),1.2D+01", "< L.O.D.,BDL*"]
)
def test_read_table_leading_rows_without_numbers(read, header, cells):
    data = read(f"{header}S1,a,{cells}\nS2,a,{cells}\nS3,b,1.5,2.5\nS4,b,3.5,4.5\n")
    assert data.y.to_dict() == {"S1": "a", "S2": "a", "S3": "b", "S4": "b"}
    assert data.X.iloc[2].tolist() == [1.5, 2.5]


def test_read_table_leading_row_of_words(read):
    data = read("Sample,Pb,Cd\nS1,pending,lost\nS2,1.5,2.5\nS3,3.5,4.5\n")
    assert (data.X.index.tolist(), data.features) == (["S1", "S2", "S3"], ["Pb", "Cd"])


def test_read_table_feature_named_like_marker(read):
    assert read("Class,BD\na,1.5\nb,1.2\n").X.to_dict("list") == {"BD": [1.5, 1.2]}


@pytest.mark.parametrize("header", ["Class,Fe,Fe err\n,ppm,2σ", "Class,Fe,\n,ppm,2sd"])
def test_read_table_coverage_factor_in_unit_row(read, header):
    data = read(f"{header}\na,50.5,2\nb,40.5,5\n")
    assert (data.errors.to_dict("list"), data.units) == ({"Fe": [1, 2.5]}, {"Fe": "ppm"})


def test_read_table_short_axis_with_decimal_step(read):
    names = ["400.5", "401.8", "403.1", "404.4", "405.7"]
    data = read(f",{','.join(names)}\n" + "a,0.6,0.3,0.9,0.8,0.1\nb,0.1,0.7,0.5,0.3,0.4\n" * 2)
    assert data.features == names


def test_read_table_three_row_header(read):
    header = ",Wet,,,,Dry,,,\n,Skin,,Pulp,,Skin,,Pulp,\nid" + ",K,Ca" * 4
    data = read(header + "\nA" + ",1.5" * 8 + "\nB" + ",2.5" * 8)
    assert data.features == [
        f"{state} {part} {element}"
        for state in ("Wet", "Dry")
        for part in ("Skin", "Pulp")
        for element in ("K", "Ca")
    ]


@pytest.mark.parametrize("transpose", [None, True])
def test_read_table_samples_in_columns_with_names_last(read, transpose):
    text = "A,B,C,D,id\nred,red,rose,rose,class\n1.5,2.5,3.5,4.5,Fe\n5.5,6.5,7.5,8.5,Zn\n"
    data = read(text, transpose=transpose)
    assert (data.X.loc["C"].to_dict(), data.y["C"]) == ({"Fe": 3.5, "Zn": 7.5}, "rose")


@pytest.mark.parametrize("sep", ";\t")
def test_read_table_point_that_could_separate_thousands(read, sep):
    text = "K;class\n1.204;a\n987;b\n".replace(";", sep)
    with pytest.raises(InputError, match=r"“1\.204” in “K” could have decimals or thousands"):
        read(text)
    assert read(text, decimal=",").X["K"].tolist() == [1204, 987]
    assert read(text + f"0.5{sep}a\n").X["K"].tolist() == [1.204, 987, 0.5]
    assert "could separate thousands" in read(text.replace("987", "2.987")).notes[0]


def test_read_table_refuses_changed_header(read):
    text = "id,Fe,Zn\nA,1.5,2.5\nid,Fe,{}\nB,3.5,4.5\n"
    assert len(read(text.format("ZN"))) == 2
    with pytest.raises(InputError, match="row 3 is another header, with “Cu” in place of “Zn”"):
        read(text.format("Cu"))


def test_read_table_omits_repeated_header_with_units(read):
    assert read("id,Fe,Zn\n,ppm,ppm\nA,1.5,2.5\n" * 3).X.index.tolist() == ["A"] * 3
