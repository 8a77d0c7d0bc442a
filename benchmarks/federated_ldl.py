"""RDA across ten sites at alpha 0.1, beside a constant and the sites' own models.

The test set is the first of ten shuffled folds. With --losses, that fold is left aside, and each
loss is scored on a held-out fifth of the other rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.model_selection import KFold

import tailflower
from ildl_local.metrics import distribution_metrics

CONFIG = Path(__file__).parent.parent / "examples" / "movie-federated.yaml"


def row(name: str, scores: list[dict[str, float]]) -> None:
    chebyshev, kl = (np.mean([each[key] for each in scores]) for key in ("chebyshev", "kl"))
    print(f"| {name} | {chebyshev:.3f} | {kl:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a .mat file with features and labels")
    parser.add_argument("--losses", nargs="+", help="compare these on held-out training rows")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    stored = loadmat(options.data)
    features, degrees = stored["features"], stored["labels"]
    train, test = next(KFold(10, shuffle=True, random_state=0).split(features))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part, rows in (("train", train), ("test", test)):
            np.savez(folder / part, features=features[rows], labels=degrees[rows])

        def run(out: str, *changes: str) -> tailflower.Result:
            changes = (f"data.source={folder}/train.npz", *changes, *options.set)
            return tailflower.simulate(CONFIG, folder / out, changes=changes, quiet=True)

        print("| Model | Chebyshev | KL |\n|---|---|---|")
        for loss in options.losses or ():
            row(f"`{loss}`", [run(loss, f"strategy.loss={loss}").test])
        if options.losses:
            return
        tested = f"data.test={folder}/test.npz"
        row("Federated RDA", [run("federated", tested).test])
        mean = np.tile(degrees[train].mean(0), (len(test), 1))
        row(
            "A constant: the mean of all sites' labels", [distribution_metrics(degrees[test], mean)]
        )
        alone = run("local", tested, "strategy.mode=local").folder
        models = map(tailflower.load, alone.glob("clients/*/model.safetensors"))
        row("Each site's own RDA (mean)", [model.evaluate(folder / "test.npz") for model in models])


if __name__ == "__main__":
    main()
