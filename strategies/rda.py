"""RDA (Zhao et al., AAAI 2023), across sites or at each alone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import torch
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

import ildl_local
from ildl_local.losses import LOSSES
from ildl_local.rda_network import RDANetwork, rda_objective
from strategies.base.local import SiteFacts
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch, model_inputs
from tailflower_core.data.samples import Samples
from tailflower_core.engine.flat import FlatModel
from tailflower_core.engine.optimisers import AdamW, Optimiser
from tailflower_core.models.backbones import Backbone, Classifier


class FederatedRDA(FedAvg):
    """Aligns each row's features with its label distribution. Label totals stay at the site."""

    task = "label-distribution"
    default_lr = 1e-3
    default_model = "linear"

    class Settings(FedAvg.Settings):
        mode: Literal["federated", "local"] = "federated"
        loss: Literal["kl", "ofr-fl", "ofr-cb", "ofr-db"] = Field(
            "kl", description="The predictor's loss, when federated."
        )
        lambdas: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.1, 0.1, 0.1)
        hidden: int = Field(100, ge=1, le=65_536)
        epochs: int = Field(300, ge=1, description="Epochs of each site's own fit, when local.")

    @property
    def rounds(self) -> int:
        return 0 if self.settings.mode == "local" else super().rounds

    def build(self, backbone: Backbone) -> nn.Module:
        network = RDANetwork(backbone.width, self.plan.classes, self.settings.hidden)
        return Classifier(backbone.module, network)

    def optimiser(self, model: FlatModel, lr: float) -> Optimiser:
        return AdamW(model, lr, self.plan.train.weight_decay)

    def loss(self, model: Classifier, batch: Batch, site: SiteFacts) -> Tensor:
        assert isinstance(model.head, RDANetwork)
        reshaped = partial(LOSSES[self.settings.loss], totals=site.class_counts)
        features = model.backbone(batch.inputs)
        return rda_objective(model.head, features, batch.targets, reshaped, self.settings.lambdas)

    def fit_alone(self, site: SiteFacts, path: Path) -> Callable[[Samples], Tensor]:
        def features(samples: Samples) -> ArrayLike:
            return model_inputs(samples.fetch(), self.plan.data).flatten(1).numpy()

        estimator = ildl_local.RDA(
            **{f"lambda{n}": value for n, value in enumerate(self.settings.lambdas, start=1)},
            hidden=self.settings.hidden,
            epochs=self.settings.epochs,
            random_state=site.generator.initial_seed() % 2**32,
        ).fit(features(site.samples), site.samples.targets.numpy())
        facts = {"schema": self.plan.data.model_dump(mode="json")}
        ildl_local.save_estimator(estimator, path, facts)
        return lambda samples: torch.from_numpy(estimator.predict(features(samples))).log()
