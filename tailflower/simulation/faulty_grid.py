"""The local Grid with a bad night staged on it. Faults are keyed, so they repeat exactly."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

from flwr.app import Error, Message

from server.clock import VirtualClock
from server.observer import Observer
from strategies.base import wire
from strategies.base.flower_private.local_runs import assign_id
from tailflower.simulation.bundling import Bundling
from tailflower.simulation.corruption import corrupted, stale
from tailflower.simulation.crew import Crew
from tailflower.simulation.grid import LocalGrid
from tailflower.simulation.sites import SimulatedSites
from tailflower_core.config.faults import Corruption, Fault, Faults, Kind
from tailflower_core.config.settings import Config
from tailflower_core.errors import InputError, suggest
from tailflower_core.randomness import numpy_generator


class StagedServerCrash(BaseException):
    """The server dies after the sites have trained, and before it has applied the round."""


def check_faults(faults: Faults, names: list[str], rounds: int) -> None:
    """A fault that can't happen would let a test pass without having tried anything."""
    staged = [*faults.server_restarts, *(n for fault in faults.script for n in fault.rounds or ())]
    if (last := max(staged, default=0)) > rounds:
        raise InputError(f"faults: round {last} is past the end. The last round is {rounds}.")
    for site in [*faults.join, *(fault.site for fault in faults.script)]:
        if site not in names:
            raise InputError(f"faults: {site!r} is not a site. {suggest(site, names)}")


class _InFlight(NamedTuple):
    message: Message
    due: float
    faults: dict[Kind, Fault]


class FaultyGrid(LocalGrid, Observer):
    """Watches the loop, to know the round. Faults strike training; a drop, a survey too."""

    def __init__(
        self,
        sites: SimulatedSites,
        crew: Crew,
        note: Callable[[str], None],
        config: Config,
        bundling: Bundling,
    ) -> None:
        self._names, self._config = sites.names, config
        self.stage(config.faults or Faults())
        super().__init__(sites, crew, note, bundling)
        self.clock = VirtualClock()
        self.tap: Callable[[int, int, str, Message, bool], None] = lambda *event: None
        """Gets the round, the attempt, the site, each message, and whether it is a reply."""
        self._round, self._attempt = 1, 1
        self._crashed_in: set[int] = set()
        self._in_flight: dict[str, _InFlight] = {}
        self._late: list[Message] = []

    def stage(self, faults: Faults) -> None:
        check_faults(faults, list(self._names.values()), self._config.train.rounds)
        self.faults = faults

    def started(self, done: int, rounds: int) -> None:
        self._round = min(done + 1, max(rounds, 1))

    def attempt_started(self, round_: int, attempt: int) -> None:
        self._finish_in_flight()
        self._round, self._attempt = round_, attempt

    def closing(self) -> None:
        self._finish_in_flight()

    def get_node_ids(self) -> Iterable[int]:
        joins = self.faults.join
        return [node for node, name in self._names.items() if joins.get(name, 0) <= self._round]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        given, sent, training = list(messages), [], False
        for message in given:
            node = message.metadata.dst_node_id
            training = message.metadata.message_type == wire.TRAIN
            faults = self._faults_of(self._names[node], message.metadata.message_type)
            if "drop" in faults:
                assign_id(message, next(self._ids))
            else:
                if "restart" in faults:
                    self._sites.restart(node)
                sent.append(_InFlight(message, self._due(faults), faults))
            self.tap(self._round, self._attempt, self._names[node], message, False)
        pushed = super().push_messages(flight.message for flight in sent)
        self._in_flight |= zip(pushed, sent, strict=True)
        if training and self._round in set(self.faults.server_restarts) - self._crashed_in:
            self._crashed_in.add(self._round)
            self._finish_in_flight()
            raise StagedServerCrash
        return [message.metadata.message_id for message in given]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        flights, now = self._in_flight, self.clock.now()
        due = [i for i in message_ids if i in flights and flights[i].due <= now]
        replies, self._late = self._late, []
        for reply in super().pull_messages(due):
            replies += self._deliver(reply)
        return replies

    def _faults_of(self, site: str, message_type: str) -> dict[Kind, Fault]:
        faults: dict[Kind, Fault] = {}
        if message_type not in (wire.SURVEY, wire.TRAIN):
            return faults
        if any((chances := self.faults.chances).values()):
            rng = numpy_generator(self._config.seed, self._round, self._attempt, site, "faults")
            how = get_args(Corruption)[rng.integers(len(get_args(Corruption)))]
            for kind, chance in chances.items():
                if rng.random() < chance:
                    faults[kind] = Fault(kind=kind, site=site, how=how)
        for fault in self.faults.script:
            if fault.site == site and fault.happens(self._round, self._attempt):
                faults[fault.kind] = fault
        return {k: f for k, f in faults.items() if k == "drop" or message_type == wire.TRAIN}

    def _due(self, faults: dict[Kind, Fault]) -> float:
        if "delay" not in faults:
            return self.clock.now()
        seconds = faults["delay"].seconds
        if seconds is None or seconds > self._config.policy.deadline:
            return math.inf
        self.clock.alarm(self.clock.now() + seconds)
        return self.clock.now() + seconds

    def _deliver(self, reply: Message) -> list[Message]:
        message, _, faults = self._in_flight.pop(reply.metadata.reply_to_message_id)
        if "corrupt" in faults:
            reply.content = corrupted(reply, faults["corrupt"].how)
        if "stale" in faults:
            reply.content = stale(reply, self._round)
        if "crash" in faults:
            self._sites.restart(message.metadata.dst_node_id)
            reply = Message(Error(wire.Code.FAILED, "it crashed"), reply_to=message)
        site = self._names[message.metadata.dst_node_id]
        self.tap(self._round, self._attempt, site, reply, True)
        return [reply] * (2 if "duplicate" in faults else 1)

    def _finish_in_flight(self) -> None:
        """Sites that missed the deadline still do the work. Their replies come next round."""
        while self._in_flight:
            for reply in super().pull_messages(list(self._in_flight)):
                self._late += self._deliver(reply)
