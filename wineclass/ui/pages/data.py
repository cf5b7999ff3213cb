"""Covariances, correlations and means, for all rows and by class."""

from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.text import format_count
from wineclass.data.dataset import Dataset
from wineclass.data.summaries import ALL
from wineclass.ui import figures
from wineclass.ui.figures.samples import MAX_POINTS
from wineclass.ui.figures.style import FigureSpec, append_unit
from wineclass.ui.form import Form
from wineclass.ui.scripts import Recorded, format_script, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings
from wineclass.ui.view import NextStep, View

MATRICES = {"correlation": wc.correlations, "covariance": wc.covariances}
MAX_HEATMAP_FEATURES = 32
MAX_HEATMAP_CLASSES = 3
MAX_PAIR_CANDIDATES = 100
MAX_PAIR_CORRELATION = 0.85  # above this, a second feature adds little to the default plot


class DataPageView(View):
    """A view of the Data page."""

    page = "Data"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        if isinstance(state.training.source.content.value, Dataset):
            return NextStep("Do you have a file of your own? Start by uploading it.", "Your table")
        if len(state.training.classes) == 1:
            return NextStep("Next, verify your samples against this class.", "New samples")
        return NextStep("Next, find the method that classifies this table best.", "Compare")


class DataView(DataPageView):
    grid = "matrices matrices 1fr \n means pair 1fr / 1fr 1fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        if not state.data.numeric.features:
            return
        form.add_choice(
            "normalized",
            "Values",
            {False: "raw", True: "normalized"},
            {False: "In each feature's own unit.", True: "Each feature divided by its L2 norm."},
        )
        form.add_choice(
            "matrix",
            "Matrix",
            {name: name for name in MATRICES},
            {
                "correlation": "How features vary together, from −1 to 1.",
                "covariance": "In the features' units. Wide ranges get a log color scale.",
            },
        )
        classes = list(map(str, state.training.classes))
        groups = {
            start: f"all rows; {', '.join(classes[start : start + MAX_HEATMAP_CLASSES])}"
            for start in range(0, len(classes), MAX_HEATMAP_CLASSES)
        }
        # Key 0 of the matrices is all rows, and the classes follow.
        alone = {f"only {key}": f"only {name}" for key, name in enumerate(["all rows", *classes])}
        help = "One class alone also filters the scatter plot."
        form.add_choice("shown", "Classes", groups | alone, help)
        features = {name: name for name in state.data.numeric.features}
        x, y = find_default_pair(state)
        form.add_choice("x", "x axis", features, "Or click a cell of a heatmap.", x)
        form.add_choice("y", "y axis", features, "The other feature of the scatter plot.", y)

    def draw(self, state: AppState, settings: Settings) -> None:
        if not state.data.numeric.features:
            return self._draw_levels(state)
        is_normalized, features = settings["normalized"], _select_heatmap_features(state)
        matrix, x, y = settings["matrix"], settings["x"], settings["y"]
        table, means = _compute_means(state, is_normalized)
        data = table.value
        class_means = means.value.rename(lambda name: append_unit(name, data.units))
        title = "Means, by class"
        if state.data.categorical_features:
            title = "Means, and the fraction of rows with each level, by class"
            class_means = pd.concat([class_means, _compute_level_fractions(state).value])
        class_means = class_means.rename_axis("feature")
        # Normalizing does not change correlations, and identical content is not redrawn.
        recorded_matrices, numbers = _compute_matrices(
            state, matrix, is_normalized and matrix != "correlation"
        )
        matrices = recorded_matrices.value
        classes, key_index = list(matrices)[1:], 0
        if isinstance(shown := settings["shown"], str):
            key_index = int(shown.removeprefix("only "))
            keys = [list(matrices)[key_index]]
            numbers, class_means, means = numbers.loc[keys], class_means[keys], means[keys]
        else:
            keys = [ALL, *classes[shown:][:MAX_HEATMAP_CLASSES]]
        self.cards["matrices"].show_chart(
            f"{matrix.capitalize()} of the features: click a cell to plot that pair",
            figures.heatmaps.spec({key: matrices[key] for key in keys}, classes),
            numbers,
        )
        self.cards["means"].show_table(title, class_means[keys], class_means)
        scatter, correlation_note = _describe_pair(state, is_normalized, x, y, key_index)
        self.cards["pair"].show_chart(f"{y} against {x}", scatter)

        notes = [correlation_note]
        if len(features) < len(data.features):
            notes.append(f"The heatmaps show {len(features)} evenly spaced features.")
        if "images" in scatter["layout"]:
            notes.append("Every row is a dot, and each class's most isolated rows are markers.")
        sentence = _describe_size(state.data)
        if len(classes) > 1:
            best = state.training.ranked_features[0]
            kind = "numeric" if state.data.categorical_features else "single"
            sentence += f" The most discriminative {kind} feature is “{best}”."
        script = format_script(recorded_matrices[keys[0]], means)
        self.summary.show_text(sentence, " ".join(notes), script)

    def _draw_levels(self, state: AppState) -> None:
        """Draw a table that has only categorical features."""
        fractions = _compute_level_fractions(state)
        table = fractions.value.rename_axis("level")
        self.cards["matrices"].show_table("The fraction of rows with each level, by class", table)
        self.cards["means"].show_text("No means", "Means need numeric features.")
        self.cards["pair"].show_text("No scatter plot", "A category is no axis.")
        note = "A level separates the classes if its fractions differ between them."
        self.summary.show_text(_describe_size(state.data), note, format_script(fractions))

    def click_matrices(self, x: int, y: int, **_: Any) -> None:
        features = _select_heatmap_features(self.store.state)
        self.update_settings(x=features[x], y=features[y])


