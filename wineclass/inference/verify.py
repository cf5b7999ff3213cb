"""Verifying the claims of a batch of samples, in memory or from a file."""

import os
from collections.abc import Callable, Iterable, Sequence
from copy import replace
from typing import Any

import pandas as pd

from wineclass.core.exceptions import InputError, Option
from wineclass.core.labels import match_class
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.data.folds import get_group_indices
from wineclass.inference.batch import (
    MAX_RECORDED_ROWS,
    BatchRecord,
    Reference,
    assign_single_class,
    list_input_paths,
    load_reference,
)
from wineclass.inference.batch_check import MAX_CHECKED_SAMPLES, BatchCheck, check_batch
from wineclass.inference.claims import ClaimVerifier, check_alpha, fit_verifier
from wineclass.inference.controls import read_controls
from wineclass.inference.findings import decide_claims
from wineclass.inference.replicates import combine_replicates, verify_specimens
from wineclass.inference.subsample import Subsample
from wineclass.io import SampleChunks, Source, read_samples
from wineclass.io.sources import File
from wineclass.io.writing import open_table_writer
from wineclass.models.model import Model, Progress
from wineclass.models.predictor import append_extra_columns
from wineclass.models.screening import describe_shifted_features

TRUTH_NAMES = "true class", "true_class", "truth"  # besides the name of the training table's label


def verify_samples(
    model: Model | ClaimVerifier,
    samples: Dataset,
    claim: Any = None,
    *,
    truth: str | None = None,
    alpha: float = 0.05,
    error: str | float | None = None,
    per_sample: bool = False,
    check: BatchCheck | None = None,
) -> BatchRecord:
    """Verify samples in memory, check them as a batch, and return the record of both.

    Parameters
    ----------
    model : Model or ClaimVerifier
        As for `verify_claims`.
    samples : Dataset
        The samples.
    claim : str or label, default=None
        The one of the samples' `extra_columns` that holds the claims, or the class that every
        sample claims. It may be omitted if the training table has a single class.
    truth : str, default=None
        The extra column of true classes, from which sensitivity and specificity are measured. A
        sample is genuine if it names the claimed class. Empty cells are not counted.
    alpha, error, per_sample
        As for `verify_file`.
    check : BatchCheck, default=None
        The result of `check_batch`, if it is already known.

    Returns
    -------
    BatchRecord
        Its `results` has every row. `build_report` takes it.

    Examples
    --------
    >>> import wineclass as wc
    >>> verifier = wc.fit_verifier(iris := wc.load_iris())
    >>> wc.verify_samples(verifier, iris.take([0, 1, 120]), "setosa").verdicts
    Counter({'consistent': 2, 'other class': 1})
    """
    check_alpha(alpha)
    samples = with_errors(samples, error)
    columns = [] if samples.extra_columns is None else samples.extra_columns.columns
    record = _start_record(model, samples, columns, claim, truth)
    record.settings |= {"alpha": alpha, "error": error, "per_sample": per_sample}
    record.results, record.result_samples = _verify_chunk(record, samples)
    record.samples, record.check = samples, check
    record.checksum = samples.reading.sha256 if samples.reading else ""
    _finish_record(record, samples, samples.notes)
    return record


def verify_file(
    reference: Reference,
    samples: Source,
    output: str | os.PathLike[str],
    claim: Any = None,
    *,
    truth: str | None = None,
    controls: Source | Dataset | None = None,
    alpha: float = 0.05,
    preprocessing: Sequence[str] = (),
    error: str | float | None = None,
    per_sample: bool = False,
    progress: Progress = lambda fraction: None,
    on_complete: Callable[[BatchRecord], object] = lambda record: None,
    **reading: Any,
) -> BatchRecord:
    """Write the table of `verify_claims` for a file. It appears only once it is complete.

    Parameters
    ----------
    reference : Dataset, Model, str, PathLike or bytes
        The authentic samples or a fitted model, or the file of either. A table without labels
        is one class.
    samples : str, PathLike or bytes
        The file to verify.
    output : str or PathLike
        The file to write. Its suffix chooses the format.
    claim : str or label, default=None
        The column of `samples` that holds the claims, or the class that every sample claims.
        It may be omitted if the reference has a single class.
    truth : str, default=None
        The column of true classes, as for `verify_samples`. By default it is one that is named like
        the training table's label or "true class", unless that holds the claims.
    controls : str, PathLike, bytes or Dataset, default=None
        Samples of known class that were measured with `samples`, as for `Model.with_controls`.
    alpha : float, default=0.05
        The probability of rejecting a genuine sample.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, if `reference` is a table. A model has its own.
    error : str or float, default=None
        The error of values that state none, as for `with_errors`.
    per_sample : bool, default=False
        Whether to combine replicates into one output row. The file is then held in memory.
    progress : callable
        Called with the fraction of the work that is complete.
    on_complete : callable
        Called with the record before `output` is replaced. If it raises, `output` is unchanged.
    **reading
        The options of `read_samples`, such as `keep`.

    Returns
    -------
    BatchRecord

    Examples
    --------
    >>> import tempfile
    >>> import wineclass as wc
    >>> iris = wc.load_iris()
    >>> content = iris.X.iloc[[0, 1, 120]].to_csv().encode()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     record = wc.verify_file(iris, content, f"{directory}/out.csv", "setosa")
    >>> record.results["accepted"].tolist()
    [True, True, False]
    """
    check_alpha(alpha)
    reference_table, model = load_reference(reference)
    if "auto" in preprocessing and not model:
        raise InputError(
            "The search for preprocessing needs a classifier: fit a model file with auto, and "
            "verify with that file."
        )
    data, keep = assign_single_class(reference_table), reading.pop("keep", None) or ()
    inputs = list_input_paths(reference_table, reference, samples, controls)
    with open_table_writer(output, inputs) as writer:
        # A mismatch of columns is reported before the fit.
        first = next(iter(probe := SampleChunks(samples, data, **reading)))
        columns = probe.columns
        claim_column = _find_claim_column(claim, columns, data, first.name)
        truth = truth or find_truth_column(columns, data, claim_column)
        if controls is not None:
            file_options = {name: value for name, value in reading.items() if name != "sheet"}
            controls = read_controls(controls, data, **file_options)
        verifier = fit_verifier(model or data, preprocessing, controls)
        record = _start_record(verifier, first, columns, claim, truth)
        record.model = model
        record.samples = with_errors(first.take(slice(MAX_RECORDED_ROWS)), error)
        record.settings |= {"alpha": alpha, "error": error, "per_sample": per_sample}

        needed = filter(None, [claim_column, record.settings["truth"]])
        reading["keep"] = list(dict.fromkeys([*keep, *needed]))
        reader = SampleChunks(samples, data, **reading)
        checksum = File(samples, None).start_checksum()
        chunks = [read_samples(samples, data, **reading)] if per_sample else reader
        subsample = Subsample(data, 2 * MAX_CHECKED_SAMPLES)  # some rows may be replicates
        for chunk in chunks:
            subsample.add_chunk(chunk := with_errors(chunk, error))
            results, _ = _verify_chunk(record, chunk)
            writer.write(results, chunk.units)
            progress(reader.progress)
        record.checksum = checksum.result()
        notes = [
            *(f"Controls: {note}" for note in (controls.notes if controls else [])),
            *(chunk.notes if per_sample else reader.notes),
        ]
        _finish_record(record, subsample.samples, notes)
        on_complete(record)
    return record


