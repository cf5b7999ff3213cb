"""Opening and unpacking a path or an upload, and naming it in every error."""

import csv
import gzip
import hashlib
import io
import os
import re
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

import pyarrow as pa

from wineclass.core.exceptions import FileError, InputError
from wineclass.io.cells import background
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.size_limits import (
    MAX_COMPRESSION_RATIO,
    MAX_DIRECTORY_FILES,
    MAX_UNPACKED_BYTES,
    MAX_UPLOAD_BYTES,
    check_limit,
)
from wineclass.io.cells.table import Input, Options, Table, select_sheet
from wineclass.io.formats import TABLE_SUFFIXES, read_input
from wineclass.io.formats.base import make_damage_error, translate_parser_errors
from wineclass.io.formats.spectra import (
    BINARY_SUFFIXES,
    SPECTRUM_SUFFIXES,
    TEXT_SUFFIXES,
    read_spectra,
)
from wineclass.io.formats.text import make_encoding_error

type Source = str | os.PathLike[str] | bytes | bytearray | memoryview

SUFFIXES = (*TABLE_SUFFIXES, ".gz", ".zip")
HIDDEN_PATH = re.compile(r"(^|/)(\.[^/.]|__MACOSX/|$)")
DOCUMENTATION_NAME = re.compile(r"(?i)read_?me|licen[cs]e")
BUFFER_BYTES = 2**21
UTF8_FLAG = 0x800


