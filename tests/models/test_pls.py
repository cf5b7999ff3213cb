import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from wineclass.models.pls import PLSDAClassifier, compute_pls_rotations


@pytest.mark.slow
@parametrize_with_checks([PLSDAClassifier()])
def test_pls_da_scikit_learn_checks(estimator, check):
    check(estimator)


def test_compute_pls_rotations_matches_scikit_learn():
    X = np.random.default_rng(0).normal(size=(30, 50))
    X -= X.mean(axis=0)
    Y = np.eye(3)[np.arange(30) % 3]
    expected = PLSRegression(4, scale=False, tol=1e-20, max_iter=5000).fit(X, Y).transform(X)
    expected /= np.linalg.norm(expected, axis=0)
    np.testing.assert_allclose(abs(X @ compute_pls_rotations(X, Y, 4)), abs(expected), atol=1e-6)


def test_fit_is_at_chance_on_replicated_noise_with_or_without_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    X, y = rng.normal(size=(40, 200))[groups], groups % 2
    X_test, y_test = rng.normal(size=(400, 200)), np.arange(400) % 2
    grouped = PLSDAClassifier().fit(X, y, groups).predict_proba(X_test)
    ungrouped = PLSDAClassifier().fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, grouped) == pytest.approx(np.log(2), abs=0.01)
    assert log_loss(y_test, ungrouped) == pytest.approx(np.log(2), abs=0.01)


def test_predict_proba_approaches_bayes_posterior():
    y = np.arange(1000) % 2
    X = np.random.default_rng(0).normal(size=(1000, 5))
    X[:, 0] += 2 * y - 1
    probabilities = PLSDAClassifier().fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(probabilities - 1 / (1 + np.exp(-2 * X[:, 0]))).mean() < 0.03
