"""A whole federation's data, as a simulator holds it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from tailflower_core.config.settings import Config
from tailflower_core.data import partition
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.data.sources import load_source
from tailflower_core.randomness import numpy_generator

DEFAULT_CLIENTS = 10


class SiteData(NamedTuple):
    train: Samples
    held_out: Samples


@dataclass(frozen=True)
class FederatedData:
    seed: int
    schema: Schema
    train: Samples
    test: Samples
    shards: dict[str, Tensor]
    """Each site's positions in `train`."""
    test_shards: dict[str, Tensor] | None = None
    """Each site's positions in `test`, where the data says whose they are."""
    notes: list[str] = field(default_factory=list)
    dealt: bool = False
    """Whether the simulator made the sites up, as opposed to the data naming them."""

    def site(self, name: str) -> SiteData:
        train = self.train.take(self.shards[name])
        if self.test_shards is not None:
            return SiteData(train, self.test.take(self.test_shards[name]))
        counts = train.class_counts(len(self.schema.classes))
        rng = numpy_generator(self.seed, name, "local test")
        return SiteData(train, self.test.take(partition.local_test(counts, self._test_rows, rng)))

    def class_counts(self, site: str | None = None) -> list[int]:
        samples = self.train if site is None else self.train.take(self.shards[site])
        return samples.class_counts(len(self.schema.classes)).tolist()

    def fingerprint(self) -> str:
        parts = [self.schema.model_dump_json(), self.train.fingerprint(), self.test.fingerprint()]
        digest = hashlib.sha256("".join(parts).encode())
        for name, rows in self.shards.items():
            digest.update(name.encode() + rows.numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def _test_rows(self) -> list[Tensor]:
        return partition.by_owner(self.test.labels, len(self.schema.classes))


def federate(config: Config) -> FederatedData:
    """Read the data, skew it, and deal it to the sites."""
    schema, train, test, owners, notes = load_source(config)
    settings = config.partition
    if owners and (settings.by or (settings.clients is None and settings.alpha is None)):

        def owned(samples: Samples) -> dict[str, Tensor]:
            rows = partition.by_owner(owners.of_row[samples.rows], len(owners.names))
            return dict(zip(owners.names, rows, strict=True))

        test_shards = owned(test) if test.inputs is train.inputs else None
        return FederatedData(config.seed, schema, train, test, owned(train), test_shards, notes)

    clients, rng = settings.clients or DEFAULT_CLIENTS, numpy_generator(config.seed, "partition")
    if owners:
        notes.append(
            f"The files are pooled and dealt anew to {clients} clients, as partition says."
        )
    if settings.alpha is None:
        rows = partition.iid(len(train), clients, rng)
    else:
        rows = partition.dirichlet(train.labels, clients, settings.alpha, rng)
    shards = {f"site-{number}": shard for number, shard in enumerate(rows, start=1)}
    return FederatedData(config.seed, schema, train, test, shards, None, notes, dealt=True)
