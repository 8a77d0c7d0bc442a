"""Charts as inline SVG. Positions are percentages, so text keeps its size on any screen."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from tailflower.report.axes import Axis
from tailflower.report.markup import Content, Html, shortened, tag

_MOST_POINTS = 400
_LETTER, _LINE = 0.85, 5.5
"""The room that text takes, in percent of a plot as wide as the page."""


class Line(NamedTuple):
    title: str
    style: str
    values: Mapping[int, float]


class Dot(NamedTuple):
    name: str
    style: str
    x: float
    y: float
    remark: str
    whisker: tuple[float, float] | None = None


def frame(about: str, x: Axis, y: Axis, height: int, *marks: Content, grid: bool = True) -> Html:
    """The axes around `marks`. `about` is for those who can't see them."""
    parts: list[Content] = []
    for value, label in y.ticks.items():
        at = _down(y, value)
        parts.append(tag("line", x2="100%", y1=at, y2=at) if grid else None)
        parts.append(tag("text", label, x=-8, y=at, dy=4, text_anchor="end"))
    for value, label in x.ticks.items():
        parts.append(tag("text", label, x=_along(x, value), y="100%", dy=17, text_anchor="middle"))
    parts.append(tag("text", x.title, x="50%", y="100%", dy=35, text_anchor="middle"))
    parts.append(tag("text", y.title, y=-9))
    widest = max(map(len, y.ticks.values()), default=0)
    picture = tag("svg", parts, marks, height=height, role="img", aria_label=about)
    return tag("div.plot", picture, style=f"padding-left:{max(46, 14 + 7 * widest)}px")


def marker(x: Axis, value: float, label: str) -> Content:
    at, side = _along(x, value), -1 if x.at(value) > 50 else 1
    anchor = "start" if side > 0 else "end"
    text = tag("text.label", label, x=at, y="100%", dx=6 * side, dy=-7, text_anchor=anchor)
    return tag("line.mark", x1=at, x2=at, y2="100%"), text


def line_chart(
    about: str, x: Axis, y: Axis, lines: Sequence[Line], *marks: Content, height: int = 150
) -> Content:
    paths, ends = [], []
    for line in lines:
        points = _thinned(list(line.values.items()))
        path = "L".join(f"{x.at(a):.2f} {100 - y.at(b):.1f}" for a, b in points)
        paths.append(tag(f"path.{line.style}", d=f"M{path}"))
        for a, b in points[-1:]:
            ends.append(tag(f"circle.{line.style}", cx=_along(x, a), cy=_down(y, b), r=2.5))
    stretched = tag("svg", paths, viewBox="0 0 100 100", preserveAspectRatio="none")
    keys = (
        (tag("svg", tag(f"path.{line.style}", d="M0 4H24"), width=24, height=8), line.title)
        for line in lines
    )
    chart = frame(about, x, y, height, stretched, ends, marks)
    return chart, legend(keys) if len(lines) > 1 else None


def scatter(about: str, x: Axis, y: Axis, dots: Sequence[Dot]) -> Html:
    """Where there are few dots, each gets its whisker, and its name if there is room."""
    few = len(dots) <= 30
    radius = 5 if few else 3.5 if len(dots) <= 200 else 2
    marks: list[Content] = []
    for dot in dots:
        at = _along(x, dot.x)
        if few and dot.whisker:
            low, high = (_down(y, end) for end in dot.whisker)
            marks.append(tag(f"line.whisker.{dot.style}", x1=at, x2=at, y1=low, y2=high))
        tip = tag("title", f"{shortened(dot.name, 60)}: {dot.remark}")
        marks.append(tag(f"circle.{dot.style}", tip, cx=at, cy=_down(y, dot.y), r=radius))
    return frame(about, x, y, 230, marks, _names(x, y, dots) if few else None)


def legend(entries: Iterable[Content]) -> Html:
    return tag("p.legend", (tag("span", entry) for entry in entries))


def swatch(style: str, title: str) -> Content:
    return tag(f"i.swatch.{style}"), title


def bar(share: float, style: str) -> Html:
    return tag(f"span.bar.{style}", tag("i", style=f"width:{100 * min(max(share, 0), 1):.0f}%"))


def _names(x: Axis, y: Axis, dots: Sequence[Dot]) -> Iterator[Html]:
    taken = [(x.at(dot.x) - 0.5, x.at(dot.x) + 0.5, y.at(dot.y)) for dot in dots]
    for dot in sorted(dots, key=lambda dot: dot.y):
        name, centre = shortened(dot.name, 18), x.at(dot.x)
        for lower, side in product((0, 1), (1, -1)):
            left, right = sorted((centre + side, centre + side * (1.2 + _LETTER * len(name))))
            level = y.at(dot.y) - lower * _LINE
            free = all(b < left or a > right or abs(at - level) > _LINE for a, b, at in taken)
            if free and left >= 0 and right <= 100 and level >= 0:
                taken.append((left, right, level))
                anchor = "start" if side > 0 else "end"
                place = {"x": _along(x, dot.x), "y": f"{100 - level:.1f}%", "dx": 8 * side, "dy": 4}
                yield tag("text.label.name", name, text_anchor=anchor, **place)
                break


def _thinned(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Each stretch keeps its lowest and its highest point, so that no spike is lost."""
    if len(points) <= _MOST_POINTS:
        return points
    step, kept = 2 * len(points) // _MOST_POINTS + 1, {points[0], points[-1]}
    for start in range(0, len(points), step):
        stretch = sorted(points[start : start + step], key=lambda point: point[1])
        kept |= {stretch[0], stretch[-1]}
    return sorted(kept)


def _along(x: Axis, value: float) -> str:
    return f"{x.at(value):.1f}%"


def _down(y: Axis, value: float) -> str:
    return f"{100 - y.at(value):.1f}%"
