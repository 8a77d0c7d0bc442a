"""FedETF (Li et al., ICCV 2023)."""

import copy
from collections import defaultdict
from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from strategies.base.etf import FixedHead
from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch
from tailflower_core.data.samples import Samples
from tailflower_core.engine.flat import FlatModel
from tailflower_core.engine.inference import infer
from tailflower_core.engine.optimisers import SGD
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.training import descend
from tailflower_core.models.backbones import Backbone, Classifier


class ProjectedHead(FixedHead):
    def __init__(self, width: int, dimension: int, classes: int) -> None:
        super().__init__(dimension, classes)
        self.projection = nn.Linear(width, dimension)
        self.temperature = nn.Parameter(torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return self.temperature * super().forward(normalize(self.projection(features), dim=1))


class FedETF(FedAvg):
    """A projection onto a fixed ETF, trained with a softmax balanced by the local counts."""

    corrects_prior = True

    class Settings(FedAvg.Settings):
        dimension: int | None = Field(None, le=65_536, description="Default: the class count.")
        personal_epochs: int = Field(3, ge=0, description="Epochs in each personal stage.")
        personal_cycles: int = Field(20, ge=0, description="Turns of frame and projection.")

    def build(self, backbone: Backbone) -> Classifier:
        classes, dimension = self.plan.classes, self.settings.dimension
        head = ProjectedHead(backbone.width, classes if dimension is None else dimension, classes)
        return Classifier(backbone.module, head)

    def loss(self, model: Classifier, batch: Batch, site: SiteFacts) -> Tensor:
        offsets = site.class_counts.clamp(min=1).log()
        return cross_entropy(model(batch.inputs) + offsets, batch.targets)

    def personalise(self, model: FlatModel, site: SiteFacts) -> bool:
        """Fine-tune everything; then the frame and the projection in turn, on cached features."""
        epochs = self.settings.personal_epochs
        self.train(model, site, epochs)
        backbone, head = model.module.eval().get_submodule("backbone"), model.module.head
        assert isinstance(head, ProjectedHead)
        features = infer(backbone, site.samples, self.plan.data).to(head.frame.device)
        temperature = head.temperature.detach()
        frame, projection = nn.Parameter(head.frame.clone()), copy.deepcopy(head.projection)
        replays: dict[object, Replays] = defaultdict(Replays)

        def fit(inputs: Tensor, logits: Callable[[Tensor], Tensor], optimiser: SGD) -> None:
            batches = site.batches(epochs, Samples.whole(inputs, site.samples.targets))
            descend(
                head,
                lambda batch: cross_entropy(logits(batch.inputs), batch.targets),
                batches,
                optimiser,
                self.replays and replays[logits],
            )

        def through_frame(inputs: Tensor) -> Tensor:
            return inputs @ frame

        def through_projection(inputs: Tensor) -> Tensor:
            return normalize(projection(inputs), dim=1) @ (temperature * frame.detach())

        for _ in range(self.settings.personal_cycles):
            directions = temperature * normalize(projection(features).detach(), dim=1)
            fit(directions, through_frame, SGD([frame], lr=0.1))
            fit(features, through_projection, SGD(projection.parameters(), 0.05, 0.9, 5e-4))
        head.load_state_dict(
            {"frame": frame, **projection.state_dict(prefix="projection.")}, strict=False
        )
        return True
