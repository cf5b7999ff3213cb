"""The controls that edit a chain of preprocessing steps."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.preprocessing.channels import parse_headers
from wineclass.preprocessing.registry import STEPS, build_step, get_step_name
from wineclass.preprocessing.spectra import Range
from wineclass.ui.form import Form
from wineclass.ui.state import AppState
from wineclass.ui.widgets.controls import Toolbar

UP, DOWN, REMOVE = "↑", "↓", "×"
MAX_POSITION = 1e9  # a number box needs bounds; the step checks its own against the channels

type StepNames = tuple[str, ...]


def add_step_controls(form: Form, state: AppState, set_steps: Callable[[StepNames], None]) -> None:
    """Add each step's heading and fields, and a menu of further steps."""
    steps, positions = state.preprocessing, parse_headers(state.data.numeric.features)
    limits = (0, 0) if positions is None else (positions.min(), positions.max())

    def replace_step(index: int, *replacements: str) -> None:
        set_steps((*steps[:index], *replacements, *steps[index + 1 :]))

    def move_step(index: int, action: str) -> None:
        reordered = [*steps[:index], *steps[index + 1 :]]
        if action != REMOVE:
            reordered.insert(index - 1 if action == UP else index + 1, steps[index])
        set_steps(tuple(reordered))

    def append_step(name: str) -> None:
        if name == "range":
            set_steps(insert_range(steps, _propose_range(list_ranges(steps), limits)))
        else:
            set_steps((*steps, STEPS[name].example))

    for index, step in enumerate(steps):
        name, key = get_step_name(step), f"step {index}"
        title = STEPS[name].short_title
        actions = {
            UP: f"Move {title} up" if index else "",
            DOWN: f"Move {title} down" if index < len(steps) - 1 else "",
            REMOVE: f"Remove {title}",
        }
        label, on_click = f"{index + 1}. {title}", partial(move_step, index)
        form.add_field(Toolbar, key, label, STEPS[name].title, on_click, actions=actions)
        add_fields = _add_range_fields if name == "range" else _add_argument_fields
        add_fields(form, key, step, partial(replace_step, index))
    options = {"": "choose…"} | {name: step.title for name, step in STEPS.items()}
    help = "The steps apply to Compare, New samples and Uncertainty."
    form.add_choice("add", "Add a step", options, help, on_change=append_step)


def list_ranges(steps: StepNames) -> list[Range]:
    """Return the ranges of the chain's first `range` step."""
    step = next((step for step in steps if get_step_name(step) == "range"), None)
    return build_step(step).list_ranges() if step else []


def insert_range(steps: StepNames, bounds: Range) -> StepNames:
    """Return the chain with one more range, in place of any that it overlaps."""
    low, high = bounds
    others = [(start, end) for start, end in list_ranges(steps) if end < low or high < start]
    step = _format_ranges(sorted([*others, bounds]))
    names = list(map(get_step_name, steps))
    if "range" not in names:  # first, so that the other steps ignore the excluded channels
        return (step, *steps)
    index = names.index("range")
    return (*steps[:index], step, *steps[index + 1 :])


def _propose_range(ranges: list[Range], limits: Range) -> Range:
    """Return all channels, or else the middle half of the widest interval that no range has."""
    if not ranges:
        return limits
    lows, highs = np.sort(ranges, axis=0).T
    starts, ends = np.r_[limits[0], highs], np.r_[lows, limits[1]]
    widest = np.argmax(ends - starts)
    if (width := ends[widest] - starts[widest]) <= 0:
        raise InputError("The range has every channel. Narrow it before you add another.")
    return starts[widest] + width / 4, ends[widest] - width / 4


def _format_ranges(ranges: Iterable[Iterable[float]]) -> str:
    return "range:" + ",".join(f"{bound:.15g}" for bounds in ranges for bound in bounds)


def _add_range_fields(form: Form, key: str, step: str, set_step: Callable[[str], None]) -> None:
    ranges = build_step(step).list_ranges()

    def set_bound(index: int, side: int, position: float) -> None:
        changed = np.array(ranges)
        changed[index, side] = position
        set_step(_format_ranges(changed))

    def remove_range(index: int, _: str) -> None:
        set_step(_format_ranges([*ranges[:index], *ranges[index + 1 :]]))

    for index, bounds in enumerate(ranges):
        name = f"{key} range {index}"
        if len(ranges) > 1:
            label, on_click = f"Range {index + 1}", partial(remove_range, index)
            form.add_field(Toolbar, name, label, "", on_click, actions={REMOVE: f"Remove {label}"})
        for side, label in enumerate(["From", "To"]):
            form.add_number(
                f"{name} {label.lower()}",
                label,
                (-MAX_POSITION, MAX_POSITION),
                "",
                bounds[side],
                step=1.0,
                slider=False,
                on_change=partial(set_bound, index, side),
            )


def _add_argument_fields(form: Form, key: str, step: str, set_step: Callable[[str], None]) -> None:
    name, transformer = get_step_name(step), build_step(step)
    values = {each.name: getattr(transformer, each.name) for each in STEPS[name].arguments}

    def set_argument(parameter: str, value: Any) -> None:
        set_step(f"{name}:{','.join(map(str, (values | {parameter: value}).values()))}")

    for parameter, label, bounds, increment, choices in STEPS[name].arguments:
        field, value = f"{key} {parameter}", values[parameter]
        on_change = partial(set_argument, parameter)
        if choices:
            options = {choice: choice for choice in choices}
            form.add_choice(field, label, options, "", value, on_change=on_change)
        else:
            form.add_number(
                field, label, bounds, "", value, step=increment, slider=False, on_change=on_change
            )
