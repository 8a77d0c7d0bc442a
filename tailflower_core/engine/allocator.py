"""Memory allocation, for processes that are ours alone."""

import atexit
import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Importing torch makes a million lasting objects. The collector needn't ever look at them."""
    keep_freed_memory()
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Stop glibc from returning each batch's activations to the kernel and faulting them back."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)
