"""Every method on the Fashion-MNIST benchmark, with and without FedReLa. Prints Markdown tables.

The control arm gets the same cut in the learning rate and moves no label. Finished runs are kept,
so the script can be restarted.
"""

import argparse
from pathlib import Path

import tailflower

CONFIG = Path(__file__).parent.parent / "examples" / "fashion-mnist.yaml"
POOLED = "{name: auto, pooled_statistics: true}"
STRATEGIES = [
    *("auto", POOLED, "fedavg", "fedprox", "fednova", "moon", "climb"),
    *("fedlc", "fedyoyo", "fedetf", "fedetf-dr", "fedloge"),
]
# For all other baselines, FedReLa is as published by default.
CAUTIOUS = ["fedetf"]
CONTROL, DEFAULT = "{round: 51, quantile: 0}", "{round: 51}"
PUBLISHED = "{round: 51, composition: published}"
ALPHAS = ["0.1", "0.5"]


def arguments(description: str, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs") / out)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def arms(options: argparse.Namespace, strategies: list[str], relabel: str) -> dict:
    vary = {"partition.alpha": ALPHAS, "strategy": strategies, "relabel": [CONTROL, relabel]}
    comparison = tailflower.compare(
        CONFIG,
        options.out,
        vary={key: ",".join(values) for key, values in vary.items()},
        seeds=options.seeds,
        changes=["evaluate.every=10", *options.set],
        resume=True,
    )
    return {tuple(arm.values.values()): arm for arm in comparison.arms}


def row(found: dict, alpha: str, strategy: str) -> list[str]:
    def percent(relabel: str, figure: str) -> float:
        return 100 * found[alpha, strategy, relabel].spread(figure).mean

    def accuracy(relabel: str) -> str:
        deviation = found[alpha, strategy, relabel].spread("accuracy").deviation or 0
        return f"{percent(relabel, 'accuracy'):.1f} ± {100 * deviation:.1f}"

    published = ""
    if strategy in CAUTIOUS:
        published = f"{accuracy(PUBLISHED)} ({percent(PUBLISHED, 'share_moved'):.1f} %)"
    return [
        "`auto`, pooled" if strategy == POOLED else f"`{strategy}`",
        accuracy(CONTROL),
        accuracy(DEFAULT),
        f"{percent(DEFAULT, 'accuracy') - percent(CONTROL, 'accuracy'):+z.1f}",
        f"{percent(CONTROL, 'tail'):.1f} to {percent(DEFAULT, 'tail'):.1f}",
        f"{percent(DEFAULT, 'share_moved'):.1f} %",
        published,
    ]


def main() -> None:
    parser = arguments(__doc__, "methods-table")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    options = parser.parse_args()
    found = arms(options, options.strategies, DEFAULT)
    if cautious := [name for name in CAUTIOUS if name in options.strategies]:
        found |= arms(options, cautious, PUBLISHED)
        arms(options, options.strategies, DEFAULT)  # Trains nothing; the folder's report shows all.
    for alpha in ALPHAS:
        columns = "Control | FedReLa | Gain | Tail | Labels moved | As published (moved)"
        print(f"\n| alpha {alpha} | {columns} |\n|---|{'--:|' * 6}")
        for strategy in options.strategies:
            print(f"| {' | '.join(row(found, alpha, strategy))} |")


if __name__ == "__main__":
    main()
