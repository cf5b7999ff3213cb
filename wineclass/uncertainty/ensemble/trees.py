"""The tree experts. scikit-learn grows the trees, and one compiled loop evaluates them all."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.ensemble.draws import DRAW_COUNT

# Limits on time.
MAX_LEAVES = 1000
MAX_RANDOM_CANDIDATES, MAX_OPTIMAL_CANDIDATES = 40, 20  # features per split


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

    is_smooth = False
    trees_per_stratum = 6

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        columns, rng = np.asfortranarray(X, np.float32), np.random.RandomState(0)
        tree = DecisionTreeClassifier(
            criterion="entropy",
            splitter="random",
            max_features=_count_candidates(X.shape[1], MAX_RANDOM_CANDIDATES),
            max_leaf_nodes=MAX_LEAVES if len(X) > 2 * MAX_LEAVES else None,
            random_state=rng,  # each fit advances it
        )
        tree_count = DRAW_COUNT * self.trees_per_stratum // (1 if is_final else 2)
        trees = [tree.fit(columns, y, weights, check_input=False).tree_ for _ in range(tree_count)]
        self._forest = Forest.from_trees(trees, [tree.value[:, 0] for tree in trees])

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        forest, tree_count = self._forest, len(self._forest.roots)
        if strata is None:
            return forest.sum_values(X) / tree_count
        sums = np.empty((len(X), forest.values.shape[1]))
        for stratum in range(DRAW_COUNT):
            rows = np.flatnonzero(strata == stratum)
            sums[rows] = forest.sum_values(X[rows], slice(stratum, None, DRAW_COUNT))
        return sums * (DRAW_COUNT / tree_count)


class BoostedTreesExpert:
    """Stochastic gradient boosting (Friedman 2002), whose optimal splits locate sharp thresholds.

    One tree per round serves all classes. scikit-learn's boosting grows one per class, and its
    faster, binned variant has no public trees for `Forest`.
    """

    is_smooth = False
    round_count, learning_rate, depth, row_fraction = 60, 0.2, 4, 0.6
    penalty = 1.0  # λ, as in XGBoost
    min_curvature = 1e-3  # bounds the target of a row that is confidently wrong

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        columns, rng = np.asfortranarray(X, np.float32), np.random.RandomState(0)
        candidate_count = _count_candidates(X.shape[1], MAX_OPTIMAL_CANDIDATES)
        tree = DecisionTreeRegressor(
            max_depth=self.depth, max_features=candidate_count, random_state=rng
        )
        indicators = np.eye(y.max() + 1)[y]  # (n_rows, n_classes)
        self._intercepts = np.log(weights @ indicators)
        logits = np.tile(self._intercepts, (len(X), 1))
        # Each class's Newton step assumes that the others stay (Friedman 2001, equation 32).
        step_size = self.learning_rate * (1 - 1 / logits.shape[1])
        trees, values = [], []
        for _ in range(self.round_count):
            probabilities = softmax(logits, axis=1)
            residuals = indicators - probabilities  # g, minus the gradient of the log-loss
            curvatures = probabilities * (1 - probabilities)  # h, the diagonal of its Hessian
            # The splits fit g / h with weights h, in which h is summed over the classes.
            row_curvatures = _round_to_grid(curvatures.sum(axis=1) + self.min_curvature)
            targets = _round_to_grid(residuals / row_curvatures[:, None])
            is_sampled = rng.random(len(X)) < self.row_fraction
            tree.fit(columns, targets, weights * row_curvatures * is_sampled, check_input=False)
            # A leaf's value is Σ g / (Σ h + λ), over all of its rows.
            leaves = tree.apply(columns, check_input=False)
            leaf_weights = np.eye(tree.tree_.node_count)[:, leaves] * weights  # (n_nodes, n_rows)
            steps = leaf_weights @ residuals / (leaf_weights @ curvatures + self.penalty)
            logits += step_size * steps[leaves]
            trees.append(tree.tree_)
            values.append(step_size * steps)
        self._forest = Forest.from_trees(trees, values)

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        return softmax(self._forest.sum_values(X) + self._intercepts, axis=1)


def _round_to_grid(values: FloatArray) -> FloatArray:
    """Round to multiples of 2⁻¹⁶, so that another processor grows the same trees for a model file.

    Equally good splits are told apart by the last digits, in which exp and BLAS differ.
    """
    return np.round(values * 2**16) / 2**16


def _count_candidates(n_features: int, max_count: int) -> int:
    """Return how many features a split tries: half of them, but fewer of a wide table's."""
    return int(min(max(n_features / 2, 2), 3 * n_features**0.5, max_count, n_features))
