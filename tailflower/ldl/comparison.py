"""Means, ranks and paired t-tests over the splits of a benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata, t

from ildl_local.metrics import HIGHER_IS_BETTER
from tailflower_core.array_types import Floats

SIGNIFICANCE = 0.05


class PairedTest(NamedTuple):
    t: float
    p: float
    verdict: str
    """Whether the first method is significantly "better" or "worse"; otherwise empty."""


@dataclass(frozen=True)
class Comparison:
    scores: Mapping[str, Mapping[str, Sequence[Mapping[str, float]]]]
    """By data set, method, split and metric."""
    reference: str

    @property
    def methods(self) -> list[str]:
        return list(next(iter(self.scores.values())))

    def data_sets_with(self, metric: str) -> list[str]:
        """A data set with no head label has no score for the head."""
        return [name for name, runs in self.scores.items() if metric in runs[self.reference][0]]

    def spread(self, data_set: str, method: str, metric: str) -> tuple[float, float]:
        """The mean, and the sample standard deviation."""
        values = self._values(data_set, method, metric)
        return float(values.mean()), float(values.std(ddof=1))

    def ranks(self, data_set: str, metric: str) -> dict[str, float]:
        """By mean, from 1 for the best; ties share their ranks."""
        means = [self._values(data_set, method, metric).mean() for method in self.methods]
        ranks = rankdata(np.multiply(means, _sign(metric)))
        return dict(zip(self.methods, ranks.tolist(), strict=True))

    def average_ranks(self, metric: str) -> dict[str, float]:
        ranks = [self.ranks(data_set, metric) for data_set in self.data_sets_with(metric)]
        return {method: sum(rank[method] for rank in ranks) / len(ranks) for method in self.methods}

    def paired_test(self, data_set: str, first: str, second: str, metric: str) -> PairedTest:
        gaps = self._values(data_set, first, metric) - self._values(data_set, second, metric)
        # The floor covers methods that differ by the same amount, or not at all, on every split.
        statistic = float(gaps.mean() / max(gaps.std(ddof=1) / len(gaps) ** 0.5, 1e-12))
        p = float(2 * t.sf(abs(statistic), len(gaps) - 1))
        verdict = "better" if statistic * _sign(metric) < 0 else "worse"
        return PairedTest(statistic, p, verdict if p < SIGNIFICANCE else "")

    def _values(self, data_set: str, method: str, metric: str) -> Floats:
        return np.array([split[metric] for split in self.scores[data_set][method]])


def _sign(metric: str) -> int:
    return -1 if metric in HIGHER_IS_BETTER else 1
