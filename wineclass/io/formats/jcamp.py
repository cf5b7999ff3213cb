"""JCAMP-DX, decoded here because the package jcamp 1.3 fails on valid compressed lines."""

import re

import numpy as np

from wineclass.core.exceptions import FileError
from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.formats.spectrum import Spectrum, parse_quantity

JCAMP_SUFFIXES = (".jdx", ".dx", ".jcm")
# In JCAMP-DX's compressed forms, a letter stands for the sign and the first digit of a value
# (SQZ), of a difference from the previous value (DIF) or of a repeat count (DUP).
SQZ, DIF, DUP = "ihgfedcba@ABCDEFGHI", "rqponmlkj%JKLMNOPQR", "STUVWXYZs"
PLAIN_TOKEN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]\d+)?|\?"
JCAMP_TOKEN = re.compile(rf"{PLAIN_TOKEN}|[{SQZ}{DIF}{DUP}]\d*\.?\d*")


def parse_jcamp(text: str) -> list[Spectrum]:
    """Return the spectrum of each block. Invalid data raise ValueError or LookupError."""
    blocks = [_parse_records(block) for block in re.split(r"(?mi)^(?=[ \t]*##TITLE *=)", text)]
    if spectra := [_parse_block(b) for b in blocks if "XYDATA" in b or "XYPOINTS" in b]:
        return spectra
    kind = "NTUPLES" if any("NTUPLES" in block for block in blocks) else "a peak table or no data"
    raise FileError(f"is JCAMP-DX with {kind}; export the full spectrum as XYDATA or as text.")


def _parse_records(text: str) -> dict[str, str]:
    records = re.findall(r"(?ms)^\s*##([^=\n]*)=(.*?)(?=^\s*##|\Z)", re.sub(r"\$\$.*", "", text))
    return {re.sub(r"[\s/_-]", "", label).upper(): value.strip() for label, value in records}


def _parse_block(fields: dict[str, str]) -> Spectrum:
    def get_number(label: str) -> float:
        return float(({"XFACTOR": "1", "YFACTOR": "1"} | fields)[label].replace(",", "."))

    form, *lines = (fields.get("XYDATA") or fields["XYPOINTS"]).splitlines()
    check_column_count(point_count := int(fields["NPOINTS"]))
    if "++" in form:
        x = np.linspace(get_number("FIRSTX"), get_number("LASTX"), point_count)
        y = np.array(_decode_ordinates(lines, point_count))
    else:
        tokens = re.findall(r"[^\s,;]+", " ".join(lines).replace("?", "nan"))
        x, y = np.array(tokens, float).reshape(-1, 2).T * [[get_number("XFACTOR")], [1]]
    if len(y) != point_count:
        raise ValueError(f"{len(y)} values for NPOINTS={point_count}")
    x_unit, y_unit, title = (fields.get(label, "") for label in ("XUNITS", "YUNITS", "TITLE"))
    return Spectrum(x, y * get_number("YFACTOR"), x_unit, parse_quantity(y_unit), title)


def _decode_ordinates(lines: list[str], point_count: int) -> list[float]:
    """Decode (X++(Y..Y)) lines. After a difference, the next line repeats the last value."""
    values: list[float] = []
    difference = None
    for line in lines:
        for index, token in enumerate(JCAMP_TOKEN.findall(line)[1:]):
            letter, digits = token[0], token[1:]
            if letter in DUP:
                for _ in range(min(int(f"{DUP.index(letter) + 1}{digits}") - 1, point_count)):
                    values.append(values[-1] + (difference or 0))
            elif letter in DIF:
                difference = float(f"{DIF.index(letter) - 9}{digits}")
                values.append(values[-1] + difference)
            else:
                number = f"{SQZ.index(letter) - 9}{digits}" if letter in SQZ else token
                value = float(number.replace("?", "nan"))
                if index or difference is None:
                    values.append(value)
                elif len(values) < point_count and not np.isclose(value, values[-1]):
                    raise ValueError(f"the check value {value:g} differs from {values[-1]:g}")
                difference = None
            if len(values) > point_count:
                return values
    return values
