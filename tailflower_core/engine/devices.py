"""Where training runs, and in what precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from tailflower_core.errors import InputError

CPU = torch.device("cpu")


def find_device(setting: str) -> torch.device:
    if setting == "cpu":
        return CPU
    if torch.cuda.is_available():
        return torch.device("cuda")
    if setting == "cuda":
        raise InputError(
            "device: torch finds no CUDA GPU. Install a CUDA build of torch and its driver, or set "
            "device to auto or cpu."
        )
    return CPU


def computing_in(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """For a forward pass. Weights, gradients and momentum stay in float32."""
    if precision == "float32":
        return nullcontext()
    # A cached cast would outlive the step that changes its weights.
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
