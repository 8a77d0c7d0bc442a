"""A fixed head that trains the backbone, beside a global and a local head that only read it."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch
from tailflower_core.engine.flat import FlatModel
from tailflower_core.models.backbones import Backbone, Classifier


class LocalHead(nn.Linear):
    held: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes)
        self.register_buffer("held", torch.ones(classes, dtype=torch.bool))


class ThreeHeads(Classifier):
    def __init__(self, backbone: Backbone, head: nn.Module, classes: int) -> None:
        super().__init__(backbone.module, head)
        self.global_head = nn.Linear(backbone.width, classes)
        self.personal = LocalHead(backbone.width, classes)


class ThreeHeadMethod(FedAvg):
    @abstractmethod
    def backbone_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss on the fixed head's output."""

    def loss(self, model: ThreeHeads, batch: Batch, site: SiteFacts) -> Tensor:
        features = model.backbone(batch.inputs)
        frozen = features.detach()
        return (
            self.backbone_loss(model.head(features), batch.targets)
            + cross_entropy(model.global_head(frozen), batch.targets)
            + cross_entropy(model.personal(frozen), batch.targets)
        )

    def personalise(self, model: FlatModel, site: SiteFacts) -> bool:
        model.module.get_buffer("personal.held").copy_(site.class_counts > 0)
        return True

    def predict_personal(self, model: ThreeHeads, inputs: Tensor) -> Tensor:
        """Local realignment: the global head, scaled by the local head's norms, plus the latter."""
        features = model.backbone(inputs)
        weight = model.global_head.weight * model.personal.weight.norm(dim=1, keepdim=True)
        logits: Tensor = linear(features, weight, model.global_head.bias) + model.personal(features)
        return logits.masked_fill(~model.personal.held, -torch.inf)
