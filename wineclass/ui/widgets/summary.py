"""The strip above a view's cards: what they mean, the progress, and the script."""

from collections.abc import Callable, Mapping
from typing import Any

from wineclass.ui.widgets.component import Channel
from wineclass.ui.widgets.result import Result


class Summary(Result):
    """`handlers` has a function for each button: "stop" and "resume"."""

    kind = "summary"
    sentence = note = script = warning = highlight = tooltip = ""
    problem = busy = stopped = False
    frame = 0  # counts the progress reports, each of which the browser acknowledges once painted
    is_frame_pending = False

    def __init__(self, channel: Channel, handlers: Mapping[str, Callable[[], None]]) -> None:
        super().__init__(channel)
        self._handlers = handlers

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if message["event"] == "painted":
            self.is_frame_pending = False
        else:
            self.channel.handle_event(self._handlers[message["event"]])

    def show_progress(self, fraction: float | None) -> None:
        self.is_frame_pending = True
        self.set_properties(progress=fraction, frame=self.frame + 1)

    def show_text(
        self,
        sentence: str,
        note: str = "",
        script: str = "",
        problem: bool = False,
        *,
        warning: str = "",
        highlight: str = "",
        tooltip: str = "",
    ) -> None:
        """Show a result, or with `problem` the reason why there is none.

        `warning` is a banner on how far to trust the result, `highlight` the part of `sentence`
        that needs action, and `tooltip` the technical term behind `note`.
        """
        texts = {"warning": warning, "highlight": highlight, "tooltip": tooltip}
        self.set_result(sentence=sentence, note=note, script=script, problem=problem, **texts)
