"""Colors, labels, axes and traces that all figures share."""

import html
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import update_wrapper
from itertools import cycle, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type FigureSpec = dict[str, Any]

TEXT_COLOR, MUTED_TEXT_COLOR = "#22202a", "#625e6b"
NEUTRAL_COLOR, GRID_COLOR, ACCENT_COLOR = "#b9b3bd", "#eeebee", "#7a1f3d"
# Okabe and Ito's colors, then Paul Tol's muted ones: both are safe for color-blind readers.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933"]
PALETTE += ["#882255", "#44aa99", "#117733", "#777777"]
SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x"]
DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f9f7f7"], [0.75, "#e8a0a0"], [1, "#8c1d40"]]
LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 10}}
CHARACTER_WIDTH = 6.2


class Figure[**P]:
    """Decorator: a call returns a plotly figure, and `.spec` returns the same as a plain dict.

    Pages use `.spec`, because plotly's validation takes longer than the rest of a redraw.
    """

    def __init__(self, spec: Callable[P, FigureSpec]) -> None:
        self.spec = spec
        update_wrapper(self, spec)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        import plotly.graph_objects as go

        return go.Figure(self.spec(*args, **kwargs))


def assign_class_colors(classes: Iterable[Any]) -> dict[Any, str]:
    return dict(zip(classes, cycle(PALETTE)))


def assign_class_markers(classes: Iterable[Any]) -> dict[Any, FigureSpec]:
    """Return a color and a symbol per class, so that classes differ once colors repeat."""
    pairs = zip(assign_class_colors(classes).items(), cycle(SYMBOLS))
    return {label: {"color": color, "symbol": symbol} for (label, color), symbol in pairs}


def shorten_names(values: Iterable[Any], max_length: int) -> dict[Any, str]:
    """Return names of at most `max_length` characters, removing a common prefix first."""
    names = {value: str(value) for value in values}
    if len(names) > 1 and max(map(len, names.values())) > max_length:
        columns = takewhile(
            lambda column: len(set(column)) == 1, zip(*names.values(), strict=False)
        )
        prefix = re.sub(r"[^\W_]*$", "", "".join(column[0] for column in columns))
        names = {key: f"…{name[len(prefix) :]}" if prefix else name for key, name in names.items()}
    head, tail = max_length // 2, (max_length - 1) // 2
    return {
        key: name if len(name) <= max_length else f"{name[:head]}…{name[-tail:]}"
        for key, name in names.items()
    }


def escape_text(value: Any) -> str:
    """Escape plotly's tags, mathematics and templates in a user's text."""
    return html.escape(str(value), quote=False).replace("$", "&#36;").replace("%", "&#37;")


def format_labels(values: Iterable[Any], max_length: int) -> dict[Any, str]:
    return {value: escape_text(name) for value, name in shorten_names(values, max_length).items()}


def format_dot(color: str) -> str:
    return f'<span style="color:{color}">●</span>'


def format_class_labels(classes: Iterable[Any], max_length: int) -> dict[Any, str]:
    """Return each class's escaped name, preceded by a dot of its color."""
    names = format_labels(classes, max_length)
    colors = assign_class_colors(names).items()
    return {key: f"{format_dot(color)} {names[key]}" for key, color in colors}


def append_unit(feature: str, units: Mapping[str, str]) -> str:
    return f"{feature} ({units[feature]})" if feature in units else feature


def compute_margin(labels: Iterable[Any], max_length: int) -> int:
    """Return the pixels that tick labels need. plotly's automargin would draw twice."""
    longest = max(map(len, shorten_names(labels, max_length).values()), default=0)
    return round(longest * CHARACTER_WIDTH) + 14


def build_axis(title: str = "", **overrides: Any) -> FigureSpec:
    title_spec = {"text": title, "standoff": 6, "font": {"size": 11, "color": MUTED_TEXT_COLOR}}
    defaults = {
        "gridcolor": GRID_COLOR,
        "zeroline": False,
        "fixedrange": True,
        "exponentformat": "e",
    }
    defaults["ticklabeloverflow"] = "allow"  # or else plotly measures each label at each redraw
    return {"title": title_spec, **defaults, **overrides}


