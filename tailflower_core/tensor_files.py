"""Our stored format: safetensors, with a kind, a version, a checksum and JSON facts inside."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tailflower_core.errors import InputError
from tailflower_core.files import write_atomically

FORMAT_VERSION = 1
Value = TypeVar("Value")


class DamagedFileError(InputError):
    """The file is torn, or is not what its name says."""


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], facts: Mapping[str, Any] | None = None
) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    owned = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    header = {"kind": kind, "version": FORMAT_VERSION, "facts": dict(facts or {})}
    header["crc32"] = _checksum(owned, header["facts"])
    # One metadata entry: safetensors writes several in an order that differs between processes.
    write_atomically(path, save(owned, {"tailflower": json.dumps(header)}))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and facts of a file that `save_tensors` wrote as this `kind`."""
    header = read_header(path)
    if header["kind"] != kind:
        raise InputError(f"{path} holds a {header['kind']}, where a {kind} is needed.")
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if _checksum(tensors, header["facts"]) != header["crc32"]:
        raise DamagedFileError(f"{path} is damaged: its checksum is wrong. Restore it from a copy.")
    return tensors, header["facts"]


def read_header(path: Path) -> dict[str, Any]:
    """Return a stored file's `kind`, `version` and `facts` without reading its tensors."""
    try:
        with safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {})["tailflower"])
        header = {key: stored[key] for key in ("kind", "version", "facts", "crc32")}
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(
            f"{path} is damaged, or was not written by Tailflower. Restore it from a copy."
        ) from error
    if header["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade Tailflower."
        )
    return header


def read_versioned(path: Path, validate: Callable[[Any], Value]) -> Value:
    """Read one of our JSON files, which carry the same format version."""
    try:
        values = json.loads(path.read_bytes())
        if values["version"] <= FORMAT_VERSION:
            return validate(values)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Restore it from a copy.") from None
    raise InputError(f"{path} is from a later release. Upgrade Tailflower.")


def _checksum(tensors: Mapping[str, Tensor], facts: object) -> int:
    checksum = zlib.crc32(json.dumps(facts).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
