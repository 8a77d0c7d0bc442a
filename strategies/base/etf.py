"""Fixed classifiers: a simplex equiangular tight frame (ETF) in place of a learned head."""

import math

import torch
from torch import Tensor, nn

from tailflower_core.errors import InputError
from tailflower_core.models.backbones import Backbone

_MIN_WIDTH = 16


def simplex_etf(dimension: int, classes: int) -> Tensor:
    """A random dimension x classes frame: unit columns, each pair at cosine -1 / (classes - 1)."""
    if dimension < classes:
        raise InputError(
            f"strategy.dimension: {dimension} is too few to set {classes} classes equally far "
            f"apart. The nearest valid value is {classes}."
        )
    basis = torch.linalg.qr(torch.randn(dimension, classes, dtype=torch.float64)).Q
    frame: Tensor = math.sqrt(classes / (classes - 1)) * (basis - basis.mean(1, keepdim=True))
    return frame.float().contiguous()


class FixedHead(nn.Module):
    def __init__(self, dimension: int, classes: int) -> None:
        super().__init__()
        self.frame = nn.Parameter(simplex_etf(dimension, classes), requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.frame


def fit_for_fixed_head(backbone: Backbone, classes: int) -> Backbone:
    """Add a linear layer to a backbone that has nothing to train, or no room for the frame."""
    learns = any(parameter.requires_grad for parameter in backbone.module.parameters())
    if learns and backbone.width >= max(classes, _MIN_WIDTH):
        return backbone
    width = max(classes, 128)
    return Backbone(nn.Sequential(backbone.module, nn.Linear(backbone.width, width)), width)
