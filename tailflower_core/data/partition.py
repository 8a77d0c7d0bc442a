"""Dealing rows to clients and to held-out sets. Each function returns row positions."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_LOCAL_TEST = 1000


def shuffled_classes(labels: Tensor, rng: np.random.Generator) -> list[NDArray[np.int64]]:
    """The rows of each class that occurs, in class order, each shuffled."""
    order = rng.permutation(len(labels))
    counts = np.bincount(labels.numpy())
    by_class = order[np.argsort(labels.numpy()[order], kind="stable")]
    return [rows for rows in np.split(by_class, np.cumsum(counts)) if len(rows)]


def by_owner(owners: Tensor, clients: int) -> list[Tensor]:
    sizes = torch.bincount(owners, minlength=clients)
    return list(owners.argsort(stable=True).split(sizes.tolist()))


def iid(size: int, clients: int, rng: np.random.Generator) -> list[Tensor]:
    return by_owner(torch.from_numpy(rng.permutation(size) % clients), clients)


def dirichlet(labels: Tensor, clients: int, alpha: float, rng: np.random.Generator) -> list[Tensor]:
    """Deal each class by shares drawn from Dirichlet(alpha). Clients can end up empty."""
    owners = np.empty(len(labels), np.int64)
    for rows in shuffled_classes(labels, rng):
        bounds = np.cumsum(rng.dirichlet(np.full(clients, alpha)))[:-1]
        # Evenly spaced from a random start, so that rounding favours no client.
        positions = (np.arange(len(rows)) + rng.random()) / len(rows)
        owners[rows] = np.searchsorted(bounds, positions, side="right")
    return by_owner(torch.from_numpy(owners), clients)


def hold_out(labels: Tensor, share: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Split into training and held-out rows, by class. A class's only row is for training."""
    held = torch.zeros(len(labels), dtype=torch.bool)
    for rows in shuffled_classes(labels, rng):
        held[rows[: min(max(round(share * len(rows)), 1), len(rows) - 1)]] = True
    return (~held).nonzero().flatten(), held.nonzero().flatten()


def local_test(counts: Tensor, test_classes: list[Tensor], rng: np.random.Generator) -> Tensor:
    """Draw test rows in a client's class proportions, no more of them than it trains on."""
    supply = np.array([len(rows) for rows in test_classes])
    wanted = np.where(supply > 0, counts.numpy(), 0)
    held = np.flatnonzero(wanted)
    if not len(held):
        return torch.empty(0, dtype=torch.int64)
    scale = min(1.0, MAX_LOCAL_TEST / wanted.sum(), (supply[held] / wanted[held]).min())
    drawn = (rng.choice(test_classes[c].numpy(), round(scale * wanted[c]), False) for c in held)
    return torch.from_numpy(np.concatenate(list(drawn)))
