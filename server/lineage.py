"""When one run may go on from another's state: resuming, and `start_from`."""

import json
from pathlib import Path
from typing import Any, Self

from server.checkpoints import Checkpoints
from strategies.base.resolving import resolve_strategy
from tailflower_core.config.loading import differences
from tailflower_core.config.section import Section
from tailflower_core.config.settings import Config, Relabel
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError
from tailflower_core.plan import ExperimentId, Parent
from tailflower_core.tensor_files import FORMAT_VERSION, read_versioned

RECORD = "run.json"

# Where data lies doesn't matter: its fingerprint is compared.
_PLACES = ("data.source", "data.root", "data.test")
_FREE_ON_RESUME = (*_PLACES, "workers", "device", "tensorboard", "train.rounds")
_FIXED_FOR_A_BRANCH = ("seed", "task", "data", "partition", "model", "strategy")


class RunRecord(Section):
    """`run.json`: which experiment a folder holds."""

    version: int = FORMAT_VERSION
    experiment: ExperimentId
    parent: Parent | None
    fingerprint: str
    config: Config
    data: Schema
    class_counts: tuple[int, ...] | None

    @classmethod
    def read(cls, run: Path) -> Self:
        path = run / RECORD
        if not path.is_file():
            raise InputError(f"{run} is not a run: it has no {RECORD}. Give a run's folder.")
        return read_versioned(path, cls.model_validate)


def check_resume(run: Path, stored: RunRecord, config: Config, fingerprint: str) -> None:
    changes = [change for change in _changes(stored, config) if change[0] not in _FREE_ON_RESUME]
    if config.train.rounds < stored.config.train.rounds:
        changes.append(("train.rounds", stored.config.train.rounds, config.train.rounds))
    _refuse(
        f"{run} can't be resumed",
        changes,
        stored.fingerprint != fingerprint,
        "Undo that (only train.rounds may rise), or start a new run; start_from lets it begin "
        "at this one's checkpoint.",
    )


def parent_folder(start_from: Path) -> Path:
    """`start_from` names a run's folder, or one of its checkpoints."""
    return start_from.parent.parent if start_from.suffix == ".safetensors" else start_from


def find_parent(config: Config, fingerprint: str) -> tuple[Path, Parent]:
    """The run named by `start_from`, and its newest checkpoint that this config could have made."""
    given = config.start_from
    assert given is not None
    run = parent_folder(given)
    try:
        stored = RunRecord.read(run)
    except InputError as error:
        raise InputError(f"start_from: {error}") from None
    changes = [
        change
        for change in _changes(stored, config)
        if change[0].partition(".")[0] in _FIXED_FOR_A_BRANCH and change[0] not in _PLACES
    ]
    advice = "Undo that, or remove start_from."
    _refuse(f"start_from: {run} doesn't fit", changes, stored.fingerprint != fingerprint, advice)

    def as_of(relabel: Relabel | None, round_: int) -> Relabel | None:
        return relabel if relabel and relabel.round <= round_ else None

    checkpoints = Checkpoints(run)
    shared = [
        round_
        for round_ in checkpoints.rounds()
        if given in (run, checkpoints.path(round_))
        and round_ <= config.train.rounds
        and as_of(stored.config.relabel, round_) == as_of(config.relabel, round_)
    ]
    if not shared:
        raise InputError(
            f"start_from: {given} has no checkpoint from before the two runs part. It keeps rounds "
            f"{', '.join(map(str, checkpoints.rounds()))}; each is past train.rounds or past a "
            "re-labeling that the runs don't share. Start from a run with the same relabel.round."
        )
    if shared[-1] == config.train.rounds:
        raise InputError(
            f"start_from: {given} has already trained {shared[-1]} rounds, so none are left. "
            "Raise train.rounds, which counts those too."
        )
    return run, Parent(experiment=stored.experiment, round=shared[-1])


def _changes(stored: RunRecord, config: Config) -> list[tuple[str, Any, Any]]:
    old = stored.config
    if old.strategy.name == config.strategy.name:
        old = resolve_strategy(old)  # Settings that a later release added take their defaults.
    return list(differences(old.model_dump(mode="json"), config.model_dump(mode="json")))


def _refuse(what: str, changes: list[tuple[str, Any, Any]], new_data: bool, advice: str) -> None:
    def shown(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = [
        f"  {key} has changed"
        if len(shown(old) + shown(new)) > 400
        else f"  {key} was {shown(old)}, and is now {shown(new)}"
        for key, old, new in changes
    ]
    if new_data and not lines:
        lines = ["  the data has changed: its rows, labels or encoding are not the same"]
    if lines:
        raise InputError("\n".join([f"{what}:", *lines, advice]))
