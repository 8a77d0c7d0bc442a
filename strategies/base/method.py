"""The base of every method: a learner with a rule for the server, as a Flower strategy."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from logging import getLogger
from typing import Any, ClassVar, NamedTuple, cast

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from pydantic import Field
from torch import Tensor

from strategies.base import wire
from strategies.base.averaging import RecentMean, ServerMomentum, mean_scores
from strategies.base.cohort import Member, cohort_size, draw_cohort
from strategies.base.learner import Learner
from tailflower_core.config.section import Section
from tailflower_core.engine.flat import FlatModel, Weights
from tailflower_core.plan import Plan


class Update(NamedTuple):
    """One accepted reply."""

    weights: Weights
    samples: int
    site: str = ""


class Survey(NamedTuple):
    """An exchange in which each site answers with `size` numbers."""

    everyone: bool
    """Whether to ask all sites, and not only the cohort."""
    size: int
    signed: bool = False
    """Whether numbers may be negative."""


class Method(Learner, Strategy):
    """Subclasses give the model (`build`), the local objective (`loss`) and `aggregate`."""

    task: ClassVar[str] = "classification"
    default_lr: ClassVar[float] = 0.03
    default_model: ClassVar[str] = "mlp"
    """For tables. Images get the cnn."""

    corrects_prior: ClassVar[bool] = False
    """Whether the loss already makes up for skewed labels, so that its posteriors are fair."""
    discloses: tuple[str, ...] = ()
    """What the method sends beyond weights, the sample count and scalars. Sites must consent."""

    class Settings(Section):
        server_momentum: float = Field(0.0, ge=0, lt=1)
        nesterov: bool = False
        averaging: float = Field(0.0, ge=0, lt=1)

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.settings: Any = self.Settings.parse(plan.strategy.settings, prefix="strategy.")
        self.cohort: list[Member] | None = None
        """The round loop's choice of sites. Without one, the Grid's nodes are sampled."""
        self.round = 0
        self.answers: dict[str, Tensor] = {}
        """On the server: the answers to this round's survey, by site."""
        self.momentum = ServerMomentum(self.settings.server_momentum, self.settings.nesterov)
        self.recent = RecentMean(self.settings.averaging)
        self._current: Weights = {}
        self._names: dict[int, str] = {}

    @property
    def rounds(self) -> int:
        """The rounds to run. With none, no weights travel and each site calls `fit_alone`."""
        return self.plan.train.rounds

    def survey(self, round_: int) -> Survey | None:
        return None

    def broadcast(self) -> dict[str, Tensor]:
        """Vectors for this round's sites. A round may be tried again, so change no state here."""
        return {}

    @abstractmethod
    def aggregate(self, current: Weights, updates: Iterable[Update]) -> Weights:
        """The new values of the averaged arrays. `updates` can be read once, and lazily."""

    def final_survey(self) -> Survey | None:
        """An exchange after the last round, about the reported model and the original labels."""
        return None

    def conclude(self, model: Any, answers: Iterable[Tensor]) -> None:
        """Take in the final survey's answers about `model`. They can be read once, and lazily."""

    def report(self, model: FlatModel) -> None:
        """Turn a copy of the global model into the one that is scored, stored and handed out."""
        model.load(self.recent.weights)

    def state_dict(self) -> dict[str, Tensor]:
        """What the server rule remembers between rounds. It goes into each checkpoint."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Take back what `state_dict` gave."""

    # Flower's hooks, and one like them

    def configure_survey(
        self, server_round: int, arrays: ArrayRecord, grid: Grid, *, final: bool = False
    ) -> list[Message]:
        orders = ConfigRecord({"final": final})
        return self._messages(wire.SURVEY, server_round, arrays, orders, grid)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.round, self._current = server_round, wire.unpack(arrays)
        if self.cohort is None and self.survey(server_round):  # Flower's own loop knows no surveys.
            asked = grid.send_and_receive(self.configure_survey(server_round, arrays, grid))
            self.answers = {
                str(r.metadata.src_node_id): wire.answer_in(r) for r in asked if r.has_content()
            }
        vectors = {wire.BROADCAST + name: v.tolist() for name, v in self.broadcast().items()}
        config = ConfigRecord({**config, **vectors})
        return self._messages(wire.TRAIN, server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        losses: list[tuple[float, int]] = []

        def updates() -> Iterator[Update]:
            for reply in replies:
                if reply.has_content():
                    metrics = reply.content.metric_records[wire.METRICS]
                    samples = cast(int, metrics["samples"])
                    losses.append((cast(float, metrics["loss"]), samples))
                    weights = wire.unpack(reply.content.array_records[wire.WEIGHTS])
                    yield Update(weights, samples, self._names[reply.metadata.src_node_id])

        averaged = self.aggregate(self._current, updates())
        total = sum(samples for _, samples in losses)
        if not total:
            return None, None
        loss = sum(loss * samples for loss, samples in losses) / total
        averaged = self.momentum.apply(self._current, averaged)
        self.recent.add(averaged, server_round)
        return wire.pack(self._current | averaged), MetricRecord({"loss": loss})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Only the last round has an exchange for scores. Before it, they ride with training."""
        if server_round < self.rounds:
            return []
        return self._messages(wire.CLOSE, server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        means = mean_scores(wire.scores_in(reply) for reply in replies if reply.has_content())
        return MetricRecord(dict(means)) if means else None

    def summary(self) -> None:
        getLogger("flwr").info("\t%s: %s", self.plan.strategy.name, self.settings)

    def _messages(
        self, kind: str, round_: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        cohort = self.cohort
        if cohort is None:
            cohort = [Member(str(node), node, 0) for node in grid.get_node_ids()]
            size = cohort_size(len(cohort), self.plan.train.fraction if kind == wire.TRAIN else 1)
            cohort = draw_cohort(cohort, size, self.plan.seed, round_)
        self._names = {member.node_id: member.name for member in cohort}
        orders = ConfigRecord({**config, "plan": self.plan.model_dump_json(), "round": round_})
        content = RecordDict({wire.ORDERS: orders, wire.WEIGHTS: arrays})
        return [Message(content, member.node_id, kind, group_id=str(round_)) for member in cohort]
