"""Whether each sample is what its label claims, and how well that test works."""

from copy import replace
from functools import partial
from typing import Any

import pandas as pd

from wineclass.core.text import format_percent
from wineclass.evaluation.authenticity import describe_known_claims, get_stated_errors
from wineclass.inference.batch import BatchRecord
from wineclass.inference.claims import ClaimVerifier
from wineclass.inference.decisions import describe_decisions
from wineclass.inference.verify import find_truth_column
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import (
    ACCEPTANCE_NOTE,
    FINDING_MEANINGS,
    RESIDUAL_NOTE,
    format_validation_errors,
    format_validation_table,
)
from wineclass.ui.pages.decision_controls import add_alpha_box
from wineclass.ui.pages.new_samples import (
    SamplesView,
    check_samples,
    describe_replicates,
    find_claim_column,
    list_other_columns,
)
from wineclass.ui.report import build_report
from wineclass.ui.result_tables import sort_by_severity
from wineclass.ui.scripts import Recorded, format_script, omit_argument, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import (
    CONTROLS_KEY,
    SAMPLES_KEY,
    Progress,
    Settings,
    ignore_progress,
)
from wineclass.ui.view import NextStep, View

VERIFIER_KEY = "preprocessing", CONTROLS_KEY
COLUMN_PREFIX, CLASS_PREFIX = "column ", "class "
SUSPECTS_POINTER = "To keep, exclude or relabel suspect rows, open Your table, Suspect rows."


class ClaimsView(SamplesView):
    title = "Claims"
    grid = "claims claims claims 1fr \n acceptance residuals notes 1fr / 6fr 5fr 3fr"
    purpose = "verify their claims"
    table_card = "claims"
    min_classes = 1

    @classmethod
    def is_default(cls, state: AppState) -> bool:
        # On Verdicts, a blend would be read as a “clear” sample of its main component.
        return len(state.training.classes) == 1 or bool(find_claim_column(state))

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("How small a blend does this test detect?", self.page, "Detection limits")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        columns, classes = list_other_columns(state), state.training.classes
        options = {"": "choose…"} if len(classes) > 1 else {}
        options |= {f"{CLASS_PREFIX}{label}": f"all are {label}" for label in classes}
        options |= {f"{COLUMN_PREFIX}{name}": f"{name} (column)" for name in columns}
        label_name = str(getattr(state.data.y, "name", "class")).casefold()
        likely = find_claim_column(state) or find_claim_column(state, "label", label_name)
        default = f"{COLUMN_PREFIX}{likely}" if len(classes) > 1 else None
        claim = form.add_choice("claim", "Claimed class", options, "", default)
        add_alpha_box(form, self.store)
        claim_column = (
            claim.removeprefix(COLUMN_PREFIX) if claim.startswith(COLUMN_PREFIX) else None
        )
        if others := {name: name for name in columns if name != claim_column}:
            default = find_truth_column(columns, state.data, claim_column)
            form.add_choice("truth", "True class", {"": "not known"} | others, "", default)
        form.add_setting("plotted_row", -1, lambda row: isinstance(row, int))
        self.add_replicates_checkbox(form, state)
        self.add_output_controls(form, state, "claims", "Download the results")
        self.add_download("report", "Download the report", "")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        claim, per_sample = settings["claim"], settings.get("per_sample", False)
        if not claim:
            self.summary.show_text(
                "Which class do the samples claim?",
                "Under “Claimed class”, choose a class or the column that holds the claims.",
            )
            for card in self.cards.values():
                card.show_text("No claim yet")
            return
        verifier, alpha = record_verifier(state).value, state.table.alpha
        self.checkpoint()
        recorded = _verify_samples(state, claim, settings.get("truth", ""), per_sample)
        record, results = recorded.value, recorded.value.results
        findings, known_rates = results["finding"], describe_known_claims(record)
        meanings = [
            f"“{k}”: {text}" for k, text in FINDING_MEANINGS.items() if (findings == k).any()
        ]
        review = SUSPECTS_POINTER if len(verifier.suspects) else ""
        lines = known_rates, *record.notes, review, *meanings, RESIDUAL_NOTE
        self.cards["notes"].show_text("Notes", *filter(None, lines))
        self._draw_plots(record, verifier, settings["plotted_row"])
        title = "Claims, rejected ones first: click one to see its deviations"
        rows = self._listed_rows = sort_by_severity(record)
        self.show_results("claims", title, record, rows, results)  # CSV in the file's order
        self.offer_results("claims", results, state, settings)
        self.downloads["report"].offer_file(
            "claims report.html", partial(_create_report, state, record)
        )
        notes = [
            describe_replicates(results),
            "" if record.check.has_failed else _describe_chance_rejections(results, alpha),
            known_rates,
            *verifier.list_notes(alpha, record.predicted),
        ]
        note = " ".join(filter(None, notes[:4]))
        decisions, script = describe_decisions(record), format_script(recorded.results)
        self.show_summary(state, str(decisions), note, script, record, decisions.alert)

    def click_claims(self, row: int) -> None:
        if self.store.state.has_samples:  # otherwise the card shows the example
            self.update_settings(plotted_row=int(self._listed_rows[row]))

    def _draw_plots(self, record: BatchRecord, verifier: ClaimVerifier, row: int) -> None:
        """Plot the clicked sample and its class, or else those of the lowest p-value."""
        results, samples = record.results, record.result_samples
        assert results is not None
        assert samples is not None
        p_values = results["p_value"].reset_index(drop=True)
        row = row if pd.notna(p_values.get(row)) else p_values.fillna(2).idxmin()
        claimed = results["claimed"].iloc[row]
        if pd.isna(p_values[row]):
            for name in "acceptance", "residuals":
                self.cards[name].show_text("No sample was tested")
            return
        figure = figures.plot_acceptance.spec(verifier, claimed, results, record.settings["alpha"])
        title = f"Acceptance plot of class {claimed}"
        self.cards["acceptance"].show_chart(title, figure, help=ACCEPTANCE_NOTE)
        residuals = verifier.compute_residuals(samples.take([row]), claimed)
        title = (
            f"Sample {results.index[row]} ({results['finding'].iloc[row]}) against class {claimed}"
        )
        self.cards["residuals"].show_chart(title, figures.plot_residuals.spec(residuals), residuals)


