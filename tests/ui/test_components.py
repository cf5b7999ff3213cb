"""The messages between the components and the browser."""

import json
from unittest import mock

import pytest
from plotly.offline import get_plotlyjs

from wineclass.ui.widgets import controls, read_plotly_script
from wineclass.ui.widgets.component import Box, Channel


@pytest.fixture
def channel():
    return Channel(mock.Mock(), lambda handler, *arguments: handler(*arguments))


def pop_messages(channel):
    messages = [call.args[0] for call in channel._send.call_args_list]
    channel._send.reset_mock()
    return json.loads(json.dumps(messages))


def test_channel_sends_everything_on_request_and_then_only_changes(channel):
    box = Box(channel, "title", text="a")
    assert pop_messages(channel) == []
    channel.receive_message({"request": "1"}, [])
    state = {"kind": "box", "css_class": "title", "text": "a", "child_ids": []}
    assert pop_messages(channel) == [{"reply": "1", "updates": {"0": state}}]
    box.set_properties(text="a", css_class="title")
    box.set_properties(text="b", css_class="title")
    assert pop_messages(channel) == [{"updates": {"0": {"text": "b"}}}]


@pytest.mark.parametrize(
    ("kind", "properties", "proposed", "expected"),
    [
        (controls.Slider, {"bounds": (1, 9), "step": 1}, 2.7, 3),
        (controls.Slider, {"bounds": (1, 9), "step": 0.5}, 40, 9.0),
        (controls.Menu, {"options": [(1, "one"), (2, "two")]}, 2, 2),
        (controls.Menu, {"options": [(1, "one"), (2, "two")]}, 3, 1),
    ],
)
def test_control_reply_has_the_value_in_use(channel, kind, properties, proposed, expected):
    control = kind(channel, value=1, **properties)
    control.on_change = lambda value: control.set_properties(value=value)
    channel.receive_message({"request": "1"}, [])
    pop_messages(channel)
    channel.receive_message({"request": "2", "target": 0, "body": {"value": proposed}}, [])
    updates = {} if expected == 1 else {"updates": {"0": {"value": expected}}}
    assert pop_messages(channel) == [{"reply": "2", **updates}]
    assert type(control.value) is type(expected)


def test_read_plotly_script_removes_only_the_wrapper():
    """A release of plotly with another wrapper would still work, but load more slowly."""
    script, original = read_plotly_script().decode(), get_plotlyjs()
    license_text, body = script.split("*/\n", 1)
    assert original.startswith(license_text)
    assert body in original
    assert 0 < len(original) - len(script) < 400
