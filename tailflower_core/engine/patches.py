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


class Windows(NamedTuple):
    """Where the patches lie in a batch of images."""

    images: int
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
        return self.images * down * across, self.size**2 * self.channels


def small_windows(
    images: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Windows | None:
    """None unless a product is the quicker way. The arguments are those of `conv2d`."""
    if not (images.ndim == 4 and images.stride(1) == groups == 1 and dilation == (1, 1)):
        return None
    size = weight.shape[-1]
    if weight.shape[1:] != (images.shape[1], size, size) or stride != (2, 2):
        return None
    if padding != (size // 2,) * 2:
        return None
    count, channels, height, width = images.shape
    windows = Windows(count, channels, height, width, size, 2, size // 2)
    rows, columns = windows.shape
    return windows if 0 < rows * columns <= _MOST_VALUES else None


def convolve(
    images: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Windows,
    linear: Callable[..., Tensor],
) -> Tensor:
    """The images have their channels last in memory, and so has the result."""
    filters = weight.permute(2, 3, 1, 0).contiguous().view(-1, len(weight))
    rows = linear(_Patches.apply(images, windows), filters.T, bias)
    return rows.view(windows.images, *windows.places, -1).permute(0, 3, 1, 2)


class _Patches(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, windows: Windows) -> Tensor:
        context.windows = windows
        padded = torch.constant_pad_nd(images, [windows.padding] * 4) if windows.padding else images
        image, channel, row, pixel = padded.stride()
        where = (
            (windows.images, *windows.places),
            (image, windows.stride * row, windows.stride * pixel),
        )
        within = (windows.size, windows.size, windows.channels), (row, pixel, channel)
        rows, columns = windows.shape
        if windows.channels < _FEW_CHANNELS:
            patches = padded.as_strided(within[0] + where[0], within[1] + where[1]).contiguous()
            return patches.as_strided(windows.shape, (1, rows))
        patches = padded.as_strided(where[0] + within[0], where[1] + within[1]).contiguous()
        return patches.view(rows, columns)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        count, channels, height, width, *_ = context.windows
        each = gradients[0].contiguous().view(-1, channels)
        sums = torch.embedding_bag(each, *_copies_of_each_pixel(context.windows))[0]
        return sums.view(count, height, width, channels).permute(0, 3, 1, 2), None


@lru_cache(maxsize=128)
def _copies_of_each_pixel(windows: Windows) -> tuple[Tensor, Tensor]:
    """The positions in the patches, ordered by the pixel there, and where each pixel's begin."""
    count, _, height, width, size, stride, padding = windows
    pixels = np.arange(count * height * width).reshape(count, height, width)
    padded = np.pad(pixels, [(0, 0), (padding, padding), (padding, padding)], constant_values=-1)
    views = np.lib.stride_tricks.sliding_window_view(padded, (1, size, size))
    held = views[:, ::stride, ::stride].ravel()
    order = held.argsort(kind="stable")[(held < 0).sum() :]
    return torch.from_numpy(order), torch.from_numpy(held[order].searchsorted(pixels.ravel()))
