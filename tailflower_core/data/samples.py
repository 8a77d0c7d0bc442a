"""Rows of data, held as tensors."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """Some rows of a source. Subsets share its inputs, which may be larger than memory."""

    inputs: Tensor
    """The whole source's, indexed by `rows`: uint8 images, channels first, or float32 features."""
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
        return type(self)(self.inputs, self.targets[index], self.rows[index], self.names)

    def fetch(self, index: Tensor | slice = slice(None)) -> Tensor:
        """Copy out these samples' inputs."""
        return self.inputs.index_select(0, self.rows[index])

    def fingerprint(self) -> str:
        """A digest that changes when any input, any target or their order does."""
        digest = hashlib.sha256(self.targets.contiguous().numpy())
        step = max(1, 2**22 // self.inputs.shape[1:].numel())
        for start in range(0, len(self), step):
            digest.update(self.fetch(slice(start, start + step)).contiguous().numpy())
        return digest.hexdigest()

    @property
    def labels(self) -> Tensor:
        """Each row's class; for a distribution, its dominant label."""
        return self.targets if self.targets.ndim == 1 else self.targets.argmax(1)

    def class_counts(self, classes: int) -> Tensor:
        return torch.bincount(self.labels, minlength=classes)
