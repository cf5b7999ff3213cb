"""Categorical features: the `category` columns of a table, and the indices of their levels."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wineclass.core.exceptions import InputError
from wineclass.core.text import quote_text
from wineclass.core.validation import IndexArray

# Stellar spectral types with subclasses, O0 to M9, are 70 levels. Far more means ids or free text.
MAX_LEVELS = 100

_PLAIN_PUNCTUATION = str.maketrans("‘’ʼ‐–—−", "'''----")


@dataclass(frozen=True)
class CategoryLevels:
    """The levels of each categorical feature of a training table. It is false if there are none.

    Parameters
    ----------
    levels : mapping of str to tuple of str
        The sorted levels of each feature, in the order of the table's columns.

    Examples
    --------
    >>> import pandas as pd
    >>> from wineclass.core.categories import CategoryLevels
    >>> X = pd.DataFrame({"mass": [3.6, 4.1], "sex": pd.Categorical(["male", "female"])})
    >>> categories = CategoryLevels.from_table(X)
    >>> samples = pd.DataFrame({"sex": [" Male", None, "juvenile"]})
    >>> categories.encode(samples).tolist()
    [[1], [-1], [-1]]
    >>> categories.list_unseen(samples)
    {'sex': {'juvenile': 1}}
    """

    levels: Mapping[str, tuple[str, ...]]

    @classmethod
    def from_table(cls, X: Any) -> Self:
        """Return the levels that occur in the `category` columns of X. An array has none."""
        levels = {name: _find_levels(X[name]) for name in get_categorical_features(X)}
        for name, column_levels in levels.items():
            check_level_count(name, len(column_levels))
        return cls(levels)

    def __bool__(self) -> bool:
        return bool(self.levels)

    @property
    def features(self) -> list[str]:
        """The names of the categorical features."""
        return list(self.levels)

    @property
    def level_counts(self) -> list[int]:
        """The number of levels of each feature: 0 if all its training values are missing."""
        return [len(levels) for levels in self.levels.values()]

    def encode(self, X: Any) -> IndexArray:
        """Return level indices of shape (n_samples, n_categorical_features).

        A missing or unseen level is -1. The columns are found by name, and may have any dtype.
        """
        level_indices = np.empty((len(X), len(self.levels)), np.intp)
        for column_index, (name, levels) in enumerate(self.levels.items()):
            spelling_indices, spellings = _factorize_spellings(_get_column(X, name))
            lookup = np.array([*_match_levels(spellings, levels), -1])  # the last is for missing
            level_indices[:, column_index] = lookup[spelling_indices]
        return level_indices

    def compute_indicators(self, X: Any) -> pd.DataFrame:
        """Return a column "feature = level" of 0 and 1 per level, NaN where it is not known.

        A feature of two levels has only the second, or it would count twice in a distance.
        """
        columns = {}
        for (name, levels), indices in zip(self.levels.items(), self.encode(X).T, strict=True):
            for index, level in list(enumerate(levels))[len(levels) == 2 :]:
                columns[f"{name} = {level}"] = np.where(indices < 0, np.nan, indices == index)
        return pd.DataFrame(columns, X.index)

    def expand(self, X: pd.DataFrame, fill_values: ArrayLike = np.nan) -> pd.DataFrame:
        """Return the numeric columns of X, and its indicators with `fill_values` for NaN."""
        if not self:
            return X
        numeric, indicators = X.drop(columns=self.features), self.compute_indicators(X)
        filled = np.where(indicators.isna(), fill_values, indicators)
        names = [*map(str, numeric.columns), *indicators.columns]
        return pd.DataFrame(np.hstack([numeric.to_numpy(float), filled]), X.index, names)

    def get_expanded_names(self, X: pd.DataFrame) -> list[str]:
        """Return the column names of `expand`."""
        return self.expand(X.iloc[:0]).columns.tolist()

    def align(self, column: pd.Series) -> pd.Categorical:
        """Return a feature's values spelled as its levels are. An unseen level keeps its text."""
        levels = self.levels[column.name]
        spelling_indices, spellings = _factorize_spellings(column)
        matches = zip(spellings, _match_levels(spellings, levels), strict=True)
        texts = [text if index < 0 else levels[index] for text, index in matches]
        return build_categorical(spelling_indices, texts, levels)

    def list_unseen(self, X: Any) -> dict[str, dict[str, int]]:
        """Return the row count of each unseen level, for the features of X that have any."""
        unseen = {}
        for name, levels in self.levels.items():
            counts = _count_spellings(_get_column(X, name))
            matches = zip(counts, _match_levels(counts, levels), strict=True)
            unseen[name] = {text: counts[text] for text, index in matches if index < 0}
        return {name: counts for name, counts in unseen.items() if counts}


