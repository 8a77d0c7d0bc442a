"""FedReLa (Hu et al., ICML 2026): move some labels from locally large classes to small ones."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailflower_core.errors import InputError

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]


def relabel_probabilities(
    posteriors: ArrayLike, labels: ArrayLike, quantile: float = 0.05
) -> Floats:
    """Return the probability of moving each of n samples to each of C classes, as n x C.

    `posteriors` are any model's class probabilities (n x C) for one client's samples, `labels`
    their classes (0 to C - 1), and `quantile` the largest share that can move into one class.

    >>> posteriors = [[0.9, 0.1], [0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]
    >>> relabel_probabilities(posteriors, [0, 0, 0, 1], quantile=0.25).round(2)[:, 1].tolist()
    [0.0, 0.0, 0.89, 0.0]
    """
    scores, classes = _checked(posteriors, labels, quantile)
    if not len(classes):
        return scores
    counts = np.bincount(classes, minlength=scores.shape[1])

    def class_mean(values: Floats) -> Floats:
        sums = np.zeros((len(counts), len(counts)))
        np.add.at(sums, classes, values)
        means: Floats = (sums / np.maximum(counts, 1)[:, None])[classes]
        return means

    centred = scores - class_mean(scores)
    z_scores = centred / np.maximum(np.sqrt(class_mean(centred**2)), 1e-6)
    above = min(math.floor(len(classes) * quantile + 1e-9), len(classes) - 1)
    thresholds = -np.partition(-z_scores, above, axis=0)[above]
    rarity = 1 - (counts - counts.min()) / max(np.ptp(counts), 1)
    direction = np.maximum(rarity - rarity[classes, None], 0)
    probabilities: Floats = np.maximum(np.tanh(z_scores - thresholds), 0) * direction
    return probabilities


def plausibility(posteriors: Floats, labels: Labels) -> Floats:
    """The model's belief in each class, were the choice between it and the sample's label.

    Z-scores find a rare class even where a biased model gives it next to no probability. A model
    without that bias means what it says, and a move that it disbelieves is only noise.
    """
    own = np.take_along_axis(posteriors, labels[:, None], axis=1)
    beliefs: Floats = posteriors / np.maximum(posteriors + own, np.finfo(float).tiny)
    return beliefs


def draw_labels(probabilities: Floats, labels: Labels, rng: np.random.Generator) -> Labels:
    """One coin for each class; a sample for which any comes up moves to its likeliest class."""
    moves = (rng.random(probabilities.shape) < probabilities).any(1)
    return np.where(moves, probabilities.argmax(1), labels)


def _as_array(values: ArrayLike, name: str) -> Floats:
    detach = getattr(values, "detach", None)
    try:
        return np.asarray(detach().cpu().double() if detach else values, dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError(f"{name}: give a rectangular array of numbers.") from None


def _checked(posteriors: ArrayLike, labels: ArrayLike, quantile: float) -> tuple[Floats, Labels]:
    scores, classes = _as_array(posteriors, "posteriors"), _as_array(labels, "labels")
    if scores.ndim != 2 or classes.shape != scores.shape[:1]:
        raise InputError(
            f"posteriors has shape {scores.shape} and labels {classes.shape}. "
            "Give n x C posteriors and n labels."
        )
    if not (valid := ((scores >= 0) & (scores <= 1 + 1e-4)).all(1)).all():
        raise InputError(
            f"posteriors, row {valid.argmin()}: not all between 0 and 1. "
            "Give probabilities; apply a softmax to logits."
        )
    if not (valid := np.isin(classes, np.arange(scores.shape[1]))).all():
        raise InputError(
            f"labels, row {valid.argmin()}: {classes[valid.argmin()]:g} is not a class. "
            f"Give whole numbers from 0 to {scores.shape[1] - 1}."
        )
    if not 0 <= quantile <= 1:
        raise InputError(f"quantile: {quantile} is not a share. Give 0 to 1; 0.05 is usual.")
    return scores, classes.astype(np.int64)
