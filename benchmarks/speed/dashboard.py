"""The first page beside stock Voila, and each control beside the same charts as FigureWidgets."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from playwright import sync_api as playwright

from benchmarks.harness import Timing, make_clustered_data, measure_time
from tests.browser.driver import (
    VIEWPORT,
    WINECLASS,
    Visitor,
    find_free_port,
    launch_chromium,
    run_process,
    run_server,
)

ROOT = Path(__file__).parents[2]
MOVE_CONTROL = (ROOT / "benchmarks/move_control.js").read_text("utf-8")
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
FIGURE_WIDGETS = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from benchmarks.figure_widgets import create_dashboard
create_dashboard()
"""
# anywidget discards all updates of a widget that takes over 2 s to load, as a FigureWidget can.
EXTEND_LOAD_TIMEOUT = """{
  const createSignal = AbortSignal.timeout;
  AbortSignal.timeout = (milliseconds) => createSignal(Math.max(milliseconds, 120_000));
}"""
# Control labels by page; a label with a colon is a row of the sample editor.
CONTROLS = {
    "Data": ["Values", "Matrix", "x axis"],
    "Neighbors": ["Metric", "Neighbors, k", "Scaling", "Seed"],
    "K-means": ["Clusters, k", "Metric", "Whitening", "Restarts"],
    "Network": ["Test row", "Hidden neurons", "Type"],
    "Uncertainty": ["Sample", "All errors", "Hue: error", "Hue: not measured", "Plain formula too"],
    "Compare": ["Chart"],
}
LARGE_CONTROLS = {
    "Data": ["Matrix", "x axis"],
    "Neighbors": ["Metric", "Neighbors, k"],
    "K-means": ["Clusters, k"],
    "Network": ["Test row"],
    "Uncertainty": ["Sample", "All errors"],
}
# This chart needs sixty fits, and is drawn after the others, under a progress bar.
IGNORED_CARDS = {"K-means": ["by_k"]}


def run():
    seconds, _ = measure_time(lambda: subprocess.run([*WINECLASS, "--help"], capture_output=True))
    yield Timing("--help", "command line", seconds, "budget", 0.3, 1)
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        yield from time_first_page(browser, Path(directory))
        yield from time_controls(browser, Path(directory))
        yield from time_large_table(browser, Path(directory))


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


def locate_control(visitor, label):
    if label == "Seed":
        return visitor.tab.locator(".wc-settings input")
    if ":" in label:
        return visitor.page.get_by_label(label, exact=True)
    return visitor.get_field(label).locator("select, input").first


def time_redraws(browser, server, controls, n_moves, ignored_cards=IGNORED_CARDS):
    """Return the 95th percentile of each page's control-to-repaint times, in seconds."""
    percentiles = {}
    with server as (_, url):
        time.sleep(15)
        visitor = Visitor(browser, "about:blank")
        visitor.context.add_init_script(EXTEND_LOAD_TIMEOUT)
        visitor.tab.goto(url, wait_until="commit")
        visitor.wait_until_idle()
        time.sleep(8)  # the server starts the next spare kernel
        for page, labels in controls.items():
            visitor.open_page(page)
            time.sleep(5)  # FigureWidgets are still loading when the kernel is idle
            times = []
            for label in labels:
                control = locate_control(visitor, label)
                settings = {"ignoredCards": ignored_cards.get(page, []), "startTimeout": 3000}
                moves = [
                    control.evaluate(MOVE_CONTROL, settings | {"step": n}) for n in range(n_moves)
                ]
                moves = [move / 1000 for move in moves if move]
                print(f"{page}, {label}:", *(f"{1000 * t:.0f}" for t in moves), file=sys.stderr)
                times += moves
            assert times, f"No control of {page} redrew a chart: {visitor.script_errors}"
            percentiles[page] = float(np.percentile(times, 95))
        visitor.context.close()
    return percentiles


def time_controls(browser, directory):
    ours = time_redraws(browser, run_server(), CONTROLS, 12)
    peer = time_redraws(browser, run_stock_voila(directory, FIGURE_WIDGETS), CONTROLS, 12)
    for page, seconds in ours.items():
        workload = f"{page} page, control to repaint (p95)"
        yield Timing(workload, "dashboard", seconds, "FigureWidget", peer[page], 2)
    yield Timing("slowest page (p95)", "dashboard", max(ours.values()), "budget", 0.05, 1)


def time_large_table(browser, directory):
    X, y = make_clustered_data(100_000, 13, 3, seed=7)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(directory / "large.csv", index=False)
    # The bars for all metrics are also drawn later, under a progress bar.
    ignored_cards = IGNORED_CARDS | {"Neighbors": ["metrics"]}
    times = time_redraws(
        browser, run_server(directory / "large.csv"), LARGE_CONTROLS, 3, ignored_cards
    )
    for page, seconds in times.items():
        yield Timing(f"{page} page on 100,000 rows (p95)", "dashboard", seconds, "budget", 0.15, 1)
