"""The model that a run scores, stores and hands out. A method may make it of several rounds."""

from functools import cached_property
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord

from server.experiment import Experiment
from strategies.base import wire
from strategies.base.method import Method
from strategies.base.trained import Groups, TrainedModel, score
from tailflower_core.data.samples import Samples
from tailflower_core.engine.cores import available_cores
from tailflower_core.engine.flat import GLOBAL, Weights


class ReportedModel:
    def __init__(self, method: Method, experiment: Experiment, cache: Path) -> None:
        self._method, self._experiment, self._cache = method, experiment, cache
        self.model = method.new_model(method.device)
        self._workers = experiment.config.workers or available_cores()
        self._round = 0

    def update(self, weights: Weights, round_: int) -> None:
        self.model.load(weights)
        self._method.report(self.model)
        self._round = round_

    def arrays(self) -> ArrayRecord:
        return wire.pack(self.model.weights(GLOBAL))

    def save(self, path: Path) -> None:
        TrainedModel.at(self._method, self.model, self._round).save(path)

    def scores(self, groups: Groups | None) -> dict[str, Any] | None:
        """None if the server has no test set."""
        if (test := self._test) is None:
            return None
        logits = TrainedModel.at(self._method, self.model, self._round).infer(test, self._workers)
        return score(logits, test.targets, groups)

    @cached_property
    def _test(self) -> Samples | None:
        test = self._experiment.test
        return None if test is None else self._method.features.of(test, self._cache, self._workers)
