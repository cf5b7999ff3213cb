"""Coverage factors in the comments and column descriptions of catalogues."""

import io

import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError

pytestmark = pytest.mark.slow  # importing astropy takes about a second

RULE = "-" * 80
SUFFIXES = {
    "fits": "fits",
    "votable": "vot",
    "ascii.ecsv": "ecsv",
    "ascii.ipac": "tbl",
    "ascii.mrt": "mrt",
    "parquet": "parquet",
}
LONG_TEXT = "Photometry of the sources that were observed twice, whose errors are all 2 sigma"


def make_table(meta=None, **descriptions):
    from astropy.table import Column, Table

    values = {"u": 19.5, "e_u": 0.6, "g": 18.5, "e_g": 0.6, "flags": 0}
    columns = [
        Column([v, v], name, description=descriptions.get(name)) for name, v in values.items()
    ]
    return Table(columns, meta=meta)


def read_factors(source, **options):
    """Return the coverage factors by which the errors of 0.6 were divided."""
    return (0.6 / wc.read_table(source, **options).errors.iloc[0]).round(2).tolist()


@pytest.fixture
def write(tmp_path):
    def write_table(table, format_name):
        table.write(path := tmp_path / f"t.{SUFFIXES[format_name]}", format=format_name)
        return path

    return write_table


def make_cds_section(file_name, explanation="Error", notes=""):
    return f"""\
Byte-by-byte Description of file: {file_name}
{RULE}
   Bytes Format Units   Label     Explanations
{RULE}
   1-  4  F4.1  mag     u         Magnitude
   6-  8  F3.1  mag   e_u         {explanation}
  10- 13  F4.1  mag     g         Magnitude
  15- 17  F3.1  mag   e_g         Error
{RULE}
""" + (notes and f"{notes}\n{RULE}\n")


@pytest.mark.parametrize("format_name", ["fits", "ascii.ecsv", "ascii.ipac", "parquet"])
@pytest.mark.parametrize(
    ("comments", "expected"),
    [
        (["errors are 2 sigma", "positions are J2000"], [2, 2]),
        (["The uncertainties are given at", "k=3"], [3, 3]),
        ([LONG_TEXT], [2, 2]),
        (["e_g: 2 sigma"], [1, 2]),
        (["Detections at 5 sigma"], [1, 1]),
    ],
)
@pytest.mark.filterwarnings("ignore:Wrapping comment lines")
def test_read_table_coverage_factor_from_comments(write, format_name, comments, expected):
    assert read_factors(write(make_table({"comments": comments}), format_name)) == expected


@pytest.mark.parametrize("format_name", ["fits", "ascii.ecsv", "ascii.ipac", "parquet"])
@pytest.mark.parametrize(("key", "value"), [("errors", "2 sigma"), ("coverage_factor", 2)])
@pytest.mark.filterwarnings("ignore:Keyword name")
def test_read_table_coverage_factor_from_keyword(write, format_name, key, value):
    meta = {"keywords": {key: {"value": value}}} if format_name == "ascii.ipac" else {key: value}
    assert read_factors(write(make_table(meta), format_name)) == [2, 2]


@pytest.mark.parametrize("format_name", [name for name in SUFFIXES if name != "ascii.ipac"])
@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [
        ({"e_u": "2 sigma error of u", "e_g": "Uncertainty (k=3)"}, [2, 3]),
        ({"e_g": LONG_TEXT}, [1, 2]),
        ({"u": "Magnitude; its errors are 2 sigma"}, [2, 1]),
        ({"flags": "Quality; all errors are 2 sigma", "e_g": "1 sigma"}, [2, 1]),
    ],
)
def test_read_table_coverage_factor_from_description(write, format_name, descriptions, expected):
    assert read_factors(write(make_table(**descriptions), format_name)) == expected


@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [
        ({"e_u": "2{sigma}"}, 2),
        ({"e_u": "Error (90%) on u"}, 1.64),
        ({"e_u": "90% uncertainty"}, 1.64),
        ({"e_u": "Half of the 95% confidence limit"}, 1.96),
        ({"e_u": "Error, or 3 sigma upper limit"}, 1),
        ({"e_u": "Error (3 sigma limit if undetected)"}, 1),
        ({"e_u": "Band 2 standard deviation"}, 1),
        ({"e_u": "u band 2 sigma error"}, 2),
        ({"e_u": "Error of the 5 sigma depth"}, 1),
        ({"u": "Magnitude of 5 sigma detections"}, 1),
        ({"flags": "Set if the 3 sigma error includes zero"}, 1),
    ],
)
def test_read_table_description_wording(write, descriptions, expected):
    assert read_factors(write(make_table(**descriptions), "ascii.ecsv")) == [expected, 1]


def test_read_table_description_of_bounds(write):
    table = make_table()[["u"]]
    table["b_u"], table["B_u"] = 18.9, 20.1
    table["b_u"].description = "2 sigma lower limit"
    assert read_factors(write(table, "ascii.ecsv")) == [2]


def test_read_table_description_precedence(write):
    path = write(make_table({"comments": ["errors are 2 sigma"]}, e_u="3 sigma"), "ascii.ecsv")
    assert read_factors(path) == [3, 2]
    assert read_factors(path, coverage_factor=4) == [4, 4]
    assert "“3 sigma”" in " ".join(wc.read_table(path).notes)
    samples = wc.read_samples(b"u,e_u,g,e_g\n19.5,0.6,18.5,0.6", wc.read_table(path))
    assert samples.errors.iloc[0].tolist() == pytest.approx([0.2, 0.3])


