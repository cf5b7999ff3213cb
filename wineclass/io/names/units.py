"""Conversion between the units of concentrations, and between SI prefixes."""

import re
import unicodedata
from functools import lru_cache

_FRACTIONS = {"%": 1e-2, "pct": 1e-2, "percent": 1e-2, "‰": 1e-3, "permil": 1e-3}
_FRACTIONS |= {"ppm": 1e-6, "ppb": 1e-9, "ppt": 1e-12}
_PREFIXES = {"k": 1e3, "K": 1e3, "": 1, "d": 0.1, "c": 0.01, "m": 1e-3, "μ": 1e-6, "u": 1e-6}
_PREFIXES |= {"n": 1e-9, "p": 1e-12, "M": 1e6}
_QUANTITY = re.compile(rf"(100)?([{''.join(_PREFIXES)}]?)(g|[lL]|m|M|mol|s|Jy|mag|eV|Bq|pc|as)")


@lru_cache(maxsize=1024)
def parse_unit(unit: str) -> tuple[str, float] | None:
    """Return the dimension and the scale of a unit, or None if the unit is unknown."""
    unit = unicodedata.normalize("NFKC", unit).replace("arcsec", "as")
    unit = re.sub(r"[ ·.](\w+)\^?[-−]1$", r"/\1", unit).replace(" ", "")
    if (fraction := re.sub(r"wt\.?|mass|\(?[wm]/[wm]\)?", "", unit.casefold())) in _FRACTIONS:
        return "", _FRACTIONS[fraction]
    dimensions, scale = [], 1.0
    for index, quantity in enumerate(unit.split("/", 1)):
        if not (match := _QUANTITY.fullmatch(quantity)):
            return None
        is_volume = match[3] in "lL"  # a liter of a dilute solution is 1000 g, so mg/L is ppm
        dimensions.append("g" if is_volume and index else "L" if is_volume else match[3])
        size = int(match[1] or 1) * _PREFIXES[match[2]] * (1000 if is_volume else 1)
        scale = scale / size if index else size
    return ("" if dimensions == ["g", "g"] else "/".join(dimensions)), scale


def compute_conversion_factor(source_unit: str, target_unit: str) -> float | None:
    """Return the number of `target_unit` in one `source_unit`, or None if it is unknown."""
    source, target = parse_unit(source_unit), parse_unit(target_unit)
    return source[1] / target[1] if source and target and source[0] == target[0] else None