def find_truth_column(
    columns: Iterable[str], data: Dataset, claim_column: str | None
) -> str | None:
    """Return the column whose name says that it holds the samples' true classes, if any."""
    names = *TRUTH_NAMES, str(getattr(data.y, "name", "")).casefold()
    by_name = {column.casefold(): column for column in columns if column != claim_column}
    return next((by_name[name] for name in names if name in by_name), None)


def _find_column(name: Any, columns: Iterable[str]) -> str | None:
    matches = [column for column in columns if column.casefold() == str(name).strip().casefold()]
    return name if name in matches else next(iter(matches), None)


def _find_claim_column(claim: Any, columns: Iterable[str], data: Dataset, name: str) -> str | None:
    """Return the column that `claim` names, or None if it names a class or needs no name."""
    if claim is None:
        if len(data.classes) == 1:
            return None
        hint = "Name the column of claims, or the claimed class, with {option}."
        raise InputError(f"{data.name} has several classes.", hint=hint, option=Option("claim"))
    column, is_class = _find_column(claim, columns), match_class(data.classes, claim) is not None
    if column and is_class:
        raise InputError(f"“{claim}” is both a column and a class: rename the column.")
    if not column and not is_class:
        raise InputError(f"“{claim}” is neither a column of {name} nor a class of {data.name}.")
    return column


def _start_record(
    model: Model | ClaimVerifier, samples: Dataset, columns: Iterable[str], claim: Any, truth: Any
) -> BatchRecord:
    verifier = fit_verifier(model)
    claim_column = _find_claim_column(claim, columns, verifier.data, samples.name)
    truth_column = None if truth is None else _find_column(truth, columns)
    if truth is not None and truth_column is None:
        raise InputError(f"{samples.name} has no column “{truth}” of true classes.")
    settings = {"claim": claim, "claim_column": claim_column, "truth": truth_column}
    fitted = model if isinstance(model, Model) else None
    return BatchRecord(verifier.data, settings, fitted, verifier=verifier)


def _verify_chunk(record: BatchRecord, samples: Dataset) -> tuple[pd.DataFrame, Dataset]:
    """Return the results with the samples that they describe, and count them in the record."""
    verifier, settings, extra = record.verifier, record.settings, samples.extra_columns
    assert verifier is not None
    claimed = verifier.classes[0] if settings["claim"] is None else settings["claim"]
    if extra is not None and (column := settings["claim_column"]):
        claimed, samples = extra[column], replace(samples, extra_columns=extra.drop(columns=column))
    truths = extra[settings["truth"]] if extra is not None and settings["truth"] else None
    if settings["per_sample"]:
        results = verify_specimens(verifier, samples, claimed, settings["alpha"])
        truths = None if truths is None else truths.groupby(get_group_indices(samples)).first()
    else:
        results = decide_claims(verifier.compute_statistics(samples, claimed), settings["alpha"])
        results = append_extra_columns(results, samples)
    rows = combine_replicates(samples) if settings["per_sample"] else samples
    if record.result_samples is None:
        record.result_samples = rows.take(slice(MAX_RECORDED_ROWS))
    record.sample_count += len(samples)
    record.add_results(results)
    if truths is not None:
        outcomes = results[["claimed", "accepted"]].assign(truth=truths.to_numpy())
        record.outcomes.update(outcomes[results["p_value"].notna()].value_counts().to_dict())
    return results, rows


def _finish_record(record: BatchRecord, samples: Dataset, reading_notes: list[str]) -> None:
    """Refuse a batch without a testable claim, and add the notes and the batch check."""
    verifier, claims = record.verifier, list(record.predicted)
    assert verifier is not None
    assert record.samples is not None
    verifier.check_tested(claims or [None], record.samples.name)
    record.notes += [*describe_shifted_features(record.data, samples), *reading_notes]
    record.notes += verifier.list_notes(record.settings["alpha"], claims)
    record.check = record.check or check_batch(record.data, samples, verifier.preprocessing)
