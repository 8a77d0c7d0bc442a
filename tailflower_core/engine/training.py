"""The plain engine: one client, one batch at a time."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from tailflower_core.data.batches import Batch
from tailflower_core.engine.optimisers import Optimiser

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def descend(
    module: nn.Module,
    objective: Callable[[Batch], Tensor],
    batches: Iterable[Batch],
    optimiser: Optimiser,
) -> float:
    """Take a step on each batch, and return the mean loss for a sample."""
    layers = module.train().modules()
    norms = [layer for layer in layers if isinstance(layer, _BATCH_NORMS) and layer.training]
    total, seen = torch.zeros(()), 0
    with torch.enable_grad():
        for batch in batches:
            size = len(batch.targets)
            # One sample has no batch statistics, so it is normalised by the running ones.
            if norms and norms[0].training != (size > 1):
                for layer in norms:
                    layer.train(size > 1)
            loss = objective(batch)
            loss.backward()
            optimiser.step()
            total.add_(loss.detach(), alpha=size)
            seen += size
    return float(total) / max(seen, 1)
