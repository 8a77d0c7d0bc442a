"""KL divergence and the three reshaped losses of Zhao et al., "Imbalanced Label Distribution
Learning" (AAAI 2023).

Each is a pure function of logits (n x c), degrees (n x c) and label totals (c), the sum of each
label's degrees over the training rows. All four are one formula, the mean over rows and labels of

    weight * (1 - q)^focus * d * log(d / q),    q = softmax((logits + shift) * stretch)

and differ only in its `Shaping`, which does not depend on the logits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

FOCUS = 2
CLASS_BALANCE = 0.9
NEGATIVE_SCALE = 2.0


class Shaping(NamedTuple):
    """The constants of the formula; the tensors broadcast against the degrees."""

    weight: Tensor | float = 1.0
    shift: Tensor | float = 0.0
    stretch: Tensor | float = 1.0
    focus: int = FOCUS


@dataclass(frozen=True)
class Loss:
    """Call it as `loss(logits, degrees, totals)`."""

    shaping: Callable[[Tensor, Tensor], Shaping]

    def __call__(self, logits: Tensor, degrees: Tensor, totals: Tensor) -> Tensor:
        weight, shift, stretch, focus = self.shaping(degrees, totals)
        log_q = ((logits + shift) * stretch).log_softmax(-1)
        divergence = torch.xlogy(degrees, degrees) - degrees * log_q
        return (weight * (1 - log_q.exp()) ** focus * divergence).mean()


def _nonzero(totals: Tensor) -> Tensor:
    """An absent label counts as 1, and the floor keeps a nearly absent one's inverse finite."""
    return torch.where(totals > 0, totals, 1.0).clamp(min=1e-6)


@Loss
def kl(degrees: Tensor, totals: Tensor) -> Shaping:
    """Plain KL divergence, summed over labels as the metric is. It ignores the totals."""
    return Shaping(weight=float(degrees.shape[-1]), focus=0)


@Loss
def ofr_fl(degrees: Tensor, totals: Tensor) -> Shaping:
    """Focal loss, equation (2). It ignores the totals."""
    return Shaping()


@Loss
def ofr_cb(degrees: Tensor, totals: Tensor) -> Shaping:
    """Class-balanced focal loss, equation (3)."""
    return Shaping(weight=(1 - CLASS_BALANCE) / (1 - CLASS_BALANCE ** _nonzero(totals)))


@Loss
def ofr_db(degrees: Tensor, totals: Tensor) -> Shaping:
    """Distribution-balanced focal loss, as the authors' program has it rather than equation (4)."""
    rarity = 1 / _nonzero(totals)
    # A site may hold one label only, whose log-odds would be infinite.
    shift = 0.05 * torch.logit(_nonzero(totals) / totals.sum(), eps=1e-6)
    rebalance = rarity / (degrees * rarity).sum(-1, keepdim=True).clamp(min=1e-12)
    smoothed = 0.1 + torch.sigmoid(10 * (rebalance - 0.9))
    return Shaping(
        weight=smoothed * (degrees + (1 - degrees) / NEGATIVE_SCALE),
        shift=shift,
        stretch=degrees + NEGATIVE_SCALE * (1 - degrees),
    )


LOSSES = {"kl": kl, "ofr-fl": ofr_fl, "ofr-cb": ofr_cb, "ofr-db": ofr_db}
