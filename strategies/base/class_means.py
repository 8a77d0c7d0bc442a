"""A class-balanced linear head, from nothing but each site's class counts and feature sums."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

_DISCRIMINANT_SHARE = 0.1
_PRIOR_LEFT = 0.15


def class_sums(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """A row for each class: its number of samples, then the sum of their features."""
    rows = torch.cat([torch.ones(len(labels), 1), features], dim=1).double()
    return rows.new_zeros(classes, rows.shape[1]).index_add_(0, labels, rows)


def balanced_head(trained: Mapping[str, Tensor], sites: Iterable[Tensor]) -> dict[str, Tensor]:
    """Blend a head with the discriminant, and take out what is left of its lean to large classes.

    A class that no answering site holds is neither favoured nor ruled out.
    """
    weight, bias = (trained[name].cpu().double() for name in ("weight", "bias"))
    totals, moments, means_given = pool(sites, *weight.shape)
    counts = totals[:, 0]
    if (held := counts > 0).sum() > 1:
        bias = bias - _PRIOR_LEFT * torch.where(held, counts / counts.max(), 1).log()
        pooled = torch.column_stack(discriminant(totals[held], moments, means_given))
        rows = pooled.mean(0).repeat(len(counts), 1).index_put((held,), pooled)
        blend = torch.column_stack([weight, bias]).lerp(rows, _DISCRIMINANT_SHARE)
        weight, bias = blend[:, :-1], blend[:, -1]
    return {"weight": weight.float().contiguous(), "bias": bias.float().contiguous()}


def discriminant(totals: Tensor, moments: Tensor, means_given: int) -> tuple[Tensor, Tensor]:
    """The weights and biases of linear discriminant analysis with equal priors.

    A mean of n samples scatters around its class's mean with 1/n of their covariance, so the sites'
    means give that covariance too.
    """
    means = totals[:, 1:] / totals[:, :1]
    sphere = torch.eye(means.shape[1], dtype=means.dtype)
    # The classes' own spread counts as one more observation, as no class may be at two sites.
    scatter = moments - means.T @ totals[:, 1:] + (means.var(0).mean() + 1e-6) * sphere
    covariance = scatter / (means_given - len(means) + 1)
    # There are fewer means than features, as a rule, so a sphere of the same size is added.
    weight = torch.linalg.solve(covariance + covariance.diagonal().mean() * sphere, means.T).T
    return weight, -0.5 * (weight * means).sum(1)


def pool(sites: Iterable[Tensor], classes: int, width: int) -> tuple[Tensor, Tensor, int]:
    totals = torch.zeros(classes, 1 + width, dtype=torch.float64)
    moments, means_given = totals.new_zeros(width, width), 0
    for site in sites:
        held = site[:, 0] >= 1
        counts, sums = site[held, :1], site[held, 1:]
        totals[held] += site[held]
        moments.addmm_((sums / counts).T, sums)
        means_given += len(sums)
    return totals, moments, means_given
