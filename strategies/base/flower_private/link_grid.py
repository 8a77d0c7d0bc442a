"""The Grid of a ServerApp that shares a process with its SuperLink: no Runtime API, no polling."""

import math
import time
from collections.abc import Iterable

from flwr.app import Context, Message, RecordDict

from strategies.base.flower_private.identity import SERVER_NODE_ID, act_as_server
from strategies.base.flower_private.link_state import ResidentLinkState
from strategies.base.flower_private.local_runs import OneRunGrid

_LONGEST_PULL_SECONDS = 0.2


class LinkGrid(OneRunGrid):
    def __init__(self, state: ResidentLinkState) -> None:
        self._state = state
        self.set_run(state.get_run_info(run_ids=[state.run_id])[0])
        self.context = Context(state.run_id, SERVER_NODE_ID, {}, RecordDict(), {})
        act_as_server(state.run_id)

    def get_node_ids(self) -> list[int]:
        return sorted(self._state.get_nodes(self._state.run_id))

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        return self._state.offer(messages)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Return the replies that are ready, waiting a moment for the first."""
        wanted, deadline = list(message_ids), time.monotonic() + _LONGEST_PULL_SECONDS
        while True:
            self._state.arrival.clear()
            replies = [reply for reply in map(self._state.collect, wanted) if reply is not None]
            left = deadline - time.monotonic()
            if replies or not wanted or left <= 0:
                return replies
            self._state.arrival.wait(left)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        waiting = set(self.push_messages(messages))
        replies: list[Message] = []
        while waiting and time.monotonic() < deadline:
            replies += self.pull_messages(waiting)
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        return replies
