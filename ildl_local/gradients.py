"""Closed-form gradients of the losses and of RDA's objective.

On batches of 50 rows, autograd's bookkeeping costs several times the arithmetic. The definitions
are `losses.py` and `rda_network.py`, and tests hold these functions to their gradients.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import xlogy

from ildl_local.losses import Loss
from ildl_local.weights import Layers
from tailflower_core.array_types import Floats, Indices


class Targets(NamedTuple):
    """Rows of degrees, with all that a loss needs of them worked out once."""

    degrees: Floats
    d_log_d: Floats
    weight: Floats
    shift: Floats
    stretch: Floats
    focus: int

    @classmethod
    def shaped_by(cls, loss: Loss, degrees: Floats) -> Self:
        rows = torch.from_numpy(degrees)
        *terms, focus = loss.shaping(rows, rows.sum(0))
        weight, shift, stretch = (
            np.broadcast_to(torch.as_tensor(term).numpy(), degrees.shape) for term in terms
        )
        return cls(degrees, xlogy(degrees, degrees), weight, shift, stretch, focus)

    def take(self, rows: Indices) -> Self:
        degrees, d_log_d, weight, shift, stretch = (part.take(rows, 0) for part in self[:5])
        return type(self)(degrees, d_log_d, weight, shift, stretch, self.focus)


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    logarithms: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logarithms


def loss_gradient(logits: Floats, targets: Targets) -> tuple[float, Floats]:
    """The loss, and its gradient with respect to the logits."""
    degrees, d_log_d, weight, shift, stretch, focus = targets
    log_q = log_softmax((logits + shift) * stretch)
    q = np.exp(log_q)
    divergence = d_log_d - degrees * log_q
    focal = weight * (1 - q) ** focus
    by_log_q = -focal * degrees
    if focus:
        by_log_q -= focus * weight * (1 - q) ** (focus - 1) * q * divergence
    by_logits = (by_log_q - q * by_log_q.sum(1, keepdims=True)) * stretch / logits.size
    return float(np.vdot(focal, divergence)) / logits.size, by_logits


def perceptron_gradient(
    layers: Layers, gradient: Layers, features: Floats, targets: Targets
) -> float:
    """Fill `gradient` for a ReLU network, and return the loss."""
    inputs = [features]
    for layer in layers.each[:-1]:
        inputs.append(np.maximum(layer(inputs[-1]), 0))
    value, upstream = loss_gradient(layers.each[-1](inputs[-1]), targets)
    for index in reversed(range(len(inputs))):
        gradient.each[index].set_gradient(inputs[index], upstream)
        if index:
            upstream = (upstream @ layers.each[index].weight.T) * (inputs[index] > 0)
    return value


def rda_shapes(features: int, labels: int, hidden: int) -> list[tuple[int, int]]:
    """The two encoders, the decoder, both means, then both log-variances; features come first."""
    return [(features, hidden), (labels, hidden), (hidden, labels), *[(hidden, hidden)] * 4]


def rda_gradient(
    layers: Layers,
    gradient: Layers,
    features: Floats,
    targets: Targets,
    lambdas: Sequence[float],
    noise: Floats,
) -> float:
    """Fill `gradient`, and return the objective. `noise` is 2 x rows x hidden, and is overwritten.

    Arrays with a leading axis of 2 hold the feature side, then the label side.
    """
    feature_encoder, label_encoder, decoder, *gaussians = layers.each
    degrees, rows = targets.degrees, len(features)
    encoded = feature_encoder(features), label_encoder(degrees)
    moments = np.empty((4, *noise.shape[1:]), noise.dtype)
    for index, layer in enumerate(gaussians):
        np.matmul(encoded[index % 2], layer.weight, out=moments[index])
        moments[index] += layer.bias
    mean, log_var = moments[:2], moments[2:]
    deviation = np.exp(0.5 * log_var)
    noise *= deviation
    sample = mean + noise
    by_moments = np.empty_like(moments)
    by_mean, by_log_var = by_moments[:2], by_moments[2:]

    active = np.maximum(encoded[0], 0)
    value, by_logits = loss_gradient(decoder(active), targets)

    log_recovered = log_softmax(decoder(sample[1]))
    value -= lambdas[0] / rows * float(np.vdot(degrees, log_recovered))
    by_recovered = (np.exp(log_recovered) - degrees) * (lambdas[0] / rows)

    # The cosines' gradient is M @ sample, for a rows x rows matrix M on each side.
    products = sample @ sample.transpose(0, 2, 1).copy()
    inverse = np.maximum(products.diagonal(axis1=1, axis2=2), 1e-24) ** -0.5
    scale = inverse[:, :, None] * inverse[:, None, :]
    cosines = products * scale
    mismatch = cosines[0] - cosines[1]
    value += lambdas[2] / rows**2 * float(np.vdot(mismatch, mismatch))
    mismatch *= 4 * lambdas[2] / rows**2
    mixing = mismatch * scale
    mixing.reshape(2, -1)[:, :: rows + 1] -= (mismatch * cosines).sum(2) * inverse**2
    mixing[1] *= -1
    np.matmul(mixing, sample, out=by_mean)
    by_mean[1] += by_recovered @ decoder.weight.T
    noise *= 0.5
    np.multiply(by_mean, noise, out=by_log_var)

    pull = lambdas[1] / rows
    gap = (mean[0] - mean[1]) / deviation[1]
    excess = np.square(deviation[0] / deviation[1]) - 1
    value += 0.5 * pull * float((excess - log_var[0] + log_var[1]).sum() + np.vdot(gap, gap))
    by_mean[0] += gap * (pull / deviation[1])
    by_log_var[0] += (0.5 * pull) * excess

    for index, slot in enumerate(gradient.each[3:]):
        slot.set_gradient(encoded[index % 2], by_moments[index])
    for side, inputs in enumerate((features, degrees)):
        upstream = by_mean[side] @ gaussians[side].weight.T
        upstream += by_log_var[side] @ gaussians[2 + side].weight.T
        if side == 0:
            upstream += (by_logits @ decoder.weight.T) * (active > 0)
        gradient.each[side].set_gradient(inputs, upstream)
    gradient.each[2].set_gradient(
        np.concatenate([active, sample[1]]), np.concatenate([by_logits, by_recovered])
    )
    return value
