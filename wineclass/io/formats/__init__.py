"""Stage 1: decoding a file to cells. A new format is one entry in `FORMATS`."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from wineclass.io.cells.table import Input, Table
from wineclass.io.formats import astronomy
from wineclass.io.formats.arff import read_arff
from wineclass.io.formats.delimited import read_delimited
from wineclass.io.formats.matlab import read_matlab
from wineclass.io.formats.parquet import read_parquet
from wineclass.io.formats.spectra import JCAMP_SUFFIXES, read_jcamp
from wineclass.io.formats.workbooks import read_workbook

SIGNATURE_BYTES = 2**16


class Format(NamedTuple):
    """A reader, the suffixes that select it, and a pattern that matches the start of its files."""

    read: Callable[[Input], Table]
    suffixes: str
    signature: bytes


FORMATS = [
    Format(read_workbook, ".xlsx .xlsm .xlsb .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    Format(read_parquet, ".parquet .pq", rb"PAR1\x15"),
    Format(read_arff, ".arff", rb"(?i)(%.*\n|\s)*+@relation\s"),
    Format(read_matlab, ".mat", rb"MATLAB \d\.\d MAT-file"),
    Format(read_jcamp, " ".join(JCAMP_SUFFIXES), rb"(?i)##TITLE *="),
    Format(astronomy.read_fits, ".fits .fit .fts", rb"SIMPLE  ="),
    Format(astronomy.read_votable, ".vot .votable .xml", rb"(?s)\s*(?=<).*<VOTABLE"),
    Format(astronomy.read_ecsv, ".ecsv", rb"# %ECSV"),
    Format(
        astronomy.read_ipac,
        ".ipac",
        rb"\\( |\w+ *=)|(\\.*\n)*\|.*\n\|[ -]*(char|double|int|long|real)\b",
    ),
    Format(astronomy.read_cds, ".mrt .cds", rb"(?s).*\nByte-by-byte Description of file"),
    Format(astronomy.read_sextractor, "", rb"# +1 .*\n(# +\d+ .*\n)+ *[-\d][^,;\n]*\n"),
]
# Their content decides: many instruments write delimited text to a file named .xls.
GENERIC_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".tbl", ".cat", ".xls")
TABLE_SUFFIXES = (*GENERIC_SUFFIXES, *(s for entry in FORMATS for s in entry.suffixes.split()))


def read_input(source: Input) -> Table:
    """Open a table in the format of its suffix, or else of its signature, or else as text."""
    start, suffix = source.stream.read(SIGNATURE_BYTES), PurePath(source.name).suffix.lower()
    source.stream.seek(0)
    readers = [entry.read for entry in FORMATS if suffix in entry.suffixes.split()]
    readers = readers or [entry.read for entry in FORMATS if re.match(entry.signature, start)]
    if not readers and suffix == ".dat" and astronomy.find_readme_section(source):
        return astronomy.read_cds(source)
    return (readers[0] if readers else read_delimited)(source)
