"""What only a simulator can know. It is for reports, never for training."""

import base64
import io
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from client.state import History
from tailflower.report.stored import GALLERY, GALLERY_SIZE, SIMULATION, evenly_spaced
from tailflower.simulation.sites import site_folder
from tailflower_core.data.federation import FederatedData
from tailflower_core.files import write_atomically, write_json
from tailflower_core.tensor_files import FORMAT_VERSION

_THUMBNAIL = 64


class GroundTruth:
    """Writes `simulation.json`, and the gallery's samples to a file of their own."""

    def __init__(self, run: Path, data: FederatedData) -> None:
        self._run, self._data = run, data
        self._recorded: dict[str, int] | None = None

    def record(self, done: int) -> None:
        """Bring both files to the end of this round."""
        newest = {name: self._labels(name).newest(done) for name in self._data.shards}
        relabeled = {name: round_ for name, round_ in newest.items() if round_ is not None}
        if relabeled == self._recorded:
            return
        truth = {"version": FORMAT_VERSION, **self._holdings, "moved": None, "share_moved": 0.0}
        moves, classes = self._moves(relabeled), len(self._data.schema.classes)
        if moves and len(pairs := moves["original"] * classes + moves["new"]):
            truth["moved"] = torch.bincount(pairs, minlength=classes**2).view(classes, -1).tolist()
            truth["share_moved"] = len(pairs) / len(self._data.train)
            shown = pairs.argsort(stable=True)[evenly_spaced(len(pairs), GALLERY_SIZE)]
            samples = [self._sample({k: v[at].item() for k, v in moves.items()}) for at in shown]
            write_json(self._run / GALLERY, {"version": FORMAT_VERSION, "samples": samples})
        else:
            (self._run / GALLERY).unlink(missing_ok=True)
        write_atomically(self._run / SIMULATION, json.dumps(truth, separators=(",", ":")))
        self._recorded = relabeled

    def _labels(self, site: str) -> History:
        return History(site_folder(self._run, site), "labels")

    @cached_property
    def _holdings(self) -> dict[str, Any]:
        data = self._data
        facts: dict[str, Any] = {"class_counts": {n: data.class_counts(n) for n in data.shards}}
        if data.schema.task == "label-distribution":
            from ildl_local.metrics import distribution_metrics

            degrees, true = data.train.targets.double(), data.test.targets.double()
            facts["degree_totals"] = {
                name: degrees[rows].sum(0).round(decimals=4).tolist()
                for name, rows in data.shards.items()
            }
            average = degrees.mean(0).expand_as(true)
            facts["baseline"] = distribution_metrics(true.numpy(), average.numpy())
        return facts

    def _moves(self, relabeled: dict[str, int]) -> dict[str, Tensor]:
        """Every site's moves, each with its site's number and its position in the training set."""
        parts = []
        for number, (name, rows) in enumerate(self._data.shards.items()):
            if name in relabeled:
                moves = self._labels(name).load(relabeled[name])
                position = rows[moves["index"]]
                parts.append(moves | {"at": position, "site": torch.full_like(position, number)})
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]} if parts else {}

    def _sample(self, move: dict[str, Any]) -> dict[str, Any]:
        train, schema = self._data.train, self._data.schema
        row = int(train.rows[move["at"]])
        is_image = schema.holds_images and train.inputs.dtype == torch.uint8
        return {
            "site": list(self._data.shards)[move["site"]],
            "name": f"sample {row + 1}" if train.names is None else train.names[row],
            "original": schema.classes[move["original"]],
            "new": schema.classes[move["new"]],
            "probability": round(move["probability"], 4),
            "png": _thumbnail(train.inputs[row]) if is_image else None,
        }


def _thumbnail(pixels: Tensor) -> str:
    from PIL import Image

    image = Image.fromarray((pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels[0]).numpy())
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
