"""A random subsample of bounded size, from samples that arrive in chunks."""

from collections.abc import Iterable

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.data.concatenation import concatenate_rows
from wineclass.data.dataset import Dataset

MAX_SUBSAMPLE_ROWS = 100_000  # a fraction then has a sampling error below 0.2 percentage points
MAX_SUBSAMPLE_VALUES = 10_000_000  # 80 MB in each array


class Subsample:
    """Keeps the rows with the lowest random keys, so the result does not depend on the chunks.

    `samples` has the features of the training table `data`, and `rows` their indices, ascending.
    """

    def __init__(self, data: Dataset, max_rows: int | None = None) -> None:
        row_size = len(data.features) ** (1 if data.error_covariances is None else 2)
        self._size = min(max_rows or MAX_SUBSAMPLE_ROWS, MAX_SUBSAMPLE_VALUES // row_size + 1)
        self._data, self._rng, self._seen_count = data, np.random.default_rng(0), 0
        self._keys, self.rows = np.empty(0), np.empty(0, np.intp)
        self._samples: Dataset | None = None

    @property
    def samples(self) -> Dataset:
        if self._samples is None:
            raise InputError("The table of samples has no rows.")
        return self._samples

    def add_chunk(self, chunk: Dataset) -> None:
        if not isinstance(chunk, Dataset):
            raise InputError("The samples must be a Dataset, as from read_samples or Dataset(X).")
        keys = np.r_[self._keys, self._rng.random(len(chunk))]
        rows = np.r_[self.rows, self._seen_count + np.arange(len(chunk))]
        max_key = (
            np.partition(keys, self._size - 1)[self._size - 1] if len(keys) > self._size else 1
        )
        is_kept = keys <= max_key
        is_old_kept, is_new_kept = np.split(is_kept, [len(self.rows)])
        self._keys, self.rows = keys[is_kept], rows[is_kept]
        self._seen_count += len(chunk)
        if is_new_kept.any():
            new = self._data.replay(chunk.take(is_new_kept))
            old = self._samples
            self._samples = new if old is None else concatenate_rows([old.take(is_old_kept), new])


def draw_subsample(data: Dataset, samples: Dataset | Iterable[Dataset]) -> Subsample:
    """Return at most 100,000 random rows of the samples, or of their chunks."""
    subsample = Subsample(data)
    for chunk in [samples] if isinstance(samples, Dataset) else samples:
        subsample.add_chunk(chunk)
    return subsample
