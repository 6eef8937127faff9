"""Numbers and users' text, as messages and reports show them."""

from collections.abc import Mapping, Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.3f}" if abs(value) < 100 else f"{value:,.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def bounded(row: Mapping[str, Any], key: str) -> str:
    """A row's figure, with its interval if it has one."""
    ends = [row.get(f"{key}_{end}") for end in ("low", "high")]
    return figure(row[key]) + ("" if None in ends else f" ({', '.join(map(figure, ends))})")


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def flag(setting: str) -> str:
    """As the command line spells it."""
    return "--" + setting.replace("_", "-")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def printable(text: str) -> str:
    """Spell out control characters, so that a user's label cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
