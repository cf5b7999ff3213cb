"""Nearest neighbors under each metric."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.metrics import METRICS
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.ui import figures
from wineclass.ui.figures.style import compute_accuracy_range
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_accuracy
from wineclass.ui.pages.classifier import (
    CONFUSION_TITLE,
    ClassifierView,
    add_registry_choice,
    add_scaling_choice,
    count_predictions,
    format_imputation_note,
    get_class_options,
    subsample_rows,
)
from wineclass.ui.pages.regions import RegionsView
from wineclass.ui.scripts import Recorded, format_script, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings

MAX_NEIGHBORS = 25
MAX_LISTED_SAMPLES = 50
MAX_SCORED_ROWS = 2500  # gives an accuracy to within 2 points at worst


class NeighborsView(ClassifierView):
    page = "Neighbors"
    grid = "confusion metrics 4fr \n samples by_k 3fr / 1fr 1fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        pairs = product(enumerate(state.training.classes), repeat=2)
        cells = {f"{y} {x}": f"{true} predicted as {other}" for (y, true), (x, other) in pairs}
        help = "Or click a cell of the confusion matrix."
        form.add_choice("cell", "List the rows", {"": "misclassified"} | cells, help)
        if (stride := _get_stride(state)) > 1:
            label = f"Score all {len(state.split.test):,} test rows"
            form.add_checkbox("all_rows", label, f"Slower than one row in {stride}.")
        self.add_pin_button(form, state)

    def add_method_controls(self, form: Form, state: AppState) -> None:
        metric = add_registry_choice(form, "metric", "Metric", METRICS, "euclidean")
        if metric == "minkowski":
            help = "The larger, the more the largest difference counts."
            form.add_number("p", "Order, p", (1, 10), help, 3, step=0.5)
        bounds = 1, _get_max_neighbors(state)
        form.add_number("n_neighbors", "Neighbors, k", bounds, "How many training rows vote.", 1)
        options = {"uniform": "equal", "distance": "by 1 / distance"}
        form.add_choice("weights", "Votes", options, {"distance": "Nearer neighbors count more."})
        add_scaling_choice(form, metric)
        form.add_choice(
            "covariance_of",
            "Covariance of",
            {name: name for name in ["all rows", *get_class_options(state)]},
            "The rows whose covariance defines the distance.",
            disabled_reason="" if METRICS[metric].whitens else f"{metric} uses no covariance.",
        )

    def build_method(self, state: AppState, settings: Settings) -> Method:
        options = {name: settings[name] for name in ("metric", "n_neighbors", "scaling")}
        if settings["metric"] == "minkowski":
            options["p"] = settings["p"]
        if settings["weights"] != "uniform":
            options["weights"] = settings["weights"]
        label = get_class_options(state).get(settings["covariance_of"])
        if label is not None and METRICS[settings["metric"]].whitens:
            options["covariance_of"] = label
        return Method("neighbors", **options)

    def draw(self, state: AppState, settings: Settings) -> None:
        method, k = self.build_method(state, settings), settings["n_neighbors"]
        stride = 1 if settings.get("all_rows") else _get_stride(state)
        test = _select_scored_rows(state, "test", stride)
        method_without_k = method.replace(n_neighbors=None)
        model = _fit_for_any_k(state, method_without_k)
        predictions = _predict_by_k(state, method_without_k, "test", stride)
        predicted = predictions[k - 1].assign_to("predicted")
        recorded_counts = count_predictions(state, test, predicted)
        counts = recorded_counts.value
        self.show_confusion(counts, f"{CONFUSION_TITLE}: click a cell")
        self._list_samples(state, test.value, model.value, predicted.value, settings)
        votes = "most" if settings["weights"] == "uniform" else "the distance-weighted majority"
        rule = "its nearest neighbor" if k == 1 else f"{votes} of its {k} nearest neighbors"
        self.summary.show_text(
            format_accuracy(counts),
            f"Each test row takes the class of {rule} among the {len(state.split.train):,} "
            "training rows. Differences within the interval may be due to chance."
            + (f" One test row in {stride} is scored." if stride > 1 else "")
            + format_imputation_note(state),
            format_script(recorded_counts),
        )

        self.checkpoint()
        parts = ["test", "validation"] if len(state.split.validation) else ["test"]
        scores = pd.DataFrame(
            {f"{part} rows": _score_by_k(state, method_without_k, part, stride) for part in parts},
            pd.RangeIndex(1, len(predictions.value) + 1, name="neighbors, k"),
        )
        figure = figures.plot_curves.spec(scores, "accuracy", ".0%")
        figure["layout"]["xaxis"]["range"] = [0.5, len(scores) + 0.5]
        figure["layout"]["yaxis"]["range"] = compute_accuracy_range(scores.to_numpy())
        title = "Accuracy against k: drag the line to change k"
        self.cards["by_k"].show_chart(title, figure, scores, pointer="threshold", threshold=k)

        accuracies = {}
        metrics = [name for name in METRICS if name != "minkowski" or "p" in settings]
        for count, metric in enumerate(metrics, start=1):
            other_method = self.build_method(state, settings | {"metric": metric})
            other_method = other_method.replace(n_neighbors=None)
            accuracies[metric] = _score_metric_by_k(state, other_method, stride)[k - 1]
            if self.checkpoint(count / len(metrics)) or count == len(metrics):
                series = pd.Series(accuracies, name="accuracy").rename_axis("metric")
                figure = figures.accuracy_bars.spec(series, settings["metric"])
                title = "Accuracy of each metric: click to select one"
                self.cards["metrics"].show_chart(title, figure, series.to_frame())

    def click_confusion(self, x: int, y: int, **_: Any) -> None:
        self.update_settings(cell=f"{y} {x}")  # a cell of the margins is invalid, which clears it

    def click_metrics(self, y: int, **_: Any) -> None:
        self.update_settings(metric=self.cards["metrics"].numbers.index[y])

    def click_by_k(self, x: float) -> None:
        self.update_settings(n_neighbors=round(x))

    def _list_samples(
        self,
        state: AppState,
        test: Dataset,
        model: Model,
        predicted: NDArray[Any],
        settings: Settings,
    ) -> None:
        train, cell, k = state.split.train, settings["cell"], settings["n_neighbors"]
        title, is_listed = "Misclassified test rows", test.labels != predicted
        if cell:
            true_class, predicted_class = (state.training.classes[int(i)] for i in cell.split())
            title = f"Test rows of class {true_class} that were predicted as {predicted_class}"
            is_listed = (test.labels == true_class) & (predicted == predicted_class)
        rows = np.flatnonzero(is_listed)[:MAX_LISTED_SAMPLES]
        if not len(rows):
            hint = "There are none. Click a cell to list its samples."
            self.cards["samples"].show_text(title, hint)
            return
        distances, indices = model.classifier.kneighbors(model.transform(test.take(rows)).X, k)
        ids, labels = train.X.index, train.labels
        neighbors = [
            ";  ".join(
                f"{ids[index]} ({labels[index]}, {distance:.3g})"
                for index, distance in zip(*row, strict=True)
            )
            for row in zip(indices, distances, strict=True)
        ]
        columns = {
            "sample": test.X.index[rows].astype(str),
            "true": test.labels[rows].astype(str),
            "predicted": predicted[rows].astype(str),
            "nearest neighbors (class, distance)": neighbors,
        }
        title += f" (the first {len(rows)})" if is_listed.sum() > len(rows) else ""
        self.cards["samples"].show_table(title, pd.DataFrame(columns))


class NeighborRegionsView(RegionsView, NeighborsView):
    pass


def _get_max_neighbors(state: AppState) -> int:
    return min(MAX_NEIGHBORS, len(state.split.train))


def _get_stride(state: AppState) -> int:
    return -(-len(state.split.test) // MAX_SCORED_ROWS)


@cache_by("split_settings", "seed", max_size=2)
def _select_scored_rows(state: AppState, part: str, stride: int) -> Recorded:
    return subsample_rows(getattr(state.recorded_split, part), stride).assign_to(part)


@cache_by("split_settings", "seed", max_size=len(METRICS) + 1)
def _fit_for_any_k(state: AppState, method: Method) -> Recorded:
    model = wc.fit_model(method, state.recorded_split.train, random_state=state.seed)
    return model.assign_to("model")


@cache_by("split_settings", "seed", max_size=2 * len(METRICS) + 2)
def _predict_by_k(state: AppState, method: Method, part: str, stride: int) -> Recorded:
    """Return the predictions for every k, so that a new k needs no search."""
    model, rows = _fit_for_any_k(state, method), _select_scored_rows(state, part, stride)
    predictions = model.classifier.predict_by_k(model.transform(rows).X, _get_max_neighbors(state))
    return predictions.assign_to("predictions_by_k")


def _score_by_k(state: AppState, method: Method, part: str, stride: int) -> NDArray[Any]:
    predictions = _predict_by_k(state, method, part, stride).value
    return (predictions == _select_scored_rows(state, part, stride).value.labels).mean(axis=1)


@cache_by("split_settings", "seed", max_size=512)
def _score_metric_by_k(state: AppState, method: Method, stride: int) -> NDArray[Any]:
    try:
        return _score_by_k(state, method, "test", stride)
    except InputError:  # selecting that metric shows the reason
        return np.full(_get_max_neighbors(state), np.nan)
