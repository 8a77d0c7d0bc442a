"""Compare, order and list the names that people give to columns, classes and categories."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")

NO_VALUE = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?"})
"""The keys of what people and programs write where a value is missing."""


def tidy(name: str) -> str:
    """The name without stray spaces and invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def key_of(name: str) -> str:
    """What all spellings of one name share, whatever their case and spaces; 1.0 is 1."""
    key = unicodedata.normalize("NFKC", tidy(name)).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key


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
    every: Sequence[str] = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(quoted, every[:most])) + rest


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
