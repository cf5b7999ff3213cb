from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import wineclass as wc
from wineclass.evaluation import disturbance

WINE = wc.load_wine()
SPREADS = WINE.X.std()


def test_disturb_noise_has_the_stated_size():
    once, twice = (disturbance.disturb(WINE, size * SPREADS) for size in (1, 2))
    np.testing.assert_allclose(twice.X - WINE.X, 2 * (once.X - WINE.X), atol=1e-9)
    assert ((once.X - WINE.X) / once.errors).to_numpy().std() == pytest.approx(1, abs=0.05)


def test_disturb_adds_errors_in_quadrature():
    found = disturbance.disturb(replace(WINE, errors=WINE.X * 0 + 3), {"Hue": 4})
    assert found.errors[["Hue", "Ash"]].iloc[0].tolist() == [5, 3]
    assert found.X["Ash"].equals(WINE.X["Ash"])


@pytest.mark.slow
def test_accuracy_by_error_decreases():
    train, _, test = wc.random_split(WINE, 0)
    model = wc.UncertaintyClassifier().fit(train.X, train.y)
    found = disturbance.accuracy_by_error(model, test, [0, 1, 3], SPREADS)
    assert found["accuracy"][0] == pytest.approx(model.score(test.X, test.y))
    assert found["log_loss"][0] == pytest.approx(log_loss(test.y, model.predict_proba(test.X)))
    assert (found["accuracy"].diff()[1:] < 0).all()
    assert disturbance.evaluate_by_error(model, test, [1, 3], SPREADS)[1]["count"].sum() == 800


def test_calibration_bins_the_leading_probability():
    probabilities = pd.DataFrame({"a": [0.92, 0.12, 0.6], "b": [0.08, 0.88, 0.4]})
    found = disturbance.calibration(probabilities, ["a", "a", "a"])
    assert list(found) == ["stated", "observed", "count"]
    np.testing.assert_allclose(found, [[0.6, 1, 1], [0.9, 0.5, 2]])
