"""Formatting names and counts for messages."""

from collections.abc import Iterable

MAX_QUOTED_LENGTH = 60


def quote_text(text: object) -> str:
    """Return a user's text in quotation marks, truncated and without control characters."""
    line = replace_unprintable(str(text))
    return f"“{line if len(line) <= MAX_QUOTED_LENGTH else line[: MAX_QUOTED_LENGTH - 1] + '…'}”"


def replace_unprintable(text: str) -> str:
    """Replace control characters and line breaks with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` names, quoted, and the number of the others."""
    names = list(names)
    return join_truncated(list(map(quote_text, names[:max_count])), len(names))


def join_truncated(shown: list[str], total_count: int) -> str:
    """Return the items that are shown, and the number of the others: "a, b and 3 more"."""
    remainder = total_count - len(shown)
    return ", ".join(shown) + (f" and {remainder:,} more" if remainder > 0 else "")


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun in the singular or plural, such as "3 classes"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
