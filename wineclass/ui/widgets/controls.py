"""The controls of a form. The browser only proposes a value: the next render sets it."""

from collections.abc import Callable
from typing import Any

from wineclass.core.exceptions import InputError
from wineclass.ui.widgets.component import Component


class Control(Component):
    """`on_change(value)` gets each new value, as `parse_value` returns it."""

    label: str
    help: str
    value: Any
    on_change: Callable[..., object]

    def parse_value(self, value: Any) -> Any:
        return value

    def format_value(self) -> str:
        """Return the value as an export states it, or "" if it has no effect."""
        return str(self.value)

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if (value := self.parse_value(message["value"])) != self.value:
            self.channel.handle_event(self.on_change, value)


class Button(Control):
    kind = "button"

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        self.channel.handle_event(self.on_change)


class Toolbar(Control):
    """A heading with small buttons. `on_change` gets the symbol of the one that is clicked.

    `actions` maps each symbol to its tooltip, or to "" if it is disabled.
    """

    kind = "toolbar"
    actions: dict[str, str]

    def format_value(self) -> str:
        return ""

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if self.actions.get(message["value"]):
            self.channel.handle_event(self.on_change, message["value"])


class Checkbox(Control):
    kind = "checkbox"

    def format_value(self) -> str:
        return "yes" if self.value else ""


class TextBox(Control):
    """With `is_continuous`, each keystroke changes the value; else only Enter or leaving it."""

    kind = "textbox"


class Menu(Control):
    kind = "menu"
    options: list[tuple[Any, str]]  # values and their labels
    disabled: bool

    def format_value(self) -> str:
        return "" if self.disabled or self.value == "" else dict(self.options)[self.value]

    def parse_value(self, value: Any) -> Any:
        # The options may have changed while the message was in transit.
        return value if value in dict(self.options) else self.value


class Tabs(Menu):
    kind = "tabs"


class NumberBox(Control):
    """The value is an int if `step` is one, and otherwise a float."""

    kind = "number"
    bounds: tuple[float, float]
    step: float

    def parse_value(self, value: Any) -> float:
        value = min(max(value, self.bounds[0]), self.bounds[1])
        return round(value) if isinstance(self.step, int) else float(value)


class Slider(NumberBox):
    kind = "slider"


class Priors(Control):
    """A number box per class. `value` maps each of `names` to its prior."""

    kind = "priors"

    def parse_value(self, value: Any) -> dict[str, float]:
        priors = {name: float(value.get(name, old)) for name, old in self.value.items()}
        if min(priors.values()) < 0:
            raise InputError("A prior cannot be negative. Type 0 to rule a class out.")
        return priors


class Checklist(Control):
    """`value` lists the unchecked `names`. A `removable` name has a button for `on_remove`."""

    kind = "checklist"
    on_remove: Callable[[str], object]

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if "remove" in message:
            self.channel.handle_event(self.on_remove, message["remove"])
        else:
            super().receive_message(**message)
