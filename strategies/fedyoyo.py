"""FedYoYo (Yan et al., ICCV 2025)."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from strategies.base.local import SiteFacts
from strategies.base.method import Survey, Update
from strategies.fedavg import FedAvg
from tailflower_core.data.batches import Batch
from tailflower_core.data.views import weak_and_strong
from tailflower_core.engine.flat import Weights
from tailflower_core.engine.inference import infer
from tailflower_core.errors import InputError
from tailflower_core.plan import Plan

_SURVEY_BATCH = 32


class FedYoYo(FedAvg):
    """A weak view of each image teaches a strong one, under logits adjusted by a shared prior."""

    discloses = ("effective-class-sizes",)

    class Settings(FedAvg.Settings):
        distillation: NonNegativeFloat = Field(4.0, description="Weight of the teaching term.")
        warmup: PositiveInt = Field(50, description="Rounds until it has that weight.")
        temperature: PositiveFloat = 1.5
        tau: NonNegativeFloat = Field(1.5, description="Exponent on the prior.")
        gamma: float = Field(0.1, ge=0, le=1, description="Share of the local prior.")
        prior: Literal["decaying", "fixed"] = Field("decaying", description="Mix at every step?")

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if not plan.data.holds_images or plan.model.frozen:
            raise InputError(
                "strategy.name: fedyoyo distorts images, so it can't train on a table or on a "
                "frozen backbone's features. Choose another strategy."
            )
        self._sizes: Tensor | None = None

    def survey(self, round_: int) -> Survey:
        return Survey(everyone=False, size=self.plan.classes)

    def answer(self, model: Any, site: SiteFacts) -> Tensor:
        order = torch.randperm(len(site.samples), generator=site.generator)
        samples = site.samples.take(order)
        features = infer(model.backbone, samples, self.plan.data)
        return effective_sizes(features, samples.targets, self.plan.classes)

    def broadcast(self) -> dict[str, Tensor]:
        sizes = self._updated_sizes()
        return {"prior": sizes / sizes.sum()}

    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        mean = super().aggregate(current, updates)
        self._sizes = self._updated_sizes()
        return mean

    def before_training(self, model: Any, site: SiteFacts) -> None:
        weight = self.settings.distillation * min(site.round / self.settings.warmup, 1)
        site.constants["weight"] = site.class_counts.new_full((), weight)

    def batches(self, site: SiteFacts, epochs: int) -> Iterator[Batch]:
        local, prior = site.class_counts / len(site.samples), site.broadcast["prior"]
        prior = site.samples.beside_inputs(prior)
        views = partial(weak_and_strong, crop=self.plan.augmentation, generator=site.generator)
        for batch in site.batches(epochs, transform=views):
            site.constants["prior"] = prior.lerp(local, self.settings.gamma)
            if self.settings.prior == "decaying":
                prior = site.constants["prior"]
            yield batch

    def loss(self, model: Any, batch: Batch, site: SiteFacts) -> Tensor:
        offsets = (site.constants["prior"] ** self.settings.tau + 1e-9).log()
        logits = model(batch.inputs.transpose(0, 1).flatten(0, 1)) + offsets
        weak, strong = logits.chunk(2)
        teaching = distil(weak, strong, batch.targets, self.settings.temperature)
        weight: Tensor = site.constants["weight"]
        return cross_entropy(logits, batch.targets.repeat(2)) + weight * teaching

    def state_dict(self) -> dict[str, Tensor]:
        return {} if self._sizes is None else {"sizes": self._sizes}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._sizes = state.get("sizes")

    def _updated_sizes(self) -> Tensor:
        reported = sum(self.answers.values(), torch.ones(self.plan.classes, dtype=torch.float64))
        return smooth_sizes(self._sizes, reported)


def effective_sizes(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """In each batch, a class counts for as many samples as its centred features are unlike."""
    features = features.double()
    sums = features.new_zeros(classes, features.shape[1]).index_add_(0, labels, features)
    means = sums / torch.bincount(labels, minlength=classes).clamp(min=1)[:, None]
    directions = normalize(features - means[labels], dim=1)
    in_batch = torch.arange(len(labels)) // _SURVEY_BATCH * classes + labels
    groups, group_of, sizes = in_batch.unique(return_inverse=True, return_counts=True)
    totals = features.new_zeros(len(groups), features.shape[1]).index_add_(0, group_of, directions)
    alike = (totals / sizes[:, None]).square().sum(1).clamp(min=1e-6)
    counted = torch.where(sizes == 1, 1.0, 1 / alike)
    return features.new_zeros(classes).index_add_(0, groups % classes, counted)


def smooth_sizes(sizes: Tensor | None, reported: Tensor) -> Tensor:
    """A running mean that ignores the spikes which two opposite samples in one batch give."""
    if sizes is None:
        usual = reported <= 1e4
        return torch.where(usual, reported, reported[usual].mean()) if usual.any() else reported
    moved = sizes.lerp(reported, 0.1)
    return torch.where((moved - sizes).abs() / (sizes + 1e-8) > 100, sizes, moved)


def distil(weak: Tensor, strong: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The mean divergence of the strong view from the weak, where the weak one is right."""
    teacher, pupil = ((logits / temperature).log_softmax(1) for logits in (weak.detach(), strong))
    right = weak.argmax(1) == labels
    divergences = (teacher.exp() * (teacher - pupil)).sum(1)
    return (divergences * right).sum() / right.sum().clamp(min=1)
