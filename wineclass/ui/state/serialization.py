"""The application state as JSON, which the browser keeps across a reload."""

import ast
from collections.abc import Container, Mapping
from copy import replace
from typing import Any

import msgspec

from wineclass.core.exceptions import InputError
from wineclass.models.methods import Method
from wineclass.ui.state.application import AppState
from wineclass.ui.state.sources import Content


def encode_state(state: AppState) -> tuple[str, dict[str, Content]]:
    """Return the JSON, and each `Content` that it refers to by id."""
    contents = {}

    def encode_object(value: Content | Method) -> str:
        if isinstance(value, Content):
            contents[value.id] = value
            return value.id
        # A Python literal keeps the tuples and integer keys that JSON would change.
        return repr((value.family, value.settings))

    # A file may have been removed as confidential.
    tables = tuple(replace(table, removed_sources={}) for table in state.tables)
    state = replace(state, tables=tables, removed_table=None)
    return msgspec.json.encode(state, enc_hook=encode_object).decode(), contents


def decode_state(text: str, contents: Mapping[str, Content], pages: Container[str]) -> AppState:
    """Return the state, or raise InputError if `text` is invalid or refers to unknown content."""

    def decode_object(kind: type, value: Any) -> Content | Method:
        if kind is Content:
            return contents[value]
        family, settings = ast.literal_eval(value)
        return Method(family, **settings)

    try:
        state = msgspec.json.decode(text, type=AppState, dec_hook=decode_object)
        state.training.validate()
        if state.page not in pages:
            raise KeyError(state.page)
    except (msgspec.DecodeError, InputError, LookupError, SyntaxError, TypeError) as error:
        raise InputError("The work that this tab had saved could not be restored.") from error
    return state
