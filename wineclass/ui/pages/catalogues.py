"""The samples as a population: class fractions, a pure selection, and the match to the training."""

from functools import partial

import numpy as np
import pandas as pd

from wineclass.core.text import format_percent
from wineclass.inference.selection import Selection, get_purity_curve
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import UNKNOWN_NAME, format_fraction_table, format_rates
from wineclass.ui.pages.method_choice import add_method_choice
from wineclass.ui.pages.new_samples import (
    SamplesView,
    describe_doubts,
    encode_report,
    record_classification,
)
from wineclass.ui.result_tables import DANGER
from wineclass.ui.scripts import format_script, wc
from wineclass.ui.state import AppState
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep

LOW_COMPLETENESS = 0.15
UNREACHABLE_ADVICE = "Lower the target purity, or drag the threshold along the curve."
CURVE_HINT = "drag the threshold; the far left is underestimated from few rows"
FRACTIONS_NOTE = "Unlike counting predictions, this corrects for the model's confusion of classes."


class FractionsView(SamplesView):
    title = "Fractions"
    grid = "chart 3fr \n fractions 2fr / 1fr"
    purpose = "estimate their class fractions"
    table_card = "fractions"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, select one class at a stated purity.", self.page, "Selection")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        record = record_classification(state, needs_mix=True, progress=self.checkpoint)
        mix = record.value.mix
        fractions = mix.fractions
        figure = figures.plot_class_fractions.spec(fractions, mix.predicted_fractions)
        self.cards["chart"].show_chart("Class fractions of the samples", figure, fractions)
        table = format_fraction_table(fractions, mix.classes)
        table["by counting predictions"] = mix.predicted_fractions.map(format_percent)
        table["in the training table"] = (
            pd.Series(state.data.labels).value_counts(normalize=True).map(format_percent)
        )
        title = "Fractions, with 95% intervals"
        is_unknown = ~fractions.index.isin(mix.classes)
        severities = np.where(is_unknown, DANGER, "").tolist()
        self.cards["fractions"].show_table(
            title, table.fillna(""), fractions, severities=severities
        )
        largest = fractions["fraction"].loc[mix.classes].idxmax()
        count = len(state.samples)
        if count == len(mix.samples.specimens):  # in a subsample, not all replicates are known
            count = mix.samples.specimen_count
        alert = ""
        if is_unknown.any():
            alert = f"{table.loc[UNKNOWN_NAME, 'fraction']} are outliers that match no class."
        self.show_summary(
            state,
            f"The largest class among the {count:,} samples is {largest}, with an "
            f"estimated {table.loc[largest, 'fraction']}. {alert}".strip(),
            FRACTIONS_NOTE,
            format_script(record.check, record.mix.fractions),
            record.value,
            alert,
        )


