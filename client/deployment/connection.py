"""Keeps a site's ClientApp connected to its server until the server says that the run is over."""

import logging
import time
from collections.abc import Callable

import httpx
from flwr.app import Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp

from strategies.base.flower_private.supernode import SuperNode
from tailflower_core.deployment import FAREWELL
from tailflower_core.deployment.kits import SiteKit, node_id
from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError, RunError

_RETRY_SECONDS = 1.0
_REMINDER_SECONDS = 60.0

log = logging.getLogger("tailflower")


class Connection:
    def __init__(
        self,
        kit: SiteKit,
        post: Post,
        app: ClientApp,
        *,
        set_serving: Callable[[bool], None] = lambda serving: None,
        record_sent: Callable[[Message], None] = lambda reply: None,
    ) -> None:
        """`record_sent` is given the replies that are made here and not by `app`."""
        self._kit, self._post, self._app = kit, post, app
        self._set_serving, self._record_sent = set_serving, record_sent
        self._node = SuperNode(kit.card.address, kit.authority(), kit.private_key())
        # Only the folder that was connected may take its place back at once. A copy of the kit
        # that is started elsewhere has no such note, and is refused while this one lives.
        self._signed_on = post.folder / "signed-on"
        self._state = RecordDict()
        self._completed = False
        self.dismissed = False

    def serve(self, patience: float) -> None:
        """Return when the run is complete. `patience` limits each wait for the server."""
        try:
            while True:
                self._wait_for_server(patience)
                self._node.serve(self)
                self._set_serving(False)
                if self.dismissed:
                    break
                time.sleep(_RETRY_SECONDS)
        finally:
            self._signed_on.unlink(missing_ok=True)
        if not self._completed:
            raise RunError(
                f"The run failed at the server ({self._node.address}); its log says why. "
                "Start this site again when the server resumes."
            )

    def on_connected(self) -> None:
        self._signed_on.touch()
        log.info("%s is connected to %s.", self._kit.name, self._node.address)
        self._post.update(state="connected", detail="", last_contact=time.time())
        self._set_serving(True)

    def answer(self, message: Message) -> Message:
        about = message.metadata
        if about.message_type == f"query.{FAREWELL}":
            self._completed = message.content[FAREWELL]["completed"] is True
            self.dismissed = True
            reply = Message(RecordDict(), reply_to=message)
            self._record_sent(reply)
            return reply
        progress = {}
        if about.message_type == MessageType.TRAIN and about.group_id.isdecimal():
            log.info("Training round %d.", int(about.group_id))
            progress = {"round": int(about.group_id)}
        self._post.update(last_contact=time.time(), **progress)
        return self._app(message, Context(about.run_id, about.dst_node_id, {}, self._state, {}))

    def on_failure(self, error: Exception, reply: Message) -> None:
        log.error("%s could not answer the server.", self._kit.name, exc_info=error)
        self._record_sent(reply)

    def _wait_for_server(self, patience: float) -> None:
        start = reminder = time.monotonic()
        while obstacle := self._knock():
            now, whom = time.monotonic(), f"the server at {self._node.address} ({obstacle})"
            if now - start >= patience:
                raise RunError(
                    f"{self._kit.name} waited {patience:g} s for {whom}. Start the site again "
                    "when the server can be reached, or allow longer with --wait."
                )
            if now >= reminder:
                log.info("Waiting for %s, for up to %.0f s.", whom, start + patience - now)
                self._post.update(state="waiting", detail=f"Waiting for {whom}.")
                reminder = now + _REMINDER_SECONDS
            time.sleep(_RETRY_SECONDS)

    def _knock(self) -> str | None:
        """Return what stands in the way and may pass; raise for what will not."""
        kit, server = self._kit, f"The server at {self._node.address}"
        try:
            self._node.knock(node_id(kit.name) if self._signed_on.exists() else None)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if status == httpx.codes.PRECONDITION_FAILED:
                return f"{kit.name} is already connected to it from elsewhere"
            if status != httpx.codes.UNAUTHORIZED:
                return f"it answers with HTTP status {status}"
            if "not registered" in error.response.text:
                raise InputError(
                    f"{server} refused the key {kit.key_file}: it is unknown there, or has been "
                    "revoked. Ask for a new kit."
                ) from None
            raise InputError(
                f"{server} refused the time on {kit.name}'s signature. Synchronise both clocks: "
                "a site's may be at most 5 s ahead of the server's, or 5 minutes behind."
            ) from None
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise InputError(
                    f"{server} is not the one that {kit.authority_file} vouches for ({error}). "
                    "Check that both kits are of one federation, and that the server's "
                    "certificate has this host name and has not expired."
                ) from None
            return str(error) or type(error).__name__
        return None
