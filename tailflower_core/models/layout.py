"""Narrow convolutional networks run faster with the channels of a pixel side by side in memory."""

import torch
from torch import Tensor, nn


class ChannelsLast(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        # Not `contiguous`, to which an image of one channel is in both layouts already.
        pixels = inputs.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format)
        outputs = pixels.permute(0, 3, 1, 2)
        for layer in self:
            if isinstance(layer, nn.Flatten | nn.AdaptiveAvgPool2d) and outputs.requires_grad:
                # Their gradients come back channels first, and mixing the two layouts is slow.
                outputs.register_hook(lambda g: g.contiguous(memory_format=torch.channels_last))
            outputs = layer(outputs)
        return outputs
