"""Preprocessing steps for spectra and compositions. Each row is a sample."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from wineclass.core.exceptions import InputError
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray, check_choice, check_rows
from wineclass.preprocessing.channels import is_monotonic, parse_headers
from wineclass.preprocessing.row_transformer import (
    Jacobian,
    LowRankJacobian,
    RowTransformer,
    SparseJacobian,
)
from wineclass.preprocessing.tags import AllowNanMixin

MAX_POLYNOMIAL_ORDER = 6
ZERO_REPLACEMENT = 0.65  # the usual multiple of the detection limit in compositional analysis

type Range = tuple[float, float]


class StandardNormalVariate(RowTransformer):
    """Center each spectrum and divide it by its standard deviation (SNV).

    >>> StandardNormalVariate().fit_transform([[1, 2, 3], [10, 30, 50]])
    array([[-1.,  0.,  1.],
           [-1.,  0.,  1.]])
    """

    def _fit_rows(self, X: FloatArray) -> None:
        _check_feature_count(X, 2, "SNV")

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        count = X.shape[1]
        result = _center_rows(X)
        gains = _invert(np.sqrt(np.vecdot(result, result) / (count - 1)))
        result *= gains
        terms = [_get_centering_term(count), (result, result / (count - 1))]
        return result, LowRankJacobian(gains, terms)


class MultiplicativeScatterCorrection(RowTransformer):
    """Remove each spectrum's offset and gain relative to the mean training spectrum (MSC).

    >>> MultiplicativeScatterCorrection().fit([[1, 2, 4]]).transform([[12, 14, 18]])
    array([[1., 2., 4.]])
    """

    def _fit_rows(self, X: FloatArray) -> None:
        _check_feature_count(X, 2, "MSC")

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        reference = _center_rows(self.mean_[None])[0]
        slope_weights = reference / (reference @ reference or 1)
        centered = _center_rows(X)
        gains = _invert(centered @ slope_weights)
        centered *= gains
        terms = [_get_centering_term(X.shape[1]), (centered, slope_weights)]
        return centered + self.mean_.mean(), LowRankJacobian(gains, terms)


class SavitzkyGolayFilter(RowTransformer):
    """Smooth or differentiate each spectrum, as `scipy.signal.savgol_filter` does.

    Channels count as equally spaced, and a derivative is per channel, in column order.
    `window` is the odd number of channels in each fit of a polynomial of degree `order`.
    No window reaches across a position in `breaks`, such as a gap between two spectral ranges.

    >>> SavitzkyGolayFilter(3, 2, 1).fit_transform([[1, 4, 9, 16]]).round(6)
    array([[2., 4., 6., 8.]])
    """

    def __init__(
        self, window: int = 15, order: int = 2, derivative: int = 0, breaks: Sequence[float] = ()
    ) -> None:
        self.window = window
        self.order = order
        self.derivative = derivative
        self.breaks = breaks

    def _check_parameters(self) -> None:
        if not isinstance(self.window, Integral) or self.window < 1 or self.window % 2 == 0:
            raise InputError(f"The window must be a positive odd integer, got {self.window!r}.")
        _check_order("polynomial order", self.order, min(self.window - 1, MAX_POLYNOMIAL_ORDER))
        _check_order("derivative", self.derivative, self.order)

    def _fit_rows(self, X: FloatArray) -> None:
        from scipy.signal import savgol_filter  # slow to import

        _check_feature_count(X, self.window, "The Savitzky-Golay window")
        if (shortest := np.diff(self._find_segment_edges()).min()) < self.window:
            raise InputError(
                f"The Savitzky-Golay window has {self.window} channels, but a range has only "
                f"{shortest}. Widen that range, or filter before selecting the ranges."
            )
        # Row i holds the weights that evaluate the polynomial at a window's channel i.
        self.weights_ = savgol_filter(
            np.eye(self.window), self.window, self.order, self.derivative, axis=0
        )

    def _find_segment_edges(self) -> IndexArray:
        """Return the first channel of each segment between `breaks`, and then the channel count."""
        segments = np.searchsorted(np.sort(self.breaks), _get_ordered_positions(self))
        return np.r_[0, np.flatnonzero(np.diff(segments)) + 1, len(segments)]

    def _build_matrix(self) -> csr_array:
        channels = np.arange(self.n_features_in_)
        edges = self._find_segment_edges() if self.breaks else np.array([0, len(channels)])
        # Each channel's window stays inside its segment, from `first` up to `stop`.
        first, stop = (np.repeat(edge, np.diff(edges)) for edge in (edges[:-1], edges[1:]))
        starts = (channels - self.window // 2).clip(first, stop - self.window)
        columns = starts[:, None] + np.arange(self.window)
        indices = np.repeat(channels, self.window), columns.ravel()
        return csr_array((self.weights_[channels - starts].ravel(), indices))

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        matrix = self._build_matrix()
        return X @ matrix.T, SparseJacobian(matrix)

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the filtered values and errors. A window that contains a limit gives NaN."""
        result = super().transform_measurements(measurements)
        if measurements.limits is None:
            return result
        is_censored = np.abs(measurements.limits) @ abs(self._build_matrix()).T > 0
        errors = None if result.errors is None else np.where(is_censored, np.nan, result.errors)
        return result._replace(X=result.X.mask(is_censored), errors=errors, limits=None)


