"""Compare, order and list the names that people give to columns, classes and categories."""

import re
import unicodedata
from collections.abc import Iterable

from tailflower_core.text import listing

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))
_IDLE_ENDING = re.compile(r"(-?\d+)\.0|(.*[^\W\d]{2})\.")

NO_VALUE = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?"})
"""The keys of what people and programs write where a value is missing."""


def tidy(name: str) -> str:
    """The name without stray spaces and invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def key_of(name: str) -> str:
    """What all spellings of a name share, whatever their case, spaces and ending (1.0, "no.")."""
    key = unicodedata.normalize("NFKC", tidy(name)).casefold()
    return stem[1] or stem[2] if (stem := _IDLE_ENDING.fullmatch(key)) else key


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "stage 2" before "Stage 10"."""
    key = key_of(name)
    parts = re.split(r"([0-9]{1,30})", key)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], key


def quoted(text: str) -> str:
    """Users' text for a message: short, on one line, and without control characters."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'


def listed(names: Iterable[str], most: int = 8) -> str:
    return listing(list(map(quoted, names)), most)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
