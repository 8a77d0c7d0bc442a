"""A model whose tensors are views of a few flat arrays.

Loading, sending and averaging are then one operation for each array, however many layers there
are. Arrays are named `<role>.<dtype>`, and the model decides the roles:

- `personal`, `personal-buffer`: under the attribute `personal`. Never leave the client.
- `fixed`: parameters that need no gradient. The server makes them once, and only sends them out.
- `shared`: all other parameters. Averaged.
- `buffer`: BatchNorm's statistics and the like. Averaged.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]

AVERAGED = ("shared", "buffer")
GLOBAL = (*AVERAGED, "fixed")
PERSONAL = ("personal", "personal-buffer")


def role_of(array: str) -> str:
    return array.partition(".")[0]


def _role(name: str, tensor: Tensor) -> str:
    if name.startswith("personal."):
        return "personal" if tensor.requires_grad else "personal-buffer"
    if isinstance(tensor, nn.Parameter):
        return "shared" if tensor.requires_grad else "fixed"
    return "buffer"


class FlatModel:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._members: dict[str, dict[str, Tensor]] = defaultdict(dict)
        seen = set()
        for name, tensor in module.state_dict(keep_vars=True).items():
            if id(tensor) not in seen:  # Tied weights are listed twice.
                seen.add(id(tensor))
                dtype = str(tensor.dtype).removeprefix("torch.")
                self._members[f"{_role(name, tensor)}.{dtype}"][name] = tensor
        self.arrays: Weights = {}
        for array, members in self._members.items():
            self.arrays[array] = torch.cat([t.detach().reshape(-1) for t in members.values()])
            for name, view in self._views(array, self.arrays[array]).items():
                members[name].data = view

    def weights(self, roles: Collection[str]) -> Weights:
        """The live arrays with these roles; not copies."""
        return {array: values for array, values in self.arrays.items() if role_of(array) in roles}

    def load(self, weights: Mapping[str, Tensor]) -> None:
        for array, values in weights.items():
            self.arrays[array].copy_(values)

    def named(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Flat arrays as the model's named tensors, which is how they are stored."""
        return {
            name: view
            for array, values in weights.items()
            for name, view in self._views(array, values).items()
        }

    def load_named(self, tensors: Mapping[str, Tensor], roles: Collection[str]) -> None:
        """Raises `KeyError` for a missing tensor, and `ValueError` for a wrong shape."""
        for name, view in self.named(self.weights(roles)).items():
            if tensors[name].shape != view.shape:
                raise ValueError(name)
            view.copy_(tensors[name])

    def _views(self, array: str, values: Tensor) -> dict[str, Tensor]:
        members = self._members[array]
        parts = values.split([tensor.numel() for tensor in members.values()])
        return {
            name: part.view(members[name].shape) for name, part in zip(members, parts, strict=True)
        }
