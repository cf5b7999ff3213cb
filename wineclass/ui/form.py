"""Controls as a function of the state.

Each render calls the `add_` methods anew. A call creates its control or updates it, and returns
the control's value: the stored setting if it is valid for the current options, else `default`.
A control with `on_change` calls that with the new value instead of storing a setting.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from wineclass.ui.state import Content, DataSource
from wineclass.ui.widgets import controls
from wineclass.ui.widgets.component import Box, Channel, Component
from wineclass.ui.widgets.files import Upload

type Handler = Callable[..., object]


class Form(Box):
    """A box of fields. `values` holds the value of each control of the last render."""

    def __init__(self, channel: Channel, update_settings: Handler, css_class: str) -> None:
        super().__init__(channel, css_class)
        self.fields: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        self._update_settings = update_settings
        self._settings: Mapping[str, Any] = {}
        self._added: list[Component] = []

    @contextmanager
    def render(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """Show exactly the fields that the block adds, in its order."""
        self._settings, self.values, self._added = settings, {}, []
        try:
            yield
        finally:
            self.set_children(self._added)

    def describe_settings(self) -> list[tuple[str, str, bool]]:
        """Return each value in effect as its label, its text and whether the user has set it."""
        fields = [(name, self.fields.get(name)) for name in self.values]
        return [
            (field.label, text, name in self._settings)
            for name, field in fields
            if field in self.children and (text := field.format_value())
        ]

    def add_field[C: Component](
        self,
        kind: type[C],
        name: str,
        label: str,
        help: str,
        on_change: Handler | None = None,
        **properties: Any,
    ) -> C:
        """Add a control of any kind, set its `properties`, and return it."""
        if name not in self.fields:
            self.fields[name] = kind(self.channel)
        field = self.fields[name]
        field.on_change = on_change or (lambda value: self._update_settings(**{name: value}))
        field.set_properties(label=label, help=help, **properties)
        self._added.append(field)
        return field

    def add_setting(self, name: str, default: Any, is_valid: Callable[[Any], bool]) -> Any:
        """Add a value without a widget, such as the selected row of a table."""
        value = self._settings.get(name, default)
        try:
            self.values[name] = value if is_valid(value) else default
        except TypeError:  # a restored setting of another type
            self.values[name] = default
        return self.values[name]

    def add_choice(
        self,
        name: str,
        label: str,
        options: Mapping[Any, str],
        help: str | Mapping[Any, str],
        default: Any = None,
        *,
        disabled_reason: str = "",
        on_change: Handler | None = None,
    ) -> Any:
        """Add a dropdown. `options` maps strings, integers or booleans to their labels."""
        default = default if default in options else next(iter(options))
        value = self.add_setting(name, default, options.__contains__)
        help = disabled_reason or (help if isinstance(help, str) else help.get(value, ""))
        properties = {"options": list(options.items()), "disabled": bool(disabled_reason)}
        self.add_field(controls.Menu, name, label, help, on_change, value=value, **properties)
        return value

    def add_number(
        self,
        name: str,
        label: str,
        bounds: tuple[float, float],
        help: str,
        default: float,
        *,
        step: float = 1,
        slider: bool = True,
        on_change: Handler | None = None,
    ) -> Any:
        """Add a slider or a box, for integers if `step` is an int and else for floats."""
        low, high = bounds
        types: Container[type] = (int,) if isinstance(step, int) else (int, float)
        value = self.add_setting(name, default, lambda value: type(value) in types)
        value = self.values[name] = min(max(value, low), high)
        kind = controls.Slider if slider else controls.NumberBox
        self.add_field(kind, name, label, help, on_change, bounds=bounds, step=step, value=value)
        return value

    def add_checkbox(
        self,
        name: str,
        label: str,
        help: str,
        default: bool = False,
        *,
        on_change: Handler | None = None,
    ) -> bool:
        value = self.add_setting(name, default, lambda value: isinstance(value, bool))
        self.add_field(controls.Checkbox, name, label, help, on_change, value=value)
        return value

    def add_text(
        self,
        name: str,
        label: str,
        help: str,
        default: str = "",
        *,
        on_change: Handler | None = None,
        **properties: Any,
    ) -> str:
        value = self.add_setting(name, default, lambda value: isinstance(value, str))
        self.add_field(controls.TextBox, name, label, help, on_change, value=value, **properties)
        return value

    def add_button(self, name: str, label: str, help: str, on_click: Handler) -> None:
        self.add_field(controls.Button, name, label, help, on_click)

    def add_upload(self, name: str, label: str, help: str, on_file: Handler) -> None:
        """Add a button that calls `on_file(source)` with the chosen file as a `DataSource`."""

        def open_file(file_name: str, file_id: str, content: bytes) -> None:
            on_file(DataSource(file_name, Content(file_id, content)))

        self.add_field(Upload, name, label, help).on_file = open_file
