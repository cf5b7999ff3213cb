"""Images behind a chart's markers, for more points than plotly.js can draw quickly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from plotly.colors import hex_to_rgb
from plotly.utils import image_array_to_data_uri
from scipy.ndimage import convolve

from wineclass.ui.figures.style import FigureSpec, assign_class_colors

WIDTH, HEIGHT = 300, 180  # of a density image
DOT_SIZE_LIMITS = 5_000, 20_000  # above each of these point counts, dots are a pixel smaller
MIN_OPACITY, MAX_OPACITY = 0.6, 0.95
NEIGHBORHOOD_COUNT = 24  # along each axis

type Limits = Sequence[Sequence[float]]  # the ranges of x and y


def get_palette(classes: Sequence[Any]) -> NDArray[Any]:
    """Return each class's RGB values."""
    return np.array([*map(hex_to_rgb, assign_class_colors(classes).values())])


def add_background(figure: FigureSpec, pixels: NDArray[Any], limits: Limits) -> None:
    """Fill the plot area with RGB values whose first row is the lowest, and fix its axes."""
    (left, right), (bottom, top) = limits
    source = image_array_to_data_uri(pixels[::-1].round().astype(np.uint8), "pypng", compression=1)
    layout = figure["layout"]
    layout["images"] = [
        {"source": source, "layer": "below", "sizing": "stretch"}
        | {"xref": "x", "x": left, "sizex": right - left}
        | {"yref": "y", "y": top, "sizey": top - bottom}
    ]
    layout["xaxis"] |= {"range": [left, right], "showgrid": False}
    layout["yaxis"] |= {"range": [bottom, top], "showgrid": False}


def compute_density_colors(
    points: NDArray[Any], class_indices: NDArray[Any], classes: Sequence[Any], limits: Limits
) -> NDArray[Any]:
    """Return RGB values: a pixel has the mean color of its points, and is darker with more."""
    cells = _locate_cells(points, limits, WIDTH, HEIGHT)
    complements = 255 - get_palette(classes).T
    weights = None, *(channel[class_indices] for channel in complements)
    sums = np.array([np.bincount(cells, each, WIDTH * HEIGHT) for each in weights])
    size = 1 + sum(len(points) <= limit for limit in DOT_SIZE_LIMITS)
    dot = np.ones((1, size, size))
    counts, *color_sums = convolve(sums.reshape(-1, HEIGHT, WIDTH), dot, mode="constant")
    shades = np.log(counts.clip(1)) / np.log(counts.max().clip(2))
    opacities = MIN_OPACITY + (MAX_OPACITY - MIN_OPACITY) * shades
    return 255 - np.dstack(color_sums) * (opacities / counts.clip(1))[..., None]


def select_isolated_points(
    points: NDArray[Any], class_indices: NDArray[Any], limits: Limits, count: int
) -> NDArray[np.intp]:
    """Return the indices of each class's `count` points with the fewest neighbors of that class."""
    cells = _locate_cells(points, limits, NEIGHBORHOOD_COUNT, NEIGHBORHOOD_COUNT)
    selected = []
    for class_index in np.flatnonzero(np.bincount(class_indices)):
        rows = np.flatnonzero(class_indices == class_index)
        densities = np.bincount(cells[rows])[cells[rows]]
        selected.append(rows[np.argpartition(densities, min(count, len(rows)) - 1)[:count]])
    return np.concatenate(selected)


def _locate_cells(points: NDArray[Any], limits: Limits, width: int, height: int) -> NDArray[Any]:
    """Return the flat index of each point's cell in a grid over the limits."""
    column, row = (
        ((values - low) / (high - low) * size).astype(np.intp).clip(0, size - 1)
        for values, (low, high), size in zip(points.T, limits, (width, height), strict=True)
    )
    return row * width + column
