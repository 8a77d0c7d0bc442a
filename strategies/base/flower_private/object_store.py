"""Flower's object store, changed so that its memory does not grow with the cohort."""

from collections.abc import Callable
from pathlib import Path

from flwr.app import Message
from flwr.app.message import make_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.object_store import NoObjectInStoreError, ObjectStore
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore

_LARGEST_IN_MEMORY = 64 * 1024
_ON_DISK = b"on disk"  # No object can be this: each begins with a header that Flower validates.


class SpooledStore(InMemoryObjectStore):
    """Keeps the chunks of arrays in files under `spool`, and calls `on_put` for each arrival."""

    def __init__(self, spool: Path, on_put: Callable[[], None]) -> None:
        super().__init__()
        self._spool, self._on_put = spool, on_put

    def preregister(self, run_id: int, object_tree: ObjectTree) -> list[str]:
        # Flower locks object by object, so a child that two replies share could vanish midway.
        with self.lock_store:
            return super().preregister(run_id, object_tree)

    def put(self, object_id: str, object_content: bytes) -> None:
        with self.lock_store:
            super().put(object_id, object_content)
            if len(object_content) > _LARGEST_IN_MEMORY and not self._is_on_disk(object_id):
                (self._spool / object_id).write_bytes(object_content)
                self.store[object_id].content = _ON_DISK
        self._on_put()

    def get(self, object_id: str) -> bytes | None:
        with self.lock_store:
            if self._is_on_disk(object_id):
                return (self._spool / object_id).read_bytes()
            return super().get(object_id)

    def delete(self, object_id: str) -> None:
        with self.lock_store:
            was_on_disk = self._is_on_disk(object_id)
            super().delete(object_id)
            if was_on_disk and object_id not in self.store:
                (self._spool / object_id).unlink()

    def pin(self, message_id: str) -> None:
        """Keep a message when its node confirms receipt, so that it can be delivered again."""
        with self.lock_store:
            self.store[message_id].ref_count += 1

    def release(self, message_id: str) -> None:
        with self.lock_store:
            self.store[message_id].ref_count -= 1
            self.delete(message_id)

    def is_awaited(self, object_id: str) -> bool:
        with self.lock_store:
            return object_id in self.store and not self.store[object_id].is_available

    def is_complete(self, message_id: str) -> bool:
        with self.lock_store:
            try:
                parts = iterate_object_tree(self.get_object_tree(message_id))
            except NoObjectInStoreError:
                return False
            return all(self.store[part.object_id].is_available for part in parts)

    def _is_on_disk(self, object_id: str) -> bool:
        return object_id in self.store and self.store[object_id].content is _ON_DISK


def assemble(store: ObjectStore, envelope: Message) -> Message:
    """Join a stored message's content to its envelope, whose metadata Flower has validated."""
    message_id = envelope.metadata.message_id
    parts = iterate_object_tree(store.get_object_tree(message_id))
    contents = {part.object_id: store.get(part.object_id) or b"" for part in parts}
    message = inflate_object_from_contents(message_id, contents)
    if not isinstance(message, Message):
        raise TypeError(f"A {type(message).__name__} came in place of a message.")
    if message.has_error():
        return make_message(error=message.error, metadata=envelope.metadata)
    return make_message(content=message.content, metadata=envelope.metadata)
