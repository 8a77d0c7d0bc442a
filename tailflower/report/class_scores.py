"""One classifier's scores, class by class, and how sure they are."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from tailflower.report.stored import Scores, list_of, numbers_of

Z = 1.959964


class ClassScores:
    def __init__(
        self,
        classes: Sequence[str],
        scores: Scores,
        counts: Sequence[int] | None,
        groups: Mapping[str, Sequence[int]] | None,
        *,
        only_present: bool = False,
    ) -> None:
        """`counts` are the classes' training samples, if they are known.

        `only_present` leaves out of `order` the classes that have no samples of either kind.
        """
        self.classes, self.counts, self.groups = classes, counts, groups or {}
        self.numbers = numbers_of(scores)
        self.recall: list[float | None] | None = list_of(scores, "recall", len(classes))
        matrix = list_of(scores, "confusion", len(classes))
        self.confusion = None if matrix is None else np.array(matrix, np.int64)
        self.tested: list[int] | None = None if matrix is None else list(map(sum, matrix))
        self.group_of = {n: group for group, members in self.groups.items() for n in members}
        sizes = counts or self.tested or [0] * len(classes)
        self.ranked = sorted(range(len(classes)), key=lambda n: -sizes[n])
        """All classes, the largest first."""
        self.order = [
            n for n in self.ranked if not only_present or sizes[n] or (self.tested or sizes)[n]
        ]

    @cached_property
    def measured(self) -> dict[int, float]:
        """The recall of each class that has test samples."""
        recall = self.recall
        return {n: r for n in self.order if (r := recall[n]) is not None} if recall else {}

    def interval(self, number: int) -> tuple[float, float] | None:
        """Of one class's recall."""
        if not (self.tested and self.tested[number]):
            return None
        return wilson(self.measured[number], self.tested[number])

    def margin(self, members: Sequence[int]) -> float | None:
        """Half the 95% interval of these classes' mean recall.

        Each recall is drawn towards a half, as Agresti and Coull do, so that its variance is not
        zero at 0 or 1. Their larger count is not used: over many small classes it is too sure.
        """
        if not (self.tested and self.recall):
            return None
        if len(members) == 1 and (tested := self.tested[members[0]]):
            low, high = wilson(self.recall[members[0]] or 0, tested)
            return (high - low) / 2
        variances = []
        for number in members:
            if tested := self.tested[number]:
                share = ((self.recall[number] or 0) * tested + Z**2 / 2) / (tested + Z**2)
                variances.append(share * (1 - share) / tested)
        return Z * math.sqrt(sum(variances)) / len(variances) if variances else None


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `count` samples."""
    centre = (share * count + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(share * (1 - share) * count + Z**2 / 4) / (count + Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
