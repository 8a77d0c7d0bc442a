"""What the round loop tells whoever is watching."""

from collections.abc import Sequence
from typing import Any


class Observer:
    """Override the events that you need."""

    def started(self, done: int, rounds: int) -> None:
        """The loop has its model; `done` rounds come from a checkpoint."""

    def attempt_started(self, round_: int, attempt: int) -> None:
        """Called before the cohort is drawn. Attempts count from 1."""

    def waiting(self, sites: Sequence[str], what: str, seconds_left: float) -> None:
        """Repeated while a wait lasts."""

    def heard_from(self, site: str) -> None:
        """A reply came, good or bad."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as why a site was left out."""

    def round_finished(self, metrics: dict[str, Any]) -> None:
        """The round is in a checkpoint. `metrics` is its line of `metrics.jsonl`."""

    def closing(self) -> None:
        """The last round is over; the sites now get the final model."""


class Observers(Observer):
    """Passes each event on to several."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        return lambda *event: [getattr(observer, name)(*event) for observer in self._observers]
