"""Measuring the imbalance of label distributions, and thinning rows to reach a given one."""

import numpy as np
from numpy.typing import ArrayLike

from tailflower_core.array_types import Floats, Indices, Mask
from tailflower_core.errors import InputError

HEAD_RATIO = 10.0
FEWEST_ROWS = 10
_DROPPED_AT_ONCE = 0.02


def imbalance_factor(degrees: ArrayLike) -> float:
    """The largest label total over the smallest, leaving out labels that are zero everywhere.

    >>> imbalance_factor([[0.5, 0.5, 0], [1, 0, 0]])
    3.0
    """
    return float(_factor(np.asarray(degrees, np.float64).sum(0)))


def head_labels(totals: ArrayLike) -> Mask:
    """Mark the labels whose total is above ten times the smallest; the rest are the tail."""
    sums = np.asarray(totals, np.float64)
    return np.asarray(sums > HEAD_RATIO * sums[sums > 0].min())


def skew_rows(degrees: ArrayLike, factor: float, seed: int = 0) -> Indices:
    """Return the sorted indices of rows whose imbalance factor is as near `factor` as rows allow.

    Rows are dropped at random, each the likelier the more its loss moves the factor the right way.
    Each label keeps its strongest row, as in the paper's rule. No degree is changed, so a factor
    that no ten rows reach is refused.
    """
    if not 1 <= factor < np.inf:
        raise InputError(f"The imbalance factor must be a number of 1 or more, but is {factor}.")
    rows = np.asarray(degrees, np.float64)
    rows = rows[:, rows.any(0)]
    misses = {}
    # Tilting every label by its rank gives a long tail. Working on the two ends reaches further.
    for sharpness in (1, 99):
        kept = _thin(rows, factor, sharpness, np.random.default_rng(seed))
        reached = imbalance_factor(rows[kept])
        misses[reached] = abs(np.log(reached / factor))
        if misses[reached] < 0.1:
            return kept
    raise InputError(
        f"Dropping rows cannot bring the imbalance factor from {imbalance_factor(rows):.3g} to "
        f"{factor:g}: the nearest found is {min(misses, key=misses.__getitem__):.3g}. "
        "Ask for a factor between the two."
    )


def _factor(totals: Floats) -> Floats:
    ratio: Floats = totals.max(-1) / np.where(totals > 0, totals, np.inf).min(-1)
    return ratio


def _thin(degrees: Floats, factor: float, sharpness: int, random: np.random.Generator) -> Indices:
    kept, strongest = np.arange(len(degrees)), degrees.argmax(0)
    direction = np.sign(factor - imbalance_factor(degrees))
    tilt = np.linspace(1, -1, degrees.shape[1]) ** sharpness
    while len(kept) > FEWEST_ROWS:
        rows = degrees[kept]
        totals = rows.sum(0)
        gain = direction * rows @ (tilt[totals.argsort().argsort()] / totals)
        helpful = np.flatnonzero((gain > 0) & ~np.isin(kept, strongest))
        draw = np.argsort(random.exponential(size=len(helpful)) / gain[helpful])
        dropped = helpful[draw[: int(np.ceil(_DROPPED_AT_ONCE * len(kept)))]]
        if not len(dropped):
            break
        remaining = np.vstack([totals, totals - rows[dropped].cumsum(0)])
        miss = np.log(_factor(remaining) / factor)
        if (direction * miss >= 0).any():
            return np.delete(kept, dropped[: np.abs(miss).argmin()])
        kept = np.delete(kept, dropped)
    return kept
