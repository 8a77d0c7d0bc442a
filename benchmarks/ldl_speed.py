"""Time one RDA fit on one thread, and the whole ten-split benchmark of RDA on every core.

    python benchmarks/ldl_speed.py Movie.mat emotion6.mat SCUT_FBP.mat

With `--export DIR`, the splits are also written in the form that the authors' program reads, so
that it can be timed on the same rows.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import minmax_scale

from ildl_local import RDA
from tailflower.ldl.reading import Columns
from tailflower.ldl.splitting import Protocol, prepare


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run_command(path):
    with tempfile.TemporaryDirectory() as out:
        options = ["--methods", "rda", "--no-plot", "--out", out]
        command = [sys.executable, "-m", "tailflower", "ldl", "benchmark", path, *options]
        subprocess.run(command, check=True, capture_output=True)


def export(data, folder):
    folder.mkdir(parents=True, exist_ok=True)
    features, degrees = minmax_scale(data.rows.features), data.rows.degrees
    for number, (train, test) in enumerate(data.splits):
        np.savez(
            folder / f"{data.name}-{number}.npz",
            train_feature=features[train],
            train_labels=degrees[train],
            test_feature=features[test],
            test_labels=degrees[test],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--export", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    for path in arguments.data:
        data, _ = prepare(path, path.stem, Columns(), Protocol())
        if arguments.export:
            export(data, arguments.export)
        train = data.rows.take(data.splits[0].train)
        fit = partial(RDA(random_state=0).fit, train.features, train.degrees)
        one = median_seconds(fit, arguments.repeats)
        ten = median_seconds(partial(run_command, path), arguments.repeats)
        print(f"{data.name}: one fit {one:.2f} s; ten splits, start-up included, {ten:.1f} s")


if __name__ == "__main__":
    main()
