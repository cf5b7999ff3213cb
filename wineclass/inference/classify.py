"""Classifying a file of samples, one chunk at a time."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError, Option
from wineclass.core.parallel import run_tasks
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.batch import (
    MAX_RECORDED_ROWS,
    BatchRecord,
    Reference,
    list_input_paths,
    load_reference,
)
from wineclass.inference.fractions import draw_subsample, estimate_class_mix
from wineclass.inference.replicates import assess_specimens
from wineclass.inference.representativeness import assess_representativeness
from wineclass.inference.selection import Selection, check_selection, find_selection
from wineclass.io import SampleChunks, Source, read_samples
from wineclass.io.sources import File
from wineclass.io.writing import open_table_writer
from wineclass.models.fitting import fit_model
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.models.predictor import Predictor
from wineclass.models.screening import describe_shifted_features
from wineclass.uncertainty.inputs import check_priors

ESTIMATE_PRIORS = "estimate"

type Chunk = tuple[Dataset, float]  # the samples, and the fraction of the file read so far


def classify_file(
    reference: Reference,
    samples: Source | None,
    output: str | os.PathLike[str],
    method: Method | BaseEstimator | None = None,
    *,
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
        The fraction of the selected samples that should belong to that class.
    only_selected : bool, default=False
        Whether to write only the selected rows.
    per_sample : bool, default=False
        Whether to combine replicates into one output row. The file is then held in memory.
    progress : callable
        Called with the fraction of the work that is complete.
    notify : callable
        Called with each warning as soon as it is known, before any result is written.
    on_complete : callable
        Called with the record before `output` is replaced. If it raises, `output` is unchanged.
    **reading
        The options of `read_samples`, such as `keep`.

    Returns
    -------
    BatchRecord
        The counts of classes and verdicts, the notes, and any class fractions and selection.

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
    _check_options(data, method, priors, select, purity, only_selected, per_sample)
    settings = {"error": error, "priors": priors, "purity": purity, "per_sample": per_sample}
    record = BatchRecord(data, settings)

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
        open_table_writer(output, list_input_paths(known, reference, samples)) as writer,
        closing(read_chunks()) as chunks,
    ):
        first = next(chunks)  # a mismatch of columns is reported before the fit, which can be long
        checksum = None if samples is None else File(samples, None).start_checksum()
        record.samples = with_errors(first[0].take(slice(MAX_RECORDED_ROWS)), error)
        add_notes(describe_shifted_features(data, record.samples))
        base = record.model = model or fit_model(method, data, random_state)
        add_notes(base.notes)
        if priors == ESTIMATE_PRIORS or select is not None:
            subsample = draw_subsample(base, (with_errors(c, error) for c, _ in read_chunks()))
            record.mix = estimate_class_mix(base, subsample)
            add_notes(str(assess_representativeness(base, subsample, record.mix)).splitlines())
            priors = record.mix.priors if priors == ESTIMATE_PRIORS else priors
            if select is not None:
                record.selection = find_selection(record.mix, select, purity)
        record.priors = priors
        model = base if priors is None else base.with_priors(priors)
        task = _ChunkTask(model, base, error, record.selection, per_sample)
        with closing(
            run_tasks(task, chain([first], chunks), ordered=True, use_threads=True)
        ) as outputs:
            for results, sample_count, fraction in outputs:
                record.sample_count += sample_count
                if record.selection:
                    record.selected_count += int(results["selected"].sum())
                    results = results[results["selected"]] if only_selected else results
                writer.write(results, first[0].units)
                record.add_results(results)
                progress(fraction)
        record.checksum = checksum.result() if checksum else ""
        on_complete(record)
    return record


@dataclass(frozen=True)
class _ChunkTask:
    model: Model
    base_model: Model  # before the change of priors; the selection is calibrated for it
    error: str | float | None
    selection: Selection | None
    per_sample: bool

    def __call__(self, chunk: Chunk) -> tuple[pd.DataFrame, int, float]:
        samples = with_errors(chunk[0], self.error)
        if self.per_sample:
            return assess_specimens(self.model, samples), len(samples), chunk[1]
        results = self.model.assess(samples)
        if self.selection:
            probabilities = results[[f"p_{label}" for label in self.model.classes]].to_numpy()
            if self.model is not self.base_model:
                probabilities = self._undo_priors(probabilities, samples)
            adjusted = self.selection.adjust_probabilities(probabilities)
            added = {
                "adjusted_probability": adjusted,
                "selected": adjusted >= self.selection.threshold,
            }
            results = results.rename(columns={name: f"{name}_input" for name in added})
            for name, values in added.items():
                results.insert(1, name, values)
        return results, len(samples), chunk[1]

    def _undo_priors(self, probabilities: FloatArray, samples: Dataset) -> FloatArray:
        """Return the base model's probabilities, by Bayes' rule unless a prior is zero."""
        if not (priors := self.model.classifier.priors_).all():
            return self.base_model.predict_proba(samples)
        weights = probabilities * self.base_model.classifier.priors_ / priors
        return weights / weights.sum(axis=1, keepdims=True)


def _check_options(
    data: Dataset,
    method: Method | BaseEstimator,
    priors: Any,
    select: Any,
    purity: float,
    only_selected: bool,
    per_sample: bool,
) -> None:
    """Refuse what would otherwise fail only after the fit."""
    classes = sorted(set(data.labels.tolist()))
    if priors is not None:
        is_method = isinstance(method, Method)
        if not (method.family == "uncertainty" if is_method else Predictor(method).uses_errors):
            raise InputError("Only the uncertainty classifier takes priors.")
        if priors != ESTIMATE_PRIORS:
            check_priors(priors, classes, np.ones(len(classes)))
    if select is not None:
        check_selection(classes, select, purity)
        if per_sample:
            raise InputError("A selection applies to single rows, not to combined replicates.")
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
