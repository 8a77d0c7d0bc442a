"""A comparison's tables as plain text, from which each form that people read is made."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tailflower.comparison.results import ArmResult, Comparison, Spread
from tailflower.report.wording import NONE, size, time_taken
from tailflower_core.text import listing


class Table(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]
    words: int
    """So many columns name the arm, and the rest hold figures."""


def tables(comparison: Comparison) -> Iterator[Table]:
    shares, seeds = comparison.task == "classification", len(comparison.seeds)
    scale, digits = (100, 1) if shares else (1, 4)
    what = "Mean ± sample deviation over the seeds" if seeds > 1 else "One seed, so no deviation"

    def table(
        title: str,
        caption: str,
        columns: list[str],
        row: Callable[..., list[str]],
        arms: list[ArmResult] = comparison.arms,
    ) -> Table:
        varied = comparison.varied
        rows = [[*(v or NONE for v in arm.values.values()), *row(arm)] for arm in arms]
        return Table(title, caption, [*varied, *columns], rows, len(varied))

    def cell(arm: ArmResult, spread: Spread, sign: str = "") -> str:
        if spread.mean is None:
            return NONE if arm.finished else "failed"
        text = f"{scale * spread.mean:{sign}z.{digits}f}"
        if spread.deviation is not None:
            text += f" ± {scale * spread.deviation:.{digits}f}"
        return text if len(spread.by_seed) == seeds else f"{text} (n={len(spread.by_seed)})"

    def scores(arm: ArmResult) -> list[str]:
        return [cell(arm, arm.spread(score)) for score in comparison.scores]

    def differences(arm: ArmResult) -> list[str]:
        if arm.against is None:
            return ["reference", *[""] * (len(titles) - 1)]
        return [cell(arm, arm.difference(score), "+") for score in comparison.scores]

    def costs(arm: ArmResult) -> list[str]:
        means = ((arm.spread(figure).mean, written) for figure, (_, written) in spent.items())
        return [f"{arm.finished} of {seeds}", *(NONE if m is None else w(m) for m, w in means)]

    titles = list(comparison.scores.values())
    spent: dict[str, tuple[str, Callable[[float], str]]] = {
        "seconds": ("time", time_taken),
        "bytes": ("traffic", size),
    }
    if shares:
        spent["share_moved"] = ("labels moved", "{:.2%}".format)
    unit = "in percent" if shares else "where lower is better"
    yield table("Scores", f"After the last round, {unit}. {what}.", titles, scores)
    by_seed = f"seed by seed{', in points' if shares else ''}. {what}."
    if paired := _pairs(comparison):
        caption = f"Each arm less the first one on the same data and partition, {by_seed}"
        yield table("Paired differences", caption, titles, differences)
    if 0 < _pairs(within := comparison.within_last_key()) < paired:
        caption = f"Each arm less the first that differs from it in the last key alone, {by_seed}"
        yield table("Differences by the last key", caption, titles, differences, within.arms)
    caption = "Means over the finished runs. Shared rounds count in full for every arm."
    yield table("Costs", caption, ["finished", *(title for title, _ in spent.values())], costs)


def _pairs(comparison: Comparison) -> int:
    return sum(arm.against is not None for arm in comparison.arms)


def cautions(comparison: Comparison) -> list[str]:
    """What a reader must know before the figures."""
    lines = []
    if failures := comparison.failures:
        runs = len(comparison.arms) * len(comparison.seeds)
        lines.append(
            f"{len(failures)} of {runs} runs failed, and are in no mean. A figure from fewer "
            "seeds than the others gives their number as n, and may flatter its arm."
        )
    on_sites = [
        arm.name
        for arm in comparison.arms
        if any(outcome.scored_on == "sites" for outcome in arm.outcomes.values())
    ]
    if on_sites:
        lines.append(
            f"Scored on each site's own held-out rows, not the whole test set: {listing(on_sites)}."
        )
    return lines


def subtitle(comparison: Comparison) -> str:
    seeds = listing([str(seed) for seed in comparison.seeds], most=20)
    return f"Varied: {', '.join(comparison.varied)}. Seeds: {seeds}."
