"""What a test can see of a round, a message and a client."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flwr.app import Message
from torch import Tensor

from client.app import SENT
from client.state import History
from strategies.base import wire
from tailflower_core.files import read_lines


@dataclass(frozen=True)
class SeenMessage:
    round: int
    attempt: int
    site: str
    message: Message
    is_reply: bool

    @property
    def type(self) -> str:
        return self.message.metadata.message_type

    @property
    def size(self) -> int:
        return wire.size_of(self.message)

    @property
    def contents(self) -> dict[str, Any]:
        """`arrays` (each with dtype, shape and bytes) and `values`; or else `error`."""
        return wire.describe(self.message)


@dataclass(frozen=True)
class Round:
    """A round that was applied. `attempts` has the trace of each try; the rest is of the last."""

    number: int
    attempts: list[dict[str, Any]]
    metrics: dict[str, Any]
    model: dict[str, Tensor]
    """The global model after the round."""
    updates: dict[str, dict[str, Tensor]]
    """The model that each accepted site sent."""
    messages: list[SeenMessage]
    relabeled: list[str]

    @property
    def sampled(self) -> list[str]:
        return sorted(self.attempts[-1]["sampled"])

    @property
    def weights(self) -> dict[str, float]:
        """Each accepted site's share of the samples."""
        return {site: facts["weight"] for site, facts in self.attempts[-1]["accepted"].items()}

    @property
    def left_out(self) -> dict[str, str]:
        return dict(self.attempts[-1]["left_out"])


@dataclass(frozen=True)
class Client:
    name: str
    folder: Path
    original_labels: Tensor

    @property
    def relabeled_at(self) -> list[int]:
        return sorted(int(record.stem[-6:]) for record in self.folder.glob("relabeled-*.csv"))

    @property
    def labels(self) -> Tensor:
        """The labels that it trains on now."""
        history = History(self.folder, "labels")
        if not history.rounds():
            return self.original_labels
        moves = history.load(history.rounds()[-1])
        return self.original_labels.index_put((moves["index"],), moves["new"])

    @property
    def personal(self) -> dict[str, Tensor]:
        """Its personal tensors, if the method has any."""
        history = History(self.folder, "personal")
        return history.load(history.rounds()[-1]) if history.rounds() else {}

    @property
    def sent(self) -> list[dict[str, Any]]:
        return list(read_lines(self.folder / SENT))
