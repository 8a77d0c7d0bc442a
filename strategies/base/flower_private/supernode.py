"""Flower's SuperNode, run in this process with a resident ClientApp in place of its SuperExec.

No Runtime API is opened and no task is ever created, so nothing can install or run the bundle
that a server sends with each run.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.app import Error, Message
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, ISOLATION_MODE_PROCESS, ErrorCode
from flwr.proto.fleet_pb2 import ActivateNodeRequest, DeactivateNodeRequest
from flwr.supercore.fab import Fab
from flwr.supercore.logger import update_console_handler
from flwr.supercore.object_store import ObjectStore, ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from flwr.supernode.nodestate import NodeStateFactory
from flwr.supernode.nodestate.in_memory_nodestate import InMemoryNodeState
from flwr.supernode.start_client_internal import _insert_message, start_client_internal

from strategies.base.flower_private.object_store import assemble


class Resident(Protocol):
    dismissed: bool
    """Set this to end the SuperNode once the current reply has been sent."""

    def on_connected(self) -> None: ...

    def answer(self, message: Message) -> Message: ...

    def on_failure(self, error: Exception, reply: Message) -> None: ...


@dataclass(frozen=True)
class SuperNode:
    address: str
    authority: bytes
    """The certificate, in PEM, of the only authority that the server may be signed by."""
    key: EllipticCurvePrivateKey

    def knock(self, left_signed_on: int | None = None) -> None:
        """Sign on and off again, or raise the `httpx.HTTPError` that a SuperNode would exit on.

        `left_signed_on` is the id under which this very site was connected when it last ended.
        Flower would refuse it until its heartbeat lapsed, so it is signed off first.
        """
        public_key = self.key.public_key()
        signer = NodeAuthHttpInterceptor(self.key, public_key)
        fleet = FleetHttpClient.from_server_address(self.address, False, self.authority, [signer])
        with fleet:
            if left_signed_on is not None:
                with contextlib.suppress(httpx.HTTPStatusError):
                    fleet.DeactivateNode(DeactivateNodeRequest(node_id=left_signed_on))
            request = ActivateNodeRequest(
                public_key=public_key_to_bytes(public_key),
                heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL,
            )
            fleet.DeactivateNode(DeactivateNodeRequest(node_id=fleet.ActivateNode(request).node_id))

    def serve(self, resident: Resident) -> None:
        """Answer messages until `resident` is dismissed or the connection is lost."""
        update_console_handler(colored=False)
        states = NodeStateFactory(ObjectStoreFactory())
        states.state_instance = _ResidentNodeState(states.objectstore_factory.store(), resident)
        with contextlib.suppress(_Dismissed):
            start_client_internal(
                state_factory=states,
                server_address=self.address,
                node_config={},
                root_certificates=self.authority,
                insecure=False,
                authentication_keys=(self.key, self.key.public_key()),
                max_retries=2,
                isolation=ISOLATION_MODE_PROCESS,
            )


class _Dismissed(BaseException):
    """Leaves the SuperNode's endless loop, which swallows every `Exception`."""


class _ResidentNodeState(InMemoryNodeState):
    def __init__(self, store: ObjectStore, resident: Resident) -> None:
        super().__init__(store)
        self._resident = resident

    def set_node_id(self, node_id: int | None) -> None:
        super().set_node_id(node_id)
        self._resident.on_connected()

    def store_fab(self, fab: Fab) -> str:
        return fab.hash_str

    def create_task(self, *args: Any, **kwargs: Any) -> int:
        return 1

    def get_message_processing_duration(self, message_id: str) -> float:
        return 0.0

    def get_messages_legacy(self, **filters: Any) -> Sequence[Message]:
        """The SuperNode calls this to wait for the reply to the message that it has just stored."""
        for envelope in super().get_messages_legacy(is_reply=False):
            _insert_message(self._answer(envelope), self, self.object_store)
        return super().get_messages_legacy(**filters)

    def delete_messages(self, *, message_ids: Sequence[str] | None = None) -> None:
        """The SuperNode calls this once a reply has been sent."""
        super().delete_messages(message_ids=message_ids)
        if self._resident.dismissed:
            raise _Dismissed

    def _answer(self, envelope: Message) -> Message:
        try:
            try:
                message = assemble(self.object_store, envelope)
            finally:
                self.object_store.delete(envelope.metadata.message_id)
            return self._resident.answer(message)
        except Exception as error:
            # An exception's text can quote data, so it stays at the site.
            failure = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "See the site's log.")
            reply = Message(failure, reply_to=envelope)
            self._resident.on_failure(error, reply)
            return reply
