import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import wineclass as wc
from wineclass.preprocessing.scaling import SCALINGS

WINE = wc.load_wine()
X, Y = WINE.X.to_numpy(), WINE.labels
UNITS = 10.0 ** np.array([-15, 0, 15, -200, 200, 3, -3, -15, -15, 1, 2, -30, 30])


@parametrize_with_checks([*map(wc.Scaler, SCALINGS), wc.Whitener()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scaler_matches_scikit_learn():
    expected = {
        "none": X,
        "l2": normalize(X, axis=0),
        "standard": StandardScaler().fit_transform(X),
    }
    for scaling in SCALINGS:
        scaler = wc.Scaler(scaling).fit(X)
        np.testing.assert_allclose(scaler.transform(X), expected[scaling], atol=1e-12)
        np.testing.assert_allclose(scaler.inverse_transform(expected[scaling]), X)


def test_scaler_without_mean():
    expected = StandardScaler(with_mean=False).fit_transform(X)
    np.testing.assert_allclose(wc.Scaler(with_mean=False).fit_transform(X), expected)


def test_scaler_preserves_missing_values():
    incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    expected = StandardScaler().fit_transform(incomplete)
    np.testing.assert_allclose(wc.Scaler().fit_transform(incomplete), expected, atol=1e-12)
    expected = incomplete / np.sqrt(np.nansum(incomplete**2, axis=0))
    np.testing.assert_allclose(wc.Scaler("l2").fit_transform(incomplete), expected)


@pytest.mark.parametrize("step", [wc.Scaler(), wc.Scaler("l2"), wc.Whitener(), wc.Whitener(2)])
def test_transformers_are_unit_invariant(step):
    expected = step.fit_transform(X, Y)
    np.testing.assert_allclose(step.fit_transform(X * UNITS, Y), expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_scaler_handles_constant_and_empty_columns():
    table = np.tile([[0.1 + 0.2, 0, np.nan, 7e-15], [0.3, 0, np.nan, 7e-15]], (5000, 1))
    np.testing.assert_allclose(wc.Scaler().fit_transform(table)[0], [0, 0, np.nan, 0], atol=1e-12)
    np.testing.assert_allclose(wc.Scaler("l2").fit_transform(table)[0], [0.01, 0, np.nan, 0.01])


def test_scaler_keeps_a_small_relative_spread():
    days = 2_460_000 + np.linspace(0, 1e-4, 11)[:, None]
    assert wc.Scaler().fit_transform(days).std() == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("label", [None, 1, 2, 3])
def test_whitener_factor_is_upper_cholesky_of_inverse(label):
    rows = X if label is None else X[label == Y]
    G = np.linalg.cholesky(np.linalg.inv(np.cov(rows.T))).T
    np.testing.assert_allclose(wc.Whitener(label).fit_transform(X, Y), X @ G.T, atol=1e-9)


@pytest.mark.parametrize(
    "extra",
    [np.full(178, 0.1), np.zeros(178), X[:, 0], 100 - X[:, :5].sum(axis=1)],
    ids=["constant", "zeros", "copy", "remainder"],
)
def test_whitener_ignores_a_redundant_feature(extra):
    whitener = wc.Whitener().fit(np.c_[X, extra])
    assert not np.tril(whitener.factor_, -1).any()
    expected = pdist(X, "mahalanobis")
    np.testing.assert_allclose(pdist(whitener.transform(np.c_[X, extra])), expected, rtol=1e-8)


@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize("n_rows", [1, 2, 5, 13])
def test_whitener_shrinks_a_small_class(n_rows, copies):
    rows = np.r_[np.arange(n_rows).repeat(copies), np.arange(59, 178, 2)]
    model = make_pipeline(wc.Whitener(1), wc.NearestNeighborClassifier())
    predicted = model.fit(X[rows], Y[rows]).predict(X[60::2])
    assert (predicted == Y[60::2]).mean() > 0.7  # guessing gets 0.5
    assert (model.fit(X[rows] * UNITS, Y[rows]).predict(X[60::2] * UNITS) == predicted).all()


def test_transformers_refuse_invalid_settings():
    with pytest.raises(ValueError, match="scaling cannot be 'minmax': choose one of none, l2"):
        wc.Scaler("minmax").fit(X)
    with pytest.raises(ValueError, match=r"names no class, 4: choose from \[1, 2, 3\]"):
        wc.Whitener(4).fit(X, Y)
    with pytest.raises(ValueError, match="give labels"):
        wc.Whitener(1).fit(X)


def test_whitener_in_blocks_gives_unit_covariance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 100)) @ rng.normal(size=(100, 100))
    np.testing.assert_allclose(np.cov(wc.Whitener().fit_transform(X).T), np.eye(100), atol=1e-6)
