"""One sample with its errors: probabilities, verdict and evidence."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.categories import mask_categories
from wineclass.core.exceptions import InputError
from wineclass.core.text import format_percent
from wineclass.data.folds import get_group_indices, get_specimen_indices
from wineclass.evaluation.disturbance import evaluate_by_error
from wineclass.inference.replicates import assess_specimens
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.ui import figures, scripts
from wineclass.ui.figures.style import shorten_names
from wineclass.ui.figures.uncertainty import MAX_BARS
from wineclass.ui.form import Form
from wineclass.ui.formatting import (
    OUTLIER_SENTENCE,
    format_advice,
    format_alternatives,
    format_verdict,
)
from wineclass.ui.pages import sample_draft
from wineclass.ui.pages.classifier import (
    ClassifierView,
    count_predictions,
    format_test_sample_labels,
    select_test_samples,
)
from wineclass.ui.pages.plane import build_plane
from wineclass.ui.pages.priors import add_prior_controls
from wineclass.ui.pages.regions import RegionsView, format_fixed_values, format_region_note
from wineclass.ui.pages.sample_draft import DraftSample, resolve_draft
from wineclass.ui.scripts import Recorded, format_script, wc
from wineclass.ui.state import AppState, SampleDraft, cache_by
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep
from wineclass.ui.widgets.component import Component
from wineclass.ui.widgets.sample_editor import (
    MAX_ERROR_DEVIATIONS,
    MAX_ERROR_PERCENT,
    Entry,
    SampleEditor,
)

MAX_EDITOR_LINES = 15
GRID_SIZE = 48
CHUNK_ROWS = 576  # of the grid, between two checks for cancellation
ERROR_SIZES = [0, 0.25, 0.5, 1, 1.5, 2, 3]
EVIDENCE_HELP = "How far the log-odds of the two likeliest classes would fall without each value."
TYPED, OPENED = -1, -2  # in the Sample menu, beside the indices of the test rows


class UncertaintyView(ClassifierView):
    page = "Uncertainty"
    grid = """
        editor probabilities confusion 1fr
        editor evidence members 1fr
        editor by_error calibration 0.85fr
        / 1.55fr 1fr 1fr
    """

    def get_next_step(self, state: AppState) -> NextStep | None:
        text = "See the sample and its error ellipse among the classes."
        return NextStep(text, self.page, UncertaintyRegionsView.title)

    def create_card(self, name: str) -> Component:
        if name == "editor":
            return SampleEditor(self.channel, self._edit_sample)
        return super().create_card(name)

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        help = "Wolf's formula without smoothing, the mixture alone, and the experts' weights."
        form.add_checkbox("plain", "Plain formula too", help)
        self.add_pin_button(form, state)

    def add_method_controls(self, form: Form, state: AppState) -> None:
        try:
            sample = resolve_draft(state)
            self._add_sample_menu(form, state, sample)
        except InputError:  # the table is too small to split
            self.cards["editor"].show_sample([], [], False)
            raise
        is_percent = form.add_choice(
            "percent",
            "Errors are",
            {False: "absolute", True: "percent"},
            {False: "Shown in each feature's unit.", True: "Shown as a percentage of each value."},
        )
        self._add_error_slider(form, state, sample, is_percent)
        indices = self._add_feature_search(form, state, sample)
        features = sample_draft.describe_features(state, indices)
        self.cards["editor"].show_sample(features, [*map(sample.get_entry, indices)], is_percent)
        add_prior_controls(form, self.store, can_estimate=sample.draft.origin == "new")

    def build_method(self, state: AppState, settings: Settings) -> Method:
        return state.with_uncertainty().method

    def draw(self, state: AppState, settings: Settings) -> None:
        draft_sample = resolve_draft(state)
        draft, raw_sample = draft_sample.draft, draft_sample.to_dataset().value
        recorded = _explain_draft(state, draft_sample)
        model, sample, explanation = (result.value for result in recorded)
        explanation = _apply_listed_verdict(state, draft_sample, model, explanation)
        advice = format_advice(explanation, raw_sample.numeric, _get_raw_values(model))
        notes = _name_sample(state, draft_sample), format_alternatives(explanation), advice.text
        note = " ".join(filter(None, notes))
        probabilities = {"probability": explanation.probabilities}
        if settings["plain"]:
            measurements, mixture = model.transform(sample), model.classifier.without_experts()
            values = mixture.predict_proba(measurements.X, **measurements.get_metadata())[0]
            probabilities["mixture"] = pd.Series(values, explanation.probabilities.index)
            try:
                plain = _get_model(state, draft, smoothing=0).value
                probabilities["plain"] = plain.explain(sample).probabilities
            except InputError:
                note += " The plain formula needs an error above 0 on every value."
            weights = model.classifier.expert_weights_.rename_axis("expert")
            self.cards["members"].show_table("Weights of the experts", weights.round(3), weights)
        else:
            self._show_members(model, explanation.members)
        self._show_probabilities(probabilities, explanation)
        evidence = pd.DataFrame({"evidence": explanation.evidence, "gain": explanation.gains})
        self.cards["evidence"].show_chart(
            "Evidence by feature",
            figures.evidence.spec(explanation, model.classifier.priors_),
            evidence.rename_axis("feature"),
            help=EVIDENCE_HELP,
        )
        sentence = _format_sentence(state, explanation, model, draft_sample)
        show_summary = partial(
            self._show_summary, explanation, sentence, note, tooltip=advice.tooltip
        )
        show_summary(_format_script(recorded[-1]))

        self.checkpoint()  # a dragged slider does not wait for the test rows
        counts = _count_predictions(state.with_uncertainty(), sample.errors.to_numpy().tobytes())
        row_count = len(select_test_samples(state).value)
        title = f"Confusion matrix: {row_count} test rows with these errors"
        self.show_confusion(counts.value, title)
        show_summary(_format_script(recorded[-1], counts))

        accuracies, calibration = _evaluate_error_sizes(
            state.with_uncertainty(), checkpoint=self.checkpoint
        )
        figure = figures.accuracy_by_error.spec(accuracies)
        numbers = accuracies.rename(columns={"size": "error, in standard deviations"})
        self.cards["by_error"].show_chart("Accuracy against error", figure, numbers)
        figure = figures.calibration.spec(calibration)
        names = {"stated": "predicted probability", "observed": "fraction correct"}
        self.cards["calibration"].show_chart(
            "Calibration", figure, calibration.rename(columns=names)
        )

    def _show_summary(
        self, explanation: Any, sentence: str, note: str, script: str, tooltip: str = ""
    ) -> None:
        highlight = OUTLIER_SENTENCE if explanation.verdict == "none" else ""
        self.summary.show_text(sentence, note, script, highlight=highlight, tooltip=tooltip)

    def _show_probabilities(self, probabilities: dict[str, pd.Series], explanation: Any) -> None:
        table = pd.DataFrame(probabilities).rename_axis("class")
        title = "Probability of each class" if len(table) <= MAX_BARS else "The likeliest classes"
        if is_outlier := explanation.verdict == "none":
            title = "The nearest classes"
        series = map(table.get, ["probability", "plain", "mixture"])
        figure = figures.probability_bars.spec(*series, is_outlier=is_outlier)
        self.cards["probabilities"].show_chart(title, figure, table)

    def _show_members(self, model: Model, members: pd.DataFrame) -> None:
        columns = {
            "sample": model.data.X.index[members["row"]].astype(str),
            "class": members["label"].map(shorten_names(model.classes, 16)),
            "influence": members["share"],
        }
        numbers = pd.DataFrame(columns)
        table = numbers.assign(influence=members["share"].map(format_percent))
        help = {"influence": "This row's share of the total probability."}
        self.cards["members"].show_table(
            "Most similar training samples", table, numbers, column_help=help
        )

    def _add_sample_menu(self, form: Form, state: AppState, sample: DraftSample) -> None:
        draft, row = sample.draft, sample.row
        options = format_test_sample_labels(state) | {TYPED: "type a new one…"}
        if draft.origin == "new":
            options[OPENED] = f"{row.X.index[0]} (from {row.name})"
        elif draft.origin == "training":
            options[OPENED] = f"{row.X.index[0]} (labelled {row.labels[0]}, a suspect row)"

        def select_sample(index: int) -> None:
            selected = SampleDraft("typed") if index == TYPED else SampleDraft("test", index)
            if sample_draft.has_default_errors(state, draft):  # the user's errors carry over
                errors = {} if form.values["percent"] else draft.errors
                selected = replace(
                    draft, origin=selected.origin, index=selected.index, values={}, errors=errors
                )
            self.store.update_table(draft=selected)

        value = {"test": draft.index or 0, "typed": TYPED}.get(draft.origin, OPENED)
        is_edited = draft.origin != "typed" and sample_draft.is_edited(state, draft)
        if is_edited:
            options[value] = f"edited: {options.get(value, row.X.index[0])}"
        help = "" if is_edited else "You can edit any of its values."
        form.add_choice("sample", "Sample", options, help, value, on_change=select_sample)
        if is_edited:
            reset = partial(self.store.update_table, draft=sample_draft.reset_draft(state, draft))
            form.add_button("reset", "Reset the sample", "", reset)

    def _add_error_slider(
        self, form: Form, state: AppState, sample: DraftSample, is_percent: bool
    ) -> None:
        def set_errors(size: float) -> None:
            draft = replace(sample.draft, error_size=size, error_is_percent=is_percent, errors={})
            self.store.update_table(draft=draft)

        size = sample_draft.get_error_size(state, sample.draft)
        if size is None or sample.draft.error_is_percent != is_percent:  # show the median error
            units = sample_draft.compute_error_units(state, sample.values, is_percent)
            ratios = sample.errors[units > 0] / units[units > 0]
            size = round(float(np.median(ratios)), 2) if len(ratios) else 0.0
        maximum, step = (MAX_ERROR_PERCENT, 0.5) if is_percent else (MAX_ERROR_DEVIATIONS, 0.05)
        unit = "percent of its value" if is_percent else "standard deviations of its feature"
        help = f"Moving it sets each error, in {unit}."
        form.add_number(
            "size", "All errors", (0, maximum), help, size, step=step, on_change=set_errors
        )

    def _add_feature_search(
        self, form: Form, state: AppState, sample: DraftSample
    ) -> tuple[int, ...]:
        """Add a search box if the table is wide; return the indices of the features to list."""
        features = sample.row.features
        if len(features) <= MAX_EDITOR_LINES:
            return tuple(range(len(features)))
        query = form.add_text(
            "search",
            "Find a feature",
            f"Up to {MAX_EDITOR_LINES} are listed: the most discriminative of those measured.",
            placeholder="part of its name",
            is_continuous=True,
        ).casefold()
        ranked = [*state.training.ranked_features, *state.data.categorical_features]
        ranks = {name: rank for rank, name in enumerate(ranked)}
        is_missing = sample.row.X.isna().to_numpy()[0]
        matches = [index for index, name in enumerate(features) if query in name.casefold()]
        matches.sort(key=lambda index: (is_missing[index], ranks.get(features[index], -1)))
        return tuple(sorted(matches[:MAX_EDITOR_LINES]))

    def _edit_sample(self, before: Entry, after: Entry) -> None:
        draft = resolve_draft(self.store.state).draft
        self.store.update_table(draft=sample_draft.record_edit(draft, before, after))


class UncertaintyRegionsView(RegionsView, UncertaintyView):
    grid = "editor regions 7fr \n editor probabilities 3fr / 4fr 5fr"

    def get_next_step(self, state: AppState) -> None:
        return None

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        self.add_axis_controls(form, state, False)

    def draw(self, state: AppState, settings: Settings) -> None:
        draft_sample = resolve_draft(state)
        model, sample, recorded = _explain_draft(state, draft_sample)
        explanation = _apply_listed_verdict(state, draft_sample, model.value, recorded.value)
        self._show_probabilities({"probability": explanation.probabilities}, explanation)
        sentence = _format_sentence(state, explanation, model.value, draft_sample)
        note = f"{_name_sample(state, draft_sample)} {format_region_note(state)}".strip()
        note += " Every point has the sample's errors. The gray area holds the outliers."
        self._show_summary(explanation, sentence, note, _format_script(recorded))

        names = settings["x"], settings["y"]
        plane = build_plane(state, sample, names, settings["components"])
        regions = plane.assess_grid(model, GRID_SIZE, CHUNK_ROWS, self.checkpoint)
        figure = figures.plot_regions.spec(regions.value, plane.points, plane.position)
        if not settings["components"]:
            ellipse = figures.build_error_ellipse(sample.value, *names)
            figure["data"].append(ellipse | {"name": "68% error"})
            if not len(ellipse["x"]):
                note += " There is no error ellipse, since an axis has a limit or a missing value."
        fixed_values = format_fixed_values(state, settings, "the sample's values")
        self.show_grid(regions.value, figure, fixed_values)
        self._show_summary(explanation, sentence, note, _format_script(recorded, regions))

    def click_regions(self, x: float, y: float) -> None:
        state, settings = self.store.state, self.form.values
        draft_sample = resolve_draft(state)
        sample = state.recorded_data.replay(draft_sample.to_dataset())
        plane = build_plane(state, sample, (settings["x"], settings["y"]), settings["components"])
        target = mask_categories(plane.build_rows(np.array([[x, y]])).value.X).iloc[0]
        is_moved = plane.axes.any(axis=0)
        self.store.update_table(
            draft=sample_draft.move_sample(state, draft_sample, target, is_moved)
        )


def _format_sentence(state: AppState, explanation: Any, model: Model, sample: DraftSample) -> str:
    flags = sample.row.has_unreadable_cells
    is_unreadable = flags is not None and flags.any()
    is_listed = not sample_draft.is_edited(state, sample.draft)
    return format_verdict(explanation, model.classifier, is_unreadable and is_listed)


def _name_sample(state: AppState, sample: DraftSample) -> str:
    """Return a sentence that says which sample is explained."""
    draft, name = sample.draft, sample.row.X.index[0]
    if draft.origin == "typed":
        return ""
    if sample_draft.is_edited(state, draft):
        return f"This is an edited copy of sample {name}."
    return f"This is sample {name}{', with any replicates combined' if draft.is_combined else ''}."


def _apply_listed_verdict(
    state: AppState, sample: DraftSample, model: Model, explanation: Any
) -> Any:
    """Return the explanation with the verdict that New samples gives.

    That also allows for unreadable cells and replicates, which a draft lacks.
    """
    draft = sample.draft
    if draft.origin != "new" or sample_draft.is_edited(state, draft):
        return explanation
    if draft.is_combined:
        replicates = state.samples.take(get_group_indices(state.samples) == draft.index)
        results = assess_specimens(model, replicates)
    else:
        results = model.assess(sample.row)
    verdict, typicality = results[["verdict", "typicality"]].iloc[0]
    return replace(explanation, verdict=verdict, typicality=typicality)


def _explain_draft(state: AppState, sample: DraftSample) -> tuple[Recorded, Recorded, Recorded]:
    """Return the model, the sample after the table's steps, and its explanation."""
    model = _get_model(state, sample.draft)
    row = state.recorded_data.replay(sample.to_dataset()).assign_to("sample")
    return model, row, model.explain(row).assign_to("explanation")


