"""Files to and from the browser. They stay in the kernel's memory and never touch its disk."""

from collections.abc import Callable
from functools import partial
from typing import Any

from wineclass.core.cancellation import Cancelled
from wineclass.core.exceptions import InputError
from wineclass.io import MAX_UPLOAD_BYTES, SUFFIXES
from wineclass.models.storage import MODEL_SUFFIX
from wineclass.ui.messages import format_error
from wineclass.ui.widgets.component import Channel, Component
from wineclass.ui.widgets.result import Result
from wineclass.ui.worker import Worker


class FileReceiver(Component):
    """Joins the chunks that `sendFile` sends, and calls `on_file(name, file_id, content)`."""

    on_file: Callable[[str, str, bytes], None]

    def __init__(self, channel: Channel, **properties: Any) -> None:
        accept = ",".join([*SUFFIXES, MODEL_SUFFIX])
        super().__init__(channel, max_bytes=MAX_UPLOAD_BYTES, accept=accept, **properties)
        self._buffer = bytearray()

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if message.get("event") == "stop":
            self._buffer.clear()
        else:
            self.channel.handle_event(self._append_chunk, b"".join(buffers), **message)

    def _append_chunk(self, chunk: bytes, name: str, file_id: str, size: int, offset: int) -> None:
        if size > MAX_UPLOAD_BYTES:
            raise InputError(
                f"{name} is larger than the {MAX_UPLOAD_BYTES / 1e6:,.0f} MB that can be uploaded. "
                "Pass it to wineclass serve or wineclass classify on the command line."
            )
        self._buffer[offset:] = chunk
        if len(self._buffer) >= size:
            content, self._buffer = bytes(self._buffer), bytearray()
            self.on_file(name, file_id, content)


class Upload(FileReceiver):
    """A button that opens the browser's file dialog."""

    kind = "upload"


class Download(Result):
    """A button that is enabled only while the file on offer belongs to the current state.

    The content is created on a click, in a thread, since a report can take many seconds.
    """

    kind = "download"

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, dimmed=True, problem="")
        self.worker = Worker()

    def offer_file(self, name: str, create_content: Callable[[], bytes]) -> None:
        self._file = name, create_content
        self.set_result(problem="")

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if message.get("event") == "stop":
            self.worker.stop()
            self.set_properties(busy=False)
        elif self.channel.handle_event(self.check_current):
            self.set_properties(busy=True, problem="")
            self.worker.submit(partial(self._send_file, *self._file))

    def _send_file(self, name: str, create_content: Callable[[], bytes]) -> None:
        try:
            content = create_content()
            self.worker.raise_if_cancelled()
            self.send_event("save", content, name=name)
        except Cancelled:
            return
        except Exception as error:
            self.set_properties(problem=format_error(error))
        self.set_properties(busy=False)
