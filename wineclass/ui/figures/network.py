"""Figures of a network: its learning curves, one sample's forward pass, and its neurons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from plotly.colors import hex_to_rgb

from wineclass.ui.figures.raster import add_background
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
    DIVERGING,
    LEGEND_ABOVE,
    MUTED_TEXT_COLOR,
    NEUTRAL_COLOR,
    Figure,
    FigureSpec,
    build_axis,
    build_line,
    build_paths,
    build_spec,
    compute_margin,
    format_class_labels,
    format_labels,
)

MAX_UNITS = 13
MAX_LINES = 90  # between two layers; more lines cannot be distinguished
MAX_MAPS = 24  # of all hidden layers together; with more, each is too small to read
SIGN_COLORS = {1: "140,29,64", -1: "33,102,172"}


@Figure
def learning_curves(
    curves: Mapping[str, Sequence[float]],
    best_epoch: int | None = None,
    loss: str = "loss",
    current_epoch: int | None = None,
) -> FigureSpec:
    """Plot the loss at each epoch, on a log scale.

    Parameters
    ----------
    curves : mapping of str to sequence of float
        The "train" and any "validation" losses, as in `NetworkClassifier.curves_`.
    best_epoch : int, default=None
        An epoch to mark.
    loss : str, default="loss"
        The title of the y axis.
    current_epoch : int, default=None
        An epoch to mark with a vertical line.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = learning_curves({"train": [1.0, 0.4, 0.2]}, best_epoch=2)
    """
    colors = {"train": MUTED_TEXT_COLOR, "validation": ACCENT_COLOR}
    traces = [
        build_line(
            list(range(len(losses))),
            list(losses),
            name,
            colors.get(name, NEUTRAL_COLOR),
            mode="lines",
        )
        for name, losses in curves.items()
    ]
    if best_epoch is not None:
        losses = curves.get("validation", curves["train"])
        marker = {"size": 11, "symbol": "circle-open", "color": ACCENT_COLOR, "line": {"width": 2}}
        label = {"text": "best", "textposition": "top center", "cliponaxis": False}
        traces.append(
            build_line([best_epoch], [losses[best_epoch]], "best epoch", marker=marker)
            | {"mode": "markers+text", "showlegend": False, **label}
        )
    # Over one or two decades plotly labels every digit, and those labels overlap.
    values = np.concatenate([*curves.values()])
    if current_epoch is not None:
        style = {"mode": "lines", "showlegend": False, "hoverinfo": "skip"}
        limits = [values.min(), values.max()]
        traces.append(build_line([current_epoch] * 2, limits, "epoch", NEUTRAL_COLOR, **style))
    ticks = {"dtick": "D2"} if 4 * values.min() < values.max() < 200 * values.min() else {}
    return build_spec(
        traces,
        xaxis=build_axis("epoch"),
        yaxis=build_axis(loss, type="log", minorloglabels="complete", **ticks),
        showlegend=True,
        legend=LEGEND_ABOVE,
        left=64,
        top=26,
    )


@Figure
def network_diagram(
    network: Any, x: ArrayLike, features: Sequence[str] | None = None
) -> FigureSpec:
    """Draw one sample's z and a at each layer. A wide layer shows its first units.

    Parameters
    ----------
    network : NetworkClassifier
        A fitted network.
    x : array-like of shape (n_features,)
        The sample.
    features : sequence of str, default=None
        The names of the inputs.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> iris = wc.load_iris()
    >>> network = wc.NetworkClassifier((2,), max_epochs=5).fit(iris.X, iris.y)
    >>> figure = network_diagram(network, iris.X.iloc[0], iris.features)
    """
    layers = network.trace(x)
    heights = [_compute_heights(len(layer.a)) for layer in layers]
    sizes, last = [len(layer.a) for layer in layers], len(layers) - 1
    names = (
        list(features) if features is not None else [f"x{index + 1}" for index in range(sizes[0])]
    )
    inputs = format_labels(names[:MAX_UNITS], 20).values()
    outputs = list(format_class_labels(network.classes_, 14).values())
    outputs = outputs if sizes[-1] == len(outputs) else ["class number"]

    traces = _build_connections(network, sizes, heights)
    for index, (layer, y) in enumerate(zip(layers, heights, strict=True)):
        pairs = list(zip(layer.z[: len(y)], layer.a, strict=False))
        labels = [f"{z:.2f} → <b>{a:.2f}</b>" for z, a in pairs]
        if index == 0:
            labels = [f"{name} <b>{a:.2f}</b>" for name, a in zip(inputs, layer.a, strict=False)]
        if index == last:
            labels = [f"{label} {name}" for label, name in zip(labels, outputs, strict=False)]
        marker = {"size": 13, "color": layer.a[: len(y)], "colorscale": DIVERGING}
        marker |= {"cmin": -1.2, "cmax": 1.2, "line": {"color": MUTED_TEXT_COLOR, "width": 1}}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers+text",
                "x": [index] * len(y),
                "y": y,
                "text": labels,
            }
            | {"textposition": "middle right" if index else "middle left", "marker": marker}
            | {"textfont": {"size": 10}, "hoverinfo": "skip", "cliponaxis": False}
        )
    titles = [
        "input: scaled a",
        *(f"hidden {index}: z → a" for index in range(1, last)),
        "output: z → a",
    ]
    counts = [f"<br>({MAX_UNITS} of {size})" if size > MAX_UNITS else "" for size in sizes]
    # Unlike tick labels, a trace can change without a redraw of the whole chart.
    captions = build_line(list(range(last + 1)), [-0.08] * (last + 1), "layers", mode="text")
    captions |= {"text": [title + count for title, count in zip(titles, counts, strict=True)]}
    captions |= {"textposition": "bottom center", "cliponaxis": False, "hoverinfo": "skip"}
    arcs = _build_skip_arcs(network.sources_)
    return build_spec(
        [*traces, captions, *arcs],
        xaxis=build_axis(range=[-0.02, last + 0.02], visible=False),
        yaxis=build_axis(range=[-0.08, 1.26 if arcs else 1.04], visible=False),
        left=compute_margin(names[:MAX_UNITS], 20) + 30,
        right=max(compute_margin(network.classes_, 14), 70) + 100,
        bottom=34,
    )


@Figure
def plot_neuron_maps(activations: Sequence[NDArray[np.float64]]) -> FigureSpec:
    """Plot a small map of each hidden neuron's activation. A wide layer shows its first neurons.

    Parameters
    ----------
    activations : sequence of ndarray of shape (size * size, n_units)
        `NetworkClassifier.compute_activations` on a square grid, ordered by y and then x.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = plot_neuron_maps([np.linspace(-1, 1, 32).reshape(16, 2)])
    """
    layers = [layer[:, : MAX_MAPS // len(activations)] for layer in activations]
    size, unit_counts = round(len(layers[0]) ** 0.5), [layer.shape[1] for layer in layers]
    # The card is about twice as wide as high. Each layer starts a new row.
    column_count = min(max(unit_counts), int(np.ceil(np.sqrt(2.5 * sum(unit_counts)))))
    width, height = size + size // 8, size + size // 3  # of a map with its gap and its label
    row_count = sum(-(-count // column_count) for count in unit_counts)
    shades = np.full((row_count * height, column_count * width), np.nan)
    x, y, names, row = [], [], [], row_count
    for layer_number, layer in enumerate(layers, start=1):
        scaled = layer / np.abs(layer).max(axis=0).clip(min=1)  # only ReLU exceeds 1
        for unit_index, values in enumerate(scaled.T):
            column = unit_index % column_count
            if column == 0:
                row -= 1
            left, bottom = column * width, row * height
            shades[bottom : bottom + size, left : left + size] = values.reshape(size, size)
            x.append(left + size / 2)
            y.append(bottom + (size + height) / 2)
            names.append(f"{layer_number}.{unit_index + 1}" if len(layers) > 1 else unit_index + 1)
    labels = build_line(x, y, "neurons", mode="text", text=list(map(str, names)), hoverinfo="skip")
    figure = build_spec(
        [labels | {"textfont": {"size": 10, "color": MUTED_TEXT_COLOR}, "cliponaxis": False}],
        xaxis=build_axis(visible=False),
        yaxis=build_axis(visible=False),
        left=10,
        right=4,
        top=4,
        bottom=8,
    )
    add_background(figure, _map_colors(shades), [(0, shades.shape[1]), (0, shades.shape[0])])
    return figure


def _map_colors(shades: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the RGB values of the diverging scale from -1 to 1. NaN is white."""
    stops = np.linspace(-1, 1, len(DIVERGING))
    channels = np.transpose([hex_to_rgb(color) for _, color in DIVERGING])
    return np.nan_to_num(np.dstack([np.interp(shades, stops, each) for each in channels]), nan=255)


