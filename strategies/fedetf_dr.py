"""FedETF with dot regression: the "FedETF" of the FedReLa paper (Hu et al., ICML 2026)."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from strategies.base.etf import FixedHead, fit_for_fixed_head
from strategies.base.three_heads import ThreeHeadMethod, ThreeHeads
from tailflower_core.models.backbones import Backbone


class CosineHead(FixedHead):
    def __init__(self, width: int, classes: int, norm: nn.Module) -> None:
        super().__init__(width, classes)
        self.norm = norm

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(normalize(self.norm(features), dim=1))


class FedETFDotRegression(ThreeHeadMethod):
    """Pulls each unit feature onto its class's ETF vector, rare classes in a batch the hardest."""

    class Settings(ThreeHeadMethod.Settings):
        norm: Literal["layer", "batch"] = Field("layer", description="Applied before the head.")

    def build(self, backbone: Backbone) -> ThreeHeads:
        classes = self.plan.classes
        backbone = fit_for_fixed_head(backbone, classes)
        norm: nn.Module = nn.LayerNorm(backbone.width, elementwise_affine=False)
        if self.settings.norm == "batch":
            norm = nn.BatchNorm1d(backbone.width)
        return ThreeHeads(backbone, CosineHead(backbone.width, classes, norm), classes)

    def backbone_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        members = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device)).float()
        counts = members.sum(0)
        weights = len(labels) / ((counts > 0).sum() * (members @ counts))
        cosines = (logits * members).sum(1)
        return (0.5 * weights * (cosines - 1).square()).mean()
