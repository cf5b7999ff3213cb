"""One spectrum, as every spectral format returns it."""

import re
from typing import NamedTuple

import numpy as np

# Formats spell these in many ways, and spectra in different ones cannot be compared.
QUANTITY_PATTERNS = {
    "absorbance": r"absorb|absrb|\babs\b|^a$",
    "transmittance": r"transm|ytrans|% ?t\b|^t$",
    "reflectance": r"reflec|% ?r\b|^r$",
    "Kubelka-Munk": r"kubelka|kmonk|^km$",
    "log(1/R)": r"log ?\(?1/r|logd?r",
}


class Spectrum(NamedTuple):
    """The points of a spectrum. A text is empty if the file does not state it."""

    x: np.ndarray
    y: np.ndarray
    x_unit: str = ""
    quantity: str = ""  # of y, such as "absorbance"
    title: str = ""


def parse_quantity(text: str) -> str:
    """Return the quantity that the label of an ordinate names, or "" unless it names only one."""
    found = [name for name, pattern in QUANTITY_PATTERNS.items() if re.search(pattern, text, re.I)]
    return found[0] if len(found) == 1 else ""
