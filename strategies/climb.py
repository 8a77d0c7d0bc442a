"""CLIMB (Shen et al., ICLR 2022)."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from strategies.base.averaging import StepMean
from strategies.base.local import SiteFacts
from strategies.base.method import Survey, Update
from strategies.fedavg import FedAvg
from tailflower_core.engine.flat import Weights
from tailflower_core.engine.inference import infer
from tailflower_core.plan import Plan

BySite = dict[str, float]


class CLIMB(FedAvg):
    """Sites whose loss stays above the mean get more weight, by a multiplier for each."""

    class Settings(FedAvg.Settings):
        period: PositiveInt = Field(5, description="Rounds between changes of the weights.")
        dual_lr: PositiveFloat = Field(10.0, description="Step size for the multipliers.")
        tolerance: NonNegativeFloat = Field(0.002, description="Allowed excess over the mean loss.")

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._multipliers: BySite = {}
        self._losses: BySite = {}

    def survey(self, round_: int) -> Survey | None:
        return None if (round_ - 1) % self.settings.period else Survey(everyone=True, size=1)

    def answer(self, model: Any, site: SiteFacts) -> Tensor:
        return cross_entropy(infer(model, site.samples, self.plan.data), site.samples.targets)

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        multipliers, losses = self._multipliers, self._losses
        if self.survey(self.round):
            # The step uses the losses from before the period that has just ended.
            stepped = dual_step(multipliers, losses, self.settings.dual_lr, self.settings.tolerance)
            losses = {site: float(answer) for site, answer in self.answers.items()}
            multipliers = dict.fromkeys(losses, 0.0) | stepped
        mean, offset = StepMean(current), fmean(multipliers.values() or [0.0])
        for update in updates:
            mean.add(update.weights, 1, scale=1 + multipliers.get(update.site, 0.0) - offset)
        self._multipliers, self._losses = multipliers, losses
        return mean.result()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{kind}/{site}": torch.tensor(value, dtype=torch.float64)
            for kind, values in (("multiplier", self._multipliers), ("loss", self._losses))
            for site, value in values.items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._multipliers, self._losses = (
            {key.removeprefix(kind): float(v) for key, v in state.items() if key.startswith(kind)}
            for kind in ("multiplier/", "loss/")
        )


def dual_step(
    multipliers: Mapping[str, float], losses: Mapping[str, float], lr: float, tolerance: float
) -> BySite:
    """A site that gave no loss keeps its multiplier."""
    stepped, mean = dict(multipliers), fmean(losses.values() or [0.0])
    for site, loss in losses.items():
        step = lr * (loss - mean - tolerance) / len(multipliers)
        stepped[site] = min(max(stepped[site] + step, 0.0), 100.0)
    return stepped