def _format_script(explanation: Recorded, *results: Recorded) -> str:
    names = "verdict", "typicality", "plausible", "probabilities", "evidence"
    return format_script(*(getattr(explanation, name) for name in names), *results)


def _get_model(state: AppState, draft: SampleDraft, **settings: Any) -> Recorded:
    """Return a model whose training rows exclude the draft's sample."""
    state = state.with_uncertainty()
    if draft.origin == "new" and not settings:
        return state.recorded_model
    origin = "test" if draft.origin == "typed" else draft.origin
    index = draft.index if origin == "training" else None
    return _apply_priors(state, state.method.replace(**settings), origin, index)


@cache_by("split_settings", "seed", max_size=4)
def _apply_priors(state: AppState, method: Method, *rows: Any) -> Recorded:
    model = _fit_without_priors(state, method.replace(priors=None), *rows)
    priors = method.settings.get("priors")
    return model if priors is None else model.with_priors(priors).assign_to("model")


@cache_by("split_settings", "seed", max_size=6)
def _fit_without_priors(
    state: AppState, method: Method, origin: str, index: int | None
) -> Recorded:
    rows = state.recorded_split.train if origin == "test" else state.recorded_data
    if index is not None:
        specimens = get_specimen_indices(rows.value)
        replicates = np.flatnonzero(specimens == specimens[index]).tolist()
        others = scripts.np.delete(scripts.np.arange(len(specimens)), replicates)
        rows = rows.take(others).assign_to("other_rows")
    return wc.fit_model(method, rows, random_state=state.seed).assign_to("model")


def _get_raw_values(model: Model) -> pd.DataFrame:
    return model.data.raw.X[model.data.numeric.input_features]


@cache_by("split_settings", "seed", "method")
def _count_predictions(state: AppState, errors: bytes) -> Recorded:
    """Return the noisy test rows' confusion matrix. As bytes, errors with NaN compare equal."""
    test = select_test_samples(state)
    noisy_test = wc.disturb(test, np.frombuffer(errors).tolist(), random_state=state.seed)
    predicted = _get_model(state, SampleDraft()).predict(noisy_test.assign_to("noisy_test"))
    return count_predictions(state, test, predicted.assign_to("predicted"))


@cache_by("split_settings", "seed", "method", max_size=8)
def _evaluate_error_sizes(
    state: AppState, *, checkpoint: Callable[[], object]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    def iterate_sizes() -> Iterator[float]:
        for size in ERROR_SIZES:
            checkpoint()
            yield size

    model, test = _get_model(state, SampleDraft()), select_test_samples(state)
    deviations = state.training.standard_deviations
    return evaluate_by_error(model.value, test.value, iterate_sizes(), deviations, state.seed)
