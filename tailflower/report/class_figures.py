"""A classifier, class by class: recall against size, the list, and the confusion matrix."""

import numpy as np

from tailflower.report import axes, maps
from tailflower.report.class_scores import ClassScores
from tailflower.report.markup import Content, Html, figure, long_table, named, table, tag
from tailflower.report.plots import Dot, bar, legend, scatter, swatch
from tailflower.report.wording import NONE, percent
from tailflower_core.data.names import counted

_MISTAKES_LISTED = 10


def recall_by_size(scores: ClassScores) -> Html | None:
    sizes, measured = scores.counts or scores.tested, scores.measured
    if not (sizes and measured):
        return None
    kind = "training" if scores.counts else "test"
    dots = [
        Dot(
            scores.classes[n],
            scores.group_of.get(n, "plain"),
            sizes[n],
            recall,
            f"{percent(recall)}, {sizes[n]:,} samples",
            scores.interval(n),
        )
        for n, recall in measured.items()
    ]
    caption = "Recall is the share of a class that the model finds. Each dot is a class."
    if not scores.counts:
        caption += " The sites keep their class counts, so sizes here are those in the test set."
    if scores.tested and len(dots) <= 30:
        caption += " Its line is a 95% interval."
    x = axes.falling_sizes(f"{kind} samples in the class", [dot.x for dot in dots])
    title = "Recall against class size"
    keys = legend(swatch(group, group) for group, members in scores.groups.items() if members)
    return figure(title, caption, scatter(title, x, axes.shares("recall"), dots), keys)


def class_list(scores: ClassScores, personal: ClassScores | None = None) -> Html | None:
    """The weakest classes first. `personal` is a second model, scored on the same samples."""
    measured = scores.measured
    if not measured:
        return None

    def recall(of: ClassScores, n: int) -> Content:
        value = of.recall[n] if of.recall else None
        return percent(value), bar(value or 0, scores.group_of.get(n, "plain"))

    def interval(n: int) -> str:
        ends = scores.interval(n)
        return f"{ends[0]:.0%} to {ends[1]:.0%}" if ends else NONE

    counts, tested = scores.counts or (), scores.tested or ()
    columns = {
        "Class": lambda n: named(scores.classes[n]),
        "Group": scores.groups and (lambda n: scores.group_of.get(n, NONE)),
        "Trained on": counts and (lambda n: f"{counts[n]:,}"),
        "Tested on": tested and (lambda n: f"{tested[n]:,}"),
        "95% interval": tested and interval,
        "Recall": lambda n: recall(scores, n),
        "With the personal model": personal and (lambda n: recall(personal, n)),
    }
    shown = {heading: cell for heading, cell in columns.items() if callable(cell)}
    listed = long_table(
        list(shown),
        sorted(scores.order, key=lambda n: measured.get(n, 2)),
        lambda n: [cell(n) for cell in shown.values()],
        words=2 if scores.groups else 1,
    )
    return figure("Every class", "The weakest first.", listed)


def confusion(scores: ClassScores) -> Content:
    if scores.confusion is None:
        return None
    counts = scores.confusion[np.ix_(scores.ranked, scores.ranked)].astype(np.float64)
    names = [scores.classes[n] for n in scores.ranked]
    blocks = maps.pooled(counts)
    # The root lets a mistake of a few percent show beside the diagonal.
    shades = np.sqrt(blocks / blocks.sum(1, keepdims=True).clip(min=1))
    title = "Confusion matrix"
    caption = "A row for each true class, the largest first, and a column for each answer."
    caption += f" Colour shows the share of the row.{maps.pooling_remark(counts)}"
    if maps.fits_a_table(counts):
        shown = maps.shaded_table(names, names, counts, shades, "true ↓  answered →")
    else:
        x = axes.counting("class answered, by rank in size", len(names))
        shown = maps.picture(title, x, names, "true class, by rank in size", {"blue": shades})
    return tag("div.pair.wide-first", figure(title, caption, shown), _mistakes(scores))


def largest_off_diagonal(matrix: np.ndarray, most: int) -> list[tuple[int, int, int]]:
    """The row, the column and the count of the largest cells."""
    rows, columns = np.nonzero(matrix * ~np.eye(len(matrix), dtype=bool))
    counts = matrix[rows, columns]
    top = np.argsort(-counts, kind="stable")[:most]
    return list(zip(rows[top].tolist(), columns[top].tolist(), counts[top].tolist(), strict=True))


def _mistakes(scores: ClassScores) -> Html | None:
    assert scores.confusion is not None
    assert scores.tested is not None
    names, tested = scores.classes, scores.tested
    rows = [
        (named(names[true], 24), named(names[answer], 24), f"{count:,} of {tested[true]:,}")
        for true, answer, count in largest_off_diagonal(scores.confusion, _MISTAKES_LISTED)
    ]
    wrong = counted(sum(tested) - int(scores.confusion.trace()), "mistake")
    listed = table(("True class", "Taken for", "Samples"), rows, words=2)
    return figure("The commonest mistakes", f"Of {wrong} in all.", listed) if rows else None
