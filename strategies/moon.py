"""MOON (Li, He and Song, CVPR 2021)."""

import copy
from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, softplus

from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch
from tailflower_core.models.backbones import Backbone, Classifier

_REPRESENTATION = 256


class Snapshot(nn.Module):
    """A copy of an encoder that never trains."""

    taken: Tensor

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder).requires_grad_(False).eval()
        self.register_buffer("taken", torch.zeros(()))

    def train(self, mode: bool = True) -> Self:
        return self


class Contrasted(Classifier):
    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__(encoder, head)
        self.personal = Snapshot(encoder)


class MOON(FedAvg):
    """Pulls representations towards the global model's, and away from the site's previous ones."""

    class Settings(FedAvg.Settings):
        mu: NonNegativeFloat = Field(1.0, description="Weight of the contrastive term.")
        temperature: PositiveFloat = 0.5

    _received: nn.Module | None = None

    def build(self, backbone: Backbone) -> Contrasted:
        width = backbone.width
        projection = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, _REPRESENTATION)
        encoder = nn.Sequential(backbone.module, *projection)
        return Contrasted(encoder, nn.Linear(_REPRESENTATION, self.plan.classes))

    def before_training(self, model: Contrasted, site: SiteFacts) -> None:
        # One copy serves all sites of a round, as they receive the same weights.
        if self._received is None:
            self._received = Snapshot(model.backbone).encoder
        self._received.load_state_dict(model.backbone.state_dict())

    def after_training(self, model: Contrasted, site: SiteFacts) -> None:
        model.personal.encoder.load_state_dict(model.backbone.state_dict())
        model.personal.taken.fill_(1)

    def loss(self, model: Contrasted, batch: Batch, site: SiteFacts) -> Tensor:
        assert self._received is not None
        now, received = model.backbone(batch.inputs), self._received(batch.inputs)
        term = contrast(
            now, received, model.personal.encoder(batch.inputs), self.settings.temperature
        )
        # A site's first round has no previous model, and no such term.
        weight: Tensor = self.settings.mu * model.personal.taken
        return cross_entropy(model.head(now), batch.targets) + weight * term


def contrast(now: Tensor, received: Tensor, previous: Tensor, temperature: float) -> Tensor:
    gap = cosine_similarity(now, previous) - cosine_similarity(now, received)
    return softplus(gap / temperature).mean()
