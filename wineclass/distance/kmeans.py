"""K-means as a clusterer, and as a classifier that labels each cluster by majority."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin

from wineclass.core.estimators import Seed, make_generator, restore_on_failure
from wineclass.core.exceptions import InputError
from wineclass.core.state import State, read_floats, read_indices, read_number
from wineclass.core.threads import run_in_blocks
from wineclass.core.validation import (
    FloatArray,
    IndexArray,
    check_choice,
    check_columns,
    check_count,
    check_rows,
    encode_classes,
)
from wineclass.distance.lloyd import Lloyd, normalize_centers
from wineclass.metrics import METRICS
from wineclass.search.index import MAX_NUMPY_TERMS, Index

BLOCK_VALUES = 2**18  # larger blocks leave the cache, and smaller ones contend for the GIL


class Iteration(NamedTuple):
    """The centroids after one iteration, each sample's nearest centroid, and the objective."""

    centers: FloatArray
    labels: IndexArray
    inertia: float


class _BaseKMeans(BaseEstimator):
    """The clustering that `KMeans` and `KMeansClassifier` share."""

    def __init__(
        self,
        n_clusters: int | None = None,
        metric: str = "euclidean",
        n_init: int = 10,
        max_iter: int = 300,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit_clusters(self, X: FloatArray, default_count: int, state: State | None = None) -> None:
        names = [name for name, metric in METRICS.items() if metric.centroid]
        check_choice("The k-means metric", self.metric, names)
        k = default_count if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        n_init = check_count("n_init", self.n_init)
        metric = METRICS[self.metric]
        max_iter = check_count("max_iter", self.max_iter)
        self._metric_name = self.metric
        if state is not None:
            self.cluster_centers_ = read_floats(state, "centers", (k, X.shape[1]))
            self._initial_centers = read_floats(state, "initial_centers", (k, X.shape[1]))
            self.labels_ = read_indices(state, "clusters", (len(X),), k)
            self.inertia_ = read_number(state, "inertia")
            self.n_iter_ = int(read_indices(state, "iteration_count", (), max_iter + 1))
            return
        lloyd = Lloyd(metric.embed(X), metric, k, max_iter)
        best = lloyd.find_clustering(n_init, make_generator(self.random_state))
        self._initial_centers = best.initial_centers
        self.cluster_centers_, self.labels_ = best.centers, best.labels.astype(np.intp)
        self.inertia_, self.n_iter_ = float(metric.factor * best.cost), best.n_iter

    def embed(self, X: ArrayLike) -> FloatArray:
        """Map samples into the space of the centroids, such as to unit length for cosine.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The embedded samples.

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.KMeans(1, "cosine").fit([[1, 0], [0, 1]]).embed([[3, 4]])
        array([[0.6, 0.8]])
        """
        X = check_rows(self, X, fitting=False)
        return METRICS[self._metric_name].embed(X)

    def predict_cluster(self, X: ArrayLike) -> IndexArray:
        """Return the index of each sample's nearest centroid.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `cluster_centers_`.

        Examples
        --------
        >>> import wineclass as wc
        >>> model = wc.KMeansClassifier(random_state=0).fit([[0], [1], [9]], ["a", "a", "b"])
        >>> model.cluster_centers_[model.predict_cluster([[2]])]
        array([[0.5]])
        """
        return self._assign_samples(X)[1]

    def trace(self, X: ArrayLike) -> list[Iteration]:
        """Replay the iterations of the best restart, from its initial centroids.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples that were passed to `fit`.

        Returns
        -------
        list of Iteration
            ``n_iter_ + 1`` named tuples of `centers` (n_clusters, n_features), `labels`
            (n_samples,) and `inertia`. The first is the initialization, the last the result.

        Examples
        --------
        >>> import wineclass as wc
        >>> X = [[0], [2], [10], [12]]
        >>> [step.inertia for step in wc.KMeans(2, random_state=0).fit(X).trace(X)]
        [8.0, 4.0]
        """
        rows, metric = self.embed(X), METRICS[self._metric_name]
        centers, iterations = self._initial_centers[None].copy(), []
        lloyd = Lloyd(rows, metric, centers.shape[1], self.n_iter_)
        for _ in range(self.n_iter_ + 1):
            totals, labels, sizes = lloyd.assign_rows(centers)
            inertia = float(metric.factor * totals[0])
            iterations.append(Iteration(centers[0], labels[0].astype(np.intp), inertia))
            centers = lloyd.compute_centroids(labels, sizes, None)
        return iterations

    def _assign_samples(self, X: ArrayLike) -> tuple[float, IndexArray]:
        """Return the objective of `X` and each sample's cluster."""
        rows, metric = check_columns(self, X, fitting=False), METRICS[self._metric_name]
        centers = normalize_centers(metric, self.cluster_centers_[None])
        compiled = len(rows) * centers.size > MAX_NUMPY_TERMS
        clusters = np.empty(len(rows), np.intp)

        def assign_block(block: slice) -> float:
            # Validating and embedding per block reads the table from memory only once.
            index = Index(metric.term, metric.embed(rows[block]), compiled)
            costs, clusters[None, block], _ = index.assign_rows(centers)
            return costs.sum()

        try:
            totals = run_in_blocks(assign_block, len(rows), max(256, BLOCK_VALUES // rows.shape[1]))
        except InputError:
            self.embed(X)  # raises with the row number in X instead of in the block
            raise
        return float(metric.factor * sum(totals)), clusters


class KMeans(ClusterMixin, _BaseKMeans):
    """K-means clustering with the distances and centroid rules of MATLAB's ``kmeans``.

    The features are used as given, so scale or whiten them first.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of clusters. None means 8, as in scikit-learn.
    metric : {"euclidean", "cityblock", "cosine", "correlation"}, default="euclidean"
        The distance, which also determines the centroid rule.
    n_init : int, default=10
        The number of k-means++ restarts. The one with the lowest `inertia_` is kept.
    max_iter : int, default=300
        The maximum number of iterations per restart.
    random_state : int, Generator or RandomState, default=None
        Seeds the initial centroids.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centroids, in the space of `embed`.
    labels_ : ndarray of shape (n_samples,)
        Each training sample's cluster.
    inertia_ : float
        The sum of the samples' distances to their centroids, squared for "euclidean".
    n_iter_ : int
        The number of iterations of the best restart.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.KMeans(2, random_state=0).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_[model.predict([[3], [9]])]
    array([[ 1.],
           [11.]])
    >>> model.inertia_, model.score([[3], [9]])
    (4.0, -8.0)
    """

    @restore_on_failure
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, all finite.
        y : None
            Ignored.
        """
        self._fit_clusters(check_rows(self, X, fitting=True), default_count=8)
        return self

    def predict(self, X: ArrayLike) -> IndexArray:
        """Return each sample's nearest cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `cluster_centers_`.
        """
        return self.predict_cluster(X)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return minus the objective, so that higher is better.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.

        Returns
        -------
        float
            Minus `inertia_`, computed for these samples.
        """
        return -self._assign_samples(X)[0]


class KMeansClassifier(ClassifierMixin, _BaseKMeans):
    """Cluster as `KMeans` does, then predict the majority class of a sample's nearest cluster.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of clusters. None means one per class.
    metric, n_init, max_iter, random_state
        As in `KMeans`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    cluster_classes_ : ndarray of shape (n_clusters,)
        Each cluster's most frequent class; the first one if there is a tie.
    cluster_centers_, labels_, inertia_, n_iter_
        As in `KMeans`.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.KMeansClassifier(random_state=0).fit([[0], [1], [9]], ["a", "a", "b"])
    >>> model.predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    @restore_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike, *, state: State | None = None) -> Self:
        """Cluster the samples without their labels, then label the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, all finite.
        y : array-like of shape (n_samples,)
            Their class labels.
        state : dict of str to array-like, default=None
            The result of `export_state` after a fit on the same rows. It replaces the restarts.
        """
        X = check_rows(self, X, fitting=True)
        self.classes_, class_indices = encode_classes(y, len(X))
        self._fit_clusters(X, len(self.classes_), state)
        shape = len(self.cluster_centers_), len(self.classes_)
        counts = np.bincount(self.labels_ * shape[1] + class_indices, minlength=shape[0] * shape[1])
        self.cluster_classes_ = self.classes_[counts.reshape(shape).argmax(axis=1)]
        return self

    def export_state(self) -> State:
        """Return the clustering of the best restart, for a model file.

        Returns
        -------
        dict of str to array-like
            What `fit` takes as `state`.
        """
        return {
            "centers": self.cluster_centers_,
            "initial_centers": self._initial_centers,
            "clusters": self.labels_,
            "inertia": self.inertia_,
            "iteration_count": self.n_iter_,
        }

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class of each sample's nearest cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        clusters = self.predict_cluster(X)
        return self.cluster_classes_.take(clusters)
