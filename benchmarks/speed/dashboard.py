"""The first page beside stock Voila."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
from playwright import sync_api as playwright

from benchmarks.harness import Timing, measure_time
from tests.browser.driver import (
    VIEWPORT,
    WINECLASS,
    find_free_port,
    launch_chromium,
    run_process,
    run_server,
)

INTERACT = """
import plotly.express as px
from ipywidgets import interact
from sklearn.datasets import load_wine
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier

X, y = load_wine(return_X_y=True, as_frame=True)

@interact(k=(1, 15))
def draw(k=1):
    predicted = KNeighborsClassifier(k).fit(X[::2], y[::2]).predict(X[1::2])
    px.imshow(confusion_matrix(y[1::2], predicted), text_auto=True).show()
"""


def run():
    seconds, _ = measure_time(lambda: subprocess.run([*WINECLASS, "--help"], capture_output=True))
    yield Timing("--help", "command line", seconds, "budget", 0.3, 1)
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        yield from time_first_page(browser, Path(directory))


def run_stock_voila(directory, code, *options):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
    nbformat.write(notebook, directory / "peer.ipynb")
    command = [
        sys.executable,
        "-m",
        "voila",
        "--no-browser",
        f"--port={find_free_port()}",
        *options,
    ]
    return run_process([*command, "--Voila.ip=127.0.0.1", directory / "peer.ipynb"])


def time_first_paint(browser, url, n_charts):
    """Return the seconds from the request until `n_charts` charts are drawn."""
    time.sleep(8)  # the server is idle again after the previous visitor
    # An empty cache, and none of a Visitor's listeners, which would slow the load.
    with browser.new_page(viewport=VIEWPORT) as tab:
        tab.goto(url, wait_until="commit")
        drawn = f"() => document.querySelectorAll('.cartesianlayer').length >= {n_charts}"
        return tab.wait_for_function(f"{drawn} && performance.now()").json_value() / 1000


def time_first_page(browser, directory):
    with (
        run_server() as (_, url),
        run_stock_voila(directory, INTERACT) as (_, stock),
        run_stock_voila(directory, INTERACT, "--preheat_kernel=True") as (_, preheated),
    ):
        peers = {"stock Voila": (stock, 3, []), "preheated": (preheated, 1, [])}
        ours = []
        time.sleep(15)
        for _ in range(7):  # interleaved, so that background load affects all alike
            ours.append(time_first_paint(browser, url, 2))
            for peer_url, _, times in peers.values():
                # An interact page sometimes never draws. That load is excluded.
                with suppress(playwright.TimeoutError):
                    times.append(time_first_paint(browser, peer_url, 1))
    for name, (_, target, times) in peers.items():
        seconds, peer_seconds = statistics.median(ours), statistics.median(times)
        peer = f"interact, {name}"
        yield Timing("first page painted", "dashboard", seconds, peer, peer_seconds, target)
