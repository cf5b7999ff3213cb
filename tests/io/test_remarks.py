"""Coverage factors that a title, a comment or a footnote states."""

import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io import SampleChunks

HEADER = "id,Fe,Fe_err,Zn,Zn_err\n"
ROWS = "".join(f"S{row},5{row}.5,6,2{row}.5,3\n" for row in range(6))


@pytest.mark.parametrize(
    ("remark", "factor"),
    [
        ("errors are 2σ", 2),
        ("uncertainties at k=2", 2),
        ("Table 3. Trace elements in ppm. Errors are two standard deviations", 2),
        ("Values are mean ± 3 S.D.", 3),
        ("Errors are 2s", 2),
        ("Uncertainty,2-sigma", 2),
        ("Coverage factor:,3", 3),
        ("Expanded uncertainties", 2),
        ("Expanded uncertainties (k = 3)", 3),
        ('"Uncertainties with k=2, or about 95% confidence"', 2),
        ("errors at the 90% confidence level", 1.644854),
        ("Errors are 2σ and upper limits are 3σ", 2),
        ("Errors and limits are 3σ", 3),
        ("Errors of Fe and Zn are 2σ", 2),
        ("Errors of Fe are 1σ", 1),
        ("The error is empty if the value is a 95% confidence upper limit", 1),
        ("Positional errors are at 90% confidence", 1),
        ("Detections at 5σ", 1),
        ('"Errors in ppm, LOD is 3σ"', 1),
        ("Values beyond 3σ of their error were removed", 1),
        ("# The errors of all elements are given at the\n# 2 sigma level", 2),
        ("Errors are 2σ\npositions in mm", 2),
        (r"Errors are $2\sigma$", 2),
        ("Errors\xa0are 2\u2009σ", 2),
        ("Errors are 2–sigma", 2),
        ("Errors after 3σ clipping", 1),
        ("Errors from 2 s scans of 95% ethanol", 1),
    ],
)
def test_read_table_coverage_factor_from_title(read, remark, factor):
    data = read(f"{remark}\n{HEADER}{ROWS}")
    assert data.errors.iloc[0].tolist() == pytest.approx([6 / factor, 3 / factor])


@pytest.mark.parametrize("line", ["# errors at k=2\n", "# errors at k=2,,,,\n"])
@pytest.mark.parametrize("template", ["{2}{0}{1}", "{0}{2}{1}", "{0}{1}{2}"])
def test_read_table_coverage_factor_from_comment(read, template, line):
    data = read(template.format(HEADER, ROWS, line))
    assert data.errors["Fe"].tolist() == [3] * 6
    assert "“errors at k=2”" in " ".join(data.notes)


def test_read_table_coverage_factor_from_footnote_of_sheet(read, workbook):
    rows = [["id", "Fe", "Fe_err"], ["A", 50.5, 6], ["B", 51.5, 6], ["errors at k=2"]]
    assert read(workbook(Data=rows), name="t.xlsx").errors["Fe"].tolist() == [3, 3]


def test_read_table_coverage_factor_of_transposed_table(read):
    data = read("errors are 2σ\nid,A,B,C\nFe,5.5,6.5,7.5\nFe_err,1,1,1\n", transpose=True)
    assert data.errors["Fe"].tolist() == [0.5] * 3


@pytest.mark.parametrize(
    "header",
    [
        "% errors are 2σ\n@relation t\n@attribute x real\n@attribute x_err real\n@data\n",
        "# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n# - {name: x, datatype: float64}\n"
        "# - {name: x_err, datatype: float64}\n# meta: {comments: [errors are 2σ]}\nx,x_err\n",
    ],
    ids=["ARFF", "ECSV"],
)
@pytest.mark.slow
def test_read_table_coverage_factor_from_comment_of_typed_format(read, header):
    assert read(f"{header}5.5,1\n").errors["x"].tolist() == [0.5]


def test_read_table_skips_remark_on_ignored_column(read):
    data = read("# e_ra: 2σ error\nra,dec,e_ra,x,x_err\n10.5,20.5,0.1,5.5,1\n")
    assert data.errors["x"].tolist() == [1]


def test_read_table_remark_has_lowest_precedence(read):
    text = "errors are 2σ\na,a_err,b,b_1σ,c\n5.5,6,5.5,6,5.5±6\n"
    assert read(text).errors.iloc[0].tolist() == [3, 6, 3]
    assert read(text, coverage_factor=3).errors.iloc[0].tolist() == [2, 6, 2]


@pytest.mark.parametrize(
    "remark", ["Errors of Fe are 2σ", "Fe_err: 2σ error", "Errors are 1σ or 2σ"]
)
def test_read_table_refuses_ambiguous_remark(read, remark):
    with pytest.raises(InputError, match=f"“{remark}”.*coverage_factor"):
        read(f"{remark}\n{HEADER}{ROWS}")
    assert read(f"{remark}\n{HEADER}{ROWS}", coverage_factor=3).errors.iloc[0].tolist() == [2, 1]
    assert read(f"{remark}\nFe,Fe_2σ\n5.5,1\n").errors["Fe"].tolist() == [0.5]


def test_read_table_refuses_remark_on_feature_with_own_factor(read):
    with pytest.raises(InputError, match="no single coverage factor"):
        read("Errors of Fe are 2σ\nFe,Fe_2σ,Zn,Zn_err\n5.5,1,6.5,1\n")


def test_read_samples_remark_overrides_training_factor(read):
    training = read(f"errors are 2σ\n{HEADER}{ROWS}")
    for title, error in [("", 3), ("errors are 3σ\n", 2)]:
        samples = wc.read_samples(f"{title}{HEADER}{ROWS}".encode(), training)
        assert samples.errors["Fe"].iloc[0] == error


@pytest.mark.usefixtures("small_chunks")
def test_sample_chunks_refuse_late_remark(read):
    content = f"{HEADER}{ROWS * 50}errors are 2σ\n".encode()
    with pytest.raises(InputError, match="“errors are 2σ” below rows"):
        list(SampleChunks(content, read(HEADER + ROWS)))
