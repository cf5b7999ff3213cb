"""Training rows that may be mistakes, and what the user decides about each."""

from typing import Any

import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_count
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import RESIDUAL_NOTE
from wineclass.ui.result_tables import WARNING
from wineclass.ui.scripts import Recorded, format_script, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings
from wineclass.ui.state.training import EXCLUDE, KEEP, RELABEL_PREFIX
from wineclass.ui.view import NextStep, View

UNDECIDED = "undecided"
DECISION_HELP = (
    "The claim test leaves an undecided suspect out, and the classifiers use it. “Keep” and "
    "“exclude” apply to both. Model files and reports record each decision."
)


class SuspectsView(View):
    page = "Your table"
    title = "Suspect rows"
    needs_numbers = True
    grid = "suspects residuals 1fr / 3fr 2fr"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, verify the claims of your samples.", "New samples", "Claims")

    def add_controls(self, form: Form, state: AppState) -> None:
        if state.training.decisions:
            form.add_button("reset", "Undo all decisions", "", self._reset_decisions)
        form.add_text("row_id", "Plot the row", "Type any id, or click a suspect.")

    def draw(self, state: AppState, settings: Settings) -> None:
        verifier = _fit_verifier(state)
        suspects, data = verifier.value.suspects, verifier.value.data
        script = format_script(verifier.suspects, state.recorded_data.notes)
        if suspects.empty:
            sentence = "No training row fits another class far better, or is a gross outlier."
            self.cards["suspects"].show_text(
                "No suspect rows",
                "There is nothing to decide.",
                *state.data.review.describe_decisions(),
            )
        else:
            sentence = f"{data.name} has {format_count(len(suspects), 'suspect row')}."
            numbers = suspects.drop(columns=["position", "use"]).rename_axis("id")
            table = _add_decisions(numbers, state).astype({"label": str})
            severities = [WARNING if m["value"] == UNDECIDED else "" for m in table["decision"]]
            title = "Suspect rows: click one to see its deviations"
            self.cards["suspects"].show_table(title, table, numbers, severities=severities)
        ids = data.X.index.map(str).tolist()
        row_id = settings["row_id"].strip() or next(iter(suspects.index.map(str)), ids[0])
        if row_id in ids:
            position = ids.index(row_id)
            label = data.labels[position]
            residuals = verifier.value.compute_residuals(data.take([position]), label)
            figure = figures.plot_residuals.spec(residuals)
            self.cards["residuals"].show_chart(
                f"Row {row_id} against class {label}", figure, residuals
            )
        else:
            self.cards["residuals"].show_text("No such row", f"No row has the id “{row_id}”.")
        note = RESIDUAL_NOTE if suspects.empty else f"{DECISION_HELP} {RESIDUAL_NOTE}"
        self.summary.show_text(sentence, note, script)

    def click_suspects(self, row: int) -> None:
        self.update_settings(row_id=str(self.cards["suspects"].numbers.index[row]))

    def edit_suspects(self, row: int, value: Any, **_: Any) -> None:
        training = self.store.state.training
        if training.source.model:
            raise InputError("A model file has its own training rows, which cannot be changed.")
        row_id = str(self.cards["suspects"].numbers.index[row])  # as drawn, which may lag
        decisions = dict(training.decisions) | {row_id: str(value)}
        self.store.update_training(
            decisions=tuple(pair for pair in decisions.items() if pair[1] != UNDECIDED)
        )
        self.update_settings(row_id=row_id)

    def _reset_decisions(self) -> None:
        self.store.update_training(decisions=())


@cache_by("preprocessing")
def _fit_verifier(state: AppState) -> Recorded:
    """Return the claim test without the user's decisions, so that each can be seen and undone."""
    table = state.training.recorded_labelled_rows
    return wc.fit_verifier(table, list(state.preprocessing)).assign_to("verifier")


def _add_decisions(suspects: pd.DataFrame, state: AppState) -> pd.DataFrame:
    decisions = dict(state.training.decisions)
    classes = state.training.recorded_labelled_rows.value.classes
    menus = [
        {
            "value": decisions.get(str(row_id), UNDECIDED),
            "options": [
                UNDECIDED,
                KEEP,
                EXCLUDE,
                *(f"{RELABEL_PREFIX}{c}" for c in classes if c != label),
            ],
        }
        for row_id, label in suspects["label"].items()
    ]
    return suspects.rename(columns={"likelier_class": "likelier class"}).assign(decision=menus)
