"""FedLC (Zhang et al., ICML 2022)."""

from typing import Any

from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch


class FedLC(FedAvg):
    """Logit calibration: locally rare classes must win by a wider margin."""

    class Settings(FedAvg.Settings):
        tau: PositiveFloat = Field(1.0, description="Strength of the calibration.")

    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        # The floor keeps the margin of an absent class finite.
        margins = self.settings.tau * site.class_counts.clamp(min=1e-8) ** -0.25
        return cross_entropy(model(batch.inputs) - margins, batch.targets)
