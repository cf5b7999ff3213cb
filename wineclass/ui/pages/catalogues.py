"""The samples as a population: class fractions, a pure selection, and the match to the training."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_count
from wineclass.inference.representativeness import Representativeness, assess_representativeness
from wineclass.inference.selection import Selection, compute_purity_curve, find_selection
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_rates, format_verdict_table
from wineclass.ui.messages import format_error
from wineclass.ui.pages.method_choice import add_method_choice
from wineclass.ui.pages.new_samples import SamplesView, create_verdict_report
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import BASE_MODEL_KEY, SAMPLES_KEY, Settings
from wineclass.ui.view import NextStep

MIX_KEY = *BASE_MODEL_KEY, *SAMPLES_KEY
LOW_COMPLETENESS = 0.15
FRACTIONS_NOTE = "Unlike counting predictions, this corrects for the model's confusion of classes."


class FractionsView(SamplesView):
    title = "Fractions"
    grid = "chart 3fr \n fractions 2fr / 1fr"
    purpose = "estimate their class fractions"

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Next, select one class at a stated purity.", self.page, "Selection")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        mix = state.estimate_mix(progress=self.checkpoint)
        fractions = mix.fractions
        figure = figures.plot_class_fractions.spec(fractions, mix.predicted_fractions)
        self.cards["chart"].show_chart("Class fractions of the samples", figure, fractions)
        table = format_rates(
            fractions.rename(columns={"low": "fraction_low", "high": "fraction_high"}), "fraction"
        )
        table["by counting predictions"] = mix.predicted_fractions.map("{:.1%}".format)
        table["in the training table"] = (
            pd.Series(state.data.labels).value_counts(normalize=True).map("{:.1%}".format)
        )
        self.cards["fractions"].show_table("Fractions, with 95% intervals", table, fractions)
        largest = fractions["fraction"].idxmax()
        self.show_summary(
            state,
            f"The largest class among the {len(state.samples):,} samples is {largest}, with an "
            f"estimated {table.loc[largest, 'fraction']}.",
            (_get_caveat(state) or FRACTIONS_NOTE) + _get_priors_note(state, "The counts are"),
            _format_script(state, "print(mix.fractions)"),
        )


class SelectionView(SamplesView):
    title = "Selection"
    grid = "curve 3fr \n selected 2fr / 1fr"
    purpose = "select one class at a stated purity"

    def get_next_step(self, state: AppState) -> NextStep:
        text = "The purity holds only if the training table resembles the samples."
        return NextStep(text, self.page, "Representativeness")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)
        classes = {str(label): str(label) for label in state.training.classes}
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
        self.add_output_controls(form, state, "selection", "Download the selection")
        self.add_download("report", "Download the report", "")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        label, threshold = settings["label"], settings["threshold"]
        purity, mix = (
            round(settings["purity"] / 100, 6),
            state.estimate_mix(progress=self.checkpoint),
        )
        curve = _compute_curve(state, label)
        verdicts = state.classify_samples(checkpoint=self.checkpoint)
        title = f"Purity against completeness of {label}: drag the threshold"
        try:
            selection = find_selection(mix, label, purity, threshold=threshold, curve=curve)
        except InputError as error:  # the curve shows which purities can be reached
            figure = figures.plot_purity_curve.spec(curve, None, purity)
            self.cards["curve"].show_chart(title, figure, curve, pointer="threshold", threshold=0.5)
            self.cards["selected"].show_text("No selection", format_error(error))
            self.summary.show_text(format_error(error), problem=True)
            return
        figure = figures.plot_purity_curve.spec(curve, selection.threshold, purity)
        self.cards["curve"].show_chart(
            title, figure, curve, pointer="threshold", threshold=selection.completeness
        )
        adjusted = _adjust_probabilities(state, selection)
        verdicts = verdicts.assign(adjusted_probability=adjusted)
        selected = verdicts[mask := adjusted >= selection.threshold]
        self.cards["selected"].show_table(
            "Selected samples", format_verdict_table(selected), selected
        )
        self.offer_results("selection", selected, state, settings)
        target = purity if threshold is None else None
        create_report = partial(
            create_verdict_report,
            state,
            verdicts.assign(selected=mask),
            None,
            selection,
            purity=target,
        )
        self.downloads["report"].offer_file("selection report.html", create_report)
        choice = f"purity={purity}" if threshold is None else f"threshold={threshold}"
        self.show_summary(
            state,
            f"{len(selected):,} of {format_count(len(verdicts), 'sample')} selected. {selection}",
            _get_caveat(state) or _describe_threshold(selection),
            _format_script(
                state,
                "from wineclass.inference.selection import find_selection",
                f"selection = find_selection(mix, {selection.label!r}, {choice})",
                "adjusted = selection.adjust_probabilities(model.predict_proba(samples))",
                *state.format_priors_code(),
                "verdicts = wc.apply_model(model, samples).assign(adjusted_probability=adjusted)",
                "selected = verdicts[adjusted >= selection.threshold]",
                "print(selection)",
            ),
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

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Save the model for other catalogues.", self.page, "Model file")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        add_method_choice(form, self.store)
        features = {"": "the most shifted"} | {name: name for name in state.data.features}
        form.add_choice("feature", "Feature", features, "Or click its row.")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        state.estimate_mix(progress=self.checkpoint)
        report = _assess(state)
        features = report.features
        feature = settings["feature"] or features["shift"].fillna(0).idxmax()
        figure = figures.plot_distributions.spec(report, feature)
        self.cards["distributions"].show_chart(f"Distributions of {feature}", figure)
        warnings = report.warnings or ["No difference is both large and unlikely to be chance."]
        self.cards["warnings"].show_text("Differences", *warnings)
        percentages = features[["training_missing", "sample_missing", "outside"]].map(
            "{:.1%}".format
        )
        table = features.drop(columns="shift").assign(**percentages).dropna(axis=1, how="all")
        table = table.rename(columns={"outside": "outside the training range"})
        title = "Medians of values and errors: click a feature to plot it"
        self.cards["features"].show_table(title, format_rates(table), features)
        script = _format_script(state, "print(wc.assess_representativeness(model, samples, mix))")
        self.show_summary(
            state, str(report).splitlines()[0], _get_priors_note(state, "This is"), script
        )

    def click_features(self, row: int) -> None:
        if self.store.state.has_samples:  # otherwise the card shows the example
            self.update_settings(feature=self.store.state.data.features[row])


@cache_by(*MIX_KEY)
def _assess(state: AppState) -> Representativeness:
    return assess_representativeness(state.base_model, state.samples, state.estimate_mix())


@cache_by(*MIX_KEY, max_size=4)
def _compute_curve(state: AppState, label: str) -> pd.DataFrame:
    return compute_purity_curve(state.estimate_mix(), label)


@cache_by(*MIX_KEY)
def _predict_probabilities(state: AppState) -> NDArray[np.float64]:
    return state.base_model.predict_proba(state.samples)


def _adjust_probabilities(state: AppState, selection: Selection) -> NDArray[np.float64]:
    is_subsample = len(selection.mask) < len(state.samples)
    probabilities = _predict_probabilities(state) if is_subsample else selection.mix.probabilities
    return selection.adjust_probabilities(probabilities)


def _describe_threshold(selection: Selection) -> str:
    curve = selection.curve
    looser_purity = curve["purity"][curve["threshold"] < selection.threshold].max()
    if selection.completeness < LOW_COMPLETENESS and looser_purity > selection.purity:
        return "Few held-out rows pass so strict a threshold, so the purity is estimated low."
    return "The probability is adjusted to the samples' class mix, unlike the p_ columns."


def _get_priors_note(state: AppState, subject: str) -> str:
    has_priors = state.estimates_priors or state.method != state.base_method
    return f" {subject} for the model without the priors that are set on Verdicts." * has_priors


def _get_caveat(state: AppState) -> str:
    """Return the first difference between the samples and the training table, if there is one."""
    return next(iter(_assess(state).warnings), "")


def _format_script(state: AppState, *lines: str) -> str:
    return state.format_script(
        *state.format_samples_code(),
        *state.format_model_code(with_priors=False),
        "mix = wc.estimate_class_mix(model, samples)",
        *lines,
        split=False,
    )
