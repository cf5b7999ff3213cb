import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from wineclass.core.probabilities import compute_log_losses, fit_logit_scale


def test_compute_log_losses_equals_scikit_learn():
    probabilities, classes = np.array([[1, 0], [0.3, 0.7], [1, 0]]), np.array([0, 1, 1])
    losses = compute_log_losses(probabilities, classes)
    assert losses.mean() == pytest.approx(log_loss(classes, probabilities))
    assert compute_log_losses(probabilities[1:2], np.array([-1])) == losses[2]


@pytest.mark.parametrize("scale", [0.01, 1, 20])
def test_fit_logit_scale_recovers_the_generating_scale(scale):
    rng, offsets = np.random.default_rng(0), np.log([0.6, 0.3, 0.1])
    logits = 2 * rng.normal(size=(10_000, 3)) / scale
    classes = rng.multinomial(1, softmax(scale * logits + offsets, axis=1)).argmax(axis=1)
    assert fit_logit_scale(logits, classes, 50, offsets)[0] == pytest.approx(scale, rel=0.05)
