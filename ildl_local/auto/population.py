"""The mean distribution of the rows that a model will meet, which its training rows may not share.

Rows alone cannot prove how they were collected. What they can show is the mark of a selection:
one label is above its even share in nearly every row, and besides, either the imbalance is large
or the few rows of another kind lie far from all the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailflower_core.array_types import Floats
from tailflower_core.data.skew import imbalance_factor
from tailflower_core.errors import InputError


class Population(NamedTuple):
    mean: Floats
    assumption: str
    """A sentence for the user."""


def training_mean(degrees: Floats) -> Floats:
    """Half a uniform row is added, so that no label is ruled out."""
    mean: Floats = (degrees.sum(0) + 0.5 / degrees.shape[1]) / (len(degrees) + 0.5)
    return mean


def resolve_population(stated: str | Sequence[float] | Floats, degrees: Floats) -> Population:
    labels = degrees.shape[1]
    if isinstance(stated, str):
        if stated == "auto":
            return _infer(degrees)
        if stated == "training":
            return Population(training_mean(degrees), "like the training rows, as stated.")
        return Population(np.full(labels, 1 / labels), "balanced over the labels, as stated.")
    shares = np.asarray(stated, np.float64)
    if shares.shape != (labels,) or not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError(
            f"population is {shares.tolist()}, but needs a share above 0 for each of the {labels} "
            "labels, in their order."
        )
    return Population(shares / shares.sum(), "the stated shares.")


def _infer(degrees: Floats) -> Population:
    mean, labels = training_mean(degrees), degrees.shape[1]
    strongest, factor = degrees.argmax(0), imbalance_factor(degrees)
    others = np.delete(degrees, strongest, axis=0)
    one_sided = _ramp((others > 1 / labels).sum(0).max() / (len(others) + 1), 0.92, 0.96)
    strays = _ramp(_stray_gap(degrees), 0.55, 0.7)
    strength = one_sided * max(strays, _ramp(factor, 6, 10))
    if strength == 0:
        return Population(mean, "assumed to be like the training rows: they do not look selected.")
    broad = 1 / labels + strays * _background(degrees[strongest])
    blend = mean ** (1 - strength) * broad**strength
    return Population(
        blend / blend.sum(),
        f"assumed to be {'nearly' if strength > 0.8 else 'more'} balanced, since the training rows "
        "look selected: one label is above its even share in almost all of them.",
    )


def _ramp(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))


def _stray_gap(degrees: Floats) -> float:
    """The most of the way from a label's mean to its maximum that two rows have to themselves."""
    top = np.sort(degrees, axis=0)[-3:]
    return float(((top[-1] - top[0]) / np.maximum(top[-1] - degrees.mean(0), 1e-6)).max())


def _background(strongest: Floats) -> Floats:
    """Each label's usual degree in the labels' strongest rows, which escaped the selection.

    It tells the labels that accompany any other, such as middling scores, from those that do not.
    """
    elsewhere = (strongest.sum(0) - strongest.diagonal()) / (len(strongest) - 1)
    usual: Floats = (2 * np.median(strongest, axis=0) + elsewhere) / 3
    return usual
