"""Reading the classes from the label column, and merging their spellings."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wineclass.core.categories import are_both_frequent, normalize_spelling
from wineclass.core.exceptions import FileError, Option
from wineclass.core.text import format_names, quote_text
from wineclass.io.cells.columns import Column
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import MISSING_MARKERS
from wineclass.io.cells.size_limits import MAX_CLASSES
from wineclass.io.cells.table import trim_cells
from wineclass.io.names import matching
from wineclass.io.roles.labels import find_quality_controls


def read_labels(
    column: Column, is_na_literal: bool, is_bare_na_missing: bool, notes: Notes, keep_controls: bool
) -> tuple[pd.Series, dict[int | str, int]]:
    """Return the labels, as integers if they all are, and the size of each class."""
    spelling_indices, originals, spellings = read_spellings(column)
    _check_class_count(len(originals) // 10, column)
    counts = np.bincount(spelling_indices + 1)[1:]
    missing_indices = find_missing_spellings(spellings, counts, is_na_literal, is_bare_na_missing)
    for index in missing_indices:
        treatment = f"{quote_text(originals[index])} is read as no label"
        notes.add_rows(treatment, column.row_numbers[spelling_indices == index], column.name)
    if "NA" in spellings:
        notes.add_sentence(
            "If “NA” is a class, put it in double quotes or rename it."
            if spellings.index("NA") in missing_indices
            else "“NA” is read as a class; if it means no label, empty those cells."
        )
    if not keep_controls and (controls := find_quality_controls(spellings)):
        missing_indices += [index for index, text in enumerate(spellings) if text in controls]
        treatment = "Blanks and standards are not classes, unless you name the label column"
        notes.add_names(treatment, controls)
    present_indices = [c for c in np.argsort(-counts, kind="stable") if c not in missing_indices]
    classes = _merge_spellings(present_indices, spellings, counts, notes)

    integers = [_parse_integer(spellings[members[0]].lower()) for members in classes]
    is_integer = None not in integers
    labels = np.full(len(originals) + 1, None, object)  # the last is for index -1, an empty cell
    class_counts: Counter[int | str] = Counter()
    for members, integer in zip(classes, integers, strict=True):
        labels[members] = label = (
            spellings[members[0]] if integer is None or not is_integer else integer
        )
        class_counts[label] += int(counts[members].sum())
        if len(members) > 1:
            variants = format_names(originals.take(members))
            notes.add_sentence(f"The labels {variants} are one class, {quote_text(label)}.")
    _check_class_count(len(class_counts), column)
    if is_partial := class_counts.total() < len(spelling_indices):
        unlabelled_rows = column.row_numbers[pd.isna(labels)[spelling_indices]]
        notes.add_rows("Rows without a label are samples to classify", unlabelled_rows)
    if is_integer:
        labels = labels if is_partial else labels[:-1].astype(np.int64)
        y = pd.Series(labels[spelling_indices])
    else:
        y = pa.array(labels, pa.large_string()).take(spelling_indices % len(labels)).to_pandas()
    return y.rename(column.name), dict(sorted(class_counts.items()))


def read_spellings(column: Column) -> tuple[NDArray[np.intp], pa.Array, list[str]]:
    """Return each row's index into the distinct cells or -1, those cells, and their plain text."""
    encoded = column.cells.cast(pa.string()).dictionary_encode().combine_chunks()
    trimmed = trim_cells(pa.chunked_array([encoded.dictionary])).to_pylist()
    spellings = [matching.normalize_text(text or "") for text in trimmed]
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary, spellings


def find_missing_spellings(
    spellings: Sequence[str],
    counts: NDArray[np.intp],
    is_na_literal: bool = False,
    is_bare_na_missing: bool = True,
) -> list[int]:
    """Return the indices of the spellings that mean "no label" or "no level"."""
    markers = MISSING_MARKERS if "+" in spellings else MISSING_MARKERS | {"-", "–"}
    missing = [
        index
        for index, text in enumerate(spellings)
        if (text.casefold() in markers and text != "Na") or re.fullmatch(r"-99+(\.0*)?", text)
    ]
    text_counts = [
        counts[index]
        for index, text in enumerate(spellings)
        if index not in missing and _parse_integer(text) is None
    ]

    def is_class(index: int) -> bool:  # such as North America
        is_frequent = are_both_frequent(counts[index], max(text_counts))
        return is_na_literal or (is_frequent and not is_bare_na_missing)

    return [c for c in missing if not (spellings[c] == "NA" and text_counts and is_class(c))]


def _merge_spellings(
    spelling_indices: Sequence[int],
    spellings: Sequence[str],
    counts: NDArray[np.intp],
    notes: Notes,
) -> list[list[int]]:
    """Return each class's indices into `spellings`, in the given order: most frequent first."""
    variants_by_key: dict[str, dict[str, list[int]]] = {}
    for index in spelling_indices:
        text = normalize_spelling(spellings[index])
        text = text.rstrip(".") or text
        variants_by_key.setdefault(text.casefold(), {}).setdefault(text, []).append(index)
    classes: list[list[int]] = []
    for variants in variants_by_key.values():
        sizes = sorted(int(counts[members].sum()) for members in variants.values())
        if len(sizes) > 1 and are_both_frequent(*sizes[-2:]):
            classes += variants.values()
            notes.add_sentence(
                f"The labels {format_names(variants)} differ only in letter case, and are separate"
                " classes because more than one of them is frequent."
            )
        else:
            classes.append([index for members in variants.values() for index in members])
    return classes


def _check_class_count(count: int, column: Column) -> None:
    if count > MAX_CLASSES:
        raise FileError(
            f"has more than {MAX_CLASSES} different labels in {quote_text(column.name)}.",
            hint="If another column holds the classes, name it with {option}.",
            option=Option("label"),
        )


def _parse_integer(label: str) -> int | None:
    """Return 7 for 7, 7.0 and 7.000e+00. 007 is a code, and stays text."""
    if re.fullmatch(r"[+-]?(0|[1-9]\d{0,17})([.,]0+)?|-?\d[.,]\d+e\+0\d", label):
        number = Decimal(label.replace(",", "."))
        return int(number) if number == int(number) else None
    return None
