"""Cross-validation of several methods on the same folds."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from wineclass.evaluation.comparison import (
    Comparison,
    compare_live,
    iter_best_settings,
    list_compared_methods,
)
from wineclass.evaluation.plan import choose_repeat_count
from wineclass.models.methods import Method
from wineclass.preprocessing.registry import describe_steps
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_score_table, format_suspect_table
from wineclass.ui.pages.method_choice import get_pin_name, list_methods
from wineclass.ui.report import build_report
from wineclass.ui.scripts import format_script, record_equivalent, wc
from wineclass.ui.state import AppState, SampleDraft, TrainingTable
from wineclass.ui.state.application import Settings
from wineclass.ui.view import JobView, NextStep
from wineclass.ui.widgets.controls import Checklist

SCORES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "log_loss": "log-loss"}


class ComparisonJob(NamedTuple):
    training: TrainingTable
    methods: list[Method]
    repeats: int
    seed: int


class CompareView(JobView):
    page = "Compare"
    title = "Ranking"
    grid = "intervals suspects 6fr \n scores scores 5fr / 2fr 1fr"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, apply a method to your unknown samples.", "New samples")

    def add_controls(self, form: Form, state: AppState) -> None:
        names = list(list_methods(state))
        unchecked = form.add_setting("methods", [], lambda value: isinstance(value, list))
        form.add_field(
            Checklist,
            "methods",
            "Methods",
            "Pin more from the pages of the methods.",
            removable=[get_pin_name(pin) for pin in state.table.pins],
            names=names,
            value=[name for name in unchecked if name in names],
        ).on_remove = self._remove_pin
        help = "A nested search inside each fold: slower, and unbiased."
        form.add_checkbox("tune", "Find the best settings", help)
        if state.training.is_spectra:
            help = (
                "Adds three methods that try the usual chains in each fold, instead of your steps."
            )
            form.add_checkbox("search_steps", "Find the best preprocessing", help)
        help = "Of the five-fold cross-validation."
        form.add_number("repeats", "Repeats", (1, 10), help, choose_repeat_count(len(state.data)))
        form.add_choice("score", "Chart", SCORES, "The ranking is always by accuracy.")
        self.add_download("report", "Download the report", "")

    def get_job(self, state: AppState, settings: Settings) -> ComparisonJob:
        named = list_methods(state).items()
        methods = [method for name, method in named if name not in settings["methods"]]
        search_steps = settings.get("search_steps", False)
        methods = list_compared_methods(
            methods, state.preprocessing, settings["tune"], search_steps
        )
        return ComparisonJob(state.training, methods, settings["repeats"], state.seed)

    def run_job(
        self, job: ComparisonJob, state: AppState, publish: Callable[..., None]
    ) -> tuple[Comparison, list[str]]:
        """Return the comparison, and the name of each tuned method's best settings."""
        comparisons = compare_live(
            state.data,
            job.methods,
            repeats=job.repeats,
            random_state=job.seed,
            checkpoint=self.worker.raise_if_cancelled,
        )
        with closing(comparisons):
            for comparison in comparisons:
                publish((comparison, []), comparison.progress)
                self.worker.raise_if_cancelled()
        best_names = []
        for best in iter_best_settings(job.methods, state.data, job.seed):
            self.worker.raise_if_cancelled()
            best_names.append(best.name)
        return comparison, best_names

    def draw_result(
        self, state: AppState, settings: Settings, result: tuple[Comparison, list[str]]
    ) -> None:
        comparison, best_names = result
        job = self.get_job(state, settings)
        shorten = partial(_remove_steps_from_names, state, job.methods)
        table, is_complete = comparison.table, comparison.progress == 1
        shown = table.assign(method=table["method"].map(shorten))
        title = "Cross-validation, {folds} folds × {repeats}".format(**comparison.settings)
        title += "" if is_complete else f": {comparison.progress:.0%} done"
        figure = figures.score_intervals.spec(shown, settings["score"])
        self.cards["intervals"].show_chart(title, figure, table)
        scores = format_score_table(shown, is_complete)
        self.cards["scores"].show_table("Scores, with 95% intervals", scores, table)
        if (suspects := comparison.suspects).empty:
            line = "No training row fits another class far better, or is a gross outlier."
            self.cards["suspects"].show_text("Suspect rows", line)
        else:
            self._suspect_positions = suspects["position"].tolist()
            self.cards["suspects"].show_table(
                "Suspect rows: click one",
                format_suspect_table(suspects),
                suspects.drop(columns="position"),
            )
        notes = list(comparison.notes)
        if state.preprocessing:
            notes.insert(0, f"The methods follow the steps {describe_steps(state.preprocessing)}.")
        if best_names:
            notes.append(f"The best settings on all rows are: {'; '.join(best_names)}.")
        script = _format_script(state, job, comparison) if is_complete else ""
        self.summary.show_text(shorten(comparison.summary), " ".join(notes), script)
        if is_complete:
            self.downloads["report"].offer_file(
                "comparison report.html", lambda: build_report(comparison).encode()
            )

    def click_suspects(self, row: int) -> None:
        self.store.explain_sample(SampleDraft("training", self._suspect_positions[row]))

    def _remove_pin(self, name: str) -> None:
        pins = self.store.state.table.pins
        self.store.update_table(pins=tuple(pin for pin in pins if get_pin_name(pin) != name))
        self.update_settings(
            methods=[other for other in self.form.values["methods"] if other != name]
        )


def _remove_steps_from_names(state: AppState, methods: list[Method], text: str) -> str:
    """Return `text` without the table's steps in the methods' names, since all have them."""
    for method in methods:
        if method.preprocessing and method.preprocessing == state.preprocessing:
            text = text.replace(method.name, method.replace(preprocessing=None).name)
    return text


def _format_script(state: AppState, job: ComparisonJob, result: Comparison) -> str:
    options = {"repeats": job.repeats, "random_state": job.seed}
    comparison = record_equivalent(result, wc.compare, state.recorded_data, job.methods, **options)
    comparison = comparison.assign_to("comparison")
    return format_script(comparison.table, comparison.summary)
