"""A running SuperLink whose admitted sites follow the keys in the server's kit."""

import contextlib
import logging
import shutil
import threading
from collections import Counter
from collections.abc import Iterator

from flwr.app import ConfigRecord, Message, RecordDict

from server.deployment.gateway import Gateway, serving
from strategies.base.flower_private.link_grid import LinkGrid
from strategies.base.flower_private.link_state import ResidentLinkState
from strategies.base.flower_private.superlink import create_superlink
from tailflower_core.deployment import FAREWELL
from tailflower_core.deployment.kits import ServerKit, node_id
from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError

_WATCH_SECONDS = 0.5
_FAREWELL_SECONDS = 10.0

log = logging.getLogger("tailflower")


class Fleet:
    def __init__(self, kit: ServerKit, post: Post) -> None:
        self._kit, self._post = kit, post
        spool = post.folder / "spool"
        shutil.rmtree(spool, ignore_errors=True)
        spool.mkdir(parents=True)
        self.state = ResidentLinkState(spool)
        self.grid = LinkGrid(self.state)
        self.names: dict[int, str] = {}
        """The admitted sites by node id. Replaced, never changed, when a key comes or goes."""
        self._online: set[str] = set()
        self._complaints: set[str] = set()

    @contextlib.contextmanager
    def open(self, listen: str | None = None) -> Iterator[None]:
        self._admit()
        self._report()
        gateway = Gateway(create_superlink(self.state), self.state.is_admitted)
        closing = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(closing,), daemon=True)
        with serving(gateway, self._kit, listen):
            watcher.start()
            try:
                yield
            finally:
                closing.set()
                watcher.join()

    def dismiss(self, *, completed: bool) -> set[str]:
        """Tell the connected sites that the run is over, and return those that have heard."""
        content = RecordDict({FAREWELL: ConfigRecord({"completed": completed})})
        messages = [
            Message(content, node, f"query.{FAREWELL}") for node in self.grid.get_node_ids()
        ]
        replies = self.grid.send_and_receive(messages, timeout=_FAREWELL_SECONDS)
        heard = {reply.metadata.src_node_id for reply in replies}
        return {name for node, name in self.names.items() if node in heard}

    def _watch(self, closing: threading.Event) -> None:
        while True:
            is_last = closing.wait(_WATCH_SECONDS)
            try:
                self._admit()
                self._report()
            except OSError as error:  # Revoking must go on working when the disk is full.
                self._complain(f"Cannot write the status: {error}.")
            if is_last:
                return

    def _admit(self) -> None:
        keys = {}
        for name in self._kit.site_names():
            try:
                keys[name] = self._kit.public_key(name)
            except (InputError, OSError) as error:
                self._complain(f"{name} is not admitted: {error}")
        holders = Counter(keys.values())
        for name in [name for name, key in keys.items() if holders[key] > 1]:
            self._complain(f"{name} is not admitted: another site has the same key. Revoke one.")
            del keys[name]
        for name in sorted(set(self.names.values()) - keys.keys()):
            log.info("%s has been revoked.", name)
        self.names = {node_id(name): name for name in keys}
        self.state.admit_only({node_id(name): key for name, key in keys.items()})

    def _report(self) -> None:
        connected = set(self.grid.get_node_ids())
        online = {name for node, name in self.names.items() if node in connected}
        for name in sorted(online ^ self._online):
            log.info("%s has %s.", name, "connected" if name in online else "left")
        self._online = online
        sites = {
            name: {"online": name in online, "last_contact": self.state.last_contact.get(node)}
            for node, name in self.names.items()
        }
        self._post.update(sites=sites)

    def _complain(self, text: str) -> None:
        if text not in self._complaints:
            self._complaints.add(text)
            log.warning("%s", text)
