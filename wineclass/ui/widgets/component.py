"""A tree of components that shares one Jupyter widget. client.js is the browser's side.

A widget per control would need hundreds of messages to load a page, and a dozen per change.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar


class Channel:
    """Sends the components' changed properties, and routes the browser's messages to them.

    `send(content, buffers)` reaches the browser, and `handle_event` is the store's method.
    """

    def __init__(self, send: Callable[..., None], handle_event: Callable[..., bool]) -> None:
        self.handle_event = handle_event
        self.components: list[Component] = []  # a component's id is its index
        self.lock = threading.RLock()
        self._send = send
        self._batch: dict[str, Any] | None = None
        self._is_connected = False

    @contextmanager
    def batch(self) -> Iterator[dict[str, Any]]:
        """Hold the lock, and yield the message that is sent when the outermost block ends."""
        with self.lock:
            if self._batch is not None:
                yield self._batch
                return
            message: dict[str, Any] = {}
            self._batch = message
            try:
                yield message
            finally:
                self._batch = None
                if message and self._is_connected:
                    self._send(message)

    def send_event(self, content: dict[str, Any], data: bytes) -> None:
        with self.lock:
            self._send(content, [data])

    def receive_message(self, content: dict[str, Any], buffers: Sequence[Any]) -> None:
        """Handle a request, and acknowledge it in the message that has its effects."""
        with self.batch() as message:
            message["reply"] = content["request"]
            if "target" in content:
                self.components[content["target"]].receive_message(*buffers, **content["body"])
            else:  # a page has loaded or reconnected
                self._is_connected = True
                message["updates"] = {str(each.id): each.properties for each in self.components}


class Component:
    """An object whose properties are its attributes, and are mirrored in the browser."""

    kind: ClassVar[str]  # the key of its function in widget.js's RENDERERS

    def __init__(self, channel: Channel, **properties: Any) -> None:
        self.channel = channel
        self.properties: dict[str, Any] = {}
        with channel.lock:
            self.id = len(channel.components)
            channel.components.append(self)
            Component.set_properties(self, **{"kind": self.kind, **properties})

    def set_properties(self, **properties: Any) -> None:
        """Set JSON values, and send those that have changed."""
        with self.channel.batch() as message:
            for name, value in properties.items():
                if name not in self.properties or self.properties[name] != value:
                    self.properties[name] = vars(self)[name] = value
                    message.setdefault("updates", {}).setdefault(str(self.id), {})[name] = value

    def send_event(self, event: str, data: bytes = b"", **details: Any) -> None:
        """Send a single event to this component's model in the browser."""
        self.channel.send_event({"target": self.id, "event": event, **details}, data)

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        """Handle a request from the browser."""


class Box(Component):
    """An element with a CSS class and either `text` or other components."""

    kind = "box"
    text: str

    def __init__(
        self, channel: Channel, css_class: str, *children: Component, **properties: Any
    ) -> None:
        super().__init__(channel, css_class=css_class, **properties)
        self.set_children(children)

    def set_children(self, children: Sequence[Component]) -> None:
        self.children = tuple(children)
        self.set_properties(child_ids=[child.id for child in children])
