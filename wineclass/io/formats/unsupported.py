"""Naming the formats that cannot be read, so that a valid file is not called damaged."""

import codecs
import re

from wineclass.core.exceptions import FileError

EXPORT_TABLE = "export its table as CSV, Excel or Parquet"
EXPORT_SPECTRA = "export its spectra as JCAMP-DX or two-column text"
DESCRIPTIONS_BY_SIGNATURE = {
    rb"PEPE": f"a PerkinElmer spectrum; {EXPORT_SPECTRA}",
    rb"WDF1": f"a Renishaw WiRE file; {EXPORT_SPECTRA}",
    rb"Spectral Exte File": f"an OMNIC series; {EXPORT_SPECTRA}",
    rb"\x89HDF|CDF[\1\2\5]": f"an HDF5 or netCDF file; {EXPORT_TABLE}",
    rb"\x93NUMPY|\x80[\2-\5]": f"a NumPy array or a Python pickle; {EXPORT_TABLE}",
    rb"ARROW1|FEA1": f"an Arrow or Feather file; {EXPORT_TABLE}",
    rb"SQLite format": f"an SQLite database; {EXPORT_TABLE}",
    rb"\$FL[23]|<stata_dta>|\0{12}\xc2\xea": f"an SPSS, Stata or SAS file; {EXPORT_TABLE}",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": f"HTML, or XML other than VOTable; {EXPORT_TABLE}",
    rb'\s*(\[\s*)?\{\s*"': f"JSON; {EXPORT_TABLE}",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF document or an image; export the measurements as CSV",
    rb"(?s)BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|\(\xb5/\xfd|.{257}ustar[\0 ][0 ]": (
        "an archive other than zip or gzip; unpack it first"
    ),
}


def check_signature(start: bytes) -> None:
    """Raise InputError if a file starts like one of a known format that cannot be read."""
    for signature, description in DESCRIPTIONS_BY_SIGNATURE.items():
        if re.match(signature, start):
            raise FileError(f"is {description}.")


def is_binary(start: bytes) -> bool:
    """Return whether a file has more control characters than text in any encoding."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    # They are 8% of random bytes. UTF-16 has single NULs.
    return len(re.findall(rb"[\1-\x08\x0e-\x19]|\0\0", start[:4000])) > len(start[:4000]) / 25


def check_text(start: bytes) -> None:
    """Raise InputError if a file is binary."""
    if is_binary(start):
        raise FileError(f"is a binary file in an unknown format; {EXPORT_TABLE}.")
