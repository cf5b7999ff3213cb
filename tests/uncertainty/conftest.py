import numpy as np
import pytest
from sklearn.datasets import load_wine

import wineclass as wc
from wineclass.uncertainty import UncertaintyClassifier
from wineclass.uncertainty.measurement import precision
from wineclass.uncertainty.mixture import plain


@pytest.fixture
def wines():
    """Return the training values and labels, then the test values and labels."""
    X, y = load_wine(return_X_y=True)
    is_test = np.arange(len(y)) % 4 == 0
    return X[~is_test], y[~is_test], X[is_test], y[is_test]


@pytest.fixture(scope="session")
def wine_model():
    """Return the default classifier, fitted on all wines with their feature names."""
    wine = wc.load_wine()
    return UncertaintyClassifier().fit(wine.X, wine.y)


@pytest.fixture(params=["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
def code_path(request, monkeypatch):
    threshold = 0 if request.param == "compiled" else np.inf
    monkeypatch.setattr(plain, "MIN_COMPILED_TERMS", threshold)
    monkeypatch.setattr(precision, "MIN_COMPILED_CELLS", threshold)


@pytest.fixture(scope="session")
def boxes():
    """Return classes with sharp boundaries, as `wines` does, which the mixture fits poorly."""
    X = np.random.default_rng(0).uniform(-1, 1, (900, 4))
    y = (np.abs(X[:, 0]) < 0.3) + 2 * (X[:, 1] > 0.5) * (np.abs(X[:, 0]) >= 0.3)
    return X[:300], y[:300], X[300:], y[300:]


@pytest.fixture(scope="session")
def ensemble(boxes):
    model = UncertaintyClassifier().fit(*boxes[:2])
    assert len(model.expert_weights_) > 1
    return model
