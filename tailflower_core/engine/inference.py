"""Running a model over many samples."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from tailflower_core.data.batches import model_inputs
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.engine.products import FastProducts


def infer(
    function: Callable[[Tensor], Tensor],
    samples: Samples,
    schema: Schema,
    *,
    workers: int = 1,
    transform: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Apply `function`, whose model must be in evaluation mode, to every sample.

    Workers take whole batches, so their number doesn't change the result. That is on the CPU.
    """
    on_cpu = samples.inputs.is_cpu
    step = min(max((2**17 if on_cpu else 2**21) // samples.inputs.shape[1:].numel(), 8), 2048)

    def run(start: int) -> Tensor:
        stored = samples.fetch(slice(start, start + step))
        with torch.no_grad(), FastProducts():
            outputs = function(model_inputs(transform(stored) if transform else stored, schema))
        # A deep network can overflow in its first rounds, while BatchNorm's statistics lag.
        return outputs.nan_to_num()

    starts = range(0, len(samples), step)
    if workers == 1 or len(starts) == 1 or not on_cpu:
        return torch.cat([run(start) for start in starts]).cpu()
    threads = (torch.get_num_threads(),)
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=threads) as pool:
        return torch.cat(list(pool.map(run, starts)))
