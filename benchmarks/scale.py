"""Time and memory of `tailflower simulate` as clients, model and rounds grow. Needs Linux."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import tailflower

CONFIG = Path(__file__).parent.parent / "examples" / "fashion-mnist.yaml"


def clients(count: int) -> list[str]:
    """50 images each, and a tenth of the clients in a round."""
    return [
        f"data.source={{folder}}/{count}.npz",
        "data.test={folder}/test.npz",
        "data.imbalance=null",
        f"partition={{{{clients: {count}}}}}",
        "train.fraction=0.1",
        "train.rounds=20",
        "relabel.round=15",
        "evaluate.every=20",
    ]


CASES = {
    "100-clients": clients(100),
    "1000-clients": clients(1000),
    "resnet18": [
        "data.source={folder}/40.npz",
        "data.test={folder}/test.npz",
        "data.imbalance=null",
        "partition={{clients: 40}}",
        "model.name=resnet18",
        "train.rounds=2",
        "relabel.round=2",
    ],
    "1000-rounds": ["data.source=digits", "partition.clients=10", "train.rounds=1000"],
}


def megabytes(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def family(pid: int) -> list[int]:
    children = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(int(child) for some in children for child in some)]


def measure(case: str, folder: Path) -> None:
    sets = [word for change in CASES[case] for word in ("--set", change.format(folder=folder))]
    arguments = [sys.executable, "-m", "tailflower", "simulate", CONFIG, "--out", folder / case]
    started, peaks, resident = time.perf_counter(), {}, {}
    process = subprocess.Popen([*arguments, *sets], stdout=subprocess.PIPE, text=True)
    os.set_blocking(process.stdout.fileno(), False)
    rounds = 0
    while process.poll() is None:
        time.sleep(0.05)
        rounds += (process.stdout.buffer.read() or b"").count(b" left\n")
        try:
            pids = family(process.pid)
            peaks |= {pid: max(megabytes(pid, "VmHWM"), peaks.get(pid, 0)) for pid in pids}
            resident.setdefault(rounds, sum(megabytes(pid, "VmRSS") for pid in pids))
        except OSError:
            pass  # A process has just ended.
    if process.returncode:
        sys.exit(f"{case} failed")
    seconds = time.perf_counter() - started
    round_ = median(line["seconds"] for line in tailflower.Result(folder / case).trace)
    memory = ", ".join(f"{peak:.0f}" for peak in peaks.values() if peak > 100)
    print(f"{case}: {seconds:.1f} s in all, {round_:.3f} s a round, peak MiB a process: {memory}")
    if rounds >= 1000:
        for mark in (300, 600, 950):
            at = min(resident, key=lambda round_: abs(round_ - mark))
            print(f"  all processes at round {at}: {resident[at]:.0f} MiB")


def main() -> None:
    import numpy as np

    from tailflower_core.data.builtin import load_built_in

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("~/.cache/tailflower").expanduser())
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    options = parser.parse_args()
    train, test, _ = load_built_in("fashion-mnist", options.root)
    sizes = {"100": (train, 5000), "1000": (train, 50_000), "40": (train, 320), "test": (test, 200)}
    with tempfile.TemporaryDirectory() as folder:
        for name, (samples, size) in sizes.items():
            np.savez(f"{folder}/{name}.npz", x=samples.inputs[:size, 0], y=samples.targets[:size])
        for case in options.cases:
            measure(case, Path(folder))


if __name__ == "__main__":
    main()