class File:
    """A table on disk or in memory, or a directory of spectra."""

    def __init__(self, source: Source, name: str | None) -> None:
        self.source = Path(source) if isinstance(source, str | os.PathLike) else bytes(source)
        self.path = self.source.absolute() if isinstance(self.source, Path) else None
        self.name = name or (self.path.name if self.path else "table")

    def start_checksum(self) -> Future[str]:
        """Compute the SHA-256 in a thread. A directory's covers its files' paths and contents."""

        def compute_checksum() -> str:
            digest = hashlib.sha256()
            openers = self._list_spectra(Notes()) if self._is_directory() else {"": self._open}
            for name, open_stream in openers.items():
                digest.update(os.fsencode(name))
                with open_stream() as stream:
                    hashlib.file_digest(cast(io.BufferedIOBase, stream), lambda: digest)
            return digest.hexdigest()

        return background.get_pool().submit(compute_checksum)

    @contextmanager
    def open_table(self, options: Options) -> Iterator[Table]:
        """Yield the open table. An InputError inside the block is prefixed with the file's name."""
        try:
            with _translate_read_errors(self.name), ExitStack() as stack:
                if options.decimal not in (None, ".", ","):
                    raise InputError("the decimal mark must be a point or a comma.")
                if self._is_directory():
                    yield read_spectra(self._list_spectra(notes := Notes()), options, notes)
                else:
                    stream = stack.enter_context(self._open())
                    directory = self.path and self.path.parent
                    yield _unpack_and_read(Input(stream, self.name, options, directory), stack)
        except FileError as error:
            error.subject = self.name
            raise
        except InputError as error:
            error.args = (f"{self.name}: {error.cause}",)
            raise

    def _is_directory(self) -> bool:
        return self.path is not None and self.path.is_dir()

    def _list_spectra(self, notes: Notes) -> dict[str, Callable[[], IO[bytes]]]:
        assert self.path is not None
        found = list(islice(self.path.rglob("*"), MAX_DIRECTORY_FILES + 1))
        check_limit(len(found), MAX_DIRECTORY_FILES, "files", "choose the directory of the spectra")
        paths = {path.relative_to(self.path).as_posix(): path for path in found}
        names = _select_files([n for n in paths if paths[n].is_file()], SPECTRUM_SUFFIXES, notes)
        return {name: partial(io.FileIO, paths[name]) for name in names}

    def _open(self) -> BinaryIO:
        if isinstance(self.source, Path):
            return self.source.open("rb")
        hint = "open it from its path instead"
        check_limit(len(self.source), MAX_UPLOAD_BYTES, "bytes, the limit for an upload", hint)
        return io.BytesIO(self.source)


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise make_encoding_error(getattr(error, "encoding", "one encoding")) from error
    except (csv.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            location = "while reading"
            if error.filename:
                path = Path(str(error.filename)).absolute()
                is_named = path.name == Path(name).name
                location = f"searched in {path.parent}" if is_named else str(path)
            raise InputError(f"{error.strerror} ({location[:300]}).") from error
        raise make_damage_error(error) from error


def _unpack_and_read(source: Input, stack: ExitStack) -> Table:
    if not source.stream.seekable():
        raise FileError("is a pipe; save the table to a file first.")
    if not (size := source.get_size()):
        raise FileError("is empty; save the table again.")
    limit = max(MAX_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * size if source.directory else 0)
    check_size = partial(
        check_limit, limit=limit, unit="bytes when unpacked", hint="unpack it first"
    )
    is_gzip = source.stream.read(2) == b"\x1f\x8b"
    source.stream.seek(0)
    open_packed: Callable[[], IO[bytes] | gzip.GzipFile]
    if is_gzip:
        name, open_packed = re.sub(r"(?i)\.gz$", "", source.name), partial(gzip.open, source.stream)
    elif source.name.lower().endswith(".zip"):
        with translate_parser_errors():
            archive = zipfile.ZipFile(source.stream)
        check_size(sum(member.file_size for member in archive.infolist()))
        members = {_decode_member_name(member): member for member in archive.infolist()}
        names = _select_files(members, (*TABLE_SUFFIXES, *SPECTRUM_SUFFIXES), source.notes)
        is_spectrum = [name.lower().endswith(SPECTRUM_SUFFIXES) for name in names]
        if source.options.sheet is None and sum(is_spectrum) > 1:
            names = _select_files(names, SPECTRUM_SUFFIXES, source.notes)
            openers = {name: partial(archive.open, members[name]) for name in names}
            return read_spectra(openers, source.options, source.notes)
        name = names[0]
        if len(names) > 1:
            name = names[select_sheet(names, source.options.sheet, 0, source.notes, "file")]
            source = replace(source, options=replace(source.options, sheet=None))
        open_packed = partial(archive.open, members[name])
    else:
        return read_input(source)
    # Most formats need to seek, and a file on disk keeps the memory use constant.
    unpacked = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    for part in _iter_unpacked(open_packed):
        check_size(unpacked.tell() + len(part))
        unpacked.write(part)
    unpacked.seek(0)
    # astropy needs a read-only stream.
    stream = stack.enter_context(open(unpacked.fileno(), "rb", closefd=False))  # noqa: SIM115
    return read_input(replace(source, stream=stream, name=name))


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return a POSIX path. Windows can write backslashes, and macOS UTF-8 without its flag."""
    name = member.filename.replace("\\", "/")
    with suppress(UnicodeError):
        name = name if member.flag_bits & UTF8_FLAG else name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)


def _iter_unpacked(open_packed: Callable[[], IO[bytes] | gzip.GzipFile]) -> Iterator[bytes]:
    with translate_parser_errors(), open_packed() as packed:
        yield from iter(partial(packed.read, BUFFER_BYTES), b"")


def _select_files(names: Iterable[str], suffixes: tuple[str, ...], notes: Notes) -> list[str]:
    """Return the sorted names of the data files, without hidden files and documentation."""
    visible = sorted(name for name in names if not HIDDEN_PATH.search(name))
    exported = {name.rpartition(".")[0] for name in visible if name.lower().endswith(TEXT_SUFFIXES)}
    originals = {  # a spectrum that is also there as text must not count twice
        name
        for name in visible
        if name.lower().endswith(BINARY_SUFFIXES) and {name, name.rpartition(".")[0]} & exported
    }
    selected = [
        name
        for name in visible
        if name.lower().endswith(suffixes)
        and name not in originals
        and not DOCUMENTATION_NAME.match(PurePosixPath(name).name)
    ]
    if not selected:
        raise FileError(f"contains no file with a suffix such as {', '.join(suffixes[:4])}.")
    notes.add_names("Other files are left out", sorted({*visible} - {*selected}))
    return selected
