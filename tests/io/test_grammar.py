import pytest
from hypothesis import given
from hypothesis import strategies as st

from wineclass.io.names.grammar import find_companions, is_error_marker, parse_name
from wineclass.io.names.matching import make_key
from wineclass.io.names.units import compute_conversion_factor

STEMS = ["Fe", "SiO2", "Se", "U", "P", "mag_u", "87Sr/86Sr", "δ13C", "Oleic acid", "[Fe/H]", "W1"]
MARKERS = {
    **dict.fromkeys(["err", "Error", "SD", "sd", "SE", "std dev", "Unc.", "sigma", "±", "s.d."]),
    **dict.fromkeys(["Error1s", "1σ"], 1),
    **dict.fromkeys(["2SE", "2SE(int)", "Error (2σ)", "2s", "2-sigma", "U (k=2)", "±2σ"], 2),
    **dict.fromkeys(["95% CI", "err (95%)", "ci95", "err95", "err (95% CL)"], 1.96),
    **dict.fromkeys(["expanded uncertainty", "two sigma", "2xSD"], 2),
    **dict.fromkeys(["Uncertainties", "St.Err", "sdev", "esd"]),
}


@given(
    st.lists(st.sampled_from(STEMS), min_size=1, max_size=4, unique=True),
    st.sampled_from(list(MARKERS)),
    st.sampled_from(["", "_mean", " Concentration"]),
    st.sampled_from(" _"),
    st.sampled_from(["", "ppm", "mg/L", "wt%"]),
    st.randoms(),
)
@pytest.mark.slow
def test_find_companions_recovers_parts(stems, marker, statistic, separator, unit, random):
    suffix = f" ({unit})" if unit else ""
    expected = {f"{s}{separator}{marker}{suffix}": f"{s}{statistic}{suffix}" for s in stems}
    names = [*expected, *expected.values()]
    random.shuffle(names)
    companions = find_companions(names)
    assert {name: feature for name, (feature, _) in companions.items()} == expected
    for _, parsed in companions.values():
        assert (parsed.kind, parsed.unit) == ("error", unit)
        assert parsed.coverage_factor == pytest.approx(MARKERS[marker], abs=0.001)


FRAGMENTS = [*"()[]_ -+%.=/01269ekσ", "err", "SD", "lim", "ci", "k=", "ppm", "Fe", "mean", "99"]
NAMES = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join) | st.text(max_size=12)


@given(st.lists(NAMES, max_size=5, unique=True))
@pytest.mark.slow
def test_find_companions_accepts_any_names(names):
    for name, (feature, parsed) in find_companions(names).items():
        assert feature in names
        assert feature != name
        assert parsed.coverage_factor is None or 0 < parsed.coverage_factor < float("inf")


@pytest.mark.parametrize(
    ("feature", "name"),
    [
        *(
            ("mag_u", name)
            for name in ("e_mag_u", "mag_u.err", "err_mag_u", "mag_uErr", "magErr_u")
        ),
        *(
            ("mag_u", name)
            for name in ("E_MAG_U", "MAG_U_ERR", "mag_u (SD)", "sd(mag_u)", "mag_u_e")
        ),
        ("w1mpro", "w1sigmpro"),
        ("MAG_AUTO", "MAGERR_AUTO"),
        ("j_m", "j_msigcom"),
        ("Fe", "u(Fe)"),
        ("Fe", "Fe St.Dev."),
        ("SiO2", "SiO2SD"),
        ("band_2", "band_2_sd"),
        ("sigma", "sigma_err"),
        ("B", "e_B"),
        ("Zr90", "Zr90_err"),
        ("R_90", "R_err_90"),
    ],
)
def test_find_companions_spellings(feature, name):
    others = ["SiO", "band", "b", "mag_g"]
    (match, parsed), *rest = find_companions([name, *others, feature]).values()
    assert (match, parsed.kind, parsed.coverage_factor, rest) == (feature, "error", None, [])


@pytest.mark.parametrize(
    "names",
    [
        ["P", "PSD"],
        ["S", "Se", "SE"],
        ["H", "H2Se"],
        ["C", "C1s"],
        ["B-V", "E(B-V)"],
        ["g", "u_g"],
        ["z", "sigma"],
        ["Th (ppm)", "U(ppm)"],
        ["mass", "1s", "2s", "3s"],
    ],
    ids="+".join,
)
def test_find_companions_leaves_features(names):
    assert find_companions(names) == {}


def test_find_companions_chooses_by_qualifier():
    names = ["Ti_ppm_mean", "Ti_ppb_mean", "Cu [He]", "Cu [H2]", "Ti_ppm_2SE", "Cu [He] RSD"]
    assert [feature for feature, _ in find_companions(names).values()] == ["Ti_ppm_mean", "Cu [He]"]


def test_is_error_marker_needs_bare_name():
    assert all(map(is_error_marker, ["SD", "2σ", "±", "%RSD", "2 SE"]))
    assert not any(map(is_error_marker, ["Fe SD", "Se", "mean", ""]))


def test_parse_name_skips_long_name():
    assert list(parse_name("err " * 500)) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1100", "1100.0"),
        ("1100,5", "1100.50"),
        ("A_1.0", "a 1"),
        ("X1102.5", "1102.5"),
        ("x_100", "X100"),
        ("1.1025e+03", "1102.5"),
    ],
)
def test_make_key_equal_numbers(first, second):
    assert make_key(first) == make_key(second)


@pytest.mark.parametrize(("first", "second"), [("1100", "110"), ("1.05", "1.5"), ("10.0", "100")])
def test_make_key_different_numbers(first, second):
    assert make_key(first) != make_key(second)


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("ppm", "%", 1e-4),
        ("wt.%", "mg/kg", 1e4),
        ("µg/L", "mg L-1", 1e-3),
        ("mg/100 g", "ppm", 10),
        ("mmag", "mag", 1e-3),
        ("mas", "arcsec", 1e-3),
        ("1/CM", "cm-1", 1),
        ("mW/m2", "erg/cm2/s", 1),
        ("g/100 mL", "%", 1),
        ("mM", "µmol/L", 1e3),
        ("mJy", "MJy", 1e-9),
        ("mmol/L", "mg/L", None),
        ("counts", "ppm", None),
    ],
)
def test_compute_conversion_factor(source, target, factor):
    assert compute_conversion_factor(source, target) == pytest.approx(factor)


def test_find_companions_adjacent_error_columns():
    companions = find_companions(["Fe", "Zn", "Fe 2s", "Zn 2s"])
    assert [feature for feature, _ in companions.values()] == ["Fe", "Zn"]
