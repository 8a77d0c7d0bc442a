"""`summary.json`: how a run ended, and its scores."""

from collections.abc import Mapping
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
    wanted: dict[int | None, dict[str, Any]] = {}
    latest: int | None = None
    for line in read_lines(folder.path / METRICS):
        # The sites score the model that they receive, which is the round before's.
        for key, round_ in (("sites", line["round"] - 1), ("test", line["round"])):
            if line.get(key) and round_ <= done:
                wanted = {before: wanted.get(before, {}), round_: line[key]}
                latest = round_

    final = test or (sites and (sites.get("global") or sites.get("personal")))
    scores = dict(final or wanted.get(latest, {}))
    if plan.data.task == "classification":
        scores = dict.fromkeys(("accuracy", "balanced_accuracy", *GROUPS)) | scores
    earlier = wanted.get(before) if before and done > before else None
    if earlier and folder.experiment.test is None and sites:
        # Means over different sites can't be compared.
        tried = (
            t for t in read_lines(folder.path / TRACE) if t["round"] - 1 == before and t["applied"]
        )
        then = {site for line in tried for site in line["accepted"]}
        if then - set(sites["each"]) or {s for s, its in sites["each"].items() if its} - then:
            earlier = None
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
