"""The identity that Flower stamps on new messages, which its own executors would set."""

from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.task_identity import TaskIdentity

SERVER_NODE_ID: int = SUPERLINK_NODE_ID


def act_as_server(run_id: int) -> None:
    """Let this process build messages with `Message(content, node_id, message_type)`."""
    TaskIdentity.run_id = run_id
    TaskIdentity.node_id = SERVER_NODE_ID
    TaskIdentity.task_id = 1
