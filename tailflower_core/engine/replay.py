"""Recording the kernels of a training step, to call them again without autograd and modules.

A small model spends a third of a step in Python and in building its backward graph. A replay calls
the same kernels on the same tensors in the same order, so its result has the same bits.
`torch.compile` would fuse them too, but needs a C++ compiler and more time than such a run takes.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Step = Callable[..., list[Tensor]]

_MOST_RECORDINGS = 512
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Replays:
    """The recordings of one step: one for each layout of its arguments."""

    def __init__(self) -> None:
        self._recorded: dict[Hashable, Step | None] = {}

    def run(self, step: Step, arguments: Sequence[Tensor]) -> list[Tensor]:
        """`step` may read its arguments, and tensors that are only ever changed in place."""
        key = tuple([(tensor.shape, tensor.stride()) for tensor in arguments])
        if replay := self._recorded.get(key):
            with torch.inference_mode():
                return replay(*arguments)
        if key in self._recorded or len(self._recorded) >= _MOST_RECORDINGS:
            return step(*arguments)
        with _Recorder(arguments) as recorder:
            result = step(*arguments)
        self._recorded[key] = recorder.program(result)
        return result


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._names: dict[int, str] = {}
        self._alive: list[Tensor] = []  # So that no id is used twice.
        self._changing: set[int] = set()
        self._kept: set[int] = set()
        self._lasting: dict[str, Any] = {"strided": torch.as_strided}
        self._bases: dict[str, str] = {}
        self._calls: list[tuple[list[str], str, set[str]]] = []
        self._replayable = len(set(map(id, arguments))) == len(arguments)
        self._arguments = [self._new(tensor) for tensor in arguments]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import its compiler, which takes seconds.

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, read = kwargs or {}, set[str]()
        result = kernel(*args, **kwargs)
        self._replayable &= _READS_VALUES.isdisjoint(kernel.tags)
        given = [self._text(value, read) for value in args]
        given += [f"{name}={self._text(value, read)}" for name, value in kwargs.items()]
        if kernel is torch.ops.aten.detach.default and read:
            self._alive.append(result)
            self._names[id(result)] = given[0]
        elif kernel.is_view and given[0] in read and _starts_alike(result, args[0]):
            self._view(result, given[0])
        elif read or not kernel.is_view:  # A view of a lasting tensor lasts too.
            several = isinstance(result, tuple | list)
            written = [self._new(value) for value in (result if several else [result])]
            call = f"{self._text(kernel.op, read)}({', '.join(given)})"
            self._calls.append((written, f"{', '.join(written)}{',' * several} = {call}", read))
        return result

    def program(self, result: list[Tensor]) -> Step | None:
        """None if the step looked at a value, since it might then do otherwise next time."""
        needed: set[str] = set()
        lines = [f"return {self._text(result, needed)}"]
        for written, line, read in reversed(self._calls):
            if written and written[0] in self._bases and written[0] not in needed:
                continue
            if spent := {*written, *read} - needed:
                lines.append(f"del {', '.join(spent)}")
            lines.append(line)
            needed |= read
        lines.append(f"def step({', '.join(self._arguments)}):")
        exec("\n ".join(reversed(lines)), self._lasting)
        return self._lasting["step"] if self._replayable else None

    def _view(self, view: Tensor, of: str) -> None:
        """Made straight from its base, so that a chain of views costs one call."""
        base, name = self._bases.get(of, of), self._new(view)
        self._bases[name] = base
        layout = ", ".join(self._text(part, set()) for part in (tuple(view.shape), view.stride()))
        self._calls.append(([name], f"{name} = strided({base}, {layout})", {base}))

    def _new(self, value: object) -> str:
        if not isinstance(value, Tensor):
            return "_"
        self._alive.append(value)
        name = f"made{len(self._alive)}"
        if _memory(value) not in self._kept:
            self._names[id(value)] = name
            self._changing.add(_memory(value))
        return name

    def _text(self, value: object, read: set[str]) -> str:
        """No value is written into the program's text: it holds only the names made here."""
        if isinstance(value, Tensor):
            if name := self._names.get(id(value)):
                read.add(name)
                return name
            self._replayable &= not value.numel() or _memory(value) not in self._changing
            self._kept.add(_memory(value))
        elif isinstance(value, list | tuple) and any(isinstance(v, Tensor) for v in value):
            return f"[{', '.join(self._text(member, read) for member in value)}]"
        name = f"kept{len(self._lasting)}"
        self._lasting[name] = value
        return name


def _starts_alike(view: object, base: Tensor) -> bool:
    return (
        isinstance(view, Tensor)
        and view.dtype == base.dtype
        and not view.is_complex()
        and (_memory(view), view.storage_offset()) == (_memory(base), base.storage_offset())
    )


def _memory(tensor: Tensor) -> int:
    return id(tensor.untyped_storage())
