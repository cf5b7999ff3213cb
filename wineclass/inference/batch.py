"""What classifying or verifying a file of samples has in common: its inputs and its record."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from wineclass.core.text import format_count
from wineclass.data.dataset import Dataset
from wineclass.inference.batch_check import BatchCheck, check_batch
from wineclass.inference.claims import ClaimVerifier
from wineclass.inference.label_shift import ClassMix, format_estimate
from wineclass.inference.model_file import load_model
from wineclass.inference.replicates import combine_replicates
from wineclass.inference.representativeness import Representativeness
from wineclass.inference.selection import Selection
from wineclass.io import Source, read_table
from wineclass.models.model import Model
from wineclass.models.screening import describe_shifted_features
from wineclass.models.storage import is_model_path

MAX_RECORDED_ROWS = 1000  # the longest table that a report lists whole
AUTHENTIC_CLASS = "authentic"
UNKNOWN_TEXT = "that is unknown (outliers that match no class)"

type Reference = Dataset | Model | Source


class ChunkResults(NamedTuple):
    """The output rows for some samples, and what they add to the fields of a `BatchRecord`."""

    table: pd.DataFrame
    sample_count: int
    selected_count: int = 0
    result_samples: Dataset | None = None
    outcomes: Counter[tuple[Any, bool, Any]] | None = None


@dataclass
class BatchRecord:
    """What was done with a file of samples, for a summary or a report.

    `data` is the training table, and `settings` the options that affect the results. For a file,
    `samples` and `results` hold only the first 1,000 rows. `predicted` and `verdicts` count all
    output rows by class (predicted or claimed) and by verdict or finding. An outlier is counted
    under no predicted class.
    """

    data: Dataset
    settings: dict[str, Any] = field(default_factory=dict)
    model: Model | None = None  # as it was fitted or loaded
    priors: Any = None  # those that replaced the model's own
    predicted: Counter[Any] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)  # how the samples were read, and any warnings
    samples: Dataset | None = None  # with any assumed errors
    sample_count: int = 0
    checksum: str = ""  # the SHA-256 of the file of samples
    results: pd.DataFrame | None = None
    check: BatchCheck | None = None
    mix: ClassMix | None = None
    representativeness: Representativeness | None = None  # if there is a mix
    selection: Selection | None = None
    selection_problem: str = ""  # why the purity could not be reached
    selected_count: int = 0
    verifier: ClaimVerifier | None = None
    result_samples: Dataset | None = None  # of a verification: one row for each of `results`
    # Tested claims by (claimed class, accepted, true class), if the true classes are known.
    outcomes: Counter[tuple[Any, bool, Any]] = field(default_factory=Counter)

    @property
    def row_count(self) -> int:
        """The number of output rows."""
        return (self.verdicts or self.predicted).total()

    @property
    def batch_warning(self) -> str:
        """Why the results may be biased, with what to do, or "" if no cause was found."""
        if self.check and self.check.has_failed:
            return self.check.describe(verifying=bool(self.verifier))
        # The check allows for missing values, which a model with `use_missingness` does not.
        return self.representativeness.missingness_warning if self.representativeness else ""

    def describe_batch(self) -> str:
        """Return `batch_warning`, or else the finding of the batch check."""
        return self.batch_warning or (self.check.headline if self.check else "")

    def describe_fractions(self) -> list[str]:
        """Return a sentence for each estimated class fraction, and for any unknown samples."""
        if not self.mix:
            return []
        return [
            f"Estimated fraction {f'of {label!r}' if label in self.mix.classes else UNKNOWN_TEXT}: "
            f"{format_estimate(fraction, (low, high))}."
            for label, fraction, low, high in self.mix.fractions.itertuples()
        ]

    def describe_selection(self) -> str:
        """Return how many samples are selected and how pure they are, or why none is."""
        if not (selection := self.selection):
            return self.selection_problem and f"Nothing was selected. {self.selection_problem}"
        specimens, count = selection.mix.samples.specimens, self.selected_count
        noun, rows = "sample", ""
        if not self.settings.get("per_sample") and specimens.max() + 1 < len(specimens):
            if len(specimens) < self.sample_count:  # only a subsample's replicates are known
                noun = "row"
            else:
                count, rows = len(set(specimens[selection.mask])), f", in {count:,} rows"
        verb = "is" if count == 1 else "are"
        return f"{format_count(count, noun)} {verb} selected{rows}. {selection}"

    def add_chunk(self, chunk: ChunkResults) -> None:
        """Count the samples of one chunk, and add its output rows."""
        self.sample_count += chunk.sample_count
        self.selected_count += chunk.selected_count
        self.outcomes.update(chunk.outcomes)
        if self.result_samples is None and chunk.result_samples is not None:
            self.result_samples = chunk.result_samples.take(slice(MAX_RECORDED_ROWS))
        self.add_results(chunk.table)

    def add_results(self, results: pd.DataFrame) -> None:
        """Count one chunk of output rows, and keep those that are among the first 1,000."""
        if self.results is None:
            self.results = results.head(MAX_RECORDED_ROWS)
        elif (free_count := MAX_RECORDED_ROWS - len(self.results)) > 0:
            self.results = pd.concat([self.results, results.head(free_count)])
        classes = results["claimed" if self.verifier else "predicted"]
        if self.verifier:
            self.verdicts.update(results["finding"].value_counts().to_dict())
        elif self.model and self.model.uses_errors:
            self.verdicts.update(results["verdict"].value_counts().to_dict())
            classes = classes[results["verdict"].to_numpy() != "none"]
        self.predicted.update(classes.value_counts().to_dict())


def create_record(
    data: Dataset, samples: Dataset, results: pd.DataFrame, **attributes: Any
) -> BatchRecord:
    """Return the record of samples that were classified or verified in memory.

    `data` is the training table, and `results` a table from `apply_model` or `verify_claims`.
    `attributes` are fields of `BatchRecord`: `model` or `verifier`, and any `mix`, `selection` and
    `settings` ("error", "priors", "purity", "per_sample", "claim", "alpha").
    """
    record = BatchRecord(data, samples=samples.take(slice(MAX_RECORDED_ROWS)), **attributes)
    record.sample_count = len(samples)
    record.checksum = samples.reading.sha256 if samples.reading else ""
    record.notes += [*describe_shifted_features(data, samples), *samples.notes]
    if record.verifier:
        alpha = record.settings.setdefault("alpha", record.verifier.alpha)
        record.notes += record.verifier.list_notes(alpha, results["claimed"].unique())
        rows = samples if len(results) == len(samples) else combine_replicates(samples)
        record.result_samples = rows.take(slice(MAX_RECORDED_ROWS))
    elif record.model:
        record.notes += record.model.notes
    if record.check is None:
        owner = record.verifier or record.model
        record.check = check_batch(data, samples, owner.preprocessing if owner else ())
    if record.selection:
        record.selected_count = int(results.get("selected", record.selection.mask).sum())
    record.add_results(results)
    return record


def load_reference(reference: Reference) -> tuple[Dataset, Model | None]:
    """Return the training table, and the fitted model if `reference` is or names one."""
    if isinstance(reference, str | os.PathLike) and is_model_path(reference):
        reference = load_model(reference)
    if isinstance(reference, Model):
        return reference.data, reference
    return reference if isinstance(reference, Dataset) else read_table(reference), None


def assign_single_class(data: Dataset) -> Dataset:
    """Return the labelled rows. A table without labels is one class, named "authentic"."""
    if data.y is None:
        return replace(data, y=pd.Series(AUTHENTIC_CLASS, data.X.index, name="class"))
    return data.labelled()


def list_input_paths(data: Dataset, *sources: object) -> list[str | os.PathLike[str]]:
    """Return the files that an output must not replace."""
    sources = (*sources, data.reading and data.reading.path)
    return [source for source in sources if isinstance(source, str | os.PathLike)]
