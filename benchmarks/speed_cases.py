"""The cases of `speed.py`: each is a config, and some come with generated data."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


class Case(NamedTuple):
    title: str
    changes: dict[str, object]
    """To the Fashion-MNIST example, once that is made plain FedAvg."""
    arrays: Callable | None = None
    """Takes the folder of the data sets, and gives x_train, y_train, x_test and y_test."""


def fashion(rows, root):
    from tailflower_core.data.builtin import load_built_in

    train, test, _ = load_built_in("fashion-mnist", root)
    parts = train.inputs[:rows, 0], train.targets[:rows], test.inputs[:, 0], test.targets
    return [part.numpy() for part in parts]


def noisy_classes(shape, rows, test_rows, root):
    """Ten classes, each a random mean in every column or colour, under much noise."""
    import numpy as np

    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows + test_rows)
    means = rng.normal(0, 0.4, (10, *[1] * (len(shape) - 1), shape[-1]))
    inputs = (means[labels] + rng.normal(size=(len(labels), *shape))).astype(np.float32)
    if len(shape) == 3:
        inputs = (128 + 40 * inputs).clip(0, 255).astype(np.uint8)
    return inputs[:rows], labels[:rows], inputs[rows:], labels[rows:]


CASES = {
    "fashion": Case("the Fashion-MNIST benchmark", {"data.augment": True, "train.batch_size": 8}),
    "many": Case(
        "50,000 images of Fashion-MNIST, dealt evenly",
        {
            "partition": {"clients": 1000},
            "train.fraction": 0.05,
            "train.batch_size": 8,
            "train.rounds": 20,
            "evaluate.every": 5,
        },
        partial(fashion, 50_000),
    ),
    "resnet18": Case(
        "random 32x32 colour images",
        {
            "data.augment": True,
            "partition": {"clients": 4, "alpha": 0.5},
            "model.name": "resnet18",
            "train.batch_size": 8,
            "train.rounds": 2,
            "evaluate.every": 2,
        },
        partial(noisy_classes, (32, 32, 3), 2400, 200),
    ),
    "table": Case(
        "a random table of 40 columns",
        {
            "partition": {"clients": 200, "alpha": 0.5},
            "model.name": "mlp",
            "train.batch_size": 16,
            "train.rounds": 15,
        },
        partial(noisy_classes, (40,), 30_000, 5000),
    ),
    "resnet8": Case(
        "random 32x32 colour images",
        {
            "data.augment": True,
            "partition": {"clients": 10, "alpha": 0.5},
            "model.name": "resnet8",
            "train.batch_size": 16,
            "train.rounds": 4,
            "evaluate.every": 2,
        },
        partial(noisy_classes, (32, 32, 3), 5000, 1000),
    ),
}


def prepare(case: Case, folder: Path, root: Path, rounds: int | None) -> None:
    """Write `config.yaml` for Tailflower, and the same work for the peers."""
    import numpy as np
    import yaml
    from speed_work import write_work

    from tailflower_core.config.loading import load_config

    changes = {"strategy.name": "fedavg", "relabel": None, "data.root": str(root), **case.changes}
    if rounds:
        changes["train.rounds"] = rounds
    if case.arrays:
        arrays = zip(("x_train", "y_train", "x_test", "y_test"), case.arrays(root), strict=True)
        np.savez(folder / "source.npz", **dict(arrays))
        changes |= {"data.source": str(folder / "source.npz"), "data.imbalance": None}
    config = load_config(EXAMPLES / "fashion-mnist.yaml").changed(changes)
    (folder / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))
    write_work(config, folder)
