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
from tailflower_core.engine.optimisers import SGD, Trainable
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.training import set_norms, training_norms

Constants = Mapping[str, Tensor]
Objective = Callable[[Batch, Constants], Tensor]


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
        self._gradients = {name: torch.zeros_like(self._tensors[name]) for name in trained}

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
        optimiser: Callable[[Trainable], SGD],
        batch_size: int,
    ) -> list[float]:
        """Train lane n in row n, and return each one's mean loss. The longest should come first.

        Neighbours whose next batches are of one size take a step together. A batch is never
        padded, which would change BatchNorm's statistics.
        """
        torch._foreach_zero_([*self._gradients.values()])
        rows_of = cache(partial(self._rows, optimiser))
        norms, waiting = training_norms(self._module), [next(lane.batches, None) for lane in lanes]
        step = partial(self._backward, _Bound(self._module, objective), [*lanes[0].constants])
        totals, seen = next(iter(self._gradients.values())).new_zeros(len(lanes)), [0] * len(lanes)
        while runs := _next_runs(waiting, batch_size):
            for start, batches in runs:
                stop, size = start + len(batches), len(batches[0].targets)
                constants = (lane.constants.values() for lane in lanes[start:stop])
                columns = (*zip(*batches, strict=True), *zip(*constants, strict=True))
                tensors, update = rows_of(start, stop)
                set_norms(norms, size)
                losses = self._replays.run(step, [*map(torch.stack, columns), *tensors])
                update.step()
                totals[start:stop].add_(losses, alpha=size)
                for row in range(start, stop):
                    seen[row] += size
                    waiting[row] = next(lanes[row].batches, None)
        return [total / max(count, 1) for total, count in zip(totals.tolist(), seen, strict=True)]

    def _rows(
        self, optimiser: Callable[[Trainable], SGD], start: int, stop: int
    ) -> tuple[list[Tensor], SGD]:
        values, gradients = (
            {name: tensor[start:stop] for name, tensor in tensors.items()}
            for tensors in (self._tensors, self._gradients)
        )
        pairs = [(values[name], gradient) for name, gradient in gradients.items()]
        return [*values.values(), *gradients.values()], optimiser(pairs)

    def _backward(
        self, bound: nn.Module, names: list[str], inputs: Tensor, targets: Tensor, *rest: Tensor
    ) -> Tensor:
        given = iter(rest)
        constants, tensors, gradients = (
            {name: next(given) for name in keys} for keys in (names, self._tensors, self._gradients)
        )
        tensors |= {name: tensors[name].detach().requires_grad_() for name in gradients}

        def loss(tensors: Constants, batch: Batch, constants: Constants) -> Tensor:
            named = {f"module.{name}": tensor for name, tensor in tensors.items()}
            value: Tensor = functional_call(bound, named, (batch, constants))
            return value

        with torch.enable_grad():
            losses: Tensor = vmap(loss)(tensors, Batch(inputs, targets), constants)
            leaves = [tensors[name] for name in gradients]
            found = torch.autograd.grad(losses.sum(), leaves, materialize_grads=True)
        torch._foreach_add_([*gradients.values()], found)
        return losses.detach()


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
