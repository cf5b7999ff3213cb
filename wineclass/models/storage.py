"""The .wcm model file. docs/model-files.md specifies its format."""

import hashlib
import io
import json
import os
import warnings
import zipfile
from copy import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wineclass import __version__
from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.data.errors import replace_errors
from wineclass.io.writing import write_atomically
from wineclass.models.methods import Method
from wineclass.models.model import Model, fit_as_given
from wineclass.models.serialization import Decoder, Encoder
from wineclass.models.table_storage import decode_arrays, decode_table, encode_arrays, encode_table

MODEL_SUFFIX = ".wcm"
FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_JSON_BYTES = 100_000_000  # parsed JSON takes about ten times this in memory
HELD_OUT_MEMBER = "held_out.bin"
PROBE_COUNT = 8
PROBE_TOLERANCE = 1e-5  # allows for rounding differences between processors
TRAINING_ROWS_NOTICE = "The model file contains the training rows: share it only as you would them."


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a .wcm file, which appears only once it is complete.

    The file contains the training rows, with their ids and labels.

    Parameters
    ----------
    model : Model
        The result of `fit_model` for a `Method`. `score_model` adds validation scores to it.
    path : str or PathLike
        The file to write. Its suffix must be ``.wcm``.

    Examples
    --------
    >>> import tempfile
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wc.load_iris())
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     wc.save_model(model, f"{directory}/iris.wcm")
    ...     wc.load_model(f"{directory}/iris.wcm")
    <Model: Neighbors (euclidean) on 'iris', 4 features, 3 classes>
    """
    check_model_path(path)
    with write_atomically(path) as file:
        file.write(encode_model(model))


def load_model(source: str | os.PathLike[str] | bytes, name: str | None = None) -> Model:
    """Open a .wcm file, and check that the model reproduces the results stored with it.

    Parameters
    ----------
    source : str, PathLike or bytes
        The file's path or content.
    name : str, default=None
        The file's name in messages and reports; by default, that of the path.

    Returns
    -------
    Model
        Its `provenance` holds the file's name, checksum, date and library versions.

    Raises
    ------
    InputError
        If the file is damaged, too large, or of a newer format.

    Warns
    -----
    UserWarning
        If this release cannot use the fitted state, and has refitted the stored table.

    Examples
    --------
    >>> import wineclass as wc
    >>> content = encode_model(wc.fit_model(wc.Method("neighbors"), wc.load_iris()))
    >>> wc.load_model(content).classes
    ['setosa', 'versicolor', 'virginica']
    """
    name = name or ("The model file" if isinstance(source, bytes) else Path(source).name)
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            with zipfile.ZipFile(file) as archive:
                members = _read_members(archive, name)
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        header = json.loads(members["model.json"])
        if header["format_version"] > FORMAT_VERSION:
            raise _RefusedFileError(
                f"{name} has format version {header['format_version']}, but this release reads "
                f"up to version {FORMAT_VERSION}: upgrade wineclass."
            )
        model = _decode_header(header, members, {"file": name, "sha256": checksum})
        if content := members.get(HELD_OUT_MEMBER):
            shape = len(model.data), len(model.classes)
            model.held_out.probabilities = np.frombuffer(content, "<f8").reshape(shape)
        probes = decode_arrays(members, "probes", model.features)
        probes, expected = replace(probes, steps=model.steps), np.array(header["probe_results"])
    except _RefusedFileError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{source!s:.300}: {error.strerror}; check the path.") from error
    except Exception as error:  # the input is untrusted, so any part of decoding can fail
        raise InputError(
            f"{name} is damaged, incomplete or not a wineclass model file: ask for another copy."
        ) from error
    return _restore_estimator(model, members, probes, expected)


def encode_model(model: Model) -> bytes:
    """Return the content of a model's .wcm file."""
    if not isinstance(model, Model) or not isinstance(model.method, Method):
        raise InputError("Only a model that fit_model has fitted from a Method can be saved.")
    table, members = encode_table(model.data)
    probes, encoder = _make_probes(model.data), Encoder()
    header = {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"wineclass": __version__} | {n: version(n) for n in ("scikit-learn", "numpy")},
        "method": _encode_method(model.method),
        "searched_method": model.searched_method and _encode_method(model.searched_method),
        "random_state": None if model.random_state is None else int(model.random_state),
        "scores": dict(model.scores),
        "table": table,
        "probe_results": _compute_probe_results(model, probes).tolist(),
    }
    members |= encode_arrays(probes, "probes")
    members["state.json"] = json.dumps(encoder.encode(model.estimator)).encode()
    if model.held_out.probabilities is not None:
        members[HELD_OUT_MEMBER] = model.held_out.probabilities.astype("<f8").tobytes()
    members["state.bin"] = encoder.buffer.getvalue()
    members["model.json"] = json.dumps(header, indent=1).encode()
    _check_sizes({member: len(content) for member, content in members.items()}, "The model")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for member, content in members.items():
            file.writestr(member, content)
    return buffer.getvalue()


