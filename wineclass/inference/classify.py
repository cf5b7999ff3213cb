"""Classifying a batch of samples, in memory or from a file, and recording the results."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from copy import replace
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError, Option
from wineclass.core.inputs import check_priors
from wineclass.core.parallel import run_tasks
from wineclass.data.controls import append_controls
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch import (
    MAX_RECORDED_ROWS,
    BatchRecord,
    Reference,
    list_input_paths,
    load_reference,
)
from wineclass.inference.batch_check import check_batch
from wineclass.inference.controls import read_controls
from wineclass.inference.fractions import estimate_class_mix, find_mix_problem
from wineclass.inference.label_shift import ClassMix
from wineclass.inference.replicates import assess_specimens, combine_replicates
from wineclass.inference.representativeness import assess_representativeness
from wineclass.inference.selection import (
    Selection,
    UnreachablePurityError,
    check_selection,
    find_selection,
)
from wineclass.inference.subsample import Subsample, draw_subsample
from wineclass.io import SampleChunks, Source, read_samples
from wineclass.io.sources import File
from wineclass.io.writing import open_table_writer
from wineclass.models.fitting import fit_model
from wineclass.models.methods import Method
from wineclass.models.model import Model, Progress
from wineclass.models.predictor import Predictor
from wineclass.models.screening import describe_shifted_features

ESTIMATE_PRIORS = "estimate"
CHUNK_ROWS = 2000  # in memory, between two calls of `progress`: about half a second
# Unless fractions are asked for, this many rows describe a file, to 1 percentage point.
MAX_SUMMARY_ROWS = 2500
MIN_SUMMARY_ROWS = 20  # fewer give intervals that are too wide to be worth a cross-validation

type Chunk = tuple[Dataset, float]  # the samples, and the fraction of the file read so far


def classify_samples(
    model: Model,
    samples: Dataset,
    *,
    error: str | float | None = None,
    priors: Any = None,
    per_sample: bool = False,
    mix: ClassMix | None = None,
    progress: Progress = lambda fraction: None,
) -> BatchRecord:
    """Classify samples in memory, check them as a batch, and return the record of both.

    Parameters
    ----------
    model : Model
        The result of `fit_model`, `load_model` or `with_controls`.
    samples : Dataset
        The samples.
    error, priors, per_sample
        As for `classify_file`.
    mix : ClassMix, default=None
        The result of `estimate_class_mix`, if it is already known. By default it is estimated for
        20 or more samples of the uncertainty classifier.
    progress : callable
        Called with the fraction of the current stage that is complete. An exception aborts.

    Returns
    -------
    BatchRecord
        Its `results` has every row. `select_class` and `build_report` take it.

    Examples
    --------
    >>> import wineclass as wc
    >>> train, _, test = wc.random_split(wc.load_wine(), random_state=0)
    >>> record = wc.classify_samples(wc.fit_model(wc.Method("neighbors"), train), test)
    >>> record.describe_batch(), record.results.shape
    ('This batch resembles the training table.', (40, 4))
    """
    if not len(samples := with_errors(samples, error)):
        raise InputError("The table of samples has no rows.")
    settings = {"error": error, "priors": priors, "per_sample": per_sample}
    record = BatchRecord(model.data, settings, model, priors, samples=samples, mix=mix)
    record.sample_count = len(samples)
    record.checksum = samples.reading.sha256 if samples.reading else ""
    record.notes += [*describe_shifted_features(model.data, samples), *samples.notes, *model.notes]
    if _is_estimate(priors):
        record.mix = mix or estimate_class_mix(model, samples, progress=progress)
        record.priors = record.mix.priors
    model, tables = _apply_priors(record), []
    for start in range(0, len(samples), CHUNK_ROWS):
        progress(start / len(samples))
        tables.append(model.assess(samples.take(slice(start, start + CHUNK_ROWS))))
    rows = pd.concat(tables)
    record.notes += _assess_batch(record, samples, rows, progress)
    record.add_results(results := assess_specimens(model, samples) if per_sample else rows)
    record.results = results
    return record


def select_class(
    record: BatchRecord,
    label: Any,
    purity: float = 0.9,
    *,
    threshold: float | None = None,
) -> BatchRecord:
    """Return the record of `classify_samples` with a selection of one class.

    Parameters
    ----------
    record : BatchRecord
        The result of `classify_samples`.
    label : object
        The class to select.
    purity : float, default=0.9
        The fraction of the selected samples that should belong to the class.
    threshold : float, default=None
        The lowest adjusted probability to select, in place of a purity.

    Returns
    -------
    BatchRecord
        Its `results` has the columns `selected` and `adjusted_probability`. If the purity cannot
        be reached, no row is selected, and `selection_problem` says why.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> wc.select_class(wc.classify_samples(model, wine), 3).selection.purity >= 0.9
    True
    """
    model, samples, results = _apply_priors(record), record.samples, record.results
    if samples is None or results is None or len(samples) < record.sample_count:
        raise InputError("select_class needs the record of classify_samples, which has every row.")
    check_selection(model.classes, label, purity)
    settings = record.settings | {"purity": purity if threshold is None else None}
    record = replace(
        record, settings=settings, mix=record.mix or estimate_class_mix(model, samples)
    )
    selection = _add_selection(record, label, purity, threshold)
    rows = combine_replicates(samples) if settings.get("per_sample") else samples
    record.results = selection.add_columns(results, model, rows)
    record.selected_count = int(record.results["selected"].sum())
    return record


def classify_file(
    reference: Reference,
    samples: Source | None,
    output: str | os.PathLike[str],
    method: Method | BaseEstimator | None = None,
    *,
    controls: Source | Dataset | None = None,
    error: str | float | None = None,
    unlabelled_class: bool = False,
    random_state: int | None = 0,
    priors: Any = None,
    select: Any = None,
    purity: float = 0.9,
    only_selected: bool = False,
    per_sample: bool = False,
    progress: Callable[[float], object] = lambda fraction: None,
    notify: Callable[[str], object] = lambda note: None,
    on_complete: Callable[[BatchRecord], object] = lambda record: None,
    **reading: Any,
) -> BatchRecord:
    """Write one row per sample, in order. The output appears only once it is complete.

    Inside `cluster`, the chunks go to the cluster's workers.

    Parameters
    ----------
    reference : Dataset, Model, str, PathLike or bytes
        The training table or a fitted model, or the file of either.
    samples : str, PathLike, bytes or None
        The file to classify, or None for the training table's own rows without a label.
    output : str or PathLike
        The file to write. Its suffix chooses the format.
    method : Method or BaseEstimator, default=None
        What to fit on a training table; by default, the uncertainty classifier.
    controls : str, PathLike, bytes or Dataset, default=None
        Samples of known class that were measured with `samples`, as for `Model.with_controls`.
    error : str or float, default=None
        The error of values that state none, as for `with_errors`.
    unlabelled_class : bool, default=False
        Whether the training rows without a label form a class of their own.
    random_state : int or None, default=0
        The seed of the fit.
    priors : "uniform", "estimate" or dict, default=None
        The uncertainty classifier's priors. "estimate" infers them from the samples.
    select : label, default=None
        A class to select at `purity`, which adds the columns `selected` and `adjusted_probability`.
    purity : float, default=0.9
        The fraction of the selected samples that should belong to that class. If it cannot be
        reached, no row is selected, and the record's `selection_problem` says why.
    only_selected : bool, default=False
        Whether to write only the selected rows.
    per_sample : bool, default=False
        Whether to combine replicates into one output row. The file is then held in memory.
    progress : callable
        Called with the fraction of the work that is complete.
    notify : callable
        Called with each warning as soon as it is known, before `output` appears.
    on_complete : callable
        Called with the record before `output` is replaced. If it raises, `output` is unchanged.
    **reading
        The options of `read_samples`, such as `keep`.

    Returns
    -------
    BatchRecord
        The batch check, the counts of classes and verdicts, the notes, and any class fractions
        and selection.

    Examples
    --------
    >>> import tempfile
    >>> import wineclass as wc
    >>> iris = wc.load_iris()
    >>> content = iris.X.head(3).to_csv().encode()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     wc.classify_file(iris, content, f"{directory}/out.csv", error="2%").predicted
    Counter({'setosa': 3})
    """
    known, model = load_reference(reference)
    if model and (method is not None or unlabelled_class):
        raise InputError("A fitted model has its own method and classes, which cannot be changed.")
    method = model.method if model else Method("uncertainty") if method is None else method
    data = known.labelled(unlabelled_class)
    file_options = {name: value for name, value in reading.items() if name != "sheet"}
    control_rows = None if controls is None else read_controls(controls, data, **file_options)
    training = data if control_rows is None else append_controls(data, control_rows)
    _check_options(training, method, priors, select, purity, only_selected)
    settings = {"error": error, "priors": priors, "purity": purity, "per_sample": per_sample}
    record = BatchRecord(training, settings, priors=priors)

    def add_notes(notes: list[str]) -> None:
        for note in notes:
            if note not in record.notes:
                record.notes.append(note)
                notify(note)

    def read_chunks() -> Generator[Chunk]:
        if samples is None:
            yield _get_unlabelled_rows(known, unlabelled_class), 1.0
        elif per_sample:
            yield (whole := read_samples(samples, data, **reading)), 1.0
            add_notes(whole.notes)
        else:
            reader = SampleChunks(samples, data, **reading)
            yield from ((chunk, reader.progress) for chunk in reader)
            add_notes(reader.notes)

    # Parsing and the compiled kernels release the GIL, and threads need no copies or start-up.
    with (
        open_table_writer(output, list_input_paths(known, reference, samples, controls)) as writer,
        closing(read_chunks()) as chunks,
    ):
        first = next(chunks)  # a mismatch of columns is reported before the fit, which can be long
        checksum = None if samples is None else File(samples, None).start_checksum()
        record.samples = with_errors(first[0].take(slice(MAX_RECORDED_ROWS)), error)
        add_notes(describe_shifted_features(training, record.samples))
        if control_rows is not None:
            add_notes([training.step_notes[-1], *(f"Controls: {n}" for n in control_rows.notes)])
        if model is None:
            model = fit_model(method, training, random_state)
        elif control_rows is not None:
            model = model.with_controls(control_rows)
        record.model = model
        add_notes(model.notes)

        selection, subsample = None, Subsample(training, MAX_SUMMARY_ROWS)
        if _is_estimate(priors) or select is not None:  # these need a pass of their own
            whole = draw_subsample(training, (with_errors(c, error) for c, _ in read_chunks()))
            record.mix = estimate_class_mix(model, whole.samples)
            record.priors = record.mix.priors if _is_estimate(priors) else priors
            selection = None if select is None else _add_selection(record, select, purity)
        task = _ChunkTask(_apply_priors(record), error, selection, per_sample)
        all_chunks = _feed_subsample(chain([first], chunks), subsample)
        with closing(run_tasks(task, all_chunks, ordered=True, use_threads=True)) as outputs:
            for results, sample_count, fraction in outputs:
                record.sample_count += sample_count
                if selection:
                    record.selected_count += int(results["selected"].sum())
                    results = results[results["selected"]] if only_selected else results
                writer.write(results, first[0].units)
                record.add_results(results)
                progress(fraction)
        warnings = _assess_batch(record, with_errors(subsample.samples, error))
        if record.check and record.check.has_failed:
            notify(record.describe_batch())
        add_notes(warnings)
        record.checksum = checksum.result() if checksum else ""
        on_complete(record)
    return record


@dataclass(frozen=True)
class _ChunkTask:
    model: Model
    error: str | float | None
    selection: Selection | None
    per_sample: bool

    def __call__(self, chunk: Chunk) -> tuple[pd.DataFrame, int, float]:
        samples, fraction = with_errors(chunk[0], self.error), chunk[1]
        assess = assess_specimens if self.per_sample else Model.assess
        results = assess(self.model, samples)
        if self.selection:
            rows = combine_replicates(samples) if self.per_sample else samples
            results = self.selection.add_columns(results, self.model, rows)
        return results, len(samples), fraction


def _feed_subsample(chunks: Iterable[Chunk], subsample: Subsample) -> Iterator[Chunk]:
    for chunk in chunks:
        subsample.add_chunk(chunk[0])
        yield chunk


def _is_estimate(priors: Any) -> bool:
    return isinstance(priors, str) and priors == ESTIMATE_PRIORS


def _apply_priors(record: BatchRecord) -> Model:
    """Return the model that gives the record's results."""
    if record.model is None:
        raise InputError("The record holds no model.")
    return record.model if record.priors is None else record.model.with_priors(record.priors)


