"""One try at a round: the replies that pass, and the line for the trace."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from flwr.app import Message
from torch import Tensor

from server.exchange import Exchange
from server.replies import DIVERGED, answer_problem, failure, update_problem
from strategies.base import wire
from strategies.base.cohort import Member
from strategies.base.method import Survey
from tailflower_core.text import listing


class BelowQuorumError(Exception):
    """Raised through the strategy's aggregation, so that it changes no state of its own."""


class Attempt:
    def __init__(
        self, round_: int, number: int, cohort: Sequence[Member], quorum: int, exchange: Exchange
    ) -> None:
        self.round, self.number, self.cohort, self.quorum = round_, number, cohort, quorum
        self._exchange = exchange
        self.accepted: list[Member] = []
        self.left_out: dict[str, str] = {}
        self.scores: list[wire.Scores] = []
        self._survey: dict[str, Any] | None = None
        self._bytes_down = 0
        self._bytes_up: dict[str, int] = {}

    def answers(
        self, asked: Sequence[Member], messages: Sequence[Message], survey: Survey
    ) -> Iterator[tuple[str, Tensor]]:
        """Hold a survey. A site that fails it can still train."""
        told = self._survey = self._survey or {"answered": [], "left_out": {}, "bytes": 0}
        told["bytes"] += sum(map(wire.size_of, messages))
        for member, reply in self._exchange.replies(asked, messages):
            problem = failure(reply, self._exchange.deadline)
            if reply is None or (problem := problem or answer_problem(reply, survey)):
                told["left_out"][member.name] = problem
            else:
                told["answered"].append(member.name)
                told["bytes"] += wire.size_of(reply)
                yield member.name, wire.answer_in(reply)

    def accepted_replies(
        self, messages: Sequence[Message], expected: Mapping[str, Tensor]
    ) -> Iterator[Message]:
        exchange = self._exchange
        self._bytes_down = wire.size_of(messages[0]) if messages else 0
        for member, reply in exchange.replies(self.cohort, messages):
            problem = failure(reply, exchange.deadline)
            if reply is not None and not problem:
                self._bytes_up[member.name] = wire.size_of(reply)
                problem = update_problem(reply, expected, member.samples, self.round)
            if reply is None or problem:
                self.left_out[member.name] = str(problem)
                continue
            self.accepted.append(member)
            self.scores.append(wire.scores_in(reply))
            yield reply
        if len(self.accepted) < self.quorum:
            raise BelowQuorumError

    @property
    def diverged(self) -> bool:
        """Whether divergence is what kept this attempt below the quorum."""
        diverged = sum(reason.startswith(DIVERGED) for reason in self.left_out.values())
        return 2 * diverged > len(self.left_out)

    def reasons(self) -> list[str]:
        """A line for each reason for which sites were left out."""
        sites: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            sites.setdefault(reason, []).append(name)
        lines = [f"left out {listing(names)}: {reason}." for reason, names in sites.items()]
        if self._survey and self._survey["left_out"]:
            lines.append(f"the survey went without {listing([*self._survey['left_out']])}.")
        return lines if len(lines) <= 8 else [*lines[:7], "trace.jsonl has the other reasons."]

    def trace(self, names: Mapping[int, str], *, applied: bool, seconds: float) -> dict[str, Any]:
        total = sum(member.samples for member in self.accepted)
        return {
            "round": self.round,
            "attempt": self.number,
            "applied": applied,
            "quorum": self.quorum,
            "sampled": [member.name for member in self.cohort],
            "accepted": {
                member.name: {"samples": member.samples, "weight": member.samples / total}
                for member in self.accepted
            },
            "left_out": self.left_out,
            "ignored": sorted(names.get(node, "unknown") for node in self._exchange.ignored),
            "bytes_to_each": self._bytes_down,
            "bytes_from": self._bytes_up,
            "survey": self._survey,
            "seconds": round(seconds, 4),
        }
