"""Invented values in the layouts that instruments and archives export."""

import numpy as np
import pytest

from wineclass.core.exceptions import InputError


def make_text(header, row):
    """Return eight rows of the template, in which {0} is a digit and {1} a class."""
    return header + "\n" + "".join(row.format(index, "ab"[index % 2]) + "\n" for index in range(8))


@pytest.mark.parametrize(
    ("header", "row", "errors"),
    [
        pytest.param(
            "Instrument Serial Num,Reading #,Date,Time,Method Name,Test Label,Latitude,Longitude,"
            "Units,S Compound,S Compound Level,S Compound Error,S Concentration,S Error1s,"
            "Se Concentration,Se Error1s,Real Time 1,Sample ID,Soil",
            "800001,1{0},2021-05-05,13:1{0}:29,Geochem(2),1{0},39.2{0},-84.4{0},"
            "PPM,,,,30{0},20,4{0},3,30.{0},P{0},{1}",
            {"S Concentration": 20, "Se Concentration": 3},
            id="Vanta",
        ),
        pytest.param(
            "Sample,,,,63  Cu  [ He ] ,,66  Zn  [ He ] ,\n"
            "Rjct,Acq. Date-Time,Sample Name,Total Dil.,"
            "Conc. [ ppb ],Conc. RSD,Conc. [ ppb ],Conc. RSD",
            "FALSE,1/2/2020 10:0{0},W{0},1.0,20.{0},0.5,40.{0},1.5",
            {"63 Cu [ He ] Conc. [ ppb ]": 0.1, "66 Zn [ He ] Conc. [ ppb ]": 0.6},
            id="MassHunter",
        ),
        pytest.param(
            "designation,ra,dec,sigra,sigdec,w1mpro,w1sigmpro,w1rchi2,w1mag,w1sigm,"
            "pmra,sigpmra,pmdec,sigpmdec,cc_flags,ext_flg,ph_qual,class",
            "J0955{0}3.1+69035{0}.0,148.8{0},69.0{0},0.04,0.03,12.{0}1,0.02,1.{0}2,12.{0}3,0.03,"
            "-4{0},30,2{0},33,0000,0,AAUU,{1}",
            {"w1mpro": 0.02, "w1mag": 0.03, "pmra": 30, "pmdec": 33},
            id="AllWISE",
        ),
        pytest.param(
            "objName,objID,raMean,decMean,raMeanErr,decMeanErr,epochMean,nDetections,"
            "gMeanPSFMag,gMeanPSFMagErr,gMeanKronMag,gMeanKronMagErr,gFlags,qualityFlag,class",
            "PSO J210.80{0}+54.34{0},17321210802429{0}871,210.80{0},54.34{0},0.01,0.02,"
            "5600{0}.2,3{0},19.{0}1,0.02,19.{0}4,0.03,115000,52,{1}",
            {"gMeanPSFMag": 0.02, "gMeanKronMag": 0.03},
            id="Pan-STARRS",
        ),
        pytest.param(
            "name,ra,dec,err_ellipse_r0,conf_flag,flux_aper_b,flux_aper_lolim_b,flux_aper_hilim_b,class",
            "2CXO J1419{0}6.7+525043,214.8{0},52.8{0},0.7{0},FALSE,4.{0}e-15,3e-15,7e-15,{1}",
            {"flux_aper_b": 2e-15},
            id="Chandra",
        ),
        pytest.param(
            "# COLUMN pl_name: Planet Name\n#\npl_name,default_flag,discoverymethod,"
            "pl_orbper,pl_orbpererr1,pl_orbpererr2,pl_orbperlim,ra,dec",
            "K-{0} b,1,{1},3.{0}1,0.002,-0.004,0,185.{0},17.{0}",
            {"pl_orbper": 0.003},
            id="Exoplanet Archive",
        ),
    ],
)
def test_read_table_export_layout(read, header, row, errors):
    data = read(make_text(header, row))
    assert data.errors.iloc[0].to_dict() == pytest.approx(errors, abs=0, rel=1e-9)
    assert (len(data), data.groups) == (8, None)
    assert data.classes == (["a", "b"] if "{1}" in row else [])


