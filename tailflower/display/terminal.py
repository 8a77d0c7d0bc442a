"""The console, and how scores and times are written."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tailflower_core.text import printable

_MOST_ROWS = 100
_SHOWN = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "head": "head",
    "medium": "medium",
    "tail": "tail",
}
_DISTANCES = {
    "chebyshev": "Chebyshev",
    "kl": "KL",
    "cosine": "cosine",
    "intersection": "intersection",
}


def plain_console() -> Console:
    """Reads no markup, since class and site names are the user's text."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest numbers. A long table shows both its ends."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number < left else "right", overflow="fold")
    if len(rows) > _MOST_ROWS:
        half = _MOST_ROWS // 2
        rows = [*rows[:half], [f"({len(rows) - _MOST_ROWS:,} more)"], *rows[-half:]]
    for row in rows:
        table.add_row(*map(printable, row))
    plain_console().print(table, soft_wrap=False)


def written_scores(scores: Mapping[str, Any]) -> dict[str, str]:
    """The headline scores that are known, by title."""
    known = {name: value for name, value in scores.items() if value is not None}
    shares = {title: f"{known[name]:.1%}" for name, title in _SHOWN.items() if name in known}
    return shares | {title: f"{known[n]:.4f}" for n, title in _DISTANCES.items() if n in known}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
        if minutes >= 60
        else f"{minutes}:{rest:02d}"
    )
