"""The distance metrics. Each is a sum of one term per feature, between embedded rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wineclass.core.centroids import CentroidRule, make_mean_update, make_median_update
from wineclass.core.exceptions import InputError, Option
from wineclass.core.validation import FloatArray, describe_first_cell

type Term = Callable[[Any, Any], Any]

# Within this range, sums of squares neither overflow nor underflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-120, 1e120


def compute_absolute_difference(x: Any, y: Any) -> Any:
    """Return |x - y|."""
    return abs(x - y)


def compute_squared_difference(x: Any, y: Any) -> Any:
    """Return (x - y)²."""
    difference = x - y
    return difference * difference


def compute_chi2_term(x: Any, y: Any) -> Any:
    """Return (x - y)² / (x + y). The added constant maps 0/0 to 0 and is otherwise rounded off."""
    difference = x - y
    return difference * difference / (x + y + 1e-300)


def compute_intersection_term(x: Any, y: Any) -> Any:
    """Return 2 (x - min(x, y)), whose sum is lowest for the y that intersects x most."""
    difference = x - y
    return difference + abs(difference)


def normalize_rows(X: FloatArray, out: FloatArray | None = None) -> FloatArray:
    """Scale each row to unit length."""
    norms = np.sqrt(np.einsum("ij,ij->i", X, X))
    if norms.min() > MIN_MAGNITUDE:
        return np.divide(X, norms[:, None], out=out)
    maxima = np.abs(X).max(axis=1, keepdims=True)
    if not maxima.all():
        raise _make_metric_error(f"Row {maxima.argmin() + 1} is all zeros, so it has no direction.")
    return normalize_rows(X / maxima)


def standardize_rows(X: FloatArray) -> FloatArray:
    """Center each row and scale it to unit length."""
    if X.shape[1] == 1:
        raise _make_metric_error("Correlation is undefined for rows of 1 feature(s).")
    offsets = X - X[:, :1]  # exactly zero for a constant row, unlike X minus a rounded mean
    if not offsets[:, 1].all() and not (varies := offsets.any(axis=1)).all():
        raise _make_metric_error(
            f"Row {varies.argmin() + 1} is constant, so its correlation is undefined."
        )
    offsets -= np.einsum("ij->i", offsets)[:, None] / X.shape[1]  # faster than mean on short rows
    return normalize_rows(offsets, out=offsets)


def _make_metric_error(cause: str) -> InputError:
    return InputError(cause, hint="Use {option}.", option=Option("metric", "euclidean"))


@dataclass(frozen=True)
class Metric:
    """A distance: `factor` times the sum of `term` over the features, or its square `root`.

    `term` is a module-level function of a sample's value x and a training value y. It runs on
    arrays, and Numba compiles it for single numbers. The k-d tree requires it to be
    non-negative and non-decreasing as y moves away from x.

    Examples
    --------
    >>> from wineclass.metrics import METRICS
    >>> METRICS["chi2"].nonnegative, METRICS["chi2"].scaling
    (True, 'l2')
    """

    help: str
    term: Term
    factor: float = 1.0
    root: bool = False
    normalize: Callable[[FloatArray], FloatArray] | None = None  # maps the rows to unit length
    centroid: CentroidRule | None = None  # None if k-means cannot use the metric
    nonnegative: bool = False  # whether negative values are rejected
    whitens: bool = False  # whether the rows are first whitened by a fitted covariance

    @property
    def scaling(self) -> str:
        """The metric's default scaling. Standardizing would produce negative values."""
        return "l2" if self.nonnegative else "standard"

    def embed(self, X: FloatArray) -> FloatArray:
        """Validate the rows, and return them in the space in which `term` applies."""
        low, high = X.min(), X.max()
        if self.nonnegative and low < 0:
            names = " and ".join(name for name, other in METRICS.items() if other.nonnegative)
            raise InputError(
                f"{describe_first_cell(X < 0)} is negative, but {names} need non-negative values.",
                hint="Choose another metric or, if standardizing made it negative, use {option}.",
                option=Option("scaling", "l2"),
            )
        if (magnitude := max(-low, high)) != 0 and not MIN_MAGNITUDE <= magnitude <= MAX_MAGNITUDE:
            raise InputError(
                f"The largest magnitude is {magnitude:.3g}, but distances are exact only from "
                f"{MIN_MAGNITUDE:g} to {MAX_MAGNITUDE:g}: scale the features first."
            )
        return X if self.normalize is None else self.normalize(X)

    def compute_distances(self, sums: FloatArray) -> FloatArray:
        """Convert sums of terms to distances."""
        return np.sqrt(self.factor * sums) if self.root else self.factor * sums


METRICS: dict[str, Metric] = {
    "cityblock": Metric(
        "Sum of the absolute differences", compute_absolute_difference, centroid=make_median_update
    ),
    "euclidean": Metric(
        "Straight-line distance", compute_squared_difference, root=True, centroid=make_mean_update
    ),
    "chi2": Metric(
        "Squared differences relative to the values", compute_chi2_term, 0.5, nonnegative=True
    ),
    "intersection": Metric(
        "Histogram intersection: the overlap of two profiles",
        compute_intersection_term,
        factor=0.5,
        normalize=normalize_rows,
        nonnegative=True,
    ),
    # For unit rows, 1 - cos is half the squared distance, which avoids cancellation.
    "cosine": Metric(
        "One minus the cosine of the angle between two samples",
        compute_squared_difference,
        factor=0.5,
        normalize=normalize_rows,
        centroid=make_mean_update,
    ),
    "correlation": Metric(
        "One minus Pearson's correlation of two samples",
        compute_squared_difference,
        factor=0.5,
        normalize=standardize_rows,
        centroid=make_mean_update,
    ),
    "mahalanobis": Metric(
        "Euclidean distance after whitening", compute_squared_difference, root=True, whitens=True
    ),
    # This entry is the default order, p = 2. The neighbors classifier handles the other orders.
    "minkowski": Metric(
        "Distance of order p: 1 is cityblock, 2 is Euclidean", compute_squared_difference, root=True
    ),
}
