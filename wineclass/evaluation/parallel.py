"""Running comparisons, sweeps and classification on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from wineclass.core import parallel
from wineclass.core.exceptions import InputError

CONNECT_TIMEOUT = 3  # seconds


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run this thread's comparisons, sweeps and file classification on a Dask cluster.

    Inside the ``with`` block, the cluster's workers run the tasks, whatever ``n_jobs`` is.

    Parameters
    ----------
    address : str or None
        The scheduler's address, such as ``"tcp://HOST:8786"``. With None, the work stays on this
        machine. The scheduler and its workers must have wineclass installed.

    Returns
    -------
    context manager
        It connects on entry and disconnects on exit.

    Raises
    ------
    InputError
        If the scheduler does not answer, if it or a worker lacks wineclass, or if the cluster
        has no worker for 30 seconds.

    Examples
    --------
    >>> import wineclass as wc
    >>> address = None  # or "tcp://HOST:8786"
    >>> with wc.cluster(address):
    ...     comparison = wc.compare(wc.load_wine(), [wc.Method("neighbors")])
    >>> len(comparison.table)
    1
    """
    if address is None:
        yield
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: check the address (tcp://HOST:PORT), "
            "or omit it to work on this machine."
        ) from error
    # Each task carries its own rows, because data scattered in advance is lost with its worker.
    no_size_warning = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
    with client, dask.config.set(no_size_warning), parallel.dask_client.set(client):
        _check_cluster(client, address)
        yield


def _check_cluster(client: Any, address: str) -> None:
    """Raise InputError unless the cluster has a worker and can import wineclass everywhere."""
    try:
        client.wait_for_workers(1, timeout=parallel.WORKER_TIMEOUT)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {address} has no workers: start one with `dask worker`."
        ) from None
    for name, run in ("The scheduler", client.run_on_scheduler), ("A worker", client.run):
        try:
            run(import_module, "wineclass")
        except ImportError as error:
            raise InputError(
                f"{name} of the cluster at {address} cannot import wineclass: install it there."
            ) from error
