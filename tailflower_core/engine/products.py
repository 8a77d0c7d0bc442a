"""Quicker ways to a CPU's products than torch's usual ones.

Small convolutions become matrix products. Large linear layers go through oneDNN on AMD's
processors, where MKL leaves AVX-512 unused and is up to three times as slow.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from tailflower_core.engine.patches import convolve, small_windows

# Below this many multiplications, the cost of calling oneDNN outweighs its speed.
_WORTH_IT = 2**20 + 1


@cache
def _mkl_is_slow() -> bool:
    processor = Path("/proc/cpuinfo")
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and processor.exists()
        and "AuthenticAMD" in processor.read_text()
    )


class FastProducts(TorchFunctionMode):
    """Holds for the thread that enters it."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is linear and len(args) == 3:
            return _linear(*args)
        trains = function is torch.conv2d and len(args) == 7 and torch.is_grad_enabled()
        if trains and _ordinary(*args[:2]) and (windows := small_windows(*args)):
            return convolve(args[0], args[1], args[2], windows, _linear)
        return function(*args, **kwargs or {})


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    suits = (
        _mkl_is_slow()
        and _ordinary(inputs, weight)
        and inputs.ndim >= weight.ndim == 2
        and inputs.shape[-1] == weight.shape[1]
        and inputs.numel() * len(weight) >= _WORTH_IT
    )
    return (_Linear.apply if suits else linear)(inputs, weight, bias)


def _ordinary(inputs: Tensor, weight: Tensor) -> bool:
    return (
        inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.layout == weight.layout == torch.strided
        and not (inputs.is_nested or torch.is_autocast_enabled("cpu"))
        and not torch._C._are_functorch_transforms_active()
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.save_for_backward(inputs, weight)
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), wanted = context.saved_tensors, context.needs_input_grad
        rows = gradients[0].flatten(0, -2)
        return (
            _Linear.apply(gradients[0], weight.T, None) if wanted[0] else None,
            _Linear.apply(rows.T, inputs.flatten(0, -2).T, None) if wanted[1] else None,
            rows.sum(0) if wanted[2] else None,
        )
