"""From a control to the repaint, beside one chart's redraw and the same charts as FigureWidgets."""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Timing, make_clustered_data
from benchmarks.speed.dashboard import run_stock_voila
from tests.browser.driver import Visitor, launch_chromium, run_server

ROOT = Path(__file__).parents[2]
MOVE_CONTROL = (ROOT / "benchmarks/move_control.js").read_text("utf-8")
REDRAW_CHART = (ROOT / "benchmarks/redraw_chart.js").read_text("utf-8")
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
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        yield from time_controls(browser, Path(directory))
        yield from time_large_table(browser, Path(directory))


def locate_control(visitor, label):
    if label == "Seed":
        return visitor.tab.locator(".wc-settings input")
    if ":" in label:
        return visitor.page.get_by_label(label, exact=True)
    return visitor.get_field(label).locator("select, input").first


def time_redraws(browser, server, controls, n_moves, ignored_cards=IGNORED_CARDS, is_peer=False):
    """Return two dicts of seconds by page: from control to repaint, and of one chart's redraw."""
    control_times, chart_times = {}, {}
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
            times, redraws = [], []
            for label in labels:
                control, moves = locate_control(visitor, label), []
                settings = {"ignoredCards": ignored_cards.get(page, []), "startTimeout": 3000}
                for step in range(n_moves):  # interleaved, so that background load affects both
                    moves.append(control.evaluate(MOVE_CONTROL, settings | {"step": step}))
                    if not is_peer:
                        redraws.append(visitor.tab.evaluate(REDRAW_CHART, step))
                moves = list(filter(None, moves))
                print(f"{page}, {label}:", *(f"{move:.0f}" for move in moves), file=sys.stderr)
                times += moves
            assert times, f"No control of {page} redrew a chart: {visitor.script_errors}"
            control_times[page] = np.divide(times, 1000)
            chart_times[page] = np.divide(redraws, 1000)
        visitor.context.close()
    return control_times, chart_times


def time_controls(browser, directory):
    ours, charts = time_redraws(browser, run_server(), CONTROLS, 12)
    peer_server = run_stock_voila(directory, FIGURE_WIDGETS)
    widgets, _ = time_redraws(browser, peer_server, CONTROLS, 12, is_peer=True)
    # A ratio of 0.5 is a repaint within twice the time of one chart's redraw.
    peers = ("one chart's redraw", charts, 0.5), ("FigureWidget", widgets, 2)
    for page, (peer, peer_times, target), percentile in product(ours, peers, (50, 95)):
        seconds = np.percentile(ours[page], percentile)
        peer_seconds = np.percentile(peer_times[page], percentile)
        workload = f"{page} page, control to repaint (p{percentile})"
        yield Timing(workload, "dashboard", seconds, peer, peer_seconds, target)


def time_large_table(browser, directory):
    X, y = make_clustered_data(100_000, 13, 3, seed=7)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(directory / "large.csv", index=False)
    # The bars for all metrics are also drawn later, under a progress bar.
    ignored_cards = IGNORED_CARDS | {"Neighbors": ["metrics"]}
    times, _ = time_redraws(
        browser, run_server(directory / "large.csv"), LARGE_CONTROLS, 3, ignored_cards
    )
    for page in times:
        seconds = np.percentile(times[page], 95)
        yield Timing(f"{page} page on 100,000 rows (p95)", "dashboard", seconds, "budget", 0.15, 1)
