"""A model's scores, in the words of a verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from ildl_local.metrics import HIGHER_IS_BETTER
from tailflower.report.class_scores import ClassScores, wilson
from tailflower.report.markup import Content, Html, named, tag, tiles
from tailflower.report.stored import Scores, numbers_of
from tailflower.report.wording import percent, some_names
from tailflower_core.data.names import counted
from tailflower_core.metrics import GROUPS

FEW_SAMPLES = 30
MEASURES = {
    "chebyshev": ("Chebyshev", "The largest error in any one label's degree"),
    "kl": ("KL divergence", "The information lost by using the prediction"),
    "cosine": ("Cosine", "How closely the two distributions point the same way"),
    "intersection": ("Intersection", "The share of the distribution that the prediction covers"),
    "clark": ("Clark", "Errors relative to each degree, squared; strict on small degrees"),
    "canberra": ("Canberra", "Errors relative to each degree, summed"),
    "euclidean": ("Euclidean", "The straight distance between the two distributions"),
    "euclidean_head": ("Euclidean, head", "The same, over the labels that are often described"),
    "euclidean_tail": ("Euclidean, tail", "The same, over the labels that are seldom described"),
}


class Findings(NamedTuple):
    headline: Content
    tiles: Html | None
    points: list[Content]


def verdict(findings: Findings, *notices: Content) -> Html:
    """`notices` are what a reader must know before the figures."""
    return tag(
        "section.verdict",
        (tag("p.notice", notice) for notice in notices if notice),
        tag("h2", findings.headline),
        findings.tiles,
        tag("ul", (tag("li", point) for point in findings.points)),
    )


def point(lead: str, *rest: Content, warning: bool = False) -> Content:
    return tag("strong.warning" if warning else "strong", lead), " ", rest


def class_findings(scores: ClassScores, model: str, where: str) -> Findings:
    """`model` and `where` fit into: "{model} is right on 80% of {where}"."""
    numbers = scores.numbers
    headline = f"{model} is right on {percent(numbers['accuracy'])} of {where}"
    if "tail" in numbers:
        headline += f", and on {percent(numbers['tail'])} in the rare classes"
    elif "balanced_accuracy" in numbers:
        headline += f", and on {percent(numbers['balanced_accuracy'])} if all classes count alike"
    headline += "."
    if scores.tested and len(scores.measured) > 1 and not _beats_guessing(scores):
        headline = f"{model} is not clearly better than guessing: it is right on "
        headline += f"{percent(numbers['accuracy'])} of {where}."
    return Findings(headline, tiles(_class_tiles(scores)), list(_class_points(scores)))


def _beats_guessing(scores: ClassScores) -> bool:
    measured = list(scores.measured)
    return scores.numbers["balanced_accuracy"] - (scores.margin(measured) or 0) > 1 / len(measured)


def _class_tiles(scores: ClassScores) -> Iterator[tuple[str, Content, str]]:
    def written(key: str, margin: float | None) -> Content:
        within = None if margin is None else tag("span", f" ±{100 * margin:.1f}")
        return percent(scores.numbers[key]), within

    tested, margin = sum(scores.tested or ()), None
    if tested:
        low, high = wilson(scores.numbers["accuracy"], tested)
        margin = (high - low) / 2
    yield "Accuracy", written("accuracy", margin), counted(tested, "sample") if tested else ""
    for key in ("balanced_accuracy", *GROUPS):
        if key in scores.numbers:
            title, members = "Balanced accuracy", list(scores.measured)
            if key in GROUPS:
                title = f"{key.title()} recall"
                members = [n for n in members if scores.group_of.get(n) == key]
            remark = f"mean of {counted(len(members), 'class', 'classes')}" if members else ""
            yield title, written(key, scores.margin(members)), remark


def _class_points(scores: ClassScores) -> Iterator[Content]:
    measured, names, tested = scores.measured, scores.classes, scores.tested
    if not measured:
        return
    if tested and len(measured) > 1:
        commonest = max(tested) / sum(tested)
        beaten = scores.numbers["accuracy"] > commonest
        yield point(
            "Against guessing.",
            f"Always naming the commonest class would be right on {percent(commonest)}",
            "" if beaten else ", which is at least as often as the model",
            f". Any blind guess has a balanced accuracy of {percent(1 / len(measured))}.",
            warning=not beaten,
        )
    weakest = min(measured, key=measured.__getitem__)
    if never := [names[n] for n, recall in measured.items() if recall == 0]:
        lead = f"{counted(len(never), 'class is', 'classes are')} never recognised:"
        yield point(lead, some_names(never), ".", warning=True)
    elif measured[weakest] < 1:
        of = f" of its {counted(tested[weakest], 'sample')}" if tested else " of its samples"
        found = f": the model finds {percent(measured[weakest])}{of}."
        yield point("The weakest class", "is “", named(names[weakest]), "”", found)
    if untested := [names[n] for n in scores.order if n not in measured]:
        lead = f"{counted(len(untested), 'class has', 'classes have')} no samples to be tested on,"
        yield point(lead, "and no figure here covers ", some_names(untested), ".", warning=True)
    if tested and (few := sum(0 < count < FEW_SAMPLES for count in tested)):
        yield point(
            "Thin evidence.",
            f"{counted(few, 'class is', 'classes are')} tested on fewer than {FEW_SAMPLES} samples,"
            " so chance alone can move such a class's recall a long way.",
        )


def distribution_findings(
    scores: Scores, baseline: Scores | None, model: str, where: str
) -> Findings:
    """`baseline` is what the training rows' mean distribution scores on the same rows."""
    numbers, plain = numbers_of(scores), numbers_of(baseline)
    headline = f"{model} matches {percent(numbers['intersection'])} of a row's true distribution"
    headline += f", averaged over {where}."
    points: list[Content] = []
    if shared := [key for key in MEASURES if key in numbers and key in plain]:
        won = sum(is_better(key, numbers[key], plain[key]) for key in shared)
        if 2 * won <= len(shared):
            headline += " That is no clear gain over ignoring the features."
        elif "intersection" in plain:
            headline += f" Ignoring the features would match {percent(plain['intersection'])}."
        points.append(
            point(
                "Against a constant answer.",
                f"The model is better on {won} of {len(shared)} measures than giving every row "
                "the mean distribution of the training rows.",
                warning=2 * won <= len(shared),
            )
        )
    if "chebyshev" in numbers:
        error = f"is off by {numbers['chebyshev']:.3f} on average, where a row's degrees sum to 1."
        points.append(point("A row's worst label", error))
    shown = [
        (MEASURES[key][0], f"{numbers[key]:.4f}", f"{direction(key)} is better")
        for key in list(MEASURES)[:4]
        if key in numbers
    ]
    return Findings(headline, tiles(shown), points)


def direction(measure: str) -> str:
    return "higher" if measure in HIGHER_IS_BETTER else "lower"


def is_better(measure: str, value: float, other: float) -> bool:
    return value > other if measure in HIGHER_IS_BETTER else value < other
