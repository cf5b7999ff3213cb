import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.signal import savgol_filter
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.preprocessing.channels import describe_axis, get_channel_positions
from wineclass.preprocessing.registry import SPECTRAL_CHAINS, STEPS, build_step, preprocess

SPECIFICATIONS = [
    *["snv", "msc", "savgol:7,2,1", "savgol:5,2", "baseline", "range:1104,1120", "clr"],
    *["normalize", "normalize:area", "normalize:max"],
]


def make_spectra(channel_count=40, noise=0.02):
    rng = np.random.default_rng(0)
    shape = 2 + np.sin(np.arange(channel_count) / 5)
    values = rng.uniform(1, 2, (6, 1)) * shape + noise * rng.normal(size=(6, channel_count))
    return pd.DataFrame(values, columns=[f"nm_{1100 + 2 * i}" for i in range(channel_count)])


@pytest.mark.slow
@parametrize_with_checks(
    [*map(build_step, ["snv", "msc", "savgol:1,0", "baseline:0", "range:0,1", "normalize", "clr"])]
)
def test_steps_scikit_learn_checks(estimator, check):
    check(estimator)


def test_transform_matches_reference_implementations():
    spectra = make_spectra()
    X, index = spectra.to_numpy(), np.arange(40)
    lines = [np.polyfit(X.mean(axis=0), row, 1) for row in X]
    expected = {
        "snv": stats.zscore(X, axis=1, ddof=1),
        "msc": [(row - offset) / slope for row, (slope, offset) in zip(X, lines, strict=True)],
        "savgol:15,3,2": signal.savgol_filter(X, 15, 3, 2),
        "baseline": [row - np.polyval(np.polyfit(index, row, 2), index) for row in X],
        "range:1110,1104": X[:, 2:6],
        "normalize": normalize(X),
        "normalize:area": normalize(X, "l1"),
        "normalize:max": normalize(X, "max"),
        "clr": np.log(X / stats.gmean(X, axis=1, keepdims=True)),
    }
    for specification, values in expected.items():
        result = build_step(specification).set_output(transform="pandas").fit_transform(spectra)
        np.testing.assert_allclose(result, values, atol=1e-10)
        assert set(result.columns) <= set(spectra.columns)


@pytest.mark.parametrize("channel_count", [12, 40])
@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_transform_measurements_matches_finite_differences(specification, channel_count):
    spectra = make_spectra(channel_count)
    errors = np.random.default_rng(1).uniform(0.01, 0.1, spectra.shape)
    step = build_step(specification).fit(spectra)
    result = step.transform_measurements(Measurements(spectra, errors))
    perturbed = pd.DataFrame(
        spectra.to_numpy()[3] + 1e-6 * np.diag(errors[3]), None, spectra.columns
    )
    responses = (step.transform(perturbed) - step.transform(spectra)[3]) / 1e-6
    expected = responses.T @ responses
    np.testing.assert_allclose(result.errors[3] ** 2, expected.diagonal(), rtol=1e-4, atol=1e-12)
    if channel_count == 12 and not specification.startswith("range"):
        np.testing.assert_allclose(result.error_covariances[3], expected, atol=1e-8)


@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_transform_gap_leaves_other_channels_unchanged(specification):
    spectra = make_spectra(noise=0)
    incomplete = spectra.copy()
    incomplete.iloc[0, 4:14] = incomplete.iloc[1] = np.nan
    step = build_step(specification).fit(spectra)
    result = step.transform_measurements(Measurements(incomplete)).X
    expected = pd.DataFrame(step.transform(spectra), columns=result.columns)
    pd.testing.assert_frame_equal(result, expected.mask(incomplete[result.columns].isna()))


def test_savgol_limit_invalidates_its_windows():
    spectra = make_spectra()
    limits = np.zeros(spectra.shape)
    limits[0, 20] = 1
    step = build_step("savgol:5,2").fit(spectra)
    result = step.transform_measurements(Measurements(spectra, limits=limits))
    assert np.flatnonzero(result.X.isna()).tolist() == [18, 19, 20, 21, 22]


