"""A config's work, written out for the peers: the partition, the settings and the arithmetic."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from speed_peers import task
from torch.utils.flop_counter import FlopCounterMode

from strategies.base.cohort import cohort_size
from strategies.base.resolving import resolve
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import federate
from tailflower_core.data.samples import Samples
from tailflower_core.engine.cores import available_cores
from tailflower_core.files import write_json
from tailflower_core.plan import Plan


def write_work(config: Config, folder: Path) -> None:
    data = federate(config)
    plan = Plan.of(resolve(config, data.schema), data.schema)
    shards = [rows for rows in data.shards.values() if len(rows)]
    sizes, cohort = list(map(len, shards)), cohort_size(len(shards), plan.train.fraction)
    if cohort < len(sizes) and len(set(sizes)) > 1:
        raise ValueError("Each tool draws its own cohorts, so sampled clients must be of one size.")
    rounds, every = plan.train.rounds, config.evaluate.every
    work = SimpleNamespace(
        **plan.train.model_dump(),
        seed=plan.seed,
        model=plan.model.name,
        shape=data.schema.input_shape,
        classes=plan.classes,
        mean=data.schema.pixel_mean,
        std=data.schema.pixel_std,
        padding=plan.augmentation and plan.augmentation.padding,
        flip=plan.augmentation and plan.augmentation.flip,
        sizes=sizes,
        cohort=cohort,
        trained=rounds * sum(sizes[:cohort]),
        scored=sorted({*range(every, rounds + 1, every), rounds}),
        cores=available_cores(),
    )
    scoring, training = flops_for_a_sample(work)
    work.flops = [
        training * work.epochs * sum(sizes[:cohort]) + scoring * len(data.test) * (n in work.scored)
        for n in range(1, rounds + 1)
    ]
    train = data.train.take(torch.cat(shards))
    np.savez(folder / "data.npz", **arrays("train", train), **arrays("test", data.test))
    write_json(folder / "work.json", vars(work))


def arrays(part: str, samples: Samples) -> dict[str, np.ndarray]:
    inputs = samples.fetch()
    if inputs.ndim == 4:
        inputs = inputs.permute(0, 2, 3, 1).squeeze(3).contiguous()
    return {f"{part}_inputs": inputs.numpy(), f"{part}_labels": samples.targets.numpy()}


def flops_for_a_sample(work: SimpleNamespace) -> tuple[int, int]:
    """To score it, and to train on it. Only convolutions and matrix products count."""
    with FlopCounterMode(display=False) as counter:
        logits = task.build_model(work)(torch.zeros(2, *work.shape))
        forward = counter.get_total_flops()
        logits.sum().backward()
    return forward // 2, counter.get_total_flops() // 2
