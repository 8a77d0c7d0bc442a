"""Training one run of a comparison, and what is kept of it."""

import shutil
from pathlib import Path

from pydantic import Field

from server.checkpoints import Checkpoints
from server.lineage import RECORD, RunRecord
from tailflower.comparison.planning import Run
from tailflower.report.stored import Stored, numbers_of
from tailflower.result import Result
from tailflower.simulation.run import simulate
from tailflower_core.errors import TailflowerError
from tailflower_core.files import write_json
from tailflower_core.tensor_files import FORMAT_VERSION

_OUTCOME = "outcome.json"


class Outcome(Stored):
    """Stored last of all, and only for a finished run: a run that has one needs no more work."""

    version: int = FORMAT_VERSION
    failure: str | None = None
    rounds: int = 0
    shared_rounds: int = 0
    scored_on: str | None = None
    figures: dict[str, float] = Field(default_factory=dict)
    """The scores, and `seconds`, `bytes` and `share_moved`."""


def stored_outcome(run: Run) -> Outcome | None:
    outcome = Outcome.read(run.folder / _OUTCOME)
    return outcome if outcome and outcome.rounds == run.config.train.rounds else None


def train(run: Run) -> Outcome:
    """Start the run, or go on with it. Its parent must have ended, well or badly."""
    try:
        changes = {"start_from": _starting_point(run)}
        result = simulate(run.config, run.folder, changes=changes, resume=True, quiet=True)
        outcome = _outcome_of(result)
        write_json(run.folder / _OUTCOME, outcome.model_dump())
    except TailflowerError as error:
        return Outcome(failure=str(error))
    except Exception as error:  # The user's own model or strategy can raise anything.
        return Outcome(failure=f"{type(error).__name__}: {error}")
    return outcome


def _starting_point(run: Run) -> Path | None:
    if (run.folder / RECORD).exists():
        stored = RunRecord.read(run.folder)
        newest = max(Checkpoints(run.folder).rounds(), default=0)
        if stored.parent is None or newest > stored.parent.round:
            return stored.config.start_from
        # It holds only copies, and its sites may yet have to fetch theirs from a parent that has
        # moved since. The record goes last, so that a stop halfway leads here again.
        for entry in sorted(run.folder.iterdir(), key=lambda entry: entry.name == RECORD):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    if run.parent is None:
        return None
    checkpoint = Checkpoints(run.parent.folder).path(int(run.parent.relabels_at) - 1)
    return checkpoint if checkpoint.exists() else None


def _outcome_of(result: Result) -> Outcome:
    record, figures = RunRecord.read(result.folder), numbers_of(result.test)
    # The trace begins with the parent's lines, so the shared rounds count.
    if trace := result.trace:
        figures["seconds"] = sum(line["seconds"] for line in trace)
        figures["bytes"] = sum(
            line["bytes_to_each"] * len(line["sampled"])
            + sum(line["bytes_from"].values())
            + (line.get("survey") or {}).get("bytes", 0)
            for line in trace
        )
    if record.config.task == "classification" and result.simulation:
        figures["share_moved"] = result.simulation["share_moved"]
    return Outcome(
        rounds=record.config.train.rounds,
        shared_rounds=record.parent.round if record.parent else 0,
        scored_on=result.summary["scored_on"],
        figures=figures,
    )
