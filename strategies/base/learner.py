"""The half of a method that needs no server: its model, and what it does at a site."""

# ruff: noqa: B027  (a method overrides only the hooks that it needs)

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from strategies.base.local import SiteFacts
from tailflower_core.data.batches import Batch
from tailflower_core.data.samples import Samples
from tailflower_core.engine.devices import CPU, computing_in
from tailflower_core.engine.flat import FlatModel
from tailflower_core.engine.optimisers import SGD, Optimiser
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.training import descend
from tailflower_core.models.backbones import Backbone, build_backbone
from tailflower_core.models.features import Features
from tailflower_core.plan import Plan
from tailflower_core.randomness import seeded


class Learner(ABC):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.device = CPU
        """Where this process trains and predicts."""
        self.replays: Replays | None = None
        """At a site: the recorded steps of its one model, if the engine may record."""

    # The model

    @abstractmethod
    def build(self, backbone: Backbone) -> nn.Module:
        """The model. Calling it gives the logits that the backbone is trained against."""

    def prepare(self, model: Any) -> None:
        """Runs once, on the server, before round 1: the place to make fixed parameters."""

    def predict(self, model: Any, inputs: Tensor) -> Tensor:
        """Global logits, with any correction for skewed training labels."""
        logits: Tensor = model(inputs)
        return logits

    @cached_property
    def features(self) -> Features:
        """What the model's inputs are made with, if the backbone is frozen."""
        return Features(self.plan.model, self.plan.data, self.device)

    def new_model(self, device: torch.device = CPU) -> FlatModel:
        with seeded(self.plan.seed, "model"):
            backbone = build_backbone(self.plan.model, self.plan.data)
            return FlatModel(self.build(backbone).to(device))

    # At a site

    @abstractmethod
    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        """The local objective: a pure function, with no shape that depends on the data."""

    def optimiser(self, model: FlatModel, lr: float) -> Optimiser:
        return self.sgd(lr, model.module.parameters())

    def sgd(
        self, lr: float, parameters: Iterable[Tensor], velocities: list[Tensor] | None = None
    ) -> SGD:
        train = self.plan.train
        return SGD(parameters, lr, train.momentum, train.weight_decay, velocities)

    def objective(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        with computing_in(self.plan.train.precision, batch.inputs.device):
            return self.loss(model, batch, site)

    def batches(self, site: SiteFacts, epochs: int) -> Iterator[Batch]:
        return site.batches(epochs)

    def before_training(self, model: Any, site: SiteFacts) -> None:
        """The place to fill `site.constants`."""

    def after_training(self, model: Any, site: SiteFacts) -> None:
        """The place to keep something in `model.personal`."""

    def train(self, model: FlatModel, site: SiteFacts, epochs: int) -> float:
        self.before_training(model.module, site)
        loss = descend(
            model.module,
            lambda batch: self.objective(model.module, batch, site),
            self.batches(site, epochs),
            self.optimiser(model, self.plan.learning_rate(site.round)),
            self.replays,
            site.constants,
        )
        self.after_training(model.module, site)
        return loss

    def answer(self, model: Any, site: SiteFacts) -> Tensor:
        """The site's answer to a survey. The model is the global one, in evaluation mode."""
        raise NotImplementedError

    def personalise(self, model: FlatModel, site: SiteFacts) -> bool:
        """Turn the final global model into the site's own. False if the method has none."""
        return False

    def predict_personal(self, model: Any, inputs: Tensor) -> Tensor:
        logits: Tensor = model(inputs)
        return logits

    def fit_alone(self, site: SiteFacts, path: Path) -> Callable[[Samples], Tensor]:
        """Fit a model on the site's data alone, store it, and return what gives its logits."""
        raise NotImplementedError
