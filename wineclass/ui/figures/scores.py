"""Figures of scores, for the results of any classifier."""

import numpy as np
import pandas as pd

from wineclass.core.text import format_percent
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
    LEGEND_ABOVE,
    MUTED_TEXT_COLOR,
    NEUTRAL_COLOR,
    TEXT_COLOR,
    Figure,
    FigureSpec,
    assign_class_colors,
    build_axis,
    build_band,
    build_bars,
    build_category_axis,
    build_line,
    build_spec,
    compute_accuracy_range,
    compute_margin,
    format_class_labels,
    format_dot,
    format_labels,
)

# From -1 to 1: all of a class's rows in a wrong cell, to all on the diagonal. 2 is a margin.
_CELL_COLORS = [
    [0, "#e06c3c"],
    [1 / 3, "#fff"],
    [2 / 3, "#4f9fc4"],
    [0.9, "#f1eff1"],
    [1, "#f1eff1"],
]
MAX_PRINTED_CLASSES = 12


@Figure
def confusion_matrix(counts: pd.DataFrame) -> FigureSpec:
    """Plot a confusion matrix, with recall, precision and accuracy on its margins.

    Parameters
    ----------
    counts : DataFrame of shape (n_classes, n_classes)
        True classes in rows, as `wineclass.confusion` returns them.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> figure = confusion_matrix(wc.confusion(["a", "a", "b"], ["a", "b", "b"]))
    """
    cells, class_count = counts.to_numpy(), len(counts)
    correct = cells.diagonal()
    shades = np.full((class_count + 1, class_count + 1), 2.0)
    fractions = np.sqrt(cells / cells.sum(axis=1, keepdims=True).clip(min=1))
    shades[:class_count, :class_count] = np.where(
        np.eye(class_count, dtype=bool), fractions, -fractions
    )
    labels = np.empty((class_count + 1, class_count + 1), dtype=object)
    labels[:class_count, :class_count] = cells.astype(str)
    labels[:class_count, class_count] = list(
        map(_format_ratio, correct, cells.sum(axis=1), strict=False)
    )
    labels[class_count, :class_count] = list(
        map(_format_ratio, correct, cells.sum(axis=0), strict=False)
    )
    accuracy = format_percent(correct.sum() / max(cells.sum(), 1))
    labels[class_count, class_count] = f"<b>{accuracy.replace('.0%', '%')}</b>"
    has_many_classes = class_count > MAX_PRINTED_CLASSES
    # Among many classes the zeros would hide the counts that matter.
    rows, columns = np.nonzero(labels != ("0" if has_many_classes else ""))
    shading = {"type": "heatmap", "z": shades.round(3), "zmin": -1, "zmax": 2, "hoverinfo": "none"}
    shading |= {"colorscale": _CELL_COLORS, "showscale": False, "meta": {"counts": cells.tolist()}}
    numbers = {"type": "scatter", "mode": "text", "x": columns, "y": rows, "hoverinfo": "skip"}
    numbers |= {"text": labels[rows, columns].tolist()}
    numbers["textfont"] = {
        "size": 13 if class_count < 5 else 7 if has_many_classes else 9,
        "color": TEXT_COLOR,
    }

    names = format_class_labels(counts.index, 14)
    colors = assign_class_colors(counts.index).values()
    name_width = compute_margin(names, 14)
    is_rotated = name_width * (class_count + 1) > 260
    size = {"size": 8 if has_many_classes else 11}
    return build_spec(
        [shading, numbers],
        xaxis=build_category_axis(
            [*names.values(), "recall"], "predicted class", tickangle=-40 if is_rotated else 0
        )
        | {"tickfont": size},
        yaxis=build_category_axis(
            [*names.values(), "precision"], "true class", downward=True, tickfont=size
        ),
        left=max(name_width + 12, compute_margin(["precision"], 9)) + 18,
        bottom=40 + (0.55 * name_width if is_rotated else 0),
        top=4,
        # A page scales the fonts to the cells, and shortens the column names if they are crowded.
        meta={
            "cells": class_count + 1,
            "nameWidth": name_width + 8,  # with its dot
            "shortNames": [*map(format_dot, colors), "rec."],
        },
    )


def _format_ratio(numerator: int, denominator: int) -> str:
    return format_percent(numerator / denominator, 0) if denominator else "–"


