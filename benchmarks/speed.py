"""Tailflower beside a plain PyTorch loop and stock Flower on Ray, on the same work. Needs Linux.

Each tool is timed as a whole command in a fresh process. Results are kept in --out, so a stopped
benchmark goes on. Stock Flower needs Ray: pip install ".[ray]"
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

# Nothing here imports torch, whose pages would then count only by half for the timed command.
from speed_cases import CASES, prepare
from speed_processes import apart, measure
from speed_rate import product_rates

from tailflower import InputError, Result
from tailflower_core.files import write_json

HERE = Path(__file__).resolve().parent
TOOLS = {
    "tailflower": "Tailflower",
    "tailflower-plain": "Tailflower, `engine: plain`",
    "loop": "Plain PyTorch loop",
    "flower": "Stock Flower on Ray",
}
PEERS = {"loop": "speed_peers.plain_loop", "flower": "speed_peers.stock_flower"}


def read(path: Path) -> dict:
    return json.loads(path.read_bytes())


def time_tool(tool: str, folder: Path, work: dict) -> dict:
    out, log = folder / tool, folder / f"{tool}.log"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    if tool in PEERS:
        command = [PEERS[tool], folder, out / "outcome.json"]
    else:
        command = ["tailflower", "simulate", folder / "config.yaml", "--out", out]
        command += ["--set", "engine=plain"] if tool == "tailflower-plain" else []
    try:
        result = measure([sys.executable, "-m", *command], HERE, log)
    except subprocess.CalledProcessError:
        sys.exit(f"{tool} failed. Its output is in {log}.")
    result |= read(out / "outcome.json") if tool in PEERS else our_outcome(Result(out))
    if any(result[key] != work[key] for key in ("trained", "scored")):
        sys.exit(f"{tool} did other work than was set. Its output is in {log}.")
    return result


def our_outcome(run: Result) -> dict:
    return {
        "trained": sum(site["samples"] for line in run.trace for site in line["accepted"].values()),
        "scored": [line["round"] for line in run.metrics if "test" in line],
        "accuracy": run.test["accuracy"],
        "rounds": [line["seconds"] for line in run.trace],
    }


def show(name: str, work: dict, results: dict[str, dict], rates: dict[str, float]) -> None:
    def rate(flops: float, seconds: float) -> str:
        shares = (flops / seconds / peak for peak in (max(rates.values()), rates["torch.mm"]))
        return "{:.1f} | {:.1%} | {:.1%}".format(flops / seconds / 1e9, *shares)

    sizes, flops = work["sizes"], work["flops"]
    print(
        f"\n`{name}`: {CASES[name].title}; `{work['model']}`, batch {work['batch_size']}, "
        f"{'no' if work['padding'] is None else 'with'} augmentation. Clients: {len(sizes):,} of "
        f"{min(sizes):,} to {max(sizes):,} samples, {work['cohort']} a round. "
        f"Rounds: {work['rounds']}, {len(work['scored'])} scored.\n\n"
        "| Tool | Seconds | Times ours | Memory, MiB | Accuracy | GFLOP/s | Of the best rate "
        "| Of torch.mm's |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    ours = results.get("tailflower")
    for tool, result in results.items():
        seconds = result["seconds"]
        ratio = f"{seconds / ours['seconds']:.2f}" if ours else ""
        print(
            f"| {TOOLS[tool]} | {seconds:.1f} | {ratio} | {result['mebibytes']:,.0f} "
            f"| {result['accuracy']:.1%} | {rate(sum(flops), seconds)} |"
        )
    for first, title in enumerate(["the rounds alone", "the rounds after the first"]):
        if ours and (seconds := sum(ours["rounds"][first:])):
            print(f"| Ours, {title} | {seconds:.1f} | | | | {rate(sum(flops[first:]), seconds)} |")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--tools", nargs="+", default=["tailflower", *PEERS], choices=TOOLS)
    parser.add_argument("--rounds", type=int, help="in place of each case's own number")
    parser.add_argument("--root", type=Path, default="~/.cache/tailflower", help="the data sets")
    parser.add_argument("--out", type=Path, default="runs/speed")
    parser.add_argument("--again", action="store_true", help="time these tools anew")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1.")
    if "flower" in options.tools and not find_spec("ray"):
        parser.error('Stock Flower needs Ray. Install ".[ray]", or leave flower out of --tools.')
    return options


def main() -> None:
    options = arguments()
    out = options.out.expanduser().resolve()
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "rates.json").exists():
        write_json(out / "rates.json", apart(product_rates))
    rates = read(out / "rates.json")
    listed = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
    print(f"Float32 matrix products on all cores, in GFLOP/s: {listed}.")
    if threads := os.environ.get("OMP_NUM_THREADS"):
        print(f"OMP_NUM_THREADS is {threads}, so the tools don't run with their default threads.")
    for name in options.cases:
        folder = out / (f"{name}-{options.rounds}" if options.rounds else name)
        if not (folder / "work.json").exists():
            folder.mkdir(exist_ok=True)
            apart(prepare, CASES[name], folder, options.root.expanduser(), options.rounds)
        work, kept = read(folder / "work.json"), {tool: folder / f"{tool}.json" for tool in TOOLS}
        for tool in options.tools:
            if options.again or not kept[tool].exists():
                print(f"Timing {tool} on {name}", file=sys.stderr)
                write_json(kept[tool], time_tool(tool, folder, work))
        show(name, work, {tool: read(path) for tool, path in kept.items() if path.exists()}, rates)
        sys.stdout.flush()


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
