"""What 30 % dropout and a client that always sends NaN cost on the Fashion-MNIST benchmark."""

from pathlib import Path
from statistics import mean

from methods_table import CONFIG, arguments

import tailflower

ARMS = {
    "Clean, without the first client": ["faults.join={site-1: 61}"],
    "30 % dropout, and the first client sends NaN": [
        "faults.dropout=0.3",
        "faults.script=[{kind: corrupt, site: site-1, how: nan}]",
    ],
}


def finished_run(out: Path, changes: list[str]) -> tailflower.Result:
    changes = ["strategy=fedloge", "evaluate.every=10", *changes]
    return tailflower.simulate(CONFIG, out, changes=changes, resume=True, quiet=True)


def percent(results: list[tailflower.Result], score: str) -> float:
    return 100 * mean(result.test[score] for result in results)


def main() -> None:
    options = arguments(__doc__, "bad-night").parse_args()
    print("| Run | Accuracy | By seed | Tail | Replies averaged in a round |")
    print("|---|---|---|---|---|")
    for number, (arm, faults) in enumerate(ARMS.items()):
        results = [
            finished_run(
                options.out / f"arm{number}-{seed}",
                [f"seed={seed}", "partition.alpha=0.5", *faults, *options.set],
            )
            for seed in options.seeds
        ]
        replies = [line["clients"] for result in results for line in result.metrics]
        cells = [
            arm,
            f"{percent(results, 'accuracy'):.1f}",
            ", ".join(f"{percent([result], 'accuracy'):.1f}" for result in results),
            f"{percent(results, 'tail'):.1f}",
            f"{sum(replies) / len(replies):.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
