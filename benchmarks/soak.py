"""Kills a real run with SIGKILL at random moments, resumes it each time, and compares the bits."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tailflower_core.files import read_lines


def command(out: Path, rounds: int) -> list[str]:
    changes = {
        "model.name": "cnn",
        "data.augment": "true",
        "train": f"{{rounds: {rounds}, fraction: 0.8, batch_size: 16}}",
        "relabel": f"{{round: {rounds // 3}, period: 7}}",
        "faults.dropout": "0.2",
        "policy.retries": "20",
    }
    sets = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    return [sys.executable, "-m", "tailflower", "simulate", "--out", str(out), "--resume", *sets]


def results(run: Path) -> dict[str, bytes]:
    patterns = ("model.safetensors", "metrics.jsonl", "clients/*/personal.*", "clients/*/*.csv")
    files = (path for pattern in patterns for path in run.glob(pattern))
    return {str(path.relative_to(run)): path.read_bytes() for path in files}


def kill_once(run: Path, rounds: int, share: int, rng: random.Random) -> bool:
    """Most kills come at a random point of a random round; some as the folder is opened."""
    process = subprocess.Popen(command(run, rounds), stdout=subprocess.PIPE, text=True)
    for line in process.stdout:
        if "clients with" in line:  # The run's folder is opened next.
            break
    if rng.random() < 0.8:
        for _ in range(rng.randint(1, share)):
            process.stdout.readline()
    time.sleep(rng.uniform(0, 0.06))
    process.kill()
    process.communicate()
    return process.returncode == -9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # A long stretch now and then gives the worker processes time to start and take part.
    rng, rounds = random.Random(options.seed), 20 * options.kills + 20
    with tempfile.TemporaryDirectory() as folder:
        whole, broken = Path(folder) / "whole", Path(folder) / "broken"
        subprocess.run(command(whole, rounds), check=True, stdout=subprocess.DEVNULL)
        killed_after = []
        for number in range(1, options.kills + 1):
            if kill_once(broken, rounds, 200 if number % 10 == 0 else 20, rng):
                killed_after.append(sum(1 for _ in read_lines(broken / "metrics.jsonl")))
        subprocess.run(command(broken, rounds), check=True, stdout=subprocess.DEVNULL)
        expected, found = results(whole), results(broken)
    print(f"{len(killed_after)} kills in {rounds} rounds, after rounds {killed_after}")
    if different := [name for name in expected | found if expected.get(name) != found.get(name)]:
        sys.exit(f"Different from the uninterrupted run: {different}")
    print(f"All {len(expected)} files equal the uninterrupted run's, bit for bit.")


if __name__ == "__main__":
    main()