def is_model_path(path: object) -> bool:
    """Return whether this is a path or file name with the suffix of a model file."""
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == MODEL_SUFFIX


def check_model_path(path: str | os.PathLike[str]) -> None:
    """Refuse an output name by which the file would later be taken for a table."""
    if not is_model_path(path):
        raise InputError(f"{path} is not a model file's name: end it with {MODEL_SUFFIX}.")


class _RefusedFileError(InputError):
    """The file may be intact, but this release does not open it."""


def _check_sizes(sizes: dict[str, int], name: str) -> None:
    json_bytes = sum(size for member, size in sizes.items() if member.endswith(".json"))
    if sum(sizes.values()) > MAX_UNPACKED_BYTES or json_bytes > MAX_JSON_BYTES:
        raise _RefusedFileError(
            f"{name} is too large: a model file holds at most {MAX_UNPACKED_BYTES:,} bytes when "
            f"unpacked, of which {MAX_JSON_BYTES:,} are JSON. Train on fewer rows or features."
        )


def _read_members(archive: zipfile.ZipFile, name: str) -> dict[str, bytes]:
    sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    _check_sizes(sizes, name)
    members = {}
    for member, size in sizes.items():
        with archive.open(member) as file:  # the size bounds decompression; the CRC is checked
            members[member] = file.read(size + 1)
    return members


def _encode_method(method: Method) -> dict[str, Any]:
    return {"family": method.family, "settings": Encoder().encode(method.settings)}


def _decode_method(fields: dict[str, Any]) -> Method:
    return Method(fields["family"], **Decoder(b"").decode(fields["settings"]))


def _decode_header(
    header: dict[str, Any], members: dict[str, bytes], provenance: dict[str, str]
) -> Model:
    """Return the model with an unfitted estimator."""
    method, seed = _decode_method(header["method"]), header["random_state"]
    return Model(
        method.build(seed),
        decode_table(header["table"], members),
        method,
        seed,
        header["searched_method"] and _decode_method(header["searched_method"]),
        dict(header["scores"]),
        provenance | {"created": header["created"]} | header["versions"],
    )


def _restore_estimator(
    model: Model, members: dict[str, bytes], probes: Dataset, expected: np.ndarray
) -> Model:
    def reproduces_probes(candidate: Model) -> bool:
        results = _compute_probe_results(candidate, probes)
        has_shape = results.shape == expected.shape
        return has_shape and np.allclose(results, expected, 0, PROBE_TOLERANCE)

    try:
        with warnings.catch_warnings(action="ignore"):  # the probes decide, not version numbers
            estimator = Decoder(members["state.bin"]).decode(json.loads(members["state.json"]))
        if reproduces_probes(restored := replace(model, estimator=estimator)):
            return restored
    except Exception:  # state from another release can fail in any way
        pass
    refitted = fit_as_given(model.method, model.data, model.random_state)
    model = replace(model, estimator=refitted.estimator, held_out=refitted.held_out)
    note = (
        f"This release cannot use the fitted state in {model.provenance['file']}, so the model was "
        "refitted from the stored training table. Its results on the stored test samples "
        + ("are unchanged." if reproduces_probes(model) else "have changed: validate it again.")
    )
    warnings.warn(note, UserWarning, stacklevel=3)
    return replace(model, provenance={**model.provenance, "note": note})


def _make_probes(data: Dataset) -> Dataset:
    """Return blends of training rows, whose probabilities are sensitive to the fitted state."""
    rows = np.linspace(0, len(data) - 1, PROBE_COUNT).astype(int)
    X = data.values.to_numpy()[rows]
    blends = np.where(np.isnan(X[::-1]), X, 0.55 * X + 0.45 * X[::-1])
    probes = Dataset(pd.DataFrame(blends, columns=data.features), steps=data.steps)
    spreads = data.X.std().where(lambda spread: spread > 0, 1.0)
    return replace_errors(probes, np.outer(np.geomspace(0.01, 1, PROBE_COUNT), spreads))


def _compute_probe_results(model: Model, probes: Dataset) -> np.ndarray:
    """Return each probe's probabilities, or one-hot prediction, followed by any typicality."""
    if len(model.classes) < 2:
        return np.nan_to_num(model.transform(probes).X.to_numpy()[:, :1])
    results = model.assess(probes)
    columns = [f"p_{label}" for label in model.classes]
    if columns[0] not in results:
        return (results[["predicted"]].to_numpy() == np.array(model.classes, object)).astype(float)
    return results[[*columns, *results.columns.intersection(["typicality"])]].to_numpy(float)
