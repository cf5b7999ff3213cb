"""The .wcm archive of JSON and named arrays. docs/model-files.md specifies its format."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from wineclass import __version__
from wineclass.core.exceptions import InputError
from wineclass.core.state import read_floats
from wineclass.core.text import replace_unprintable
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.errors import parse_error
from wineclass.models import method_storage
from wineclass.models.methods import Method
from wineclass.models.model import Model, fit_as_given
from wineclass.models.predictor import list_estimators
from wineclass.models.schema import FORMAT_VERSION, Decision, Header
from wineclass.models.table_storage import (
    Arrays,
    decode_rows,
    decode_table,
    encode_rows,
    encode_table,
)
from wineclass.models.version_1 import upgrade_header

MODEL_SUFFIX = ".wcm"
HEADER_MEMBER = "model.json"
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_JSON_BYTES = 100_000_000  # parsed JSON takes about ten times this in memory
LIBRARIES = "scikit-learn", "numpy", "scipy", "pandas"  # whose releases can change results
TRAINING_ROWS_NOTICE = "The model file contains the training rows: share it only as you would them."


class Probes(NamedTuple):
    """Test samples, and the named results that the writing release gave for them."""

    samples: Dataset
    assessment: Arrays
    claims: Arrays


@dataclass(frozen=True)
class ModelFile:
    """The checked content of a model file, from which `fit` creates the model."""

    header: Header
    checksum: str
    method: Method
    searched_method: Method | None
    data: Dataset
    validation: Dataset | None
    fit_params: Arrays
    state: Arrays
    held_out: FloatArray | None
    probes: Probes
    notes: list[str]  # the stored settings that this release does not follow

    def fit(self, use_state: bool) -> Model:
        """Return the model, from its stored state or else by a complete fit."""
        header, decision = self.header, self.header.decision or Decision()
        fit_params: dict[str, Any] = self.fit_params | ({"state": self.state} if use_state else {})
        seed = header.random_state
        return replace(
            fit_as_given(self.method, self.data, seed, self.validation, **fit_params),
            searched_method=self.searched_method,
            scores=header.scores,
            fit_params=self.fit_params,
            alpha=decision.alpha,
            error=decision.error,
        )


def is_model_path(path: object) -> bool:
    """Return whether this is a path or file name with the suffix of a model file."""
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == MODEL_SUFFIX


def check_model_path(path: str | os.PathLike[str]) -> None:
    """Refuse an output name by which the file would later be taken for a table."""
    if not is_model_path(path):
        raise InputError(f"{path} is not a model file's name: end it with {MODEL_SUFFIX}.")


@cache
def list_versions() -> dict[str, str]:
    """Return the versions of this package and of the libraries that compute its results."""
    return {"wineclass": __version__} | {name: version(name) for name in LIBRARIES}


@cache
def compute_software_digest() -> str:
    """Return a SHA-256 of the versions and of this package's source, which may be unreleased."""
    digest = hashlib.sha256(json.dumps(list_versions()).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def write_archive(model: Model, probes: Probes) -> bytes:
    """Return the content of a model file."""
    method, searched, validation = model.method, model.searched_method, model.validation
    assert isinstance(method, Method)
    arrays = _add_prefix("probes/assessment", probes.assessment)
    arrays |= _add_prefix("probes/claims", probes.claims)
    arrays |= _add_prefix("fit", _check_fit_params(model.fit_params))
    if not hasattr(list_estimators(model.estimator)[-1], "export_state"):
        method_storage.check_refit_settings(method)
    elif len(model.classes) > 1:
        arrays |= _add_prefix("state", model.classifier.export_state())
    if model.held_out.probabilities is not None:
        arrays["held_out"] = model.held_out.probabilities
    header = Header(
        format_version=FORMAT_VERSION,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=list_versions(),
        software_digest=compute_software_digest(),
        method=method_storage.encode_method(method),
        resolved_settings=method_storage.resolve_settings(method, model.random_state),
        searched_method=method_storage.encode_method(searched) if searched else None,
        random_state=model.random_state,
        decision=Decision(model.alpha, model.error),
        scores=dict(model.scores),
        table=encode_table(model.data, arrays),
        validation=encode_rows(validation, arrays, "validation") if validation else None,
        probes=encode_rows(probes.samples, arrays, "probes"),
    )
    fields = msgspec.to_builtins(header, enc_hook=np.generic.item)
    members = {HEADER_MEMBER: json.dumps(fields, indent=1).encode()}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    _check_sizes({name: len(content) for name, content in members.items()}, "The model")
    with zipfile.ZipFile(
        buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def read_archive(source: str | os.PathLike[str] | bytes, name: str) -> ModelFile:
    """Return the content of a model file of any version so far, or raise InputError."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
            return _decode_content(*_read_members(file, name), checksum)
    except _RefusedFileError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{source!s:.300}: {error.strerror}; check the path.") from error
    except Exception as error:  # the input is untrusted, so any part of decoding can fail
        is_explained = isinstance(error, InputError | msgspec.ValidationError)
        cause = replace_unprintable(f" {error!s:.300}") if is_explained else ""
        raise InputError(
            f"{name} is damaged, incomplete or not a wineclass model file: ask for another "
            f"copy.{cause}"
        ) from error


class _RefusedFileError(InputError):
    """The file may be intact, but this release does not open it."""


def _check_sizes(sizes: dict[str, int], name: str) -> None:
    if sum(sizes.values()) > MAX_UNPACKED_BYTES or sizes[HEADER_MEMBER] > MAX_JSON_BYTES:
        raise _RefusedFileError(
            f"{name} is too large: a model file holds at most {MAX_UNPACKED_BYTES:,} bytes when "
            f"unpacked, of which {MAX_JSON_BYTES:,} are JSON. Train on fewer rows or features."
        )


def _check_fit_params(fit_params: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in fit_params.keys() - {"sample_weight"}:
        raise InputError(
            f"A model file cannot store the fit parameter {name}: make it a part of the Dataset, "
            "or pass validation rows as `validation`."
        )
    return {name: np.asarray(value, float) for name, value in fit_params.items()}


def _read_members(file: BinaryIO, name: str) -> tuple[Header, Arrays]:
    def read_member(member: str) -> bytes | None:
        if member not in sizes:
            return None
        # zipfile bounds the memory of deflate alone, by the size that is read.
        if archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"The member {member!r} has an unsupported compression.")
        with archive.open(member) as stream:
            return stream.read(sizes[member] + 1)  # reaching the end checks the CRC

    with zipfile.ZipFile(file) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        _check_sizes(sizes, name)
        fields = json.loads(read_member(HEADER_MEMBER) or b"")
        if fields["format_version"] > FORMAT_VERSION:
            raise _RefusedFileError(
                f"{name} has format version {fields['format_version']}, but this release reads "
                f"up to version {FORMAT_VERSION}: upgrade wineclass."
            )
        arrays = {
            member.removesuffix(".npy"): _parse_array(read_member(member) or b"")
            for member in sizes
            if member.endswith(".npy")
        }
        if fields["format_version"] == 1:
            fields = upgrade_header(fields, arrays, read_member)
    return msgspec.convert(fields, Header), arrays


def _parse_array(content: bytes) -> np.ndarray:
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if max((array.size, *array.shape)) > len(content):  # an array of 0 bytes can have any length
        raise InputError(f"An array of {len(content):,} bytes has the shape {array.shape}.")
    return array


def _decode_content(header: Header, arrays: Arrays, checksum: str) -> ModelFile:
    data, notes = decode_table(header.table, arrays), list[str]()
    method = method_storage.pin_defaults(
        header.method, header.resolved_settings, header.random_state
    )
    searched, validation = header.searched_method, header.validation
    if header.decision and header.decision.error is not None:
        parse_error(header.decision.error)
    held_out = None
    if "held_out" in arrays:
        held_out = read_floats(arrays, "held_out", (len(data), len(data.classes)), 0, 1 + 1e-6)
    probes = Probes(
        decode_rows(header.probes, arrays, "probes", data),
        _select_prefix("probes/assessment", arrays),
        _select_prefix("probes/claims", arrays),
    )
    return ModelFile(
        header=header,
        checksum=checksum,
        method=method_storage.decode_method(method, notes),
        searched_method=method_storage.decode_method(searched, []) if searched else None,
        data=data,
        validation=decode_rows(validation, arrays, "validation", data) if validation else None,
        fit_params=dict(_check_fit_params(_select_prefix("fit", arrays))),
        state=_select_prefix("state", arrays),
        held_out=held_out,
        probes=probes,
        notes=notes,
    )


def _add_prefix(directory: str, arrays: Mapping[str, Any]) -> Arrays:
    return {f"{directory}/{name}": np.asarray(array) for name, array in arrays.items()}


def _select_prefix(directory: str, arrays: Arrays) -> Arrays:
    prefix = f"{directory}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
