"""Reading the levels of categorical features."""

import numpy as np
import pandas as pd
import pyarrow as pa

from wineclass.core.categories import CategoryLevels, build_categorical, normalize_spelling
from wineclass.core.text import format_names, quote_text
from wineclass.io.cells.columns import Column
from wineclass.io.cells.notes import Notes
from wineclass.io.cells.numbers import match_cells, parse_numbers
from wineclass.io.values.labels import find_missing_spellings, read_spellings

_CODE_WITH_MARK = r"^-?(0|[1-9]\d*)[.,][\d.,]*([eE][+-]?\d+)?$"  # 007 stays text, as in a label


def read_levels(
    column: Column, is_na_literal: bool, known_levels: tuple[str, ...] | None, notes: Notes
) -> pd.Categorical:
    """Return a categorical feature, with each level in one spelling.

    `known_levels` are those of the training table if the column belongs to samples, so that the
    result does not depend on how the rows are divided into chunks.
    """
    indices, _, spellings = read_spellings(column)
    if known_levels is None:
        counts = np.bincount(indices + 1, minlength=1)[1:]
        missing = find_missing_spellings(spellings, counts, is_na_literal)
    else:
        markers = (i for i, text in enumerate(spellings) if text not in known_levels)
        missing = [i for i in markers if find_missing_spellings([spellings[i]], np.ones(1, int))]
    notes.add_rows(
        "Empty cells are treated as missing", column.row_numbers[indices < 0], column.name
    )
    for index in missing:
        subject = f"{quote_text(spellings[index])} is" if spellings[index] else "Empty cells are"
        rows = column.row_numbers[indices == index]
        notes.add_rows(f"{subject} treated as missing", rows, column.name)
        spellings[index] = ""
    spellings = _normalize_codes(spellings, column.decimal, known_levels or ())
    values = pd.Series(build_categorical(indices, spellings), name=column.name)
    if known_levels is not None:
        aligned = CategoryLevels({column.name: known_levels}).align(values)
        rows = column.row_numbers[aligned.notna() & ~aligned.isin(known_levels)]
        notes.add_rows("Levels that the training table lacks count as missing", rows, column.name)
        return aligned

    merged = CategoryLevels.from_table(values.to_frame()).align(values)
    for level, variants in values.groupby(merged).unique().items():
        if len(variants) > 1:
            notes.add_sentence(
                f"In {quote_text(column.name)}, {format_names(variants)} are one level,"
                f" {quote_text(level)}."
            )
    return merged


def _normalize_codes(spellings: list[str], decimal: str, levels: tuple[str, ...]) -> list[str]:
    """Return `spellings` with 1 for 1.0, as a program writes a code in a column that has gaps."""
    cells = pa.chunked_array([spellings], pa.string())
    numbers = parse_numbers(cells, decimal).values
    is_code = match_cells(cells, _CODE_WITH_MARK) & (numbers == numbers.round())
    return [
        normalize_spelling(number) if is_integer and text not in levels else text
        for text, number, is_integer in zip(spellings, numbers, is_code, strict=True)
    ]
