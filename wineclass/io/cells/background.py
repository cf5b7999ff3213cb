"""A thread pool for parsing and hashing while the caller continues to read."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from wineclass.core.threads import get_thread_count


@cache
def _create_pool(process_id: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_thread_count())


def get_pool() -> ThreadPoolExecutor:
    """Return one pool per process: new threads would allocate Arrow's memory again."""
    return _create_pool(os.getpid())


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, but computes a bounded number of results in advance."""
    return get_pool().map(function, items, buffersize=2 * get_thread_count())
