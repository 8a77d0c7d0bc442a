"""Which sites there are, which of them have joined, and which are connected now."""

from collections.abc import Callable, Collection, Mapping
from typing import cast

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from server.clock import Clock
from server.exchange import Wait
from server.observer import Observer
from server.replies import failure, join_problem
from strategies.base import wire
from strategies.base.cohort import Member
from tailflower_core.plan import Plan

Names = Callable[[], Mapping[int, str]]
"""Gives the enrolled sites' names by node id. It comes from the server, never from a site."""

_ASK_AGAIN_SECONDS = 30.0


class Roster:
    def __init__(
        self, plan: Plan, names: Names, clock: Clock, observer: Observer, deadline: float
    ) -> None:
        self._plan, self.names, self._clock, self._observer = plan, names, clock, observer
        self._deadline = deadline
        self._joined: dict[int, Member] = {}
        self._asked: dict[str, tuple[int, float]] = {}
        self._ask_after: dict[int, float] = {}
        self._class_counts: dict[str, list[int] | None] = {}
        self.refusals: dict[str, str] = {}

    def present(self, grid: Grid) -> list[Member]:
        """The sites that have joined and are connected. Newcomers are asked to join."""
        names = self.names()
        connected = [node for node in grid.get_node_ids() if node in names]
        self._ask(grid, connected)
        while self._asked and self._read_answers(grid, names):
            pass
        return [self._joined[node] for node in connected if node in self._joined]

    def await_sites(
        self, grid: Grid, seconds: float, enough: Callable[[list[Member]], bool]
    ) -> list[Member]:
        wait = Wait(seconds, "to connect", self._clock, self._observer)
        while not enough(present := self.present(grid)) and not wait.over:
            wait.pause(self.absent(present))
        return present

    def await_all(self, grid: Grid, seconds: float, besides: Collection[str] = ()) -> list[Member]:
        """Wait until every site has joined or refused."""
        return self.await_sites(
            grid, seconds, lambda present: not {*self.absent(present)} - {*self.refusals, *besides}
        )

    def absent(self, present: list[Member]) -> list[str]:
        return sorted(set(self.names().values()) - {member.name for member in present})

    def expected(self) -> int:
        """The number of enrolled sites, less those known to hold no data."""
        joined = self._joined
        return sum(node not in joined or joined[node].samples > 0 for node in self.names())

    def class_counts(self) -> list[int] | None:
        """The federation's class counts, if every site has chosen to send its own."""
        shared = [self._class_counts.get(name) for name in self.names().values()]
        known = [counts for counts in shared if counts is not None]
        if not known or len(known) < len(shared):
            return None
        return [sum(column) for column in zip(*known, strict=True)]

    def _ask(self, grid: Grid, connected: list[int]) -> None:
        now = self._clock.now()
        self._asked = {id_: asked for id_, asked in self._asked.items() if asked[1] > now}
        busy = {node for node, _ in self._asked.values()} | self._joined.keys()
        nodes = [n for n in connected if n not in busy and self._ask_after.get(n, now) <= now]
        if nodes:
            orders = RecordDict({wire.ORDERS: ConfigRecord({"plan": self._plan.model_dump_json()})})
            messages = [Message(orders, node, wire.JOIN, ttl=self._deadline) for node in nodes]
            for id_, node in zip(grid.push_messages(messages), nodes, strict=True):
                self._asked[id_] = node, now + self._deadline

    def _read_answers(self, grid: Grid, names: Mapping[int, str]) -> bool:
        before = len(self._asked)
        for reply in grid.pull_messages(list(self._asked)):
            node, _ = self._asked.pop(reply.metadata.reply_to_message_id, (-1, 0.0))
            if node in names:
                self._admit(node, names[node], reply)
        return len(self._asked) < before

    def _admit(self, node: int, name: str, reply: Message) -> None:
        self._observer.heard_from(name)
        if problem := failure(reply, 0) or join_problem(reply, self._plan.classes):
            self._ask_after[node] = self._clock.now() + _ASK_AGAIN_SECONDS
            if self.refusals.get(name) != problem:
                self._observer.note(f"{name} can't join: {problem}.")
            # Flower's own codes say that the node was lost, which is no refusal.
            if not reply.has_error() or reply.error.code >= wire.Code.FAILED:
                self.refusals[name] = problem
            return
        metrics = reply.content.metric_records[wire.METRICS]
        self.refusals.pop(name, None)
        self._joined[node] = Member(name, node, cast(int, metrics["samples"]))
        self._class_counts[name] = cast(list[int] | None, metrics.get("class_counts"))
