"""Figures of the claim test: the acceptance plot, residuals and the detection of blends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wineclass.evaluation.authenticity import DETECTION_LEVEL
from wineclass.inference.claims import ClaimVerifier
from wineclass.preprocessing.channels import describe_axis, get_channel_positions
from wineclass.ui.figures.style import (
    NEUTRAL_COLOR,
    PALETTE,
    TEXT_COLOR,
    Figure,
    FigureSpec,
    assign_class_markers,
    build_axis,
    build_line,
    build_side_legend,
    build_spec,
    compute_margin,
    escape_text,
    format_labels,
)
from wineclass.ui.figures.uncertainty import ALERT_COLOR

MAX_POINTS = 1000  # per trace
LABEL_SIZE = 0.2, 0.08  # the width and height of a sample's name, as fractions of the plot
MAX_RESIDUAL_BARS = 12
LARGE_RESIDUAL = 3  # standard deviations
LEGEND_HEIGHT = 42  # two lines, which a narrow card needs
_SCORES = ["distance_score", "adulterant_score"]
_FINDING_STYLES = {  # the legend's text, the color and the symbol
    "consistent": ("accepted", PALETTE[0], "circle"),
    "few values": ("few values", PALETTE[0], "circle-open"),
    "blend": ("blend", ALERT_COLOR, "diamond"),
    "other class": ("other class", ALERT_COLOR, "square"),
    "outlier": ("outlier", ALERT_COLOR, "x"),
    "replicates differ": ("replicates differ", ALERT_COLOR, "cross"),
}


@Figure
def plot_acceptance(
    verifier: ClaimVerifier, label: Any, results: pd.DataFrame | None = None, alpha: float = 0.05
) -> FigureSpec:
    """Plot the two scores of the claims of one class. Exactly those past the limit are rejected.

    The axes are linear near 0 and logarithmic beyond, so that gross deviations fit in.

    Parameters
    ----------
    verifier : ClaimVerifier
        The result of `fit_verifier`.
    label : object
        The claimed class.
    results : DataFrame, default=None
        The result of `verify_claims`. The rows that claim `label` are drawn.
    alpha : float, default=0.05
        The significance level of `results`.

    Examples
    --------
    >>> import wineclass as wc
    >>> verifier = ClaimVerifier(wines := wc.load_wine())
    >>> figure = plot_acceptance(verifier, 1, verifier.verify(wines, 1))
    """
    training = verifier.held_out[verifier.held_out["claimed"] == label]
    layers = [("training", NEUTRAL_COLOR, "circle", training[_SCORES])]
    named = training[_SCORES].head(0)
    if results is not None:
        rows = results[(results["claimed"] == label) & results["p_value"].notna()]
        # Replicates combine their p-values, so each point moves along the diagonal to its own.
        scores = rows[_SCORES].clip(lower=-1e3)
        joint = np.logaddexp(*scores.to_numpy().T)
        shifts = verifier.get_joint_scores(label, rows["p_value"].to_numpy()) - joint
        points = scores + shifts[:, None] if "replicate_count" in rows else scores
        for finding, style in _FINDING_STYLES.items():
            if (is_shown := rows["finding"].to_numpy() == finding).any():
                layers.append((*style, points[is_shown]))
        named = points[~rows["accepted"].to_numpy()]

    # The limit is exp(x) + exp(y) = exp(limit), continued to the lowest point.
    limit = verifier.get_joint_scores(label, alpha)
    lowest = max(min(points.min(axis=None) for *_, points in layers), -20) - 1
    log_ratios = np.sinh(np.linspace(-1, 1, 81) * np.arcsinh(limit - lowest))  # x − y
    x, y = np.arcsinh(limit - np.logaddexp(0, [-log_ratios, log_ratios]))
    traces = [build_line(x, y, "limit", TEXT_COLOR, mode="lines", hoverinfo="skip")]
    for name, color, symbol, points in layers:
        points = points.iloc[:: len(points) // MAX_POINTS + 1]
        x, y = np.arcsinh(points.to_numpy().clip(lowest)).T
        traces.append(
            build_line(x, y, name, mode="markers", hoverinfo="text+name")
            | {"marker": {"color": color, "symbol": symbol, "size": 7}}
            | {"text": [escape_text(sample) for sample in points.index]}
        )
    positions = np.arcsinh(named.to_numpy().clip(lowest))
    extent = np.ptp(np.concatenate([[trace["x"], trace["y"]] for trace in traces], axis=1), axis=1)
    rows = _select_separate_points(positions / extent)
    named, (x, y) = named.iloc[rows], positions[rows].T
    names = format_labels(named.index, 14)
    traces.append(
        build_line(x, y, "", mode="text", hoverinfo="skip", showlegend=False, cliponaxis=False)
        | {"text": [names[sample] for sample in named.index], "textposition": "top center"}
    )
    ticks = np.array([-10, -3, 0, 3, 10, 100, 1000])
    axis = {"tickvals": np.arcsinh(ticks).tolist(), "ticktext": ticks.astype(str).tolist()}
    specific = "a blend or an odd value" if len(verifier.classes) > 1 else "an odd value"
    return build_spec(
        traces,
        top=16,
        xaxis=build_axis("distance from the class (score)", tickangle=0, **axis),
        yaxis=build_axis(f"sign of {specific}", **axis),
        **build_side_legend([layer[0] for layer in layers], 28),
    )


def _select_separate_points(positions: np.ndarray) -> list[int]:
    """Return the rows whose names do not overlap an earlier one. Every point has a tooltip."""
    rows: list[int] = []
    for row, position in enumerate(positions[:MAX_POINTS]):
        if not (np.abs(positions[rows] - position) < LABEL_SIZE).all(axis=1).any():
            rows.append(row)
    return rows


@Figure
def plot_residuals(residuals: pd.DataFrame) -> FigureSpec:
    """Plot where a sample departs from its claimed class: as a spectrum, or by feature.

    Parameters
    ----------
    residuals : DataFrame
        The result of the verifier's `compute_residuals`.

    Examples
    --------
    >>> import wineclass as wc
    >>> verifier = ClaimVerifier(wines := wc.load_wine())
    >>> figure = plot_residuals(verifier.compute_residuals(wines.take([177]), 1))
    """
    series = (
        ("from_others", "its other values", PALETTE[1]),
        ("from_mean", "the class mean", PALETTE[0]),
    )
    title = "deviation, SD"
    band = {"type": "rect", "fillcolor": NEUTRAL_COLOR, "opacity": 0.2, "line": {"width": 0}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 11}}
    if (positions := get_channel_positions(residuals.index.tolist())) is not None:
        lines = [
            build_line(positions, residuals[name].to_numpy(), f"from {text}", color, mode="lines")
            for name, text, color in series
        ]
        band |= {"xref": "paper", "x0": 0, "x1": 1, "y0": -LARGE_RESIDUAL, "y1": LARGE_RESIDUAL}
        axes: dict[str, Any] = {
            "xaxis": build_axis(describe_axis(residuals.index[0])),
            "yaxis": build_axis(title),
        }
        return build_spec(
            lines, top=LEGEND_HEIGHT, shapes=[band], showlegend=True, legend=legend, **axes
        )
    # Beside long feature names, the plot is too narrow for the legend. Above, this setting would
    # make plotly draw the y axis title inside the plot.
    legend["xref"] = "container"
    order = residuals.dropna().abs().max(axis=1).nlargest(MAX_RESIDUAL_BARS).index
    shown, rows = residuals.loc[order].clip(-1e3, 1e3), list(range(len(order)))
    bars = [
        {"type": "bar", "orientation": "h", "x": shown[name].to_numpy(), "y": rows}
        | {"name": f"from {text}", "marker": {"color": color}, "hovertemplate": "%{x:.1f}"}
        for name, text, color in series
    ]
    band |= {"yref": "paper", "y0": 0, "y1": 1, "x0": -LARGE_RESIDUAL, "x1": LARGE_RESIDUAL}
    names = list(format_labels(order, 20).values())
    return build_spec(
        bars,
        left=compute_margin(order, 20) + 10,
        top=LEGEND_HEIGHT,
        xaxis=build_axis(title),
        yaxis=build_axis(tickvals=rows, ticktext=names, autorange="reversed", showgrid=False),
        shapes=[band | {"layer": "below"}],
        showlegend=True,
        legend=legend,
    )


@Figure
def plot_detection(detection: pd.DataFrame, classes: Sequence[Any]) -> FigureSpec:
    """Plot the rate at which blends are rejected against their fraction, by claimed class.

    Parameters
    ----------
    detection : DataFrame
        The `detection` of `cross_validate_claims`.
    classes : sequence
        Every class of the table, which determines the colors.

    Examples
    --------
    >>> rates = pd.DataFrame({"claimed": "a", "fraction": [0, 0.3], "detection_rate": [0.05, 0.8]})
    >>> rates = rates.assign(detection_rate_low=[0, 0.7], detection_rate_high=[0.1, 0.9])
    >>> figure = plot_detection(rates, ["a", "b"])
    """
    names, traces = format_labels(classes, 16), []
    template = "%{y:.0%} at %{x:.0%} (95% interval %{customdata[0]:.0%}–%{customdata[1]:.0%})"
    for label, marker in assign_class_markers(classes).items():
        if len(rows := detection[detection["claimed"] == label]):
            x, y = rows[["fraction", "detection_rate"]].to_numpy().T
            traces.append(
                build_line(x, y, names[label], marker["color"], marker=marker | {"size": 7})
                | {
                    "customdata": rows[
                        ["detection_rate_low", "detection_rate_high"]
                    ].values.tolist()
                }
                | {"hovertemplate": template}
            )
    level = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "line": {"color": NEUTRAL_COLOR, "dash": "dot"},
    }
    return build_spec(
        traces,
        xaxis=build_axis("adulterant fraction", tickformat=".0%"),
        yaxis=build_axis("blends rejected", tickformat=".0%", range=[0, 1.03]),
        shapes=[level | {"y0": DETECTION_LEVEL, "y1": DETECTION_LEVEL}],
        **build_side_legend(classes),
    )