def compute_range(values: ArrayLike, step_count: int = 8) -> list[float]:
    """Return round limits. While they stay the same, a page redraws only the traces."""
    finite = np.extract(np.isfinite(values), values)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    step = 2.0 ** np.floor(np.log2((high - low) or abs(high) or 1)) / step_count
    return [step * np.floor(low / step - 0.25), step * np.ceil(high / step + 0.25)]


def compute_accuracy_range(accuracies: ArrayLike) -> list[float]:
    """Return limits up to 100% that rarely change, in steps of 20%."""
    return [min(np.floor(5 * np.asarray(accuracies).min()) / 5, 0.8) - 0.01, 1.01]


def build_category_axis(
    names: Collection[str], title: str = "", downward: bool = False, **overrides: Any
) -> FigureSpec:
    """Label the integer positions, so that plotly does not parse names as numbers or dates."""
    limits = [-0.5, len(names) - 0.5]
    ticks = {"tickvals": list(range(len(names))), "ticktext": list(names), "showgrid": False}
    ticks["ticks"] = ""
    return build_axis(title, range=limits[::-1] if downward else limits, **ticks, **overrides)


def build_side_legend(labels: Iterable[Any], max_length: int = 16) -> FigureSpec:
    """Return the arguments of `build_spec` that put a legend to the right of the plot."""
    legend = {"x": 1.01, "y": 1, "font": {"size": 11}, "itemsizing": "constant"}
    return {"showlegend": True, "legend": legend, "right": compute_margin(labels, max_length) + 50}


def build_spec(
    traces: list[FigureSpec],
    left: float = 52,
    right: float = 14,
    top: float = 8,
    bottom: float = 40,
    **layout: Any,
) -> FigureSpec:
    shared = {
        "font": {"family": "Inter, system-ui, sans-serif", "size": 11, "color": TEXT_COLOR},
        "margin": {"l": left, "r": right, "t": top, "b": bottom, "pad": 3, "autoexpand": False},
        "paper_bgcolor": "#fff",
        "plot_bgcolor": "#fff",
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": "#fff",
            "bordercolor": NEUTRAL_COLOR,
            "font": {"color": TEXT_COLOR},
        },
        "dragmode": False,
        "showlegend": False,
    }
    return {"data": traces, "layout": shared | layout}


def build_band(
    x: Sequence[float], low: Sequence[float], high: Sequence[float], name: str
) -> FigureSpec:
    """Return a shaded range to draw under a line."""
    outline = {"x": [*x, *x[::-1]], "y": [*low, *high[::-1]], "name": name, "hoverinfo": "skip"}
    return {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": "#f0dde4", **outline}


def build_line(
    x: Any, y: Any, name: str, color: str = ACCENT_COLOR, **overrides: Any
) -> FigureSpec:
    style = {"type": "scatter", "mode": "lines+markers", "line": {"color": color, "width": 2}}
    return {**style, "marker": {"size": 5}, "x": x, "y": y, "name": name, **overrides}


def build_paths(paths: Iterable[ArrayLike], color: str, width: float) -> FigureSpec:
    """Return one trace of separate lines, from arrays of shape (n_points, 2)."""
    x, y = np.vstack(
        [np.empty((0, 2)), *(part for path in paths for part in (path, [np.nan] * 2))]
    ).T
    style: FigureSpec = {
        "line": {"color": color, "width": width, "simplify": False},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    return build_line(x, y, "", mode="lines", **style)


def build_bars(values: Any, colors: Any, labels: Any, **overrides: Any) -> FigureSpec:
    """Return horizontal bars at the integer positions, each with a label at its end."""
    style = {"type": "bar", "orientation": "h", "textposition": "outside", "cliponaxis": False}
    content = {"x": values, "marker": {"color": colors}, "text": labels, "hoverinfo": "skip"}
    return {**style, "constraintext": "none", "y": list(range(len(values))), **content, **overrides}
