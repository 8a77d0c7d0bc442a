"""Training several clients at once, as one batched model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from tailflower_core.data.batches import Batch
from tailflower_core.engine.flat import AVERAGED, PERSONAL, FlatModel
from tailflower_core.engine.optimisers import SGD, gradients_of
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.training import set_norms, training_norms

Constants = Mapping[str, Tensor]
Objective = Callable[[Batch, Constants], Tensor]
Descent = Callable[[list[Tensor], list[Tensor]], SGD]
"""Makes the optimiser for some parameters and their velocities."""


class Lane(NamedTuple):
    """One client's work. Its `constants` may change as its batches are drawn."""

    batches: Iterator[Batch]
    constants: Constants


class Stack:
    """A row of each of the model's tensors for each client. The module lends its code alone."""

    def __init__(self, model: FlatModel, rows: int) -> None:
        self.rows, self._module, self._replays = rows, model.module, Replays()
        self._own = model.named(model.weights((*AVERAGED, *PERSONAL)))
        self._tensors = {name: own.new_empty(rows, *own.shape) for name, own in self._own.items()}
        trained = model.named(model.weights(("shared", "personal")))
        self._velocities = {name: torch.zeros_like(self._tensors[name]) for name in trained}

    def put(self, row: int) -> None:
        """Copy the model into a row."""
        torch._foreach_copy_([t[row] for t in self._tensors.values()], [*self._own.values()])

    def take(self, row: int) -> None:
        """Copy a row into the model."""
        torch._foreach_copy_([*self._own.values()], [t[row] for t in self._tensors.values()])

    def descend(
        self,
        objective: Objective,
        lanes: Sequence[Lane],
        optimiser: Descent,
        batch_size: int,
    ) -> list[float]:
        """Train lane n in row n, and return each one's mean loss. The longest should come first.

        Neighbours whose next batches are of one size take a step together. A batch is never
        padded, which would change BatchNorm's statistics.
        """
        torch._foreach_zero_([*self._velocities.values()])
        rows_of = cache(partial(self._rows, optimiser))
        norms, waiting = training_norms(self._module), [next(lane.batches, None) for lane in lanes]
        step = partial(self._backward, _Bound(self._module, objective), [*lanes[0].constants])
        totals, seen = next(iter(self._velocities.values())).new_zeros(len(lanes)), [0] * len(lanes)
        while runs := _next_runs(waiting, batch_size):
            for start, batches in runs:
                stop, size = start + len(batches), len(batches[0].targets)
                constants = (lane.constants.values() for lane in lanes[start:stop])
                columns = (*zip(*batches, strict=True), *zip(*constants, strict=True))
                tensors, update = rows_of(start, stop)
                set_norms(norms, size)
                losses, *gradients = self._replays.run(step, [*map(torch.stack, columns), *tensors])
                update.step(gradients)
                del gradients
                totals[start:stop].add_(losses, alpha=size)
                for row in range(start, stop):
                    seen[row] += size
                    waiting[row] = next(lanes[row].batches, None)
        return [total / max(count, 1) for total, count in zip(totals.tolist(), seen, strict=True)]

    def _rows(self, optimiser: Descent, start: int, stop: int) -> tuple[list[Tensor], SGD]:
        values = {name: tensor[start:stop] for name, tensor in self._tensors.items()}
        velocities = [velocity[start:stop] for velocity in self._velocities.values()]
        return [*values.values()], optimiser([values[n] for n in self._velocities], velocities)

    def _backward(
        self, bound: nn.Module, names: list[str], inputs: Tensor, targets: Tensor, *rest: Tensor
    ) -> list[Tensor]:
        given = iter(rest)
        constants, tensors = ({n: next(given) for n in keys} for keys in (names, self._tensors))
        leaves = {name: tensors[name].detach().requires_grad_() for name in self._velocities}

        def loss(tensors: Constants, batch: Batch, constants: Constants) -> Tensor:
            named = {f"module.{name}": tensor for name, tensor in tensors.items()}
            value: Tensor = functional_call(bound, named, (batch, constants))
            return value

        with torch.enable_grad():
            losses: Tensor = vmap(loss)(tensors | leaves, Batch(inputs, targets), constants)
            return [losses.detach(), *gradients_of(losses.sum(), [*leaves.values()])]


class _Bound(nn.Module):
    """An objective as the forward pass of a module, which is what `functional_call` takes."""

    def __init__(self, module: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.module, self.forward = module, objective


def _next_runs(waiting: Sequence[Batch | None], full: int) -> list[tuple[int, list[Batch]]]:
    """The first row and the batches of each run of neighbours that can step together.

    Odd sizes go first and alone, so that they don't split the others' run.
    """
    sizes = [len(batch.targets) if batch else 0 for batch in waiting]
    odd = any(size not in (0, full) for size in sizes)
    runs = ((size, [*rows]) for size, rows in groupby(range(len(sizes)), sizes.__getitem__))
    return [
        (rows[0], [batch for row in rows if (batch := waiting[row])])
        for size, rows in runs
        if size and (size != full) == odd
    ]
