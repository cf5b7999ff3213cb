"""The class model and the conformal calibrator, against SciPy and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from wineclass.core.measurements import Measurements
from wineclass.uncertainty.measurement.samples import ScaledSamples
from wineclass.uncertainty.training.preparation import prepare_training_set
from wineclass.uncertainty.verdicts.class_model import CrossValidatedModels, fit_student_t
from wineclass.uncertainty.verdicts.conformal import compute_survival


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_t(8, (200, 1)) * rng.normal(size=(200, 5)) @ rng.random((5, 5)))
    training = prepare_training_set(
        Measurements(X), np.zeros(200, int), np.ones(200), np.arange(200)
    )
    return CrossValidatedModels(training).models[0]


def test_distance_omits_missing_values_and_adds_errors(model):
    values, variances = np.array([[1, np.nan, -2, 0.5, 1]]), np.array([[0, 0, 4, 0.25, 0]])
    [(_, deviations)] = model.iter_deviations(ScaledSamples.from_values(values, variances))
    known = [0, 2, 3, 4]
    matrix = (model.covariance.to_matrix() + np.diag(variances[0]))[np.ix_(known, known)]
    residuals = (values[0] - model.mean)[known]
    assert deviations.counts == [4]
    assert deviations.squares == pytest.approx(residuals @ np.linalg.solve(matrix, residuals))


def test_scores_of_draws_from_the_model_are_standard_normal(model):
    distribution = stats.multivariate_t(
        model.mean, model.covariance.to_matrix(), model.degrees_of_freedom, seed=0
    )
    scores = model.compute_scores(ScaledSamples.from_values(distribution.rvs(20_000), 0.0)).values
    assert stats.kstest(scores[:, 0], "norm").statistic < 0.015
    assert 0.03 < np.mean(scores[:, 2] > stats.norm.ppf(0.95)) < 0.055  # Šidák's bound


@pytest.mark.parametrize("freedom", [3, 10])
def test_fit_student_t_recovers_scales_and_tail(freedom):
    rng = np.random.default_rng(0)
    counts, classes = rng.integers(2, 9, 20_000).astype(float), np.arange(20_000) % 2
    squares = counts * rng.f(counts, freedom) * np.array([1, 4])[classes]
    scales, fitted = fit_student_t(squares, counts, classes, np.ones(20_000), 2)
    np.testing.assert_allclose(scales, [1, 4], rtol=0.04)
    assert fitted == freedom


def test_compute_survival_is_the_conformal_rank_and_keeps_falling():
    scores = np.random.default_rng(0).exponential(size=19)
    expected = stats.rankdata(-scores) / 20
    np.testing.assert_allclose(compute_survival(scores, scores, np.ones(19)), expected)
    tail = compute_survival(scores.max() + np.array([0.1, 1, 10]), scores, np.ones(19))
    assert 0.05 > tail[0] > tail[1] > 1000 * tail[2] > 0
