import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from functools import partial

import pandas as pd
import psutil
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.core.parallel import TASKS_PER_WORKER, run_tasks
from wineclass.evaluation import parallel
from wineclass.evaluation.comparison import compare_live
from wineclass.evaluation.parallel import cluster
from wineclass.evaluation.sweeps import SWEEPS, Run, run_sweep

pytestmark = pytest.mark.slow


def start_cluster(n_workers):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def dask():
    with start_cluster(2) as local:
        yield local


@pytest.fixture(params=["one process", "two processes", "two threads", "dask"])
def run(request):
    on_dask = request.param == "dask"
    with cluster(request.getfixturevalue("dask").scheduler_address if on_dask else None):
        n_jobs = 2 if request.param.startswith("two") else 1
        yield partial(run_tasks, n_jobs=n_jobs, use_threads=request.param == "two threads")


def test_run_tasks_runs_each_task_once(run):
    assert list(run(abs, iter(range(0, -30, -1)), ordered=True)) == list(range(30))
    assert sorted(run(abs, [-1, -1, 2])) == [1, 1, 2]
    assert list(run(abs, [])) == list(run(abs, iter([]))) == []


def test_run_tasks_bounds_read_ahead(run):
    read = []
    stream = (read.append(task) or task for task in range(20))
    for consumed_count, _ in enumerate(run(abs, stream)):
        time.sleep(0.02)
        assert len(read) <= consumed_count + 2 * TASKS_PER_WORKER
    assert len(read) == 20


def test_run_tasks_propagates_exceptions(run):
    with pytest.raises(ValueError, match="'two'"):
        list(run(int, ["1", "two", "3"]))
    with pytest.raises(ValueError, match="'two'"):
        list(run(abs, map(int, ["1", "1", "1", "two"])))


def test_run_tasks_close_cancels_without_warning(run, tmp_path):
    def create_file(task):
        time.sleep(0.05)
        (tmp_path / str(task)).touch()

    with warnings.catch_warnings(action="error", category=UserWarning):
        results = run(create_file, range(1000))
        next(results)
        results.close()
    time.sleep(0.3)
    file_count = len(list(tmp_path.iterdir()))
    time.sleep(0.3)
    assert len(list(tmp_path.iterdir())) == file_count < 100


def test_run_tasks_checkpoint_kills_long_tasks():
    def checkpoint():
        if done:
            raise InterruptedError

    done = []
    with pytest.raises(InterruptedError):
        done.extend(run_tasks(time.sleep, [0, 3600, 3600, 3600], 2, checkpoint=checkpoint))
    assert done == [None]
    assert sorted(run_tasks(abs, [-1, -2], 2)) == [1, 2]


def test_run_tasks_close_does_not_affect_another_run():
    first, second = (run_tasks(time.sleep, [0.01] * 30, n_jobs=2) for _ in range(2))
    next(first), next(second)
    first.close()
    assert len(list(second)) == 29


def test_run_tasks_reports_a_killed_worker():
    with pytest.raises(InputError, match=r"^A worker process was killed[^\n]*$"):
        list(run_tasks(signal.raise_signal, [signal.SIGKILL] * 2, n_jobs=2))
    assert sorted(run_tasks(abs, [-1, -2], 2)) == [1, 2]


def test_run_tasks_workers_print_nothing_on_ctrl_c_during_start_up():
    code = """
import time
from wineclass.core.parallel import run_tasks
try:
    list(run_tasks(time.sleep, [60] * 4, n_jobs=2))
except KeyboardInterrupt:
    print("interrupted")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen([sys.executable, "-c", code], start_new_session=True, **pipes)
    while process.poll() is None and not any(
        "--process-name" in child.cmdline() and sum(child.cpu_times()) > 0.05
        for child in process.children()
    ):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.communicate(timeout=50)[0] == "interrupted\n"


def kill_worker_during(results, dask):
    for count, result in enumerate(results):
        if count == 3:
            os.kill(dask.workers[0].pid, signal.SIGTERM)
        yield result


@pytest.mark.parametrize("kill", [False, True])
def test_cluster_matches_local_results(dask, kill):
    methods = [wc.Method("neighbors"), wc.Method("network"), wc.Method("kmeans")]
    runs = SWEEPS["neurons"][:24]

    def compute_tables(wrap):
        *_, comparison = wrap(compare_live(wc.load_wine(), methods, n_jobs=1))
        sweep = pd.DataFrame(wrap(run_sweep(runs, n_jobs=1))).set_index(list(Run._fields))
        return [table.drop(columns="seconds").sort_index() for table in (comparison.table, sweep)]

    with cluster(dask.scheduler_address):
        assert os.getpid() not in set(run_tasks(lambda _: os.getpid(), range(4), n_jobs=1))
        remote = compute_tables(partial(kill_worker_during, dask=dask) if kill else iter)
    for table, expected in zip(remote, compute_tables(iter), strict=True):
        pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_cluster_reports_a_lost_scheduler():
    with start_cluster(1) as local, cluster(local.scheduler_address):
        results = run_tasks(time.sleep, [0.05] * 1000)
        next(results)
        local.close()
        with pytest.raises(InputError, match="cluster lost"):
            list(results)


def test_cluster_reports_an_unreachable_scheduler(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            cluster(address).__enter__()


def test_cluster_reports_no_workers(monkeypatch):
    monkeypatch.setattr("wineclass.core.parallel.WORKER_TIMEOUT", 0.2)
    with start_cluster(0) as local, pytest.raises(InputError, match="has no workers"):
        cluster(local.scheduler_address).__enter__()


def test_cluster_reports_missing_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="pip install"):
        cluster("unused").__enter__()


def test_cluster_reports_the_loss_of_every_worker(monkeypatch):
    with start_cluster(1) as local, cluster(local.scheduler_address):
        monkeypatch.setattr("wineclass.core.parallel.WORKER_TIMEOUT", 0.5)
        results = run_tasks(time.sleep, [0.05] * 1000)
        next(results)
        local.scale(0)
        with pytest.raises(InputError, match="lost all its workers"):
            list(results)


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_cluster_reports_a_process_without_wineclass(role, monkeypatch):
    distributed = pytest.importorskip("distributed")
    with start_cluster(1) as local:
        if role == "scheduler":  # it runs in this process
            monkeypatch.setitem(sys.modules, "wineclass", None)
        else:
            with distributed.Client(local, set_as_default=False) as client:
                client.run(exec, "import sys; sys.modules['wineclass'] = None")
        with pytest.raises(InputError, match=f"{role} of the cluster .* cannot import wineclass"):
            cluster(local.scheduler_address).__enter__()
