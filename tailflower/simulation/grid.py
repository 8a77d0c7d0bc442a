"""A Flower Grid in this process, which spreads the sites' work over the cores."""

import itertools
import threading
from collections.abc import Callable, Iterable

from flwr.app import Message

from strategies.base import wire
from strategies.base.flower_private.local_runs import OneRunGrid, assign_id, start_local_run
from tailflower.simulation.bundling import Bundling
from tailflower.simulation.sites import SimulatedSites
from tailflower.simulation.worker import Parcel, Worker

_UNREAD_BYTES = 128 * 2**20

Bundle = list[Message]


class LocalGrid(OneRunGrid):
    """This process is one of the `workers`: it takes a message whenever it would have to wait.

    A reply depends on its message and the site's folder alone, so it doesn't matter who makes it.
    """

    def __init__(
        self, sites: SimulatedSites, workers: int, note: Callable[[str], None], bundling: Bundling
    ) -> None:
        self._sites, self._note, self._bundling = sites, note, bundling
        self.set_run(start_local_run())
        self._ids = map(str, itertools.count(1))
        self._changed = threading.Condition()
        self._queue: dict[str, Bundle] = {}
        """By message: the bundle that it is in."""
        self._running: set[str] = set()
        self._replies: dict[str, Message] = {}
        self._closed, self._lost = False, 0
        self._parcel = Parcel(sites if workers > 1 else None)
        self._workers = [Worker(self._parcel) for _ in range(workers - 1)]
        self._feeders = [
            threading.Thread(target=self._feed, args=[worker], daemon=True)
            for worker in self._workers
        ]
        for feeder in self._feeders:
            feeder.start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker, feeder in zip(self._workers, self._feeders, strict=True):
            worker.kill()
            feeder.join()
            worker.close()
        self._parcel.file.close()

    def get_node_ids(self) -> Iterable[int]:
        return list(self._sites.names)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = list(messages)
        ids = [assign_id(message, next(self._ids)) for message in pushed]
        with self._changed:
            for bundle in self._bundling.bundles(pushed):
                self._queue |= dict.fromkeys(_ids(bundle), bundle)
            self._changed.notify_all()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Returns as soon as there is a reply to any of these, or none can come."""
        wanted = list(message_ids)
        while True:
            with self._changed:
                if replies := [self._replies.pop(i) for i in wanted if i in self._replies]:
                    self._changed.notify_all()
                    return replies
                job = next((i for i in wanted if i in self._queue), None)
                if job is None:
                    if self._running.isdisjoint(wanted):
                        return []
                    self._changed.wait()
                    continue
                bundle = self._take(job)
            try:
                replies = self._sites(bundle)
            finally:
                with self._changed:
                    self._running -= set(_ids(bundle))
            with self._changed:
                self._replies |= zip(_ids(bundle), replies, strict=True)
                lost, self._lost = self._lost, 0
            if lost:
                self._note(
                    "A worker process was lost. The others do its work; results are the same."
                )

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return [reply for i in self.push_messages(messages) for reply in self.pull_messages([i])]

    def _take(self, job: str) -> Bundle:
        bundle = self._queue[job]
        for member in _ids(bundle):
            del self._queue[member]
            self._running.add(member)
        return bundle

    def _may_start(self) -> bool:
        if len(self._replies) <= len(self._workers):
            return True
        return len(self._replies) * wire.size_of(next(iter(self._replies.values()))) < _UNREAD_BYTES

    def _feed(self, worker: Worker) -> None:
        bundle: Bundle = []
        try:
            worker.wait_until_ready()
            while True:
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._closed or (self._queue and self._may_start())
                    )
                    if self._closed:
                        return
                    bundle = self._take(next(iter(self._queue)))
                replies = worker(bundle)
                with self._changed:
                    self._replies |= zip(_ids(bundle), replies, strict=True)
                    self._running -= set(_ids(bundle))
                    self._changed.notify_all()
                    bundle = []
        except (OSError, EOFError):
            pass
        finally:
            with self._changed:
                self._lost += 1
                self._running -= set(_ids(bundle))
                self._queue = dict.fromkeys(_ids(bundle), bundle) | self._queue
                self._changed.notify_all()


def _ids(bundle: Bundle) -> list[str]:
    return [message.metadata.message_id for message in bundle]
