"""A frozen backbone runs once over each image. Its features are cached, and it is never sent."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from tailflower_core.config.settings import Model
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.engine.devices import CPU
from tailflower_core.engine.inference import infer
from tailflower_core.models.pretrained import TimmBackbone
from tailflower_core.randomness import seeded
from tailflower_core.tensor_files import DamagedFileError, load_tensors, save_tensors


class Features:
    def __init__(self, settings: Model, schema: Schema, device: torch.device = CPU) -> None:
        self._settings, self._schema, self._device = settings, schema, device

    @cached_property
    def backbone(self) -> TimmBackbone | None:
        if not self._settings.frozen:
            return None
        with seeded("frozen backbone"):
            backbone = TimmBackbone(self._settings, self._schema)
            backbone.load_pretrained()
        return backbone.eval().to(self._device)

    def of(self, samples: Samples, cache: Path | None = None, workers: int = 1) -> Samples:
        """The samples as the trained part of the model takes them, on its device."""
        return self._of(samples, cache, workers).on(self._device)

    def _of(self, samples: Samples, cache: Path | None, workers: int) -> Samples:
        if not self._settings.frozen or not len(samples):
            return samples
        if cache is None:
            return samples.with_inputs(self._extract(samples, workers))
        key = self._settings.model_dump_json() + self._schema.model_dump_json()
        name = hashlib.sha256((key + samples.fingerprint()).encode()).hexdigest()[:32]
        path = cache / f"{name}.safetensors"
        with suppress(FileNotFoundError, DamagedFileError):
            return samples.with_inputs(load_tensors(path, "feature cache")[0]["features"])
        features = self._extract(samples, workers)
        save_tensors(path, "feature cache", {"features": features})
        return samples.with_inputs(features)

    def _extract(self, samples: Samples, workers: int) -> Tensor:
        assert self.backbone is not None
        return infer(self.backbone, samples.on(self._device), self._schema, workers=workers)
