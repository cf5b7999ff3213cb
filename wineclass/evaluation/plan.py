"""The rows, methods and folds of a comparison, fixed before any work starts."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from wineclass.core.exceptions import InputError
from wineclass.core.specimens import count_specimens
from wineclass.core.text import join_truncated
from wineclass.core.validation import check_count
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, encode_class_indices, get_group_indices, iter_folds
from wineclass.data.replicates import group_replicates
from wineclass.inference.suspects import find_suspects
from wineclass.models.methods import Method
from wineclass.models.model import get_method_name

DEFAULT_REPEATS = 3
SINGLE_REPEAT_MIN_ROWS = 5000  # from here one repeat gives narrow intervals
MAX_LISTED_NAMES = 5


def choose_repeat_count(row_count: int) -> int:
    """Return the default number of cross-validation repeats."""
    return DEFAULT_REPEATS if row_count < SINGLE_REPEAT_MIN_ROWS else 1


class Plan:
    """A split is one fold of one repeat. `test_rows` holds each split's row indices in `data`."""

    def __init__(
        self,
        data: Dataset,
        methods: Iterable[Method | BaseEstimator],
        folds: int,
        repeats: int | None,
        seed: int | None,
    ) -> None:
        self._labelled = labelled = data.labelled()
        self.class_indices, self.classes = encode_class_indices(labelled), labelled.classes
        self.positions = np.flatnonzero(pd.notna(data.y))
        self.unlabelled_count = len(data) - len(labelled)
        self.data = group_replicates(labelled)
        groups = get_group_indices(self.data)
        self.sample_count = len(np.unique(groups))
        self.has_inferred_groups = self.sample_count < len(np.unique(get_group_indices(labelled)))
        if len(self.classes) < 2 or self.sample_count < 2:
            raise InputError(
                f"{data.name} needs samples of at least two classes for a comparison: "
                "check which columns hold the labels and the ids."
            )
        self.class_sizes = count_specimens(self.class_indices, groups, len(self.classes))
        self.methods = _name_methods(methods)
        self.requested_folds = check_count("folds", folds, minimum=2)
        self.folds = min(self.requested_folds, self.sample_count)
        if repeats is None:
            repeats = choose_repeat_count(len(self.data))
        self.repeats = check_count("repeats", repeats)
        self.split_count = self.folds * self.repeats
        random_seed = np.random.default_rng().integers(2**31)
        self.seed = check_count("The seed", random_seed if seed is None else seed, minimum=0)

        rng = np.random.default_rng(self.seed)
        assignments = [assign_folds(self.data, self.folds, rng) for _ in range(self.repeats)]
        self.test_rows = [test for indices in assignments for _, test in iter_folds(indices)]
        self.model_seeds = rng.integers(2**31, size=self.split_count).tolist()
        labels = (self.class_indices[rows] for rows in self.test_rows)
        self.test_counts = np.array([np.bincount(y, minlength=len(self.classes)) for y in labels])

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """The result of `find_suspects`, after any preprocessing that the methods share."""
        methods = [m for m in self.methods.values() if isinstance(m, Method)]
        chains = {m.preprocessing for m in methods if m.family != "majority_class"} - {"auto"}
        return find_suspects(self._labelled, chains.pop() if len(chains) == 1 else ())

    @cached_property
    def notes(self) -> list[str]:
        data, sizes, unlabelled_count = self.data, self.class_sizes, self.unlabelled_count
        has_replicates = self.sample_count < len(data)
        duplicates = "" if has_replicates else _format_duplicates(data)
        replicates = "Replicates"
        if self.has_inferred_groups:
            replicates = "Some rows are near-duplicates, and are treated as replicates. These"
        notes = {
            f"Rows without a label are left out ({unlabelled_count:,}).": unlabelled_count,
            f"There are only {self.folds} samples, so there are {self.folds} folds.": (
                self.folds < self.requested_folds
            ),
            f"Some classes have fewer samples than the {self.folds} folds, so their scores are "
            f"imprecise: {self._format_classes(sizes < self.folds)}.": (sizes < self.folds).any(),
            "A class's only sample cannot be used for both training and testing, so it counts as "
            "wrong for every method and is left out of the log-loss.": (sizes == 1).any(),
            f"{replicates} stay in one fold: the {len(data):,} rows are "
            f"{self.sample_count:,} samples.": has_replicates,
            f"Some rows repeat another's values exactly: {duplicates}. If they are copies, the "
            "scores are too high until they share an id.": duplicates,
            "Methods that need complete rows get each training fold's medians in place of the "
            "missing values.": data.numeric.X.isna().any(axis=None),
            "Methods that need numbers get an indicator for each level of a categorical feature.": (
                data.categorical_features
            ),
            "Only the uncertainty classifier uses the stated errors.": data.errors is not None,
            "Weights count in training, for the methods that take them, and not in the scores.": (
                data.weights is not None
            ),
        }
        return [note for note, applies in notes.items() if applies]

    def _format_classes(self, mask: np.ndarray) -> str:
        names = [f"{self.classes[k]} ({self.class_sizes[k]})" for k in np.flatnonzero(mask)]
        return join_truncated(names[:MAX_LISTED_NAMES], len(names))


def _format_duplicates(data: Dataset) -> str:
    """List the ids of the duplicate rows, each with that of the first row that it equals."""
    if not data.numeric.features:  # different samples often share all their levels
        return ""
    X = data.categories.expand(data.X)
    X = X[X.duplicated(keep=False).to_numpy()]
    values, rows = X.to_numpy(), np.flatnonzero(X.duplicated())
    names = []
    for row in rows[:MAX_LISTED_NAMES]:
        is_equal = np.isclose(values, values[row], rtol=0, atol=0, equal_nan=True).all(axis=1)
        names.append(f"“{X.index[row]}” repeats “{X.index[is_equal.argmax()]}”")
    return join_truncated(names, len(rows))


def _name_methods(methods: Iterable[Method | BaseEstimator]) -> dict[str, Method | BaseEstimator]:
    """A Method that is given twice runs once. Estimators of one class are numbered."""
    named: dict[str, Method | BaseEstimator] = {}
    for method in methods:
        if not (isinstance(method, Method) or hasattr(method, "fit")):
            raise InputError(f"{method!r} is neither a Method nor a scikit-learn classifier.")
        name = get_method_name(method)
        if name in named and not isinstance(method, Method):
            name = f"{name} {1 + sum(other.partition(' ')[0] == name for other in named)}"
        named.setdefault(name, method)
    if not named:
        raise InputError("There are no methods to compare: choose at least one.")
    return named
