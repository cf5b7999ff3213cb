"""Partial least squares discriminant analysis (PLS-DA)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_triangular
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state

from wineclass.core.probabilities import fit_logit_scale
from wineclass.core.state import State, read_floats, read_indices
from wineclass.core.validation import (
    FloatArray,
    check_count,
    check_groups,
    check_rows,
    encode_classes,
)
from wineclass.data.folds import assign_array_folds, iter_folds
from wineclass.preprocessing.channels import get_channel_positions

MAX_COMPONENTS = 20
FOLD_COUNT = 5
MAX_LOGIT_SCALE = np.exp(1)  # a discriminant is rarely underconfident, so it is sharpened little


class PLSDAClassifier(ClassifierMixin, BaseEstimator):
    """PLS-DA: linear discriminant analysis of the scores of a PLS regression on the classes.

    Cross-validation chooses the number of components, and a temperature that calibrates the
    probabilities. A missing value is replaced by its feature's training mean.

    Parameters
    ----------
    n_components : int, default=None
        The number of latent variables. None chooses the fewest, up to 20, whose log-loss is
        within one standard error of the lowest.
    scale : bool, default=None
        Whether to autoscale the features. None does so unless the columns are channels.
    random_state : int or None, default=0
        The seed of the folds.

    Attributes
    ----------
    n_components_ : int
        The number of latent variables in use.
    coef_ : ndarray of shape (n_classes, n_features)
        The logits are ``(X - mean_) @ coef_.T + intercept_``.

    Examples
    --------
    >>> import wineclass as wc
    >>> wines = wc.load_wine()
    >>> PLSDAClassifier().fit(wines.X, wines.y).score(wines.X, wines.y) > 0.97
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        scale: bool | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        state: State | None = None,
    ) -> Self:
        """Choose the number of components, calibrate the probabilities, and fit on every row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. NaN is missing.
        y : array-like of shape (n_samples,)
            The class labels.
        groups : array-like of shape (n_samples,), default=None
            The specimen of each row. Replicates share a fold.
        state : dict of str to array-like, default=None
            The result of `export_state` after a fit on the same rows. It replaces the fit.
        """
        self.__dict__.pop("classes_", None)  # a failed fit leaves the classifier unfitted
        count = MAX_COMPONENTS if self.n_components is None else self.n_components
        check_count("n_components", count)
        rng = check_random_state(self.random_state)
        values = check_rows(self, X, fitting=True, allow_nan=True)
        classes, class_indices = encode_classes(y, len(values))
        if state is not None:
            shape = len(classes), values.shape[1]
            self.mean_ = read_floats(state, "means", shape[1:])
            self.coef_ = read_floats(state, "coefficients", shape)
            self.intercept_ = read_floats(state, "intercepts", shape[:1])
            self.n_components_ = int(read_indices(state, "component_count", (), count + 1))
            self.classes_ = classes
            return self
        count = min(count, *values.shape)
        observed_counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
        mean = np.nansum(values, axis=0) / observed_counts
        centered = _center(values, mean)
        scales = np.ones(len(mean))
        is_spectra = get_channel_positions(getattr(self, "feature_names_in_", [])) is not None
        if not is_spectra if self.scale is None else self.scale:
            deviations = centered.std(axis=0)
            scales = np.where(deviations > 1e-12 * np.abs(mean), deviations, np.inf)
            centered /= scales
        targets = np.eye(len(classes))[class_indices]
        log_priors = np.log(targets.mean(axis=0))

        logits = np.zeros((count, *targets.shape))
        groups = check_groups(groups, len(class_indices))
        folds = assign_array_folds(values, class_indices, groups, FOLD_COUNT, rng)
        for train, test in iter_folds(folds) if folds.any() else []:
            center = centered[train].mean(axis=0)
            directions, means = _fit_discriminants(centered[train] - center, targets[train], count)
            scores = (centered[test] - center) @ directions
            terms = scores.T[:, :, None] * means[:, None] - means[:, None] ** 2 / 2
            logits[:, test] = terms.cumsum(axis=0)
        calibrations = [
            fit_logit_scale(part, class_indices, MAX_LOGIT_SCALE, log_priors) for part in logits
        ]
        if self.n_components is None:
            losses = np.array([row_losses for _, row_losses in calibrations])
            excess = losses - losses[losses.mean(axis=1).argmin()]
            is_tied = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(class_indices))
            count = int(is_tied.argmax()) + 1

        factor = calibrations[count - 1][0]
        directions, means = _fit_discriminants(centered, targets, count)
        self.mean_, self.coef_ = mean, factor * (directions @ means).T / scales
        self.intercept_ = log_priors - factor * (means**2).sum(axis=0) / 2
        self.n_components_, self.classes_ = count, classes
        return self

    def export_state(self) -> State:
        """Return the linear model, for a model file.

        Returns
        -------
        dict of str to array-like
            What `fit` takes as `state`.
        """
        return {
            "means": self.mean_,
            "coefficients": self.coef_,
            "intercepts": self.intercept_,
            "component_count": self.n_components_,
        }

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the class probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. NaN is missing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        values = check_rows(self, X, fitting=False, allow_nan=True)
        return softmax(_center(values, self.mean_) @ self.coef_.T + self.intercept_, axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. NaN is missing.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def compute_pls_rotations(X: FloatArray, Y: FloatArray, count: int) -> FloatArray:
    """Return R such that X @ R are the PLS2 scores of centered X; zero past the rank.

    This is Dayal and MacGregor's kernel algorithm. It equals scikit-learn's NIPALS, but never
    deflates X, which dominates the time for spectra.
    """
    rotations, loadings = np.zeros((2, count, X.shape[1]))
    cross_products = X.T @ Y
    tolerance = 1e-20 * np.vdot(cross_products, cross_products)
    for index in range(count):
        eigenvalues, eigenvectors = np.linalg.eigh(cross_products.T @ cross_products)
        if eigenvalues[-1] <= tolerance:
            break
        weights = cross_products @ eigenvectors[:, -1]
        rotation = weights - loadings @ weights @ rotations
        scores = X @ rotation
        norm = np.linalg.norm(scores)
        rotations[index], loadings[index] = rotation / norm, scores @ X / norm
        cross_products -= np.outer(loadings[index], rotations[index] @ cross_products)
    return rotations.T


def _fit_discriminants(
    X: FloatArray, targets: FloatArray, count: int
) -> tuple[FloatArray, FloatArray]:
    """Return directions with unit within-class covariance, and the class means along them.

    The whitening is triangular, so the first k directions form the model with k components.
    """
    rotations = compute_pls_rotations(X, targets, count)
    scores = X @ rotations
    means = scores.T @ targets / np.maximum(targets.sum(axis=0), 1)
    residuals = scores - targets @ means.T
    factor = np.linalg.cholesky((residuals.T @ residuals + 1e-6 * np.eye(count)) / len(X))
    whitening = solve_triangular(factor, np.eye(count), lower=True)
    return rotations @ whitening.T, whitening @ means


def _center(values: FloatArray, mean: FloatArray) -> FloatArray:
    centered = np.subtract(values, mean, order="C")
    centered[np.isnan(centered)] = 0
    return centered