@cache_by()
def find_default_pair(state: AppState) -> tuple[str, str]:
    """Return the most discriminative feature, and the next that is not strongly correlated."""
    stride = len(state.data) // MAX_POINTS + 1
    features = state.training.ranked_features
    candidates = features[:: len(features) // MAX_PAIR_CANDIDATES + 1]
    # Ranks, so that a feature and its logarithm count as the same.
    X = state.data.X.iloc[::stride][candidates].reset_index(drop=True).rank()
    with np.errstate(all="ignore"):
        similarity = X.corrwith(X.iloc[:, 0]).abs().fillna(1).clip(lower=MAX_PAIR_CORRELATION)
    return X.columns[0], similarity.idxmin()


@cache_by(max_size=2)
def _compute_means(state: AppState, is_normalized: bool) -> tuple[Recorded, Recorded]:
    """Return the raw or normalized numeric features, and their means with a row per feature."""
    data = state.recorded_data.numeric if state.data.categorical_features else state.recorded_data
    if is_normalized:
        X = wc.Scaler("l2").set_output(transform="pandas").fit_transform(data.values)
        data = wc.Dataset(X.assign_to("X"), data.y).assign_to("normalized")
    return data, wc.means(data).T


@cache_by()
def _compute_level_fractions(state: AppState) -> Recorded:
    data = state.recorded_data
    return wc.means(wc.Dataset(data.categories.compute_indicators(data.X), data.y)).T


@cache_by(max_size=3)
def _compute_matrices(
    state: AppState, matrix: str, is_normalized: bool
) -> tuple[Recorded, pd.DataFrame]:
    """Return the matrices by class, and the same as one table."""
    data, features = _compute_means(state, is_normalized)[0], _select_heatmap_features(state)
    matrices = MATRICES[matrix](data if features == data.value.features else data.select(features))
    return matrices.assign_to("matrices"), pd.concat(matrices.value, names=["class", "feature"])


@cache_by()
def _describe_pair(
    state: AppState, is_normalized: bool, x: str, y: str, key_index: int
) -> tuple[FigureSpec, str]:
    """Return the scatter plot of all rows (0) or one class, and a sentence on its correlation."""
    data, rows = _compute_means(state, is_normalized)[0].value, "all rows"
    if key_index:  # the other rows are masked, so that each class keeps its color
        label = data.classes[key_index - 1]
        X, is_selected = data.X[list(dict.fromkeys([x, y]))], data.labels == label
        X = X.where(np.broadcast_to(is_selected[:, None], X.shape))
        data = Dataset(X, data.y, units=data.units)
        rows = f"the {format_count(is_selected.sum(), 'row')} of class {label}"
    return figures.feature_pair.spec(data, x, y), _format_correlation(data.X[x], data.X[y], rows)


def _select_heatmap_features(state: AppState) -> list[str]:
    features = state.data.numeric.features
    return features[:: -(-len(features) // MAX_HEATMAP_FEATURES)]


def _describe_size(data: Dataset) -> str:
    counts = format_count(len(data.classes), "class"), format_count(len(data.features), "feature")
    suffix = f" ({len(data.categorical_features)} categorical)" if data.categorical_features else ""
    return f"{len(data):,} samples in {counts[0]}, with {counts[1]}{suffix}."


def _format_correlation(x: pd.Series, y: pd.Series, rows: str) -> str:
    with np.errstate(all="ignore"):
        correlation = pd.DataFrame({"x": x.to_numpy(), "y": y.to_numpy()}).corr().iloc[0, 1]
    if np.isnan(correlation):
        return "The correlation of the plotted features is undefined."
    return f"Over {rows}, the plotted features have a correlation of {correlation:.2f}."
