"""The machine's float32 matrix-product rate on all cores. Libraries differ by up to threefold."""

import time
from functools import partial

SIDES = (1024, 2048, 3072)
SECONDS = 0.5


def best_rate(product, side: int) -> float:
    best, end = 0.0, time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < end:
        product()
        best = max(best, 2 * side**3 / (time.perf_counter() - started))
    return best


def product_rates() -> dict[str, float]:
    """FLOP/s by library: that of its fastest single product."""
    import numpy as np
    import torch
    from threadpoolctl import threadpool_limits

    from tailflower_core.engine.cores import available_cores, torch_threads

    libraries = {"torch.mm": lambda a, b: partial(torch.mm, a, b, out=torch.empty_like(a))}
    if torch.backends.mkldnn.is_available():
        linear = torch.ops.mkldnn._linear_pointwise
        libraries["oneDNN"] = lambda a, b: partial(linear, a, b, None, "none", [], "")
    # Last, because its threads keep spinning for a while.
    libraries["numpy"] = lambda a, b: partial(np.matmul, a.numpy(), b.numpy(), a.numpy().copy())
    pairs = {side: torch.randn(2, side, side) for side in SIDES}
    with torch_threads(available_cores()), threadpool_limits(available_cores()):
        return {
            name: max(best_rate(product(*pair), side) for side, pair in pairs.items())
            for name, product in libraries.items()
        }
