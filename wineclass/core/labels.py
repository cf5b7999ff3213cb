"""Finding the class that a user's label names."""

from typing import Any

from wineclass.core.exceptions import InputError


def match_class(classes: list[Any], label: Any) -> int | None:
    """Return the index of the class that equals `label`, or is the only one that it spells."""
    text = str(label).strip()
    for keys, key in [
        (classes, label),
        ([str(name) for name in classes], text),
        ([str(name).casefold() for name in classes], text.casefold()),
    ]:
        if keys.count(key) == 1:
            return keys.index(key)
    return None


def get_class_index(classes: list[Any], label: Any, subject: str = "The label") -> int:
    """Return the result of `match_class`, or raise an InputError that lists the classes."""
    if (index := match_class(classes, label)) is None:
        names = ", ".join(map(str, classes))
        raise InputError(f"{subject} “{label}” is not a class. The classes are {names}.")
    return index
