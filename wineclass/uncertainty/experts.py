"""Discriminative classifiers that are fitted on the training rows and averaged over draws."""

import warnings
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.tree import DecisionTreeClassifier

from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.draws import DRAW_COUNT, Draws
from wineclass.uncertainty.folds import select_stratified
from wineclass.uncertainty.formulas import exponentiate_approximately
from wineclass.uncertainty.mixture import MixtureBuilder
from wineclass.uncertainty.precision import iter_precisions

MAX_TRAINING_ROWS, MAX_VALIDATION_TRAINING_ROWS = 10_000, 3000
MAX_LEAVES = 1000
MAX_FEATURES = 40  # candidates per split
QUANTILE_COUNT = 33
LANDMARK_COUNT = 200
KERNEL_PENALTY = 1 / 30
MAX_VALUE = 1e6  # keeps far outliers finite in float32


class FeatureViews:
    """The inputs of the experts. Their columns are in an order that the table's does not affect.

    standardized : unit variance.
    ranks : piecewise linear in the quantiles, which spreads out values that crowd together.
    oblique : the standardized features and the linear discriminants.
    """

    def __init__(self, builder: MixtureBuilder, feature_ranks: IndexArray) -> None:
        values, order = builder.hot_deck_rows.values, feature_ranks.argsort()
        is_varying = np.ptp(values, axis=0)[order] > 0
        self._order = order[is_varying] if is_varying.any() else order
        self._scale = np.maximum(values.std(axis=0), 1)[self._order]
        levels = np.linspace(0, 1, QUANTILE_COUNT)
        # Rounded, so that tied quantiles are equal in any units.
        quantiles = np.quantile(values, levels, axis=0, method="nearest").T[self._order].round(9)
        ties = quantiles[:, :, None] == quantiles[:, None, :]
        self._ranks = (np.einsum("ijk,k->ij", ties, levels) / ties.sum(axis=2)).ravel()
        # The features lie side by side on one axis, so that one interpolation serves them all.
        self._low, self._high = quantiles[:, 0], quantiles[:, -1]
        self._shifts = np.cumsum(self._high - self._low + 1) - self._high
        self._knots = (quantiles + self._shifts[:, None]).ravel()
        self._discriminants = _compute_discriminants(builder)[self._order]

    def transform(self, values: FloatArray, view: str) -> FloatArray:
        values = values[:, self._order]
        if view == "ranks":
            values.clip(self._low, self._high, out=values)
            values += self._shifts
            return np.interp(values.T, self._knots, self._ranks).T
        values.clip(-MAX_VALUE, MAX_VALUE, out=values)
        if view == "oblique":
            return np.concatenate([values, values @ self._discriminants], axis=1, dtype=np.float32)
        values /= self._scale
        return values


def _compute_discriminants(builder: MixtureBuilder) -> FloatArray:
    """Return Fisher's discriminant directions, from the shrunk pooled covariance."""
    covariance = builder.shrink(1.0, pooled=True)[0]
    [(_, precision)] = iter_precisions(covariance, np.zeros((1, len(covariance.diagonal))))
    means = np.array([rows.mean for rows in builder.classes])
    means -= means.mean(axis=0)
    directions = precision.multiply(means)
    eigenvalues, axes = np.linalg.eigh(directions @ means.T)
    axes = axes[:, eigenvalues > 1e-9 * max(eigenvalues[-1], 1e-9)]
    return directions.T @ (axes * np.where(axes[0] < 0, -1, 1))


class Expert(Protocol):
    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        """Fit. An expert that is not final serves only one validation fold."""

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        """Return the probabilities of draws, or of exact values if `strata` is None."""


