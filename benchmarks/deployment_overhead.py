"""A deployed round's overhead: Tailflower beside a stock Flower app, with no training in either.

    python benchmarks/deployment_overhead.py --model linear
    python benchmarks/deployment_overhead.py --model resnet18

Both move the same weights to and from the same number of sites, over TLS on loopback. A round
lasts from the end of the one before, so Tailflower's includes checking the replies and writing its
checkpoint. The first round, which includes starting up, is left out.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from deployment_stock import StockFlower
from safetensors.torch import save_file

from server.observer import Observer
from strategies.base.registry import build_method
from strategies.fedavg import FedAvg
from tailflower.deployment import processes
from tailflower.deployment.provisioning import free_port, provision
from tailflower.simulation.local import simulated_experiment
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate
from tailflower_core.engine.allocator import keep_freed_memory
from tailflower_core.plan import Plan

HERE = Path(__file__).resolve().parent


class NoTraining(FedAvg):
    def train(self, model, site, epochs):
        # As after training, each site's weights differ. Flower would send equal ones only once.
        for array in model.arrays.values():
            if array.is_floating_point():
                array *= 1 + 1e-7 * len(site.samples)
        return 0.0


class Stopwatch(Observer):
    def __init__(self):
        self.ends = []

    def round_finished(self, metrics):
        self.ends.append(time.monotonic())


def time_tailflower(experiment, data, folder):
    stopwatch = Stopwatch()
    processes.run(experiment, data, folder / "run", stopwatch, resume=False)
    return stopwatch.ends[:-1]  # The last round is scored on the test set.


def time_stock(weights, sites, rounds, folder):
    save_file({name: array.clone() for name, array in weights.items()}, folder / "weights")
    provision(folder / "kits", hosts=["127.0.0.1"], port=free_port(), sites=sites)
    with StockFlower(folder / "kits") as flower:
        flower.start_superlink()
        for site in sites:
            flower.start_supernode(site)
        files = {name: str(folder / name) for name in ("weights", "ends")}
        flower.run(HERE / "deployment_stock_app", rounds=rounds, nodes=len(sites), **files)
    if not (folder / "ends").exists():
        raise SystemExit((folder / "kits/flower.log").read_text())
    return json.loads((folder / "ends").read_text())


def report(name, ends):
    seconds = [after - before for before, after in itertools.pairwise(ends)]
    median = statistics.median(seconds)
    spread = f"{min(seconds):.3f} to {max(seconds):.3f}, {len(seconds)} rounds"
    print(f"{name:26} {median:7.3f} s a round (median; {spread})", flush=True)
    return median


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="linear")
    parser.add_argument("--sites", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10, help="Tailflower's timed rounds")
    parser.add_argument("--stock-rounds", type=int, default=3, help="the stock app's timed rounds")
    parser.add_argument("--flat", action="store_true", help="the stock app sends flat arrays too")
    options = parser.parse_args()
    os.chdir(HERE)  # The sites import NoTraining from here.
    keep_freed_memory()
    config = load_config(
        {
            "data": {"source": "digits"},
            "partition": {"clients": options.sites, "alpha": 1},
            "model": options.model,
            "strategy": "deployment_overhead:NoTraining",
            "train": {"rounds": options.rounds + 2},
            "evaluate": {"every": 10**6},
        }
    )
    data = federate(config)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        experiment = simulated_experiment(config, data, folder / "run")
        model = build_method(Plan.of(experiment.config, data.schema)).new_model()
        weights = model.arrays if options.flat else model.module.state_dict()
        size = sum(array.nbytes for array in weights.values())
        print(f"{options.model}: {size:,} bytes, {options.sites} sites")
        ours = report("Tailflower", time_tailflower(experiment, data, folder))
        ends = time_stock(weights, list(data.shards), options.stock_rounds + 1, folder)
        stock = report(f"Stock Flower, {len(weights)} arrays", ends)
    print(f"Tailflower's overhead is {ours / stock:.3f} of the stock app's.")


if __name__ == "__main__":
    main()
