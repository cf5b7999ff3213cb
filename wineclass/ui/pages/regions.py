"""The view of a classifier's decision regions, which each method's page specializes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.text import format_percent
from wineclass.metrics import METRICS
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_accuracy, format_probability
from wineclass.ui.pages.classifier import ClassifierView, SplitResult, evaluate_method
from wineclass.ui.pages.data import find_default_pair
from wineclass.ui.pages.plane import Plane, build_median_plane, compute_components
from wineclass.ui.scripts import Recorded, format_script
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings

GRID_SIZE = 96
MAX_FINE_VALUES = 50_000  # a larger training table gets a grid of half the size
CHUNK_VALUES = 40_000  # of the grid, between two checks for cancellation
MAX_COORDINATE = 1e100


class RegionsView(ClassifierView):
    """The regions of `build_method`, and a sample that the user places in them."""

    title = "Decision regions"
    grid = "regions probabilities 1fr \n regions confusion 1fr / 5fr 3fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        self.add_axis_controls(form, state, len(state.data.numeric.features) > 2)
        plane, bounds = self.get_plane(state, form.values), (-MAX_COORDINATE, MAX_COORDINATE)
        for axis, name, value, limits in zip(
            "xy", plane.points.features, plane.position, plane.bounds, strict=True
        ):
            step = 10.0 ** np.floor(np.log10(np.ptp(limits) / 50))
            help = "Or click in the plot." if axis == "y" else ""
            default = _round_coordinate(np.nan_to_num(value), limits)
            form.add_number(
                f"sample {name}",
                f"Sample's {name}",
                bounds,
                help,
                default,
                step=float(step),
                slider=False,
            )

    def add_axis_controls(self, form: Form, state: AppState, uses_components: bool) -> None:
        if len(names := state.data.numeric.features) < 2:
            raise InputError("Decision regions need a table with two or more numeric features.")
        options = {False: "two features", True: "principal components"}
        helps = {True: "Of the standardized training rows."}
        defaults = [*find_default_pair(state)] if len(names) > 2 else names
        if form.add_choice("components", "Plane", options, helps, uses_components):
            names, defaults = compute_components(state).scores.columns.tolist(), ["PC1", "PC2"]
        if len(names) < 2:
            raise InputError("Two principal components need two or more training rows.")
        x = form.add_choice("x", "x axis", {name: name for name in names}, "", defaults[0])
        form.add_choice("y", "y axis", {name: name for name in names if name != x}, "", defaults[1])

    def draw(self, state: AppState, settings: Settings) -> None:
        method = self.build_method(state, settings)
        evaluation = evaluate_method(state, method)
        self.show_confusion(evaluation.confusion.value)
        self.show_result(state, settings, evaluation, self.checkpoint)

    def click_regions(self, x: float, y: float) -> None:
        plane = self.get_plane(self.store.state, self.form.values)
        names = [f"sample {name}" for name in plane.points.features]
        coordinates = map(_round_coordinate, (x, y), plane.bounds, strict=True)
        self.update_settings(**dict(zip(names, coordinates, strict=True)))

    def show_result(
        self,
        state: AppState,
        settings: Settings,
        evaluation: SplitResult,
        checkpoint: Callable[[float], object],
        note: str = "",
    ) -> None:
        """Show the regions, and the summary with its script."""
        sentence, *results = self.show_regions(state, settings, evaluation.model, checkpoint)
        self.summary.show_text(
            f"{sentence} {format_accuracy(evaluation.confusion.value)}",
            f"{note} {format_region_note(state)}".strip(),
            format_script(evaluation.confusion, *results),
        )

    def show_regions(
        self,
        state: AppState,
        settings: Settings,
        model: Recorded,
        checkpoint: Callable[[float], object],
    ) -> tuple[str, Recorded, Recorded]:
        """Show the placed sample's prediction and the regions; return both after a sentence."""
        plane = self.get_plane(state, settings)
        position = _get_position(plane, settings)
        prediction = model.predict_with_probabilities(plane.build_rows(position[None], "sample"))
        labels, probabilities = prediction.value
        sentence = f"The sample ★ is predicted as class {labels[0]}"
        title, classes = "The sample's probabilities", pd.Index(model.value.classes, name="class")
        axis_title = ""  # of bars that are not probabilities
        if probabilities is None:
            axis_title = "assigned class"
            title, probabilities = "The sample's class", np.array([classes == labels[0]])
        elif model.value.method.family == "neighbors":  # one vote of one is no certainty
            title, axis_title = "Fractions of the neighbors' vote", "fraction of the vote"
            sentence += f" ({format_percent(probabilities.max(), 0)} of the vote)"
        else:
            sentence += f" ({format_probability(probabilities.max())})"
        series = pd.Series(probabilities[0], classes, float, "probability")
        bars = figures.probability_bars.spec(series)
        if axis_title:  # these fractions can be exactly 0 and 1
            [trace] = bars["data"]
            trace["text"] = [format_percent(fraction, 0) for fraction in trace["x"]]
            bars["layout"]["xaxis"]["title"]["text"] = axis_title
        self.cards["probabilities"].show_chart(title, bars, series.to_frame())
        regions = _assess_grid(state, plane, model, checkpoint=checkpoint)
        figure = figures.plot_regions.spec(regions.value, plane.points, position)
        center = "medians and modes" if state.data.categorical_features else "medians"
        fixed_values = format_fixed_values(state, settings, f"the training {center}")
        self.show_grid(regions.value, figure, fixed_values)
        return f"{sentence}.", prediction, regions

    def show_grid(self, grid: pd.DataFrame, figure: dict[str, Any], fixed_values: str) -> None:
        title = f"Decision regions{fixed_values}: click to place the sample"
        numbers = grid.swaplevel().reset_index(allow_duplicates=True)
        self.cards["regions"].show_chart(title, figure, numbers, pointer="point")

    def get_plane(self, state: AppState, settings: Settings) -> Plane:
        is_positive = "metric" in settings and METRICS[settings["metric"]].nonnegative
        return build_median_plane(
            state, (settings["x"], settings["y"]), settings["components"], is_positive
        )


