import numpy as np
import pytest
from sklearn.covariance import OAS

from wineclass.core.covariance import ClassScatter


def make_rows(n_rows, n_features):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    return values / values.std(axis=0, ddof=1), np.arange(n_rows) % 3


def test_ridge_matches_scikit_learn():
    values, _ = make_rows(200, 10)
    # scikit-learn divides by n + 1 where the estimator divides by n.
    expected = OAS().fit(values).shrinkage_ * 201 / 200
    assert ClassScatter(values).ridge == pytest.approx(expected)


@pytest.mark.parametrize(("n_rows", "n_features"), [(50, 6), (20, 80)])
@pytest.mark.parametrize("pooled", [False, True])
def test_shrink_matches_formula(n_rows, n_features, pooled):
    values, classes = make_rows(n_rows, n_features)
    scatter, counts = ClassScatter(values, classes), np.bincount(classes)
    own = [np.cov(values[classes == k].T) for k in range(3)]
    common = np.average(own, axis=0, weights=counts - 1)
    target = np.diag(common.diagonal().clip(1))
    for k, actual in enumerate(scatter.shrink(0.5, pooled)):
        fraction = 0 if pooled else (counts[k] - 1) / (counts[k] - 1 + n_features / 2)
        blend, ridge = fraction * own[k] + (1 - fraction) * common, 0.5 * scatter.ridge
        expected = (1 - ridge) * blend + ridge * target
        np.testing.assert_allclose(actual.to_matrix(), expected, atol=1e-10)


def test_shrink_weights_equal_replicates():
    values, classes = make_rows(30, 4)
    weights = 1 + np.arange(30) % 2
    rows = np.arange(30).repeat(weights)
    weighted = ClassScatter(values, classes, weights).shrink()[0]
    repeated = ClassScatter(values[rows], classes[rows], groups=rows).shrink()[0]
    np.testing.assert_allclose(weighted.to_matrix(), repeated.to_matrix())
