"""Time and memory from a table on disk to tensors, and to a CSV file of the mlp's predictions.

python benchmarks/table_reading.py [--rows 100000 1000000] [--forms csv semicolons parquet]

The table has 50 columns: an identifier, 43 numbers (one with gaps), 5 categories and a text label.
Each measurement runs in a process of its own. Memory includes torch; time excludes importing it.
Unix only.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

BLOCK_ROWS = 100_000
FORMS = ("csv", "full-precision", "semicolons", "parquet")


def write_table(path: Path, rows: int, form: str) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    generator = np.random.default_rng(0)
    words = np.array(["north", "south", "east", "west", "inland", "coast"])

    def block(start: int) -> pa.Table:
        count = min(BLOCK_ROWS, rows - start)
        numbers = generator.normal(50, 20, (43, count))
        numbers = numbers if form == "full-precision" else numbers.round(4)
        numbers[0, generator.random(count) < 0.05] = np.nan
        return pa.table(
            {"id": np.arange(start, start + count)}
            | {f"x{at}": pa.array(column, from_pandas=True) for at, column in enumerate(numbers)}
            | {name: generator.choice(words, count) for name in (*"abcde", "label")}
        )

    blocks = map(block, range(0, rows, BLOCK_ROWS))
    if form == "parquet":
        parquet.write_table(pa.concat_tables(blocks), path)
        return
    marks = bytes.maketrans(b",.", b";,") if form == "semicolons" else None
    with path.open("wb") as file:
        for number, table in enumerate(blocks):
            buffer = pa.BufferOutputStream()
            csv.write_csv(table, buffer, csv.WriteOptions(include_header=number == 0))
            file.write(buffer.getvalue().to_pybytes().translate(marks))


def prepare(path: Path) -> tuple[float, float]:
    from tailflower_core.config.loading import load_config
    from tailflower_core.data.federation import federate

    start = time.perf_counter()
    federate(load_config({"data": {"source": path, "label": "label"}})).fingerprint()
    return time.perf_counter() - start, peak_gigabytes()


def train_mlp(run: Path) -> None:
    import tailflower

    write_table(table := run.with_suffix(".csv"), 2000, "csv")
    config = {"data": {"source": table, "label": "label"}, "train": {"rounds": 1}}
    tailflower.simulate(config, run, quiet=True)


def predict(path: Path, run: Path) -> tuple[float, float]:
    from tailflower.serving.model import load
    from tailflower.serving.predictions import write_predictions
    from tailflower_core.engine.allocator import keep_freed_memory

    keep_freed_memory()
    start = time.perf_counter()
    rows = write_predictions(load(run), path, path.with_name("predictions.csv"))
    return rows / (time.perf_counter() - start), peak_gigabytes()


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["csv"])
    arguments = parser.parse_args()
    print("| Form | Rows | File | Ready to train | Peak memory | Predicted | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for form in arguments.forms:
            for rows in arguments.rows:
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "table.parquet" if form == "parquet" else "table.csv")
                    fresh.submit(write_table, path, rows, form).result()
                    fresh.submit(train_mlp, run := Path(folder, "run")).result()
                    ready, memory = fresh.submit(prepare, path).result()
                    rate, stream_memory = fresh.submit(predict, path, run).result()
                    print(
                        f"| {form} | {rows:,} | {path.stat().st_size / 1e6:.0f} MB | {ready:.1f} s "
                        f"| {memory:.2f} GB | {rate:,.0f} rows/s "
                        f"| {stream_memory:.2f} GB |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