def format_fixed_values(state: AppState, settings: Settings, values: str) -> str:
    """Return the clause of a title that says what is held fixed, if anything is."""
    other_count = len(state.data.features) - 2
    is_all_components = settings["components"] and not state.data.categorical_features
    kind = "component" if is_all_components else "feature"
    others = f"{other_count:,} {kind}s" if other_count > 1 else kind
    return f", with the other {others} held at {values}" if other_count else ""


def format_region_note(state: AppState) -> str:
    note = "Each point of the plane has the color of its predicted class, paler if less certain."
    if len(state.data.features) > 2:
        note += " The model uses all features, so a training row may lie in another class's area."
    return note


def _get_position(plane: Plane, settings: Settings) -> np.ndarray:
    return np.array([settings[f"sample {name}"] for name in plane.points.features], dtype=float)


def _round_coordinate(value: float, bounds: np.ndarray) -> float:
    """Round to about one pixel."""
    return round(float(value), 3 - int(np.ceil(np.log10(np.ptp(bounds)))))


def _get_grid_size(state: AppState) -> int:
    return GRID_SIZE if state.split.train.X.size <= MAX_FINE_VALUES else GRID_SIZE // 2


@cache_by(max_size=4)
def _assess_grid(
    state: AppState, plane: Plane, model: Recorded, *, checkpoint: Callable[[float], object]
) -> Recorded:
    is_fine = (size := _get_grid_size(state)) == GRID_SIZE
    chunk_rows = max(CHUNK_VALUES // len(state.data.features), 256) if is_fine else 256
    return plane.assess_grid(model, size, chunk_rows, checkpoint)
