"""The tree experts. scikit-learn grows the trees, and one compiled loop evaluates them all."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.draws import DRAW_COUNT

# Limits on time.
MAX_LEAVES = 1000
MAX_SPLIT_CANDIDATES = 40


class Forest(NamedTuple):
    """The nodes of several trees in common arrays. A leaf is its own child."""

    roots: NDArray[np.uint32]  # (n_trees,)
    features: NDArray[np.uint32]  # (n_nodes,)
    thresholds: FloatArray  # (n_nodes,)
    children: NDArray[np.uint32]  # (n_nodes, 2): for values up to the threshold, and above it
    values: FloatArray  # (n_nodes, n_classes)

    @classmethod
    def from_trees(cls, trees: list[Any], values: list[FloatArray]) -> Self:
        """Join the `tree_` attributes of fitted trees, with these values of their nodes."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        left, right, features, thresholds = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold")
        )
        is_leaf = left == right
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        features[is_leaf] = 0
        roots, features, children = (part.astype(np.uint32) for part in (roots, features, children))
        return cls(roots, features, thresholds, children, np.vstack(values))

    def sum_values(self, X: FloatArray, trees: slice = slice(None)) -> FloatArray:
        """Return the sum of the values of each row's leaves, in these trees."""
        from wineclass.uncertainty.compiled import sum_leaf_values

        rows = np.ascontiguousarray(X, np.float32)  # as scikit-learn compares them
        return sum_leaf_values(rows, self.roots[trees].copy(), *self[1:])


class ExtraTreesExpert:
    """Extremely randomized trees (Geurts, Ernst and Wehenkel 2006).

    Each stratum of draws has trees of its own, so a sample's draws together pass every tree once.
    """

    trees_per_stratum = 6

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        columns, rng = np.asfortranarray(X, np.float32), np.random.RandomState(0)
        max_leaves = MAX_LEAVES if len(X) > 2 * MAX_LEAVES else None
        trees = []
        for _ in range(DRAW_COUNT * self.trees_per_stratum // (1 if is_final else 2)):
            splitter, max_features, tree_weights = self._randomize_tree(X.shape[1], weights, rng)
            tree = DecisionTreeClassifier(
                criterion="entropy",
                splitter=splitter,
                max_features=max_features,
                max_leaf_nodes=max_leaves,
                random_state=rng,
            )
            trees.append(tree.fit(columns, y, tree_weights, check_input=False).tree_)
        self._forest = Forest.from_trees(trees, [tree.value[:, 0] for tree in trees])

    def _randomize_tree(
        self, n_features: int, weights: FloatArray, rng: np.random.RandomState
    ) -> tuple[str, int, FloatArray]:
        """Return one tree's splitter, its number of candidates per split, and its rows' weights."""
        count = min(max(n_features / 2, 2), 3 * n_features**0.5, MAX_SPLIT_CANDIDATES, n_features)
        return "random", int(count), weights

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        forest, tree_count = self._forest, len(self._forest.roots)
        if strata is None:
            return forest.sum_values(X) / tree_count
        sums = np.empty((len(X), forest.values.shape[1]))
        for stratum in range(DRAW_COUNT):
            rows = np.flatnonzero(strata == stratum)
            sums[rows] = forest.sum_values(X[rows], slice(stratum, None, DRAW_COUNT))
        return sums * (DRAW_COUNT / tree_count)


class RandomForestExpert(ExtraTreesExpert):
    """Optimal splits on bootstrap samples (Breiman 2001), which locate sharp thresholds."""

    trees_per_stratum = 4

    def _randomize_tree(
        self, n_features: int, weights: FloatArray, rng: np.random.RandomState
    ) -> tuple[str, int, FloatArray]:
        repeats = np.bincount(rng.choice(len(weights), len(weights)), minlength=len(weights))
        return "best", min(int(n_features**0.5), MAX_SPLIT_CANDIDATES // 2), weights * repeats


class BoostedTreesExpert:
    """Stochastic gradient boosting (Friedman 2002), with one tree per round for all classes."""

    round_count, learning_rate, depth, row_fraction, penalty = 60, 0.2, 4, 0.6, 1.0
    feature_fraction, splitter, min_leaf = 0.5, "best", 1

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        X, rng = np.asfortranarray(X, np.float32), np.random.RandomState(0)
        targets = np.eye(y.max() + 1)[y]
        self._intercepts = np.log(weights @ targets)
        logits = np.tile(self._intercepts, (len(X), 1))
        n_features = X.shape[1]
        max_features = int(min(max(n_features * self.feature_fraction, 2), 20, n_features))
        trees, values = [], []
        for _ in range(self.round_count):
            probabilities = softmax(logits, axis=1)
            residuals = targets - probabilities
            curvatures = probabilities * (1 - probabilities)
            row_curvatures = curvatures.sum(axis=1) + 1e-3
            is_sampled = rng.random(len(X)) < self.row_fraction
            tree = DecisionTreeRegressor(
                splitter=self.splitter,
                max_depth=self.depth,
                max_features=max_features,
                random_state=rng,
                min_weight_fraction_leaf=self.min_leaf / 100,
            )
            steps = residuals / row_curvatures[:, None]
            tree.fit(
                X,
                steps[:, 1:] if steps.shape[1] == 2 else steps,
                weights * row_curvatures * is_sampled,
                check_input=False,
            )
            leaves = tree.apply(X, check_input=False)
            sums = np.zeros((2, tree.tree_.node_count, targets.shape[1]))
            np.add.at(sums[0], leaves, weights[:, None] * residuals)
            np.add.at(sums[1], leaves, weights[:, None] * curvatures)
            step = self.learning_rate * sums[0] / (sums[1] + self.penalty)
            step *= 1 - 1 / targets.shape[1]
            logits += step[leaves]
            trees.append(tree.tree_)
            values.append(step)
        self._forest = Forest.from_trees(trees, values)

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        return softmax(self._forest.sum_values(X) + self._intercepts, axis=1)
