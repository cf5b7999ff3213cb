"""Figures of the wine study."""

import pandas as pd

from wineclass.core.text import format_count
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
    NEUTRAL_COLOR,
    TEXT_COLOR,
    Figure,
    FigureSpec,
    assign_class_colors,
    assign_class_markers,
    build_axis,
    build_category_axis,
    build_line,
    build_side_legend,
    build_spec,
    compute_margin,
    format_labels,
)


@Figure
def published_and_ours(table: pd.DataFrame) -> FigureSpec:
    """Plot published accuracies beside ours.

    Parameters
    ----------
    table : DataFrame
        `published`, `ours` and optionally `low` and `high`, in percent, indexed by name.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = published_and_ours(pd.DataFrame({"published": [85], "ours": [85]}, ["cityblock"]))
    """
    rows = list(range(len(table)))
    ours = build_line(table["ours"].to_numpy(), rows, "ours", mode="markers", hoverinfo="x+name")
    ours["marker"] = {"size": 8, "color": ACCENT_COLOR}
    if "low" in table:
        ours["error_x"] = {"width": 0, "color": NEUTRAL_COLOR}
        ours["error_x"]["array"] = (table["high"] - table["ours"]).to_numpy()
        ours["error_x"]["arrayminus"] = (table["ours"] - table["low"]).to_numpy()
    published = build_line(table["published"].to_numpy(), rows, "published", mode="markers")
    published["marker"] = {"size": 13, "symbol": "circle-open", "color": TEXT_COLOR}
    published["hoverinfo"] = "x+name"
    return build_spec(
        [ours, published],
        xaxis=build_axis("test accuracy, %"),
        yaxis=build_category_axis(format_labels(table.index, 40).values(), downward=True),
        showlegend=True,
        legend={"orientation": "h", "x": -0.3, "y": 1.01, "yanchor": "bottom"},
        left=compute_margin(table.index, 40),
        top=28,
    )


@Figure
def mse_by_neurons(runs: pd.DataFrame, chosen: str | None = None) -> FigureSpec:
    """Plot each trainer's median test MSE against the number of neurons.

    Parameters
    ----------
    runs : DataFrame
        The results of `run_sweep`: `trainer`, `neurons` and `mse`.
    chosen : str, default=None
        A trainer to highlight.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> runs = pd.DataFrame({"trainer": "lm", "neurons": [5, 10], "mse": [0.08, 0.05]})
    >>> figure = mse_by_neurons(runs, "lm")
    """
    medians = runs.groupby(["trainer", "neurons"])["mse"].median()
    colors = assign_class_colors(medians.index.unique("trainer"))
    traces = [
        build_line(
            medians[name].index.to_numpy(), medians[name].to_numpy(), name, color, mode="lines"
        )
        | ({"opacity": 0.2} if chosen not in (None, name) else {"mode": "lines+markers"})
        for name, color in colors.items()
    ]
    return build_spec(
        traces,
        xaxis=build_axis("neurons in a hidden layer", type="log", minorloglabels="complete"),
        yaxis=build_axis("test MSE", type="log", minorloglabels="complete"),
        left=58,
        **build_side_legend(colors),
    )


@Figure
def best_runs(runs: pd.DataFrame) -> FigureSpec:
    """Plot the lowest test MSE for each type of network and number of layers.

    Parameters
    ----------
    runs : DataFrame
        The results of `run_sweep`: `network`, `layers`, `trainer`, `neurons` and `mse`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> run = {"network": "fit", "layers": 1, "trainer": "lm", "neurons": 10, "mse": 0.05}
    >>> figure = best_runs(pd.DataFrame([run]))
    """
    best = runs.loc[runs.groupby(["network", "layers"])["mse"].idxmin()]
    networks = pd.Index(best["network"].unique())
    colors = {1: "#d9a9b9", 2: "#b0607c", 3: ACCENT_COLOR}
    traces = [
        {"type": "bar", "name": format_count(layers, "layer"), "hoverinfo": "y+name"}
        | {"x": networks.get_indexer(rows["network"]), "y": rows["mse"].to_numpy()}
        | {"text": (rows["trainer"] + " " + rows["neurons"].astype(str)).tolist()}
        | {"marker": {"color": colors.get(layers, NEUTRAL_COLOR)}}
        for layers, rows in best.groupby("layers")
    ]
    return build_spec(
        traces,
        xaxis=build_category_axis(networks.tolist(), "type; on each bar, its trainer and neurons"),
        yaxis=build_axis("lowest test MSE"),
        left=62,
        **build_side_legend(["3 layers"]),
    )


@Figure
def splits(accuracies: pd.DataFrame) -> FigureSpec:
    """Plot each trainer's accuracy on each split.

    Parameters
    ----------
    accuracies : DataFrame of shape (n_trainers, n_splits)
        In percent.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = splits(pd.DataFrame({"standard": [85], "random": [95]}, ["lm"]))
    """
    positions = list(range(len(accuracies)))
    traces = [
        build_line(
            positions,
            accuracies[name].to_numpy(),
            name,
            mode="markers",
            marker={"size": 9} | marker,
        )
        for name, marker in assign_class_markers(accuracies.columns).items()
    ]
    return build_spec(
        traces,
        xaxis=build_category_axis(accuracies.index.tolist(), "trainer"),
        yaxis=build_axis("accuracy, %"),
        **build_side_legend(accuracies.columns),
    )
