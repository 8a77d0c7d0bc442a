"""The seven measures of label-distribution learning, each a mean over rows."""

import numpy as np
from numpy.typing import ArrayLike

from tailflower_core.array_types import Floats
from tailflower_core.errors import InputError

FLOOR = 1e-14
HIGHER_IS_BETTER = frozenset({"cosine", "intersection"})


def distribution_metrics(
    true: ArrayLike, predicted: ArrayLike, head: ArrayLike | None = None
) -> dict[str, float]:
    """Return `chebyshev`, `clark`, `canberra`, `kl`, `cosine`, `intersection` and `euclidean`.

    With `head`, a truth value for each label, add `euclidean_head` and `euclidean_tail`, each
    only if its group has a label.

    >>> distribution_metrics([[1, 0]], [[0.75, 0.25]])["chebyshev"]
    0.25
    """
    d, p = np.asarray(true, np.float64), np.asarray(predicted, np.float64)
    if d.shape != p.shape or d.ndim != 2 or not d.size:
        raise InputError(
            f"The true degrees have shape {d.shape} and the predicted ones {p.shape}. Both need "
            "the same rows, and a column for each label."
        )
    totals = d.sum(1, keepdims=True)
    if not np.allclose(totals, 1, rtol=0, atol=1e-3):  # Votes or percentages, as `fit` takes them.
        d = d / _floored(totals)
    gap = np.abs(d - p)
    by_row = {
        "chebyshev": gap.max(1),
        "clark": np.sqrt((gap**2 / _floored((d + p) ** 2)).sum(1)),
        "canberra": (gap / _floored(d + p)).sum(1),
        "kl": kl_by_row(d, p),
        "cosine": (d * p).sum(1) / _floored(_length(d)) / _floored(_length(p)),
        "intersection": np.minimum(d, p).sum(1),
        "euclidean": _length(gap),
    }
    if head is not None:
        is_head = np.asarray(head, bool)
        for group, members in (("head", is_head), ("tail", ~is_head)):
            if members.any():
                by_row[f"euclidean_{group}"] = _length(gap[:, members])
    return {name: float(values.mean()) for name, values in by_row.items()}


def label_scores(true: Floats, predicted: Floats) -> dict[str, list[float]]:
    """For each label, its mean true degree, mean predicted degree and mean absolute error."""
    return {
        "true_degree": true.mean(0).tolist(),
        "predicted_degree": predicted.mean(0).tolist(),
        "degree_error": np.abs(true - predicted).mean(0).tolist(),
    }


def kl_by_row(true: Floats, predicted: Floats) -> Floats:
    divergences: Floats = (true * np.log(_floored(true / _floored(predicted)))).sum(-1)
    return divergences


def _floored(values: Floats) -> Floats:
    return np.maximum(values, FLOOR)


def _length(rows: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(rows, axis=1)
    return lengths
