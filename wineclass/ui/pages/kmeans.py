"""K-means clusters used as a classifier."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.distance.kmeans import Iteration
from wineclass.metrics import METRICS
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.ui import figures, scripts
from wineclass.ui.figures.style import FigureSpec
from wineclass.ui.form import Form
from wineclass.ui.formatting import format_accuracy
from wineclass.ui.pages.classifier import (
    ClassifierView,
    add_registry_choice,
    add_scaling_choice,
    evaluate_method,
    fit_and_evaluate,
    format_imputation_note,
    get_class_options,
)
from wineclass.ui.pages.regions import RegionsView
from wineclass.ui.scripts import Recorded, format_script, record_import, wc
from wineclass.ui.state import AppState, cache_by
from wineclass.ui.state.application import Settings

SEED_COUNT = 5
MAX_REPEATED_VALUES = 200_000  # a larger training table is swept with one seed
SWEEP_POINT_COUNT = 12
MAX_ITERATION = 300
MAX_SILHOUETTE_ROWS = 1000
OBJECTIVE = "objective (inertia)"

silhouette_samples = record_import("sklearn.metrics", "silhouette_samples")


class KMeansView(ClassifierView):
    page = "K-means"
    grid = "confusion clusters 1fr \n by_k clusters 1fr / 5fr 6fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        self.add_method_controls(form, state)
        self.add_pin_button(form, state)

    def add_method_controls(self, form: Form, state: AppState) -> None:
        bounds, class_count = (1, _get_max_clusters(state)), len(state.training.classes)
        help = "The clusters are found without the labels."
        form.add_number("n_clusters", "Clusters, k", bounds, help, class_count)
        metrics = {name: metric for name, metric in METRICS.items() if metric.centroid}
        metric = add_registry_choice(form, "metric", "Metric", metrics, "euclidean")
        add_scaling_choice(form, metric)
        form.add_choice(
            "whitening",
            "Whitening",
            {"none": "none"}
            | {key: f"by {key}" for key in ["all rows", *get_class_options(state)]},
            "Whitening removes a covariance, as the Mahalanobis distance does.",
        )
        form.add_number("n_init", "Restarts", (1, 20), "The tightest clustering is kept.", 10)

    def build_method(self, state: AppState, settings: Settings) -> Method:
        options = {name: settings[name] for name in ("n_clusters", "metric", "scaling", "n_init")}
        if settings["whitening"] != "none":
            label = get_class_options(state).get(settings["whitening"])
            options |= {"whiten": True, "covariance_of": label}
        return Method("kmeans", **options)

    def draw(self, state: AppState, settings: Settings) -> None:
        method = self.build_method(state, settings)
        evaluation = evaluate_method(state, method)
        model, counts = evaluation.model.value, evaluation.confusion.value
        self.show_confusion(counts)
        self.cards["clusters"].show_chart(
            "Training rows by class, each joined to its cluster's centroid (+)",
            _plot_clusters(state, model),
        )
        unassigned_count = len(counts) - len(set(model.classifier.cluster_classes_))
        self.summary.show_text(
            format_accuracy(counts),
            "Each cluster is assigned its most common class, and a test row takes the class of "
            "the nearest centroid."
            + (f" {unassigned_count} of the classes got no cluster." if unassigned_count else "")
            + format_imputation_note(state),
            format_script(evaluation.confusion),
        )
        self._sweep_cluster_counts(state, settings)

    def click_by_k(self, x: float) -> None:
        self.update_settings(n_clusters=round(x))

    def _show_by_k(
        self, card: str, title: str, figure: FigureSpec, table: pd.DataFrame, settings: Settings
    ) -> None:
        title, k = f"{title}: drag the line", settings["n_clusters"]
        self.cards[card].show_chart(title, figure, table, pointer="threshold", threshold=k)

    def _sweep_cluster_counts(self, state: AppState, settings: Settings) -> None:
        cluster_counts = _list_cluster_counts(state)
        is_large = state.split.train.X.size > MAX_REPEATED_VALUES
        seeds = range(state.seed, state.seed + (1 if is_large else SEED_COUNT))
        accuracies: dict[int, list[float]] = {}

        def show_accuracies() -> None:
            index, columns = pd.Index(list(accuracies), name="k"), [f"seed {s}" for s in seeds]
            table = pd.DataFrame(list(accuracies.values()), index, columns)
            title = "Accuracy against k"
            title += "" if is_large else f", median and range of {SEED_COUNT} seeds"
            self._show_by_k("by_k", title, figures.accuracy_by_k.spec(table), table, settings)

        for k in cluster_counts:
            method, is_due, row = self.build_method(state, settings | {"n_clusters": k}), False, []
            try:
                for seed in seeds:
                    is_due |= self.checkpoint(len(accuracies) / len(cluster_counts))
                    row.append(_compute_accuracy(state, method, seed))
            except InputError:  # this k, and every larger one, exceeds the distinct rows
                break
            accuracies[k] = row
            if is_due:
                show_accuracies()
        show_accuracies()


class KMeansRegionsView(RegionsView, KMeansView):
    pass


class IterationsView(KMeansView):
    title = "Iterations"
    grid = "clusters objective 1fr / 2fr 1fr"

    def add_controls(self, form: Form, state: AppState) -> None:
        help = "Iteration 0 has the initial centroids."
        form.add_number("iteration", "Iteration", (0, MAX_ITERATION), help, 0, slider=False)
        form.add_button("next", "Next iteration", "After the last, it starts again.", self._advance)
        self.add_method_controls(form, state)

    def draw(self, state: AppState, settings: Settings) -> None:
        method, train = self.build_method(state, settings), state.split.train
        trace = _trace_iterations(state, method)
        model, iterations = evaluate_method(state, method).model.value, trace.value
        index = min(settings["iteration"], last := len(iterations) - 1)
        self.cards["clusters"].show_chart(
            f"Training rows and the paths of the centroids (+), at iteration {index}",
            _plot_clusters(state, model, iterations[: index + 1]),
        )
        table = pd.DataFrame({"objective": [step.inertia for step in iterations]}).rename_axis(
            "iteration"
        )
        title, figure = (
            "Objective by iteration: drag the line",
            figures.plot_curves.spec(table, OBJECTIVE),
        )
        self.cards["objective"].show_chart(
            title, figure, table, pointer="threshold", threshold=index
        )
        change = "each row joins the nearest initial centroid"
        if index:
            moved_count = np.count_nonzero(iterations[index].labels != iterations[index - 1].labels)
            change = (
                f"the centroids moved, and {moved_count:,} of {len(train):,} rows changed cluster"
            )
        self.summary.show_text(
            f"Iteration {index} of {last}: {change}. "
            f"The objective is {iterations[index].inertia:.4g}.",
            "An iteration moves each centroid to the center of its rows, then assigns each row to "
            "the nearest centroid. This is the best of the restarts; the labels are not used.",
            format_script(trace[index].inertia, trace[index].centers),
        )

    def click_objective(self, x: float) -> None:
        self.update_settings(iteration=max(round(x), 0))

    def _advance(self) -> None:
        objectives, index = self.cards["objective"].numbers, self.form.values["iteration"] + 1
        self.update_settings(
            iteration=index if objectives is not None and index < len(objectives) else 0
        )


class ClusterCountView(KMeansView):
    title = "Choosing k"
    grid = "elbow silhouettes 1fr \n mean_silhouette silhouettes 1fr / 1fr 1fr"
    click_elbow = click_mean_silhouette = KMeansView.click_by_k

    def draw(self, state: AppState, settings: Settings) -> None:
        method, k = self.build_method(state, settings), settings["n_clusters"]
        model, values = (result.value for result in _compute_silhouettes(state, method))
        rows = slice(None, None, stride := _get_silhouette_stride(state))
        columns = {"cluster": model.classifier.labels_[rows], "silhouette": values}
        silhouettes = pd.DataFrame(columns, state.split.train.X.index[rows])
        if silhouettes["silhouette"].hasnans:
            self.cards["silhouettes"].show_text(
                "Silhouettes", "They need at least 2 clusters, and more rows than clusters."
            )
        else:
            figure = figures.plot_silhouettes.spec(silhouettes, model.classifier)
            self.cards["silhouettes"].show_chart(
                f"Silhouette of each training row, k = {k}", figure, silhouettes
            )
        recorded_scores = _score_cluster_counts(
            state, method.replace(n_clusters=None), checkpoint=self.checkpoint
        )
        table = recorded_scores.value.rename_axis("clusters, k")
        for card, title, column, axis_title in (
            ("elbow", "Elbow plot", "objective", OBJECTIVE),
            ("mean_silhouette", "Mean silhouette against k", "silhouette", "mean silhouette"),
        ):
            self._show_by_k(
                card, title, figures.plot_curves.spec(table[[column]], axis_title), table, settings
            )
        scores, sentence = table["silhouette"].dropna(), "There are too few rows for a silhouette."
        if len(scores):
            sentence = f"k = {scores.idxmax()} has the highest mean silhouette, {scores.max():.2f}."
        self.summary.show_text(
            sentence,
            "Neither plot uses the labels. Look for the elbow, after which a cluster more gains "
            "little. A row's silhouette is near 1 deep inside its cluster, and below 0 if another "
            "cluster is nearer."
            + (f" It is computed on one row in {stride}." if stride > 1 else ""),
            format_script(recorded_scores),
        )


def _plot_clusters(
    state: AppState, model: Model, iterations: Sequence[Iteration] = ()
) -> FigureSpec:
    train = state.split.train
    names = train.categories.get_expanded_names(train.X)
    rows = pd.DataFrame(np.asarray(model.transform(train).X), train.X.index, names)
    return figures.clusters.spec(rows, train.labels, model.classifier, iterations)


@cache_by("split_settings", "seed")
def _trace_iterations(state: AppState, method: Method) -> Recorded:
    model = evaluate_method(state, method).model
    X = model.transform(state.recorded_split.train).X
    return model.classifier.trace(X).assign_to("iterations")


def _get_silhouette_stride(state: AppState) -> int:
    return -(-len(state.split.train) // MAX_SILHOUETTE_ROWS)


@cache_by("split_settings", "seed", max_size=2 * SWEEP_POINT_COUNT)
def _compute_silhouettes(state: AppState, method: Method) -> tuple[Recorded, Recorded]:
    """Return the model, and the silhouettes of evenly spaced training rows; NaN if undefined."""
    train, rows = state.recorded_split.train, slice(None, None, _get_silhouette_stride(state))
    suffix = method.settings["n_clusters"]
    model = wc.fit_model(method, train, random_state=state.seed).assign_to(f"model_{suffix}")
    X, clusters = model.transform(train.take(rows)).X, model.classifier.labels_[rows]
    if 1 < len(set(clusters.value)) < len(X.value):
        silhouettes = silhouette_samples(X, clusters, metric=model.value.classifier.metric)
    else:
        silhouettes = scripts.np.full(len(X.value), np.nan)
    return model, silhouettes.assign_to(f"silhouettes_{suffix}")


@cache_by("split_settings", "seed", max_size=8)
def _score_cluster_counts(
    state: AppState, method: Method, *, checkpoint: Callable[[float], object]
) -> Recorded:
    scores: dict[int, list[Recorded]] = {}
    cluster_counts = _list_cluster_counts(state)
    for k in cluster_counts:
        checkpoint(len(scores) / len(cluster_counts))
        try:
            model, silhouettes = _compute_silhouettes(state, method.replace(n_clusters=k))
        except InputError:  # this k, and every larger one, exceeds the distinct rows
            break
        scores[k] = [model.classifier.inertia_, silhouettes.mean()]
    return scripts.pd.DataFrame(scores, ["objective", "silhouette"]).T.assign_to("scores")


def _list_cluster_counts(state: AppState) -> list[int]:
    points = np.linspace(1, _get_max_clusters(state), SWEEP_POINT_COUNT)
    return np.unique(points.round().astype(int)).tolist()


def _get_max_clusters(state: AppState) -> int:
    return min(max(SWEEP_POINT_COUNT, 3 * len(state.training.classes)), len(state.split.train))


@cache_by("split_settings", "seed", max_size=1024)
def _compute_accuracy(state: AppState, method: Method, random_state: int) -> float:
    if random_state == state.seed:  # keeps the model, so that selecting its k needs no fit
        return evaluate_method(state, method).accuracy
    return fit_and_evaluate(state, method, random_state=random_state).accuracy