def _compute_heights(unit_count: int) -> NDArray[np.float64]:
    shown_count = min(unit_count, MAX_UNITS)
    half_height = min(0.5, 0.11 * (shown_count - 1))
    return np.linspace(0.5 + half_height, 0.5 - half_height, shown_count)


def _build_connections(
    network: Any, sizes: list[int], heights: list[NDArray[np.float64]]
) -> list[FigureSpec]:
    """Return the largest weights between adjacent layers, as a trace per sign and magnitude."""
    # Each path returns to its unit after every line, since plotly is slow with many paths.
    paths: dict[tuple[int, bool], dict[tuple[int, float], list[Any]]] = {
        (sign, strong): {} for strong in (False, True) for sign in SIGN_COLORS
    }
    gap = 0.119 * (len(sizes) - 1)  # leaves space for the hidden units' labels
    for index, (theta, sources) in enumerate(zip(network.thetas_, network.sources_, strict=True)):
        start = 1 + sum(sizes[source] for source in list(sources)[: list(sources).index(index)])
        weights = theta[: len(heights[index + 1]), start : start + len(heights[index])]
        strongest = np.argsort(-np.abs(weights), axis=None)[:MAX_LINES]
        for rank, (target, origin) in enumerate(
            zip(*np.unravel_index(strongest, weights.shape), strict=True)
        ):
            paths_by_unit = paths[
                1 if weights[target, origin] > 0 else -1, rank < len(strongest) / 5
            ]
            end = index + 1, heights[index + 1][target]
            paths_by_unit.setdefault(end, []).extend(
                [(index + gap * (index > 0), heights[index][origin]), end]
            )
    return [
        build_paths(
            paths_by_unit.values(), f"rgba({SIGN_COLORS[sign]},{0.55 if strong else 0.16})", 1
        )
        for (sign, strong), paths_by_unit in paths.items()
    ]


def _build_skip_arcs(sources: Sequence[Sequence[int]]) -> list[FigureSpec]:
    """Return a cascade's skip connections, as an arc per pair of layers."""
    fractions = np.linspace(0, 1, 25)
    return [
        {"type": "scatter", "mode": "lines", "name": "cascade", "hoverinfo": "text"}
        | {"text": f"every unit of layer {source} also feeds every unit of layer {target}"}
        | {
            "x": source + (target - source) * fractions,
            "line": {"color": ACCENT_COLOR, "dash": "dash", "width": 1},
        }
        | {"y": 1.05 + 0.2 * (target - source) / len(sources) * np.sin(np.pi * fractions)}
        for target, inputs in enumerate(sources, start=1)
        for source in inputs
        if source < target - 1
    ]
