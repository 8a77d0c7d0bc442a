"""`summary.json`: how a run ended, and its scores."""

from collections.abc import Iterator, Mapping
from typing import Any

from server.run_folder import METRICS, TRACE, RunFolder
from strategies.base.trained import Groups, scalars
from tailflower_core.files import read_lines
from tailflower_core.metrics import GROUPS
from tailflower_core.tensor_files import FORMAT_VERSION


def by_model(scores: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """From `{"global.accuracy": 1}` to `{"global": {"accuracy": 1}}`."""
    nested: dict[str, dict[str, Any]] = {}
    for key, value in (scores or {}).items():
        model, _, name = key.partition(".")
        nested.setdefault(model, {})[name] = value
    return nested


def summarise(
    folder: RunFolder,
    status: str,
    done: int,
    groups: Groups | None,
    test: Mapping[str, Any] | None = None,
    sites: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Without `test`, the scores are the sites' held-out ones, or else the last recorded."""
    plan, classes = folder.plan, folder.plan.data.classes
    before = plan.relabel.round - 1 if plan.relabel else None
    earlier, latest, recorded = None, None, {}
    for round_, its_scores in _recorded_scores(folder, done):
        latest, recorded = round_, its_scores
        if round_ == before and round_ < done:
            earlier = its_scores
    if before and folder.experiment.test is None and not _same_sites(folder, before + 1, sites):
        earlier = None

    final = test or (sites and (sites.get("global") or sites.get("personal")))
    scores = dict(final or recorded)
    if plan.data.task == "classification":
        scores = dict.fromkeys(("accuracy", "balanced_accuracy", *GROUPS)) | scores
    return {
        "version": FORMAT_VERSION,
        "status": status,
        "rounds": done,
        "seconds": round(sum(line["seconds"] for line in read_lines(folder.path / TRACE)), 2),
        "task": plan.data.task,
        "strategy": plan.strategy.name,
        "classes": list(classes),
        "groups": groups and {k: [classes[index] for index in v] for k, v in groups.items()},
        "scored_on": "sites" if folder.experiment.test is None or (final and not test) else "test",
        "scored_round": done if final else latest,
        "test": scores,
        "before_relabel": {"round": before, **scalars(earlier)} if earlier else None,
        "sites": sites,
    }


def _recorded_scores(folder: RunFolder, done: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for line in read_lines(folder.path / METRICS):
        # The sites score the model that they receive, which is the round before's.
        for key, round_ in (("sites", line["round"] - 1), ("test", line["round"])):
            if line.get(key) and round_ <= done:
                yield round_, line[key]


def _same_sites(folder: RunFolder, round_: int, sites: Mapping[str, Any] | None) -> bool:
    """Whether that round's sites gave the final scores. Means over others can't be compared."""
    attempts = (line for line in read_lines(folder.path / TRACE) if line["round"] == round_)
    then = {site for attempt in attempts if attempt["applied"] for site in attempt["accepted"]}
    at_the_end = (sites or {}).get("each", {})
    return {site for site, scores in at_the_end.items() if scores} <= then <= at_the_end.keys()
