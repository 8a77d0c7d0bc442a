"""HTML in which every string is text, unless `tag` made it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from typing import TypeAlias, TypeVar

from tailflower_core import __version__
from tailflower_core.text import printable


class Html(str):
    """Markup. Any other string is escaped."""


Content: TypeAlias = "str | Iterable[Content] | None"

Item = TypeVar("Item")

_ROWS_SHOWN, _ROWS_KEPT = 10, 200
_VOID = {"img", "meta", "link", "br"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(content if content.isprintable() else printable(content), quote=False))
    return Html("".join(map(joined, content or ())))


def tag(selector: str, /, *content: Content, **attributes: object) -> Html:
    """`tag("p.note", text, aria_label=...)`: the element, then its classes."""
    name, _, classes = selector.partition(".")
    start = f'{name} class="{classes.replace(".", " ")}"' if classes else name
    for key, value in attributes.items():
        if value is not None:
            start += f' {key.replace("_", "-")}="{escape(printable(str(value)))}"'
    return Html(f"<{start}>" if name in _VOID else f"<{start}>{joined(content)}</{name}>")


def shortened(text: str, most: int) -> str:
    """Without its middle, since long names often differ only at the end."""
    end = most // 3
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def named(name: str, most: int = 40) -> Html:
    """A user's name for something, which can neither fill the page nor turn its text around."""
    return tag("bdi", shortened(name, most), title=name[:300] if len(name) > most else None)


def section(title: str, *content: Content) -> Html | None:
    """None if there is nothing to put in it."""
    body = joined(content)
    return tag("section", tag("h2", title), body) if body else None


def figure(title: str, caption: Content, *content: Content) -> Html:
    return tag("figure", tag("figcaption", tag("h3", title), tag("p", caption)), content)


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], words: int = 1) -> Html:
    """The first `words` columns hold words, and the others numbers."""

    def row(cell: str, values: Sequence[Content]) -> Html:
        return tag("tr", (tag(cell + ".words" * (n < words), v) for n, v in enumerate(values)))

    style = "table.list" + ".narrow" * (len(headings) <= 3)
    body = tag("tbody", (row("td", values) for values in rows))
    return tag("div.scroll", tag(style, tag("thead", row("th", headings)), body))


def tiles(facts: Iterable[tuple[str, Content, str]]) -> Html | None:
    """Headline figures, each with a title and a remark."""
    made = [
        tag("div", tag("dt", title), tag("dd", tag("b", value), tag("small", remark)))
        for title, value, remark in facts
    ]
    return tag("dl.tiles", made) if made else None


def page(title: str, subtitle: Content, *sections: Content) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · Tailflower"),
        tag("style", Html(style)),
    )
    written = f"Written by Tailflower {__version__} on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC."
    header = tag("header", tag("h1", named(title, 80)), tag("p", subtitle))
    body = tag("body", header, tag("main", sections), tag("footer", written))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def long_table(
    headings: Sequence[str],
    items: Sequence[Item],
    row: Callable[[Item], Sequence[Content]],
    words: int = 1,
) -> Content:
    """Of many rows, the first few, and more of them folded away."""
    if len(items) <= 2 * _ROWS_SHOWN:
        return table(headings, map(row, items), words)
    folded = items[_ROWS_SHOWN:_ROWS_KEPT]
    more = f"The other {len(folded):,}"
    if len(items) > _ROWS_KEPT:
        more = f"The next {len(folded):,}, of {len(items):,} in all"
    rest = tag("details", tag("summary", more), table(headings, map(row, folded), words))
    return table(headings, map(row, items[:_ROWS_SHOWN]), words), rest
