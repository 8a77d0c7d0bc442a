"""What FedReLa moved: between which classes, and some of the samples."""

from collections.abc import Sequence
from pathlib import PurePath

from tailflower.report.markup import Content, Html, figure, named, table, tag
from tailflower.report.stored import Moved
from tailflower_core.data.names import counted

FLOWS_LISTED = 8
_WHY = (
    "FedReLa gives some samples the label of a class that they resemble and that is rarer at their "
    "site, to win that class more room. It does so on purpose: the first label was not found to "
    "be wrong, and the data itself is unchanged."
)


def relabeling(
    total: int, flows: Sequence[tuple[str, str, int]], samples: Sequence[Moved], warning: Content
) -> Content:
    """`flows` are the largest counts of labels moved from one class to another."""
    if not total:
        return None
    rows = [(named(old), named(new), f"{count:,}") for old, new, count in flows]
    listed = table(("From", "To", "Samples"), rows, words=2)
    moves = figure("The largest moves", f"{counted(total, 'label')} moved in all.", listed)
    if not samples:
        return tag("p", _WHY), moves
    caption = f"{len(samples):,} of the {total:,}, taken at even steps from all of them. "
    caption = "All of them. " if len(samples) == total else caption
    shown = _images(samples) if any(sample.png for sample in samples) else _rows(samples)
    notice = tag("strong.warning", warning) if warning else None
    return tag("p", _WHY), moves, figure("Re-labeled samples", (caption, notice), shown)


def _images(samples: Sequence[Moved]) -> Html:
    def card(sample: Moved) -> Html:
        image = tag("img", src=f"data:image/png;base64,{sample.png}", alt=_name(sample)[-200:])
        move = named(sample.original, 24), " → ", tag("b", named(sample.new, 24))
        where = tag("small", named(sample.site or "", 18)), tag("small", named(_name(sample), 36))
        return tag("div", image, move, where)

    return tag("div.gallery", map(card, samples))


def _rows(samples: Sequence[Moved]) -> Html:
    def row(sample: Moved) -> list[Content]:
        site = [named(sample.site)] if sample.site else []
        move = named(sample.original), named(sample.new), f"{sample.probability:.0%}"
        return [named(_name(sample), 60), *site, *move]

    headings = ["Sample", *["Site"] * bool(samples[0].site), "From", "To", "Chance of the move"]
    return table(headings, map(row, samples), words=len(headings) - 1)


def _name(sample: Moved) -> str:
    """Without the folders of the machine that ran it."""
    path = PurePath(sample.name)
    return path.name if path.is_absolute() else sample.name
