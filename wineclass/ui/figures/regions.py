"""A classifier's decision regions in a plane."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from plotly.colors import hex_to_rgb

from wineclass.data.dataset import Dataset
from wineclass.ui.figures.raster import add_background, get_palette
from wineclass.ui.figures.samples import build_scatter
from wineclass.ui.figures.style import TEXT_COLOR, Figure, FigureSpec, build_line

OUTLIER_COLOR = "#b8b8b8"
MIN_OPACITY, MAX_OPACITY = 0.04, 0.36


@Figure
def plot_regions(
    grid: pd.DataFrame, points: Dataset, sample: ArrayLike | None = None
) -> FigureSpec:
    """Plot labelled rows over the predicted classes, which are paler where less certain.

    Parameters
    ----------
    grid : DataFrame
        The result of `Model.assess` on a regular grid, indexed by y and then x, both ascending.
    points : Dataset
        The rows to plot. Its two features are x and y.
    sample : pair of float, default=None
        A position to mark.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import wineclass as wc
    >>> moons = wc.load_moons()
    >>> model = wc.fit_model(wc.Method("neighbors"), moons)
    >>> index = pd.MultiIndex.from_product([np.linspace(-2, 2, 20)] * 2, names=moons.features[::-1])
    >>> grid = model.assess(wc.Dataset(index.to_frame(index=False))).set_axis(index)
    >>> figure = plot_regions(grid, moons)
    """
    y, x = (grid.index.unique(level).to_numpy() for level in (0, 1))
    pixels = _compute_colors(grid, points.classes).reshape(len(y), len(x), 3)
    limits = [
        (1.5 * centers[0] - 0.5 * centers[1], 1.5 * centers[-1] - 0.5 * centers[-2])
        for centers in (x, y)
    ]
    figure = build_scatter(points, points.features[0], points.features[1])
    # The browser smooths one image, which is also much smaller than a heatmap's numbers.
    add_background(figure, pixels, limits)
    margin = figure["layout"]["margin"]
    margin["r"] = max(margin["r"], 110)
    for trace in figure["data"]:
        trace["marker"] |= {"opacity": 1, "line": {"color": "#fff", "width": 0.5}, "size": 7}
    markers: dict[str, tuple[Any, FigureSpec]] = {}
    if "verdict" in grid:
        markers["outlier"] = (None, None), {"symbol": "square", "color": OUTLIER_COLOR}
    if sample is not None:
        outline = {"color": "#fff", "width": 1}
        markers["sample"] = (
            sample,
            {"symbol": "star", "size": 16, "color": TEXT_COLOR, "line": outline},
        )
    for name, ((sample_x, sample_y), marker) in markers.items():
        figure["data"].append(
            build_line([sample_x], [sample_y], name, mode="markers", marker=marker)
        )
    return figure


def _compute_colors(grid: pd.DataFrame, classes: list[Any]) -> np.ndarray:
    """Return RGB values whose saturation follows the lead of the likeliest class."""
    palette = get_palette(classes)
    margins = np.ones((len(grid), 1))
    if (probabilities := grid.filter(regex="^p_")).shape[1] > 1:
        margins = np.diff(np.sort(probabilities.to_numpy())[:, -2:])
    opacities = MIN_OPACITY + (MAX_OPACITY - MIN_OPACITY) * margins
    colors = 255 - opacities * (255 - palette[pd.Index(classes).get_indexer(grid["predicted"])])
    if "verdict" in grid:
        colors[(grid["verdict"] == "none").to_numpy()] = hex_to_rgb(OUTLIER_COLOR)
    return colors
