"""Figures of the samples themselves."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wineclass.data.dataset import Dataset
from wineclass.ui.figures.raster import (
    add_background,
    compute_density_colors,
    select_isolated_points,
)
from wineclass.ui.figures.style import (
    DIVERGING,
    TEXT_COLOR,
    Figure,
    FigureSpec,
    append_unit,
    assign_class_colors,
    assign_class_markers,
    build_axis,
    build_category_axis,
    build_line,
    build_paths,
    build_side_legend,
    build_spec,
    compute_margin,
    compute_range,
    escape_text,
    format_class_labels,
    format_labels,
)

MAX_POINTS = 1500  # the rows behind a projection
MAX_MARKERS = 600  # plotly.js needs about 0.15 ms to draw each
MAX_ISOLATED_MARKERS = 90
MAX_SPOKES = 300
MAX_NAMES = 16
MAX_LINEAR_RATIO = 1000


@Figure
def heatmaps(matrices: Mapping[Any, pd.DataFrame], classes: Sequence[Any] = ()) -> FigureSpec:
    """Plot covariance or correlation matrices side by side, on one color scale.

    The scale is logarithmic on both sides of 0 if the variances differ by over 1,000 times.

    Parameters
    ----------
    matrices : mapping of label to DataFrame of shape (n_features, n_features)
        As `correlations` and `covariances` return them.
    classes : sequence, default=()
        All classes, which determines their colors. Any other key is titled "All rows".

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> figure = heatmaps(wc.correlations(wc.load_wine()), classes=[1, 2, 3])
    """
    features = next(iter(matrices.values())).columns
    stride = -(-len(features) // MAX_NAMES)
    # Unlike tick texts, aliases also name the features that have no tick, in the hover label.
    aliases = {str(index): name for index, name in enumerate(format_labels(features, 20).values())}
    ticks: FigureSpec = {"tickvals": list(range(0, len(features), stride)), "ticktext": None}
    axis: FigureSpec = build_category_axis(features) | ticks | {"labelalias": aliases}
    class_names = format_class_labels(classes, 24)
    values = np.array([matrix.to_numpy() for matrix in matrices.values()])
    shades, color_ticks = _scale_colors(values)
    max_shade = np.abs(np.nan_to_num(shades)).max()
    hover = "%{x}<br>%{y}<br><b>%{customdata:.3g}</b><extra></extra>"
    traces, axes, titles = [], {}, []
    for index, label in enumerate(matrices):
        suffix = index + 1 if index else ""
        left, right = index / len(matrices), (index + 0.96) / len(matrices)
        traces.append(
            {"type": "heatmap", "z": shades[index], "customdata": values[index]}
            | {"xaxis": f"x{suffix}", "coloraxis": "coloraxis", "hovertemplate": hover}
        )
        position = {"domain": [left, right], "anchor": "y", "tickangle": -50}
        axes[f"xaxis{suffix}"] = axis | position | {"tickfont": {"size": 9}}
        title = class_names.get(label, "All rows")
        titles.append(
            {"text": title, "x": (left + right) / 2, "y": 1, "xref": "paper", "yref": "paper"}
            | {"xanchor": "center", "yanchor": "bottom", "showarrow": False}
        )
    colorbar = {"thickness": 10, "outlinewidth": 0, "x": 1, "exponentformat": "e", "ypad": 0}
    return build_spec(
        traces,
        **axes,
        yaxis=axis | {"range": axis["range"][::-1], "tickfont": {"size": 10}},
        coloraxis={
            "colorscale": DIVERGING,
            "cmin": -max_shade,
            "cmax": max_shade,
            "colorbar": colorbar | color_ticks,
        },
        annotations=titles,
        # A page shortens the column names if they are crowded.
        meta={"heatmapCount": len(matrices), "shortNames": [*format_labels(features, 10).values()]},
        left=compute_margin(features, 20) - 4,
        right=74,
        top=20,
        bottom=0.66 * compute_margin(features, 20) + 8,
    )


@Figure
def feature_pair(data: Dataset, x: str, y: str) -> FigureSpec:
    """Plot two features against each other, by class.

    Over 600 rows are drawn as dots in an image, and each class's most isolated rows as markers.

    Parameters
    ----------
    data : Dataset
        The labelled rows.
    x, y : str
        The features of the axes.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> figure = feature_pair(wc.load_wine(), "Hue", "Proline")
    """
    points = np.array([data.X[x], data.X[y]]).T
    rows = np.flatnonzero(~np.isnan(points).any(axis=1))
    if len(rows) <= MAX_MARKERS:
        return build_scatter(data, x, y)
    points, limits = points[rows], [*map(compute_range, points.T)]
    class_indices = pd.Index(data.classes).get_indexer(data.labels[rows])
    count = max(MAX_ISOLATED_MARKERS // len(data.classes), 1)
    figure = build_scatter(
        data, x, y, rows[select_isolated_points(points, class_indices, limits, count)]
    )
    add_background(
        figure, compute_density_colors(points, class_indices, data.classes, limits), limits
    )
    for trace in figure["data"]:
        trace["marker"]["size"] = 4.5  # or else the isolated rows would seem to be the typical ones
    # A click on the legend would hide a class's markers but not its density.
    figure["layout"]["legend"] |= {"itemclick": False, "itemdoubleclick": False}
    return figure


def build_scatter(data: Dataset, x: str, y: str, rows: Any = slice(None)) -> FigureSpec:
    """Return a scatter plot of these rows, with a legend of all classes."""
    points = np.column_stack([data.X[name].to_numpy()[rows] for name in (x, y)])
    titles = format_labels([append_unit(name, data.units) for name in (x, y)], 40)
    return build_spec(
        _build_class_traces(points, data.labels[rows], data.classes, data.X.index[rows]),
        xaxis=build_axis(titles[append_unit(x, data.units)]),
        yaxis=build_axis(titles[append_unit(y, data.units)]),
        left=62,
        **build_side_legend(data.classes),
    )


@Figure
def clusters(
    rows: ArrayLike, labels: ArrayLike, kmeans: Any, iterations: Sequence[Any] = ()
) -> FigureSpec:
    """Plot training rows and centroids on the first two principal components.

    Parameters
    ----------
    rows : array-like of shape (n_samples, n_features)
        The rows that `kmeans` was fitted on.
    labels : array-like of shape (n_samples,)
        Their classes.
    kmeans : KMeansClassifier
        The fitted classifier.
    iterations : sequence of Iteration, default=()
        The start of `kmeans.trace(rows)`, to plot its last clusters and the centroids' paths.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> iris = wc.load_iris()
    >>> figure = clusters(iris.X, iris.y, wc.KMeansClassifier().fit(iris.X, iris.y))
    """
    embedded, table = kmeans.embed(rows), pd.DataFrame(rows)
    names = table.columns if isinstance(rows, pd.DataFrame) else ["feature 1", "feature 2"]
    mean, plane, titles = _find_projection(embedded, names)
    assignments = iterations[-1].labels if iterations else kmeans.labels_
    history = [step.centers for step in iterations] or [kmeans.cluster_centers_]
    points, centers = (embedded - mean) @ plane.T, (np.array(history) - mean) @ plane.T
    classes, joined = kmeans.classes_.tolist(), _subsample_rows(len(points), MAX_SPOKES)
    # One path per cluster returns to the centroid after each row: plotly is slow with many paths.
    spokes = np.stack([points[joined], centers[-1][assignments[joined]]], axis=1)
    stars = [spokes[assignments[joined] == k].reshape(-1, 2) for k in range(centers.shape[1])]
    sizes = np.bincount(assignments, minlength=centers.shape[1])
    notes, fills = [f"centroid of {size:,} rows" for size in sizes], ["#fff"] * len(sizes)
    if not iterations:  # the clusters get their classes only at the end
        notes = [
            f"{note}, assigned class {escape_text(label)}"
            for note, label in zip(notes, kmeans.cluster_classes_, strict=True)
        ]
        fills = [assign_class_colors(classes)[label] for label in kmeans.cluster_classes_]
    marker = {
        "size": 17,
        "symbol": "cross",
        "color": fills,
        "line": {"color": TEXT_COLOR, "width": 2},
    }
    traces = [
        build_paths(stars, "#d5cfd7", 1),
        *_build_class_traces(points, np.asarray(labels), classes, table.index),
        build_paths(centers.swapaxes(0, 1), TEXT_COLOR, 1.5),
        build_line(
            centers[-1, :, 0],
            centers[-1, :, 1],
            "centroid",
            mode="markers",
            marker=marker,
            text=notes,
            hoverinfo="text",
        ),
    ]
    traces[-1]["showlegend"], legend = False, build_side_legend(classes)
    x_range, y_range = map(compute_range, np.vstack([points, *centers]).T)
    xaxis, yaxis = build_axis(titles[0], range=x_range), build_axis(titles[1], range=y_range)
    yaxis["scaleanchor"] = "x"  # so that the nearest centroid also looks the nearest
    return build_spec(traces, xaxis=xaxis, yaxis=yaxis, **legend)


@Figure
def plot_silhouettes(silhouettes: pd.DataFrame, kmeans: Any) -> FigureSpec:
    """Plot the rows' silhouettes, sorted within each cluster, and their mean.

    Parameters
    ----------
    silhouettes : DataFrame
        Each row's `cluster` index and its `silhouette`.
    kmeans : KMeansClassifier
        The fitted classifier. A cluster has the color of its assigned class.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> kmeans = wc.KMeansClassifier().fit([[0], [1], [9]], ["a", "a", "b"])
    >>> table = pd.DataFrame({"cluster": kmeans.labels_, "silhouette": [0.89, 0.88, 0]})
    >>> figure = plot_silhouettes(table, kmeans)
    """
    colors, names = assign_class_colors(kmeans.classes_), format_labels(kmeans.classes_, 16)
    outlines: dict[Any, tuple[list[Any], list[Any]]] = {label: ([], []) for label in colors}
    start, gap = 0.0, len(silhouettes) / 60
    for cluster, values in silhouettes.groupby("cluster")["silhouette"]:
        x, y = outlines[kmeans.cluster_classes_[cluster]]
        x += [0, *np.sort(values)[::-1].repeat(2), 0, None]
        y += [*(start + np.arange(len(values) + 1)).repeat(2), None]
        start += len(values) + gap
    style = {"mode": "none", "fill": "toself", "hoverinfo": "skip"}
    mean, dashes = (
        silhouettes["silhouette"].mean(),
        {"color": TEXT_COLOR, "dash": "dash", "width": 1},
    )
    return build_spec(
        [
            *(
                build_line(x, y, f"mostly {names[label]}", fillcolor=colors[label], **style)
                for label, (x, y) in outlines.items()
                if x
            ),
            build_line([mean] * 2, [-gap, start], f"mean, {mean:.2f}", mode="lines", line=dashes),
        ],
        xaxis=build_axis("silhouette"),
        yaxis=build_axis(
            "rows, by cluster", range=[start, -gap], showticklabels=False, showgrid=False
        ),
        left=30,
        **build_side_legend(["mean, 0.00", *(f"mostly {name}" for name in names.values())], 23),
    )


def _find_projection(
    rows: NDArray[Any], features: Iterable[Any]
) -> tuple[NDArray[Any], NDArray[Any], list[str]]:
    """Return the origin, axes and titles of two principal components, or of two features."""
    if rows.shape[1] == 2:
        return (
            np.zeros(2),
            np.eye(2),
            [f"{name}, as clustered" for name in format_labels(features, 30).values()],
        )
    mean = rows.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(rows[_subsample_rows(len(rows))] - mean, False)
    axes *= np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]  # as PCA does
    ratios = np.r_[singular_values**2 / (np.sum(singular_values**2) or 1), 0]
    titles = [f"PC{index + 1} ({ratios[index]:.0%} of the variance)" for index in (0, 1)]
    return mean, np.vstack([axes, np.zeros(len(mean))])[:2], titles


def _scale_colors(matrices: NDArray[Any]) -> tuple[NDArray[Any], FigureSpec]:
    """Return the values on the color scale, and the color bar's ticks."""
    variances = matrices.diagonal(axis1=1, axis2=2)
    variances = variances[variances > 0]
    if not variances.size or variances.max() <= MAX_LINEAR_RATIO * variances.min():
        return matrices, {}
    low, high = np.floor(np.log10([variances.min(), variances.max()]))
    powers = 10 ** np.arange(high, low, -np.ceil((high - low) / 3))
    ticks = np.r_[powers, 0, -powers]
    labels = [
        f"{tick:.0e}" if tick and abs(np.log10(abs(tick))) > 3 else f"{tick:g}" for tick in ticks
    ]
    return np.arcsinh(matrices / 10**low), {
        "tickvals": np.arcsinh(ticks / 10**low),
        "ticktext": labels,
    }


def _subsample_rows(row_count: int, max_count: int = MAX_POINTS) -> NDArray[np.intp]:
    return np.linspace(0, row_count - 1, min(row_count, max_count)).astype(np.intp)


def _build_class_traces(
    points: NDArray[Any], labels: NDArray[Any], classes: list[Any], notes: Any
) -> Any:
    """Return a scatter trace per class, with evenly spaced rows if the table is large."""
    class_indices = pd.Index(classes).get_indexer(labels)
    complete = ~np.isnan(points).any(axis=1)
    traces, names = [], format_labels(classes, 16)
    max_count = MAX_MARKERS // len(classes) if complete.sum() > MAX_MARKERS else len(points)
    for class_index, (label, marker) in enumerate(assign_class_markers(classes).items()):
        rows = np.flatnonzero((class_indices == class_index) & complete)
        rows = rows[_subsample_rows(len(rows), max_count)]
        traces.append(
            {"type": "scatter", "mode": "markers", "name": names[label]}
            | {"x": points[rows, 0], "y": points[rows, 1], "hoverinfo": "text+x+y"}
            | {"text": [escape_text(note) for note in notes[rows]]}
            | {"marker": marker | {"size": 6, "opacity": 0.75}}
        )
    return traces
