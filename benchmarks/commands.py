"""The whole time of each command and Python entry point, on a small and on a large table."""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

ROWS = {"small": 1_000, "large": 200_000}
COLUMNS = 30
CONFIG = """
data: {source: classes.csv, label: label}
partition: {clients: 10, alpha: 0.5}
train: {rounds: 5}
"""
COMMANDS = [
    "tailflower --help",
    "tailflower inspect run.yaml",
    "tailflower simulate run.yaml --out run",
    "tailflower simulate run.yaml --out run --resume",
    "tailflower simulate run.yaml --set partition.clients=2 --runtime processes",
    "tailflower simulate run.yaml --runtime ray",
    "tailflower compare run.yaml --vary strategy=auto,fedavg",
    "tailflower predict run classes.csv --out predicted.csv",
    "tailflower evaluate run classes.csv",
    "tailflower export run",
    "tailflower report run",
    "tailflower sent run/clients/site-1",
    "tailflower provision kits --host localhost --site a --site b",
    "tailflower ldl train degrees.csv --label a,b,c",
    "python -c 'import tailflower'",
    "python -c 'import tailflower; tailflower.simulate(\"run.yaml\")'",
    'python -c \'import tailflower; tailflower.load("run").predict("classes.csv")\'',
]


def write_inputs(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    labels = rng.choice(3, rows, p=[0.9, 0.08, 0.02])
    values = (rng.normal(0, 0.4, (3, COLUMNS))[labels] + rng.normal(size=(rows, COLUMNS))).round(3)
    features = {f"x{number}": column for number, column in enumerate(values.T)}
    degrees = np.exp(values[:, :3]) / np.exp(values[:, :3]).sum(1, keepdims=True)
    csv.write_csv(pa.table(features | {"label": labels}), folder / "classes.csv")
    shares = pa.table(features | dict(zip("abc", degrees.T, strict=True)))
    csv.write_csv(shares.slice(0, rows // 10), folder / "degrees.csv")
    (folder / "run.yaml").write_text(CONFIG)


def seconds(command: str, folder: Path) -> str:
    program, *arguments = shlex.split(command)
    started = time.perf_counter()
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], cwd=folder, capture_output=True
    )
    taken = f"{time.perf_counter() - started:.1f}"
    return f"{taken} (exit {done.returncode})" if done.returncode else taken


def main() -> None:
    print(f"| Seconds | {' | '.join(f'{rows:,} rows' for rows in ROWS.values())} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ROWS]
        for folder, rows in zip(folders, ROWS.values(), strict=True):
            folder.mkdir()
            write_inputs(folder, rows)
        for command in COMMANDS:
            times = " | ".join(seconds(command, folder) for folder in folders)
            print(f"| `{command}` | {times} |", flush=True)


if __name__ == "__main__":
    main()
