"""Recording a page's calls, so that "Copy as Python" gives the code that produced its results.

A page calls the library through `wc`, as a user's script would. Each result is a `Recorded`, which
has the `value` for the page and the code for `format_script`. A user's text enters that code only
through repr.

>>> data = wc.load_wine().assign_to("data")
>>> means = wc.means(data.select(["Ash"]))
>>> means.value.shape
(4, 1)
>>> print(format_script(means))
import wineclass as wc
<BLANKLINE>
data = wc.load_wine()
<BLANKLINE>
print(wc.means(data.select(['Ash'])))
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy
import pandas

from wineclass.data.reading import ErrorColumn
from wineclass.models.methods import Method

MAX_INLINE_LENGTH = 80  # of a list or dict of expressions; a longer one gets a line per item


@dataclass(frozen=True)
class _Variable:
    """A name that `code` is assigned to, or that the `header` line provides."""

    name: str
    code: Code = ()
    header: str = ""


type Code = tuple[str | _Variable, ...]  # an expression, as text and the variables that it reads


class Recorded:
    """A `value` with its expression. A call, an attribute or an item of it is recorded too."""

    def __init__(self, value: Any, code: Code) -> None:
        self.value, self._code = value, code

    def __getattr__(self, name: str) -> Recorded:
        if name.startswith("_"):
            raise AttributeError(f"A script can use only public names, not {name!r}.")
        return Recorded(getattr(self.value, name), (*self._code, f".{name}"))

    def __getitem__(self, key: Any) -> Recorded:
        return Recorded(self.value[_unwrap(key)], (*self._code, "[", *_format_value(key), "]"))

    def __call__(self, *arguments: Any, **keywords: Any) -> Recorded:
        value = self.value(*_unwrap(arguments), **_unwrap(keywords))
        return record_equivalent(value, self, *arguments, **keywords)

    def assign_to(self, name: str) -> Recorded:
        """Return the same value, which the script computes once and calls `name`."""
        return Recorded(self.value, (_Variable(name, self._code),))


def record_variable(value: Any, name: str, header: str) -> Recorded:
    """Return a value whose `name` a header line provides, such as an import."""
    return Recorded(value, (_Variable(name, header=header),))


def record_import(module: str, name: str) -> Recorded:
    """Return the result of ``from module import name``, which the user's docs must show."""
    parent = import_module(module)
    value = getattr(parent, name) if hasattr(parent, name) else import_module(f"{module}.{name}")
    return record_variable(value, name, f"from {module} import {name}")


def record_equivalent(value: Any, function: Recorded, /, *args: Any, **keywords: Any) -> Recorded:
    """Return `value` as the result of a call that the page has run in steps, to show progress.

    A script omits the keywords that are callbacks, or from `omit_argument`.
    """
    items = [_format_value(argument) for argument in args]
    for name, argument in keywords.items():
        is_callback = callable(argument) and not isinstance(argument, Recorded)
        if not is_callback and (code := _format_value(argument)):
            items.append((f"{name}=", *code))
    return Recorded(value, (*function._code, "(", *_join(items, ", "), ")"))


def record_file(content: Any, name: str) -> Recorded:
    """Return an upload, for which a script has the file's name."""
    return Recorded(content, (repr(name),))


def omit_argument(value: Any) -> Recorded:
    """Return a value that only the page needs. As a keyword argument, a script omits it."""
    return Recorded(value, ())


wc = record_variable(import_module("wineclass"), "wc", "import wineclass as wc")
np = record_variable(numpy, "np", "import numpy as np")
pd = record_variable(pandas, "pd", "import pandas as pd")
replace = record_import("copy", "replace")


def format_script(*results: Recorded, statements: Iterable[Recorded] = ()) -> str:
    """Return the script that runs the `statements`, and computes and prints the `results`."""
    lines = [(*statement._code, "\n") for statement in statements]
    lines += [("print(", *result._code, ")\n") for result in results]
    printed = tuple(part for line in lines for part in line)
    variables = list(_iter_variables(printed, set()))
    headers = {variable.header for variable in variables if variable.header}
    assigned = [variable for variable in variables if not variable.header]
    names = _choose_names(assigned, printed)

    def format_code(code: Code) -> str:
        return "".join(p if isinstance(p, str) else names.get(p, p.name) for p in code)

    sections = [
        "\n".join(sorted(headers, reverse=True)),
        "\n".join(f"{names[variable]} = {format_code(variable.code)}" for variable in assigned),
        format_code(printed),
    ]
    return "\n\n".join(filter(None, sections))


def _iter_variables(code: Code, visited: set[_Variable]) -> Iterator[_Variable]:
    """Yield each variable that `code` needs, after those that it needs in turn."""
    for part in code:
        if isinstance(part, _Variable) and part not in visited:
            visited.add(part)
            yield from _iter_variables(part.code, visited)
            yield part


def _choose_names(variables: list[_Variable], printed: Code) -> dict[_Variable, str]:
    """Number a name, as in `model_2`, if its previous value is still read by a later line."""
    lines = [*(variable.code for variable in variables), printed]
    last_reads = {part: index for index, code in enumerate(lines) for part in code}
    names, occupied_until = {}, dict[str, int]()
    for index, variable in enumerate(variables):
        name, number = variable.name, 1
        while occupied_until.get(name, 0) > index:
            number += 1
            name = f"{variable.name}_{number}"
        names[variable], occupied_until[name] = name, last_reads[variable]
    return names


def _unwrap(value: Any) -> Any:
    if isinstance(value, Recorded):
        return value.value
    if type(value) is dict:
        return {key: _unwrap(item) for key, item in value.items()}
    return type(value)(map(_unwrap, value)) if type(value) in (list, tuple) else value


def _format_value(value: Any) -> Code:
    """Return the code of a recorded value, or a literal."""
    match value:
        case Recorded():
            return value._code
        case numpy.generic():
            return _format_value(value.item())
        case float() if not math.isfinite(value):
            return (f"float('{value}')",)
        case None | str() | int() | float() | slice():
            return (repr(value),)
        case Method():
            settings = dict(sorted(value.settings.items()))  # equal methods give equal code
            return record_equivalent(value, wc.Method, value.family, **settings)._code
        case ErrorColumn():
            return record_import("wineclass.io", "ErrorColumn")(**vars(value))._code
        case numpy.ndarray():
            return (*np._code, ".array(", *_format_value(value.tolist()), ")")
        case dict():
            items = [(*_format_value(k), ": ", *_format_value(item)) for k, item in value.items()]
            return _format_items(items, "{", "}")
        case list():
            return _format_items(list(map(_format_value, value)), "[", "]")
        case tuple():
            closing = ",)" if len(value) == 1 else ")"
            return _format_items(list(map(_format_value, value)), "(", closing)
    raise TypeError(f"A {type(value).__name__} has no literal: pass the result of a recorded call.")


def _format_items(items: list[Code], opening: str, closing: str) -> Code:
    inline = _join(items, ", ")
    text = "".join(part if isinstance(part, str) else part.name for part in inline)
    if all(isinstance(part, str) for part in inline):
        return (f"{opening}{text}{closing}",)
    if len(text) <= MAX_INLINE_LENGTH:
        return (opening, *inline, closing)
    lines = ("\n", *_join(items, ",\n"))
    indented = (p.replace("\n", "\n    ") if isinstance(p, str) else p for p in lines)
    return (opening, *indented, "\n", closing)


def _join(items: Iterable[Code], separator: str) -> Code:
    return tuple(part for item in items for part in (separator, *item))[1:]
