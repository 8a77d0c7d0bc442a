"""A Flower Grid in this process, which spreads the sites' work over the cores."""

import itertools
import threading
from collections.abc import Callable, Iterable

from flwr.app import Message

from strategies.base import wire
from strategies.base.flower_private.local_runs import OneRunGrid, assign_id, start_local_run
from tailflower.simulation.sites import SimulatedSites
from tailflower.simulation.worker import Parcel, Worker

_UNREAD_BYTES = 128 * 2**20


class LocalGrid(OneRunGrid):
    """This process is one of the `workers`: it takes a message whenever it would have to wait.

    A reply depends on its message and the site's folder alone, so it doesn't matter who makes it.
    """

    def __init__(self, sites: SimulatedSites, workers: int, note: Callable[[str], None]) -> None:
        self._sites, self._note = sites, note
        self.set_run(start_local_run())
        self._ids = map(str, itertools.count(1))
        self._changed = threading.Condition()
        self._queue: dict[str, Message] = {}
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
        pushed = {assign_id(message, next(self._ids)): message for message in messages}
        with self._changed:
            self._queue |= pushed
            self._changed.notify_all()
        return list(pushed)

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
                message = self._queue.pop(job)
            reply = self._sites(message)
            with self._changed:
                self._replies[job] = reply
                lost, self._lost = self._lost, 0
            if lost:
                self._note(
                    "A worker process was lost. The others do its work; results are the same."
                )

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return [reply for i in self.push_messages(messages) for reply in self.pull_messages([i])]

    def _may_start(self) -> bool:
        if len(self._replies) <= len(self._workers):
            return True
        return len(self._replies) * wire.size_of(next(iter(self._replies.values()))) < _UNREAD_BYTES

    def _feed(self, worker: Worker) -> None:
        job = None
        try:
            worker.wait_until_ready()
            while True:
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._closed or (self._queue and self._may_start())
                    )
                    if self._closed:
                        return
                    job = next(iter(self._queue))
                    message = self._queue.pop(job)
                    self._running.add(job)
                reply = worker(message)
                with self._changed:
                    self._replies[job] = reply
                    self._running.remove(job)
                    self._changed.notify_all()
                    job = None
        except (OSError, EOFError):
            pass
        finally:
            with self._changed:
                self._lost += 1
                if job is not None:
                    self._running.remove(job)
                    self._queue = {job: message} | self._queue
                self._changed.notify_all()
