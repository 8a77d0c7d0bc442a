"""Linear layers in one flat array, and the optimiser that the authors' program trains them with."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.optim.adamw import adamw

from tailflower_core.array_types import Floats


class Layer(NamedTuple):
    weight: Floats
    """Inputs x outputs."""
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ self.weight
        outputs += self.bias
        return outputs

    def set_gradient(self, inputs: Floats, upstream: Floats) -> None:
        np.matmul(inputs.T, upstream, out=self.weight)
        np.add.reduce(upstream, axis=0, out=self.bias)


class Layers:
    """Layers of the given (inputs, outputs), as views of `flat`: all weights, then all biases."""

    def __init__(self, shapes: Sequence[tuple[int, int]], flat: Floats | None = None) -> None:
        self.shapes = shapes
        sizes = [inputs * outputs for inputs, outputs in shapes]
        self.weight_count = sum(sizes)
        ends = np.cumsum(sizes + [outputs for _, outputs in shapes])
        self.flat = np.zeros(ends[-1], np.float32) if flat is None else flat
        parts = np.split(self.flat, ends[:-1])
        self.each = [
            Layer(parts[index].reshape(shape), parts[len(shapes) + index])
            for index, shape in enumerate(shapes)
        ]

    def initialise(self, random: np.random.Generator) -> None:
        """Kaiming-normal weights; the biases stay at zero."""
        for weight, _ in self.each:
            random.standard_normal(dtype=np.float32, out=weight)
            weight *= (2 / len(weight)) ** 0.5


class ClippedAdamW:
    """AdamW with AMSGrad, on gradients clipped to five times the largest recent norm.

    One fused kernel updates all layers. torch's optimiser classes would take seconds to import.
    """

    def __init__(self, layers: Layers, gradient: Layers, lr: float, weight_decay: float) -> None:
        self._lr, self._gradient = lr, gradient.flat
        self._recent_norms = deque([np.inf], maxlen=5)
        flats = [layers.flat, gradient.flat, *np.zeros((3, len(layers.flat)), np.float32)]
        cut = layers.weight_count
        # The authors leave the biases at AdamW's default decay.
        self._groups = [
            (
                [[torch.from_numpy(flat[part])] for flat in flats],
                [torch.zeros((), dtype=torch.float32)],
                decay,
            )
            for part, decay in ((slice(cut), weight_decay), (slice(cut, None), 0.01))
        ]

    def step(self) -> None:
        norm, largest = float(self._gradient @ self._gradient) ** 0.5, max(self._recent_norms)
        if norm > 5 * largest:
            self._gradient *= 5 * largest / (norm + 1e-6)
        self._recent_norms.append(min(norm, 2 * largest, 1.0))
        for (values, gradients, means, squares, peaks), steps, decay in self._groups:
            adamw(
                values, gradients, means, squares, peaks, steps,
                fused=True, amsgrad=True, maximize=False,
                beta1=0.9, beta2=0.999, eps=1e-8, lr=self._lr, weight_decay=decay,
            )  # fmt: skip
