"""The conversion of error columns to one standard deviation in the feature's unit."""

import numpy as np
import pytest

from wineclass.core.exceptions import InputError
from wineclass.io import ErrorColumn


@pytest.mark.parametrize(
    ("header", "row", "error"),
    [
        ("Fe (mg/L),Fe_err (mg/L)", "50.0,2", 2),
        ("Fe,±", "50.0,2", 2),
        ("Fe,SD", "50.0,(2.0)", 2),
        ("Fe,Fe_err", "50.0,±2", 2),
        ("Fe,2σ", "50.0,2", 1),
        ("Fe_mean,Fe_2SE(int),Fe_2SE(prop)", "50.0,2,4", 1),
        ("Fe,Fe 95% CI", "50.0,1.959964", 1),
        ("Fe,Fe Error,Sigma Value", "50.0,6,3", 2),
        ("Fe,Fe Error1s,Sigma Value", "50.0,6,3", 6),
        ("Fe (%),Fe error (ppm)", "50.0,2000", 0.2),
        ("Fe (ppm),Fe error (wt%)", "50.0,0.001", 10),
        ("Fe,Fe error (ppb),Units", "50.0,2000,ppm", 2),
        ("Fe (mg/L),Fe_err (%)", "50.0,2", 1),
        ("Fe (wt%),Fe_err (%)", "50.0,2", 2),
        ("Fe (%),Fe RSD", "50.0,2", 1),
        ("Fe,Fe_rel_err", "50.0,0.02", 1),
        ("Fe,Fe_err", "50.0,20%", 10),
        ("Fe,Fe_err (%)", "50.0,20%", 10),
        ("Fe,Fe_err", "50.0%,2%", 2),
        ("Fe,Feerr1,Feerr2", "5000.0,101,-99", 100),
        ("Fe,Feerr1,Feerr2", "50.0,3,", 3),
        ("Fe,e_Fe,E_Fe", "50.0,1,3", 2),
        ("Fe,Fe_err-,Fe_err+", "50.0,1,3", 2),
        ("Fe,Fe_lolim,Fe_hilim", "50.0,49,53", 2),
        ("Fe,b_Fe,B_Fe", "50.0,49,53", 2),
        ("Fe,Fe_lower,Fe_upper", "50.0,49,53", 2),
        ("Fe [He] Conc.,Fe [He] Conc. RSD", "50.0,0.5", 0.25),
        ("Fe [H2] Conc. [ppb],Fe [H2] Conc. SD", "50.0,2", 2),
        ("Fe (ppm),SD (n=3)", "50.0,2", 2),
        ("pm (arcsec/yr),pm_err (mas/yr)", "5.0,20", 0.02),
        ("Cd (mg/kg dw),Cd SD (µg/kg dw)", "5.0,20", 0.02),
        ("d13C (‰ VPDB),d13C SD (‰)", "-25.5,0.2", 0.2),
        ("Zn (total),Zn err (ppm)", "50.0,2", 2),
        ("Fe,Fe_ivar", "50.0,0.25", 2),
        ("mag,dmag", "20.5,0.1", 0.1),
        ("mag,d_mag", "20.5,0.1", 0.1),
        ("RV (km/s),eRV (m/s)", "-20.5,500", 0.5),
        ("x,x_p16,x_p84", "50.0,49,53", 2),
        ("x_q16,x_q50,x_q84", "49,50.0,53", 2),
        ("x_16th,x_median,x_84th", "49,50.0,53", 2),
        ("M_P2P5,M_P16,M_P50,M_P84,M_P97P5", "48.040036,49.5,50.0,50.5,51.959964", 1),
    ],
)
def test_read_table_error_conversion(read, header, row, error):
    text = f"{header}\n{row}\n{row}\n"
    data = read(text)
    assert len(data.features) == 1
    assert data.errors.iloc[0, 0] == pytest.approx(error)
    restated = read(text, roles=data.reading.roles, error_columns=data.reading.error_columns)
    assert restated.errors.equals(data.errors)


