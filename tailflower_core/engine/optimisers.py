"""Optimisers that call the kernels behind `torch.optim`'s `fused=True`: one pass for each step.

The first use of `torch.optim` itself imports the compiler, which takes seconds.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import torch
from torch import Tensor


class Optimiser(Protocol):
    parameters: list[Tensor]

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Apply a gradient to each parameter. They must be contiguous."""


def gradients_of(loss: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    return [g.contiguous() for g in torch.autograd.grad(loss, parameters, materialize_grads=True)]


class SGD:
    """Starts from rest, unless it is given the `velocities` to go on with."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        velocities: list[Tensor] | None = None,
    ) -> None:
        self.parameters = _trained(parameters) if velocities is None else list(parameters)
        self._values = [parameter.detach() for parameter in self.parameters]
        self._velocities = (velocities or _zeros(self._values)) if momentum else []
        self._lr, self._momentum, self._weight_decay = lr, momentum, weight_decay

    def step(self, gradients: Sequence[Tensor]) -> None:
        torch._fused_sgd_(
            self._values,
            list(gradients),
            self._velocities,
            lr=self._lr,
            momentum=self._momentum,
            weight_decay=self._weight_decay,
            dampening=0.0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.parameters = _trained(parameters)
        self._values = [parameter.detach() for parameter in self.parameters]
        self._means, self._squares = _zeros(self._values), _zeros(self._values)
        self._lr, self._weight_decay = lr, weight_decay
        self._steps = torch.zeros((), device=self._values[0].device)

    def step(self, gradients: Sequence[Tensor]) -> None:
        self._steps += 1
        torch._fused_adamw_(
            self._values,
            list(gradients),
            self._means,
            self._squares,
            [],
            [self._steps] * len(self._values),
            lr=self._lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


def _trained(parameters: Iterable[Tensor]) -> list[Tensor]:
    return [parameter for parameter in parameters if parameter.requires_grad]


def _zeros(tensors: list[Tensor]) -> list[Tensor]:
    return list(map(torch.zeros_like, tensors))
