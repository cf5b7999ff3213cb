"""Finding the columns that name the samples, and the rows that are replicates."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from wineclass.io.cells.columns import SAMPLE_ROW_COUNT, Column
from wineclass.io.cells.numbers import match_cells
from wineclass.io.names import matching, patterns

MAX_ROWS_PER_ID = 20  # with more, a column needs the name of a specimen to be an id
MAX_PLAIN_REPLICATES = 10  # in a longer series, such as wine_1 to wine_59, the number is a counter
MAX_SUFFIXES = 100
MAX_COMPARED_ROWS = 5000
MIN_GROUP_COUNT = 4
# Ids that repeat beyond a few re-measured rows name specimens already, suffix and all.
MIN_UNIQUE_FRACTION = 0.9
_EXTENSION = r"(?:\.(?:csv|txt|dat|asc|spc|spa|sp|j?dx|dpt))?$"
_NAMED_SUFFIX = r"[ _.(-]+(?:(?:replicate|repeat|rep|scan|shot|r)[ _.-]?\d{1,3}|dup\w*|rpt)\)?"
_COUNTER = r"(?:(?:run|spot|inj|injection|meas|pt|point|aliquot)[ _.-]?)?0*\d{1,3}"
_PLAIN_SUFFIX = rf"(?:[ _./#-]+{_COUNTER}|[_.-]+(?:[a-h]|i+|iv|v)| ?\(\d{{1,3}}\))"
_FUSED_SUFFIX = r"(?: ?[a-h]|r(?:ep)?\d{1,2})"  # after a digit
_REPLICATE_ID = (
    rf"(?i)^(?:(.+?)(?:{_NAMED_SUFFIX}|{_PLAIN_SUFFIX})|(.*\d){_FUSED_SUFFIX}){_EXTENSION}"
)


def rank_ids(columns: Sequence[Column], first: Column, label: Column | None) -> list[Column]:
    """Return the columns that could name the samples: named ones first, row numbers last."""

    def is_id(column: Column) -> bool:
        if is_serial(column, first):
            return True
        is_named = has_id_name(column)
        if (column.is_numeric and not is_named) or not column.filled_count:
            return False
        if column.cells.null_count > len(column.cells) / 2:
            return False
        rows_per_id = column.filled_count / column.distinct_count
        if not is_named:
            return rows_per_id < 2 or (rows_per_id <= 5 and column.distinct_count >= 10)
        max_rows = MAX_ROWS_PER_ID if column.distinct_count > 1 else 3
        return rows_per_id <= max_rows or bool(find_groups([column], label))

    def rank_column(column: Column) -> tuple[bool, ...]:
        is_named = bool(patterns.ID_NAME.fullmatch(column.words))
        return not is_named, _is_row_number(column, first), column.distinct_count == 1

    return sorted(filter(is_id, columns), key=rank_column)


def has_id_name(column: Column) -> bool:
    """Return whether a column's name, and for a counter its type, mark it as an id."""
    if patterns.ID_NAME.fullmatch(column.words):
        return True
    if column.heading is None or column.name == "NO":  # nitric oxide
        return False
    is_discrete = column.is_integer or not column.is_numeric  # an index can be measured
    return is_discrete and bool(patterns.COUNTER_NAME.fullmatch(column.words))


def has_replicate_ids(column: Column) -> bool:
    """Return whether a column is named like an id, and has many values with a few rows each."""
    count = column.distinct_count
    is_named = has_id_name(column) or patterns.GROUP_NAME.fullmatch(column.words)
    max_rows = count * min(count, MAX_PLAIN_REPLICATES)
    return bool(is_named) and count >= MIN_GROUP_COUNT and column.filled_count <= max_rows


def is_serial(column: Column, first: Column) -> bool:
    """Return whether integers name the rows rather than measure them."""
    if not column.is_integer or column.finite_values.min() < 0:
        return False
    if _is_row_number(column, first):
        return True
    if column.distinct_count <= column.filled_count / 4:
        return False
    if column is first and not column.heading and np.median(column.finite_values) >= 1e5:
        return True
    if patterns.CATALOGUE_NAME.fullmatch(column.words) and np.median(column.finite_values) >= 1e4:
        return True
    match_count = match_cells(column.sample.text, r"^(0\d+|\d{12,}[1-9]0*)$").sum()
    return bool(match_count >= (2 if column.filled_count > 10 else 1))  # one can be a typo


def _is_row_number(column: Column, first: Column) -> bool:
    row_count, is_row_name = len(column.cells), column is first and not column.heading
    if not column.is_integer or row_count < (3 if is_row_name else 10):
        return False
    if column.distinct_count < column.filled_count or np.ptp(column.finite_values) > 2 * row_count:
        return False
    values = np.sort(column.numbers.values)
    is_consecutive = bool((np.diff(values) == 1).all())
    is_increasing = bool((np.diff(column.numbers.values) > 0).all())
    if is_consecutive and values[0] in (0, 1):
        return True
    return column is first and is_increasing and (is_consecutive or is_row_name)


