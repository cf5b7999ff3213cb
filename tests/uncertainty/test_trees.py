"""The compiled forest and the boosted trees, against scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss

from wineclass.uncertainty.ensemble.trees import BoostedTreesExpert, Forest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("max_depth", [1, 4, None])
def test_sum_values_matches_random_forest(max_depth):
    rng = np.random.default_rng(0)
    X, samples = rng.integers(20, size=(2, 700, 5)) / 2  # some samples lie on a threshold
    y = rng.integers(3, size=700)
    model = RandomForestClassifier(7, max_depth=max_depth, random_state=0).fit(X.round(), y)
    trees = [estimator.tree_ for estimator in model.estimators_]
    forest = Forest.from_trees(trees, [tree.value[:, 0] for tree in trees])
    np.testing.assert_allclose(forest.sum_values(samples) / 7, model.predict_proba(samples))
    expected = sum(estimator.predict_proba(samples) for estimator in model.estimators_[1::3])
    np.testing.assert_allclose(forest.sum_values(samples, slice(1, None, 3)), expected)


def test_boosted_trees_match_gradient_boosting(boxes):
    X, y, samples, labels = boxes
    expert = BoostedTreesExpert(X, y, np.ones(len(y)), is_final=True)
    peer = GradientBoostingClassifier(n_estimators=60, random_state=0).fit(X, y)
    losses = log_loss(labels, expert.predict_proba(samples, None))
    assert losses < log_loss(labels, peer.predict_proba(samples)) + 0.02


def test_boosted_trees_converge_to_weighted_fractions():
    X, y = np.repeat([[0.0], [1.0]], 300, axis=0), np.tile([0, 1, 2], 200)
    weights = np.where(X[:, 0] == 0, 1 + y, 3 - y).astype(float)
    probabilities = BoostedTreesExpert(X, y, weights, True).predict_proba(X[[0, -1]], None)
    np.testing.assert_allclose(probabilities, np.array([[1, 2, 3], [3, 2, 1]]) / 6, atol=1e-3)
