"""The dashboard's peer: the same pages and figures, drawn by plotly's FigureWidget."""

import ipywidgets as widgets
import plotly.graph_objects as go

from wineclass.ui import view
from wineclass.ui.app import Dashboard
from wineclass.ui.widgets.card import Card

CHARTS = widgets.Box(layout={"flex_flow": "row wrap"}, _dom_classes=["peer-charts"])


class FigureWidgetCard(Card):
    """Draws charts by updating one FigureWidget in a batch. Tables and text are drawn as usual."""

    figure = last_repr = None

    def show_chart(self, title, figure, numbers=None, *, threshold=None, **options):
        self.numbers = numbers
        self.set_result()
        if threshold is not None:
            line = {"type": "line", "x0": threshold, "x1": threshold, "y0": 0, "y1": 1}
            figure["layout"]["shapes"] = [line | {"yref": "paper"}]
        if self.last_repr == (figure_repr := repr(figure)) and "..." not in figure_repr:
            return
        self.last_repr = figure_repr
        if self.figure is None:
            size = {"layout_width": 550, "layout_height": 280}
            self.figure = go.FigureWidget(figure, layout_template="none", **size)
            box = widgets.Box([self.figure], layout={"grid_area": self.name})
            # Only appended: a FigureWidget that is moved stops redrawing, without an error.
            CHARTS.children = [*CHARTS.children, box]
        elif len(self.figure.data) != len(figure["data"]):
            self.figure.data = []
            self.figure.add_traces(figure["data"])
        else:
            with self.figure.batch_update():
                for trace, new in zip(self.figure.data, figure["data"], strict=True):
                    trace.update({key: value for key, value in new.items() if key != "type"})
                self.figure.update_layout(figure["layout"])


def create_dashboard():
    view.Card = FigureWidgetCard
    return widgets.VBox([Dashboard(), CHARTS])
