"""Sending messages over a Grid and reading the replies in a fixed order, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from flwr.app import Message
from flwr.serverapp import Grid

from server.clock import Clock
from server.observer import Observer
from strategies.base import wire
from strategies.base.cohort import Member

_WINDOW_BYTES = 128 * 2**20
_REMINDER_SECONDS = 10.0


class Wait:
    """A wait with a limit, which now and then says whom it is for."""

    def __init__(self, seconds: float, what: str, clock: Clock, observer: Observer) -> None:
        self._what, self._clock, self._observer = what, clock, observer
        self._until = clock.now() + seconds
        self._remind_at = clock.now() + _REMINDER_SECONDS / 2

    @property
    def over(self) -> bool:
        return self._clock.now() >= self._until

    def pause(self, sites: Sequence[str]) -> None:
        if self._clock.is_real and (now := self._clock.now()) >= self._remind_at:
            self._observer.waiting(sites, self._what, max(self._until - now, 0))
            self._remind_at = now + _REMINDER_SECONDS
        self._clock.wait(self._until)


@dataclass
class Exchange:
    grid: Grid
    clock: Clock
    observer: Observer
    deadline: float
    ignored: list[int] = field(default_factory=list)
    """The nodes from which a second reply came, or one to an earlier message."""

    def replies(
        self, cohort: Sequence[Member], messages: Sequence[Message]
    ) -> Iterator[tuple[Member, Message | None]]:
        """Each member with its reply, or with None if the deadline passed first."""
        if not messages:
            return
        for message in messages:
            # Longer than the deadline, as a reply may lie in the Grid until its turn comes.
            message.metadata.ttl = self.deadline + 600
        by_node = {member.node_id: member for member in cohort}
        members = [by_node[message.metadata.dst_node_id] for message in messages]
        wait = Wait(self.deadline, "to reply", self.clock, self.observer)
        ids = list(self.grid.push_messages(messages))
        senders = dict(zip(ids, members, strict=True))
        width = min(max(_WINDOW_BYTES // max(wire.size_of(messages[0]), 1), 2), 64)
        arrived: dict[str, Message] = {}
        for position, wanted in enumerate(ids):
            while wanted not in arrived:
                over = wait.over
                window = {
                    i: senders[i] for i in ids[position : position + width] if i not in arrived
                }
                if self._pull(window, arrived):
                    continue
                if over:
                    break
                wait.pause([member.name for member in window.values()])
            yield senders[wanted], arrived.pop(wanted, None)

    def _pull(self, window: dict[str, Member], arrived: dict[str, Message]) -> bool:
        before = len(arrived)
        for reply in self.grid.pull_messages(list(window)):
            asked = reply.metadata.reply_to_message_id
            if asked in window and asked not in arrived:
                arrived[asked] = reply
                self.observer.heard_from(window[asked].name)
            else:
                self.ignored.append(reply.metadata.src_node_id)
        return len(arrived) > before
