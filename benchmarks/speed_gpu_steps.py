"""The steps of `gpu.py`. Each runs in its own process, so that a crash spoils no other."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from speed_peers import plain_loop
from speed_work import arrays, write_work

from server.run_folder import MODEL
from tailflower import compare, simulate
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import federate
from tailflower_core.engine.devices import CPU, find_device

SHORT_ROUND = {
    "data.imbalance": None,
    "data.test": None,
    "partition": {"clients": 6, "alpha": 1},
    "train.rounds": 1,
    "train.epochs": 1,
    "train.precision": "float32",
    "relabel": None,
    "workers": 1,
}
TWO_ROUNDS = {"train.rounds": 2, "evaluate.every": 2, "relabel": None}


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def describe(config: Config) -> str:
    """Also downloads the data, so that no timing includes that."""
    device = find_device(config.device)
    federate(config)
    name = "the CPU" if device == CPU else torch.cuda.get_device_name(device)
    return f"{name}, torch {torch.__version__}"


def agreement(config: Config, folder: Path) -> dict:
    """Rounding differences grow with every step, so the clients take about two each."""
    torch.backends.cudnn.allow_tf32 = False  # It rounds a convolution's inputs to 10 bits.
    train = federate(config).train
    rows = torch.randperm(len(train), generator=torch.Generator().manual_seed(config.seed))
    source = emptied(folder) / "source.npz"
    np.savez(source, *arrays("train", train.take(rows[: 10 * config.train.batch_size])).values())
    config = config.changed({**SHORT_ROUND, "data.source": str(source)})
    plain, batched = (
        load_file(simulate(config, out, changes=[f"engine={out.name}"], quiet=True).folder / MODEL)
        for out in (folder / "plain", folder / "batched")
    )
    return {"difference": max(float((plain[name] - batched[name]).abs().max()) for name in plain)}


def our_round(config: Config, folder: Path) -> dict:
    """The second round, since the first warms up; and all that a run costs beside its rounds."""
    started = time.perf_counter()
    seconds = simulate(config, emptied(folder), changes=TWO_ROUNDS, quiet=True).trace[-1]["seconds"]
    return {"seconds": seconds, "overhead": time.perf_counter() - started - 2 * seconds}


def loop_round(config: Config, folder: Path) -> dict:
    write_work(config.changed(TWO_ROUNDS), emptied(folder))
    return {"seconds": plain_loop.run(folder, find_device(config.device))[2][-1]}


def authors_round(command: str, log: Path) -> dict:
    def seconds(rounds: int) -> float:
        line, started = command.replace("{rounds}", str(rounds)), time.perf_counter()
        with log.open("ab") as output:
            subprocess.run(line, shell=True, stdout=output, stderr=output, check=True)
        return time.perf_counter() - started

    if "{rounds}" not in command:
        return {"seconds": seconds(1), "with_start": True}
    one = seconds(1)
    return {"seconds": seconds(2) - one}


def long_run(config: Config, rounds: int, folder: Path) -> dict:
    """The control shares the rounds before re-labeling, and has the same cut in the rate."""
    changes = {"train.rounds": rounds, "relabel.round": relabel_round(rounds)}
    vary = {"relabel.quantile": [0, config.relabel.quantile]}
    comparison = compare(config.changed(changes), folder, vary=vary, resume=True, quiet=True)
    control, treated = (arm.outcomes[config.seed].figures for arm in comparison.arms)
    return {"control": control, "treated": treated}


def relabel_round(rounds: int) -> int:
    return max(2, round(0.9 * rounds))
