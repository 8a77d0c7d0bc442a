"""The SuperLink's state, for a ServerApp that lives in the SuperLink's own process.

Each node has at most one open request. It is kept until its reply is collected, so a node that
loses it, by a crash or a broken connection, is given it again.
"""

import copy
import io
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from flwr.app import Error, Message, RecordDict
from flwr.app.message import make_message
from flwr.common.constant import (
    HEARTBEAT_DEFAULT_INTERVAL,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    ErrorCode,
)
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import NodeInfo
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.server.superlink.linkstate.utils import create_message_error_unavailable_ins_message
from flwr.supercore.constant import NOOP_FEDERATION_ID, NodeStatus, TaskType
from flwr.supercore.fab import Fab
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    no_object_id_recompute,
)
from flwr.superlink.federation import NoOpFederationManager

from strategies.base.flower_private.object_store import SpooledStore, assemble

GRACE_SECONDS = 10.0
"""How long a request waits for a node that has signed off, or whose heartbeat has lapsed."""

# A SuperNode insists on a bundle for each run. Ours holds this file and no code.
_MANIFEST = """\
project = {name = "tailflower", version = "1.0.0"}
[tool.flwr.app]
publisher = "tailflower"
components = {serverapp = "resident:app", clientapp = "resident:app"}
"""


