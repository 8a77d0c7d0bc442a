"""Rows of data, held as tensors."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    """What people call the source's rows, such as file names, indexed by `source_rows`."""
    origins: Tensor | None = None
    """For inputs derived from a source's, such as features: each one's row in that source."""

    @classmethod
    def whole(cls, inputs: Tensor, targets: Tensor, names: Sequence[str] | None = None) -> Self:
        return cls(inputs, targets, torch.arange(len(targets)), names)

    @property
    def source_rows(self) -> Tensor:
        return self.rows if self.origins is None else self.origins[self.rows]

    def with_inputs(self, inputs: Tensor) -> Self:
        """The same samples with other inputs, one for each."""
        return replace(self, inputs=inputs, rows=torch.arange(len(self)), origins=self.source_rows)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, index: Tensor) -> Self:
        return replace(self, targets=self.targets[index], rows=self.rows[index])

    def fetch(self, index: Tensor | slice = slice(None)) -> Tensor:
        """Copy out these samples' inputs."""
        return self.inputs.index_select(0, self.beside_inputs(self.rows[index]))

    def beside_inputs(self, tensor: Tensor) -> Tensor:
        """A tensor on the device of the inputs, without waiting for that device."""
        return tensor.to(self.inputs.device, non_blocking=True)

    def on(self, device: torch.device) -> Self:
        """With their inputs on a device. Targets and rows stay on the CPU."""
        return self if device == self.inputs.device else self.with_inputs(self.fetch().to(device))

    def fingerprint(self) -> str:
        """A digest that changes when any input, any target or their order does."""
        digest = hashlib.sha256(self.targets.numpy().tobytes())
        step = max(1, 2**22 // self.inputs.shape[1:].numel())
        for start in range(0, len(self), step):
            digest.update(self.fetch(slice(start, start + step)).numpy().tobytes())
        return digest.hexdigest()

    @property
    def labels(self) -> Tensor:
        """Each row's class; for a distribution, its dominant label."""
        return self.targets if self.targets.ndim == 1 else self.targets.argmax(1)

    def class_counts(self, classes: int) -> Tensor:
        return torch.bincount(self.labels, minlength=classes)
