"""Figures of a target catalogue: class fractions, selection, and its match to the training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2

from wineclass.data.concatenation import get_covariances
from wineclass.data.dataset import Dataset
from wineclass.inference.degradation import get_errors
from wineclass.inference.representativeness import Representativeness
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
    LEGEND_ABOVE,
    MUTED_TEXT_COLOR,
    NEUTRAL_COLOR,
    TEXT_COLOR,
    Figure,
    FigureSpec,
    append_unit,
    assign_class_colors,
    build_axis,
    build_band,
    build_bars,
    build_category_axis,
    build_line,
    build_spec,
    compute_margin,
    escape_text,
    format_class_labels,
)

TABLE_STYLES = [  # the name, color and fill of each table in `plot_distributions`
    ("training table, at the samples' class mix", NEUTRAL_COLOR, "tozeroy"),
    ("samples", ACCENT_COLOR, "none"),
]
BIN_COUNT = 30


@Figure
def plot_class_fractions(fractions: pd.DataFrame, predicted: pd.Series | None = None) -> FigureSpec:
    """Plot `ClassMix.fractions` with their intervals, and mark `ClassMix.predicted_fractions`."""
    estimate, low, high = (fractions[name].to_numpy() for name in ("fraction", "low", "high"))
    classes = fractions.index if predicted is None else predicted.index  # without "unknown"
    colors, labels = assign_class_colors(classes), format_class_labels(classes, 16)
    bars = build_bars(
        estimate,
        [colors.get(name, NEUTRAL_COLOR) for name in fractions.index],
        None,
        error_x={
            "array": high - estimate,
            "arrayminus": estimate - low,
            "color": TEXT_COLOR,
            "width": 3,
        },
        customdata=np.column_stack([low, high]),
        hoverinfo="all",
        hovertemplate="%{x:.1%} (%{customdata[0]:.1%} to %{customdata[1]:.1%})<extra></extra>",
        showlegend=False,
    )
    traces = [bars]
    if predicted is not None:
        marker = {
            "symbol": "diamond",
            "size": 8,
            "color": "#fff",
            "line": {"color": TEXT_COLOR, "width": 1},
        }
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "x": predicted.reindex(fractions.index).to_numpy(),
            }
            | {"y": bars["y"], "marker": marker, "name": "by counting predictions"}
            | {"hovertemplate": "%{x:.1%}<extra></extra>", "cliponaxis": False}
        )
    title = "estimated fraction of the samples, with 95% interval"
    return build_spec(
        traces,
        xaxis=build_axis(title, tickformat=".0%", rangemode="tozero"),
        yaxis=build_category_axis(
            [labels.get(name, name) for name in fractions.index], downward=True
        ),
        showlegend=predicted is not None,
        legend=LEGEND_ABOVE,
        left=compute_margin(fractions.index, 16) + 22,
        top=24,
    )


@Figure
def plot_purity_curve(
    curve: pd.DataFrame, threshold: float | None = None, purity: float | None = None
) -> FigureSpec:
    """Plot the result of `compute_purity_curve`, and mark a threshold and a target purity.

    Each point's `customdata` is its threshold, so that a click on the curve can set it.
    """
    x, y = curve["completeness"].to_numpy(), curve["purity"].to_numpy()
    thresholds = curve["threshold"].to_numpy()
    hover = "threshold %{customdata:.3g}<br>purity %{y:.1%}<br>completeness %{x:.1%}<extra></extra>"
    low, high = curve["purity_low"].tolist(), curve["purity_high"].tolist()
    traces = [
        build_band(x.tolist(), low, high, "95% interval"),
        build_line(x, y, "purity", mode="lines", customdata=thresholds, hovertemplate=hover),
    ]
    if purity is not None:
        line = {"color": MUTED_TEXT_COLOR, "width": 1, "dash": "dash"}
        traces.append(
            build_line([0, 1], [purity] * 2, "target", mode="lines", line=line, hoverinfo="skip")
        )
    if threshold is not None:
        point = [[np.interp(threshold, thresholds, values)] for values in (x, y)]
        style: FigureSpec = {
            "mode": "markers",
            "marker": {"size": 11, "color": TEXT_COLOR},
            "hovertemplate": hover,
        }
        traces.append(build_line(point[0], point[1], "selection", customdata=[threshold], **style))
    return build_spec(
        traces,
        xaxis=build_axis("completeness (recall)", range=[0, 1.02], tickformat=".0%"),
        yaxis=build_axis("purity (precision)", range=[0, 1.02], tickformat=".0%"),
        showlegend=True,
        legend=LEGEND_ABOVE,
        left=60,
        top=24,
    )


@Figure
def plot_distributions(report: Representativeness, feature: str) -> FigureSpec:
    """Plot histograms of one feature's values and errors, for the training table and samples."""
    tables = [report.training, report.samples]
    index = report.training.features.index(feature)
    weights = [report.training_weights, np.ones(len(report.samples))]
    yaxis = build_axis("fraction of rows", tickformat=".0%", rangemode="tozero")
    layout: FigureSpec = {"yaxis": yaxis, "showlegend": True, "legend": LEGEND_ABOVE, "top": 24}
    values = [table.X[feature].to_numpy() for table in tables]
    if feature in report.training.categorical_features:
        xaxis = build_axis(escape_text(feature), type="category")
        return build_spec(_build_level_bars(values, weights), xaxis=xaxis, **layout)
    with np.errstate(divide="ignore"):
        log_errors = [np.log10(get_errors(table)[:, index]) for table in tables]
    title = escape_text(append_unit(feature, report.training.units))
    traces = _build_histograms(values, weights)
    axes: FigureSpec = {"xaxis": build_axis(title)}
    if error_traces := _build_histograms(log_errors, weights):
        for trace in error_traces:
            traces.append(trace | {"x": 10 ** trace["x"], "xaxis": "x2", "showlegend": False})
        axes["xaxis"]["domain"] = [0, 0.56]
        axes["xaxis2"] = build_axis(f"error of {title}", type="log", domain=[0.62, 1], anchor="y")
        if np.ptp(error_traces[0]["x"]) > 1.5:
            axes["xaxis2"]["dtick"] = 1
    return build_spec(traces, **axes, **layout)


