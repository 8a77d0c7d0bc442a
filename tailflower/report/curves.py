"""A run's scores and loss, round by round."""

from tailflower.report import axes
from tailflower.report.findings import MEASURES, direction
from tailflower.report.markup import Content, Html, figure, tag
from tailflower.report.plots import Line, line_chart, marker
from tailflower.report.run_facts import Run
from tailflower_core.data.names import counted
from tailflower_core.metrics import GROUPS


def round_axis(run: Run) -> axes.Axis:
    return axes.counting("round", run.config.train.rounds)


def relabel_marker(run: Run, x: axes.Axis) -> Content:
    """Between the last round with the original labels and the first with the new."""
    relabel = run.config.relabel
    if relabel is None or relabel.round > x.high:
        return None
    what = "re-labeling" if relabel.quantile else "rate change"
    return marker(x, relabel.round - 0.5, f"{what}, round {relabel.round:,}")


def recall_curves(run: Run) -> Html | None:
    groups, x = run.groups or {}, round_axis(run)
    lines = [
        Line(f"{group}: {counted(len(groups[group]), 'class', 'classes')}", group, curve)
        for group in GROUPS
        if group in groups and (curve := run.curves.get(group))
    ]
    where = "On the test set." if run.on_test_set else "The mean over the sites' held-out data."
    if lines:
        title, y = "Head, medium and tail", axes.shares("mean recall")
        caption = "Ranked by size, head classes hold the first 75% of the training samples, medium"
        caption += " ones up to 95%, and the rare classes of the tail the rest."
        caption = "The config names the groups." if run.config.evaluate.groups else caption
    else:
        title, y, caption = "Accuracy", axes.shares("share right"), where
        if "accuracy" in run.curves:
            lines = [Line("accuracy", "head", run.curves["accuracy"])]
    if balanced := run.curves.get("balanced_accuracy"):
        lines.append(Line("all classes alike (balanced accuracy)", "overall", balanced))
    chart = line_chart(title, x, y, lines, relabel_marker(run, x), height=240)
    return figure(title, caption, chart) if lines else None


def measure_curves(run: Run) -> Content:
    x, figures = round_axis(run), []
    baseline = (run.truth and run.truth.baseline) or {}
    for key in ("chebyshev", "kl"):
        if curve := run.curves.get(key):
            title, meaning = MEASURES[key]
            lines = [Line("model", "head", curve)]
            if key in baseline:
                level = dict.fromkeys((1, run.config.train.rounds), float(baseline[key]))
                lines.append(Line("constant answer", "overall", level))
            y = axes.from_zero("", [value for line in lines for value in line.values.values()])
            chart = line_chart(title, x, y, lines, height=190)
            figures.append(figure(title, f"{meaning}; {direction(key)} is better.", chart))
    return tag("div.pair", figures) if figures else None


def loss_curve(run: Run) -> Html | None:
    if not run.loss:
        return None
    title, x, y = "Training loss", round_axis(run), axes.from_zero("", run.loss.values())
    chart = line_chart(title, x, y, [Line(title, "plain", run.loss)], relabel_marker(run, x))
    return figure(title, "The mean over all samples used.", chart)
