"""From stored samples to the batches that a model sees."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.plan import Augmentation, batch_sizes

# Inputs are prepared this many values at a time: several batches, yet within the cache.
_BLOCK_VALUES = 2**18


class Batch(NamedTuple):
    inputs: Tensor
    targets: Tensor


def model_inputs(stored: Tensor, schema: Schema) -> Tensor:
    """Normalise images. Encoded features are ready as they are."""
    if stored.dtype != torch.uint8:
        return stored
    mean, std = (
        (255 * torch.tensor(values)).view(-1, 1, 1).to(stored.device, non_blocking=True)
        for values in (schema.pixel_mean, schema.pixel_std)
    )
    return stored.float().sub_(mean).div_(std)


def augment(images: Tensor, how: Augmentation, generator: torch.Generator) -> Tensor:
    """Give each image its own random crop of a zero-padded copy, and its own flip."""
    count, _, height, width = images.shape
    corners = torch.randint(2 * how.padding + 1, (2, count), generator=generator)
    top, left = corners.to(images.device, non_blocking=True)
    windows = pad(images, [how.padding] * 4).unfold(2, height, 1).unfold(3, width, 1)
    crops = windows[torch.arange(count, device=images.device), :, top, left]
    if how.flip:
        chosen = (torch.rand(count, generator=generator) < 0.5).nonzero().flatten()
        chosen = chosen.to(images.device, non_blocking=True)
        crops.index_copy_(0, chosen, crops.index_select(0, chosen).flip(3))
    return crops


def shuffled_batches(
    samples: Samples,
    schema: Schema,
    generator: torch.Generator,
    *,
    batch_size: int,
    epochs: int,
    transform: Callable[[Tensor], Tensor] | None = None,
) -> Iterator[Batch]:
    sizes = batch_sizes(len(samples), batch_size)
    per_block = max(1, _BLOCK_VALUES // (batch_size * samples.inputs.shape[1:].numel()))
    blocks = [sizes[start : start + per_block] for start in range(0, len(sizes), per_block)]
    for _ in range(epochs):
        order = torch.randperm(len(samples), generator=generator)
        for index, block in zip(order.split(list(map(sum, blocks))), blocks, strict=False):
            stored = samples.fetch(index)
            inputs = model_inputs(transform(stored) if transform else stored, schema).split(block)
            yield from map(
                Batch, inputs, samples.beside_inputs(samples.targets[index]).split(block)
            )
