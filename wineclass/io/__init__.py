"""Reading users' tables: from a file's cells to a Dataset, with a report of every guess.

A file passes through `sources`, `formats`, `layout`, `roles` and `values`, and `assembly` builds
the Dataset. `training` and `samples` run these stages.
"""

from wineclass.data.reading import RELATIVE, RELATIVE_PERCENT, ROLES, ErrorColumn, Reading
from wineclass.io.cells.size_limits import MAX_UPLOAD_BYTES
from wineclass.io.roles.labels import AmbiguousLabel
from wineclass.io.samples import SampleChunks, read_samples
from wineclass.io.sources import SUFFIXES, Source
from wineclass.io.training import read_table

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
