"""The runs of a comparison: each one checked, and joined to the run whose rounds it can share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from server.lineage import RECORD, RunRecord, check_resume
from server.run_folder import check_vacant
from strategies.base.resolving import resolve_strategy
from tailflower.comparison.arms import Arm, blamed_on
from tailflower.comparison.folder import Design, run_folder
from tailflower.simulation.local import simulated_experiment
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData, federate
from tailflower_core.errors import InputError

Item = TypeVar("Item")


@dataclass(eq=False)
class Run:
    arm: Arm
    config: Config
    """Resolved, with the run's own seed."""
    folder: Path
    fingerprint: str = ""
    """Of its data and partition."""
    parent: "Run | None" = None

    @property
    def name(self) -> str:
        return f"{self.arm.name}, seed {self.config.seed}"

    @property
    def relabels_at(self) -> float:
        return self.config.relabel.round if self.config.relabel else math.inf


def plan_runs(design: Design, folder: Path) -> list[Run]:
    """Seed by seed. Whatever can be refused is refused here, before anything is written."""
    runs = []
    for seed in design.seeds:
        for arm in design.arms:
            with blamed_on(arm.name):
                config = resolve_strategy(arm.config.changed({"seed": seed, "workers": 1}))
            if config.start_from:
                raise InputError(
                    "start_from: a comparison trains from round 1, and shares rounds by itself. "
                    "Remove the key."
                )
            runs.append(Run(arm, config, run_folder(folder, arm, seed)))

    for alike in grouped(runs, _what_decides_the_data):
        with blamed_on(alike[0].arm.name):
            data = federate(alike[0].config)
        for run in alike:
            with blamed_on(run.arm.name):
                _resolve(run, data)

    for first, *same in grouped(runs, lambda run: run.config.model_dump_json()):
        if same:
            raise InputError(
                f"The arms {first.arm.name} and {same[0].arm.name} are the same, once the defaults "
                "are filled in. Remove one of the values."
            )
    for family in grouped(runs, lambda run: run.config.model_dump_json(exclude={"relabel"})):
        _share_rounds(family)
    return runs


def grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _what_decides_the_data(run: Run) -> str:
    return run.config.model_dump_json(include={"seed", "task", "data", "partition"})


def _resolve(run: Run, data: FederatedData) -> None:
    check_vacant(run.folder, resume=True)
    experiment = simulated_experiment(run.config, data, run.folder)
    run.config, run.fingerprint = experiment.config, experiment.fingerprint
    if (run.folder / RECORD).exists():
        stored = RunRecord.read(run.folder)
        config = run.config.changed({"start_from": stored.config.start_from})
        check_resume(run.folder, stored, config, run.fingerprint)


def _share_rounds(family: list[Run]) -> None:
    """A run keeps the checkpoint before its own re-labeling, so the earlier one is the parent."""
    parent = None
    for run in sorted(family, key=lambda run: run.relabels_at):
        run.parent = parent
        if run.relabels_at > (parent.relabels_at if parent else 1):
            parent = run