class DetectionView(View):
    page = "New samples"
    title = "Detection limits"
    grid = "detection notes 1fr \n classes classes 1fr / 3fr 2fr"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Save the model for later batches.", self.page, "Model file")

    def add_controls(self, form: Form, state: AppState) -> None:
        add_alpha_box(form, self.store)
        if len(classes := state.training.classes) > 1:
            options = {-1: "any other class"} | dict(enumerate(map(str, classes)))
            help = "It is blended into held-out samples of each class."
            form.add_choice("adulterant", "Adulterant", options, help)

    def draw(self, state: AppState, settings: Settings) -> None:
        classes, index = state.training.classes, settings.get("adulterant", -1)
        adulterant, alpha = None if index < 0 else classes[index], state.table.alpha
        validation = _cross_validate(state, adulterant, progress=self.checkpoint)
        scores, detection = validation.value
        table = format_validation_table(scores, detection)
        title = "Five-fold cross-validation of the claim test, with 95% intervals"
        self.cards["classes"].show_table(title, table, scores)
        sensitivity = format_percent(scores["sensitivity"].mean(), 0)
        sentence = f"On average over the classes, {sensitivity} of genuine samples are accepted"
        title = "Detection rate against adulterant fraction"
        if detection.empty:
            self.cards["detection"].show_text(title, "Simulating blends needs a second class.")
        else:
            figure = figures.plot_detection.spec(detection, classes)
            self.cards["detection"].show_chart(title, figure, detection)
            specificity = format_percent(scores["specificity"].mean(), 0)
            sentence += (
                f" (sensitivity), and {specificity} of false claims are rejected (specificity)"
            )
        error = state.assumed_error
        stated_errors = get_stated_errors(state.samples if state.has_samples else None, error)
        notes = [
            "From the detection limit upward, 95% of blends are rejected at every tested fraction.",
            format_validation_errors(stated_errors, error),
        ]
        warnings = record_verifier(state).value.list_notes(alpha)
        self.cards["notes"].show_text(
            "Notes", *warnings or ["The training table gives no cause for a warning."]
        )
        self.summary.show_text(
            f"{sentence}.",
            " ".join(filter(None, notes)),
            format_script(validation.classes),
            warning="The training table limits this test: see the notes." if warnings else "",
        )


@cache_by(*VERIFIER_KEY)
def record_verifier(state: AppState) -> Recorded:
    """Return the claim test of the training table, with any controls."""
    options = {"preprocessing": list(state.preprocessing), "controls": state.recorded_controls}
    options = {name: value for name, value in options.items() if value}
    return wc.fit_verifier(state.recorded_data, **options).assign_to("verifier")


@cache_by(*SAMPLES_KEY)
def _read_samples(state: AppState, *columns: str) -> Recorded:
    """Return the samples with these columns of their file kept."""
    if not (columns and (source := state.table.samples_source) and source.is_file):
        return state.recorded_samples
    source = source.with_options(
        keep=list(dict.fromkeys([*source.options.get("keep", []), *columns]))
    )
    samples = source.read_samples(state.recorded_data).assign_to("samples")
    error = state.assumed_error
    return wc.with_errors(samples, error).assign_to("samples") if error else samples


@cache_by(*VERIFIER_KEY, "table.alpha", *SAMPLES_KEY)
def _verify_samples(state: AppState, claim: str, truth: str, per_sample: bool) -> Recorded:
    name = claim.partition(" ")[2]
    columns = filter(None, [name if claim.startswith(COLUMN_PREFIX) else "", truth])
    options = {"truth": truth, "alpha": state.table.alpha, "per_sample": per_sample}
    return wc.verify_samples(
        record_verifier(state),
        _read_samples(state, *columns),
        name,
        **{name: value for name, value in options.items() if value},
        error=omit_argument(state.assumed_error),  # the samples have it; the report states it
        check=omit_argument(check_samples(state)),
    ).assign_to("record")


@cache_by(*VERIFIER_KEY, "table.alpha", "seed", *SAMPLES_KEY, max_size=4)
def _cross_validate(state: AppState, adulterant: Any, *, progress: Progress) -> Recorded:
    samples = state.recorded_samples if state.has_samples else None
    options = {"adulterant": adulterant, "error": state.assumed_error, "samples": samples}
    return wc.cross_validate_claims(
        record_verifier(state),
        alpha=state.table.alpha,
        **{name: value for name, value in options.items() if value is not None},
        random_state=state.seed,
        progress=progress,
    ).assign_to("validation")


def _describe_chance_rejections(results: pd.DataFrame, alpha: float) -> str:
    sentence = f"{100 * alpha:g}% of genuine samples are rejected by chance"
    expected_count = round(alpha * results["p_value"].count())
    if expected_count < 1:
        return f"{sentence}."
    return f"{sentence}: about {expected_count:,} here, if all are genuine."


def _create_report(state: AppState, record: BatchRecord) -> bytes:
    validation = _cross_validate(state, None, progress=ignore_progress).value
    return build_report(
        record=replace(record, model=state.loaded_model), validation=validation
    ).encode()