class SelectionView(SamplesView):
    title = "Selection"
    grid = "curve 3fr \n selected 2fr / 1fr"
    purpose = "select one class at a stated purity"
    table_card = "selected"

    def get_next_step(self, state: AppState) -> NextStep:
        text = "Compare each feature of the samples with the training table."
        return NextStep(text, self.page, "Representativeness")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)
        classes = {str(label): str(label) for label in state.data_with_controls.classes}
        form.add_choice(
            "label",
            "Select the class",
            classes,
            "",
            on_change=lambda label: self.update_settings(label=label, threshold=None),
        )
        threshold = form.add_setting("threshold", None, lambda value: 0 <= value <= 1)
        form.add_number(
            "purity",
            "Target purity, %",
            (1, 99.9),
            "" if threshold is None else "Not in use, since you have dragged the threshold.",
            90,
            step=0.1,
            slider=False,
            on_change=lambda purity: self.update_settings(purity=purity, threshold=None),
        )
        if threshold is not None:
            form.add_button(
                "reset", "Use the target purity", "", lambda: self.update_settings(threshold=None)
            )
        self.add_replicates_checkbox(form, state)
        self.add_output_controls(form, state, "selection", "Download the selection")
        self.add_download("report", "Download the report", "")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        label, threshold = settings["label"], settings["threshold"]
        purity, per_sample = round(settings["purity"] / 100, 6), settings.get("per_sample", False)
        classified = record_classification(state, per_sample, True, self.checkpoint)
        target = {"purity": purity} if threshold is None else {"threshold": threshold}
        recorded = wc.select_class(classified, label, **target).assign_to("record")
        record, selection = recorded.value, recorded.value.selection
        curve = get_purity_curve(record.mix, label)
        self.cards["curve"].show_chart(
            f"Purity against completeness of {label}: {CURVE_HINT}",
            figures.plot_purity_curve.spec(curve, selection and selection.threshold, purity),
            curve,
            pointer="threshold",
            threshold=selection.completeness if selection else 0.5,
        )
        self.downloads["report"].offer_file("selection report.html", partial(encode_report, record))
        if not selection:  # the curve shows which purities can be reached
            self.cards["selected"].show_text("No selection", UNREACHABLE_ADVICE)
            warning = describe_doubts(state, record)
            note = (
                UNREACHABLE_ADVICE if warning else f"{record.check.headline} {UNREACHABLE_ADVICE}"
            )
            self.summary.show_text(record.describe_selection(), note, problem=True, warning=warning)
            return
        selected = recorded.results[recorded.results["selected"]].drop(columns="selected")
        rows = np.flatnonzero(record.results["selected"])
        self.show_results("selected", "Selected samples", record, rows, selected.value)
        self.offer_results("selection", selected.value, state, settings)
        self.show_summary(
            state,
            record.describe_selection(),
            _describe_threshold(selection, record.check.drift > 0),
            format_script(recorded.describe_selection(), selected.assign_to("selected")),
            record,
        )

    def click_curve(self, x: float) -> None:
        """Use the threshold whose completeness is nearest to `x`."""
        curve = self.cards["curve"].numbers
        nearest = (curve["completeness"] - x).abs()[::-1].idxmin()  # the purest of any ties
        self.update_settings(threshold=float(curve.loc[nearest, "threshold"]))


class RepresentativenessView(SamplesView):
    title = "Representativeness"
    grid = "distributions warnings 1fr \n features features 1fr / 2fr 1fr"
    purpose = "compare their distributions and errors"
    table_card = "features"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Save the model for other catalogues.", self.page, "Model file")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)
        features = {"": "the most shifted"} | {name: name for name in state.data.features}
        form.add_choice("feature", "Feature", features, "Or click its row.")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        record = record_classification(state, needs_mix=True, progress=self.checkpoint)
        report = record.value.representativeness
        features = report.features
        shifted = report.check.shifts.index.intersection(features.index, sort=False)  # no levels
        most_shifted = next(iter(shifted), features["shift"].fillna(0).idxmax())
        feature = settings["feature"] or most_shifted
        figure = figures.plot_distributions.spec(report, feature)
        self.cards["distributions"].show_chart(f"Distributions of {feature}", figure)
        warnings = (
            report.warnings if record.value.batch_warning else [str(report.check), *report.warnings]
        )
        self.cards["warnings"].show_text("Differences", *warnings)
        percentages = features[["training_missing", "sample_missing", "outside"]].map(
            format_percent
        )
        table = features.drop(columns="shift").assign(**percentages).dropna(axis=1, how="all")
        table = table.rename(columns={"outside": "outside the training range"})
        title = "Medians of values and errors: click a feature to plot it"
        self.cards["features"].show_table(title, format_rates(table), features)
        accuracy = format_percent(report.training_accuracy)
        note = f"With the training table's errors, the accuracy would be {accuracy}."
        script = format_script(record.representativeness)
        self.show_summary(state, report.describe_accuracy(), note, script, record.value)

    def click_features(self, row: int) -> None:
        if self.store.state.has_samples:  # otherwise the card shows the example
            self.update_settings(feature=self.store.state.data.features[row])


def _describe_threshold(selection: Selection, has_drift: bool) -> str:
    curve = selection.curve
    looser_purity = curve["purity"][curve["threshold"] < selection.threshold].max()
    if selection.completeness < LOW_COMPLETENESS and looser_purity > selection.purity:
        return "Few held-out rows pass so strict a threshold, so the purity is estimated low."
    if has_drift:
        return "Only the intervals allow for the drift: rely on them, and not on the estimates."
    others, missed = (format_percent(1 - x, 0) for x in (selection.purity, selection.completeness))
    return f"About {others} of the selection is of other classes; {missed} of the class is missed."
