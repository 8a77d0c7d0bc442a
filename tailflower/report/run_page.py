"""The report of a simulation, or of a deployment's server."""

from pathlib import PurePath
from typing import Any

import numpy as np

from tailflower.report import class_figures, curves, gallery, label_figures, participation
from tailflower.report.class_scores import ClassScores
from tailflower.report.markup import Content, named, page, section, shortened, tag
from tailflower.report.run_facts import Run
from tailflower.report.run_verdict import run_verdict
from tailflower_core.config.settings import BUILT_IN_DATA
from tailflower_core.data.names import counted

_MOST_LISTED = 12


def run_page(run: Run) -> str:
    scores = ClassScores(run.classes, run.scores, run.record.class_counts, run.groups)
    sizes = participation.site_sizes(run)
    sites = list(sizes)
    return page(
        run.name,
        _subtitle(run, sizes),
        run_verdict(run, scores, _disclosure(run)),
        _classes(run, scores) if run.classifies else _labels(run),
        section("Re-labeling", _relabeling(run)),
        section(
            "The sites", participation.holdings(run, sites), participation.site_list(run, sizes)
        ),
        section("Participation, bytes and time", participation.participation(run, sites)),
        section("Settings", _settings(run)),
    )


def _subtitle(run: Run, sizes: dict[str, int | None]) -> Content:
    config, samples = run.config, sum(size or 0 for size in sizes.values())
    relabels = config.relabel and config.relabel.quantile
    kind = ("class", "classes") if run.classifies else ("label", "labels")
    parts = [
        "Simulation" if run.record.class_counts else "Deployment",
        PurePath(config.data.source or "").name,
        counted(len(run.classes), *kind),
        counted(samples, "training sample") if samples else "",
        counted(len(sizes), "site") if sizes else "",
        f"{config.strategy.name}{' with FedReLa' if relabels else ''}",
        str(config.model.name) if run.federated else "each site alone",
    ]
    return [(" · " * (n > 0), named(part, 60)) for n, part in enumerate(filter(None, parts))]


def _classes(run: Run, scores: ClassScores) -> Content:
    remark = None
    if scores.numbers and not run.on_test_set:
        remark = "The server has no test set. Each site's own report has the scores of its classes."
    elif scores.measured and scores.confusion is None:
        remark = "The confusion matrix is made when the last round is over."
    return section("Round by round", curves.recall_curves(run)), section(
        "Class by class",
        class_figures.recall_by_size(scores),
        class_figures.class_list(scores),
        class_figures.confusion(scores),
        remark and tag("p.remark", remark),
    )


def _labels(run: Run) -> Content:
    truth = run.truth if run.on_test_set else None
    totals = np.sum([*truth.degree_totals.values()], 0) if truth and truth.degree_totals else None
    baseline = truth.baseline if truth and run.scores else None
    measures = {"Model": run.scores, label_figures.CONSTANT: baseline}
    return section("Round by round", curves.measure_curves(run)), section(
        "Measures and labels",
        label_figures.measure_list(measures),
        label_figures.by_label(run.classes, run.scores, None if totals is None else list(totals)),
    )


def _relabeling(run: Run) -> Content:
    if not (run.truth and run.truth.moved):
        return None
    moved = np.array(run.truth.moved)
    largest = class_figures.largest_off_diagonal(moved, gallery.FLOWS_LISTED)
    flows = [(run.classes[old], run.classes[new], count) for old, new, count in largest]
    return gallery.relabeling(int(moved.sum()), flows, run.gallery, _disclosure(run))


def _disclosure(run: Run) -> Content:
    if not run.gallery or run.config.data.source in BUILT_IN_DATA:
        return None
    held = "images, the names" if run.gallery[0].png else "names (not the cells)"
    return (
        f"This file holds the {held} and the labels of {len(run.gallery)} training samples. ",
        tag("code", "tailflower report RUN --no-gallery"),
        " writes it without them.",
    )


def _settings(run: Run) -> Content:
    """Without the schema, which has statistics of the data, and without the folders of paths."""
    config = run.config.model_dump(mode="json", exclude={"data": {"schema_", "root"}})

    def written(value: Any) -> str:
        if isinstance(value, dict):
            known = (f"{k}: {written(v)}" for k, v in value.items() if v not in (None, [], {}))
            return f"{{{', '.join(known)}}}"
        if isinstance(value, list):
            more = ["…"] * (len(value) > _MOST_LISTED)
            return f"[{', '.join([*map(written, value[:_MOST_LISTED]), *more])}]"
        path = PurePath(text := str(value).lower() if isinstance(value, bool) else str(value))
        return shortened(path.name if path.is_absolute() else text, 60)

    lines = (tag("li", tag("b", k), f": {written(v)}") for k, v in config.items() if v is not None)
    return tag("ul.settings", lines)
