"""What a method can see and do at a site."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tailflower_core.data.batches import Batch, augment, shuffled_batches
from tailflower_core.data.samples import Samples
from tailflower_core.plan import Plan


@dataclass(frozen=True)
class SiteFacts:
    """One site's training data in one round. None of it leaves the site."""

    plan: Plan
    round: int
    samples: Samples
    generator: torch.Generator
    broadcast: dict[str, Tensor] = field(default_factory=dict)
    """What the method sent along from the server."""
    constants: dict[str, Any] = field(default_factory=dict)
    """The class counts, and what the method has set aside for its loss."""

    def __post_init__(self) -> None:
        if "class_counts" not in self.constants:
            samples, single = self.samples, self.samples.targets.ndim == 1
            counts = samples.class_counts(self.plan.classes) if single else samples.targets.sum(0)
            self.constants["class_counts"] = samples.beside_inputs(counts.float())

    @property
    def class_counts(self) -> Tensor:
        """Samples in each class; for label distributions, each label's total degree."""
        counts: Tensor = self.constants["class_counts"]
        return counts

    def batches(
        self,
        epochs: int,
        samples: Samples | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
    ) -> Iterator[Batch]:
        """Batches of the site's own data, or of `samples` derived from it.

        `transform` takes the place of the run's augmentation.
        """
        if transform is None and samples is None and self.plan.augmentation:
            transform = partial(augment, how=self.plan.augmentation, generator=self.generator)
        return shuffled_batches(
            self.samples if samples is None else samples,
            self.plan.data,
            self.generator,
            batch_size=self.plan.train.batch_size,
            epochs=epochs,
            transform=transform,
        )
