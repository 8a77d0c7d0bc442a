"""`load`: a stored model that takes raw data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import ildl_local
from strategies.base.trained import Groups, TrainedModel, score
from tailflower.serving.finding import find_model
from tailflower.serving.in_memory import as_file
from tailflower_core.data.batches import model_inputs
from tailflower_core.data.names import listed
from tailflower_core.data.own_data import Chunk, stream_inputs
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.data.sources import read_test_set
from tailflower_core.engine.cores import available_cores, torch_threads
from tailflower_core.errors import InputError
from tailflower_core.tensor_files import read_header


def load(run: str | Path, site: str | None = None, *, personal: bool = False) -> "Model":
    """Load the global model of a run's folder or of a site's, or a `.safetensors` file.

    `site` picks a simulated site's personal model, and `personal` a deployed site's own.
    """
    return Model(find_model(Path(run).expanduser(), site, personal=personal))


class Model:
    """`data` is the path of a file or folder, a data frame, a dict of columns, or an array."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._caveats: list[str] = []
        self.notes = self._caveats
        """What the last call noticed in its data, such as categories that training never saw."""
        self.trained: TrainedModel | None = None
        header = read_header(path)
        if header["kind"] == "label-distribution estimator":
            self._estimator = ildl_local.load_estimator(path)
            if "schema" not in self._estimator.facts_:
                raise InputError(f"{path} has no schema. Open it with ildl_local.load_estimator.")
            self.schema = Schema.parse(self._estimator.facts_["schema"], source=str(path))
        else:
            self.trained = TrainedModel.load(path)
            self.schema = self.trained.method.plan.data
            done, planned = self.trained.round, self.trained.method.rounds
            if not done:
                raise InputError(
                    f"{path} is untrained: its run stopped in round 1. Train it first."
                )
            held = dict(self.trained.model.module.named_buffers()).get("personal.held")
            if held is not None and not held.all():
                lacking = listed(c for c, has in zip(self.classes, held, strict=True) if not has)
                self._caveats.append(f"This model never predicts {lacking}, which its site lacked.")
            if done < planned:
                self._caveats.append(f"The run stopped early: this is round {done} of {planned}.")

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    def predict_proba(self, data: Any) -> NDArray[np.float32]:
        """A row for each input, and a column for each of `classes`."""
        parts = [probabilities for _, probabilities in self.stream(data)]
        return torch.cat([torch.empty(0, len(self.classes)), *parts]).numpy()

    def predict(self, data: Any) -> NDArray[Any]:
        """Each input's class name; for label distributions, its distribution."""
        probabilities = self.predict_proba(data)
        if self.schema.task != "classification":
            return probabilities
        names: NDArray[Any] = np.array(self.classes, object)[probabilities.argmax(1)]
        return names

    def encode(self, data: Any) -> NDArray[Any]:
        """The inputs as an exported model takes them."""
        return torch.cat([chunk.inputs for chunk in self._chunks(data)]).numpy()

    def evaluate(self, data: Any) -> dict[str, Any]:
        """The scores on labelled data, with the keys of a run's `test`."""
        with as_file(data, self.schema) as path:
            samples, notes = read_test_set(path, self.schema)
        self.notes = self._caveats + notes
        return score(self._logits(samples), samples.targets, self._groups())

    def stream(self, data: Any) -> Iterator[tuple[Chunk, Tensor]]:
        """Consecutive inputs with their probabilities, in bounded memory."""
        for chunk in self._chunks(data):
            if size := len(chunk.inputs):
                unlabelled = Samples.whole(chunk.inputs, torch.zeros(size))
                yield chunk, self._logits(unlabelled).softmax(1).float()

    def _chunks(self, data: Any) -> Iterator[Chunk]:
        self.notes = list(self._caveats)
        with as_file(data, self.schema) as path:
            yield from stream_inputs(path, self.schema, self.notes)

    def _logits(self, samples: Samples) -> Tensor:
        if self.trained is None:
            features = model_inputs(samples.fetch(), self.schema).flatten(1).numpy()
            return torch.from_numpy(self._estimator.predict(features)).log()
        with torch_threads(1):
            cores = available_cores()
            return self.trained.infer(self.trained.method.features.of(samples, None, cores), cores)

    def _groups(self) -> Groups | None:
        summary = self.path.with_name("summary.json")
        groups = json.loads(summary.read_bytes()).get("groups") if summary.exists() else None
        if not groups or self.schema.task != "classification":
            return None
        return {group: list(map(self.classes.index, names)) for group, names in groups.items()}