def test_clr_zero_becomes_upper_limit():
    parts = pd.DataFrame([[2.0, 10, 50], [0, 20, 40]], columns=["a", "b", "c"])
    result = build_step("clr").fit(parts).transform_measurements(Measurements(parts))
    np.testing.assert_allclose(result.X.iloc[1], np.log([2, 20, 40] / stats.gmean([1.3, 20, 40])))
    assert result.limits.tolist() == [[0, 0, 0], [-1, 0, 0]]


def test_snv_constant_row_is_zero():
    assert not build_step("snv").fit_transform(np.full((1, 7), 0.1)).any()


@pytest.mark.parametrize(
    "specification",
    "svn snv:1 savgol:14 savgol:5,5 savgol:5,2,3 savgol:5.5 range range:1 range:nan,2 "  # noqa: SIM905
    "baseline:-1 normalize:l3 range:1,2,3 range:1,2,3,nan".split(),
)
def test_build_step_invalid_specification(specification):
    with pytest.raises(InputError, match=specification):
        build_step(specification)


@pytest.mark.parametrize(
    ("specification", "table", "message"),
    [
        ("savgol:15", make_spectra(12), "at least 15"),
        ("savgol:15", make_spectra().sample(frac=1, axis=1, random_state=0), "ascending"),
        ("range:1100,1110", make_spectra().iloc[:, 10:], "from 1120 to 1178"),
        ("range:1100,1110", pd.DataFrame({"ash": [1.0]}), "wavelengths or wavenumbers"),
        ("clr", -make_spectra(), "Negative"),
    ],
)
def test_fit_invalid_table_leaves_step_unfitted(specification, table, message):
    step = build_step(specification).fit(make_spectra())
    with pytest.raises(InputError, match=message):
        step.fit(table)
    with pytest.raises(NotFittedError):
        step.transform_measurements(Measurements(table))


def test_registry_examples_build():
    for specification in [step.example for step in STEPS.values()] + [*sum(SPECTRAL_CHAINS, ())]:
        assert build_step(specification).fit_transform(make_spectra()).shape == (6, 40)


@pytest.mark.parametrize("template", ["{}", "{}.0", "X{}", "nm_{}", "{} cm-1", "A({},0)", "w-{}"])
def test_get_channel_positions_header_styles(template):
    expected = np.arange(1200, 1100, -4)
    np.testing.assert_equal(get_channel_positions(map(template.format, expected)), expected)


def test_get_channel_positions_other_tables():
    assert get_channel_positions([f"V{index}" for index in range(1, 61)]) is None
    assert get_channel_positions([*make_spectra().columns, "moisture"]) is None
    assert get_channel_positions(["C16", "C18", "C20"]) is None


@pytest.mark.parametrize("direction", [1, -1])
def test_filter_treats_each_range_separately(direction, tmp_path):
    table = make_spectra().iloc[:, ::direction]
    positions = get_channel_positions(table.columns)
    steps = ["range:1150,1170,1100,1114,1110,1120", "savgol:7,2,1"]  # the last two overlap
    masks = [positions <= 1120, (positions >= 1150) & (positions <= 1170)][::direction]
    expected = np.hstack([savgol_filter(table.loc[:, mask], 7, 2, 1) for mask in masks])
    data = wc.Dataset(table, ["a", "b"] * 3)
    model = wc.fit_model(wc.Method("neighbors", scaling="none", preprocessing=steps), data)
    np.testing.assert_allclose(preprocess(data, steps).X, expected, atol=1e-12)
    np.testing.assert_allclose(model.transform(data).X, expected, atol=1e-12)
    wc.save_model(model, tmp_path / "model.wcm")
    loaded = wc.load_model(tmp_path / "model.wcm")
    np.testing.assert_allclose(loaded.transform(data).X, expected, atol=1e-12)
    with pytest.raises(InputError, match="a range has only 11"):
        preprocess(data, [steps[0], "savgol:13"])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("1100nm", "wavelength (nm)"),
        ("Wavelength_400", "wavelength"),
        ("2.5 µm", "wavelength (µm)"),
        ("4000 cm^-1", "wavenumber (cm⁻¹)"),
        ("wavenumber 4000 (cm-1)", "wavenumber (cm⁻¹)"),
        ("column_1100", "wavelength or wavenumber"),
        ("cm_1100", "wavelength or wavenumber"),
        (1100, "wavelength or wavenumber"),
    ],
)
def test_describe_axis_states_only_what_the_header_says(header, expected):
    assert describe_axis(header) == expected
