"""How many cores there are, and how many torch uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from joblib import cpu_count


@cache
def available_cores() -> int:
    """Those that this process may use, which in a container can be fewer than it sees."""
    return int(cpu_count())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """The number of threads changes the order of sums, so all training runs under a set one."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
