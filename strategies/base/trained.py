"""A trained model: how it predicts, how it is scored, and how it is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from torch import Tensor

from ildl_local.metrics import distribution_metrics, label_scores
from strategies.base.method import Method
from strategies.base.registry import build_method
from tailflower_core.data.samples import Samples
from tailflower_core.engine.flat import GLOBAL, PERSONAL, FlatModel
from tailflower_core.engine.inference import infer
from tailflower_core.errors import InputError
from tailflower_core.metrics import classification_scores
from tailflower_core.plan import Plan
from tailflower_core.tensor_files import load_tensors, save_tensors

Head = Literal["corrected", "trained", "personal"]
Groups = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TrainedModel:
    method: Method
    model: FlatModel
    round: int
    head: Head

    @classmethod
    def at(cls, method: Method, model: FlatModel, round_: int) -> Self:
        """The global model of a round.

        Once labels have moved, a method's own correction is left out: both would correct twice.
        """
        return cls(
            method, model, round_, "trained" if method.plan.relabeled(round_) else "corrected"
        )

    def logits(self, inputs: Tensor) -> Tensor:
        module = self.model.module
        if self.head == "personal":
            return self.method.predict_personal(module, inputs)
        if self.head == "corrected":
            return self.method.predict(module, inputs)
        logits: Tensor = module(inputs)
        return logits

    def infer(self, samples: Samples, workers: int = 1) -> Tensor:
        self.model.module.eval()
        return infer(self.logits, samples, self.method.plan.data, workers=workers)

    def save(self, path: Path) -> None:
        # Without what names one run, so that equal runs give equal files.
        plan = self.method.plan.model_dump(mode="json", exclude={"experiment", "parent"})
        tensors = self.model.named(self.model.weights(_roles(self.head)))
        save_tensors(path, "model", tensors, {"plan": plan, "round": self.round, "head": self.head})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, facts = load_tensors(path, "model")
        method = build_method(Plan.parse(facts["plan"], source=str(path)))
        model = method.new_model()
        restore(model, tensors, _roles(facts["head"]), path)
        return cls(method, model, facts["round"], facts["head"])


def restore(
    model: FlatModel, tensors: Mapping[str, Tensor], roles: Sequence[str], path: Path
) -> None:
    try:
        model.load_named(tensors, roles)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{path} doesn't fit the model: they differ in {error}. "
            "Use the model's code as it was when this file was written."
        ) from None


def score(logits: Tensor, targets: Tensor, groups: Groups | None = None) -> dict[str, Any]:
    if targets.ndim == 1:
        return classification_scores(logits.argmax(1), targets, logits.shape[1], groups)
    true, predicted = targets.double().numpy(), logits.double().softmax(1).numpy()
    return {**distribution_metrics(true, predicted), **label_scores(true, predicted)}


def scalars(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The scores that say nothing of a single class."""
    return {name: value for name, value in scores.items() if not isinstance(value, list)}


def _roles(head: Head) -> tuple[str, ...]:
    return (*GLOBAL, *PERSONAL) if head == "personal" else GLOBAL
