"""Backbones turn a batch of inputs into a batch of feature vectors. Strategies add the heads."""

import inspect
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tailflower_core.config.settings import Model
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError
from tailflower_core.models.layout import ChannelsLast
from tailflower_core.models.pretrained import TimmBackbone
from tailflower_core.models.resnet import convolution, resnet
from tailflower_core.own_code import load_object


class Backbone(NamedTuple):
    module: nn.Module
    width: int


class Classifier(nn.Module):
    """A backbone and the head that it is trained against."""

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(inputs))
        return logits


def build_backbone(settings: Model, schema: Schema) -> Backbone:
    """With random weights. A frozen backbone is no part of the model, whose input is its output."""
    name, shape = str(settings.name), schema.input_shape
    if settings.timm_name:
        with torch.device("meta" if settings.frozen else "cpu"):
            network = TimmBackbone(settings, schema)
        return Backbone(nn.Identity() if settings.frozen else network, network.width)
    module = _own(name, schema) if ":" in name else _built_in(name, shape)
    try:
        with torch.no_grad():
            features = module.eval()(torch.zeros(2, *shape))
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(
            f"model.name: {name} fails on inputs of shape {shape}: {error}. Adapt the model."
        ) from error
    if not isinstance(features, Tensor) or features.ndim != 2:
        raise InputError(
            f"model.name: {name} must return one vector for each input. End it with nn.Flatten()."
        )
    return Backbone(module, features.shape[1])


def _built_in(name: str, shape: tuple[int, ...]) -> nn.Module:
    if name == "linear":
        return nn.Flatten()
    if name == "mlp":
        return nn.Sequential(nn.Flatten(), *_dense(math.prod(shape), 256), *_dense(256, 128))
    if len(shape) != 3:
        raise InputError(f"model.name: {name} needs images, and the data is a table. Use mlp.")
    channels, height, width = shape
    if name != "cnn":
        return resnet(name, channels)
    return ChannelsLast(
        *convolution(channels, 16, 3, stride=2),
        nn.ReLU(inplace=True),
        *convolution(16, 32, 3, stride=2),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        *_dense(32 * math.ceil(height / 4) * math.ceil(width / 4), 128),
        narrow=6,
    )


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]


def _own(reference: str, schema: Schema) -> nn.Module:
    factory = load_object(reference, "model.name")
    offered = {"input_shape": schema.input_shape, "num_classes": len(schema.classes)}
    signature = inspect.signature(factory)
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"model.name: {reference} can't be called ({error}). "
            "It may take input_shape and num_classes; give all else a default."
        ) from None
    module = factory(**arguments)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"model.name: {reference} returned a {type(module).__name__}. Return a torch.nn.Module."
        )
    return module
