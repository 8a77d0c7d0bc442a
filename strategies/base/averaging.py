"""Means over sites: of their models, taken one model at a time, and of their scores."""

from collections.abc import Iterable, Mapping
from statistics import fmean

import torch
from torch import Tensor

from tailflower_core.engine.flat import Weights, role_of


class WeightedMean:
    """Sums in float64, and returns each array in its own dtype; counters are rounded."""

    def __init__(self) -> None:
        self._sums: Weights = {}
        self._dtypes: dict[str, torch.dtype] = {}
        self._total = 0.0

    def add(self, weights: Mapping[str, Tensor], weight: float) -> None:
        for name, values in weights.items():
            if name not in self._sums:
                self._sums[name] = torch.zeros_like(values, dtype=torch.float64)
                self._dtypes[name] = values.dtype
            # In pieces, so that the float64 copy stays in the cache.
            pieces = self._sums[name].view(-1).split(2**16), values.reshape(-1).split(2**16)
            for total, piece in zip(*pieces, strict=True):
                total.add_(piece.double(), alpha=weight)
        self._total += weight

    def result(self) -> Weights:
        means = {}
        for name, dtype in self._dtypes.items():
            mean = self._sums[name] / self._total
            means[name] = (mean if dtype.is_floating_point else mean.round()).to(dtype)
        return means


class StepMean:
    """For rules that scale each site's change to the parameters.

    Buffers still get a plain mean: a scaled step could make a variance negative.
    """

    def __init__(self, current: Weights) -> None:
        self._current = current
        self._mean = WeightedMean()

    def add(self, weights: Weights, weight: float, scale: float) -> None:
        steps = {
            name: (weights[name] - self._current[name]) * scale for name in parameters(weights)
        }
        self._mean.add(weights | steps, weight)

    def result(self, scale: float = 1.0) -> Weights:
        mean = self._mean.result()
        return mean | {name: self._current[name] + scale * mean[name] for name in parameters(mean)}


class ServerMomentum:
    """Each round's change to the parameters carries on, fading. Buffers are left alone."""

    def __init__(self, momentum: float, nesterov: bool = False) -> None:
        self.momentum, self._nesterov = momentum, nesterov
        self.velocity: Weights = {}

    def apply(self, current: Weights, averaged: Weights) -> Weights:
        for name in parameters(averaged) if self.momentum else ():
            carried = self.momentum * self.velocity.get(name, torch.zeros(()))
            self.velocity[name] = averaged[name] - current[name] + carried
            if self._nesterov:
                carried = self.momentum * self.velocity[name]
            averaged = averaged | {name: averaged[name] + carried}
        return averaged


class RecentMean:
    """A fading mean of the rounds' global models. It is reported; training goes on without it."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self.weights: Weights = {}

    def add(self, weights: Weights, round_: int) -> None:
        # A short run would otherwise be held back by its first, poor models.
        memory = min(self._memory, (round_ - 1) / (round_ + 7))
        for name, values in weights.items() if self._memory else ():
            if values.is_floating_point():
                self.weights[name] = values.lerp(self.weights.get(name, values), memory)


def parameters(weights: Weights) -> list[str]:
    return [name for name in weights if role_of(name) == "shared"]


def mean_scores(each: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each score's mean over the sites that gave it, every site counting the same."""
    given: dict[str, list[float]] = {}
    for scores in each:
        for name, value in scores.items():
            given.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in given.items()}