class BaselineCorrection(RowTransformer):
    """Subtract each spectrum's least-squares polynomial in the channel position (detrending).

    >>> BaselineCorrection(1).fit_transform([[1, 5, 3]]).round(6)
    array([[-1.,  2., -1.]])
    """

    def __init__(self, order: int = 2) -> None:
        self.order = order

    def _check_parameters(self) -> None:
        _check_order("polynomial order", self.order, MAX_POLYNOMIAL_ORDER)

    def _fit_rows(self, X: FloatArray) -> None:
        _check_feature_count(X, self.order + 2, f"A baseline of order {self.order}")
        positions = _get_ordered_positions(self)
        scaled = (positions - positions.mean()) / np.ptp(positions)
        self.basis_ = np.linalg.qr(np.vander(scaled, self.order + 1)).Q.T

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        jacobian = LowRankJacobian(np.ones(1), [(vector, vector) for vector in self.basis_])
        return X - X @ self.basis_.T @ self.basis_, jacobian


class RowNormalizer(RowTransformer):
    """Divide each row by its "l2" norm, or the sum ("area") or "max" of its absolute values.

    >>> RowNormalizer("area").fit_transform([[1, 3]])
    array([[0.25, 0.75]])
    """

    _interpolates = False

    def __init__(self, norm: str = "l2") -> None:
        self.norm = norm

    def _check_parameters(self) -> None:
        check_choice("The norm", self.norm, ("l2", "area", "max"))

    def _fit_rows(self, X: FloatArray) -> None:
        _check_feature_count(X, 2, "Normalization")

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        if self.norm == "l2":
            result = X * (gains := _invert(np.sqrt(np.vecdot(X, X))))
            return result, LowRankJacobian(gains, [(result, result)])
        gradients = np.sign(X)
        if self.norm == "max":
            gradients *= np.arange(X.shape[1]) == np.abs(X).argmax(axis=1, keepdims=True)
        gains = _invert(np.vecdot(X, gradients))  # a norm is x times its gradient
        result = X * gains
        return result, LowRankJacobian(gains, [(result, gradients)])


