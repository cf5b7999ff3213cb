"""Verifying the claims of a batch of samples, in memory or from a file."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from copy import replace
from functools import partial
from typing import Any

from wineclass.core.exceptions import InputError, Option
from wineclass.core.labels import match_class
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.data.folds import get_group_indices
from wineclass.inference.batch import (
    BatchRecord,
    ChunkResults,
    Reference,
    assign_single_class,
    list_input_paths,
    load_reference,
)
from wineclass.inference.batch_check import MAX_CHECKED_SAMPLES, BatchCheck, check_batch
from wineclass.inference.batch_file import BatchFile, load_controls
from wineclass.inference.claims import ClaimVerifier, fit_verifier
from wineclass.inference.findings import decide_claims
from wineclass.inference.replicates import combine_replicates, verify_specimens
from wineclass.inference.subsample import Subsample
from wineclass.io import Source
from wineclass.io.names.matching import ColumnFinder, make_key, normalize_text
from wineclass.io.roles.assignment import RoleSettings
from wineclass.io.writing import open_table_writer
from wineclass.models.model import Model, Progress, resolve_defaults
from wineclass.models.predictor import append_extra_columns
from wineclass.models.screening import describe_shifted_features

TRUTH_NAMES = "true class", "truth"  # besides the name of the training table's label


def verify_samples(
    model: Model | ClaimVerifier,
    samples: Dataset,
    claim: Any = None,
    *,
    truth: str | None = None,
    alpha: float | None = None,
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
    alpha, error = resolve_defaults(model, alpha, error)
    samples = with_errors(samples, error)
    verifier = fit_verifier(model)
    settings = {"alpha": alpha, "error": error, "per_sample": per_sample}
    settings |= _resolve_columns(samples, verifier.data, claim, truth)
    fitted = model if isinstance(model, Model) else None
    record = BatchRecord(verifier.data, settings, fitted, verifier=verifier)
    record.add_chunk(chunk := _verify_chunk(verifier, settings, samples))
    record.results, record.result_samples = chunk.table, chunk.result_samples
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
    alpha: float | None = None,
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
    alpha : float, default=None
        The probability of rejecting a genuine sample; by default the model's, or else 0.05.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, if `reference` is a table. A model has its own.
    error : str or float, default=None
        The error of values that state none, as for `with_errors`; by default the model's.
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
    reference_table, model = load_reference(reference)
    alpha, error = resolve_defaults(model, alpha, error)
    if "auto" in preprocessing and not model:
        raise InputError(
            "The search for preprocessing needs a classifier: fit a model file with auto, and "
            "verify with that file."
        )
    data = assign_single_class(reference_table)
    training = load_controls(data, controls, reading)
    kept = RoleSettings(keep=reading.get("keep", ()))

    def list_kept_columns(columns: Sequence[str]) -> list[str]:
        claim_column = _find_claim_column(claim, columns, training.data)
        truth_column = find_truth_column(columns, data, claim_column, truth)
        names = [*kept.resolve_kept_columns(columns), claim_column, truth_column]
        return list(filter(None, dict.fromkeys(names)))

    settings = {"alpha": alpha, "error": error, "per_sample": per_sample}
    inputs = list_input_paths(reference_table, reference, samples, controls)
    with (
        open_table_writer(output, inputs) as writer,
        closing(BatchFile(samples, data, settings, reading | {"keep": list_kept_columns})) as batch,
    ):
        settings |= _resolve_columns(batch.first, training.data, claim, truth, find_truth=True)
        verifier = fit_verifier(model or data, preprocessing, training.controls)
        record = BatchRecord(verifier.data, settings, model, verifier=verifier)
        subsample = Subsample(data, 2 * MAX_CHECKED_SAMPLES)  # some rows may be replicates
        task = partial(_verify_chunk, verifier, settings)
        # Each thread would repeat the calibrations that the verifier computes on first use.
        batch.write_results(task, writer, record, subsample, progress, n_jobs=1)
        _finish_record(record, subsample.samples, [*training.notes, *batch.notes])
        on_complete(record)
    return record


def find_truth_column(
    columns: Iterable[str], data: Dataset, claim_column: str | None, truth: str | None = None
) -> str | None:
    """Return the column `truth`, or by default one whose name says that it holds true classes."""
    if truth is not None:
        return ColumnFinder(columns).find(normalize_text(str(truth)))
    # Unlike a name that the user gives, these must not match a column such as "class (declared)".
    by_key = {make_key(column): column for column in columns if column != claim_column}
    keys = map(make_key, [*TRUTH_NAMES, str(getattr(data.y, "name", ""))])
    return next((by_key[key] for key in keys if key in by_key), None)


def _find_claim_column(claim: Any, columns: Iterable[str], data: Dataset) -> str | None:
    """Return the column that `claim` names. The class "oil" does not name a column "oil (%)"."""
    if claim is None:
        return None
    column = ColumnFinder(columns).find(normalize_text(str(claim)))
    is_class = match_class(data.classes, claim) is not None
    return None if is_class and match_class(data.classes, column) is None else column


def _resolve_columns(
    samples: Dataset, data: Dataset, claim: Any, truth: str | None, find_truth: bool = False
) -> dict[str, Any]:
    """Return the settings that say where the claims and the true classes are."""
    if claim is None and len(data.classes) > 1:
        hint = "Name the column of claims, or the claimed class, with {option}."
        raise InputError(f"{data.name} has several classes.", hint=hint, option=Option("claim"))
    columns = [] if samples.extra_columns is None else list(samples.extra_columns)
    claim_column = _find_claim_column(claim, columns, data)
    is_class = claim is None or match_class(data.classes, claim) is not None
    if claim_column and is_class:
        raise InputError(f"“{claim}” is both a column and a class: rename the column.")
    if not claim_column and not is_class:
        raise InputError(
            f"“{claim}” is neither a column of {samples.name} nor a class of {data.name}."
        )
    truth_column = None
    if find_truth or truth is not None:
        truth_column = find_truth_column(columns, data, claim_column, truth)
    if truth is not None and truth_column is None:
        raise InputError(f"{samples.name} has no column “{truth}” of true classes.")
    return {"claim": claim, "claim_column": claim_column, "truth": truth_column}


def _verify_chunk(
    verifier: ClaimVerifier, settings: dict[str, Any], samples: Dataset
) -> ChunkResults:
    extra = samples.extra_columns
    claimed = verifier.classes[0] if settings["claim"] is None else settings["claim"]
    if extra is not None and (column := settings["claim_column"]):
        claimed, samples = extra[column], replace(samples, extra_columns=extra.drop(columns=column))
    truths = extra[settings["truth"]] if extra is not None and settings["truth"] else None
    if settings["per_sample"]:
        rows = combine_replicates(samples)
        results = verify_specimens(verifier, samples, rows, claimed, settings["alpha"])
        truths = None if truths is None else truths.groupby(get_group_indices(samples)).first()
    else:
        rows = samples
        results = decide_claims(verifier.compute_statistics(samples, claimed), settings["alpha"])
        results = append_extra_columns(results, samples)
    outcomes = None
    if truths is not None:
        table = results[["claimed", "accepted"]].assign(truth=truths.to_numpy())
        outcomes = Counter(table[results["p_value"].notna()].value_counts().to_dict())
    return ChunkResults(results, len(samples), result_samples=rows, outcomes=outcomes)


def _finish_record(record: BatchRecord, samples: Dataset, reading_notes: list[str]) -> None:
    """Refuse a batch without a testable claim, and add the notes and the batch check."""
    verifier, claims = record.verifier, list(record.predicted)
    assert verifier is not None
    assert record.samples is not None
    verifier.check_tested(claims or [None], record.samples.name)
    record.notes += [*describe_shifted_features(record.data, samples), *reading_notes]
    record.notes += verifier.list_notes(record.settings["alpha"], claims)
    record.check = record.check or check_batch(record.data, samples, verifier.preprocessing)
