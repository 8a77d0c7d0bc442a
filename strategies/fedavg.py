"""FedAvg (McMahan et al., AISTATS 2017)."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from strategies.base.averaging import WeightedMean
from strategies.base.local import SiteFacts
from strategies.base.method import Method, Update
from tailflower_core.data.batches import Batch
from tailflower_core.engine.flat import Weights
from tailflower_core.models.backbones import Backbone, Classifier


class FedAvg(Method):
    """Cross-entropy at the sites; a mean weighted by sample count on the server."""

    def build(self, backbone: Backbone) -> Classifier:
        return Classifier(backbone.module, nn.Linear(backbone.width, self.plan.classes))

    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        return cross_entropy(model(batch.inputs), batch.targets)

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        mean = WeightedMean()
        for update in updates:
            mean.add(update.weights, update.samples)
        return mean.result()
