"""Means, deviations and paired differences over the seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from tailflower.comparison.outcomes import Outcome
from tailflower.comparison.planning import Run, grouped

SCORES = {
    "classification": {
        "accuracy": "overall",
        "balanced_accuracy": "balanced",
        "head": "head",
        "medium": "medium",
        "tail": "tail",
    },
    "label-distribution": {"chebyshev": "Chebyshev", "kl": "KL"},
}
COSTS = ("seconds", "bytes", "share_moved")


@dataclass(frozen=True)
class Spread:
    by_seed: dict[int, float]

    @property
    def mean(self) -> float | None:
        return fmean(self.by_seed.values()) if self.by_seed else None

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation, which one seed doesn't have."""
        return stdev(self.by_seed.values()) if len(self.by_seed) > 1 else None


@dataclass(frozen=True)
class ArmResult:
    name: str
    values: dict[str, str]
    outcomes: dict[int, Outcome]
    folders: dict[int, Path]
    against: "ArmResult | None"
    """The first arm on the same data and partition; None for that arm itself."""

    @property
    def finished(self) -> int:
        return sum(outcome.failure is None for outcome in self.outcomes.values())

    def spread(self, figure: str) -> Spread:
        """Over the seeds that finished and have this figure."""
        known = ((seed, outcome.figures) for seed, outcome in self.outcomes.items())
        return Spread({seed: figures[figure] for seed, figures in known if figure in figures})

    def difference(self, figure: str) -> Spread:
        """This arm less the one that it is held against, over the seeds that both have."""
        own = self.spread(figure).by_seed
        other = self.against.spread(figure).by_seed if self.against else {}
        return Spread({seed: own[seed] - other[seed] for seed in own if seed in other})


@dataclass(frozen=True)
class Comparison:
    folder: Path
    task: str
    seeds: list[int]
    arms: list[ArmResult]
    """Those on the same data and partition stand together."""

    @classmethod
    def of(cls, folder: Path, outcomes: Mapping[Run, Outcome]) -> "Comparison":
        by_arm = grouped(outcomes, lambda run: id(run.arm))
        arms = []
        for setting in grouped(by_arm, lambda runs: tuple(run.fingerprint for run in runs)):
            first = None
            for runs in setting:
                own = {run.config.seed: outcomes[run] for run in runs}
                folders = {run.config.seed: run.folder for run in runs}
                arms.append(ArmResult(runs[0].arm.name, runs[0].arm.values, own, folders, first))
                first = first or arms[-1]
        return cls(folder, by_arm[0][0].config.task, list(arms[0].outcomes), arms)

    def within_last_key(self) -> "Comparison":
        """With each arm held against the first that differs from it in the last key alone."""
        firsts: dict[object, ArmResult] = {}
        arms = []
        for arm in self.arms:
            others = (id(arm.against or arm), *list(arm.values.values())[:-1])
            first = firsts.setdefault(others, arm)
            arms.append(replace(arm, against=None if first is arm else first))
        return replace(self, arms=arms)

    def __repr__(self) -> str:
        return f"<Comparison in {self.folder}>"

    @property
    def varied(self) -> list[str]:
        return list(self.arms[0].values)

    @property
    def scores(self) -> dict[str, str]:
        """Each score's title, by its name in `summary.json`."""
        return SCORES[self.task]

    @property
    def failures(self) -> list[str]:
        return [
            f"{arm.name}, seed {seed}: {outcome.failure}"
            for arm in self.arms
            for seed, outcome in arm.outcomes.items()
            if outcome.failure is not None
        ]
