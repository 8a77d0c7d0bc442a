"""Narrow convolutions run faster with the channels of a pixel side by side in memory."""

import torch
from torch import Tensor, nn


class ChannelsLast(nn.Sequential):
    """Its first `narrow` layers get their inputs in that layout."""

    def __init__(self, *layers: nn.Module, narrow: int) -> None:
        super().__init__(*layers)
        self._narrow = narrow

    def forward(self, inputs: Tensor) -> Tensor:
        # Not `contiguous`, to which an image of one channel is in both layouts already.
        pixels = inputs.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format)
        outputs = pixels.permute(0, 3, 1, 2)
        for position, layer in enumerate(self):
            if position == self._narrow:
                if outputs.requires_grad:  # Or the gradient would mix the layouts, which is slow.
                    outputs.register_hook(lambda g: g.contiguous(memory_format=torch.channels_last))
                if not isinstance(layer, nn.AdaptiveAvgPool2d):
                    outputs = outputs.contiguous()
            outputs = layer(outputs)
        return outputs
