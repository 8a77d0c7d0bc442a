"""RDA (Zhao et al., AAAI 2023), across sites or at each alone."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat
from torch import Tensor

import ildl_local
from ildl_local.losses import LOSSES
from ildl_local.rda_network import RDANetwork, rda_objective
from strategies.base.local import SiteFacts
from strategies.base.method import Update
from strategies.fedavg import FedAvg
from strategies.fednova import normalised_mean
from tailflower_core.data.batches import Batch, model_inputs
from tailflower_core.data.samples import Samples
from tailflower_core.engine.flat import FlatModel, Weights
from tailflower_core.engine.optimisers import AdamW, Optimiser
from tailflower_core.models.backbones import Backbone, Classifier


def _usual_lambdas(settings: dict[str, Any]) -> tuple[float, float, float]:
    return (0.1, 0.1, 0.1) if settings.get("mode") == "local" else (0.1, 0.01, 0.1)


class FederatedRDA(FedAvg):
    """Aligns each row's features with its label distribution. Label totals stay at the site."""

    task = "label-distribution"
    default_lr = 1e-3
    default_model = "linear"

    class Settings(FedAvg.Settings):
        mode: Literal["federated", "local"] = "federated"
        loss: Literal["kl", "ofr-fl", "ofr-cb", "ofr-db"] = "kl"
        lambdas: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = Field(
            default_factory=_usual_lambdas
        )
        hidden: int = Field(100, ge=1, le=65_536)
        epochs: int = Field(300, ge=1, description="Epochs of each site's own fit, when local.")

    @property
    def rounds(self) -> int:
        return 0 if self.settings.mode == "local" else super().rounds

    def build(self, backbone: Backbone) -> Classifier:
        network = RDANetwork(backbone.width, self.plan.classes, self.settings.hidden)
        return Classifier(backbone.module, network)

    def prepare(self, model: Classifier) -> None:
        # Start near the uniform distribution, whatever the scale of the features.
        model.get_parameter("head.decoder.weight").detach().mul_(0.1)

    def optimiser(self, model: FlatModel, lr: float) -> Optimiser:
        return AdamW(model.module.parameters(), lr, self.plan.train.weight_decay)

    def loss(self, model: Classifier, batch: Batch, site: SiteFacts) -> Tensor:
        assert isinstance(model.head, RDANetwork)
        reshaped = partial(LOSSES[self.settings.loss], totals=site.class_counts)
        features = model.backbone(batch.inputs)
        # Left free, the labels' variance shrinks round by round, and the loss grows without bound.
        return rda_objective(
            model.head, features, batch.targets, reshaped, self.settings.lambdas, least_log_var=0.0
        )

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        """FedNova's normalised mean (Wang et al., NeurIPS 2020).

        A large site takes more steps and also has more weight, so a plain mean counts its labels
        twice. Here each site's change is first divided by its steps.
        """
        return normalised_mean(current, updates, lambda samples: (self.plan.steps(samples),) * 2)

    def fit_alone(self, site: SiteFacts, path: Path) -> Callable[[Samples], Tensor]:
        def features(samples: Samples) -> ArrayLike:
            return model_inputs(samples.fetch(), self.plan.data).flatten(1).cpu().numpy()

        estimator = ildl_local.RDA(
            **{f"lambda{n}": value for n, value in enumerate(self.settings.lambdas, start=1)},
            loss=self.settings.loss,
            hidden=self.settings.hidden,
            epochs=self.settings.epochs,
            random_state=site.generator.initial_seed() % 2**32,
        ).fit(features(site.samples), site.samples.targets.numpy())
        facts = {"schema": self.plan.data.model_dump(mode="json")}
        ildl_local.save_estimator(estimator, path, facts)
        return lambda samples: torch.from_numpy(estimator.predict(features(samples))).log()
