"""What FedReLa adds to each strategy on the Fashion-MNIST benchmark. Prints a Markdown table.

The control arm gets the same cut in the learning rate and moves no label. It starts from the other
arm's last checkpoint before re-labeling. Finished runs are reused, so the script can be restarted.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import tailflower

CONFIG = Path(__file__).parent.parent / "examples" / "fashion-mnist.yaml"
STRATEGIES = [
    "fedavg",
    "fedetf",
    "fedetf-dr",
    "fedloge",
    "fedprox",
    "fednova",
    "moon",
    "climb",
    "fedlc",
    "fedyoyo",
]


def finished_run(out: Path, changes: list[str]) -> tailflower.Result:
    summary = out / "summary.json"
    if summary.exists() and json.loads(summary.read_text())["status"] == "finished":
        return tailflower.Result(out)
    changes = ["evaluate.every=10", *changes]
    return tailflower.simulate(CONFIG, out, changes=changes, resume=True, quiet=True)


def arguments(description: str, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs") / out)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def percent(results: list[tailflower.Result], score: str) -> float:
    return 100 * mean(result.test[score] for result in results)


def main() -> None:
    parser = arguments(__doc__, "fedrela-table")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    options = parser.parse_args()
    print("| Strategy | Control | FedReLa | Gain | Gain by seed | Tail | Labels moved |")
    print("|---|---|---|---|---|---|---|")
    for strategy in options.strategies:
        controls, treated = [], []
        for seed in options.seeds:
            changes = [f"seed={seed}", f"strategy.name={strategy}", *options.set]
            out = options.out.absolute() / f"{strategy}-{seed}"
            treated.append(finished_run(out / "fedrela", changes))
            changes += ["relabel.quantile=0", f"start_from={out / 'fedrela'}"]
            controls.append(finished_run(out / "control", changes))
        gains = [
            percent([after], "accuracy") - percent([before], "accuracy")
            for before, after in zip(controls, treated, strict=True)
        ]
        cells = [
            f"`{strategy}`",
            f"{percent(controls, 'accuracy'):.1f}",
            f"{percent(treated, 'accuracy'):.1f}",
            f"{mean(gains):+.1f}",
            ", ".join(f"{gain:+.1f}" for gain in gains),
            f"{percent(controls, 'tail'):.1f} to {percent(treated, 'tail'):.1f}",
            f"{mean(result.simulation['share_moved'] for result in treated):.1%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
