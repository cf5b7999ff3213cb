import numpy as np
import pytest
from numpy.testing import assert_allclose

import wineclass as wc
from wineclass.inference.selection import find_selection
from wineclass.ui.figures import catalogues


@pytest.fixture(scope="module")
def results():
    wine = wc.load_wine()
    model = wc.fit_model(wc.Method("linear_discriminant"), wine)
    samples = wc.with_errors(wine.take(slice(40, 150)), "5%")
    mix = wc.estimate_class_mix(model, samples)
    return mix, wc.assess_representativeness(model, samples, mix)


@pytest.mark.slow
def test_plot_class_fractions_draws_intervals(results):
    mix, _ = results
    bars, markers = catalogues.plot_class_fractions(mix.fractions, mix.predicted_fractions).data
    assert_allclose(bars.x + bars.error_x.array, mix.fractions["high"])
    assert_allclose(bars.x - bars.error_x.arrayminus, mix.fractions["low"])
    assert_allclose(markers.x, mix.predicted_fractions)


def test_plot_purity_curve_marks_selection(results):
    selection = find_selection(results[0], 2, 0.9)
    marker = catalogues.plot_purity_curve(selection.curve, selection.threshold, 0.9).data[-1]
    assert_allclose([*marker.x, *marker.y], [selection.completeness, selection.purity])


def test_plot_distributions_counts_every_row(results):
    figure = catalogues.plot_distributions(results[1], "Proline")
    assert_allclose([trace.y.sum() / 2 for trace in figure.data], [1, 1, 0, 1])


def test_build_error_ellipse_follows_covariance():
    magnitudes = wc.Dataset({"u": [20.0], "g": [19.0], "r": [18.5]}, errors=[[0.1, 0.5, 0.1]])
    colors = magnitudes.derive({"u_g": "u - g", "g_r": "g - r", "invalid": "log(-u)"})
    trace = catalogues.build_error_ellipse(colors, "u_g", "g_r")
    offsets = np.column_stack([trace["x"] - 1, trace["y"] - 0.5])
    precision = np.linalg.inv([[0.26, -0.25], [-0.25, 0.26]])
    assert_allclose(np.vecdot(offsets @ precision, offsets), np.full(65, -2 * np.log(0.32)))
    assert len(catalogues.build_error_ellipse(colors, "u_g", "invalid")["x"]) == 0
