"""The tutorials' generated tables: spectra of oils, and a catalogue of magnitudes."""

import numpy as np
import pandas as pd

from wineclass.core.validation import FloatArray, check_choice
from wineclass.data.dataset import Dataset

# The file that `wineclass example` writes for each subset, by example.
EXAMPLE_FILES = {
    "oils": {
        "training": "known.csv",
        "samples": "bottles.csv",
        "drifted": "next_harvest.csv",
        "controls": "controls.csv",
    },
    "catalogue": {
        "training": "known.fits",
        "samples": "target.fits",
        "drifted": "deep.fits",
        "controls": "controls.fits",
    },
}

# All values below are invented: they only resemble real oils and sources.
WAVELENGTHS = np.arange(1100, 1700, 5)  # in nm
BAND_CENTERS, BAND_WIDTH = np.array([1210, 1390, 1480, 1560, 1640]), 35  # in nm
BAND_HEIGHTS = {
    "olive": np.array([1, 0.6, 0.3, 0.2, 0]),
    "hazelnut": np.array([1, 0.5, 0.5, 0.2, 0]),
    "maize": np.array([1, 0.7, 0.3, 0.4, 0]),
}
FOREIGN_BAND = np.array([0, 0, 0, 0, 1])  # which no training oil has

MEAN_COLORS = {"star": [1.2, 0.5, 0.2], "galaxy": [1.5, 0.9, 0.4], "QSO": [0.4, 0.2, 0.1]}
COLOR_SPREADS = [0.25, 0.17, 0.1]  # of u − g, g − r and r − i within a class
# By subset: the rows, the fraction of each class, the mean error, and the shift of g − r.
SURVEYS = {
    "training": (600, [1 / 3, 1 / 3, 1 / 3], 0.04, 0),
    "samples": (3000, [0.6, 0.3, 0.1], 0.12, 0),
    "drifted": (1000, [0.4, 0.3, 0.3], 0.04, 0.4),
    "controls": (60, [0.4, 0.3, 0.3], 0.04, 0.4),
}


def load_oils(subset: str = "training") -> Dataset:
    """Generate near-infrared spectra of olive, hazelnut and maize oil.

    Parameters
    ----------
    subset : {"training", "samples", "drifted", "controls"}, default="training"
        "training" has 40 spectra of each oil. "samples" has two scans of each of six bottles, with
        the extra column `declared`: B has 25% hazelnut oil, C an unknown additive, E is maize oil,
        and the others are genuine. "drifted" has 60 genuine olive oils of a later harvest, which
        differs slightly, and "controls" 20 labelled ones of that harvest.

    Returns
    -------
    Dataset
        The same rows on every call, with 120 channels from 1100 to 1695 nm.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_oils().classes
    ['hazelnut', 'maize', 'olive']
    >>> wc.load_oils("samples").X.index.unique().tolist()
    ['A', 'B', 'C', 'D', 'E', 'F']
    """
    rng = _create_generator("oils", subset)
    olive, hazelnut, maize = BAND_HEIGHTS.values()
    if subset == "samples":
        blend, spiked = 0.75 * olive + 0.25 * hazelnut, olive + 0.1 * FOREIGN_BAND
        heights, labels = [olive, blend, spiked, olive, maize, hazelnut], ["olive"] * 5
        ids, labels, scan_count = list("ABCDEF"), [*labels, "hazelnut"], 2
    elif subset == "training":
        labels, scan_count = np.repeat(list(BAND_HEIGHTS), 40).tolist(), 1
        heights = [BAND_HEIGHTS[label] for label in labels]
        ids = [f"K{number:03}" for number in range(1, len(labels) + 1)]
    else:
        prefix, count = ("H", 60) if subset == "drifted" else ("R", 20)
        heights, labels, scan_count = [olive + 0.03 * FOREIGN_BAND] * count, ["olive"] * count, 1
        ids = [f"{prefix}{number:02}" for number in range(1, count + 1)]
    index = pd.Index(ids, name="id").repeat(scan_count)
    channels = [f"{wavelength} nm" for wavelength in WAVELENGTHS]
    X = pd.DataFrame(_generate_spectra(heights, scan_count, rng), index, channels)
    y, name = pd.Series(np.repeat(labels, scan_count), index, name="oil"), _get_name("oils", subset)
    if subset in ("training", "controls"):
        return Dataset(X, y, name=name)
    return Dataset(X, name=name, extra_columns=y.to_frame("declared"))


def load_catalogue(subset: str = "training") -> Dataset:
    """Generate u, g, r and i magnitudes, with errors, of stars, galaxies and quasars.

    Parameters
    ----------
    subset : {"training", "samples", "drifted", "controls"}, default="training"
        "training" has 600 sources, about a third of each class. "samples" has 3,000, of which 10%
        are quasars, with errors three times as large. "drifted" has 1,000 whose g − r is redder by
        0.4, with 30% quasars, and "controls" 60 labelled ones like those. "samples" and "drifted"
        have the extra columns `ra`, `dec` and `true_class`, against which to check a result.

    Returns
    -------
    Dataset
        The same rows on every call.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_catalogue().classes
    ['QSO', 'galaxy', 'star']
    >>> wc.load_catalogue("samples")
    <Dataset 'catalogue samples': 3000 rows, 4 features, 0 classes>
    """
    rng = _create_generator("catalogue", subset)
    row_count, fractions, mean_error, shift = SURVEYS[subset]
    labels = rng.choice(list(MEAN_COLORS), row_count, p=fractions)
    u_g, g_r, r_i = rng.normal([MEAN_COLORS[label] for label in labels], COLOR_SPREADS).T
    r = rng.uniform(17, 21, row_count)
    g = r + g_r + shift
    errors = (mean_error * rng.uniform(0.5, 1.5, (row_count, 4))).round(3)
    magnitudes = rng.normal(np.column_stack([g + u_g, g, r, r - r_i]), errors).round(3)

    first_id = 10_000 * list(SURVEYS).index(subset) + 1
    index = pd.RangeIndex(first_id, first_id + row_count, name="source_id")
    X, y = pd.DataFrame(magnitudes, index, list("ugri")), pd.Series(labels, index, name="class")
    name, units = _get_name("catalogue", subset), dict.fromkeys("ugri", "mag")
    if subset in ("training", "controls"):
        return Dataset(X, y, errors, name=name, units=units)
    ra, dec = rng.uniform([150, 1], [152, 3], (row_count, 2)).round(6).T
    extra = pd.DataFrame({"ra": ra, "dec": dec, "true_class": labels}, index)
    units |= {"ra": "deg", "dec": "deg"}
    return Dataset(X, errors=errors, name=name, units=units, extra_columns=extra)


def _create_generator(example: str, subset: str) -> np.random.Generator:
    """Return a generator whose seed is the subset's index, so that subsets are independent."""
    check_choice("subset", subset, subsets := list(EXAMPLE_FILES[example]))
    return np.random.default_rng(subsets.index(subset))


def _get_name(example: str, subset: str) -> str:
    return example if subset == "training" else f"{example} {subset}"


def _generate_spectra(
    heights: list[FloatArray], scan_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return `scan_count` spectra for each row of `heights`, of shape (n_specimens, n_bands)."""
    bands = np.exp(-(((WAVELENGTHS - BAND_CENTERS[:, None]) / BAND_WIDTH) ** 2))
    specimens = (np.array(heights) * rng.normal(1, 0.015, np.shape(heights))) @ bands
    specimens *= rng.uniform(0.9, 1.1, (len(specimens), 1))  # the path length
    return rng.normal(specimens.repeat(scan_count, axis=0), 0.002).round(5)