class ExtraTreesExpert:
    """Extremely randomized trees, without the overhead of scikit-learn's forest on small input."""

    trees_per_draw = 6  # each draw has trees of its own

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        columns, random_state = np.asfortranarray(X, np.float32), np.random.RandomState(0)
        max_leaves = MAX_LEAVES if len(X) > 2 * MAX_LEAVES else None
        self._trees = []
        for _ in range(DRAW_COUNT * self.trees_per_draw // (1 if is_final else 2)):
            tree, tree_weights = self._make_tree(X.shape[1], weights, random_state)
            tree.criterion, tree.max_leaf_nodes = "entropy", max_leaves
            tree.random_state = random_state
            self._trees.append(tree.fit(columns, y, tree_weights, check_input=False))
            tree.random_state = None

    def _make_tree(
        self, n_features: int, weights: FloatArray, random_state: np.random.RandomState
    ) -> tuple[DecisionTreeClassifier, FloatArray]:
        count = int(min(max(n_features / 2, 2), 3 * n_features**0.5, MAX_FEATURES, n_features))
        return DecisionTreeClassifier(splitter="random", max_features=count), weights

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        X = np.ascontiguousarray(X, np.float32)
        if strata is None:
            return _average_trees(self._trees, X)
        probabilities = np.empty((len(X), self._trees[0].n_classes_))
        for stratum in range(DRAW_COUNT):
            rows = np.flatnonzero(strata == stratum)
            probabilities[rows] = _average_trees(self._trees[stratum::DRAW_COUNT], X[rows])
        return probabilities


class RandomForestExpert(ExtraTreesExpert):
    """Optimal splits on bootstrap samples, which locate sharp thresholds."""

    trees_per_draw = 4

    def _make_tree(
        self, n_features: int, weights: FloatArray, random_state: np.random.RandomState
    ) -> tuple[DecisionTreeClassifier, FloatArray]:
        counts = np.bincount(random_state.choice(len(weights), len(weights)), None, len(weights))
        max_features = min(int(n_features**0.5), MAX_FEATURES // 2)
        return DecisionTreeClassifier(max_features=max_features), weights * counts


def _average_trees(trees: list[DecisionTreeClassifier], X: np.ndarray) -> FloatArray:
    return np.divide(sum(tree.tree_.predict(X) for tree in trees), len(trees))


class LogisticExpert:
    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        self._coefficients, self._intercepts = _fit_logistic(X, y, weights, 1.0)

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        return softmax(X @ self._coefficients + self._intercepts, axis=1)


class KernelExpert:
    """Logistic regression on Nyström features of a Gaussian kernel, folded into one matrix."""

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        landmarks = X[select_stratified(y, np.ones(len(y)), LANDMARK_COUNT)[0]]
        squares = euclidean_distances(landmarks, squared=True)
        gamma = 1.5 / (squares.mean() or 1)
        self._exponent_factors = gamma * np.vstack(
            [2 * landmarks.T, -np.ones(len(landmarks)), -(landmarks**2).sum(axis=1)]
        )
        eigenvalues, axes = np.linalg.eigh(np.exp(-gamma * squares))
        whitening = axes[:, eigenvalues > 1e-3] / np.sqrt(eigenvalues[eigenvalues > 1e-3])
        features = self._compute_kernel(X) @ whitening
        coefficients, self._intercepts = _fit_logistic(features, y, weights, KERNEL_PENALTY)
        self._coefficients = whitening @ coefficients

    def _compute_kernel(self, X: FloatArray) -> FloatArray:
        left = np.column_stack([X, np.einsum("ij,ij->i", X, X), np.ones(len(X))])
        return exponentiate_approximately(left @ self._exponent_factors)

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        chunks = np.array_split(X, len(X) // 256 + 1)  # so that the kernel matrix stays in cache
        logits = np.vstack([self._compute_kernel(chunk) @ self._coefficients for chunk in chunks])
        return softmax(logits + self._intercepts, axis=1)


def _fit_logistic(
    X: FloatArray, y: IndexArray, weights: FloatArray, penalty: float
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and the intercepts, with one column per class. Overwrites X."""
    X -= (mean := X.mean(axis=0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(alpha=penalty, tol=1e-3, max_iter=100)
        model.fit(X, y, weights)
    parameters = np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ mean])
    if parameters.shape[1] == 1:
        parameters = parameters * [0, 1]
    return parameters[:-1], parameters[-1]


class ExpertKind(NamedTuple):
    expert_type: type[Expert]
    view: str
    floor: float  # added to the probabilities: a finite forest gives 0 for "unlikely"


SCREENING_EXPERTS = ["logistic regression", "kernel logistic regression"]
EXPERTS = {
    "extra trees": ExpertKind(ExtraTreesExpert, "ranks", 0.02),
    "oblique extra trees": ExpertKind(ExtraTreesExpert, "oblique", 0.02),
    "random forest": ExpertKind(RandomForestExpert, "ranks", 0.02),
    "logistic regression": ExpertKind(LogisticExpert, "standardized", 0.002),
    "kernel logistic regression": ExpertKind(KernelExpert, "standardized", 0.002),
}


class ExpertSet:
    """The named experts, fitted on the rows of one mixture builder."""

    def __init__(
        self, names: list[str], builder: MixtureBuilder, feature_ranks: IndexArray, is_final: bool
    ) -> None:
        rows = builder.hot_deck_rows
        max_count = MAX_TRAINING_ROWS if is_final else MAX_VALIDATION_TRAINING_ROWS
        subset, weights = select_stratified(rows.classes, rows.weights, max_count)
        # Rounded, because the trees break ties between splits by the last digits of the weights.
        rows = rows if len(subset) == len(rows.values) else rows.take(subset)
        weights = np.ceil(weights / weights.mean() * 1024 - 1e-6) / 1024
        self._views = FeatureViews(builder, feature_ranks)
        self._experts = []
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for expert_type, view, _ in map(EXPERTS.__getitem__, names):
                X = self._views.transform(rows.values, view)
                self._experts.append((expert_type(X, rows.classes, weights, is_final), view))
                del X  # before the next view is allocated

    def predict_proba(self, values: FloatArray, strata: IndexArray | None = None) -> FloatArray:
        """Return shape (n_values, n_classes, n_experts)."""
        names = {view for _, view in self._experts}
        views = {name: self._views.transform(values, name) for name in names}
        return np.dstack([expert.predict_proba(views[v], strata) for expert, v in self._experts])

    def average_draws(self, draws: Draws, n_samples: int) -> FloatArray:
        """Return shape (n_samples, n_classes, n_experts)."""
        probabilities = self.predict_proba(draws.values, draws.strata)
        index = draws.rows, np.arange(len(draws.rows))
        averaging = csr_array((draws.weights, index), shape=(n_samples, len(draws.rows)))
        sums = averaging @ probabilities.reshape(len(draws.rows), -1)
        return sums.reshape(n_samples, *probabilities.shape[1:])
