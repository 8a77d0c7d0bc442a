"""Backbones from timm."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from tailflower_core.config.settings import Model
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError, suggest


class TimmBackbone(nn.Module):
    """Takes the federation's images, and gives them the size and the colours that timm expects."""

    _gain: Tensor
    _offset: Tensor

    def __init__(self, settings: Model, schema: Schema) -> None:
        super().__init__()
        if not schema.holds_images:
            raise InputError(f"model.name: {settings.name} needs images, not a table. Use mlp.")
        self._name = str(settings.timm_name)
        expected = _pretrained_config(self._name)
        self._size = settings.input_size or expected.input_size[-1]
        self._options = {"img_size": self._size} if expected.fixed_input_size else {}
        self.network = self._create(pretrained=False)
        self.width = int(self.network.head_hidden_size)
        mean, std, their_mean, their_std = (
            torch.tensor(values).view(-1, 1, 1)
            for values in (schema.pixel_mean, schema.pixel_std, expected.mean, expected.std)
        )
        self.register_buffer("_gain", std / their_std, persistent=False)
        self.register_buffer("_offset", (mean - their_mean) / their_std, persistent=False)

    def load_pretrained(self) -> None:
        """Downloads the weights from huggingface.co, unless they are in its cache."""
        try:
            self.network.load_state_dict(self._create(pretrained=True).state_dict())
        except Exception as error:  # The hub's client has errors of many kinds.
            raise InputError(
                f"model.name: the weights of {self._name} can't be had "
                f"({str(error).strip().splitlines()[0]}). Check the name and the network, or "
                "copy them into Hugging Face's cache."
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-2:] != (self._size, self._size):
            images = interpolate(images, self._size, mode="bicubic", antialias=True)
        # Broadcasting turns grey into colour. The norm lets one learning rate suit any backbone.
        return layer_norm(self.network(images * self._gain + self._offset), [self.width])

    def _create(self, *, pretrained: bool) -> Any:
        return _timm().create_model(self._name, pretrained, num_classes=0, **self._options)


def load_pretrained(model: nn.Module, settings: Model) -> None:
    for module in model.modules():
        if settings.pretrained and isinstance(module, TimmBackbone):
            module.load_pretrained()


def _timm() -> Any:
    try:
        import timm
    except ImportError:
        raise InputError("model.name: timm is not installed. Run: pip install timm") from None
    return timm


def _pretrained_config(name: str) -> Any:
    timm = _timm()
    names = timm.list_models(include_tags="." in name)
    if name not in names:
        raise InputError(f"model.name: timm has no model {name!r}. {suggest(name, names)}")
    return timm.get_pretrained_cfg(name)
