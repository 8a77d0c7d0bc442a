"""Rows of data, held as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Samples:
    inputs: Tensor
    """Images as uint8, n x channels x height x width; or encoded features as float32, n x d."""
    targets: Tensor
    """Class indices as int64, n; or label distributions as float32, n x labels."""
    rows: Tensor
    """Each sample's position in the source that it was read from, counted from 0."""
    names: Sequence[str] | None = None
    """What people call the source's rows, such as file names, indexed by `rows`."""

    @classmethod
    def whole(cls, inputs: Tensor, targets: Tensor, names: Sequence[str] | None = None) -> Self:
        return cls(inputs, targets, torch.arange(len(targets)), names)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, index: Tensor) -> Self:
        return type(self)(self.inputs[index], self.targets[index], self.rows[index], self.names)

    @property
    def labels(self) -> Tensor:
        """Each row's class; for a distribution, its dominant label."""
        return self.targets if self.targets.ndim == 1 else self.targets.argmax(1)

    def class_counts(self, classes: int) -> Tensor:
        return torch.bincount(self.labels, minlength=classes)
