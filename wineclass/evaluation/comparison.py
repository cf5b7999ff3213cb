"""Repeated stratified cross-validation of several methods on the same folds."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from copy import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from threadpoolctl import ThreadpoolController

from wineclass.core.exceptions import InputError
from wineclass.core.parallel import is_on_cluster, run_tasks
from wineclass.core.probabilities import compute_log_losses
from wineclass.core.threads import limit_blas_threads
from wineclass.core.validation import IndexArray
from wineclass.data.dataset import Dataset
from wineclass.evaluation.plan import Plan
from wineclass.evaluation.ranking import Comparison
from wineclass.inference.fractions import find_mix_problem
from wineclass.models.families import FAMILIES, TUNABLE_FAMILIES
from wineclass.models.fitting import fit_model
from wineclass.models.methods import SEARCH_PREPROCESSING, Method, add_preprocessing
from wineclass.models.model import FOLD_COUNT, Model
from wineclass.models.trials import Trial, run_trial
from wineclass.models.tuning import search_settings
from wineclass.preprocessing.registry import build_step

MIN_PARALLEL_SECONDS = 15  # of remaining work; worker processes cost seconds to start, and memory
MIN_PARALLEL_ROWS = 10_000  # from these sizes, even one trial is too long to run first
MIN_PARALLEL_VALUES = 200_000
MIN_THREADED_VALUES = 20_000  # below it, BLAS and OpenMP threads mostly wait for each other
# These are quick enough to search the chains for spectra in every fold.
FAST_FAMILIES = "pls_da", "linear_discriminant", "neighbors"

_OPENMP = ThreadpoolController().select(user_api="openmp")  # importing scikit-learn loads it


def default_methods(tune: bool = False) -> list[Method]:
    """Return the default line-up: each family, with three settings of nearest neighbors.

    Parameters
    ----------
    tune : bool, default=False
        If True, add each family that has settings to search, with ``tune=True``.

    Returns
    -------
    list of Method
        The methods that `compare` scores by default.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.default_methods()[:2]
    [Method('uncertainty'), Method('neighbors', metric='euclidean')]
    """
    return [
        Method("uncertainty"),
        Method("neighbors", metric="euclidean"),
        Method("neighbors", metric="cityblock", n_neighbors=5),
        Method("neighbors", metric="mahalanobis"),
        Method("kmeans", metric="euclidean"),
        Method("network"),
        *(Method(family, tune=True) for family in TUNABLE_FAMILIES if tune),
        *(Method(family) for family in FAMILIES if family not in TUNABLE_FAMILIES),
    ]


def list_compared_methods(
    methods: Iterable[Method], steps: Sequence[str], tune: bool, search_steps: bool
) -> list[Method]:
    """Return what a page or a command compares: `methods` after `steps`, and any searches."""
    for step in steps:
        build_step(step)  # an invalid step is one mistake, not a problem of every method
    tuned = [Method(family, tune=True) for family in TUNABLE_FAMILIES if tune]
    compared = [add_preprocessing(method, steps) for method in [*methods, *tuned]]
    if search_steps:
        compared += [Method(family, preprocessing=SEARCH_PREPROCESSING) for family in FAST_FAMILIES]
    return list(dict.fromkeys(compared))


def iter_best_settings(methods: Iterable[Method], data: Dataset, seed: int) -> Iterator[Method]:
    """Yield `best_settings` of each method that has a search, unless it cannot run on `data`."""
    for method in methods:
        if method.needs_search:
            with suppress(InputError):  # the comparison's table gives the reason
                yield best_settings(method, data, seed)


def best_settings(family: str | Method, data: Dataset, random_state: int | None = 0) -> Method:
    """Return the most accurate settings on these rows, by three-fold cross-validation.

    The winner's score in this search is biased upward. For an unbiased score, compare
    ``Method(family, tune=True)``, which repeats the search inside every training fold.

    Parameters
    ----------
    family : str or Method
        The family to tune. The settings that a Method has stay fixed.
    data : Dataset
        The table. Rows without a label are ignored.
    random_state : int or None, default=0
        The seed of the folds.

    Returns
    -------
    Method
        The family with its winning settings, ready for `fit_model`.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.best_settings(wc.Method("neighbors", metric="cityblock"), wc.load_iris())
    Method('neighbors', metric='cityblock', n_neighbors=...)
    """
    method = Method(family) if isinstance(family, str) else family
    method = method if method.needs_search else method.replace(tune=True)
    return search_settings(method, data, random_state)


def compare(
    data: Dataset,
    methods: Iterable[Method | BaseEstimator] | None = None,
    folds: int = 5,
    repeats: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Score each method on held-out rows, and test which differences are significant.

    Parameters
    ----------
    data : Dataset
        The table. Rows without a label are ignored, and replicates stay in one fold.
    methods : iterable of Method or BaseEstimator, default=None
        What to compare; by default, `default_methods()`.
    folds : int, default=5
        The number of cross-validation folds.
    repeats : int, default=None
        The number of cross-validation repeats; by default 3, or 1 from 5,000 rows.
    random_state : int or None, default=0
        The seed of the folds, and of each estimator that has none.
    n_jobs : int, default=None
        The number of worker processes; by default all cores, once the work proves long enough.
        The scores do not depend on it.

    Returns
    -------
    Comparison
        The scores in `table`, one row per method, with a summary and confusion matrices.

    Examples
    --------
    >>> import wineclass as wc
    >>> methods = [wc.Method("majority_class"), wc.Method("neighbors")]
    >>> wc.compare(wc.load_wine(), methods).table["method"].tolist()
    ['Neighbors (euclidean)', 'Majority class']
    """
    return deque(compare_live(data, methods, folds, repeats, random_state, n_jobs), maxlen=1)[0]


