"""A site: its data, its folder, and its answers to a server."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from flwr.app import ArrayRecord
from torch import Tensor

from client import state
from client.relabeling import current_labels, labels_after
from client.workbench import RefusalError, Setup, Workbench
from strategies.base import wire
from strategies.base.local import SiteFacts
from strategies.base.method import Method
from strategies.base.trained import TrainedModel, restore, scalars, score
from strategies.base.wire import Scores
from tailflower_core.data.federation import SiteData
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.engine.flat import AVERAGED, PERSONAL, Weights
from tailflower_core.files import write_json
from tailflower_core.plan import Plan
from tailflower_core.randomness import seeded, torch_generator
from tailflower_core.tensor_files import FORMAT_VERSION

GLOBAL_MODEL, PERSONAL_MODEL, SCORES = "model.safetensors", "personal.safetensors", "scores.json"


class TrainingOrders(NamedTuple):
    round: int
    weights: Weights
    checkpoints: Collection[int]
    scored: bool
    """Whether to score the weights on the held-out data first."""
    broadcast: dict[str, Tensor]


class Lesson(NamedTuple):
    facts: SiteFacts
    scores: Scores


class Trained(NamedTuple):
    weights: ArrayRecord
    samples: int
    loss: float
    scores: Scores


class Site:
    """Holds nothing in memory that it can't read again, so it may be restarted at any time.

    `home` gets the site's log and its list of what it sent. Each experiment has a folder in it,
    unless `folders` says where else. A `simulated` site keeps no copy of the global model, and
    waits for the disk only with what training depends on.
    """

    def __init__(
        self,
        name: str,
        read: Callable[[Schema], SiteData],
        home: Path,
        workbench: Workbench,
        *,
        folders: Callable[[str], Path] | None = None,
        shares_scores: bool = True,
        shares_class_counts: bool = False,
        simulated: bool = False,
    ) -> None:
        self.name, self.home, self.workbench = name, home, workbench
        self._read, self._folders = read, folders or home.joinpath
        self._shares_scores, self._shares_class_counts = shares_scores, shares_class_counts
        self.simulated = simulated
        self._entered: tuple[Plan, SiteData] | None = None
        self.ahead: Trained | None = None
        """The result for the next message, if the site has trained together with others."""

    def join(self, setup: Setup) -> dict[str, int | list[int]]:
        method, plan = setup.method, setup.method.plan
        train = self._data(method).train
        facts: dict[str, int | list[int]] = {"samples": len(train)}
        if self._shares_class_counts and plan.data.task == "classification":
            facts["class_counts"] = train.class_counts(plan.classes).tolist()
        return facts

    def answer(self, setup: Setup, round_: int, weights: Weights, *, final: bool) -> list[float]:
        method, model, _ = setup
        folder, train = self._folders(method.plan.experiment), self._data(method).train
        self._load(setup, weights, state.History(folder, "personal"), round_ - 1)
        samples = train if final else labels_after(train, round_ - 1, folder)
        facts = self._facts(method.plan, round_, samples, "survey")
        with seeded(method.plan.seed, round_, self.name, "survey noise"):
            answer: list[float] = method.answer(model.module.eval(), facts).reshape(-1).tolist()
        return answer

    def train(self, setup: Setup, orders: TrainingOrders) -> Trained:
        method, model, _ = setup
        lesson = self.begin(setup, orders)
        with seeded(method.plan.seed, orders.round, self.name, "noise"):
            loss = method.train(model, lesson.facts, method.plan.train.epochs)
        return self.end(setup, orders, lesson, loss)

    def begin(self, setup: Setup, orders: TrainingOrders) -> Lesson:
        """Load the weights and the site's state into the model, and re-label if that is due."""
        method, model, _ = setup
        plan, folder, round_ = method.plan, self._folders(method.plan.experiment), orders.round
        data = self._data(method)
        personal = state.History(folder, "personal")
        personal.forget_from(round_)
        self._load(setup, orders.weights, personal, round_)
        scores = {}
        if orders.scored and self._shares_scores and len(data.held_out):
            logits = TrainedModel.at(method, model, round_ - 1).infer(data.held_out)
            scores = _shareable({"global": score(logits, data.held_out.targets)})
        samples = current_labels(method, model.module, data.train, round_, self.name, folder)
        facts = replace(self._facts(plan, round_, samples), broadcast=orders.broadcast)
        return Lesson(facts, scores)

    def end(self, setup: Setup, orders: TrainingOrders, lesson: Lesson, loss: float) -> Trained:
        """Keep what is personal in the trained model, and pack what is not."""
        model, folder = setup.model, self._folders(setup.method.plan.experiment)
        # A head that diverged is not kept: it would spoil every later round of this site.
        own = model.weights(PERSONAL)
        if own and all(array.isfinite().all() for array in own.values()):
            state.History(folder, "personal").save(orders.round, model.named(own))
        for kind in state.KINDS:
            needed = [*orders.checkpoints, orders.round - 1, orders.round]
            state.History(folder, kind).keep_only(needed)
        weights = wire.pack(model.weights(AVERAGED))
        return Trained(weights, len(lesson.facts.samples), loss, lesson.scores)

    def close(self, setup: Setup, round_: int, weights: Weights) -> Scores:
        """Keep the final model, make the personal one, and score both on the held-out data."""
        method, plan = setup.method, setup.method.plan
        folder, (train, held_out) = self._folders(plan.experiment), self._data(method)
        scores = {}
        for name, logits in self._final_models(setup, round_, weights):
            if len(held_out):
                scores[name] = score(logits(held_out), held_out.targets)
        facts = {
            "version": FORMAT_VERSION,
            "round": round_,
            "task": plan.data.task,
            "classes": plan.data.classes,
            "class_counts": train.class_counts(plan.classes).tolist(),
        }
        write_json(folder / SCORES, facts | scores, sync=not self.simulated)
        return _shareable(scores) if self._shares_scores else {}

    def _final_models(
        self, setup: Setup, round_: int, weights: Weights
    ) -> Iterator[tuple[str, Callable[[Samples], Tensor]]]:
        """Stores each and yields what gives its logits. The second is made out of the first."""
        method, model, _ = setup
        plan, folder = method.plan, self._folders(method.plan.experiment)
        # With the original labels: a personal model is for the site's own distribution.
        facts = self._facts(plan, round_, self._data(method).train, "personal")
        if not method.rounds:
            if len(facts.samples) > 1:  # One row is nothing to learn from alone.
                yield "personal", method.fit_alone(facts, folder / GLOBAL_MODEL)
            return

        self._load(setup, weights, state.History(folder, "personal"), round_)
        final = TrainedModel.at(method, model, round_)
        if not self.simulated:
            final.save(folder / GLOBAL_MODEL)
        yield "global", final.infer
        with seeded(plan.seed, round_, self.name, "personal noise"):
            has_own = len(facts.samples) and method.personalise(model, facts)
        if has_own:
            personal = replace(final, head="personal")
            personal.save(folder / PERSONAL_MODEL)
            yield "personal", personal.infer

    def _facts(self, plan: Plan, round_: int, samples: Samples, use: str = "train") -> SiteFacts:
        return SiteFacts(plan, round_, samples, torch_generator(plan.seed, round_, self.name, use))

    def _load(self, setup: Setup, weights: Weights, personal: state.History, round_: int) -> None:
        method, model, initial_personal = setup
        ours = {k: v.shape for k, v in model.arrays.items() if k not in initial_personal}
        if {name: array.shape for name, array in weights.items()} != ours:
            raise RefusalError(
                f"its {method.plan.model.name} has other shapes than the server's. "
                "Install the same code on both."
            )
        model.load(weights | initial_personal)
        if (last := personal.newest(round_)) is not None:
            restore(model, personal.load(last), PERSONAL, personal.path(last))

    def _data(self, method: Method) -> SiteData:
        plan = method.plan
        if self._entered is None or self._entered[0] is not plan:
            data, folder = self._read(plan.data), self._folders(plan.experiment)
            fingerprint, stored = data.train.fingerprint(), state.stored_fingerprint(folder)
            if stored is None:
                parent = plan.parent
                earlier = (self._folders(parent.experiment), parent.round) if parent else None
                state.enter(folder, fingerprint, earlier, sync=not self.simulated)
            elif stored != fingerprint:
                raise RefusalError(
                    "its data has changed since it joined this run. Put the earlier data back, "
                    "or start a new run."
                )
            parts = (method.features.of(samples, self.home / "features") for samples in data)
            self._entered = plan, SiteData(*parts)
        return self._entered[1]


def _shareable(scores: dict[str, dict[str, Any]]) -> Scores:
    """Of each model's scores, the scalars. Those of single classes stay at the site."""
    return {
        f"{model}.{name}": value
        for model, its in scores.items()
        for name, value in scalars(its).items()
        if value is not None
    }
