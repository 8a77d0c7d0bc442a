"""Writes that a crash or a full disk cannot leave half done."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def atomic_file(path: Path, *, private: bool = False, sync: bool = True) -> Iterator[BinaryIO]:
    """What is written replaces `path`, whole or not at all. `private` gives it mode 0600.

    Without `sync`, a power cut can leave the file empty.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            _flush(file, sync)
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def write_atomically(path: Path, content: bytes | str, *, private: bool = False) -> None:
    with atomic_file(path, private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: object, *, sync: bool = True) -> None:
    with atomic_file(path, sync=sync) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def append_line(path: Path, record: object, *, sync: bool = True) -> None:
    """Add a record to a JSON Lines file. A torn line before it does not swallow it."""
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * torn + json.dumps(record, allow_nan=False).encode() + b"\n")
        _flush(file, sync)


def _flush(file: BinaryIO, sync: bool) -> None:
    file.flush()
    if sync:
        os.fsync(file.fileno())


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The whole records of a JSON Lines file; none if there is no file."""
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    if isinstance(record := json.loads(line), dict):
                        yield record
