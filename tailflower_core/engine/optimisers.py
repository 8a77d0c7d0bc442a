"""Optimisers on flat arrays, with `torch.optim`'s arithmetic.

`torch.optim` loops over layers, and its first use imports the compiler, which takes seconds.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

Trainable = Sequence[tuple[Tensor, Tensor]]
"""Arrays of parameters, each with the array in which its gradients add up."""


class Optimiser(Protocol):
    def step(self) -> None:
        """Apply the gradients of one backward pass, and get ready for the next."""


class SGD:
    """The gradient array is also the momentum buffer: it is scaled, never cleared."""

    def __init__(
        self, arrays: Trainable, lr: float, momentum: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        self._values, self._velocities = map(list, zip(*arrays, strict=True))
        self._lr, self._momentum, self._weight_decay = lr, momentum, weight_decay

    def step(self) -> None:
        if self._weight_decay:
            torch._foreach_add_(self._velocities, self._values, alpha=self._weight_decay)
        torch._foreach_sub_(self._values, self._velocities, alpha=self._lr)
        torch._foreach_mul_(self._velocities, self._momentum)


class AdamW:
    def __init__(self, arrays: Trainable, lr: float, weight_decay: float = 0.0) -> None:
        self._arrays = [
            (values, gradients, torch.zeros_like(values), torch.zeros_like(values))
            for values, gradients in arrays
        ]
        self._lr, self._weight_decay = lr, weight_decay
        self._steps = torch.zeros((), device=arrays[0][0].device)

    def step(self) -> None:
        self._steps += 1
        for values, gradients, mean, square in self._arrays:
            # The kernel behind `torch.optim.AdamW(fused=True)`.
            torch._fused_adamw_(
                [values],
                [gradients],
                [mean],
                [square],
                [],
                [self._steps],
                lr=self._lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self._weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
            gradients.zero_()
