"""Classifying a batch of samples, in memory or from a file, and recording the results."""

import os
from collections.abc import Callable
from contextlib import closing
from copy import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError, Option
from wineclass.core.inputs import check_priors
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch import (
    MAX_RECORDED_ROWS,
    BatchRecord,
    ChunkResults,
    Reference,
    list_input_paths,
    load_reference,
)
from wineclass.inference.batch_check import check_batch
from wineclass.inference.batch_file import BatchFile, load_controls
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
from wineclass.inference.subsample import Subsample
from wineclass.io import SampleChunks, Source
from wineclass.io.writing import open_table_writer
from wineclass.models.fitting import fit_model
from wineclass.models.methods import Method
from wineclass.models.model import Model, Progress, resolve_defaults
from wineclass.models.predictor import Predictor
from wineclass.models.screening import describe_shifted_features

ESTIMATE_PRIORS = "estimate"
CHUNK_ROWS = 2000  # in memory, between two calls of `progress`: about half a second
# Unless fractions are asked for, this many rows describe a file, to 1 percentage point.
MAX_SUMMARY_ROWS = 2500
MIN_SUMMARY_ROWS = 20  # fewer give intervals that are too wide to be worth a cross-validation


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
    _, error = resolve_defaults(model, None, error)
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
        The error of values that state none, as for `with_errors`; by default the model's.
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
    table, model = load_reference(reference)
    _, error = resolve_defaults(model, None, error)
    if model and (method is not None or unlabelled_class):
        raise InputError("A fitted model has its own method and classes, which cannot be changed.")
    method = model.method if model else Method("uncertainty") if method is None else method
    data = table.labelled(unlabelled_class)
    training = load_controls(data, controls, reading)
    _check_options(training.data, method, priors, select, purity, only_selected)
    settings = {"error": error, "priors": priors, "purity": purity, "per_sample": per_sample}
    record = BatchRecord(training.data, settings, priors=priors)
    source = _get_unlabelled_rows(table, unlabelled_class) if samples is None else samples
    if select is not None and samples is not None:  # a selection is a list of targets to locate
        coordinates = SampleChunks(samples, data, **reading).list_coordinates()
        reading["keep"] = list(dict.fromkeys([*coordinates, *(reading.get("keep") or ())]))

    def add_notes(notes: list[str]) -> None:
        for note in notes:
            if note not in record.notes:
                record.notes.append(note)
                notify(note)

    with (
        open_table_writer(output, list_input_paths(table, reference, samples, controls)) as writer,
        closing(BatchFile(source, data, settings, reading)) as batch,
    ):
        add_notes(
            describe_shifted_features(training.data, batch.first.take(slice(MAX_RECORDED_ROWS)))
        )
        add_notes(training.notes)
        if model is None:
            model = fit_model(method, training.data, random_state)
        elif training.controls is not None:
            model = model.with_controls(training.controls)
        record.model = model
        add_notes(model.notes)

        selection, subsample = None, Subsample(training.data, MAX_SUMMARY_ROWS)
        if _is_estimate(priors) or select is not None:  # these need a pass of their own
            record.mix = estimate_class_mix(model, batch)
            record.priors = record.mix.priors if _is_estimate(priors) else priors
            selection = None if select is None else _add_selection(record, select, purity)
        task = partial(_classify_chunk, _apply_priors(record), selection, per_sample, only_selected)
        batch.write_results(task, writer, record, subsample, progress)
        add_notes(batch.notes)
        warnings = _assess_batch(record, subsample.samples)
        if record.check and record.check.has_failed:
            notify(record.describe_batch())
        add_notes(warnings)
        on_complete(record)
    return record


def _classify_chunk(
    model: Model,
    selection: Selection | None,
    per_sample: bool,
    only_selected: bool,
    samples: Dataset,
) -> ChunkResults:
    rows = combine_replicates(samples) if per_sample else samples
    results = assess_specimens(model, samples, rows) if per_sample else model.assess(samples)
    if selection is None:
        return ChunkResults(results, len(samples))
    results = selection.add_columns(results, model, rows)
    selected = results[results["selected"]]
    return ChunkResults(selected if only_selected else results, len(samples), len(selected))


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
