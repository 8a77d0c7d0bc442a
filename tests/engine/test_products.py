import random

import pytest
import torch
from torch import nn
from torch.nn.functional import linear

from tailflower_core.engine import products
from tailflower_core.randomness import seeded


def with_gradients(outputs, given):
    return outputs, torch.autograd.grad(outputs.sin().sum(), given)


def pixels(count, channels, height, width):
    return torch.randn(count, height, width, channels).permute(0, 3, 1, 2).requires_grad_()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("shape", [(32, 300), (4, 9, 300)])
def test_onednns_linear_layer_has_torchs_values_and_gradients(shape, monkeypatch):
    monkeypatch.setattr(products, "_mkl_is_slow", lambda: True)
    with seeded(0):
        given = [torch.randn(s, requires_grad=True) for s in (shape, (200, 300), (200,))]
    with products.FastProducts():
        ours = linear(*given)
    assert "_Linear" in ours.grad_fn.name()
    found, expected = (with_gradients(y, given) for y in (ours, linear(*given)))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_by_patches_has_torchs_values_and_gradients(seed):
    draw = random.Random(seed)
    channels, size = draw.choice([1, 3, 8, 16]), draw.randint(1, 5)
    with seeded(seed):
        layer = nn.Conv2d(channels, draw.randint(1, 9), size, 2, size // 2, bias=seed % 2 == 0)
        images = pixels(draw.randint(1, 4), channels, draw.randint(1, 9), draw.randint(1, 9))
    with products.FastProducts():
        ours = layer(images)
    assert "Convolution" not in ours.grad_fn.name()
    given = [images, *layer.parameters()]
    found, expected = (with_gradients(y.relu_(), given) for y in (ours, layer(images)))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "other",
    [{"stride": (2, 1)}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"kernel_size": (3, 1)}],
)
def test_other_convolutions_are_left_to_torch(other):
    layer = nn.Conv2d(4, 4, **{"kernel_size": 3, "stride": 2, "padding": 1} | other)
    with products.FastProducts():
        assert "Convolution" in layer(pixels(2, 4, 8, 8)).grad_fn.name()


def test_a_model_in_torchs_usual_layout_keeps_it():
    with products.FastProducts():
        assert nn.Conv2d(1, 4, 3, 2, 1)(torch.zeros(2, 1, 8, 8)).is_contiguous()