def build_error_ellipse(sample: Dataset, x: str, y: str, probability: float = 0.68) -> FigureSpec:
    """Return a trace of the first row's error ellipse, which holds `probability` of its error.

    The trace is empty if either value is missing or a limit.
    """
    indices = [sample.features.index(name) for name in (x, y)]
    sample = sample.take([0])
    variances, axes = np.linalg.eigh(get_covariances(sample)[0][np.ix_(indices, indices)])
    radii = np.sqrt(chi2.ppf(probability, 2) * variances.clip(0))
    angles = np.linspace(0, 2 * np.pi, 0 if np.isnan(get_errors(sample)[0, indices]).any() else 65)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    points = sample.X[[x, y]].to_numpy()[0] + (circle * radii) @ axes.T
    name = f"{probability:.0%} error ellipse"
    return build_line(points[:, 0], points[:, 1], name, TEXT_COLOR, mode="lines", hoverinfo="skip")


def _build_level_bars(
    columns: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> list[FigureSpec]:
    """Return the weighted fraction of each table's rows that have each level."""
    traces = []
    for column, row_weights, (name, color, _) in zip(columns, weights, TABLE_STYLES, strict=True):
        fractions = pd.Series(row_weights / row_weights.sum()).groupby(column).sum()
        bars = {"x": list(map(escape_text, fractions.index)), "y": fractions.to_numpy()}
        style = {"marker": {"color": color}, "hovertemplate": "%{y:.1%}<extra></extra>"}
        traces.append({"type": "bar", "name": name, **bars, **style})
    return traces


def _build_histograms(
    columns: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> list[FigureSpec]:
    """Return step lines on shared bins. The outer 0.2% of each table joins the end bins."""
    finite = [column[np.isfinite(column)] for column in columns]
    ranges = [np.quantile(column, [0.002, 0.998]) for column in finite if len(column)]
    if not ranges:
        return []
    edges = np.histogram_bin_edges(ranges, BIN_COUNT)
    traces = []
    for column, row_weights, (name, color, fill) in zip(
        columns, weights, TABLE_STYLES, strict=True
    ):
        rows = np.isfinite(column)
        totals = np.histogram(
            column[rows].clip(edges[0], edges[-1]), edges, weights=row_weights[rows]
        )[0]
        heights = np.r_[0, np.repeat(totals / row_weights.sum(), 2), 0]
        style = {"mode": "lines", "fill": fill, "hovertemplate": "%{y:.1%}<extra></extra>"}
        traces.append(build_line(np.repeat(edges, 2), heights, name, color, **style))
    return traces
