"""Classification by the nearest training samples."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from wineclass.core.estimators import restore_on_failure
from wineclass.core.exceptions import InputError, Option
from wineclass.core.validation import (
    FloatArray,
    IndexArray,
    check_choice,
    check_count,
    check_rows,
    encode_classes,
    encode_labels,
)
from wineclass.metrics import METRICS
from wineclass.preprocessing.whitening import compute_whitening_factor, whiten
from wineclass.search.index import Index, count_labels
from wineclass.search.minkowski import MAX_ORDER, find_minkowski_neighbors


class NearestNeighborClassifier(ClassifierMixin, BaseEstimator):
    """Predict the most frequent class among a sample's nearest training samples.

    The search is exact, and equidistant samples are ranked by row. A tied vote goes to the tied
    class with the nearest sample. The features are used as given, so scale them first.

    Parameters
    ----------
    metric : str, default="euclidean"
        A key of `wineclass.metrics.METRICS`.
    n_neighbors : int, default=1
        The number of neighbors that vote.
    covariance_of : class label, default=None
        For "mahalanobis", the class whose covariance is used. None uses all training samples.
    p : float, default=2
        For "minkowski", the order: from 1 to 20, or infinity for the Chebyshev distance.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" weights each vote by 1 / distance. If any neighbors are at distance zero,
        only those vote.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.NearestNeighborClassifier(n_neighbors=3, weights="distance")
    >>> model.fit([[0], [5], [5]], ["a", "b", "b"]).predict([[1]]).tolist()
    ['a']
    >>> model.predict_proba([[1]]).round(2)
    array([[0.67, 0.33]])
    """

    def __init__(
        self,
        metric: str = "euclidean",
        n_neighbors: int = 1,
        covariance_of: Any = None,
        *,
        p: float = 2,
        weights: str = "uniform",
    ) -> None:
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.covariance_of = covariance_of
        self.p = p
        self.weights = weights

    @restore_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store the training samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, all finite.
        y : array-like of shape (n_samples,)
            Their class labels.
        """
        check_choice("metric", self.metric, METRICS)
        check_choice("weights", self.weights, ["uniform", "distance"])
        self._metric_name, self._order = self._resolve_metric()
        metric = METRICS[self._metric_name]
        X = check_rows(self, X, fitting=True)
        self.classes_, self._class_indices = encode_classes(y, len(X))
        self._check_neighbor_count(self.n_neighbors)
        self._factor = None
        if metric.whitens:
            self._factor = compute_whitening_factor(X, y, self.covariance_of)
        rows = self._embed_rows(X)
        self._index = Index(metric.term, rows.copy() if rows is X else rows)
        return self

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int | None = None
    ) -> tuple[FloatArray, IndexArray]:
        """Find each sample's neighbors, nearest first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.
        n_neighbors : int, default=None
            The number of neighbors. None uses the estimator's.

        Returns
        -------
        distances, indices : ndarray of shape (n_samples, n_neighbors)
            The neighbors' distances, and their row indices in the training table.

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.NearestNeighborClassifier().fit([[0], [5]], ["a", "b"]).kneighbors([[4]], 2)
        (array([[1., 4.]]), array([[1, 0]]))
        """
        X = check_rows(self, X, fitting=False)
        k = self._check_neighbor_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if self._order is not None:
            return find_minkowski_neighbors(self._index.rows, self._embed_rows(X), k, self._order)
        sums, indices = self._index.nearest(self._embed_rows(X), k)
        return METRICS[self._metric_name].compute_distances(sums), indices

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return each class's fraction of the votes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. The winner of a tie is larger in the last binary digit.
        """
        class_indices, weights = self._collect_votes(X, self.n_neighbors)
        votes = count_labels(class_indices, len(self.classes_), weights)
        fractions, predicted = (
            votes / votes.sum(axis=1, keepdims=True),
            _choose_classes(class_indices, votes),
        )
        tied = np.flatnonzero(fractions.argmax(axis=1) != predicted)
        fractions[tied, predicted[tied]] = np.nextafter(fractions[tied, predicted[tied]], 1)
        return fractions

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the most votes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        class_indices, weights = self._collect_votes(X, self.n_neighbors)
        if class_indices.shape[1] <= 2:  # the nearest neighbor cannot be outvoted
            return self.classes_[class_indices[:, 0]]
        return self.classes_[
            _choose_classes(class_indices, count_labels(class_indices, len(self.classes_), weights))
        ]

    def score_by_k(self, X: ArrayLike, y: ArrayLike, max_neighbors: int) -> pd.Series:
        """Compute the accuracy for every number of neighbors k from a single search.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test samples.
        y : array-like of shape (n_samples,)
            Their class labels.
        max_neighbors : int
            The largest k, at most the number of training samples.

        Returns
        -------
        Series of shape (max_neighbors,)
            The result of `score` with ``n_neighbors=k``, indexed by k from 1.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.NearestNeighborClassifier().fit([[0], [5], [6]], ["a", "b", "b"])
        >>> model.score_by_k([[1], [7]], ["a", "b"], 3).to_dict()
        {1: 1.0, 2: 1.0, 3: 0.5}
        """
        predicted = self._vote_by_k(X, max_neighbors)
        labels, label_indices = encode_labels(y, predicted.shape[1])
        expected = pd.Index(self.classes_).get_indexer(pd.Index(labels))[label_indices]
        index = pd.Index(np.arange(len(predicted)) + 1, name="k")
        return pd.Series((predicted == expected).mean(axis=1), index, name="accuracy")

    def predict_by_k(self, X: ArrayLike, max_neighbors: int) -> NDArray[Any]:
        """Predict the classes for every number of neighbors k from a single search.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.
        max_neighbors : int
            The largest k, at most the number of training samples.

        Returns
        -------
        ndarray of shape (max_neighbors, n_samples)
            Row k - 1 is the result of `predict` with ``n_neighbors=k``.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.NearestNeighborClassifier().fit([[0], [5], [6]], ["a", "b", "b"])
        >>> model.predict_by_k([[1]], 3).tolist()
        [['a'], ['a'], ['b']]
        """
        predicted = self._vote_by_k(X, max_neighbors)
        return self.classes_[predicted]

    def _vote_by_k(self, X: ArrayLike, max_neighbors: int) -> IndexArray:
        class_indices, weights = self._collect_votes(X, check_count("max_neighbors", max_neighbors))
        votes, predicted = np.zeros((len(class_indices), len(self.classes_))), []
        for rank, neighbors in enumerate(class_indices.T):
            votes[np.arange(len(class_indices)), neighbors] += (
                1 if weights is None else weights[:, rank]
            )
            predicted.append(_choose_classes(class_indices[:, : rank + 1], votes))
        return np.array(predicted)

    def _resolve_metric(self) -> tuple[str, float | None]:
        """Return the metric's name, and the Minkowski order unless a compiled term covers it."""
        if self.metric != "minkowski":
            return self.metric, None
        if not isinstance(self.p, Real) or not (1 <= self.p <= MAX_ORDER or self.p == np.inf):
            raise InputError(f"p must be a number from 1 to {MAX_ORDER} or inf, got {self.p!r}.")
        if self.p == 1:
            return "cityblock", None
        return "minkowski", None if self.p == 2 else float(self.p)

    def _check_neighbor_count(self, n_neighbors: Any) -> int:
        if (k := check_count("n_neighbors", n_neighbors)) > len(self._class_indices):
            raise InputError(
                f"There are only {len(self._class_indices)} training samples for {k} neighbors.",
                hint="Reduce {option}.",
                option=Option("n_neighbors"),
            )
        return k

    def _embed_rows(self, X: FloatArray) -> FloatArray:
        rows = X if self._factor is None else whiten(X, self._factor)
        return METRICS[self._metric_name].embed(rows)

    def _collect_votes(self, X: ArrayLike, k: int) -> tuple[IndexArray, FloatArray | None]:
        """Return the neighbors' class indices, and their weights unless these are uniform."""
        distances, indices = self.kneighbors(X, k)
        if self.weights == "uniform":
            return self._class_indices[indices], None
        # Relative to the nearest neighbor, the weights cannot overflow, and 0/0 counts as 1.
        weights = np.ones_like(distances)
        np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
        return self._class_indices[indices], weights


def _choose_classes(class_indices: IndexArray, votes: FloatArray) -> IndexArray:
    """Return the class of the nearest neighbor among those whose class has the most votes."""
    rows = np.arange(len(class_indices))
    return class_indices[rows, votes[rows[:, None], class_indices].argmax(axis=1)]
