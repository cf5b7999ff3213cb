import numpy as np
import pytest
from numpy.testing import assert_allclose

from wineclass import Dataset, with_errors
from wineclass.data.noise import add_noise

ROW_COUNT = 20_000


@pytest.mark.parametrize("covariance", [[[4, 0], [0, 1]], [[4, 1], [1, 1]], [[4, -2], [-2, 1]]])
def test_add_noise_draws_and_states_the_covariance(covariance):
    data = Dataset(np.zeros((ROW_COUNT, 2)), errors=np.full((ROW_COUNT, 2), 3.0))
    noisy = add_noise(data, np.tile(covariance, (ROW_COUNT, 1, 1)), np.random.default_rng(0))
    assert_allclose(noisy.X.cov(), covariance, atol=0.12)  # three standard errors of the variance 4
    assert_allclose(noisy.error_covariances[0], covariance + 9 * np.eye(2))
    assert_allclose(noisy.errors.iloc[0], np.sqrt([13, 10]))


def test_with_errors_keeps_the_noise_of_derived_features():
    data = Dataset({"u": [19.0, 20.0], "g": [18.5, 19.0]}).derive({"color": "u - g"})
    noisy = add_noise(data, np.full((2, 3), [0, 0, 0.5]), np.random.default_rng(0))
    filled = with_errors(noisy, 0.1)
    assert_allclose(filled.X, noisy.X)
    assert_allclose(filled.errors.iloc[0], [0.1, 0.1, 0.5])


def test_add_noise_leaves_limits_and_missing_values():
    data = Dataset([[1.0, 2.0, np.nan]], limits=[[-1, 0, 0]])
    noisy = add_noise(data, np.ones((1, 3)), np.random.default_rng(0))
    assert_allclose(noisy.X, [[1, 2 + np.random.default_rng(0).normal(size=3)[1], np.nan]])
