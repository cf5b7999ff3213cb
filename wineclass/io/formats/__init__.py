"""Stage 1: decoding a file to cells. A new format is one entry in `FORMATS`."""

import codecs
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from wineclass.io.cells.table import Input, Table
from wineclass.io.formats import astronomy
from wineclass.io.formats.arff import read_arff
from wineclass.io.formats.delimited import read_delimited
from wineclass.io.formats.instruments import INSTRUMENT_SUFFIXES, OPUS_SIGNATURE, SPA_SIGNATURE
from wineclass.io.formats.jcamp import JCAMP_SUFFIXES
from wineclass.io.formats.matlab import read_matlab
from wineclass.io.formats.parquet import read_parquet
from wineclass.io.formats.r_data import R_SUFFIXES, read_r_data
from wineclass.io.formats.spectra import read_spectrum_file
from wineclass.io.formats.unsupported import check_signature, check_text, is_binary
from wineclass.io.formats.workbooks import read_workbook

SIGNATURE_BYTES = 2**16


class Format(NamedTuple):
    """A reader, the suffixes that select it, and a pattern that matches the start of its files."""

    read: Callable[[Input], Table]
    suffixes: str
    signature: bytes
    is_binary: bool = False


FORMATS = [
    Format(read_workbook, ".xlsx .xlsm .xlsb .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0", True),
    Format(read_parquet, ".parquet .pq", rb"PAR1\x15", True),
    Format(read_arff, ".arff", rb"(?i)(%.*\n|\s)*+@relation\s"),
    Format(read_matlab, ".mat", rb"MATLAB \d\.\d MAT-file", True),
    Format(read_r_data, " ".join(R_SUFFIXES), rb"RD[AXB][23]\n|X\n\0\0\0"),
    Format(read_spectrum_file, " ".join(JCAMP_SUFFIXES), rb"(?i)##TITLE *="),
    Format(
        read_spectrum_file,
        " ".join(INSTRUMENT_SUFFIXES),
        b"%s|%s" % (OPUS_SIGNATURE, SPA_SIGNATURE),
        True,
    ),
    Format(astronomy.read_fits, ".fits .fit .fts", rb"SIMPLE  =", True),
    Format(astronomy.read_votable, ".vot .votable .xml", rb"(?s)\s*(?=<).*<(\w+:)?VOTABLE"),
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
    """Open a table in the format of its signature, or else of its suffix, or else as text."""
    start = source.stream.read(SIGNATURE_BYTES).removeprefix(codecs.BOM_UTF8)
    source.stream.seek(0)
    suffix = PurePath(source.name).suffix.lower()
    by_signature = [entry for entry in FORMATS if re.match(entry.signature, start)]
    by_suffix = [entry for entry in FORMATS if suffix in entry.suffixes.split()]
    if by_signature:
        return max(by_signature, key=by_suffix.__contains__).read(source)
    if suffix not in R_SUFFIXES:  # R compresses its files with bzip2 or xz
        check_signature(start)
    if by_suffix and (is_binary(start) or not by_suffix[0].is_binary):
        return by_suffix[0].read(source)
    if suffix == ".dat" and astronomy.find_readme_section(source):
        return astronomy.read_cds(source)
    if source.options.encoding is None:
        check_text(start)
    return read_delimited(source)
