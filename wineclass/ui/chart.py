"""A widget that shows one plotly figure, for views that are built from ipywidgets."""

from typing import Any

import traitlets

from wineclass.ui.widgets.card import Card
from wineclass.ui.widgets.component import Box
from wineclass.ui.widgets.host import ComponentHost
from wineclass.ui.widgets.result import Revisions

# The card's scripts read these values, which a figure may leave unset.
LAYOUT_DEFAULTS = {"margin": {"l": 52, "r": 14, "t": 40, "b": 40}, "font": {"size": 11}}


class Chart(ComponentHost):
    """A widget that shows a plotly figure, and redraws in place when `figure` is assigned.

    Unlike plotly's `FigureWidget`, it follows the width of its box, and all the charts of a page
    share one copy of plotly.js.

    Parameters
    ----------
    figure : plotly.graph_objects.Figure, default=None
        A result of `wineclass.ui.figures`, or any other plotly figure. It is also a trait.
    title : str, default=""
        The text above the figure. It is also a trait.
    height : int, default=320
        In pixels.

    Examples
    --------
    >>> import wineclass as wc
    >>> from wineclass.ui import figures
    >>> chart = wc.Chart(title="Test rows")
    >>> chart.figure = figures.confusion_matrix(wc.confusion(["a", "b"], ["a", "a"]))
    >>> chart.close()
    """

    figure = traitlets.Instance("plotly.graph_objects.Figure", allow_none=True)
    title = traitlets.Unicode()

    def __init__(self, figure: Any = None, title: str = "", height: int = 320) -> None:
        # The card has no handlers. The flex basis lets charts share the free width of an HBox.
        super().__init__(lambda *_: False, layout={"flex": "1 1 0%", "min_width": "0"})
        grid = {"display": "grid", "grid": '"figure" 100% / 100%'}
        style = grid | {"height": f"{height}px", "minHeight": "0", "background": "none"}
        root = Box(self.channel, "wc-app", style=style)
        self._card = Card(self.channel, "figure")
        self._card.revisions = Revisions()
        self._card.set_properties(subject="", settings=[])  # for the names and titles of exports
        root.set_children([self._card])
        self.title, self.figure = title, figure

    @traitlets.observe("figure", "title")
    def _draw_figure(self, _: object) -> None:
        if self.figure is None:
            self._card.show_text(self.title)
            return
        spec = self.figure.to_dict()
        for name, defaults in LAYOUT_DEFAULTS.items():
            spec["layout"][name] = defaults | spec["layout"].get(name, {})
        self._card.show_chart(self.title, spec)
