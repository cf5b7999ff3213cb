"""Figures of the claim test: the acceptance plot and the detection of blends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wineclass.evaluation.authenticity import DETECTION_LEVEL
from wineclass.inference.claims import ClaimVerifier
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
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
    escape_text,
    format_labels,
)

MAX_POINTS = 1000  # per trace
_DISTANCES = ["score_distance", "orthogonal_distance"]


@Figure
def plot_acceptance(
    verifier: ClaimVerifier, label: Any, results: pd.DataFrame | None = None, alpha: float = 0.05
) -> FigureSpec:
    """Plot score distance against orthogonal distance for one class, with its boundary.

    A sample inside the boundary can still be rejected as a blend.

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
    limit = verifier.get_distance_limit(label, alpha)
    training = verifier.held_out[verifier.held_out["claimed"] == label]
    means = training[_DISTANCES].mean().clip(lower=1e-9).to_numpy()
    shares = np.sin(np.linspace(0, np.pi / 2, 60)) ** 2
    x, y = np.log1p(limit * np.column_stack([shares, 1 - shares]) / means).T
    traces = [build_line(x, y, "distance limit", TEXT_COLOR, mode="lines", hoverinfo="skip")]
    layers = [("training, held out", training, NEUTRAL_COLOR, "circle")]
    if results is not None:
        rows = results[results["claimed"] == label]
        layers += [
            (name, rows[rows["finding"] == finding], color, symbol)
            for finding, name, color, symbol in (
                ("consistent", "accepted", PALETTE[0], "circle"),
                ("few values", "accepted: few values", PALETTE[0], "circle-open"),
                ("blend", "rejected: blend", PALETTE[1], "diamond"),
                ("outlier", "rejected: outlier", ACCENT_COLOR, "x"),
            )
            if finding != "few values" or (rows["finding"] == finding).any()
        ]
    for name, rows, color, symbol in layers:
        rows = rows.iloc[:: len(rows) // MAX_POINTS + 1]
        x, y = np.log1p(rows[_DISTANCES].to_numpy() / means).T
        traces.append(
            build_line(x, y, name, mode="markers", hoverinfo="text+name")
            | {"marker": {"color": color, "symbol": symbol, "size": 7}}
            | {"text": [escape_text(sample) for sample in rows.index]}
        )
    return build_spec(
        traces,
        xaxis=build_axis("score distance, ln(1 + h/h₀)", rangemode="tozero"),
        yaxis=build_axis("orthogonal distance, ln(1 + q/q₀)", rangemode="tozero"),
        **build_side_legend([layer[0] for layer in layers], 20),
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