def test_read_table_assay_certificate(read):
    header = (
        "Report Number: A1\nAnalyte Symbol,SiO2,Ag\nUnit Symbol,%,ppm\n"
        "Detection Limit,0.01,0.5\nAnalysis Method,FUS-ICP,FUS-MS"
    )
    data = read(make_text(header, "RX-10{0},5{0}.2,0.9") + "RX-108,50.5,bdl\n")
    np.testing.assert_array_equal(data.X["Ag"], [0.9] * 8 + [0.5])
    assert (data.units, data.groups) == ({"SiO2": "%", "Ag": "ppm"}, None)


@pytest.mark.parametrize(
    ("feature", "others"),
    [
        ("w1mpro", "w1snr,nb,na,w1sat,w1nm,w1m,moon_lev"),
        ("gMeanPSFMag", "nStackDetections,ng,ni,gMeanPSFMagNpt,gQfPerfect"),
        ("parallax", "parallax_over_error,astrometric_n_good_obs_al,matched_transits"),
    ],
)
def test_read_table_ignores_survey_counts(read, feature, others):
    row = "{1},12.{0}1" + ",1{0}7" * len(others.split(","))
    assert read(make_text(f"class,{feature},{others}", row)).features == [feature]


def test_read_table_keeps_elements_named_like_survey_counts(read):
    data = read(make_text("class,na,nb,ni", "{1},1{0}7,2{0}3,3{0}1"))
    assert data.features == ["na", "nb", "ni"]


def test_read_table_refuses_one_row_per_analyte(read):
    rows = [f"S{row // 2},{'ab'[row // 4]},{['Fe', 'Zn'][row % 2]},{row}.5\n" for row in range(8)]
    text = "Sample,Class,Analyte,Result\n" + "".join(rows)
    with pytest.raises(InputError, match="one row per sample and “Analyte”"):
        read(text)
    assert read(text, roles={"Result": "feature"}).features == ["Result"]


@pytest.mark.parametrize("words", [("Mean", "SD"), ("average", "Std Dev"), ("MEAN", "S.D.", "Max")])
def test_read_table_omits_statistics_below_each_class(read, words):
    lines = ["Sample,Origin,Fe"]
    for origin, start in ("Puglia", 1), ("Liguria", 5):
        lines += [f"{origin[0]}{n},{origin},{n}.25" for n in range(start, start + 3)]
        lines += [f"{word},{origin},0.5" for word in words]
    data = read("\n".join(lines))
    assert data.X["Fe"].tolist() == [1.25, 2.25, 3.25, 5.25, 6.25, 7.25]
    assert any("standard deviation of other rows" in note for note in data.notes)


def test_read_table_keeps_a_class_named_like_a_statistic(read):
    data = read("class,Fe\nSD,1.5\nSD,1.7\nMN,2.5\nMN,2.1\nSD,1.1\nMN,2.2")
    assert data.y.tolist() == ["SD", "SD", "MN", "MN", "SD", "MN"]


def test_read_table_converts_an_expanded_uncertainty_at_95_percent(read):
    data = read("Fe,Fe_U95,Zn\n10.5,1.96,3.5\n12.5,3.92,4.5")
    assert data.errors["Fe"].tolist() == pytest.approx([1, 2], rel=1e-4)


@pytest.mark.parametrize("word", ["  RSD", "%RSD", "SD", "Std. Dev."])
def test_read_table_omits_deviation_below_each_sample(read, word):
    data = read(make_text("Sample,class,Fe", f"P{{0}},{{1}},1{{0}}.5\n{word},,0.5"))
    assert data.X["Fe"].tolist() == [10.5 + row for row in range(8)]


def test_read_table_qtegra_blocks(read):
    blocks = ["Raw.Average", "ExtCal.Average", "ExtCal.RSD"]
    header = [
        "".join(f"{block};{block};|;" for block in blocks),
        "0;0;|;" * 3,
        "7Li (KED);9Be (KED);|;" * 3,
        "".join(f"Y ({unit});Y ({unit});|;" for unit in ("cps", "ppb", "%")),
    ]
    row = "{0};P{0};900{0}.5;800{0}.5;|;2{0}.0;4{0}.0;|;0.5;2.0;|;"
    data = read(make_text("\n".join(f";;{line}" for line in header), row))
    assert data.X.loc["P0"].to_dict() == {"7Li (KED)": 20, "9Be (KED)": 40}
    assert data.errors.loc["P0"].tolist() == pytest.approx([0.1, 0.8])
    assert set(data.units.values()) == {"ppb"}
