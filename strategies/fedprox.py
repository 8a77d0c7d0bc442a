"""FedProx (Li et al., MLSys 2020)."""

from typing import Any

from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch
from tailflower_core.engine.flat import FlatModel


class FedProx(FedAvg):
    """A penalty on the squared distance from the received model holds each site near it."""

    class Settings(FedAvg.Settings):
        mu: NonNegativeFloat = Field(0.01, description="Strength of the penalty.")

    def train(self, model: FlatModel, site: SiteFacts, epochs: int) -> float:
        site.constants["received"] = [p.detach().clone() for p in _trained(model.module)]
        return super().train(model, site, epochs)

    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        loss = super().loss(model, batch, site)
        if self.settings.mu:
            for now, received in zip(_trained(model), site.constants["received"], strict=True):
                loss = loss + self.settings.mu / 2 * (now - received).square().sum()
        return loss


def _trained(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]
