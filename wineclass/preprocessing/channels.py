"""The channels of a spectrum: their positions, and the interpolation of missing ones."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from wineclass.core.validation import FloatArray

MIN_CHANNEL_COUNT = 20  # fewer numbered columns, such as x1 to x8, are separate variables
_HEADER_PATTERN = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(\D*(?:-1\W?)?)")
# By a word of the header. Units come first, since they say more.
_AXIS_TITLES = {
    "nm": "wavelength (nm)",
    **dict.fromkeys(["um", "µm", "μm"], "wavelength (µm)"),  # the micro sign, and Greek mu
    **dict.fromkeys(["å", "angstrom"], "wavelength (Å)"),
    "ppm": "chemical shift (ppm)",
    **dict.fromkeys(["wavelength", "wl", "lambda"], "wavelength"),
    **dict.fromkeys(["wavenumber", "wn"], "wavenumber"),
}


def parse_headers(headers: Iterable[Any]) -> FloatArray | None:
    """Return the number in each header, or None unless the text around it is always the same."""
    matches = [_HEADER_PATTERN.fullmatch(str(header).strip()) for header in headers]
    parts = [match.groups() for match in matches if match]
    if len(parts) < len(matches) or len({(prefix, suffix) for prefix, _, suffix in parts}) != 1:
        return None
    return np.array([float(number.replace(",", ".")) for _, number, _ in parts])


def describe_axis(header: Any) -> str:
    """Return the quantity and unit of the channels' positions, as far as a header states them.

    >>> [describe_axis(header) for header in ("nm_1100", "wavenumber_811", "4000 cm-1", "X12")]
    ['wavelength (nm)', 'wavenumber', 'wavenumber (cm⁻¹)', 'wavelength or wavenumber']
    """
    words = re.findall(r"cm\W{0,3}[-−]1(?!\d)|cm⁻¹|[a-zµμå]+", str(header).lower())
    if any(re.fullmatch(r"cm.*[1¹]", word) for word in words):
        return "Raman shift (cm⁻¹)" if "raman" in words else "wavenumber (cm⁻¹)"
    titles = (title for word, title in _AXIS_TITLES.items() if word in words)
    return next(titles, "wavelength or wavenumber")


def is_monotonic(positions: FloatArray) -> bool:
    """Return whether the positions strictly ascend or strictly descend."""
    spacings = np.diff(positions)
    return bool((spacings > 0).all() or (spacings < 0).all())


def get_channel_positions(features: Iterable[Any]) -> FloatArray | None:
    """Return the wavelengths or wavenumbers of a table's columns, if it holds spectra.

    That takes at least 20 names, such as ``X1100`` or ``1100 cm-1``, which differ only in a number
    that ascends or descends. Names that count the columns (``V1, V2, ...``) are not positions.

    >>> get_channel_positions([f"nm_{position}" for position in range(1100, 1200, 2)])[:3]
    array([1100., 1102., 1104.])
    >>> get_channel_positions(["alcohol", "ash"]) is None
    True
    """
    positions = parse_headers(features)
    if positions is None or len(positions) < MIN_CHANNEL_COUNT or not is_monotonic(positions):
        return None
    is_counter = positions[0] in (0, 1) and (np.diff(positions) == 1).all()
    return None if is_counter else positions


def fill_missing_values(X: FloatArray, reference: FloatArray, *, interpolate: bool) -> FloatArray:
    """Return `X` with each NaN replaced by `reference`, scaled to the row's observed values.

    With `interpolate`, the row's difference from the scaled reference is interpolated across
    each gap and added, so that a spectrum stays continuous.
    """
    missing = np.isnan(X)
    if not missing.any():
        return X
    reference_sums = ~missing @ np.abs(reference)
    gains = np.nansum(np.abs(X), axis=1) / np.where(reference_sums > 0, reference_sums, np.inf)
    estimates = np.where(gains > 0, gains, 1)[:, None] * reference
    if interpolate:
        for row in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
            observed = np.flatnonzero(~missing[row])
            residuals = X[row, observed] - estimates[row, observed]
            estimates[row] += np.interp(np.arange(X.shape[1]), observed, residuals)
    return np.where(missing, estimates, X)
