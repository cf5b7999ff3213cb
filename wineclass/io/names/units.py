"""Converting units with astropy, which is imported only if two spellings differ."""

import re
import unicodedata
import warnings
from functools import lru_cache
from math import inf, isclose
from typing import Any

_FRACTIONS = {"%": 1e-2, "pct": 1e-2, "percent": 1e-2, "‰": 1e-3, "permil": 1e-3}
_FRACTIONS |= {"ppm": 1e-6, "ppb": 1e-9, "ppt": 1e-12}
_MASS_BASIS = re.compile(r"wt\.?|mass|\(?[wm]/[wm]\)?| ")
_MASS_RATIO = re.compile(r"[kKmμunp]?g/(100 ?)?[kKdm]?[gLl]")
# Laboratories' spellings, and those of astropy.
_SPELLINGS = [
    (r"/ ?100 ?g", "/hg"),
    (r"/ ?100 ?m[lL]", "/dL"),
    (r"\bKg", "kg"),
    (r"^([mμun]?)M$", r"\1mol/L"),
    (r"(?i)(?<=meter)s$", ""),
    ("−", "-"),
]


def is_concentration_unit(text: str) -> bool:
    """Return whether a word is a unit such as ppm, wt% or mg/L."""
    return _MASS_BASIS.sub("", text.casefold()) in _FRACTIONS or bool(_MASS_RATIO.fullmatch(text))


def is_known_unit(text: str) -> bool:
    """Return whether a text is a unit, possibly followed by its basis."""
    return is_concentration_unit(text) or _split_basis(text)[0] is not None


def _split_basis(text: str) -> tuple[Any, str]:
    """Return the unit or None, and the words after it, as in "mg/kg dry weight" or "‰ VPDB"."""
    words = text.split()
    for count in range(len(words), 0, -1):
        if (unit := _parse_unit(" ".join(words[:count]))) is not None:
            return unit, " ".join(words[count:]).casefold()
    return None, ""


@lru_cache(maxsize=1024)
def _parse_unit(text: str) -> Any:
    """Return an astropy unit, or None if the text is no unit."""
    if not re.search(r"[^\W\d_]|[%‰°]", text := unicodedata.normalize("NFKC", text)):
        return None
    from astropy import units

    if fraction := _FRACTIONS.get(_MASS_BASIS.sub("", text.casefold())):
        return units.Unit(fraction)
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    for spelling in (text, text.lower() if text.isupper() else text):  # JCAMP-DX writes 1/CM
        with warnings.catch_warnings(action="ignore"):
            unit = units.Unit(spelling, parse_strict="silent")
        if isinstance(unit, units.UnitBase) and not isinstance(unit, units.UnrecognizedUnit):
            # A liter of a dilute solution weighs a kilogram, so mg/L is ppm.
            return unit * units.L / units.kg if unit.is_equivalent("kg/L") else unit
    return None


def compute_conversion_factor(source_unit: str, target_unit: str) -> float | None:
    """Return the number of `target_unit` in one `source_unit`, or None if it is unknown."""
    if not source_unit or not target_unit:
        return None
    if source_unit == target_unit:
        return 1.0
    (source, source_basis), (target, target_basis) = map(_split_basis, (source_unit, target_unit))
    if source is None or target is None:
        return 1.0 if source_unit.casefold() == target_unit.casefold() else None
    if len({source_basis, target_basis} - {""}) > 1 or not source.is_equivalent(target):
        return None
    factor = float(source.to(target))
    return factor if 0 < factor < inf else None


def is_same_unit(first: str, second: str) -> bool:
    """Return whether two texts are spellings of one unit, as 1/CM and cm-1 are."""
    return isclose(compute_conversion_factor(first, second) or 0, 1)
