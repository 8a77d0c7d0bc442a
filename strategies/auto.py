"""Tailflower's own method."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from strategies.base.averaging import WeightedMean, parameters
from strategies.base.class_means import balanced_head, class_sums
from strategies.base.local import SiteFacts
from strategies.base.method import Survey, Update
from strategies.fedavg import FedAvg
from strategies.fednova import local_work
from tailflower_core.data.batches import Batch
from tailflower_core.engine.flat import FlatModel, Weights
from tailflower_core.engine.inference import infer
from tailflower_core.models.backbones import Backbone, Classifier
from tailflower_core.plan import Plan

_FEATURES_FOR_A_CLASS = 6.4
_SHORT_ROUND = 4.0
_MOST_RATE_FOR_A_SAMPLE = 0.01


class Auto(FedAvg):
    """A softmax balanced by local counts, a mean that evens out local work, and server momentum."""

    corrects_prior = True

    class Settings(FedAvg.Settings):
        server_momentum: float = Field(0.9, ge=0, lt=1)
        nesterov: bool = True
        averaging: float = Field(0.8, ge=0, lt=1)
        dropout: float = Field(0.5, ge=0, lt=1, description="Largest share of features dropped.")
        noise: NonNegativeFloat = Field(0.3, description="On images that are not augmented.")
        oversampling: float = Field(0.5, ge=0, le=1, description="Of images that are augmented.")
        pooled_statistics: bool = False

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.discloses = ("class-feature-sums",) * self.settings.pooled_statistics
        # Rare samples get learnt by heart. Showing them more often only helps if each view differs.
        as_they_are = plan.data.holds_images and not (plan.augmentation or plan.model.pretrained)
        self._noise = self.settings.noise if as_they_are else 0.0
        self._oversampling = self.settings.oversampling if plan.augmentation else 0.0
        self._width, self._dropout = 0, 0.0
        self._head: dict[str, Tensor] = {}

    def build(self, backbone: Backbone) -> Classifier:
        # Only spare features are dropped. A linear model's are the user's columns, and none is.
        spare = 1 - _FEATURES_FOR_A_CLASS * self.plan.classes / backbone.width
        if self.plan.model.name != "linear":
            self._dropout = min(max(spare, 0.0), self.settings.dropout)
        self._width = backbone.width
        return super().build(backbone)

    def before_training(self, model: Any, site: SiteFacts) -> None:
        site.constants["offsets"] = _log_prior(
            site.class_counts * self._showings(site.class_counts)
        )

    def batches(self, site: SiteFacts, epochs: int) -> Iterator[Batch]:
        samples, generator = site.samples, site.generator
        for _ in range(epochs):
            if self._oversampling:
                showings = self._showings(samples.class_counts(self.plan.classes))
                drawn = samples.take(draw_evenly(showings[samples.targets], generator))
                site = replace(site, samples=drawn)
            for inputs, targets in site.batches(1):
                if self._dropout:
                    draws = torch.rand(len(targets), self._width, generator=generator)
                    kept = draws.ge_(self._dropout).div_(1 - self._dropout)
                    site.constants["kept"] = samples.beside_inputs(kept)
                if self._noise:
                    noise = samples.beside_inputs(torch.randn(inputs.shape, generator=generator))
                    inputs = inputs.add(noise, alpha=self._noise)
                yield Batch(inputs, targets)

    def loss(self, model: Classifier, batch: Batch, site: SiteFacts) -> Tensor:
        features = model.backbone(batch.inputs)
        logits = model.head(features * site.constants["kept"] if self._dropout else features)
        return cross_entropy(logits + site.constants["offsets"], batch.targets)

    def personalise(self, model: FlatModel, site: SiteFacts) -> bool:
        """The global model has equal priors. The site's own puts its class shares back."""
        model.module.get_parameter("head.bias").detach().add_(_log_prior(site.class_counts))
        return True

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        """FedNova's direction, but never past the sites' models, which momentum couldn't bear."""
        trained, buffers, works = WeightedMean(), WeightedMean(), []
        for weights, samples, _ in updates:
            work = local_work(self.plan.steps(samples), self.plan.train.momentum, 0.0)
            works.append(work)
            learnt = parameters(weights)
            trained.add({name: weights[name] for name in learnt}, samples / work)
            buffers.add({name: weights[name] for name in weights if name not in learnt}, samples)
        if works:
            self.momentum.momentum = self._bearable_momentum(works)
        self._head = {}
        return trained.result() | buffers.result()

    def _bearable_momentum(self, works: list[float]) -> float:
        """Less for long rounds, which it would carry past their goal, and for noisy ones."""
        lr, train = self.plan.learning_rate(0), self.plan.train
        length = max(lr * fmean(works) / _SHORT_ROUND, 1)
        noise = lr / (1 - train.momentum) / (train.batch_size * len(works))
        momentum: float = self.settings.server_momentum**length
        return min(momentum, max(1 - noise / _MOST_RATE_FOR_A_SAMPLE, 0))

    def _showings(self, counts: Tensor) -> Tensor:
        """How often an epoch shows a sample of each class, on average."""
        often: Tensor = counts.clamp(min=1).float() ** -self._oversampling
        return often * counts.sum() / (often * counts).sum()

    # Pooled statistics

    def final_survey(self) -> Survey | None:
        size = self.plan.classes * (1 + self._width)
        return Survey(everyone=True, size=size, signed=True) if self.discloses else None

    def answer(self, model: Any, site: SiteFacts) -> Tensor:
        if not self.discloses:
            return super().answer(model, site)  # No site was asked for its consent.
        features = infer(model.backbone, site.samples, self.plan.data)
        return class_sums(features, site.samples.targets, self.plan.classes)

    def conclude(self, model: Any, answers: Iterable[Tensor]) -> None:
        sites = (answer.view(self.plan.classes, -1) for answer in answers)
        self._head = balanced_head(model.head.state_dict(), sites)

    def report(self, model: FlatModel) -> None:
        super().report(model)
        model.module.get_submodule("head").load_state_dict(self._head, strict=False)

    def state_dict(self) -> dict[str, Tensor]:
        return self._head

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._head = state


def _log_prior(counts: Tensor) -> Tensor:
    # With the floor, a site still teaches that its samples are not of the classes it lacks.
    return counts.clamp(min=1).log()


def draw_evenly(showings: Tensor, generator: torch.Generator) -> Tensor:
    """As many positions as there are samples; each as often as `showings` says, rounded."""
    order = torch.randperm(len(showings), generator=generator)
    ends = showings[order].double().cumsum(0)
    marks = torch.arange(len(ends), dtype=torch.float64) + torch.rand((), generator=generator)
    return order[torch.searchsorted(ends[:-1] * (len(ends) / ends[-1]), marks, right=True)]
