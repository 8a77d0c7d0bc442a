"""What a SuperLink would do for a run, for a Grid that has none."""

from flwr.app import Message
from flwr.supercore.run import Run

from strategies.base.flower_private.identity import act_as_server

__all__ = ["Run", "assign_id", "start_local_run"]


def start_local_run() -> Run:
    act_as_server(1)
    return Run.create_empty(1)


def assign_id(message: Message, message_id: str) -> str:
    message.metadata.__dict__["_message_id"] = message_id
    return message_id