@pytest.mark.parametrize(
    "text",
    [
        "edge_mean,edge_sd\n1.5,1.2\n1.1,40.5\n0.9,0.8\n",
        "mass,SD\n1.5,120.5\n1.1,140.5\n",
        "jaw,jaw_lower,jaw_upper\n5.5,7.5,3.5\n5.5,7.5,3.5\n",
        "mag,dmag\n20.5,0.1\n20.5,-0.2\n20.5,0.3\n",
        "Th,eTh\n10.5,9.5\n12.5,13.5\n",
        "Y,Dy,U,Eu\n30.5,4.5,3.5,0.5\n31.5,4.5,3.5,0.5\n",
        "la,y,dy\n20.5,30.5,4.5\n21.5,31.5,4.5\n",
        "D16,D50,D84\n1.5,2.5,3.5\n1.5,2.5,3.5\n",
        "x,x_p16\n2.5,1.5\n2.5,1.5\n",
        "V,B_V\n5.5,6.5\n5.5,6.5\n",
        "X,l_X\n5.5,30.5\n5.5,31.5\n",
        "Fe,Fe_total_corr,Fe_corr\n0.5,5.5,0.4\n0.5,5.5,0.4\n",
    ],
)
def test_read_table_keeps_features_whose_cells_are_no_errors(read, text):
    assert read(text).features == text.split()[0].split(",")


def test_read_table_prefixed_column_with_other_errors_is_feature(read):
    assert read("v,v_err,dv\n50.5,1,2.5\n").features == ["v", "dv"]
    assert read("v,dv,dv_err\n50.5,2.5,1\n").features == ["v", "dv"]


def test_read_table_coverage_factor_applies_if_unstated(read):
    data = read("a,a_err,b,b_1σ,c\n5.5,3,5.5,3,5.5±3\n", coverage_factor=3)
    assert data.errors.iloc[0].tolist() == [1, 3, 1]
    assert "3σ" in data.reading.notes[-1]


def test_read_table_coverage_factor_by_row(read):
    data = read("Sigma Value,Fe,Fe Error\n2,50.5,6\n3,50.5,6\n")
    assert data.errors["Fe"].tolist() == [3, 2]
    assert data.reading.error_columns == {"Fe Error": ErrorColumn("Fe", None, "")}


