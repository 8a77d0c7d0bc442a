"""A pretend GPU: values stay on the CPU, under the rules that a real one enforces."""

import weakref
from contextlib import contextmanager

import pytest
import torch
from torch._C._functorch import is_batchedtensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
aten = torch.ops.aten


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class PretendGPU:
    def __init__(self):
        self._memory = weakref.WeakSet()
        self.waits = 0
        """How often the host had to wait for the device."""
        self.kernels, self.within = 0, False

    def holds(self, tensor):
        return is_batchedtensor(tensor) or tensor.untyped_storage() in self._memory

    def place(self, tensor):
        self._memory.add(tensor.untyped_storage())
        return tensor


class _Placement(TorchFunctionMode):
    def __init__(self, gpu):
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), function.__name__
        if name == "__get__" and function.__self__ is torch.Tensor.device and gpu.holds(args[0]):
            return CUDA
        if name == "__get__" and function.__self__ is torch.Tensor.is_cpu:
            return not gpu.holds(args[0])
        if name in ("to", "cpu") and isinstance(args[0], torch.Tensor):
            target = "cpu" if name == "cpu" else (*args[1:], None)[0]
            if isinstance(target, str | torch.device):
                return self._move(args[0], torch.device(target) == CUDA, kwargs)
        if name in ("numpy", "tolist") and gpu.holds(args[0]):
            assert name == "tolist" or kwargs.get("force"), "numpy can't read a GPU's memory"
            gpu.waits += 1
            return function(self._move(args[0], False, {}), **kwargs)
        if kwargs.get("device") == CUDA:
            return gpu.place(function(*args, **kwargs | {"device": "cpu"}))
        if name == "__deepcopy__" and gpu.holds(args[0]):
            return gpu.place(function(*args))
        # Tensors that torch makes within a function lie beside its arguments.
        outer, gpu.within = gpu.within, any(map(gpu.holds, tensors_in(args)))
        try:
            return function(*args, **kwargs)
        finally:
            gpu.within = outer

    def _move(self, tensor, to_gpu, options):
        if to_gpu == self.gpu.holds(tensor) and not options.get("copy"):
            return tensor
        self.gpu.waits += not (to_gpu and options.get("non_blocking"))
        moved = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
        return self.gpu.place(moved) if to_gpu else moved


class _Kernels(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        gpu, result = self.gpu, kernel(*args, **kwargs or {})
        given = tensors_in(args, kwargs)
        # A replay repeats the devices that it recorded, which here were the real ones.
        made_there = gpu.within or torch.is_inference_mode_enabled()
        if kernel is aten.copy_.default or not (
            any(map(gpu.holds, given)) if given else made_there
        ):
            return result
        strays = [t for t in given if t.ndim and t.numel() and not gpu.holds(t)]
        assert not strays, f"{kernel} got tensors of two devices"
        gpu.kernels += 1
        gpu.waits += kernel in (aten._local_scalar_dense.default, aten.nonzero.default)
        for made in tensors_in(result):
            gpu.place(made)
        return result


@pytest.fixture
def pretend_gpu(monkeypatch):
    @contextmanager
    def switch_on():
        gpu = PretendGPU()
        with monkeypatch.context() as patch, _Placement(gpu), _Kernels(gpu):
            patch.setattr(torch.cuda, "is_available", lambda: True)
            yield gpu

    return switch_on
