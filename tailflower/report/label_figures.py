"""A label-distribution model, measure by measure and label by label."""

from collections.abc import Mapping, Sequence

from tailflower.report import axes
from tailflower.report.findings import MEASURES, direction
from tailflower.report.markup import Content, Html, figure, long_table, named, table
from tailflower.report.plots import Dot, bar, scatter
from tailflower.report.stored import Scores, list_of, numbers_of
from tailflower.report.wording import NONE

CONSTANT = "Constant answer"


def measure_list(models: Mapping[str, Scores | None]) -> Html | None:
    """A column for each model that has scores."""
    known = {title: found for title, scores in models.items() if (found := numbers_of(scores))}
    rows = [
        [title, meaning, direction(key)]
        + [f"{scores[key]:.4f}" if key in scores else NONE for scores in known.values()]
        for key, (title, meaning) in MEASURES.items()
        if any(key in scores for scores in known.values())
    ]
    caption = "Each is a mean over the rows."
    if CONSTANT in known:
        caption += " The constant answer is the mean distribution of the training rows."
    listed = table(("Measure", "What it is", "Better if", *known), rows, words=3)
    return figure("Every measure", caption, listed) if rows else None


def by_label(labels: Sequence[str], scores: Scores, totals: Sequence[float] | None) -> Content:
    """`totals` are the labels' degrees, summed over the training rows."""
    true, predicted, error = (
        list_of(scores, key, len(labels))
        for key in ("true_degree", "predicted_degree", "degree_error")
    )
    if not (true and predicted and error):
        return None
    sizes = totals or true
    order = sorted(range(len(labels)), key=lambda n: -sizes[n])
    dots = [
        Dot(labels[n], "head", sizes[n], ratio, f"{ratio:.0%} of its true degree")
        for n in order
        if true[n] > 0
        for ratio in [predicted[n] / true[n]]
    ]
    title = "Predicted degree against label size"
    caption = "Each dot is a label. Below 100% the model gives it less than its due, which is how "
    caption += "a rare label is neglected."
    measure = "degree summed over the training rows" if totals else "mean true degree"
    x = axes.falling_sizes(measure, [dot.x for dot in dots])
    ratios = [1.0, *(dot.y for dot in dots)]
    y = axes.from_zero("mean predicted degree, of the true one", ratios, "{:.0%}".format)
    largest = max(*true, *predicted)
    listed = long_table(
        ("Label", "Mean error", "Mean true degree", "Mean predicted degree"),
        order,
        lambda n: (
            named(labels[n]),
            f"{error[n]:.4f}",
            (f"{true[n]:.4f}", bar(true[n] / largest, "plain")),
            (f"{predicted[n]:.4f}", bar(predicted[n] / largest, "head")),
        ),
    )
    plotted = figure(title, caption, scatter(title, x, y, dots))
    return plotted, figure("Every label", "The largest first.", listed)
