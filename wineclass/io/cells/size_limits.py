"""The size limits of input files, as listed in docs/formats.md."""

from wineclass.core.exceptions import FileError

MAX_UPLOAD_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_COMPRESSION_RATIO = 30  # for an archive on disk that exceeds MAX_UNPACKED_BYTES
MAX_VOTABLE_BYTES = 200_000_000
MAX_SPECTRUM_BYTES = 10_000_000
MAX_DIRECTORY_FILES = 100_000
MAX_SHEET_CELLS = 20_000_000
MAX_CELLS = 100_000_000  # in memory at once; samples that are read in chunks have no limit
MAX_COLUMNS = 25_000
MAX_LINE_CHARACTERS = 2_000_000
MAX_CLASSES = 200


def check_limit(count: int, limit: int, unit: str, hint: str) -> None:
    """Raise InputError if `count` exceeds `limit`."""
    if count > limit:
        raise FileError(f"has more than {limit:,} {unit}; {hint}.")


def check_column_count(column_count: int) -> None:
    """Raise InputError if a table has too many columns."""
    check_limit(column_count, MAX_COLUMNS, "columns", "put samples in rows, or keep fewer features")
