"""All that a run's folder says, at whatever point the run is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from server.checkpoints import Checkpoints
from server.experiment import Experiment
from server.lineage import RunRecord
from server.run_folder import METRICS, SUMMARY, TRACE
from tailflower.report.attendance import Attendance
from tailflower.report.stored import (
    GALLERY,
    SIMULATION,
    Gallery,
    Moved,
    Scores,
    SiteMeans,
    Summary,
    Truth,
    numbers_of,
)
from tailflower_core.config.settings import Config
from tailflower_core.files import read_lines

Curve = dict[int, float]


@dataclass(frozen=True)
class Run:
    name: str
    record: RunRecord
    status: str
    """finished, running, failed, interrupted, or unfinished when nothing says which."""
    done: int
    scores: Scores
    scored_round: int | None
    on_test_set: bool
    """Or else the scores are means of those that the sites measured on their own data."""
    groups: dict[str, list[int]] | None
    curves: dict[str, Curve]
    loss: Curve
    attendance: Attendance
    sites: SiteMeans
    truth: Truth | None
    gallery: list[Moved]

    @property
    def config(self) -> Config:
        return self.record.config

    @property
    def classes(self) -> tuple[str, ...]:
        return self.record.data.classes

    @property
    def classifies(self) -> bool:
        return self.record.data.task == "classification"

    @property
    def federated(self) -> bool:
        """Or else each site trains alone, and there are no rounds."""
        return self.config.strategy.settings.get("mode") != "local"


def scores_in(metrics: dict[str, Any]) -> Iterator[tuple[str, int, Scores]]:
    """Where each of a line's scores was measured, and on which round's model."""
    for source, round_ in (("sites", metrics["round"] - 1), ("test", metrics["round"])):
        if metrics.get(source):
            yield source, round_, metrics[source]


def read_run(folder: Path, status: str | None = None, *, gallery: bool = True) -> Run:
    """`status` is for a caller who knows better than the folder, such as the run itself."""
    record = RunRecord.read(folder)
    saved = max(Checkpoints(folder).rounds(), default=None)
    curves: defaultdict[str, Curve] = defaultdict(dict)
    loss: Curve = {}
    done, on_test_set = 0, True
    scores: Scores = {}
    scored_round = None
    for line in read_lines(folder / METRICS):
        if saved is not None and line["round"] > saved:
            break  # A round counts once it is in a checkpoint.
        done = line["round"]
        if "loss" in line:
            loss[done] = line["loss"]
        for source, scored_round, scores in scores_in(line):
            on_test_set = source == "test"
            for name, value in numbers_of(scores).items():
                curves[name][scored_round] = value

    groups = Experiment(record.config, record.data, None, "", record.class_counts).groups(None)
    summary = None if status == "running" else _current_summary(folder, record, done)
    if summary:
        scores, scored_round = summary.test, summary.scored_round
        on_test_set = summary.scored_on == "test" and done > 0
        for name, value in numbers_of(scores).items() if scored_round else ():
            curves[name][scored_round or 0] = value
        index = {name: number for number, name in enumerate(record.data.classes)}
        groups = {k: [index[c] for c in v] for k, v in (summary.groups or {}).items()}
    ending = summary.status if summary and summary.status != "closing" else "unfinished"
    samples = Gallery.read(folder / GALLERY) if gallery else None
    return Run(
        name=folder.resolve().name,
        record=record,
        status=ending if ending == "finished" else status or ending,
        done=done,
        scores=scores,
        scored_round=scored_round,
        on_test_set=on_test_set,
        groups=groups or None,
        curves=dict(curves),
        loss=loss,
        attendance=Attendance(read_lines(folder / TRACE), done),
        sites=(summary and summary.sites) or SiteMeans(),
        truth=Truth.read(folder / SIMULATION),
        gallery=samples.samples if samples else [],
    )


def _current_summary(folder: Path, record: RunRecord, done: int) -> Summary | None:
    """A resumed run still holds the summary of where it stopped before."""
    summary = Summary.read(folder / SUMMARY)
    if summary is None or summary.rounds != done:
        return None
    if summary.status == "finished" and 0 < done < record.config.train.rounds:
        return summary.model_copy(update={"status": "unfinished"})
    return summary
