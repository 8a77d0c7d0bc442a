"""What a method can see and do at a site."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from tailflower_core.data.batches import Batch, shuffled_batches
from tailflower_core.data.samples import Samples
from tailflower_core.plan import Plan


@dataclass(frozen=True)
class SiteFacts:
    """One site's training data in one round. None of it leaves the site."""

    plan: Plan
    round: int
    samples: Samples
    generator: torch.Generator

    @cached_property
    def class_counts(self) -> Tensor:
        """Samples in each class; for label distributions, each label's total degree."""
        if self.samples.targets.ndim == 2:
            return self.samples.targets.sum(0)
        return self.samples.class_counts(self.plan.classes).float()

    def batches(self, epochs: int, samples: Samples | None = None) -> Iterator[Batch]:
        """Training batches of the site's own data, or of `samples` derived from it."""
        return shuffled_batches(
            self.samples if samples is None else samples,
            self.plan.data,
            self.generator,
            batch_size=self.plan.train.batch_size,
            epochs=epochs,
            augmentation=self.plan.augmentation if samples is None else None,
        )
