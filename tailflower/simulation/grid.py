"""A Flower Grid in this process, which spreads the sites' work over a crew of workers."""

import itertools
import threading
from collections.abc import Callable, Iterable

from flwr.app import Message

from strategies.base import wire
from strategies.base.flower_private.local_runs import OneRunGrid, assign_id, start_local_run
from tailflower.simulation.bundling import Bundling
from tailflower.simulation.crew import Bundle, Crew, Hand
from tailflower.simulation.sites import SimulatedSites
from tailflower.simulation.worker import WorkerLostError

_UNREAD_BYTES = 128 * 2**20


class LocalGrid(OneRunGrid):
    """If it stands in for the crew, this process takes a message whenever it would have to wait.

    A reply depends on its message and the site's folder alone, so it doesn't matter who makes it.
    """

    def __init__(
        self, sites: SimulatedSites, crew: Crew, note: Callable[[str], None], bundling: Bundling
    ) -> None:
        self._sites, self._crew, self._note, self._bundling = sites, crew, note, bundling
        self.set_run(start_local_run())
        self._ids = map(str, itertools.count(1))
        self._changed = threading.Condition()
        self._queue: dict[str, Bundle] = {}
        """By message: the bundle that it is in."""
        self._running: set[str] = set()
        self._replies: dict[str, Message] = {}
        self._awaited = ""
        """A queued message whose reply the server needs now, however many others are unread."""
        self._closed, self._lost = False, False
        self._failure: Exception | None = None
        self._feeders = [
            threading.Thread(target=self._feed, args=[worker], daemon=True)
            for worker in crew.workers
        ]
        for feeder in self._feeders:
            feeder.start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._crew.stop()
        for feeder in self._feeders:
            feeder.join()
        self._crew.close()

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
            if self._lost:
                self._lost = False
                self._note("A worker process was lost. Its work is done again, to the same result.")
            with self._changed:
                if self._failure:
                    raise self._failure
                if replies := [self._replies.pop(i) for i in wanted if i in self._replies]:
                    self._changed.notify_all()
                    return replies
                job = next((i for i in wanted if i in self._queue), None)
                if job is None and self._running.isdisjoint(wanted):
                    return []
                if job is None or not self._crew.stands_in:
                    self._awaited = job or ""
                    self._changed.notify_all()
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

    def _next_job(self) -> str | None:
        if self._awaited in self._queue:
            return self._awaited
        if (unread := len(self._replies)) > len(self._feeders) and (
            unread * wire.size_of(next(iter(self._replies.values()))) >= _UNREAD_BYTES
        ):
            return None
        return next(iter(self._queue), None)

    def _feed(self, worker: Hand) -> None:
        while not self._closed:
            try:
                worker.wait_until_ready()
                while self._give_a_job(worker):
                    pass
            except WorkerLostError:
                self._lost = True
                if self._crew.stands_in:
                    return
            except Exception as error:
                with self._changed:
                    self._failure = self._failure or error
                    self._changed.notify_all()
                return

    def _give_a_job(self, worker: Hand) -> bool:
        with self._changed:
            while not self._closed and (job := self._next_job()) is None:
                self._changed.wait()
            if self._closed or job is None:
                return False
            bundle = self._take(job)
        try:
            replies = worker(bundle)
        except WorkerLostError:
            with self._changed:
                self._running -= set(_ids(bundle))
                self._queue = dict.fromkeys(_ids(bundle), bundle) | self._queue
                self._changed.notify_all()
            raise
        with self._changed:
            self._replies |= zip(_ids(bundle), replies, strict=True)
            self._running -= set(_ids(bundle))
            self._changed.notify_all()
        return True


def _ids(bundle: Bundle) -> list[str]:
    return [message.metadata.message_id for message in bundle]
