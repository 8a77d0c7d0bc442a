"""Scores for classification."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

GROUPS = ("head", "medium", "tail")


def classification_scores(
    predicted: Tensor,
    labels: Tensor,
    classes: int,
    groups: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, Any]:
    """Accuracy; mean recall over all classes and over each group; and the confusion matrix.

    The matrix has a row for each true class. Classes without a test sample are left out of every
    mean, and a mean over no class is None.
    """
    confusion = torch.bincount(labels * classes + predicted, minlength=classes**2).view(classes, -1)
    hits, sizes = confusion.diagonal().tolist(), confusion.sum(1).tolist()
    recall = [hit / size if size else None for hit, size in zip(hits, sizes, strict=True)]

    def mean_recall(members: Sequence[int]) -> float | None:
        known = [value for index in members if (value := recall[index]) is not None]
        return sum(known) / len(known) if known else None

    return {
        "accuracy": sum(hits) / len(labels),
        "balanced_accuracy": mean_recall(range(classes)),
        **{name: mean_recall((groups or {}).get(name, ())) for name in GROUPS},
        "recall": recall,
        "confusion": confusion.tolist(),
    }
