"""Figures of probabilities: one sample's, and their calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wineclass.ui.figures.style import (
    ACCENT_COLOR,
    LEGEND_ABOVE,
    MUTED_TEXT_COLOR,
    NEUTRAL_COLOR,
    Figure,
    FigureSpec,
    assign_class_colors,
    build_axis,
    build_bars,
    build_category_axis,
    build_line,
    build_spec,
    compute_margin,
    compute_range,
    format_class_labels,
    format_labels,
)
from wineclass.ui.formatting import format_probability

MAX_BARS = 8
# None of these is a class's color.
VERDICT_COLORS = {"clear": MUTED_TEXT_COLOR, "ambiguous": "#f5d78e"}
ALERT_COLOR = "#b3261e"


@Figure
def probability_bars(
    probabilities: pd.Series,
    plain: pd.Series | None = None,
    mixture: pd.Series | None = None,
    *,
    is_outlier: bool = False,
) -> FigureSpec:
    """Plot one sample's probabilities, for the eight likeliest classes.

    Parameters
    ----------
    probabilities : Series
        Indexed by class.
    plain, mixture : Series, default=None
        The probabilities of the plain formula and of the mixture alone, as hatched bars.
    is_outlier : bool, default=False
        Whether the sample matches no class. The bars are then gray, and state no probability.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = probability_bars(pd.Series({"Barolo": 0.8, "Barbera": 0.2}))
    """
    colors, names = (
        assign_class_colors(probabilities.index),
        format_class_labels(probabilities.index, 14),
    )
    shown = probabilities.index[np.sort(np.argsort(-probabilities.to_numpy())[:MAX_BARS])]
    bar_colors = [NEUTRAL_COLOR if is_outlier else colors[label] for label in shown]
    traces = []
    is_compared = plain is not None or mixture is not None
    main_name = "smoothed" if mixture is None else "ensemble"
    variants = (main_name, probabilities, ""), ("mixture", mixture, "."), ("plain", plain, "/")
    for name, series, hatch in variants:
        if series is not None:
            values = series.reindex(shown).to_numpy()
            labels = ["" if is_outlier else format_probability(p) for p in values]
            if is_compared:  # a legend would not fit in a narrow card
                labels[0] += f" {name}"
            traces.append(build_bars(values, bar_colors, labels, name=name))
            traces[-1]["marker"] |= {"pattern": {"shape": hatch}} if hatch else {}
    title = "relative fit" if is_outlier else "probability, p<sub>k</sub>"
    return build_spec(
        traces,
        xaxis=build_axis(title, range=[0, 1], tickformat=".0%", showticklabels=not is_outlier),
        yaxis=build_category_axis([names[label] for label in shown], downward=True),
        left=compute_margin(probabilities.index, 14) + 14,
        right=124 if is_compared else 70,
        top=4,
    )


@Figure
def evidence(explanation: Any, priors: Sequence[float] | None = None) -> FigureSpec:
    """Plot the features with the most evidence for the predicted class or the runner-up.

    Parameters
    ----------
    explanation : Explanation
        The result of `explain`.
    priors : sequence of float, default=None
        The classifier's `priors_`, which add a bar for the prior log-odds.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> wine = wc.load_wine()
    >>> model = wc.UncertaintyClassifier(ensemble=False).fit(wine.X, wine.y)
    >>> figure = evidence(model.explain(wine.X.iloc[0]), model.priors_)
    """
    classes, by_feature = explanation.probabilities.index, explanation.evidence
    predicted, runner_up = explanation.predicted, explanation.runner_up
    shown = by_feature.iloc[np.argsort(-by_feature.abs().to_numpy(), kind="stable")[:MAX_BARS]]
    features, colors, class_names = (
        format_labels(by_feature.index, 20),
        assign_class_colors(classes),
        format_labels(classes, 10),
    )
    names, values = [features[name] for name in shown.index], shown.tolist()
    bar_colors = [colors[predicted if value > 0 else runner_up] for value in values]
    if priors is not None and (prior := pd.Series(priors, classes))[runner_up] > 0:
        names, bar_colors = [*names, "(the prior)"], [*bar_colors, NEUTRAL_COLOR]
        values.append(np.log(prior[predicted] / prior[runner_up]))
    left, right = f"← for {class_names[runner_up]}", f"for {class_names[predicted]} →"
    is_wrapped = len(left + right) > 26
    title = f"{left}{'<br>' if is_wrapped else '  |  '}{right}"
    return build_spec(
        [build_bars(values, bar_colors, None, hoverinfo="x")],
        xaxis=build_axis(
            title, zeroline=True, zerolinecolor=NEUTRAL_COLOR, range=compute_range([0, *values], 2)
        ),
        yaxis=build_category_axis(names, downward=True, tickfont={"size": 10}),
        left=max(compute_margin(by_feature.index, 20), compute_margin(["(the prior)"], 20)) - 6,
        top=2,
        bottom=52 if is_wrapped else 40,
    )


@Figure
def accuracy_by_error(table: pd.DataFrame) -> FigureSpec:
    """Plot the accuracy against the size of the measurement errors.

    Parameters
    ----------
    table : DataFrame
        `size` and `accuracy`, as `disturbance.accuracy_by_error` returns them.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = accuracy_by_error(pd.DataFrame({"size": [0, 1], "accuracy": [0.98, 0.8]}))
    """
    return build_spec(
        [build_line(table["size"].to_numpy(), table["accuracy"].to_numpy(), "accuracy")],
        xaxis=build_axis("error, in standard deviations of each feature"),
        yaxis=build_axis("accuracy", tickformat=".0%", range=[0, 1.05]),
        left=58,
    )


@Figure
def calibration(table: pd.DataFrame) -> FigureSpec:
    """Plot the fraction of correct predictions against their predicted probability.

    Parameters
    ----------
    table : DataFrame
        `stated`, `observed` and `count`, as `disturbance.calibration` returns them.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> figure = calibration(pd.DataFrame({"stated": [0.9], "observed": [0.88], "count": [50]}))
    """
    ideal = build_line([0, 1], [0, 1], "ideal", mode="lines", hoverinfo="skip")
    ideal["line"] = {"color": NEUTRAL_COLOR, "dash": "dot", "width": 1}
    sizes = 4 + 9 * np.sqrt(table["count"] / table["count"].max()).to_numpy()
    observed = build_line(table["stated"].to_numpy(), table["observed"].to_numpy(), "observed")
    observed |= {"marker": {"size": sizes, "color": ACCENT_COLOR}, "text": table["count"].tolist()}
    observed["hovertemplate"] = "%{text} predictions at %{x:.0%}: %{y:.0%} correct<extra></extra>"
    return build_spec(
        [ideal, observed],
        xaxis=build_axis("predicted probability", tickformat=".0%", range=[0, 1.05]),
        yaxis=build_axis("fraction correct", tickformat=".0%", range=[0, 1.08]),
        left=58,
    )


@Figure
def verdict_counts(verdicts: pd.DataFrame, classes: Sequence[Any]) -> FigureSpec:
    """Plot the number of samples per predicted class by verdict, and the outliers apart.

    Parameters
    ----------
    verdicts : DataFrame
        The result of `apply_model`.
    classes : sequence
        All classes, in the order of the bars.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> verdicts = pd.DataFrame({"predicted": ["a", "b"], "verdict": ["clear", "none"]})
    >>> figure = verdict_counts(verdicts, ["a", "b"])
    """
    verdict_names = verdicts.get("verdict", pd.Series("clear", verdicts.index)).to_numpy()
    class_indices = pd.Index(classes).get_indexer(verdicts["predicted"])
    traces: list[FigureSpec] = [
        {"type": "bar", "name": verdict, "marker": {"color": color}, "hoverinfo": "y+name"}
        | {"y": np.bincount(class_indices[verdict_names == verdict], minlength=len(classes))}
        for verdict, color in VERDICT_COLORS.items()
    ]
    names = list(format_labels(classes, 14).values())
    if outlier_count := int((verdict_names == "none").sum()):
        traces.append(
            {"type": "bar", "name": "outlier", "marker": {"color": ALERT_COLOR}}
            | {"x": [len(classes)], "y": [outlier_count], "hoverinfo": "y+name"}
            | {"text": [f"{outlier_count:,}"], "textposition": "outside", "cliponaxis": False}
        )
        names.append("no class")
    label_width = compute_margin(classes, 14)
    is_rotated = label_width * len(names) > 300
    return build_spec(
        traces,
        xaxis=build_category_axis(
            names,
            "predicted class",
            tickangle=-45 if is_rotated else 0,
        ),
        yaxis=build_axis("samples", **({"dtick": 1} if len(verdicts) < 8 else {})),
        barmode="stack",
        showlegend="verdict" in verdicts,
        legend=LEGEND_ABOVE | {"traceorder": "normal"},
        top=24,
        bottom=44 + (0.7 * label_width if is_rotated else 0),
    )
