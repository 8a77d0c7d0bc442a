"""What a SuperLink would do for a run, for a Grid that has none."""

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from strategies.base.flower_private.identity import act_as_server

__all__ = ["OneRunGrid", "Run", "assign_id", "start_local_run"]


class OneRunGrid(Grid):
    """The parts of a Grid that do not depend on how its messages travel."""

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)


def start_local_run() -> Run:
    act_as_server(1)
    return Run.create_empty(1)


def assign_id(message: Message, message_id: str) -> str:
    message.metadata.__dict__["_message_id"] = message_id
    return message_id
