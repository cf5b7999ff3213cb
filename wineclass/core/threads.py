"""A shared thread pool for blocks of rows, and a process-wide limit on BLAS threads."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from wineclass.core.cancellation import raise_if_cancelled

_THREAD_PREFIX = "wineclass-blocks"


@cache
def get_thread_count() -> int:
    """Return the number of cores, or OMP_NUM_THREADS if set, as inside worker processes."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpu_count())


def run_in_blocks[T](function: Callable[[slice], T], n_rows: int, block_rows: int) -> list[T]:
    """Return `function` of consecutive slices of the rows, in threads if there are several."""
    starts = range(0, n_rows, block_rows)
    blocks = [slice(start, min(start + block_rows, n_rows)) for start in starts]
    context = copy_context()  # a pool's thread does not inherit the cancellation token

    def run_block(block: slice) -> T:
        context.copy().run(raise_if_cancelled)
        return function(block)

    # A nested call runs serially, since waiting for the pool from inside it could deadlock.
    is_nested = threading.current_thread().name.startswith(_THREAD_PREFIX)
    if len(blocks) <= 1 or get_thread_count() == 1 or is_nested:
        return list(map(run_block, blocks))
    with limit_blas_threads():
        return list(_get_pool(os.getpid()).map(run_block, blocks))


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Cached per process: starting threads costs as much as a small search, and a fork has none."""
    return ThreadPoolExecutor(get_thread_count(), _THREAD_PREFIX)


class _BlasLimit:
    """A reference-counted context: the limit is process-wide, so the last holder restores it."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._holder_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._limit = self._libraries.limit(limits=1)
            self._holder_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._limit.restore_original_limits()


@cache
def limit_blas_threads() -> _BlasLimit:
    """Return a context with one BLAS thread, which is faster and reproducible on small input."""
    return _BlasLimit()
