"""Choosing a method's settings by cross-validation on the rows given, and on no others."""

from itertools import product
from math import ceil
from typing import Any

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.core.validation import check_choice
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, encode_class_indices, iter_folds
from wineclass.data.replicates import group_replicates
from wineclass.models.families import FAMILIES, TUNABLE_FAMILIES
from wineclass.models.methods import SEARCH_PREPROCESSING, Method
from wineclass.models.model import fit_as_given
from wineclass.models.trials import run_trial
from wineclass.preprocessing.registry import SPECTRAL_CHAINS

SEARCH_FOLDS = 3
MAX_SEARCH_ROWS = 5000


def search_settings(method: Method, data: Dataset, random_state: int | None) -> Method:
    """Return the candidate with the fewest wrong predictions, then the lowest log-loss."""
    rng = np.random.default_rng(random_state)
    data = group_replicates(data.labelled())
    classes = data.classes
    data = data.take(assign_folds(data, ceil(len(data) / MAX_SEARCH_ROWS), rng) == 0)
    return _select_candidate(list_candidates(method, len(classes)), data, classes, rng)


def list_candidates(method: Method, class_count: int) -> list[Method]:
    """Return every combination of the values to search. Settings that are given stay fixed."""
    grid: dict[str, Any] = {}
    if method.settings.get("tune"):
        check_choice("The family to tune", method.family, TUNABLE_FAMILIES)
        if build_grid := FAMILIES[method.family].build_grid:
            grid = build_grid(class_count)
    grid |= {name: [value] for name, value in method.settings.items() if name != "tune"}
    if method.settings.get("preprocessing") == SEARCH_PREPROCESSING:
        grid["preprocessing"] = SPECTRAL_CHAINS
    return [
        Method(method.family, **dict(zip(grid, values, strict=True)))
        for values in product(*grid.values())
    ]


def _select_candidate(
    candidates: list[Method], data: Dataset, classes: list[Any], rng: np.random.Generator
) -> Method:
    fold_indices = assign_folds(data, SEARCH_FOLDS, rng)
    folds = [(data.take(train), data.take(test)) for train, test in iter_folds(fold_indices)]
    seed = int(rng.integers(2**31))
    costs = np.zeros((len(candidates), 2))
    problems = []
    for index, candidate in enumerate(candidates):
        for train, test in folds:
            trial = run_trial(fit_as_given, candidate, train, test, classes, seed)
            if trial.problem:
                problems.append(trial.problem)
                costs[index] = np.inf
                break
            error_count = (trial.predicted != encode_class_indices(test, classes)).sum()
            costs[index] += error_count, trial.loss_sum
    if len(problems) == len(candidates):
        raise InputError(problems[0])
    return candidates[np.lexsort(costs.T[::-1])[0]]
