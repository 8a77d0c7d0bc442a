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
        self._lr, self._weight_decay, self._steps = lr, weight_decay, 0

    def step(self) -> None:
        self._steps += 1
        for values, gradients, mean, square in self._arrays:
            if self._weight_decay:
                values.mul_(1 - self._lr * self._weight_decay)
            mean.lerp_(gradients, 0.1)
            square.mul_(0.999).addcmul_(gradients, gradients, value=0.001)
            spread = square.div(1 - 0.999**self._steps).sqrt_().add_(1e-8)
            values.addcdiv_(mean, spread, value=-self._lr / (1 - 0.9**self._steps))
            gradients.zero_()
