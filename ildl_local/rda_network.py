"""RDA's network and objective (Zhao et al., AAAI 2023), for any trainer built on autograd."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, normalize


class RDANetwork(nn.Module):
    """Linear maps from features and from degrees to Gaussians in one space, and a decoder.

    Prediction needs `feature_encoder` and `decoder` only. Each `*_gaussian` layer gives the mean,
    then the logarithm of the variance.
    """

    def __init__(self, features: int, labels: int, hidden: int = 100) -> None:
        super().__init__()
        self.feature_encoder = nn.Linear(features, hidden)
        self.feature_gaussian = nn.Linear(hidden, 2 * hidden)
        self.label_encoder = nn.Linear(labels, hidden)
        self.label_gaussian = nn.Linear(hidden, 2 * hidden)
        self.decoder = nn.Linear(hidden, labels)
        for parameter in self.parameters():
            (nn.init.kaiming_normal_ if parameter.ndim == 2 else nn.init.zeros_)(parameter)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.feature_encoder(features).relu())
        return logits


def rda_objective(
    network: RDANetwork,
    features: Tensor,
    degrees: Tensor,
    loss: Callable[[Tensor, Tensor], Tensor],
    lambdas: Sequence[float] = (0.1, 0.1, 0.1),
    least_log_var: float = -torch.inf,
) -> Tensor:
    """Equation (5): `loss(logits, degrees)` plus the three alignment terms.

    Noise comes from torch's default generator. Bind a reshaped loss to its totals with
    `functools.partial(ofr_db, totals=totals)`. `least_log_var` is a floor for the labels' side.
    """
    encoded = network.feature_encoder(features)
    feature_mean, feature_log_var = network.feature_gaussian(encoded).chunk(2, -1)
    label_mean, label_log_var = network.label_gaussian(network.label_encoder(degrees)).chunk(2, -1)
    label_log_var = label_log_var.clamp(min=least_log_var)
    feature_sample = _sample(feature_mean, feature_log_var)
    label_sample = _sample(label_mean, label_log_var)

    recovery = cross_entropy(network.decoder(label_sample), degrees)
    log_ratio = feature_log_var - label_log_var.detach()
    distance = (feature_mean - label_mean.detach()) ** 2 / label_log_var.detach().exp()
    divergence = 0.5 * (log_ratio.exp() + distance - log_ratio - 1).sum(-1).mean()
    similarity = mse_loss(_cosines(feature_sample), _cosines(label_sample))

    prediction = loss(network.decoder(encoded.relu()), degrees)
    alignment: Tensor = lambdas[0] * recovery + lambdas[1] * divergence + lambdas[2] * similarity
    return prediction + alignment


def _sample(mean: Tensor, log_var: Tensor) -> Tensor:
    return mean + torch.exp(log_var / 2) * torch.randn_like(mean)


def _cosines(rows: Tensor) -> Tensor:
    unit = normalize(rows, dim=-1)
    return torch.matmul(unit, unit.mT)