def test_read_table_error_column_override(read):
    setting = ErrorColumn("fe (%)", 2, "ppm")
    data = read("Fe (%),Zn,Zn_3σ\n5.5,1.5,400\n", error_columns={"zn_3σ": setting})
    np.testing.assert_allclose(data.errors.iloc[0], [0.02, np.nan])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Fe (mmol/L),Fe_err (mg/L)\n5.5,1\n", {}, "cannot be converted"),
        ("Fe (mg/kg dw),Fe_err (mg/kg fw)\n5.5,1\n", {}, "cannot be converted"),
        ("Fe (cps),Fe_err (kcps)\n5.5,1\n", {}, "cannot be converted"),
        ("Fe,Fe_rel_err\n5.5,3\n", {}, "“Fe_rel_err” are implausibly large"),
        ("Fe,Fe_err,Units\n5.5,1,ppm\n5.5,1,%\n", {}, "different units"),
        ("Fe,Fe_err\n5.5,-2\n", {}, "row 2 of “Fe_err” is -2"),
        ("Fe,Fe_err\n5.5,1\n", {"coverage_factor": -1}, "positive number"),
        ("Fe,Fe_err\n5.5,1\n", {"error_columns": {"Fe_err": ErrorColumn("Cu")}}, "no column “Cu”"),
    ],
)
def test_read_table_refuses_invalid_errors(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


GAIA_HEADER = "parallax,parallax_error,pmra,pmra_error,pmdec,pmdec_error"
GAIA_HEADER += ",parallax_pmra_corr,parallax_pmdec_corr,pmra_pmdec_corr\n"


def test_read_table_correlations(read):
    data = read(GAIA_HEADER + "7.5,1,3.5,2,4.5,3,0.5,,-0.25\n")
    expected = [[1, 1, 0], [1, 4, -1.5], [0, -1.5, 9]]
    np.testing.assert_allclose(data.error_covariances, [expected])


def test_read_table_shrinks_inconsistent_correlations(read):
    (covariance,) = read(GAIA_HEADER + "7.5,1,3.5,2,4.5,3,0.9,0.9,\n").error_covariances
    assert np.linalg.eigvalsh(covariance).min() > -1e-12
    np.testing.assert_allclose(np.diag(covariance), [1, 4, 9])


@pytest.mark.parametrize(
    "names", ["x_errup,x_errdown", "x_err_max,x_err_min", "x_error_u,x_error_l", "x_ep,x_em"]
)
def test_read_table_asymmetric_error_spellings(read, names):
    assert read(f"x,{names}\n10.5,0.25,0.75\n").errors.to_dict("list") == {"x": [0.5]}


@pytest.mark.parametrize(("name", "error"), [("x_err_percent", 2), ("x 2RSD", 1), ("x RSE", 2)])
def test_read_table_percent_error_spellings(read, name, error):
    assert read(f"x,{name}\n50.0,4.0\n").errors.to_dict("list") == {"x": [error]}


@pytest.mark.parametrize(
    ("name", "flag", "other"),
    [
        ("x_limflag", "1", "0"),
        ("x_upperlimit", "True", "False"),
        ("x_is_limit", "1", "0"),
        ("x_censored", "TRUE", "FALSE"),
        ("x remark", "<", ""),
    ],
)
def test_read_table_limit_flag_spellings(read, name, flag, other):
    assert read(f"x,{name}\n0.5,{flag}\n1.5,{other}\n").limits.to_dict("list") == {"x": [-1, 0]}


def test_read_table_counts_missing_errors_apart_from_missing_values(read):
    reading = read("x,x_err,z,class\n1.5,,2.5,a\n2.5,0.1,,b\n3.5,,1.5,a\n").reading
    assert reading.missing_value_count == 1
    assert reading.notes == [
        "Empty cells are treated as an unstated error, not as a missing value:"
        " 2 cells of “x_err” (rows 2, 4).",
        "Empty cells are treated as missing: 1 cell of “z” (row 3).",
    ]


def test_read_table_refuses_errors_far_above_scatter(read):
    values = np.random.default_rng(0).normal([0.5, 9], 0.01, (10, 2)).round(4)
    text = "class,Cd,Cd_err\n" + "".join(f"a,{low},2\nb,{high},2\n" for low, high in values)
    with pytest.raises(InputError, match=r"“Cd_err” are implausibly large.*error_columns"):
        read(text)
    assert read(text.replace(",2\n", ",0.05\n")).errors.iloc[0, 0] == 0.05
    assert read(text.replace("Cd,Cd_err", "Cd (ppm),Cd_err (ppm)")).errors.iloc[0, 0] == 2
    for unit, error in [("relative %", values[0, 0] / 50), ("", 2)]:
        data = read(text, error_columns={"Cd_err": ErrorColumn(unit=unit)})
        assert data.errors.iloc[0, 0] == pytest.approx(error)


def test_read_table_zero_inverse_variance_is_missing(read):
    data = read("flux,flux_ivar\n0.0,0\n0.0,4\n")
    np.testing.assert_array_equal(np.c_[data.X, data.errors], [[np.nan, np.nan], [0, 0.5]])


def test_read_table_wise_magnitude_without_error_is_limit(read):
    data = read("w4mpro,w4sigmpro,g,g_err\n8.9,,20.5,\n7.5,0.2,19.5,0.1\n,,19.5,0.1\n")
    assert data.limits.to_dict("list") == {"w4mpro": [1, 0, 0], "g": [0, 0, 0]}
