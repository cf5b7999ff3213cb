"""Choosing the column that holds the classes."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from wineclass.core.exceptions import InputError, Option
from wineclass.core.text import format_names
from wineclass.io.cells.columns import Column, choose_sample_indices
from wineclass.io.cells.size_limits import MAX_CLASSES
from wineclass.io.names import patterns
from wineclass.io.names.matching import make_key
from wineclass.io.roles import identifiers

MAX_CODED_CLASSES = 40  # an unnamed column with more distinct integers holds counts


class Rank(IntEnum):
    """The strength of the evidence that a column is the label."""

    NONE, INTEGERS, ONE_CLASS, FIRST_OR_LAST = range(4)
    TEXT, LIKELY_NAME, DECLARED, NAMED = range(4, 8)


class AmbiguousLabel(InputError):
    """Several columns are equally likely to be the label.

    Parameters
    ----------
    cause : str
        The message.
    candidates : sequence of str, default=()
        The columns, the likeliest first. Also an attribute.

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.io import AmbiguousLabel
    >>> try:
    ...     wc.read_table(b"color,grower,Fe\\nred,A,1.5\\nred,B,2.5\\nrose,A,3.5\\nrose,B,4.5")
    ... except AmbiguousLabel as error:
    ...     print(error.candidates)
    ['color', 'grower']
    """

    def __init__(self, cause: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(cause, hint="Choose one with {option}.", option=Option("label"))
        self.candidates = list(candidates)


def rank_labels(columns: Sequence[Column], declared_label: str | None) -> dict[Column, Rank]:
    """Return the columns that could be the label, the likeliest first."""
    ranks = {column: _rank_column(column, declared_label) for column in columns}
    if ends := [c for c in {*columns[:1], *columns[-1:]} if ranks[c] == Rank.INTEGERS]:
        ranges = {
            c: (c.finite_values.min(), c.finite_values.max()) for c in columns if c.is_integer
        }
        # A column with the same range as most others, such as a score from 1 to 10, is a feature.
        counts = Counter(ranges.values())
        distinctive = [c for c in ends if counts[ranges[c]] <= max(2, len(columns) / 2)]
        ranks |= dict.fromkeys(distinctive or ends, Rank.FIRST_OR_LAST)
    return {c: ranks[c] for c in sorted(ranks, key=lambda c: -ranks[c]) if ranks[c]}


def _rank_column(column: Column, declared_label: str | None) -> Rank:
    is_discrete = column.is_integer or not column.is_numeric
    if not column.is_numeric and _holds_injection_types(column):
        return Rank.NONE
    if patterns.LABEL_NAME.fullmatch(column.words) and (is_discrete or _has_repeats(column)):
        is_unique = column.distinct_count == column.filled_count > 3
        return Rank.NONE if is_unique and column.words.startswith("target") else Rank.NAMED
    if column.name == declared_label:
        return Rank.DECLARED
    has_likely_name = patterns.LIKELY_LABEL_NAME.fullmatch(column.words)
    if has_likely_name and not column.is_numeric and column.distinct_count == 1:
        return Rank.ONE_CLASS
    if not is_discrete or (count := column.distinct_count) < 2 or not _has_repeats(column):
        return Rank.NONE
    if identifiers.has_replicate_ids(column) and not has_likely_name:
        return Rank.NONE
    if count > 10 and patterns.GROUP_NAME.fullmatch(column.words):  # more likely specimens
        return Rank.NONE if count > MAX_CLASSES else Rank.FIRST_OR_LAST
    if has_likely_name:
        is_quantity = column.is_numeric and column.words.endswith(("quality", "grade", "group"))
        if count <= (10 if column.words == "y" else MAX_CLASSES if is_quantity else np.inf):
            return Rank.LIKELY_NAME
    if column.is_numeric:
        is_code = count <= min(MAX_CODED_CLASSES, max(2, column.filled_count / 4))
        return Rank.INTEGERS if is_code else Rank.NONE
    if patterns.ID_NAME.fullmatch(column.words):
        return Rank.FIRST_OR_LAST if count <= MAX_CLASSES else Rank.NONE
    is_id = count > MAX_CLASSES and len(column.cells) <= 5 * len(column.text.unique())
    return Rank.NONE if is_id else Rank.TEXT


def find_quality_controls(labels: Sequence[str]) -> list[str]:
    """Return the labels that mark blanks, calibration standards or quality controls."""
    keys = {label: make_key(label) for label in labels}
    controls = [label for label in labels if patterns.QUALITY_CONTROL_LABEL.fullmatch(keys[label])]
    if not controls or max(map(len, labels)) == 2:  # among codes, QC is Quebec
        return []
    return controls + [label for label in labels if patterns.STANDARD_LABEL.fullmatch(keys[label])]


def _holds_injection_types(column: Column) -> bool:
    """Return whether a column only distinguishes samples from blanks and standards."""
    if column.distinct_count > MAX_CODED_CLASSES:
        return False
    labels = column.sample.keys.drop_null().unique().to_pylist()
    controls = find_quality_controls(labels)
    is_sample = (label.startswith(("sam", "unk", "spike")) for label in {*labels} - {*controls})
    return bool(controls) and all(is_sample)


def _has_repeats(column: Column) -> bool:
    return column.distinct_count <= (column.filled_count + 1) / 2


def choose_label(ranks: dict[Column, Rank]) -> Column | None:
    """Return the likeliest column. Of nested ones, such as region and area, the broadest."""
    best_rank = max(ranks.values(), default=Rank.NONE)
    if best_rank <= Rank.INTEGERS:
        return None
    tied = [column for column, rank in ranks.items() if rank == best_rank]
    if best_rank == Rank.ONE_CLASS:  # an instrument often has a constant column named Type
        return min(tied, key=lambda column: column.words.endswith("type"))
    broadest = min(tied, key=lambda column: (column.distinct_count, column.is_numeric))
    if all(column is broadest or is_nested(column, broadest) for column in tied):
        return broadest
    candidates = [c.name for c, rank in ranks.items() if rank >= min(best_rank, Rank.TEXT)]
    raise AmbiguousLabel(f"the label could be any of {format_names(candidates, 20)}.", candidates)


def is_nested(inner: Column, outer: Column) -> bool:
    """Return whether the value of `inner` determines that of `outer` in 99% of the rows."""
    filled = np.flatnonzero(inner.cells.is_valid().to_numpy() & outer.cells.is_valid().to_numpy())
    indices = filled[choose_sample_indices(len(filled))]
    keys = (column.take(indices).keys.to_pylist() for column in (inner, outer))
    pairs = Counter(zip(*keys, strict=True))
    majority_counts = {value: count for (value, _), count in reversed(pairs.most_common())}
    return len(pairs) > 1 and sum(majority_counts.values()) >= 0.99 * pairs.total()
