"""Training one client, one batch at a time."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor, nn

from tailflower_core.data.batches import Batch
from tailflower_core.engine.optimisers import Optimiser, gradients_of
from tailflower_core.engine.products import FastProducts
from tailflower_core.engine.replay import Replays

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def descend(
    module: nn.Module,
    objective: Callable[[Batch], Tensor],
    batches: Iterable[Batch],
    optimiser: Optimiser,
    replays: Replays | None = None,
    constants: Mapping[str, Tensor] | None = None,
) -> float:
    """Take a step on each batch, and return the mean loss for a sample.

    With `replays`, the objective may read only the batch, the module and the `constants`.
    """

    def backward(inputs: Tensor, targets: Tensor, *constants: Tensor) -> list[Tensor]:
        with torch.enable_grad(), FastProducts():
            loss = objective(Batch(inputs, targets))
        return [loss.detach(), *gradients_of(loss, optimiser.parameters)]

    norms = training_norms(module)
    total: Tensor | float = 0.0
    seen = 0
    for batch in batches:
        size = len(batch.targets)
        set_norms(norms, size)
        if replays is None:
            loss, *gradients = backward(*batch)
        else:
            loss, *gradients = replays.run(backward, (*batch, *(constants or {}).values()))
        optimiser.step(gradients)
        del gradients
        total = total.add_(loss, alpha=size) if isinstance(total, Tensor) else loss * size
        seen += size
    return float(total) / max(seen, 1)


def training_norms(module: nn.Module) -> list[nn.Module]:
    """Puts the module into training mode, and lists the layers that then use batch statistics."""
    layers = module.train().modules()
    return [layer for layer in layers if isinstance(layer, BATCH_NORMS) and layer.training]


def set_norms(norms: list[nn.Module], batch_size: int) -> None:
    """One sample has no batch statistics, so it is normalised by the running ones."""
    if norms and norms[0].training != (batch_size > 1):
        for layer in norms:
            layer.train(batch_size > 1)