def find_groups(columns: Sequence[Column], label: Column | None) -> list[Column]:
    """Return the columns that are named like a specimen, repeat, and have several per class."""
    return [
        column
        for column in columns
        if patterns.GROUP_NAME.fullmatch(column.words)
        and (column.is_integer or not column.is_numeric)
        and column.distinct_count >= min(MIN_GROUP_COUNT, len(column.cells) / 2)
        and has_repeated_cells(column)
        and (label is None or _has_groups_in_each_class(column.text.to_pandas(), label))
    ]


def has_repeated_cells(column: Column) -> bool:
    """Return whether two cells hold the same text, among the first rows or in the sample."""
    parts = (column.text[:MAX_COMPARED_ROWS].drop_null(), column.sample.text.drop_null())
    return any(len(part.unique()) < len(part) for part in parts)


def _has_groups_in_each_class(groups: pd.Series, label: Column) -> bool:
    """Return whether the typical class has two groups or more, so that one can be held out."""
    return not groups.groupby(label.keys.to_pandas()).nunique().median() < 2


def read_group_ids(column: Column, strip_suffixes: bool) -> pd.Series:
    """Return each row's specimen. Without its suffix, S1_2, S1-rep2, S1b or S1 (2) is S1."""
    text = column.text
    text = pc.replace_substring_regex(text, _REPLICATE_ID, r"\1\2") if strip_suffixes else text
    return text.to_pandas().rename(column.name)


def has_replicate_suffixes(ids: Column, label: Column | None, classes: Collection[object]) -> bool:
    """Return whether ids consist of a specimen's name and a replicate's number."""
    if ids.is_numeric or not (is_match := match_cells(ids.sample.text, _REPLICATE_ID)).any():
        return False
    if len(ids.cells) > SAMPLE_ROW_COUNT:  # searching every id is slow, so rule out a counter first
        matches = ids.sample.take(np.flatnonzero(is_match))
        stems = read_group_ids(matches, strip_suffixes=True)
        if stems.nunique() == 1 or _count_suffixes(matches.text.to_pandas(), stems) > MAX_SUFFIXES:
            return False
    stems = read_group_ids(ids, strip_suffixes=True)
    table = pd.DataFrame({"id": ids.text.to_pandas(), "stem": stems}).drop_duplicates()
    if len(table) < MIN_UNIQUE_FRACTION * len(stems):
        return False
    sizes = table["stem"].value_counts()
    sizes = sizes[sizes > 1]
    if sizes.empty or (label and not _has_groups_in_each_class(stems, label)):
        return False
    if match_cells(ids.sample.text, f"(?i){_NAMED_SUFFIX}{_EXTENSION}").any():
        return True
    class_keys = {matching.make_key(str(c)) for c in (label.keys.unique() if label else classes)}
    if len(sizes) < 2 or any(matching.make_key(stem) in class_keys for stem in sizes.index[:1000]):
        return False
    # The numbers of replicates start again for each specimen, and those of a counter do not.
    members = table[table["stem"].isin(sizes.index)].head(10_000)
    if _count_suffixes(members["id"], members["stem"]) > 1.5 * sizes.max():
        return False
    is_numbered = sizes.index.str.contains(r"\d").all()
    has_many_stems = len(sizes) >= MIN_GROUP_COUNT
    if sizes.median() <= MAX_PLAIN_REPLICATES:
        return bool(is_numbered or has_many_stems or sizes.max() <= 3)
    # A long series needs more evidence: numbered stems, each of them within one class.
    is_pure = label is None or label.keys.to_pandas().groupby(stems).nunique().mean() < 1.1
    return bool(is_numbered and has_many_stems and is_pure)


def _count_suffixes(ids: pd.Series, stems: pd.Series) -> int:
    return len(set(map(str.removeprefix, ids, stems, strict=True)))


def has_rounded_ids(column: Column) -> bool:
    """Return whether a spreadsheet has rounded most ids to 15 digits or fewer, as in 1.2E+18."""

    def is_rounded(text: str) -> bool:
        if re.fullmatch(r"\d{17,30}", text):  # a workbook stores the rounded number in binary
            return text.endswith("0" * (len(text) - 15)) or int(text) == float(f"{int(text):.15g}")
        return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+0*(1[1-9]|[2-9]\d)", text))

    ids = column.sample.text[:100].drop_null().to_pylist()
    return 2 * sum(map(is_rounded, ids)) > len(ids)
