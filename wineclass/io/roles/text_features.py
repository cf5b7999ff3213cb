"""Deciding which text columns can be categorical features, and which would leak the label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wineclass.core.text import format_count, quote_text
from wineclass.io.cells.columns import Column, choose_sample_indices
from wineclass.io.cells.notes import Notes
from wineclass.io.names import patterns
from wineclass.io.roles.labels import is_nested

MAX_FEW_LEVELS = 50  # a column with more is used only if it is named as a feature
# Of `measure_determination`. Nested labels reach 1 but for typing errors, and no text column of six
# public tables (heart disease, horse colic, annealing, thyroid, penguins, blazars) exceeds 0.7.
MIN_NESTED_DETERMINATION, MIN_LEAK_DETERMINATION = 0.95, 0.9


def is_categorical(column: Column) -> bool:
    """Return whether a feature holds levels, and not measurements among failed ones."""
    if column.is_numeric or column.is_undetected or not column.filled_count:
        return False
    return 2 * len(np.unique(column.finite_values)) <= column.distinct_count


def choose_text_features(
    columns: Sequence[Column], label: Column | None, notes: Notes
) -> list[str]:
    """Return the names of the text columns that are safe to use, and note the others."""
    reasons = {column.name: _find_objection(column, label) for column in columns}
    for name, reason in reasons.items():
        if reason:
            notes.add_names(f"Left out as {reason}", [name])
    return [name for name, reason in reasons.items() if not reason]


def note_unused_columns(names: Sequence[str], notes: Notes) -> None:
    """Say how many text columns could be features, and how to use them in each interface."""
    notes.add_names(
        f"{format_count(len(names), 'unused text column')}, which “Use text columns” in the app,"
        " --text-features or text_features=True would use as categorical features",
        names,
    )


def note_leaks(columns: Sequence[Column], label: Column | None, notes: Notes) -> None:
    """Name each categorical feature that nearly determines the label."""
    for column in columns:
        if label and _determines_label(column, label, MIN_LEAK_DETERMINATION):
            notes.add_sentence(
                f"The feature {quote_text(column.name)} nearly determines the class, so it is"
                " probably a leak. Unless it is known before the class is, ignore it."
            )


def measure_determination(source: pd.Series, target: pd.Series) -> float:
    """Return the fraction of the errors in guessing `target` that knowing `source` avoids.

    This is Goodman and Kruskal's λ. Unlike an accuracy, it is 0 for an unrelated `source` even if
    `target` is nearly constant. A missing value counts as one more level.
    """
    counts = pd.DataFrame({"source": source, "target": target}).fillna("").value_counts()
    uninformed_errors = len(target) - counts.groupby("target").sum().max()
    informed_errors = len(target) - counts.groupby("source").max().sum()
    return float(1 - informed_errors / uninformed_errors) if uninformed_errors > 0 else 0.0


def _pair_with_labels(column: Column, label: Column) -> tuple[pd.Series, pd.Series]:
    """Return the levels and the labels of a sample of the labelled rows."""
    rows = np.flatnonzero(label.keys.is_valid())
    rows = rows[choose_sample_indices(len(rows))]
    return column.take(rows).keys.to_pandas(), label.take(rows).keys.to_pandas()


def _determines_label(column: Column, label: Column, min_determination: float) -> bool:
    # A subclass may be stated for some rows only.
    if patterns.LIKELY_LABEL_NAME.fullmatch(column.words) and is_nested(column, label):
        return True
    return measure_determination(*_pair_with_labels(column, label)) >= min_determination


def _is_nested_label(column: Column, label: Column) -> bool:
    """Return whether a column divides the classes, or merges some of them."""
    levels, labels = _pair_with_labels(column, label)
    is_broader = measure_determination(labels, levels) >= MIN_NESTED_DETERMINATION
    return is_broader or _determines_label(column, label, MIN_NESTED_DETERMINATION)


def _find_objection(column: Column, label: Column | None) -> str:
    """Return why a text column is no feature unless it is named as one, or an empty string."""
    level_count = len(column.sample.keys.drop_null().unique())
    if not is_categorical(column) or level_count > min(MAX_FEW_LEVELS, column.filled_count / 2):
        return "text with many different values"
    if level_count == 1 and not column.keys.null_count:
        return "constant text"
    if patterns.BATCH_NAME.fullmatch(column.words) or patterns.GROUP_NAME.fullmatch(column.words):
        return "batches or groups, which could cause target leakage"
    if label and _is_nested_label(column, label):
        return "nested labels, which could cause target leakage"
    return ""
