"""Text helpers for messages: lists, counts, percentages and users' text."""

from collections.abc import Sequence

MAX_QUOTED_LENGTH = 60


def format_list(names: Sequence[object], limit: int = 8) -> str:
    """Return the first `limit` names, quoted, and the count of the rest."""
    shown = ", ".join(quote_text(str(name)) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def quote_text(text: str) -> str:
    """Return a user's text in quotes, truncated, with control characters escaped."""
    return repr(text if len(text) <= MAX_QUOTED_LENGTH else f"{text[: MAX_QUOTED_LENGTH - 3]}...")


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` with `noun` or its `plural`, which by default adds an s: "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_percent(fraction: float) -> str:
    """Return a fraction as a percentage with up to four significant digits."""
    return f"{100 * fraction:.4g}%"


def escape_control_characters(text: str) -> str:
    """Replace each unprintable character except the newline with its escape sequence."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
