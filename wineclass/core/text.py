"""Formatting names and counts for messages."""

from collections.abc import Iterable

MAX_QUOTED_LENGTH = 60
ROUNDING_ERROR = 1e-9  # of a sum of weights that is exactly 0 or 1 in theory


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


def format_percent(fraction: float, digits: int = 1) -> str:
    """Return a percentage with `digits` decimals, or more if it would round to 0% or 100%.

    >>> [format_percent(fraction) for fraction in (0.5, 0.9999, 0.999999, 1, 0.0004)]
    ['50.0%', '99.99%', 'over 99.99%', '100.0%', '0.04%']
    """
    if not ROUNDING_ERROR < fraction < 1 - ROUNDING_ERROR:
        return f"{fraction:z.{digits}%}"
    for decimals in range(digits, max(digits, 2) + 1):
        if 0 < round(100 * fraction, decimals) < 100:
            return f"{fraction:.{decimals}%}"
    step = 10.0**-decimals
    return f"under {step:.{decimals}f}%" if fraction < 0.5 else f"over {100 - step:.{decimals}f}%"
