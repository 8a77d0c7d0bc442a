"""Optimisers on flat arrays, with `torch.optim`'s arithmetic. Each starts from a clean state.

`torch.optim` loops over layers, and its first use imports the compiler, which takes seconds.
"""

from typing import Protocol

import torch

from tailflower_core.engine.flat import FlatModel


class Optimiser(Protocol):
    def step(self) -> None:
        """Apply the gradients of one backward pass, and get ready for the next."""


class SGD:
    """The gradient array is also the momentum buffer: it is scaled, never cleared."""

    def __init__(
        self, model: FlatModel, lr: float, momentum: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        self._arrays = [(values, gradients.zero_()) for values, gradients in model.trainable]
        self._lr, self._momentum, self._weight_decay = lr, momentum, weight_decay

    def step(self) -> None:
        for values, velocity in self._arrays:
            if self._weight_decay:
                velocity.add_(values, alpha=self._weight_decay)
            values.sub_(velocity, alpha=self._lr)
            velocity.mul_(self._momentum)


class AdamW:
    def __init__(self, model: FlatModel, lr: float, weight_decay: float = 0.0) -> None:
        self._arrays = [
            (values, gradients.zero_(), torch.zeros_like(values), torch.zeros_like(values))
            for values, gradients in model.trainable
        ]
        self._lr, self._weight_decay, self._steps = lr, weight_decay, torch.zeros(())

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
