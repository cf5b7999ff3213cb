import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from wineclass.core.calibration import PENALTY, fit_pool


def test_fit_pool_reaches_minimum():
    rng, fractions = np.random.default_rng(0), np.array([0.2, 0.3, 0.5])
    y = rng.choice(3, 300, p=fractions)
    log_ratios = np.eye(3)[y][:, :, None] + rng.normal(size=(300, 3, 2))
    pool, loss = fit_pool(log_ratios, np.ones((300, 1)), fractions, y, np.ones(300))

    def compute_loss(vector):
        logs = log_softmax(log_ratios @ vector[:2] + vector[2:] + np.log(fractions), axis=1)
        return PENALTY * ((vector - [0.5, 0.5, 0, 0, 0]) ** 2).sum() - logs[np.arange(300), y].sum()

    vector = np.append(pool.weights, pool.offsets)
    assert loss == pytest.approx(compute_loss(vector))
    np.testing.assert_allclose(approx_fprime(vector, compute_loss), 0, atol=1e-3)
