"""FedLoGe (Xiao et al., ICLR 2024)."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from strategies.base.etf import FixedHead, fit_for_fixed_head
from strategies.base.three_heads import ThreeHeadMethod, ThreeHeads
from tailflower_core.engine.optimisers import AdamW, gradients_of
from tailflower_core.models.backbones import Backbone


class FedLoGe(ThreeHeadMethod):
    """A fixed sparse head (SSE-C) shapes the features; linear heads are realigned to predict."""

    class Settings(ThreeHeadMethod.Settings):
        sparsity: float = Field(0.6, ge=0, le=0.95, description="Share of SSE-C that is zero.")
        gamma: PositiveFloat = Field(1.0, description="Length of SSE-C's class vectors.")
        realigned_norm: PositiveFloat = Field(1.7, description="Length of realigned vectors.")

    def build(self, backbone: Backbone) -> ThreeHeads:
        classes = self.plan.classes
        backbone = fit_for_fixed_head(backbone, classes)
        return ThreeHeads(backbone, FixedHead(backbone.width, classes), classes)

    def prepare(self, model: ThreeHeads) -> None:
        frame = model.get_parameter("head.frame")
        frame.copy_(sparsify(frame, self.settings.sparsity, self.settings.gamma))

    def backbone_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits, labels)

    def predict(self, model: ThreeHeads, inputs: Tensor) -> Tensor:
        """Global realignment: every class's vector gets the same length."""
        weight = self.settings.realigned_norm * normalize(model.global_head.weight, dim=1)
        return linear(model.backbone(inputs), weight, model.global_head.bias)


def sparsify(frame: Tensor, sparsity: float, gamma: float) -> Tensor:
    """Zero a random share of an ETF; move the rest towards equal lengths and wide angles."""
    kept = (torch.randperm(frame.numel()) >= round(sparsity * frame.numel())).view_as(frame)
    free = nn.Parameter(frame.clone())
    optimiser = AdamW([free], lr=1e-3)
    itself = 2 * torch.eye(frame.shape[1])
    with torch.enable_grad():
        for _ in range(1000):
            sparse = free * kept
            directions = normalize(sparse, dim=0)
            nearest = (directions.T @ directions - itself).amax(1).clamp(-0.99999, 0.99999)
            loss = (sparse.norm(dim=0) - gamma).square().sum() - nearest.arccos().mean()
            optimiser.step(gradients_of(loss, [free]))
    return free.detach() * kept
