"""The wine study's two sweeps over networks: by size, and by type and depth."""

import time
import zlib
from collections.abc import Generator, Iterable
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wineclass.core.parallel import run_tasks
from wineclass.core.validation import check_choice
from wineclass.data.examples import load_wine
from wineclass.data.splits import random_split, standard_split
from wineclass.network import NetworkClassifier

SPLITS = ("standard", "random")
# The study's own lists, which stay as they are when the library gains a type or a trainer.
NETWORKS = ("fit", "feedforward", "cascade", "pattern")
TRAINERS = ("lm", "br", "bfg", "rp", "scg", "cgb", "cgf", "cgp", "oss", "gdx", "gdm", "gd")
NEURONS = [*range(1, 11), *range(15, 51, 5), *range(60, 101, 10), *range(120, 201, 20)]
NEURONS += [250, 300, 350]


class Run(NamedTuple):
    split: str
    network: str
    trainer: str
    layers: int
    neurons: int


def _list_runs(
    networks: Iterable[str], layers: Iterable[int], neurons: Iterable[int], max_br_neurons: int
) -> list[Run]:
    """Small networks come first, so that every curve of a chart starts at once."""
    grid = product(neurons, layers, networks, TRAINERS, SPLITS)
    return [
        Run(split, network, trainer, depth, width)
        for width, depth, network, trainer, split in grid
        if trainer != "br" or width <= max_br_neurons
    ]


SWEEPS = {
    "neurons": _list_runs(["fit"], [1], NEURONS, max_br_neurons=100),
    "types": _list_runs(NETWORKS, [1, 2, 3], range(10, 41, 5), max_br_neurons=10),
}


def run_sweep(runs: Iterable[Run], seed: int = 0, n_jobs: int = -1) -> Generator[dict[str, Any]]:
    """Train networks in parallel, and yield each result. Closing the generator cancels the rest.

    Each size of network has its own random split, which all types and trainers share, because
    the difficulty of a single set of 40 test wines varies by chance.

    A result holds the run's fields, and its test `accuracy`, `mse` and training `seconds`.

    Examples
    --------
    >>> [row["trainer"] for row in run_sweep(SWEEPS["neurons"][:2], n_jobs=1)]
    ['lm', 'lm']
    """
    return run_tasks(partial(_score_in_sweep, seed=seed), list(runs), n_jobs)


def _score_in_sweep(run: Run, seed: int) -> dict[str, Any]:
    return score_run(run, _derive_seed(seed, run.layers, run.neurons))


def score_run(run: Run, seed: int = 0) -> dict[str, Any]:
    """Train one network as the study did: the run's fields, `accuracy`, `mse` and `seconds`.

    The seed picks the random split and, together with the run, the starting weights.
    """
    train, validation, (X, y) = _load_split(run.split, seed)
    model = NetworkClassifier(
        (run.neurons,) * run.layers,
        run.network,
        run.trainer,
        target="class_number",
        alpha=0,
        random_state=_derive_seed(*run, seed),
    )
    start = time.perf_counter()
    model.fit(*train, *validation)
    seconds = time.perf_counter() - start
    mse = float(np.mean((model.outputs(X)[:, 0] - y) ** 2))
    accuracy = float(np.mean(model.predict(X) == y))
    return {**run._asdict(), "accuracy": accuracy, "mse": mse, "seconds": seconds}


def _derive_seed(*keys: object) -> int:
    """Return a seed that, unlike `hash`, is the same in every process."""
    return zlib.crc32(" ".join(map(str, keys)).encode())


@lru_cache(maxsize=4)
def _load_split(split: str, seed: int) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    check_choice("split", split, SPLITS)
    parts = standard_split(load_wine()) if split == "standard" else random_split(load_wine(), seed)
    return [(part.X.to_numpy(), part.labels) for part in parts]