class ResidentLinkState(InMemoryLinkState):
    def __init__(self, spool: Path) -> None:
        self.arrival = threading.Event()
        """Set whenever a part of a reply comes in."""
        self.wake: Callable[[int], None] = lambda node_id: None
        """Called with a node that has a new request, or has lost its key."""
        self.last_contact: dict[int, float] = {}
        self._store = SpooledStore(spool, self.arrival.set)
        self._open: dict[int, Message] = {}
        super().__init__(NoOpFederationManager(), self._store)
        # Flower takes these two locks in both orders when an upload expires.
        self._lock_object_push_sessions = self.lock
        self.run_id = self._start_run()

    def admit_only(self, keys: Mapping[int, bytes]) -> None:
        """Register these public keys under ids that last across restarts, and drop all others."""
        with self.lock:
            for node_id, node in list(self.nodes.items()):
                if keys.get(node_id) != node.public_key:
                    del self.nodes[node_id]
                    self._close(node_id)
                    self.wake(node_id)
            for node_id in keys.keys() - self.nodes.keys():
                self.nodes[node_id] = NodeInfo(
                    node_id=node_id,
                    public_key=keys[node_id],
                    status=NodeStatus.REGISTERED,
                    owner_aid=NOOP_FLWR_AID,
                    owner_name=NOOP_ACCOUNT_NAME,
                )
            self.node_public_key_to_node_id = {key: node_id for node_id, key in keys.items()}

    def is_admitted(self, public_key: bytes) -> bool:
        return public_key in self.node_public_key_to_node_id

    def offer(self, messages: Iterable[Message]) -> list[str]:
        """Open a request for each message's node, in place of any that it had."""
        message_ids = []
        # Flower caches hashes within this block, so shared weights are hashed once.
        with no_object_id_recompute():
            for message in list(messages):
                message.metadata.__dict__["_message_id"] = message.object_id
                message_ids.append(message.object_id)
                self._offer(message)
        return message_ids

    def collect(self, message_id: str) -> Message | None:
        """Return the reply once it is whole, an error if none can come, or None until then."""
        with self.lock:
            request = self.message_ins_store.get(message_id)
            if request is None:
                return self._no_reply(message_id, "it was revoked, or its request has expired")
            about = request.metadata
            if reply := self._whole_reply(message_id):
                try:
                    return assemble(self._store, reply)
                except OSError:
                    raise
                except Exception:  # Whatever a node sends, it costs that node's reply and no more.
                    return self._no_reply(message_id, "its reply is malformed")
                finally:
                    self._close(about.dst_node_id)
            last_chance = self.nodes[about.dst_node_id].online_until + GRACE_SECONDS
            if time.time() < min(last_chance, about.created_at + about.ttl):
                return None
            self._close(about.dst_node_id)
            return self._no_reply(message_id, "it went away before it replied")

    def on_idle(self, node_id: int) -> None:
        """A node asks for work only when it has none, so a request that it still owes was lost."""
        with self.lock:
            self.acknowledge_node_heartbeat(node_id, HEARTBEAT_DEFAULT_INTERVAL)
            request = self._open.get(node_id)
            if request and not self._whole_reply(request.metadata.message_id):
                self._drop_reply(request.metadata.message_id)
                request.metadata.delivered_at = ""

    def has_work(self, node_id: int) -> bool:
        request = self._open.get(node_id)
        return request is not None and not request.metadata.delivered_at

    def delete_messages(self, message_ins_ids: set[str]) -> None:
        """Flower calls this for expired requests too, and would leave their content behind."""
        with self.lock:
            for message_id in message_ins_ids:
                if request := self.message_ins_store.pop(message_id, None):
                    self._drop_reply(message_id)
                    self._store.release(message_id)
                    del self._open[request.metadata.dst_node_id]

    def deactivate_node(self, node_id: int) -> bool:
        """After a restart of the server, nodes sign off that it has not yet seen sign on."""
        return super().deactivate_node(node_id) or node_id in self.nodes

    def store_message_and_object_tree(
        self, message: Message, object_tree: ObjectTree, session_id: str
    ) -> tuple[bool, list[str]]:
        """Flower would keep the upload session of a reply that came too late."""
        stored, missing = super().store_message_and_object_tree(message, object_tree, session_id)
        if not missing:
            self._cleanup_push_session(session_id, cleanup_messages=False)
        return stored, missing

    def store_object(
        self, run_id: int, session_id: str, object_id: str, object_content: bytes
    ) -> bool:
        """A part that is no longer needed is no failure: an equal one may have come first."""
        stored = super().store_object(run_id, session_id, object_id, object_content)
        return stored or not self._store.is_awaited(object_id)

    def _start_run(self) -> int:
        bundle = io.BytesIO()
        with zipfile.ZipFile(bundle, "w") as archive:
            archive.writestr("pyproject.toml", _MANIFEST)
        run_id = self.create_run(
            fab_id="tailflower/tailflower",
            fab_version="1.0.0",
            fab_hash=self.store_fab(Fab("", bundle.getvalue(), {})),
            override_config={},
            federation_id=NOOP_FEDERATION_ID,
            federation_config=None,
            flwr_aid=NOOP_FLWR_AID,
            primary_task_type=TaskType.SERVER_APP,
        )
        (task_id,) = self.task_store
        self.claim_task(task_id)
        self.activate_task(task_id)
        # With no token the run cannot expire: it lasts as long as this process.
        self.task_token_store.clear()
        return run_id

    def _offer(self, message: Message) -> None:
        node_id = message.metadata.dst_node_id
        envelope = make_message(content=RecordDict(), metadata=copy.copy(message.metadata))
        tree, parts = get_object_tree(message), get_all_nested_objects(message)
        with self.lock:
            self._close(node_id)
            if node_id not in self.nodes or not self.store_message_ins(envelope):
                return
            for object_id in self._store.preregister(self.run_id, tree):
                self._store.put(object_id, parts[object_id].deflate())
            self._store.pin(tree.object_id)
            self._open[node_id] = envelope
        self.wake(node_id)

    def _no_reply(self, message_id: str, reason: str) -> Message:
        about = create_message_error_unavailable_ins_message(message_id, self.run_id).metadata
        return make_message(error=Error(ErrorCode.NODE_UNAVAILABLE, reason), metadata=about)

    def _whole_reply(self, message_id: str) -> Message | None:
        reply_id = self.message_ins_id_to_message_res_id.get(message_id)
        if reply_id is None or not self._store.is_complete(reply_id):
            return None
        return self.message_res_store[reply_id]

    def _drop_reply(self, message_id: str) -> None:
        if reply_id := self.message_ins_id_to_message_res_id.pop(message_id, None):
            del self.message_res_store[reply_id]
            self._store.delete(reply_id)
            if session_id := self._object_push_session_by_root.get(reply_id):
                self._cleanup_push_session(session_id, cleanup_messages=False)

    def _close(self, node_id: int) -> None:
        if request := self._open.get(node_id):
            self.delete_messages({request.metadata.message_id})
