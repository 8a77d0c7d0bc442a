"""How a report writes numbers and lists."""

from collections.abc import Sequence

from tailflower.display.terminal import duration
from tailflower.report.markup import Content, named

NONE = "\N{EN DASH}"


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return NONE
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def size(count: float) -> str:
    units = ("bytes", "kB", "MB", "GB", "TB")
    power = sum(count >= 999.5 * 1000**step for step in range(len(units) - 1))
    return f"{count / 1000**power:.3g} {units[power]}"


def time_taken(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    return f"{duration(seconds)} {'min' if round(seconds) < 3600 else 'h'}"


def in_words(parts: Sequence[Content]) -> Content:
    """a, b and c"""
    return [
        (("" if not n else " and " if n == len(parts) - 1 else ", "), part)
        for n, part in enumerate(parts)
    ]


def some_names(names: Sequence[str], most: int = 5) -> Content:
    more = [f"{len(names) - most:,} more"] if len(names) > most else []
    return in_words([*map(named, names[:most]), *more])
