"""A comparison's `report.html`."""

from tailflower.comparison.results import ArmResult, Comparison
from tailflower.comparison.tables import cautions, subtitle, tables
from tailflower.report import axes
from tailflower.report.markup import Content, figure, named, page, section, shortened, table, tag
from tailflower.report.plots import frame

_MOST_ARMS_DRAWN, _ROW_HEIGHT = 100, 24
_DRAWN = {"balanced_accuracy": "head", "tail": "tail", "chebyshev": "head", "kl": "medium"}


def comparison_page(comparison: Comparison) -> str:
    sections = {
        made.title: [
            tag("p.remark", made.caption),
            table(
                made.headings, ([named(cell, 80) for cell in row] for row in made.rows), made.words
            ),
        ]
        for made in tables(comparison)
    }
    paired = any(arm.against for arm in comparison.arms)
    charts = [_chart(comparison, score, paired) for score in comparison.scores if score in _DRAWN]
    failures = [tag("li", line) for line in comparison.failures]
    return page(
        comparison.folder.name,
        subtitle(comparison),
        (tag("p.notice", line) for line in cautions(comparison)),
        (section(title, content) for title, content in sections.items()),
        section("Seed by seed", charts),
        section("Failed runs", tag("ul", failures) if failures else None),
    )


def _chart(comparison: Comparison, score: str, paired: bool) -> Content:
    """A row for each arm, with a small dot for each seed and a large one for the mean."""
    measure = ArmResult.difference if paired else ArmResult.spread
    spreads = [(arm, measure(arm, score)) for arm in comparison.arms]
    values = [value for _, spread in spreads for value in spread.by_seed.values()]
    if not values or len(spreads) > _MOST_ARMS_DRAWN:
        return None
    scale, unit = 1, ""
    if comparison.task == "classification":
        scale, unit = 100, "points" if paired else "percent"
    x = axes.from_zero(unit, [scale * value for value in values])
    names: dict[float, str] = {
        row: shortened(", ".join(filter(None, arm.values.values())), 32)
        for row, (arm, _) in enumerate(spreads)
    }
    y = axes.Axis("", len(spreads) - 0.5, -0.5, names)

    def dot(row: int, value: float, about: str, **look: float) -> Content:
        place = {"cx": f"{x.at(scale * value):.1f}%", "cy": f"{100 - y.at(row):.1f}%"}
        tip = tag("title", f"{about}: {scale * value:.4g}")
        return tag(f"circle.{_DRAWN[score]}", tip, **place, **look)

    zero = f"{x.at(0):.1f}%"
    marks: list[Content] = [tag("line.mark", x1=zero, x2=zero, y2="100%")]
    for row, (_, spread) in enumerate(spreads):
        marks += (dot(row, v, f"seed {s}", r=3, opacity=0.45) for s, v in spread.by_seed.items())
        marks.append(None if spread.mean is None else dot(row, spread.mean, "mean", r=5))
    title = comparison.scores[score]
    title = title[0].upper() + title[1:] + (", less the reference's" if paired else "")
    caption = "A small dot is a seed, and a large one the mean."
    return figure(title, caption, frame(title, x, y, _ROW_HEIGHT * len(spreads), marks))
