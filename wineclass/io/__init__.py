"""Reading users' tables: from a file's cells to a Dataset, with a report of every guess."""

from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT, ROLES, ErrorColumn, Reading
from wineclass.io.cells.size_limits import MAX_UPLOAD_BYTES
from wineclass.io.reference import read_table
from wineclass.io.roles.labels import AmbiguousLabel
from wineclass.io.samples import SampleChunks, read_samples
from wineclass.io.sources import SUFFIXES, Source

__all__ = [
    "MAX_UPLOAD_BYTES",
    "RELATIVE",
    "RELATIVE_PERCENT",
    "ROLES",
    "SUFFIXES",
    "AmbiguousLabel",
    "ErrorColumn",
    "Reading",
    "SampleChunks",
    "Source",
    "read_samples",
    "read_table",
]
