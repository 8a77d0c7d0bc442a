"""Every gradient that is written by hand, against autograd or finite differences."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime

from ildl_local.baselines.adam_ldl_scl import row_terms
from ildl_local.baselines.edl_lrl import augmented_error
from ildl_local.baselines.ldl_lclr import constraint_error
from ildl_local.baselines.ldl_ldm import manifold_error
from ildl_local.baselines.maximum_entropy import objective
from ildl_local.gradients import Targets, perceptron_gradient, rda_gradient, rda_shapes
from ildl_local.losses import LOSSES
from ildl_local.rda_network import RDANetwork, rda_objective
from ildl_local.weights import ClippedAdamW, Layers

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.random((12, 4))
DEGREES = RANDOM.multinomial(5, [0.7, 0.2, 0.1], size=12) / 5


def random_layers(shapes):
    size = len(Layers(shapes).flat)
    return Layers(shapes, np.random.default_rng(1).normal(0, 0.4, size)), Layers(
        shapes, np.zeros(size)
    )


def as_torch(layers):
    """The state of an `RDANetwork` with these layers."""
    features, labels, decoder, *gaussians = layers.each
    parts = {
        "feature_encoder": [features],
        "label_encoder": [labels],
        "decoder": [decoder],
        "feature_gaussian": gaussians[0::2],
        "label_gaussian": gaussians[1::2],
    }
    return {
        f"{name}.{kind}": torch.tensor(np.concatenate([getattr(p, kind).T for p in pieces]))
        for name, pieces in parts.items()
        for kind in ("weight", "bias")
    }


@pytest.mark.parametrize("loss", LOSSES)
def test_rda_gradient_is_autograds(loss):
    layers, gradient = random_layers(rda_shapes(4, 3, 5))
    network = RDANetwork(4, 3, 5).double()
    network.load_state_dict(as_torch(layers))
    degrees, lambdas = torch.tensor(DEGREES), (0.3, 0.05, 0.7)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        noise = np.stack([torch.randn(12, 5, dtype=torch.float64) for _ in range(2)])
        torch.manual_seed(0)
        bound = partial(LOSSES[loss], totals=degrees.sum(0))
        expected = rda_objective(network, torch.tensor(FEATURES), degrees, bound, lambdas)
    expected.backward()

    targets = Targets.shaped_by(LOSSES[loss], DEGREES)
    value = rda_gradient(layers, gradient, FEATURES, targets, lambdas, noise)
    assert value == pytest.approx(expected.item())
    torch.testing.assert_close(
        as_torch(gradient), {name: p.grad for name, p in network.named_parameters()}
    )


def test_perceptron_gradient_matches_finite_differences():
    layers, gradient = random_layers([(4, 5), (5, 5), (5, 3)])
    targets = Targets.shaped_by(LOSSES["ofr-db"], DEGREES)

    def value(flat):
        return perceptron_gradient(Layers(layers.shapes, flat), gradient, FEATURES, targets)

    expected = approx_fprime(layers.flat, value)
    value(layers.flat)
    np.testing.assert_allclose(gradient.flat, expected, atol=1e-6)


def test_optimiser_is_torchs_adamw_after_clipping():
    layers, gradient = Layers([(4, 3)]), Layers([(4, 3)])
    layers.flat[:] = RANDOM.normal(size=15)
    weight, bias = (torch.tensor(part, requires_grad=True) for part in layers.each[0])
    groups = [{"params": [weight], "weight_decay": 1e-4}, {"params": [bias]}]
    theirs = torch.optim.AdamW(groups, lr=0.05, amsgrad=True)
    ours = ClippedAdamW(layers, gradient, 0.05, 1e-4)
    # The first five steps are free. After them the limit is 5, as recent norms count as 1 at most.
    for limit in [np.inf] * 5 + [5.0] * 4:
        gradient.flat[:] = RANDOM.normal(0, 10, 15)
        weight.grad, bias.grad = map(torch.tensor, gradient.each[0])
        torch.nn.utils.clip_grad_norm_([weight, bias], limit)
        theirs.step()
        ours.step()
    expected = torch.cat([weight.ravel(), bias]).detach()
    np.testing.assert_allclose(layers.flat, expected, atol=1e-5)


SQUARE = RANDOM.normal(size=(3, 3))
PENALTIES = {
    "sa-bfgs": None,
    "edl-lrl": partial(augmented_error, DEGREES, *RANDOM.random((2, 12, 3)), 0.4),
    "ldl-lclr": partial(constraint_error, DEGREES, SQUARE, 0.4),
    "ldl-ldm": partial(
        manifold_error, np.split(np.arange(12), 2), [SQUARE @ SQUARE.T, SQUARE.T @ SQUARE]
    ),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_baseline_gradients_match_finite_differences(name):
    def at(flat):
        return objective(flat.reshape(4, 3), FEATURES, DEGREES, 0.1, PENALTIES[name])

    point = np.random.default_rng(2).normal(size=12)
    expected = approx_fprime(point, lambda flat: at(flat)[0])
    np.testing.assert_allclose(at(point)[1].ravel(), expected, atol=1e-5)


def test_adam_ldl_scl_gradients_match_finite_differences():
    def at(flat):
        return row_terms(flat[:36].reshape(12, 3), DEGREES, flat[36:].reshape(12, 2), SQUARE[:2], 2)

    point = np.random.default_rng(3).random(60)
    found = np.concatenate([part.ravel() for part in at(point)[1:]])
    np.testing.assert_allclose(found, approx_fprime(point, lambda flat: at(flat)[0]), atol=1e-4)