def test_read_table_refuses_ambiguous_description(write):
    with pytest.raises(InputError, match=r"“1 sigma or 2 sigma”.*coverage_factor"):
        read_factors(write(make_table(e_u="1 sigma or 2 sigma"), "ascii.ecsv"))


@pytest.mark.parametrize(
    ("hdu_index", "card", "expected"),
    [
        (0, ("COMMENT", "errors are 2 sigma"), [2, 2]),
        (1, ("HISTORY", "errors are 2 sigma"), [2, 2]),
        (1, ("TTYPE2", "e_u", "2 sigma error"), [2, 1]),
        (1, ("TCOMM4", "2 sigma error"), [1, 2]),
        (1, ("KFACTOR", 2, "coverage factor"), [2, 2]),
        (1, ("ZPERR", 0.02, "3 sigma error of the zero point"), [1, 1]),
        (2, ("COMMENT", "errors are 2 sigma"), [1, 1]),
    ],
)
def test_read_fits_coverage_factor(hdu_index, card, expected):
    from astropy.io import fits

    hdus = fits.HDUList([fits.PrimaryHDU(), *(fits.table_to_hdu(make_table()) for _ in range(2))])
    hdus[hdu_index].header.set(*card)
    hdus.writeto(file := io.BytesIO())
    assert read_factors(file.getvalue()) == expected


def test_read_fits_with_nonstandard_card(write):
    content = write(make_table({"OBSERVER": "abc"}), "fits").read_bytes()
    assert read_factors(content.replace(b"'abc     '", b"abc def   ")) == [1, 1]


def test_read_fits_with_invalid_yaml(write):
    content = write(make_table(u="Magnitude"), "fits").read_bytes()
    assert read_factors(content.replace(b"COMMENT datatype:", b"COMMENT {atatype:")) == [1, 1]


@pytest.mark.parametrize("line", ["\\Errors are 2 sigma", "\\\xa0Errors are 2 sigma"])
def test_read_ipac_comment_without_space(write, line):
    assert read_factors(f"{line}\n{write(make_table(), 'ascii.ipac').read_text()}".encode()) == [
        2,
        2,
    ]


@pytest.mark.parametrize("parent", ["VOTABLE", "RESOURCE", "TABLE"])
@pytest.mark.parametrize(
    "element",
    [
        "<DESCRIPTION>Photometry. Errors are\n  2 sigma.</DESCRIPTION>",
        '<INFO name="note" value="errors are 2 sigma"/>',
        '<PARAM name="coverage_factor" datatype="int" value="2"/>',
        "<!-- errors are 2 sigma -->",
    ],
)
def test_read_votable_coverage_factor(parent, element):
    table = (
        '<RESOURCE><TABLE><FIELD name="u" datatype="double"/><FIELD name="e_u" datatype="double"/>'
        "<DATA><TABLEDATA><TR><TD>19.5</TD><TD>0.6</TD></TR></TABLEDATA></DATA></TABLE></RESOURCE>"
    )
    other = table.replace("<TABLE>", "<TABLE><DESCRIPTION>Errors are 3 sigma</DESCRIPTION>")
    text = f"<VOTABLE>{table}{other}</VOTABLE>".replace(f"<{parent}>", f"<{parent}>{element}", 1)
    assert read_factors(text.encode()) == [2]


def test_read_ipac_column_comments(write):
    comments = ["e_u (mag)", "___ uncertainty of the magnitude, at", "___ 2 sigma", "e_g (mag)"]
    comments += ["___ uncertainty", "flags", "___ set if the 3 sigma error includes zero"]
    assert read_factors(write(make_table({"comments": comments}), "ascii.ipac")) == [2, 1]


@pytest.mark.parametrize("has_readme", [False, True])
@pytest.mark.parametrize(
    ("introduction", "explanation", "notes", "expected"),
    [
        ("Table: Magnitudes with\n       2{sigma} errors", "Error", "", [2, 2]),
        ("Abstract:\n    The slope is 1.2+/-0.3 (95% confidence).", "Error", "", [1, 1]),
        ("", "Error (1)", "Note (1): At the\n    2{sigma} level.", [2, 1]),
        ("", "Error", "Note on e_g: k=2", [1, 2]),
        ("", "Error", "Note (1): Errors are 2{sigma}.", [2, 2]),
        ("", "Error (G1)", "Note (G1): 2{sigma}\nNote (G2): Errors are 3{sigma}.", [2, 1]),
    ],
)
def test_read_cds_coverage_factor(tmp_path, has_readme, introduction, explanation, notes, expected):
    header = f"Title: Stars\n{introduction}\n{'=' * 80}\n"
    section, rows = make_cds_section("t.dat", explanation, notes), "19.5 0.6 18.5 0.6\n"
    if has_readme:
        other = make_cds_section("other.dat", "3{sigma} error", "Note (1): Errors are 3{sigma}.")
        (tmp_path / "ReadMe").write_text(header + other + section + other)
    path = tmp_path / ("t.dat" if has_readme else "renamed.txt")
    path.write_text(rows if has_readme else header + section + rows)
    assert read_factors(path) == expected
