"""The user's decisions about single training rows, which model files and reports record."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_names, quote_text

MAX_NAMED_ROWS = 50


@dataclass(frozen=True)
class Review:
    """Which rows were excluded, relabelled or kept. Ids and labels are stored as text."""

    excluded: tuple[str, ...] = ()
    relabelled: tuple[tuple[str, str, str], ...] = ()  # the id, its old label and its new one
    kept: tuple[str, ...] = ()  # used by the claim test even if they are suspects
    keeps_all: bool = False

    def describe_decisions(self) -> list[str]:
        """Return a sentence for each kind of decision that was made."""
        sentences = []
        if self.excluded:
            sentences.append(
                f"Excluded by the user: {format_names(self.excluded, MAX_NAMED_ROWS)}."
            )
        for row_id, old, new in self.relabelled:
            change = f"{quote_text(row_id)} from {quote_text(old)} to {quote_text(new)}"
            sentences.append(f"Relabelled by the user: {change}.")
        if self.keeps_all:
            sentences.append("The user has kept all suspect training rows.")
        elif self.kept:
            sentences.append(f"Kept by the user: {format_names(self.kept, MAX_NAMED_ROWS)}.")
        return sentences


def match_ids(index: pd.Index, ids: Iterable[Any], table_name: str) -> NDArray[np.bool_]:
    """Return which entries of `index` are among `ids`, compared as text. Each id must occur."""
    requested, available = pd.Index(format_ids(ids), dtype=str), index.map(str)
    if len(unknown := requested.difference(available)):
        raise InputError(f"{table_name} has no row with the id {quote_text(unknown[0])}.")
    return available.isin(requested)


def format_ids(ids: Iterable[Any]) -> tuple[str, ...]:
    """Return the distinct ids as text. A single string is one id."""
    return (ids,) if isinstance(ids, str) else tuple(dict.fromkeys(map(str, ids)))