@Figure
def accuracy_bars(accuracies: pd.Series, chosen: str | None = None) -> FigureSpec:
    """Plot a bar per accuracy.

    Parameters
    ----------
    accuracies : Series
        Fractions, indexed by name. NaN is marked as not possible.
    chosen : str, default=None
        A name to highlight.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = accuracy_bars(pd.Series({"cosine": 0.95, "chi2": 0.9}), "chi2")
    """
    values = accuracies.fillna(0).to_numpy()
    labels = [
        "not possible" if np.isnan(accuracy) else format_percent(accuracy)
        for accuracy in accuracies
    ]
    return build_spec(
        [
            build_bars(values, NEUTRAL_COLOR, labels, hoverinfo="none"),
            # A trace of its own, because a page redraws the whole chart if a bar's color changes.
            build_bars(values * (accuracies.index == chosen), ACCENT_COLOR, None),
        ],
        barmode="overlay",
        xaxis=build_axis("accuracy on the test rows", range=[0, 1], tickformat=".0%"),
        yaxis=build_category_axis(format_labels(accuracies.index, 30).values(), downward=True),
        left=compute_margin(accuracies.index, 30),
        right=50,
    )


@Figure
def accuracy_by_k(accuracies: pd.DataFrame, chosen: int | None = None) -> FigureSpec:
    """Plot the median and range of the accuracy against the number of clusters.

    Parameters
    ----------
    accuracies : DataFrame of shape (n_cluster_counts, n_seeds)
        Fractions, indexed by the number of clusters.
    chosen : int, default=None
        A number of clusters to mark.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = accuracy_by_k(pd.DataFrame([[0.6, 0.7], [0.9, 0.95]], index=[2, 3]))
    """
    ks, values = accuracies.index.tolist(), accuracies.to_numpy()
    spread = build_band(ks, values.min(axis=1).tolist(), values.max(axis=1).tolist(), "range")
    marker = {"type": "line", "x0": chosen, "x1": chosen, "yref": "paper", "y0": 0, "y1": 1}
    return build_spec(
        [spread, build_line(ks, np.median(values, axis=1), "median")],
        xaxis=build_axis("number of clusters, k", tickvals=ks, range=[ks[0] - 0.5, ks[-1] + 0.5]),
        yaxis=build_axis("accuracy", tickformat=".0%", range=compute_accuracy_range(values)),
        shapes=[marker | {"line": {"color": MUTED_TEXT_COLOR, "dash": "dot", "width": 1}}]
        if chosen
        else [],
        left=58,
    )


@Figure
def plot_curves(table: pd.DataFrame, title: str, number_format: str = "") -> FigureSpec:
    """Plot up to two columns against an integer index, such as k.

    Parameters
    ----------
    table : DataFrame
        The name of its index is the title of the x axis.
    title : str
        The title of the y axis.
    number_format : str, default=""
        The d3 format of the y axis, such as ".0%".

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = plot_curves(pd.DataFrame({"test": [0.9, 0.95]}).rename_axis("k"), "accuracy")
    """
    x, has_legend = table.index.tolist(), table.shape[1] > 1
    columns = zip(table.items(), [ACCENT_COLOR, NEUTRAL_COLOR], strict=False)
    return build_spec(
        [build_line(x, values.to_numpy(), name, color) for (name, values), color in columns],
        xaxis=build_axis(table.index.name, **({"dtick": 1} if x[-1] < 13 else {})),
        yaxis=build_axis(title, tickformat=number_format),
        showlegend=has_legend,
        legend=LEGEND_ABOVE,
        left=64,
        top=26 if has_legend else 8,
    )


@Figure
def score_intervals(table: pd.DataFrame, score: str = "accuracy") -> FigureSpec:
    """Plot each method's score and interval, highlighting those tied with the best.

    Parameters
    ----------
    table : DataFrame
        A `Comparison.table`.
    score : {"accuracy", "balanced_accuracy", "log_loss"}, default="accuracy"
        The score to plot.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> figure = score_intervals(wc.compare(wc.load_iris(), [wc.Method("neighbors")]).table)
    """
    table = table.dropna(subset=score).reset_index(drop=True)
    number = ".2f" if score == "log_loss" else ".1%"
    traces = []
    for tied, name, color in (
        (True, "not significantly less accurate than the best", ACCENT_COLOR),
        (False, "less accurate", NEUTRAL_COLOR),
    ):
        rows = table[table["tied_with_best"].fillna(True) == tied]
        error_bars = {
            "array": (rows[f"{score}_high"] - rows[score]).to_numpy(),
            "arrayminus": (rows[score] - rows[f"{score}_low"]).to_numpy(),
        }
        traces.append(
            build_line(rows[score].to_numpy(), rows.index.to_numpy(), name, color, mode="markers")
            | {"marker": {"size": 10, "color": color}, "error_x": {"width": 0, **error_bars}}
            | {"hovertemplate": f"%{{x:{number}}}<extra></extra>"}
        )
    title = f"{score.replace('_', ' ').replace('log l', 'log-l')}, with its 95% interval"
    return build_spec(
        traces,
        xaxis=build_axis(title, tickformat=number.replace(".1%", ".0%")),
        yaxis=build_category_axis(format_labels(table["method"], 44).values(), downward=True),
        showlegend=True,
        legend={"orientation": "h", "x": -0.3, "y": 1.01, "yanchor": "bottom"},
        left=compute_margin(table["method"], 44),
        top=28,
    )
