"""Saving and opening a model, with the check that it still decides as it did."""

import os
import warnings
from contextlib import suppress
from copy import replace
from pathlib import Path

from wineclass.core.exceptions import InputError
from wineclass.core.text import replace_unprintable
from wineclass.inference.claims import ClaimVerifier
from wineclass.inference.probes import assess_probes, describe_changes, make_probes, verify_probes
from wineclass.io.writing import write_atomically
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.models.storage import (
    ModelFile,
    Probes,
    check_model_path,
    compute_software_digest,
    read_archive,
    write_archive,
)

VERSION_1_NOTE = (
    "The file has format version 1, so the model was fitted again, and its claim test cannot be "
    "compared with the original. Save it again to open it faster."
)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a .wcm file, which appears only once it is complete.

    The file contains the training rows, with their ids and labels.

    Parameters
    ----------
    model : Model
        The result of `fit_model` for a `Method`. `score_model` adds validation scores to it, and
        `Model.with_defaults` a significance level and an assumed error.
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


def encode_model(model: Model, verifier: ClaimVerifier | None = None) -> bytes:
    """Return the content of a model's .wcm file.

    `verifier` is `ClaimVerifier(model.data, model.preprocessing)`, if that is already fitted.
    """
    if not isinstance(model, Model) or not isinstance(model.method, Method):
        raise InputError("Only a model that fit_model has fitted from a Method can be saved.")
    samples = make_probes(model.data)
    claims = verify_probes(model, samples, verifier)
    return write_archive(model, Probes(samples, assess_probes(model, samples), claims))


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
        Its `provenance` holds the file's name, checksum, date and library versions, and as "note"
        any warning, which reports repeat.

    Raises
    ------
    InputError
        If the file is damaged, too large, or of a newer format.

    Warns
    -----
    UserWarning
        If this release gives other probabilities, verdicts or claim results than the one that
        wrote the file, or cannot follow all that the file holds.

    Examples
    --------
    >>> import wineclass as wc
    >>> content = encode_model(wc.fit_model(wc.Method("neighbors"), wc.load_iris()))
    >>> wc.load_model(content).classes
    ['setosa', 'versicolor', 'virginica']
    """
    name = name or ("The model file" if isinstance(source, bytes) else Path(source).name)
    file = read_archive(source, name)
    header, notes = file.header, list(file.notes)
    try:
        model, changes = _restore_model(file, notes)
        # The claim test is fitted from the table alone, so the same software repeats its results.
        if file.probes.claims and header.software_digest != compute_software_digest():
            changes += describe_changes(
                file.probes.claims, verify_probes(model, file.probes.samples)
            )
    except Exception as error:  # a classifier can fail in any way on settings from a file
        cause = replace_unprintable(f"{error!s:.300}")
        raise InputError(f"{name} is damaged, or this release cannot fit it: {cause}") from error
    if changes:
        notes.append(
            f"The results on the stored test samples have changed: {'; '.join(changes)}. "
            "Validate the model again."
        )
    if notes:
        warnings.warn(f"{name}: {' '.join(notes)}", UserWarning, stacklevel=2)
    if header.format_version == 1:
        notes.append(VERSION_1_NOTE)
    provenance = header.versions | {
        "file": name,
        "sha256": file.checksum,
        "created": header.created,
    }
    return replace(model, provenance=provenance | ({"note": " ".join(notes)} if notes else {}))


def _restore_model(file: ModelFile, notes: list[str]) -> tuple[Model, list[str]]:
    """Return the model, and how its assessment of the probes has changed.

    A state that no longer reproduces the probes was calibrated for other code, so it is not used.
    """

    def fit_and_compare(use_state: bool) -> tuple[Model, list[str]]:
        model = file.fit(use_state)
        model.held_out.probabilities = file.held_out  # with controls, the verdicts depend on it
        current = assess_probes(model, file.probes.samples)
        return model, describe_changes(file.probes.assessment, current)

    if file.state:
        with suppress(Exception):  # the state of another release can fail in any way
            model, changes = fit_and_compare(use_state=True)
            if not changes:
                return model, changes
        notes.append("This release cannot use the stored state, so the model was fitted again.")
    model, changes = fit_and_compare(use_state=False)
    # A copy without the stored held-out predictions computes its own.
    return (replace(model, held_out=None) if changes else model), changes  # type: ignore[arg-type]