def get_categorical_features(X: Any) -> list[str]:
    """Return the names of the `category` columns of X. An array has none."""
    if not isinstance(X, pd.DataFrame):
        return []
    return X.select_dtypes("category").columns.tolist()


def mask_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Return X with NaN in its `category` columns, for arithmetic that keeps the shape of X."""
    if not (names := get_categorical_features(X)):
        return X
    return X.drop(columns=names).reindex(columns=X.columns)


def restore_categories(values: pd.DataFrame, X: pd.DataFrame) -> pd.DataFrame:
    """Return `values` with the `category` columns of X, whose rows correspond by position."""
    return replace_columns(values, {name: X[name].array for name in get_categorical_features(X)})


def replace_columns(X: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return X with these columns. Unlike in `DataFrame.assign`, their names need not be text."""
    if columns:
        X = X.copy(deep=False)
    for name, column in columns.items():
        X[name] = column
    return X


def convert_to_text(column: pd.Series) -> pd.Categorical:
    """Return a column of any dtype as a categorical whose levels are text."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype == "str":
        return column.array
    return build_categorical(*_factorize_spellings(column))


def build_categorical(
    indices: IndexArray, texts: Sequence[str], levels: Iterable[str] = ()
) -> pd.Categorical:
    """Return `texts[indices]`, with any further `levels`. Index -1 and blank text are missing."""
    categories = pd.Index(sorted({*texts, *levels} - {""}), dtype="str")
    return pd.Categorical.from_codes(categories.get_indexer([*texts, ""])[indices], categories)


def check_level_count(name: str, level_count: int) -> None:
    """Refuse a categorical feature with more than `MAX_LEVELS` levels."""
    if level_count > MAX_LEVELS:
        raise InputError(
            f"The column {quote_text(name)} has {level_count:,} different values, and a "
            f"categorical feature can have at most {MAX_LEVELS}: merge its rare levels, or leave "
            "it out."
        )


def normalize_spelling(value: object) -> str:
    """Return the text of a label or level with plain punctuation and single spaces."""
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)  # a column of integer codes becomes float where one is missing
    text = unicodedata.normalize("NFKC", str(value)).translate(_PLAIN_PUNCTUATION)
    return " ".join(text.split())


def are_both_frequent(first_count: int, second_count: int) -> bool:
    """Return whether two spellings are both too frequent for one to be a typing error."""
    return min(first_count, second_count) >= 2 + max(first_count, second_count) / 10


def _get_column(X: Any, name: str) -> pd.Series:
    if not isinstance(X, pd.DataFrame) or name not in X.columns:
        raise InputError(
            f"The categorical feature {name!r} is absent: give a DataFrame with the columns that "
            "the model was fitted on."
        )
    return X[name]


def _factorize_spellings(column: pd.Series) -> tuple[IndexArray, list[str]]:
    """Return each row's index into the distinct values, -1 if missing, and the text of those."""
    spelling_indices, values = pd.factorize(column)
    return spelling_indices, [normalize_spelling(value) for value in values]


def _count_spellings(column: pd.Series) -> dict[str, int]:
    """Return the row count of each spelling, the most frequent first. Blank text is missing."""
    spelling_indices, spellings = _factorize_spellings(column)
    row_counts = np.bincount(spelling_indices + 1, minlength=1)[1:]
    counts: Counter[str] = Counter()
    for text, row_count in sorted(zip(spellings, row_counts.tolist(), strict=True)):
        counts[text] += row_count
    return {text: count for text, count in counts.most_common() if text}


def _make_key(spelling: str) -> str:
    return (spelling.rstrip(".") or spelling).casefold()


def _find_levels(column: pd.Series) -> tuple[str, ...]:
    """Return the most frequent spelling of each level.

    As for labels, spellings that differ in case stay separate if two of them are frequent, such
    as the genotypes AA, Aa and aa.
    """
    counts = _count_spellings(column)
    variants_by_key: dict[str, list[str]] = {}
    for text in counts:
        variants_by_key.setdefault(_make_key(text), []).append(text)
    levels = []
    for first, *others in variants_by_key.values():
        are_separate = others and are_both_frequent(counts[first], counts[others[0]])
        levels += [first, *others] if are_separate else [first]
    return tuple(sorted(levels))


def _match_levels(spellings: Iterable[str], levels: tuple[str, ...]) -> list[int]:
    """Return the index of the level that equals each spelling, or is its only match, else -1."""
    exact_indices = {level: index for index, level in enumerate(levels)}
    key_indices: dict[str, int] = {}
    for index, key in enumerate(map(_make_key, levels)):
        key_indices[key] = -1 if key in key_indices else index
    return [exact_indices.get(text, key_indices.get(_make_key(text), -1)) for text in spellings]
