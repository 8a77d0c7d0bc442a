"""FedProx (Li et al., MLSys 2020)."""

from typing import Any

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch


class FedProx(FedAvg):
    """A penalty on the squared distance from the received model holds each site near it."""

    class Settings(FedAvg.Settings):
        mu: NonNegativeFloat = Field(0.01, description="Strength of the penalty.")

    def before_training(self, model: Any, site: SiteFacts) -> None:
        for name, received in model.named_parameters() if self.settings.mu else ():
            site.constants[name] = received.detach().clone()

    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        loss = super().loss(model, batch, site)
        for name, now in model.named_parameters() if self.settings.mu else ():
            distance = (now - site.constants[name]).flatten()
            loss = loss + self.settings.mu / 2 * distance.dot(distance)
        return loss
