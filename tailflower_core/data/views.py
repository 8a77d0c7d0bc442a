"""A lightly and a heavily distorted view of each image."""

from collections.abc import Callable

import torch
from torch import Tensor

from tailflower_core.data.batches import augment
from tailflower_core.plan import Augmentation
from tailflower_core.randomness import seeded

_DRAWS = 12


def weak_and_strong(
    images: Tensor, crop: Augmentation | None, generator: torch.Generator
) -> Tensor:
    """Returns n x 2 images: rotated, and under AutoAugment's CIFAR-10 policy with a cutout."""
    from torchvision.transforms import v2

    weak, strong = (augment(images, crop, generator) if crop else images for _ in range(2))
    # torchvision draws from the default generator, which clients trained together would share.
    with seeded(int(torch.randint(2**62, (), generator=generator))):
        weak = _in_groups(v2.RandomRotation([-15, 15]), weak)
        strong = _in_groups(v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10), strong)
    return torch.stack([weak, cut_out(strong, generator)], dim=1)


def cut_out(images: Tensor, generator: torch.Generator) -> Tensor:
    """Black out a square of half the side around a random centre, clipped at the border."""

    def span(side: int) -> Tensor:
        start = torch.randint(side, (len(images), 1), generator=generator) - side // 4
        return (torch.arange(side) >= start) & (torch.arange(side) < start + side // 2)

    rows, columns = span(images.shape[2]), span(images.shape[3])
    square = rows[:, None, :, None] & columns[:, None, None, :]
    return images.masked_fill(square.to(images.device, non_blocking=True), 0)


def _in_groups(transform: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """torchvision draws once a call, so images that lie far apart share each draw."""
    groups, distorted = min(len(images), _DRAWS), torch.empty_like(images)
    for group in range(groups):
        distorted[group::groups] = transform(images[group::groups])
    return distorted
