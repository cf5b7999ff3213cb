"""The Jupyter widget that shows a tree of components. widget.js is the browser's side."""

from collections.abc import Callable
from importlib import resources
from typing import Any

from anywidget import AnyWidget
from ipywidgets import Widget
from traitlets import Unicode

from wineclass.ui.widgets import read_assets
from wineclass.ui.widgets.component import Channel
from wineclass.ui.worker import MessageQueue

# It is in the template's directory, since the web app's page needs it before the widget has loaded.
_XSRF_SCRIPT = resources.files("wineclass.ui") / "jupyter/voila/templates/wineclass/xsrf.js"
SCRIPT = _XSRF_SCRIPT.read_text("utf-8") + read_assets(".js")
STYLE_SHEET = read_assets("style.css")


class ComponentHost(AnyWidget):
    """Shows the first component of `channel`. `handle_event` is as in `Channel`.

    The components' messages travel through a second, plain widget. anywidget 0.11 discards every
    message to a widget whose script took over 2 s to load, as happens on a busy computer.
    """

    _esm, _css = SCRIPT, STYLE_SHEET
    transport_id = Unicode().tag(sync=True)

    def __init__(self, handle_event: Callable[..., bool], **traits: Any) -> None:
        self._transport = Widget()
        self.channel = Channel(self._transport.send, handle_event)
        self._messages = MessageQueue(self.channel.receive_message)
        self._transport.on_msg(lambda _, content, buffers: self._messages.put(content, buffers))
        super().__init__(transport_id=self._transport.model_id, **traits)
        self.on_msg(self._send_assets)

    def close(self) -> None:
        """Release the widget and its threads. It is then unusable."""
        if self.comm is not None:
            self._messages.close()
            self._transport.close()
            self.layout.close()
        super().close()

    def _send_assets(self, *_: Any) -> None:
        """Answer the web app's page, which loads the widget without Jupyter's front end."""
        self.send({"script": SCRIPT, "styleSheet": STYLE_SHEET, "transportId": self.transport_id})
