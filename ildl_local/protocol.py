"""The RDA paper's protocol: folds whose training rows are skewed, and whose test rows are not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold

from tailflower_core.array_types import Floats, Indices
from tailflower_core.errors import InputError


class SamplingRule(NamedTuple):
    """Keep the rows with d_u < a / c and d_v > b / c, and each label's strongest row.

    c is the number of labels, and u and v count from 0. Of tied strongest rows, the last is kept.
    """

    a: float
    b: float
    u: int
    v: int

    def __call__(self, degrees: Floats) -> Indices:
        rows, labels = degrees.shape
        if not (0 <= self.u < labels and 0 <= self.v < labels):
            raise InputError(
                f"The sampling rule names labels {self.u} and {self.v}, but the data's run from 0 "
                f"to {labels - 1}. Use a rule for this data set."
            )
        kept = (degrees[:, self.u] < self.a / labels) & (degrees[:, self.v] > self.b / labels)
        kept[rows - 1 - degrees[::-1].argmax(0)] = True
        return np.flatnonzero(kept)


PAPER_RULES = {
    "movie": SamplingRule(1, 2, 2, 0),
    "scut-fbp": SamplingRule(2, 0.1, 2, 4),
    "emotion6": SamplingRule(0.8, 1, 3, 0),
    "flickr-ldl": SamplingRule(0.8, 1, 2, 4),
    "raf-ml": SamplingRule(5, 3.5, 2, 1),
    "natural-scene": SamplingRule(5, 2, 0, 4),
}


class Split(NamedTuple):
    train: Indices
    test: Indices


def imbalanced_splits(
    degrees: ArrayLike, keep: Callable[[Floats], Indices] | None, folds: int = 10, seed: int = 0
) -> list[Split]:
    """Shuffled folds, of whose training rows `keep` chooses some; scikit-learn takes them as `cv`.

    `keep` is a `SamplingRule`, or `functools.partial(skew_rows, factor=20)`, or None for all rows.
    """
    rows = np.asarray(degrees, np.float64)
    return split_distributions(rows / rows.sum(1, keepdims=True), keep, folds, seed)


def split_distributions(
    rows: Floats, keep: Callable[[Floats], Indices] | None, folds: int, seed: int
) -> list[Split]:
    """For rows that sum to 1. Normalising twice can round a row over a rule's threshold."""
    if not 2 <= folds <= len(rows):
        raise InputError(
            f"{len(rows):,} rows cannot make {folds:,} folds. Ask for 2 or more, and no more than "
            "there are rows."
        )
    return [
        Split(train if keep is None else train[keep(rows[train])], test)
        for train, test in KFold(folds, shuffle=True, random_state=seed).split(rows)
    ]
