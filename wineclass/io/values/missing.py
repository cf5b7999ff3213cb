"""Deciding which cells are missing, including those that hold a code such as -99."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.core.validation import FloatArray
from wineclass.io.cells.columns import Column
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.sentinels import SENTINEL_VALUES, SHORT_SENTINELS, match_sentinels

MAX_NOTE_COUNT = 30  # beyond this, unrecognized texts are no longer named one by one
type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class TrainingValues:
    """What reading samples needs from the training table, by the samples' column names."""

    features: dict[str, str]  # the names in the training table, in its order
    units: dict[str, str]
    ranges: dict[str, FloatArray]
    detection_limits: dict[str, float]
    right_censored: Collection[str]  # the features that have a lower limit
    sentinels: Collection[float]
    classes: Collection[object]
    levels: Mapping[str, tuple[str, ...]]  # of the categorical features


def check_non_negative(values: FloatArray, column: Column, noun: str) -> None:
    """Raise InputError, naming the row, if a value is negative."""
    if (is_negative := values < 0).any():
        index = is_negative.argmax()
        raise InputError(
            f"row {column.row_numbers[index]} of {quote_text(column.name)} is {values[index]:g},"
            f" but {noun} cannot be negative; correct it, or give the column another role."
        )


def remove_sentinels(
    matrix: FloatArray,
    columns: Sequence[Column],
    error_cells: Mapping[str, FloatArray],
    notes: Notes,
    y: pd.Series | None,
    training: TrainingValues | None,
) -> tuple[list[int], set[float]]:
    """Replace infinities and missing-value codes by NaN, in a matrix with one row per column.

    A code must lie far outside the other values, or those of the training table. A positive code
    also needs evidence. For samples, that is the training table or the same row, so that the
    result does not depend on how the rows are divided into chunks.

    Returns the indices of the columns with missing values, and the confirmed positive codes.
    """
    incomplete, suspects = set(), {}
    found_codes: set[float] = set()
    lows, highs = matrix.min(axis=1).tolist(), matrix.max(axis=1).tolist()
    for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
        # A code that lies outside the other values is one of the extremes.
        is_clean = not training and SENTINEL_VALUES.isdisjoint((low, high))
        if -inf < low <= high < inf and (is_clean or -99 < low <= high < 99):
            continue
        values, name = matrix[index], columns[index].name
        is_code = match_sentinels(values)
        others = training.ranges[name] if training else values[~is_code]
        others = others[np.isfinite(others)]
        is_suspect = is_code & (values / 3 > (np.abs(others).max() if len(others) else inf))
        is_missing = is_code & (values / 2 < others.min(initial=0))
        if (errors := error_cells.get(name)) is not None and is_code.any():
            is_coded = (
                match_sentinels(errors) | (errors < 0) | np.isin(errors.round(4), (9.99, 9.999))
            )
            is_missing |= (is_suspect & is_coded) | (is_code & (errors == values) & (values > 0))
        found_codes |= set(np.unique(values[is_missing]).tolist())
        if (is_missing := is_missing | ~np.isfinite(values)).any():
            values[is_missing] = np.nan
            incomplete.add(index)
        if len(rows := np.flatnonzero(is_suspect & ~is_missing)):
            is_evidence = y is None or not _is_typical_of_class(rows, y)
            suspects[index] = pd.DataFrame(
                {"row": rows, "code": values[rows], "is_evidence": is_evidence}
            )
    low_indices = {
        index for index, low in enumerate(lows) if low in SHORT_SENTINELS or (training and low < -9)
    }
    incomplete |= _remove_short_sentinels(matrix, low_indices | incomplete, columns, training)
    confirmed = set(training.sentinels) if training else {c for c in found_codes if c > 0}
    if not suspects:
        return sorted(incomplete), confirmed

    cells = pd.concat(suspects, names=["column"])
    is_missing_cell = cells.duplicated(keep=False) & cells["is_evidence"]  # twice in one row
    if not training:
        confirmed |= set(cells["code"][is_missing_cell].unique().tolist())
        confirmed |= _find_repeated_codes(suspects.values(), found_codes)
    is_missing_cell |= cells["code"].isin(confirmed)
    treatment = "Values that resemble a missing-value code are kept, for lack of other evidence"
    for index, suspect in suspects.items():
        rows, is_missing = suspect["row"].to_numpy(), is_missing_cell[index].to_numpy()
        matrix[index, rows[is_missing]] = np.nan
        incomplete.add(index)
        column = columns[index]
        notes.add_rows(treatment, column.row_numbers[rows[~is_missing]], column.name)
    return sorted(incomplete), confirmed


def _remove_short_sentinels(
    matrix: FloatArray,
    indices: Iterable[int],
    columns: Sequence[Column],
    training: TrainingValues | None,
) -> set[int]:
    """Replace -9.99 and the like if they repeat and lie far below the other values.

    Returns the indices of the changed columns. Samples need no repeats, as chunks would differ.
    """
    suspects = {}
    for index in indices:
        values = matrix[index]
        rows = np.flatnonzero(values <= -9)
        if len(rows := rows[np.isin(values[rows], SHORT_SENTINELS)]):
            others = training.ranges[columns[index].name] if training else np.delete(values, rows)
            suspects[index] = rows[values[rows] / 2 < np.fmin.reduce(others, initial=np.nan)]
    counts = Counter(code for i, rows in suspects.items() for code in matrix[i, rows].tolist())
    codes = [code for code, count in counts.items() if training or count > 1]
    for index, rows in suspects.items():
        matrix[index, rows[np.isin(matrix[index, rows], codes)]] = np.nan
    return set(suspects)


def _is_typical_of_class(rows: NDArray[np.intp], y: pd.Series) -> bool:
    """Return whether `rows` hold most of a class, as those with a purity of 99.9 can."""
    counts = y.iloc[rows].value_counts()
    return bool(((counts > 2) & (counts > y.value_counts()[counts.index] / 2)).any())


def _find_repeated_codes(
    suspects: Iterable[pd.DataFrame], found_codes: Collection[float]
) -> set[float]:
    """Return the codes that occur in two columns, with both signs, or twice if they are large."""
    evidence: Counter[float] = Counter()
    for cells in suspects:
        for code, count in Counter(cells["code"][cells["is_evidence"]].tolist()).items():
            evidence[code] += 1 + (-code in found_codes) + (code >= 999 and count > 1)
    return {code for code, count in evidence.items() if count > 1}


def note_missing_cells(
    column: Column, is_missing: Mask, notes: Notes, treatment: str = "treated as missing"
) -> None:
    """Add a note for each text in the cells where `is_missing` is true."""
    if not len(indices := np.flatnonzero(is_missing)):
        return
    encoded = column.take(indices).text.fill_null("").combine_chunks().dictionary_encode()
    text_indices, rows = encoded.indices.to_numpy(), column.row_numbers[indices]
    is_text = column.numbers.is_text
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        if text and index >= max(3, MAX_NOTE_COUNT - len(notes)):
            notes.add_rows(f"Other text is {treatment}", rows[text_indices >= index], column.name)
            break
        is_same = text_indices == index
        subject = f"{quote_text(text)} is" if text else "Empty cells are"
        if is_text is not None and is_text[indices[is_same.argmax()]]:
            subject += " not a number, and is"
        notes.add_rows(f"{subject} {treatment}", rows[is_same], column.name)
