"""Large linear layers through oneDNN, on processors where torch's usual library is slow.

MKL leaves AVX-512 unused on AMD's processors, and oneDNN is up to three times as fast there.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Below this many multiplications, the cost of calling oneDNN outweighs its speed.
_WORTH_IT = 2**20 + 1


def fast_products() -> AbstractContextManager[Any]:
    """Holds for the thread that enters it."""
    return OneDNNLinear() if _mkl_is_slow() else nullcontext()


@cache
def _mkl_is_slow() -> bool:
    processor = Path("/proc/cpuinfo")
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and processor.exists()
        and "AuthenticAMD" in processor.read_text()
    )


class OneDNNLinear(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.nn.functional.linear and len(args) == 3 and _suits(*args[:2]):
            return _Linear.apply(*args)
        return function(*args, **kwargs or {})


def _suits(inputs: Tensor, weight: Tensor) -> bool:
    return (
        inputs.numel() * len(weight) >= _WORTH_IT
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.layout == weight.layout == torch.strided
        and inputs.ndim >= weight.ndim == 2
        and inputs.shape[-1] == weight.shape[1]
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
