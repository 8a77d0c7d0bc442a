"""`simulation.json`: what only a simulator can know. It is for reports, never for training."""

from pathlib import Path
from typing import Any

import torch

from client.state import History
from tailflower.simulation.sites import site_folder
from tailflower_core.data.federation import FederatedData
from tailflower_core.files import write_json
from tailflower_core.tensor_files import FORMAT_VERSION

SIMULATION = "simulation.json"


def record_ground_truth(run: Path, data: FederatedData, rounds: int) -> dict[str, Any]:
    """Each site's class counts, and how many labels stand moved from each class to each other."""
    classes = len(data.schema.classes)
    moved = torch.zeros(classes**2, dtype=torch.int64)
    for name in data.shards:
        history = History(site_folder(run, name), "labels")
        if (last := history.newest(rounds)) is not None:
            moves = history.load(last)
            moved += torch.bincount(
                moves["original"] * classes + moves["new"], minlength=classes**2
            )
    truth = {
        "version": FORMAT_VERSION,
        "class_counts": {name: data.class_counts(name) for name in data.shards},
        "moved": moved.view(classes, classes).tolist() if moved.any() else None,
        "share_moved": int(moved.sum()) / len(data.train),
    }
    write_json(run / SIMULATION, truth)
    return truth
