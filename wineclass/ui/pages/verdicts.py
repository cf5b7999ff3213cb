"""The predicted class and the verdict of each new sample."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_count, quote_text
from wineclass.inference.decisions import describe_decisions
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import VERDICT_NAMES
from wineclass.ui.pages.method_choice import add_method_choice
from wineclass.ui.pages.new_samples import (
    SamplesView,
    describe_replicates,
    encode_report,
    find_claim_column,
    list_sample_warnings,
    record_classification,
)
from wineclass.ui.pages.priors import add_prior_controls
from wineclass.ui.scripts import format_script
from wineclass.ui.state import AppState, SampleDraft
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep

CLAIMS_NOTE = "A blend can be “clear” too: to test the column {}, open Claims."
VERDICT_HELP = (
    "A verdict is clear from a probability of {:g}%, or more for a class whose predictions were "
    "often wrong, and ambiguous below that. An outlier (“none” in output files) matches no class."
)
NO_VERDICT_HELP = (
    "This method assigns a class to every sample, and ignores measurement errors. Only the "
    "Uncertainty method detects outliers and explains its results."
)


class VerdictsView(SamplesView):
    title = "Verdicts"
    grid = "verdicts verdicts 3fr \n counts notes 2fr / 1fr 1fr"
    purpose = "classify them"
    table_card = "verdicts"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Is each sample what its label says, and pure?", self.page, "Claims")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)
        if state.uses_uncertainty:
            add_prior_controls(form, self.store)
            options = {"": "every sample"} | {
                key: f"only {name}" for key, name in VERDICT_NAMES.items()
            }
            options["none"] += "s"
            form.add_choice("verdict", "List", options, "")
        self.add_replicates_checkbox(form, state)
        self.add_output_controls(form, state, "verdicts", "Download all verdicts")
        self.add_download("report", "Download the report", "")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        samples, per_sample = state.samples, settings.get("per_sample", False)
        early_notes = [*list_sample_warnings(state), *samples.notes]
        self.cards["notes"].show_text("Notes", *early_notes)  # before the slow part
        recorded = record_classification(state, per_sample, progress=self.checkpoint)
        record, verdicts = recorded.value, recorded.value.results
        accuracy = [record.representativeness.describe_accuracy()] if record.mix else []
        help = NO_VERDICT_HELP
        if state.uses_uncertainty:
            help = VERDICT_HELP.format(100 * record.model.classifier.clear_from)
        self.cards["notes"].show_text("Notes", *accuracy, help, *record.notes)
        figure = figures.verdict_counts.spec(verdicts, record.data.classes)
        figure["layout"]["showlegend"] = state.uses_uncertainty
        self.cards["counts"].show_chart("Samples by predicted class", figure)
        rows, title = _find_rows(verdicts, settings.get("verdict")), "Verdicts"
        title += ": click a sample for its explanation" if state.uses_uncertainty else ""
        self.show_results("verdicts", title, record, rows, verdicts.iloc[rows])
        self.offer_results("verdicts", verdicts, state, settings)
        self.downloads["report"].offer_file("verdicts report.html", partial(encode_report, record))

        results = recorded.results.assign_to("verdicts")
        column = "verdict" if state.uses_uncertainty else "predicted"
        origin = state.training.source.name
        model_note = f"The model is trained on all {len(state.data):,} labelled rows of {origin}"
        if state.controls is not None:
            model_note += f", and on {format_count(record.check.control_count, 'control')}"
        elif state.loaded_model:
            model_note = f"The model is the one saved in {origin}"
        decisions, notes = describe_decisions(record), [describe_replicates(verdicts)]
        if claim_column := find_claim_column(state):
            notes.insert(0, CLAIMS_NOTE.format(quote_text(claim_column)))
        if decisions.alert and not record.check.has_failed:
            rate = record.model.classifier.none_below
            notes += [f"Up to {100 * rate:g}% of genuine samples are outliers by chance."]
        self.show_summary(
            state,
            str(decisions),
            " ".join(filter(None, [*notes, f"{model_note}."])),
            format_script(recorded.check, results, results[column].value_counts()),
            record,
            decisions.alert,
        )

    def click_verdicts(self, row: int) -> None:
        state, settings = self.store.state, self.form.values
        if not state.has_samples:  # the card shows the example
            return
        if not state.uses_uncertainty:
            raise InputError("Only the Uncertainty method's verdicts are explained.")
        per_sample = settings.get("per_sample", False)
        results = record_classification(state, per_sample).value.results
        index = int(_find_rows(results, settings["verdict"])[row])
        self.store.explain_sample(SampleDraft("new", index, is_combined=per_sample))


def _find_rows(verdicts: pd.DataFrame, verdict: str | None) -> NDArray[np.intp]:
    """Return the positions of the samples with this verdict, or of all if it is empty."""
    return np.flatnonzero(verdicts["verdict"] == verdict) if verdict else np.arange(len(verdicts))