def compare_live(
    data: Dataset,
    methods: Iterable[Method | BaseEstimator] | None = None,
    folds: int = 5,
    repeats: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    checkpoint: Callable[[], object] | None = None,
) -> Generator[Comparison]:
    """Yield the partial comparison after each fit. Closing the generator cancels the rest.

    The arguments are those of `compare`. `checkpoint` is polled while worker processes run, and an
    exception from it ends them at once.

    Examples
    --------
    >>> import wineclass as wc
    >>> steps = compare_live(wc.load_wine(), [wc.Method("neighbors")], folds=2, repeats=1)
    >>> [step.progress for step in steps]
    [0.5, 1.0]
    """
    methods = default_methods() if methods is None else methods
    plan = Plan(data, methods, folds, repeats, random_state)
    tasks = deque(
        _Task((name, split), method, plan.data, test_rows, plan.classes, plan.model_seeds[split])
        for split, test_rows in enumerate(plan.test_rows)
        for name, method in plan.methods.items()
    )
    is_large = len(data) >= MIN_PARALLEL_ROWS or data.X.size >= MIN_PARALLEL_VALUES
    if n_jobs is None and (is_on_cluster() or is_large):
        n_jobs = -1
    trials = {}
    with closing(_run_all_tasks(tasks, n_jobs, checkpoint)) as results:
        for key, trial in results:
            trials[key] = trial
            yield Comparison(plan, dict(trials))


def score_model(
    model: Model, folds: int = 5, *, progress: Callable[[float], object] = lambda fraction: None
) -> Model:
    """Return the model with cross-validated `scores`, which its model file then stores.

    They come from one repeat: the model's held-out predictions, which class fractions and
    selections share. A method that searches its settings repeats that search inside each fold.

    Parameters
    ----------
    model : Model
        A fitted model. One of a single class has no scores.
    folds : int, default=5
        The number of cross-validation folds.
    progress : callable
        Called with the fraction of the folds that is done. An exception from it cancels the rest.

    Returns
    -------
    Model
        A copy whose `scores` is a dict of accuracies and log-loss with intervals, and `folds`.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.score_model(wc.fit_model(wc.Method("neighbors"), wc.load_wine()))
    >>> model.scores["accuracy"] > 0.9
    True
    """
    if len(model.classes) < 2:
        return model
    method = model.searched_method or model.method
    is_shared = isinstance(method, Method) and not method.needs_search and folds == FOLD_COUNT
    if is_shared and not find_mix_problem(model):
        comparison = _compare_held_out(model, progress)
    else:
        with closing(compare_live(model.data, [method], folds, 1, model.random_state)) as live:
            for comparison in live:
                progress(comparison.progress)
    scores = comparison.table.filter(regex="accuracy|log_loss").iloc[0].dropna().to_dict()
    return replace(model, scores=scores and scores | {"folds": comparison.plan.folds})


def _compare_held_out(model: Model, progress: Callable[[float], object]) -> Comparison:
    """Return the comparison of the model's method alone, from its held-out predictions."""
    assert isinstance(model.method, Method)
    plan = Plan(model.data, [model.method], FOLD_COUNT, 1, model.random_state or 0)
    probabilities = model.apply_priors(model.predict_held_out(progress=progress))
    losses = compute_log_losses(probabilities, plan.class_indices)
    has_losses = not FAMILIES[model.method.family].counts_votes
    trials = {}
    for split, rows in enumerate(plan.test_rows):
        predicted = probabilities[rows].argmax(axis=1).astype(np.int32)
        fold_losses = losses[rows] if has_losses else np.empty(0)
        trials[model.method.name, split] = Trial(predicted, fold_losses.sum(), len(fold_losses), 0)
    return Comparison(plan, trials)


class _Task(NamedTuple):
    key: tuple[str, int]
    method: Method | BaseEstimator
    data: Dataset
    test_rows: IndexArray
    classes: list[Any]
    seed: int

    def split_rows(self) -> tuple[Dataset, Dataset]:
        train_rows = np.delete(np.arange(len(self.data)), self.test_rows)
        return self.data.take(train_rows), self.data.take(self.test_rows)


def _run_task(
    task: _Task, parts: tuple[Dataset, Dataset] | None = None
) -> tuple[tuple[str, int], Trial]:
    train, test = parts or task.split_rows()
    limit = 1 if train.X.size < MIN_THREADED_VALUES else None
    with _OPENMP.limit(limits=limit), limit_blas_threads() if limit else nullcontext():
        return task.key, run_trial(fit_model, task.method, train, test, task.classes, task.seed)


def _run_all_tasks(
    pending: deque[_Task], n_jobs: int | None, checkpoint: Callable[[], object] | None
) -> Generator[tuple[tuple[str, int], Trial]]:
    """With `n_jobs=None`, work in this process until the remaining tasks are known to be long."""
    seconds: dict[str, float] = {}  # of each method's latest trial
    test_rows = parts = None
    while n_jobs is None and pending:
        if sum(seconds.get(task.key[0], 0) for task in pending) >= MIN_PARALLEL_SECONDS:
            break
        if (task := pending.popleft()).test_rows is not test_rows:  # a fold's methods share them
            test_rows, parts = task.test_rows, task.split_rows()
        key, trial = _run_task(task, parts)
        seconds[key[0]] = trial.seconds
        yield key, trial
    if pending:
        yield from run_tasks(_run_task, pending, n_jobs or -1, checkpoint=checkpoint)