class CenteredLogRatio(RowTransformer):
    """Take the natural logarithm of each part divided by the row's geometric mean (CLR).

    A zero is a part below the detection limit, which is taken to be the part's lowest positive
    training value. `transform` substitutes 0.65 times that limit, and `transform_measurements`
    returns an upper limit.

    >>> CenteredLogRatio().fit_transform([[1, 10, 100]]).round(3)
    array([[-2.303,  0.   ,  2.303]])
    """

    _interpolates = False

    def _fit_rows(self, X: FloatArray) -> None:
        _check_feature_count(X, 2, "CLR")
        if (X < 0).any() or not (is_positive := X > 0).any():
            raise InputError(
                "Negative values in data, or no positive ones: CLR needs amounts, so it cannot "
                "follow a logarithm, SNV or a derivative."
            )
        lowest = X.min(axis=0, where=is_positive, initial=np.inf)
        self.detection_limits_ = np.where(np.isfinite(lowest), lowest, lowest.min())

    def _linearize(self, X: FloatArray) -> tuple[FloatArray, Jacobian]:
        positive = np.where(X > 0, X, ZERO_REPLACEMENT * self.detection_limits_)
        result = _center_rows(np.log(positive))
        gains = np.reciprocal(positive, out=positive)
        return result, LowRankJacobian(gains, [_get_centering_term(X.shape[1])])

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the log-ratios with their errors. Values of zero or less become upper limits."""
        is_zero = self._check_values(measurements.X) <= 0
        if measurements.limits is None and not is_zero.any():
            return super().transform_measurements(measurements)
        limits = np.where(is_zero, -1.0, 0 if measurements.limits is None else measurements.limits)
        # The geometric mean uses the substitutes; the result is then moved back to the limit.
        X = measurements.X * np.where((limits < 0) & ~is_zero, ZERO_REPLACEMENT, 1)
        result = super().transform_measurements(measurements._replace(X=X, limits=limits))
        return result._replace(X=result.X - (limits < 0) * np.log(ZERO_REPLACEMENT))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class RangeSelector(AllowNanMixin, SelectorMixin, BaseEstimator):
    """Keep the channels whose positions lie between two bounds, inclusive.

    `other_ranges` holds further pairs of bounds, whose channels are kept too.
    The bounds are in either order, in the unit of the column names; for an array, column indices.

    >>> spectra = pd.DataFrame([[1, 2, 3]], columns=["nm_900", "nm_950", "nm_1000"])
    >>> RangeSelector(940, 1000).fit(spectra).get_feature_names_out()
    array(['nm_950', 'nm_1000'], dtype=object)
    """

    def __init__(self, low: float, high: float, other_ranges: Sequence[Range] = ()) -> None:
        self.low = low
        self.high = high
        self.other_ranges = other_ranges

    def list_ranges(self) -> list[Range]:
        """Return each range as its lower and upper bound."""
        return [(min(pair), max(pair)) for pair in [(self.low, self.high), *self.other_ranges]]

    def find_gaps(self) -> list[float]:
        """Return the middle of each gap between the ranges, which may overlap."""
        lows, highs = np.sort(self.list_ranges(), axis=0).T
        return ((highs[:-1] + lows[1:]) / 2)[highs[:-1] < lows[1:]].tolist()

    def _check_parameters(self) -> None:
        for low, high in (self.low, self.high), *self.other_ranges:
            if np.isnan([low, high]).any():
                raise InputError(f"The bounds must be numbers, got {low} and {high}.")

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the channels of `X`, of shape (n_samples, n_features); `y` is ignored."""
        self.__dict__.pop("support_", None)
        self._check_parameters()
        count = check_rows(self, X, fitting=True, allow_nan=True).shape[1]
        positions = parse_headers(X.columns if isinstance(X, pd.DataFrame) else range(count))
        if positions is None:
            raise InputError(
                "A range needs column names that are wavelengths or wavenumbers, such as 1100."
            )
        support = np.zeros(count, bool)
        for low, high in self.list_ranges():
            if not (is_inside := (low <= positions) & (positions <= high)).any():
                raise InputError(
                    f"No channel lies between {low:g} and {high:g}: the channels run from "
                    f"{positions.min():g} to {positions.max():g}."
                )
            support |= is_inside
        self.support_ = support
        return self

    def transform_measurements(self, measurements: Measurements) -> Measurements:
        """Return the values, errors and limits of the selected channels."""
        keep = self._get_support_mask()
        check_rows(self, measurements.X, fitting=False, allow_nan=True)
        return measurements.select_columns(measurements.X.columns[keep])

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "support_")
        return self.support_


def _check_order(name: str, value: Any, maximum: int) -> None:
    if not isinstance(value, Integral) or not 0 <= int(value) <= maximum:
        raise InputError(f"The {name} must be an integer from 0 to {maximum}, got {value!r}.")


def _check_feature_count(X: FloatArray, minimum: int, step_name: str) -> None:
    if X.shape[1] < minimum:
        raise InputError(
            f"{step_name} needs at least {minimum} columns, but there are {X.shape[1]} feature(s)."
        )


def _get_ordered_positions(step: RowTransformer) -> FloatArray:
    """Return the fitted columns' positions, or their indices if the names are not numeric."""
    positions = parse_headers(getattr(step, "feature_names_in_", []))
    if positions is None:
        return np.arange(float(step.n_features_in_))
    if not is_monotonic(positions):
        raise InputError("The channels must be in ascending or descending order: sort the columns.")
    return positions


def _center_rows(X: FloatArray) -> FloatArray:
    centered = X - X[:, :1]  # makes a constant row exactly zero
    centered -= centered.mean(axis=1, keepdims=True)
    return centered


def _get_centering_term(count: int) -> tuple[FloatArray, FloatArray]:
    return np.ones(count), np.full(count, 1 / count)


def _invert(scales: FloatArray) -> FloatArray:
    """Return 1 / scales as a column. A constant row, whose scale is 0, is left unscaled."""
    return 1 / np.where(scales == 0, 1, scales)[:, None]
