"""Hart and Seah's published figures beside ours."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from typing import Any

import pandas as pd

from wineclass.core.text import format_percent
from wineclass.evaluation import published
from wineclass.evaluation.sweeps import SWEEPS, Run, run_sweep
from wineclass.ui import figures, scripts
from wineclass.ui.form import Form
from wineclass.ui.scripts import format_script, record_equivalent, record_import
from wineclass.ui.state import AppState, Store
from wineclass.ui.state.application import Settings
from wineclass.ui.view import JobView
from wineclass.ui.widgets.component import Channel

PARTS = {
    "neighbors": "nearest neighbor",
    "kmeans": "k-means",
    **{name: f"networks: {name} sweep" for name in SWEEPS},
}
HELP = {
    "neighbors": "Always on the wines, as published.",
    "kmeans": "100 seeds for each published figure.",
    **{name: f"Trains {len(runs):,} networks, on all cores." for name, runs in SWEEPS.items()},
}
METRIC_LABELS = {
    "mahalanobis_all": "Mahalanobis, covariance of all rows",
    **{f"mahalanobis_{label}": f"Mahalanobis, class {label} covariance" for label in (1, 2, 3)},
}
INTRODUCTION = [
    "Hart and Seah classified 178 Italian wines of three cultivars from 13 chemical measurements, "
    "by nearest neighbors, k-means and neural networks in MATLAB. They trained on 118 wines and "
    "tested on 40. This page repeats their experiments, beside the published figures.",
    "The Mahalanobis figures on raw data differ from the Neighbors page's. The study whitens raw "
    "rows with the covariance of the normalized rows, so Proline's large scale still dominates. "
    "The Neighbors page uses the covariance of the rows that it compares, so units do not matter: "
    "with the standard split it gives the study's figures on normalized data.",
]
KMEANS_FIGURE_COUNT = len(published.KMEANS) * len(published.KMEANS_METRICS)
SAVE_INTERVAL = 100  # runs; each save sends all of them to the browser

type StudyJob = tuple[str, int | None]  # the part, and the seed if the part uses it
type Rows = list[dict[str, Any]]

study = record_import("wineclass.evaluation", "study")
sweeps = record_import("wineclass.evaluation", "sweeps")
compute_neighbor_table = cache(study.neighbor_table)


class StudyView(JobView):
    page = "Study"
    grid = "caveats figures 3fr \n chart detail 4fr / 1fr 1fr"
    uses_table = False

    def __init__(self, store: Store, channel: Channel) -> None:
        super().__init__(store, channel)
        self._finished_rows: dict[StudyJob, Rows] = {}  # kept for every seed, so that none is lost

    def add_controls(self, form: Form, state: AppState) -> None:
        def select_part(part: str) -> None:
            self.update_settings(part=part, row=0)

        form.add_choice("part", "Part of the study", PARTS, HELP, on_change=select_part)
        form.add_setting("row", 0, lambda row: isinstance(row, int) and row >= 0)

    def click_figures(self, row: int) -> None:
        self.update_settings(row=row)

    def get_job(self, state: AppState, settings: Settings) -> StudyJob:
        return settings["part"], state.seed if settings["part"] in SWEEPS else None

    def run_job(self, job: StudyJob, state: AppState, publish: Callable[..., None]) -> Rows:
        part, key = job[0], f"Study {job}"
        if part == "neighbors":
            return []
        is_restored = job not in self._finished_rows and key in self.store.saved_results
        rows = self._finished_rows.setdefault(job, list(self.store.saved_results.get(key, [])))
        if part == "kmeans":
            total, results = KMEANS_FIGURE_COUNT, study.value.iter_kmeans_rows(start=len(rows))
        else:
            finished = set(map(_get_run, rows))
            remaining = [run for run in SWEEPS[part] if run not in finished]
            total, results = len(SWEEPS[part]), run_sweep(remaining, state.seed)
        if len(rows) == total:
            return rows
        if is_restored:  # a reload does not occupy all cores unasked: Finish runs the rest
            self.worker.stop()
            return rows
        publish(rows, len(rows) / total, force_redraw=True)
        with closing(results), ExitStack() as stack:
            stack.callback(self.store.save_results, key, rows)  # also after Stop
            self.store.save_results(key, rows)
            for result in results:
                rows.append(result)
                if len(rows) % SAVE_INTERVAL == 0:
                    self.store.save_results(key, rows)
                publish(rows, len(rows) / total)
                self.worker.raise_if_cancelled()
        return rows

    def draw_result(self, state: AppState, settings: Settings, result: Rows) -> None:
        title = "The study, and what its figures do and do not support"
        self.cards["caveats"].show_text(title, *INTRODUCTION, *study.value.CAVEATS)
        part, row = settings["part"], settings["row"]
        if part == "neighbors":
            self._show_neighbors(row)
        elif not result:
            self.summary.show_text("No run has finished yet.")
            for name in "chart", "figures", "detail":
                self.cards[name].show_text("No run has finished yet")
        elif part == "kmeans":
            self._show_kmeans(pd.DataFrame(result), row)
        else:
            by_run = {_get_run(run): run for run in result}  # they finish in any order
            runs = pd.DataFrame([by_run[run] for run in SWEEPS[part] if run in by_run])
            self._show_sweep(part, state.seed, runs, row)

    def _show_neighbors(self, row: int) -> None:
        table = compute_neighbor_table().value
        labelled = table.replace({"metric": METRIC_LABELS})
        short_names = table["metric"].str.replace("mahalanobis_", "Mahalanobis ")
        by_name = labelled.set_index(labelled["data"] + ", " + short_names)
        figure = figures.published_and_ours.spec(by_name)
        self.cards["chart"].show_chart("One nearest neighbor, standard split", figure, table)
        title = "Nearest-neighbor accuracy, %: click a row for its confusion matrix"
        self.cards["figures"].show_table(title, labelled, table)
        data, metric = _get_row(table, row)[["data", "metric"]]
        title = f"{METRIC_LABELS.get(metric, metric)}, on {data} data"
        counts = study.neighbor_confusion(data, metric)
        self._show_confusion(title, counts.value)
        match_count = (table["published"] == table["ours"]).sum()
        self.summary.show_text(
            f"{match_count} of Hart and Seah's {len(table)} nearest-neighbor figures "
            "match exactly.",
            "Ours are computed now, with the estimators of the other pages.",
            format_script(compute_neighbor_table(), counts),
        )

    def _show_kmeans(self, table: pd.DataFrame, row: int) -> None:
        k, variant, data, metric = _get_row(table, row)[["k", "variant", "description", "metric"]]
        variants = table[(table["k"] == k) & (table["metric"] == metric)]
        by_name = variants.rename(columns={"median": "ours"}).set_index("description")
        title = f"k = {k}, {metric}: our median and range over 100 seeds"
        self.cards["chart"].show_chart(title, figures.published_and_ours.spec(by_name), variants)
        columns = ["k", "metric", "published", "median", "low", "high", "description"]
        self.cards["figures"].show_table("K-means accuracy, %: click a row", table[columns], table)
        counts = study.kmeans_confusion(int(k), variant, metric)
        self._show_confusion(f"k = {k}, {metric}, {data} (variant {variant}), seed 0", counts.value)
        match_count = table["published"].between(table["low"], table["high"]).sum()
        if len(table) == KMEANS_FIGURE_COUNT:
            sentence = (
                f"{match_count} of {len(table)} published k-means figures lie within our range."
            )
        else:
            sentence = (
                f"{len(table)} of {KMEANS_FIGURE_COUNT} published k-means figures have been "
                f"repeated so far, and {match_count} of those lie within our range."
            )
        self.summary.show_text(
            sentence,
            "Each came from a single random start, so it cannot be matched exactly.",
            format_script(record_equivalent(table, study.kmeans_table), counts),
        )

    def _show_sweep(self, part: str, seed: int, runs: pd.DataFrame, row: int) -> None:
        results = record_equivalent(runs, sweeps.run_sweep, sweeps.SWEEPS[part], seed=seed)
        recorded_table = study.network_table(scripts.pd.DataFrame(results).assign_to("runs"))
        table = recorded_table.value
        split, trainer = _get_row(table, row)[["split", "trainer"]]
        selected = runs[runs["split"] == split]
        if runs["network"].nunique() > 1:
            title, figure = "Best run by type and layers", figures.best_runs.spec(selected)
        else:
            title, figure = f"Test MSE of {trainer}", figures.mse_by_neurons.spec(selected, trainer)
        self.cards["chart"].show_chart(f"{title}, {split} split", figure, runs)
        headers = [*table.columns[:2], "published %", "ours %", "published MSE", "our MSE"]
        title = "Medians at 10 to 50 neurons: click a row"
        self.cards["figures"].show_table(title, table.set_axis(headers, axis=1), table)
        by_split = 100 * runs.pivot_table("accuracy", "trainer", "split", "median")
        title = "Standard against random split: median accuracy"
        self.cards["detail"].show_chart(title, figures.splits.spec(by_split), by_split)
        medians = runs.groupby("split")["accuracy"].median().items()
        accuracies = " and ".join(
            f"{format_percent(median)} on the {name} split" for name, median in medians
        )
        self.summary.show_text(
            f"{len(runs):,} of {len(SWEEPS[part]):,} networks trained. "
            f"Median accuracy: {accuracies}.",
            "Each network size has its own random split, so those curves are jagged.",
            format_script(recorded_table),
        )

    def _show_confusion(self, title: str, counts: pd.DataFrame) -> None:
        self.cards["detail"].show_chart(title, figures.confusion_matrix.spec(counts), counts)


def _get_run(result: dict[str, Any]) -> Run:
    return Run(*(result[name] for name in Run._fields))


def _get_row(table: pd.DataFrame, index: int) -> pd.Series:
    """Return this row, or the last one of a table that is still shorter."""
    return table.iloc[min(index, len(table) - 1)]
