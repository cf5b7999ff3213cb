import numpy as np
import pytest
from numpy.testing import assert_allclose

from wineclass import Dataset
from wineclass.data.noise import add_noise

ROW_COUNT = 20_000


@pytest.mark.parametrize("covariance", [[[4, 0], [0, 1]], [[4, 1], [1, 1]], [[4, -2], [-2, 1]]])
def test_add_noise_draws_and_states_the_covariance(covariance):
    data = Dataset(np.zeros((ROW_COUNT, 2)), errors=np.full((ROW_COUNT, 2), 3.0))
    noisy = add_noise(data, np.tile(covariance, (ROW_COUNT, 1, 1)), np.random.default_rng(0))
    assert_allclose(noisy.X.cov(), covariance, atol=0.12)  # three standard errors of the variance 4
    assert_allclose(noisy.error_covariances[0], covariance + 9 * np.eye(2))
    assert_allclose(noisy.errors.iloc[0], np.sqrt([13, 10]))


def test_add_noise_leaves_limits_and_missing_values():
    data = Dataset([[1.0, 2.0, np.nan]], limits=[[-1, 0, 0]])
    noisy = add_noise(data, np.ones((1, 3)), np.random.default_rng(0))
    assert_allclose(noisy.X, [[1, 2 + np.random.default_rng(0).normal(size=3)[1], np.nan]])
