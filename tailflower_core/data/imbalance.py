"""Long tails: making one, and naming its head, medium and tail."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.data.partition import shuffled_classes

Profile = Literal["exponential", "step"]


def kept_counts(available: Sequence[int], factor: float, profile: Profile) -> NDArray[np.int64]:
    """How many samples each class keeps, the first most: as many as the profile allows."""
    supply = np.asarray(available)
    rank = np.arange(len(supply))
    if profile == "step":
        shares = np.where(rank < len(supply) // 2, 1.0, 1 / factor)
    else:
        shares = factor ** (-rank / max(len(supply) - 1, 1))
    largest = np.floor((supply / shares).min() + 1e-9)
    # The 1e-9 keeps 5000 * 100 ** -1 from being floored to 49. No class vanishes.
    counts: NDArray[np.int64] = np.floor(largest * shares + 1e-9).astype(np.int64)
    return np.maximum(counts, 1)


def long_tail(
    labels: Tensor, factor: float, profile: Profile, rng: np.random.Generator, *, by_size: bool
) -> Tensor:
    """Choose the rows to keep. Classes are ranked by their index, or else `by_size`."""
    members = shuffled_classes(labels, rng)
    if by_size:
        members.sort(key=len, reverse=True)
    counts = kept_counts([len(rows) for rows in members], factor, profile)
    kept = np.concatenate([rows[:count] for rows, count in zip(members, counts, strict=True)])
    return torch.from_numpy(np.sort(kept))


def frequency_groups(counts: Sequence[float]) -> dict[str, list[int]]:
    """Head classes hold the first 75 % of the samples, medium ones up to 95 %, tail the rest."""
    groups: dict[str, list[int]] = {"head": [], "medium": [], "tail": []}
    total, before = sum(counts), 0.0
    for index in sorted(range(len(counts)), key=lambda index: -counts[index]):
        name = "head" if 4 * before < 3 * total else "medium"
        groups[name if 20 * before < 19 * total else "tail"].append(index)
        before += counts[index]
    return groups
