"""Spectra before and after their preprocessing steps, and the principal components."""

from wineclass.core.text import format_count, format_percent
from wineclass.data.summaries import ALL
from wineclass.preprocessing.registry import STEPS, describe_steps, get_step_name
from wineclass.ui import figures
from wineclass.ui.figures.features import shade_range
from wineclass.ui.figures.style import FigureSpec
from wineclass.ui.form import Form
from wineclass.ui.pages.data import DataPageView
from wineclass.ui.pages.step_controls import StepNames, add_step_controls, insert_range, list_ranges
from wineclass.ui.scripts import Recorded, format_script, record_import, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings

COMPONENT_COUNT = 5
CHECKED_ROWS = 20  # a new chain is tried on these, so that a mistake is refused at once

importance = record_import("wineclass.evaluation", "importance")
preprocess = record_import("wineclass.preprocessing.registry", "preprocess")


class SpectraView(DataPageView):
    title = "Spectra and preprocessing"
    needs_numbers = True
    grid = "before 1fr \n after 1fr / 1fr"

    @classmethod
    def is_default(cls, state: AppState) -> bool:
        return state.training.is_spectra

    def add_controls(self, form: Form, state: AppState) -> None:
        steps = state.preprocessing
        help = "Subtracts the mean of all rows, in the charts only."
        form.add_checkbox("subtract_mean", "Differences from the mean", help)
        if len(steps) > 1:
            choices = {0: "all steps"}
            for number, step in enumerate(steps, 1):
                choices[number] = f"{number}. {STEPS[get_step_name(step)].short_title}"
            form.add_choice("shown", "Show the effect of", choices, "")
        if not state.training.source.model:
            add_step_controls(form, state, self._set_steps)

    def draw(self, state: AppState, settings: Settings) -> None:
        steps, shown = state.preprocessing, settings.get("shown", 0)
        before, after = (steps[: shown - 1], steps[:shown]) if shown else ((), steps)
        can_drag = state.training.is_spectra and not state.training.source.model
        for name, chain in ("before", before), ("after", after):
            if name == "after" and not steps:
                self.cards[name].show_text("After preprocessing", *_list_step_help())
                continue
            title = f"Class means after {describe_steps(chain)}" if chain else "Class means, raw"
            is_input = name == "before" and can_drag
            figure, means = _plot_chain(state, chain, settings["subtract_mean"])
            figure = shade_range(figure, list_ranges(steps) if is_input else None)
            title += ": drag to add a range" if is_input else ""
            table = means.value.rename_axis("feature")
            self.cards[name].show_chart(title, figure, table, pointer="range" if is_input else None)
        data, result = state.data.numeric, _preprocess_table(state, steps).value.numeric
        kinds = ("spectra", "channels") if state.training.is_spectra else ("rows", "features")
        sentence = f"{len(data):,} {kinds[0]} with {len(data.features):,} {kinds[1]}"
        if steps:
            sentence += f", and {len(result.features):,} after {format_count(len(steps), 'step')}"
        self.summary.show_text(
            f"{sentence}. Classes are easiest to separate where their bands do not overlap.",
            "A band is one standard deviation. Compare fits the steps again inside each fold.",
            format_script(means),
        )

    def click_before(self, low: float, high: float) -> None:
        bounds = float(f"{low:.5g}"), float(f"{high:.5g}")  # finer than a pixel
        self._set_steps(insert_range(self.store.state.preprocessing, bounds))

    def _set_steps(self, steps: StepNames) -> None:
        preprocess(self.store.state.recorded_data.take(slice(CHECKED_ROWS)), steps)
        self.store.update_table(preprocessing=steps)
        self.update_settings(shown=0)


class ComponentsView(DataPageView):
    title = "Principal components"
    needs_numbers = True
    grid = "scores x_loadings 1fr \n scores y_loadings 1fr / 3fr 2fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        count = min(COMPONENT_COUNT, *state.data.numeric.X.shape)
        names = {f"PC{number}": f"PC{number}" for number in range(1, count + 1)}
        form.add_choice("x", "x axis", names, "")
        form.add_choice("y", "y axis", names, "", "PC2")
        help = "Gives every feature unit variance. Spectra are usually only centered."
        form.add_checkbox("scale", "Autoscale", help, not state.training.is_spectra)

    def draw(self, state: AppState, settings: Settings) -> None:
        recorded = _compute_components(state, settings["scale"])
        components, x, y = recorded.value, settings["x"], settings["y"]
        figure = figures.plot_scores.spec(components, state.data.labels, x, y)
        self.cards["scores"].show_chart(f"Scores, {y} against {x}", figure, components.scores)
        loadings = components.loadings.rename_axis("feature")
        for card, name in ("x_loadings", x), ("y_loadings", y):
            figure = figures.plot_loadings.spec(components, name)
            self.cards[card].show_chart(f"Loadings of {name}", figure, loadings)
        explained = components.explained_variance[list(dict.fromkeys([x, y]))].sum()
        steps = f", after {describe_steps(state.preprocessing)}" if state.preprocessing else ""
        self.summary.show_text(
            f"The plot shows {format_percent(explained)} of the variance{steps}.",
            "The components ignore the labels. A loading is a feature's weight in a component.",
            format_script(recorded.explained_variance, recorded.loadings),
        )


@cache_by(max_size=6)
def _preprocess_table(state: AppState, steps: StepNames) -> Recorded:
    data = state.recorded_data
    return preprocess(data, list(steps)).assign_to("data") if steps else data


@cache_by(max_size=8)
def _plot_chain(
    state: AppState, steps: StepNames, subtract_mean: bool
) -> tuple[FigureSpec, Recorded]:
    data = _preprocess_table(state, steps)
    means = wc.means(data).T.assign_to("means")
    if subtract_mean:
        means = means.sub(means[ALL], axis=0)
    return figures.plot_spectra.spec(data.value, subtract_mean=subtract_mean), means


@cache_by("preprocessing", max_size=2)
def _compute_components(state: AppState, scale: bool) -> Recorded:
    data = _preprocess_table(state, state.preprocessing)
    components = importance.compute_principal_components(data, COMPONENT_COUNT, scale=scale)
    return components.assign_to("components")


def _list_step_help() -> list[str]:
    return [
        "There are no steps yet. For spectra, SNV followed by a Savitzky-Golay first derivative is "
        "a usual start, and for compositions, CLR.",
        "For spectra, Compare can also search the usual chains of steps.",
    ]
