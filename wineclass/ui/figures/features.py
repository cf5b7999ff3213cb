"""Figures of spectra, feature importances, principal components and ROC curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wineclass.core.text import format_percent
from wineclass.data.dataset import Dataset
from wineclass.evaluation.importance import PrincipalComponents
from wineclass.preprocessing.channels import describe_axis, parse_headers
from wineclass.ui.figures.samples import feature_pair
from wineclass.ui.figures.style import (
    ACCENT_COLOR,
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
    build_side_legend,
    build_spec,
    compute_margin,
    escape_text,
    format_labels,
)

MAX_BARS = 15
MAX_GAP_SPACINGS = 5  # a line is not drawn across more median spacings of the channels


@Figure
def plot_spectra(
    data: Dataset, selection: ArrayLike | None = None, *, subtract_mean: bool = False
) -> FigureSpec:
    """Plot each class's mean spectrum, with a band of one standard deviation.

    Parameters
    ----------
    data : Dataset
        Labelled spectra, raw or from `preprocess`.
    selection : array-like of shape (2,) or (n_ranges, 2), default=None
        Ranges of positions to shade.
    subtract_mean : bool, default=False
        Whether to plot the differences from the mean spectrum of all rows.

    Examples
    --------
    >>> figure = plot_spectra(Dataset({"900": [1.0, 2.0], "950": [3.0, 5.0]}, ["a", "a"]))
    """
    data = data.numeric
    positions, axis = _get_channel_axis(data.features)
    names, bands, lines = format_labels(data.classes, 16), [], []
    X, labels = (data.X - data.X.mean() if subtract_mean else data.X).to_numpy(), data.labels
    for label, color in assign_class_colors(data.classes).items():
        rows = X[labels == label]
        is_measured = ~np.isnan(rows).all(axis=0)
        rows = rows if is_measured.all() else rows[:, is_measured]
        x, mean, spread = positions[is_measured], np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
        group = {"legendgroup": names[label]}
        band = build_band([], [], [], "")
        outlines = [np.r_[x, x[::-1]], np.r_[mean - spread, (mean + spread)[::-1]]]
        segments = _split_at_gaps(x)
        polygons = [np.r_[segment, 2 * len(x) - 1 - segment[::-1]] for segment in segments]
        band["x"], band["y"] = (_join_segments(values, polygons) for values in outlines)
        bands.append(band | group | {"fillcolor": color, "opacity": 0.18, "showlegend": False})
        x, mean = (_join_segments(values, segments) for values in (x, mean))
        lines.append(build_line(x, mean, names[label], color, mode="lines", **group))
    title = "difference from the mean" if subtract_mean else "mean ± standard deviation"
    figure = build_spec(
        bands + lines,
        xaxis=axis,
        yaxis=build_axis(title),
        left=62,
        **build_side_legend(data.classes),
    )
    if len(data.features) <= MAX_BARS and parse_headers(data.features) is None:
        ticks = list(format_labels(data.features, 14).values())
        axis |= {"tickvals": positions.tolist(), "ticktext": ticks, "tickangle": -30, "title": {}}
        figure["layout"]["margin"]["b"] = 18 + compute_margin(data.features, 14) / 2
    return shade_range(figure, selection)


def shade_range(figure: FigureSpec, selection: ArrayLike | None) -> FigureSpec:
    """Return the figure with these ranges of its x axis shaded."""
    shade = {
        "type": "rect",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": NEUTRAL_COLOR,
        "opacity": 0.25,
    }
    ranges = np.reshape([] if selection is None else selection, (-1, 2)).tolist()
    shapes = [shade | {"x0": low, "x1": high, "line": {"width": 0}} for low, high in ranges]
    return figure | {"layout": figure["layout"] | {"shapes": shapes}}


@Figure
def plot_importances(ranking: pd.DataFrame) -> FigureSpec:
    """Plot the importances with their intervals: every band, or the 15 leading features.

    Parameters
    ----------
    ranking : DataFrame
        The result of `rank_features`.

    Examples
    --------
    >>> import wineclass as wc
    >>> figure = plot_importances(wc.rank_features(wc.Method("neighbors"), wc.load_iris()))
    """
    shown = ranking if "start" in ranking else ranking.head(MAX_BARS)
    values, title = shown["importance"].to_numpy(), "importance (increase in Brier score)"
    errors = {
        "array": shown["high"].to_numpy() - values,
        "width": 0,
        "color": TEXT_COLOR,
        "thickness": 1,
    }
    if "start" in ranking:
        starts, ends = shown["start"].to_numpy(), shown["end"].to_numpy()
        bars = {"type": "bar", "x": (starts + ends) / 2, "y": values, "error_y": errors}
        bars |= {
            "marker": {"color": ACCENT_COLOR},
            "hovertext": shown.index.tolist(),
            "hoverinfo": "text+y",
        }
        xaxis = build_axis(describe_axis(shown["start"].idxmin()))
        return build_spec([bars], xaxis=xaxis, yaxis=build_axis(title))
    return _build_feature_bars(shown["importance"], title, error_x=errors)


@Figure
def plot_scores(
    components: PrincipalComponents, labels: Any, x: str = "PC1", y: str = "PC2"
) -> FigureSpec:
    """Plot the samples' scores on two principal components, by class.

    Parameters
    ----------
    components : PrincipalComponents
        The result of `compute_principal_components`.
    labels : array-like of shape (n_samples,)
        The samples' classes.
    x, y : str, default="PC1", "PC2"
        The components of the axes.

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.evaluation.importance import compute_principal_components
    >>> figure = plot_scores(compute_principal_components(iris := wc.load_iris()), iris.y)
    """
    units = {
        name: f"{format_percent(ratio)} of variance"
        for name, ratio in components.explained_variance.items()
    }
    return feature_pair.spec(Dataset(components.scores, labels, units=units), x, y)


@Figure
def plot_loadings(components: PrincipalComponents, component: str = "PC1") -> FigureSpec:
    """Plot one component's loadings: a curve for spectra, or bars for the 15 largest.

    Parameters
    ----------
    components : PrincipalComponents
        The result of `compute_principal_components`.
    component : str, default="PC1"
        The component to plot.

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.evaluation.importance import compute_principal_components
    >>> figure = plot_loadings(compute_principal_components(wc.load_iris()))
    """
    loadings, title = components.loadings[component], f"{component} loading"
    if len(loadings) <= MAX_BARS or parse_headers(loadings.index) is None:
        return _build_feature_bars(loadings[loadings.abs().nlargest(MAX_BARS).index], title)
    positions, axis = _get_channel_axis(loadings.index)
    segments = _split_at_gaps(positions)
    x, y = (_join_segments(values, segments) for values in (positions, loadings.to_numpy()))
    return build_spec(
        [build_line(x, y, component, mode="lines")],
        xaxis=axis,
        yaxis=build_axis(title, zeroline=True, zerolinecolor=NEUTRAL_COLOR),
    )


@Figure
def plot_roc_curves(curves: Mapping[Any, pd.DataFrame]) -> FigureSpec:
    """Plot each class's ROC curve against all other classes.

    Parameters
    ----------
    curves : mapping of label to DataFrame
        The result of `compute_roc_curves`.

    Examples
    --------
    >>> curve = pd.DataFrame({"false_positive_rate": [0, 0.1, 1], "sensitivity": [0, 0.9, 1]})
    >>> figure = plot_roc_curves({"a": curve})
    """
    traces = [build_line([0, 1], [0, 1], "chance", NEUTRAL_COLOR, mode="lines", showlegend=False)]
    names, scale = format_labels(curves, 16), {"range": [-0.02, 1.02], "tickformat": ".0%"}
    for label, color in assign_class_colors(curves).items():
        x, y = curves[label][["false_positive_rate", "sensitivity"]].to_numpy().T
        traces.append(build_line(x, y, names[label], color, mode="lines"))
    return build_spec(
        traces,
        xaxis=build_axis("1 − specificity", **scale),
        yaxis=build_axis("sensitivity", **scale),
        **build_side_legend(curves),
    )


def _get_channel_axis(features: Any) -> tuple[np.ndarray, FigureSpec]:
    """Return the positions, and an axis that runs in column order."""
    if (positions := parse_headers(features)) is None:
        return np.arange(1, len(features) + 1), build_axis("column")
    return positions, build_axis(describe_axis(features[0]), range=[positions[0], positions[-1]])


def _split_at_gaps(positions: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each run of channels, such as one spectral range."""
    spacings = np.abs(np.diff(positions))
    limit = MAX_GAP_SPACINGS * np.median(spacings) if len(spacings) else 0
    return np.split(np.arange(len(positions)), np.flatnonzero(spacings > limit) + 1)


def _join_segments(values: np.ndarray, segments: list[np.ndarray]) -> np.ndarray:
    """Return the values at each segment's indices. A NaN between segments interrupts the line."""
    return np.concatenate([np.r_[values[indices], np.nan] for indices in segments])[:-1]


def _build_feature_bars(values: pd.Series, title: str, **overrides: Any) -> FigureSpec:
    return build_spec(
        [build_bars(values.to_numpy(), ACCENT_COLOR, None, hoverinfo="x", **overrides)],
        xaxis=build_axis(escape_text(title), zeroline=True, zerolinecolor=NEUTRAL_COLOR),
        yaxis=build_category_axis(format_labels(values.index, 24).values(), downward=True),
        left=compute_margin(values.index, 24),
    )
