"""A small strided convolution as one matrix product, whose rows are the patches of the images.

torch's own kernels for these spend most of their time in getting ready, above all for the gradient.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# With more values than this in the patches, copying them costs what the product saves.
_MOST_VALUES = 2**16
# With fewer channels than this, a row of pixels is quicker to copy than a pixel's channels.
_FEW_CHANNELS = 8


class Grid(NamedTuple):
    """Where the patches lie in a batch of images."""

    count: int
    channels: int
    height: int
    width: int
    size: int
    stride: int
    padding: int

    @property
    def places(self) -> tuple[int, int]:
        reach = 2 * self.padding - self.size
        return (self.height + reach) // self.stride + 1, (self.width + reach) // self.stride + 1

    @property
    def shape(self) -> tuple[int, int]:
        down, across = self.places
        return self.count * down * across, self.size**2 * self.channels


def small_grid(
    images: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Grid | None:
    """None unless a product is the quicker way. The arguments are those of `conv2d`."""
    if not (images.ndim == 4 and images.stride(1) == groups == 1 and dilation == (1, 1)):
        return None
    size = weight.shape[-1]
    if weight.shape[1:] != (images.shape[1], size, size) or stride != (2, 2):
        return None
    if padding != (size // 2,) * 2:
        return None
    count, channels, height, width = images.shape
    grid = Grid(count, channels, height, width, size, 2, size // 2)
    rows, columns = grid.shape
    return grid if 0 < rows * columns <= _MOST_VALUES else None


def convolve(
    images: Tensor, weight: Tensor, bias: Tensor | None, grid: Grid, linear: Callable[..., Tensor]
) -> Tensor:
    """The images have their channels last in memory, and so has the result."""
    filters = weight.permute(2, 3, 1, 0).contiguous().view(-1, len(weight))
    rows = linear(_Patches.apply(images, grid), filters.T, bias)
    return rows.view(grid.count, *grid.places, -1).permute(0, 3, 1, 2)


class _Patches(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, grid: Grid) -> Tensor:
        context.grid = grid
        padded = torch.constant_pad_nd(images, [grid.padding] * 4) if grid.padding else images
        image, channel, row, pixel = padded.stride()
        where = (grid.count, *grid.places), (image, grid.stride * row, grid.stride * pixel)
        within = (grid.size, grid.size, grid.channels), (row, pixel, channel)
        rows, columns = grid.shape
        if grid.channels < _FEW_CHANNELS:
            patches = padded.as_strided(within[0] + where[0], within[1] + where[1]).contiguous()
            return patches.as_strided(grid.shape, (1, rows))
        patches = padded.as_strided(where[0] + within[0], where[1] + within[1]).contiguous()
        return patches.view(rows, columns)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        grid = context.grid
        each = gradients[0].contiguous().view(-1, grid.channels)
        sums = torch.embedding_bag(each, *_copies_of_each_pixel(grid))[0]
        return sums.view(grid.count, grid.height, grid.width, -1).permute(0, 3, 1, 2), None


@lru_cache(maxsize=128)
def _copies_of_each_pixel(grid: Grid) -> tuple[Tensor, Tensor]:
    """The positions in the patches, ordered by the pixel there, and where each pixel's begin."""
    pixels = np.arange(grid.count * grid.height * grid.width).reshape(-1, grid.height, grid.width)
    padded = np.pad(pixels, [(0, 0), *[(grid.padding,) * 2] * 2], constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (1, grid.size, grid.size))
    held = windows[:, :: grid.stride, :: grid.stride].ravel()
    order = held.argsort(kind="stable")[(held < 0).sum() :]
    return torch.from_numpy(order), torch.from_numpy(held[order].searchsorted(pixels.ravel()))
