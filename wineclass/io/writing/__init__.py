"""Writing result tables atomically, in the format that the path's suffix names."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count, filterfalse
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from wineclass.core.exceptions import InputError
from wineclass.io.writing.encoders import ENCODERS, TableEncoder, WriteChunk, encode_csv

type PathLike = str | os.PathLike[str]


class TableWriter:
    """Appends DataFrames to one table. `open_table_writer` creates it."""

    def __init__(self, file: BinaryIO, encoder: TableEncoder, stack: ExitStack) -> None:
        self._file, self._encoder, self._stack = file, encoder, stack
        self._write_chunk: WriteChunk | None = None

    def write(self, frame: pd.DataFrame, units: Mapping[str, str] | None = None) -> None:
        """Append rows. A named index is written first, and only the first call's `units` count."""
        table = _convert_frame(frame)
        if self._write_chunk is None:
            units = units or {}
            schema = pa.schema(
                field.with_metadata({"unit": units[field.name]}) if units.get(field.name) else field
                for field in table.schema
            )
            self._write_chunk = self._stack.enter_context(self._encoder(self._file, schema))
        self._write_chunk(table)


@contextmanager
def open_table_writer(
    path: PathLike, inputs: Iterable[PathLike | None] = ()
) -> Iterator[TableWriter]:
    """Open a table for writing in chunks. The file appears only once it is complete.

    The suffix of `path` selects the format, and a pipe or a device gets CSV. `inputs` are files
    that must not be overwritten. An unknown suffix or unwritable path raises InputError on entry.
    """
    with write_atomically(path, inputs) as file, ExitStack() as stack:
        yield TableWriter(file, _get_encoder(Path(path)), stack)


def check_output_suffix(path: PathLike) -> None:
    """Raise InputError if `open_table_writer` would not know the format of `path`."""
    _get_encoder(Path(path))


def to_csv(frame: pd.DataFrame, header: bool = True) -> bytes:
    """Return `frame` as UTF-8 CSV, with its index if that has a name.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe. With
    ``header=False``, the result can be appended to an earlier one.
    """
    return encode_csv(_convert_frame(frame), header)


def encode_frame(frame: pd.DataFrame, suffix: str, units: Mapping[str, str]) -> bytes:
    """Return the content of a file of `frame`, in the format of `suffix`."""
    with ExitStack() as stack:
        TableWriter(file := io.BytesIO(), ENCODERS[suffix], stack).write(frame, units)
    return file.getvalue()


def _get_encoder(path: Path) -> TableEncoder:
    if _is_stream(path):
        return ENCODERS[".csv"]
    if path.suffix.lower() not in ENCODERS:
        raise InputError(
            f"The suffix of {path} names no output format; use one of {', '.join(ENCODERS)}."
        )
    return ENCODERS[path.suffix.lower()]


def _convert_frame(frame: pd.DataFrame) -> pa.Table:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_convert_column(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _convert_column(column: pd.Series) -> pa.Array:
    """Keep numbers, booleans and timestamps, and convert everything else to text."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iufb":
        return pa.array(column).dictionary_decode()
    return (
        pa.array(column) if dtype.kind in "iufbM" else pa.array(column.astype("str"), pa.string())
    )


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a file descriptor, which cannot be replaced."""
    is_descriptor = path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.exists() and not path.is_dir() and (is_descriptor or not path.is_file())


@contextmanager
def write_atomically(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an exception."""
    path = Path(path)
    # A directory of spectra is an input with all the files in it.
    candidates = (
        [path, *path.resolve().parents, *Path(os.path.abspath(path)).parents]
        if path.is_file()
        else []
    )
    existing_inputs = [one for one in inputs if one and Path(one).exists()]
    if any(candidate.samefile(one) for candidate in candidates for one in existing_inputs):
        raise InputError(f"{path} is one of the inputs; choose another name for the output.")
    if path.is_dir():
        raise InputError(f"{path} is a directory; give the name of a file to write.")
    try:
        with path.open("ab") if _is_stream(path) else _open_replacement(path) as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"{path} could not be written: {os.strerror(error.errno)}.") from error


@contextmanager
def _open_replacement(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"The directory {path.parent} does not exist; create it first.")
    if not all(os.access(one, os.W_OK) for one in (target, target.parent) if one.exists()):
        raise InputError(f"{path} is not writable; choose another name for the output.")
    temporary_path = target.with_name(f".wineclass-{secrets.token_hex(6)}.part")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
        try:
            temporary_path.replace(target)
        except OSError as error:  # Windows cannot replace a file that Excel has open
            other_paths = (target.with_stem(f"{target.stem} ({n})") for n in count(2))
            other_path = temporary_path.rename(next(filterfalse(os.path.lexists, other_paths)))
            raise InputError(
                f"{path} could not be replaced ({error.strerror}); it may be open in another"
                f" program. The output is in {other_path}."
            ) from error
    finally:
        temporary_path.unlink(missing_ok=True)
