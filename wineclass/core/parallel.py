"""Independent tasks in worker processes, in threads, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from typing import Any

from joblib import cpu_count, effective_n_jobs

from wineclass.core.exceptions import InputError

TASKS_PER_WORKER = 4  # how far the tasks are read ahead of their results
POLL_INTERVAL = 0.1  # seconds between two calls of a checkpoint
IDLE_TIMEOUT = 30  # seconds, after which a worker process exits and frees its memory
WORKER_TIMEOUT = 30  # seconds that a cluster may have no worker, at the start or during a run
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"

dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)  # set by `cluster`
# There is one process pool, and cancelling a run kills it for any other run that uses it.
_pool_lock = threading.Lock()


def run_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    n_jobs: int = -1,
    ordered: bool = False,
    checkpoint: Callable[[], object] | None = None,
    use_threads: bool = False,
) -> Generator[Result]:
    """Yield `function(task)` for each task. Closing the generator cancels the remaining tasks.

    Tasks are read only a few ahead of the results that have been consumed. While it waits for a
    result it calls `checkpoint`, whose exception cancels the tasks too. Inside `cluster`, the
    cluster's workers run the tasks, whatever `n_jobs` and `use_threads` are.
    """
    checks = [checkpoint] if checkpoint else []
    worker_count = effective_n_jobs(n_jobs)
    with ExitStack() as stack:
        if (client := dask_client.get()) is not None:
            worker_count = max(sum(client.nthreads().values()), 1)
            executor = stack.enter_context(_use_cluster(client))
            checks.append(_create_worker_check(client))
        elif worker_count > 1 and use_threads:
            executor = ThreadPoolExecutor(worker_count)
            stack.callback(executor.shutdown, cancel_futures=True)
        elif worker_count > 1 and _pool_lock.acquire(timeout=1):
            stack.callback(_pool_lock.release)
            executor = stack.enter_context(_use_processes(worker_count))
        else:
            yield from map(function, tasks)
            return

        remaining, pending = iter(tasks), list[Future[Result]]()
        while True:
            for task in islice(remaining, TASKS_PER_WORKER * worker_count - len(pending)):
                with _block_sigint():
                    pending.append(executor.submit(function, task))
            if not pending:
                return
            awaited = pending[:1] if ordered else pending
            while not (done := wait(awaited, POLL_INTERVAL, FIRST_COMPLETED).done):
                for check in checks:
                    check()
            pending.remove(future := done.pop())
            yield future.result()


def is_on_cluster() -> bool:
    """Return whether `run_tasks` would send its tasks to a cluster."""
    return dask_client.get() is not None


@contextmanager
def _use_processes(worker_count: int) -> Iterator[Executor]:
    """Provide the process pool, and kill it on an exception: a running task cannot be cancelled.

    Unlike the standard library's pool, loky's needs no main guard in a user's script.
    """
    from loky import get_reusable_executor
    from loky.process_executor import TerminatedWorkerError

    thread_count = str(max(cpu_count() // worker_count, 1))
    env = {name: os.environ.get(name, thread_count) for name in THREAD_VARIABLES}
    executor = get_reusable_executor(worker_count, timeout=IDLE_TIMEOUT, env=env)
    try:
        yield executor
    except TerminatedWorkerError as error:
        raise InputError(
            "A worker process was killed, most likely because the machine ran out of memory."
        ) from error
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


@contextmanager
def _use_cluster(client: Any) -> Iterator[Executor]:
    """Provide Dask's executor. joblib's Dask backend would wait forever for a lost task."""
    from distributed import KilledWorker

    executor = client.get_executor(pure=False)
    try:
        yield executor
    except (CancelledError, KilledWorker) as error:
        raise InputError(
            "The cluster lost part of the work: check that its scheduler is running and that its "
            "workers have enough memory."
        ) from error
    finally:
        with suppress(OSError, RuntimeError):  # losing the scheduler already cancels every task
            executor.shutdown(wait=False)


def _create_worker_check(client: Any) -> Callable[[], None]:
    """Return a function that raises once the cluster has had no worker for `WORKER_TIMEOUT`."""
    missing_since: float | None = None

    def check_workers() -> None:
        nonlocal missing_since
        with suppress(OSError, RuntimeError):
            missing_since = None if client.nthreads() else missing_since or time.monotonic()
        if missing_since and time.monotonic() - missing_since > WORKER_TIMEOUT:
            raise InputError(
                f"The cluster lost all its workers, and none joined in {WORKER_TIMEOUT:g} s."
            )

    return check_workers


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Workers started here inherit the signal mask, so Ctrl-C interrupts only their parent."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):  # not on Windows
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