def _assess_batch(
    record: BatchRecord,
    samples: Dataset,
    results: pd.DataFrame | None = None,
    progress: Progress = lambda fraction: None,
) -> list[str]:
    """Add the batch check and any estimates to the record, and return the other warnings."""
    model = _apply_priors(record)
    is_summarized = model.uses_errors and len(samples) >= MIN_SUMMARY_ROWS
    if record.mix is None and (not is_summarized or find_mix_problem(model)):
        record.check = check_batch(model.data, samples, model.preprocessing)
        return []
    results = model.assess(samples) if results is None else results
    record.mix = record.mix or estimate_class_mix(
        model, samples, results=results, progress=progress
    )
    report = assess_representativeness(model, samples, record.mix, results=results)
    record.representativeness, record.check = report, report.check
    return [warning for warning in report.warnings if warning != str(report.check)]


def _add_selection(
    record: BatchRecord, label: Any, purity: float, threshold: float | None = None
) -> Selection:
    """Add the selection to the record. If there is none, add why, and return an empty one."""
    assert record.mix is not None
    try:
        record.selection = find_selection(record.mix, label, purity, threshold=threshold)
    except UnreachablePurityError as error:
        record.selection_problem = error.cause
        return replace(find_selection(record.mix, label, threshold=1), threshold=np.inf)
    return record.selection


def _check_options(
    data: Dataset,
    method: Method | BaseEstimator,
    priors: Any,
    select: Any,
    purity: float,
    only_selected: bool,
) -> None:
    """Refuse what would otherwise fail only after the fit."""
    classes = sorted(set(data.labels.tolist()))
    if priors is not None:
        is_method = isinstance(method, Method)
        if not (method.family == "uncertainty" if is_method else Predictor(method).uses_errors):
            raise InputError("Only the uncertainty classifier takes priors.")
        if not _is_estimate(priors):
            check_priors(priors, classes, np.ones(len(classes)))
    if select is not None:
        check_selection(classes, select, purity)
    elif only_selected:
        hint = "Name the class with {option}."
        raise InputError("No class is selected.", hint=hint, option=Option("select"))


def _get_unlabelled_rows(data: Dataset, unlabelled_class: bool) -> Dataset:
    if unlabelled_class:
        raise InputError(
            "Rows without a label cannot be both a class and the samples: name a file of samples."
        )
    if not len(samples := data.unlabelled()):
        raise InputError(f"Every row of {data.name} has a label: name a file of samples.")
    return samples
