"""Means over sites: of their models, taken one model at a time, and of their scores."""

from collections.abc import Iterable, Mapping
from statistics import fmean

import torch
from torch import Tensor

from tailflower_core.engine.flat import Weights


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


def mean_scores(each: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each score's mean over the sites that gave it, every site counting the same."""
    given: dict[str, list[float]] = {}
    for scores in each:
        for name, value in scores.items():
            given.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in given.items()}
