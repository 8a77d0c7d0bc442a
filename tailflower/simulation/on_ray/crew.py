"""Workers that are Ray actors. A job's files reach the run's folder only with its replies."""

import contextlib
import math
import pickle
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, cast

from flwr.app import Message

from client.state import ENTRY
from strategies.base import wire
from tailflower.simulation.crew import Bundle, Workplace
from tailflower.simulation.on_ray import site_files
from tailflower.simulation.on_ray.cluster import WAIT, Cluster, patience
from tailflower.simulation.on_ray.node import Briefing, Failure, Visit
from tailflower.simulation.sites import SimulatedSites, site_folder
from tailflower.simulation.worker import Parcel, WorkerLostError
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.engine.cores import available_cores
from tailflower_core.errors import InputError, RunError

_TRIES = 3


@contextlib.contextmanager
def ray_cluster(config: Config, data: FederatedData, cohort: int) -> Iterator[Workplace]:
    threads, parcel = config.threads or 1, Parcel(data)
    # As many as the local runtime would use, even if those are more than there are.
    cpus = threads * min(config.workers or max(1, available_cores() // threads), cohort)
    with parcel.file:
        cluster = Cluster(parcel, cpus)
    with contextlib.closing(cluster):
        places = Places.choose(config, cluster.nodes, cohort)
        yield Workplace(not places.gpus, lambda sites: RayCrew(cluster, places, sites, config))


class Places(NamedTuple):
    """How many workers there are, and what each asks of Ray."""

    workers: int
    cpus: int
    gpus: float

    @classmethod
    def choose(cls, config: Config, nodes: list[dict[str, float]], cohort: int) -> "Places":
        gpus = 0 if config.device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
        if config.device == "cuda" and not gpus:
            raise InputError(
                "device: Ray has no node with a GPU. Add one, or set device to auto or cpu."
            )
        cores = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU") or not gpus]
        # More threads than a node has cores still run there, and keep their arithmetic.
        threads = config.threads or 1
        cpus = min(threads, max(cores, default=0)) or threads
        workers = min(config.workers or gpus or sum(n // cpus for n in cores) or 1, cohort)
        # Ray counts in ten-thousandths, and the shares must fit.
        share = 10_000 // math.ceil(workers / gpus) / 10_000 if gpus else 0
        return cls(workers, cpus, share)


class RayCrew:
    stands_in = False

    def __init__(self, cluster: Cluster, places: Places, sites: SimulatedSites, config: Config):
        self.cluster, self.places, self.sites = cluster, places, sites
        self.briefing = Briefing(
            config if places.gpus else config.changed({"device": "cpu"}),
            sites.runs,
            sites.home,
            Path.cwd(),
            None if cluster.address else Path.home(),
        )
        self.workers = [RayWorker(self) for _ in range(places.workers)]
        self._lock, self._deaths = threading.Lock(), Counter[str]()
        self._last_loss, self._patience = time.monotonic(), patience()

    def stop(self) -> None:
        self.cluster.close()

    def close(self) -> None:
        for worker in self.workers:
            worker.hang_up()

    def check_waiting(self) -> None:
        """Some workers may wait for a place for ever, while others do the work."""
        with self._lock:
            waited = time.monotonic() - self._last_loss
            if waited < self._patience or any(worker.placed for worker in self.workers):
                return
        gpus = f" and {self.places.gpus:g} GPU" if self.places.gpus else ""
        raise RunError(
            f"For {self._patience:g} s, {self.cluster.name} has had no place for a worker with "
            f"{self.places.cpus} CPU{gpus}. Free or add a node, or set {WAIT} to more seconds; "
            "then resume the run."
        )

    def count_loss(self, worker: "RayWorker", job: str | None, why: str) -> None:
        """Gives up on a job that kills its workers, and on workers that never get to answer."""
        with self._lock:
            self._last_loss, worker.placed = time.monotonic(), False
            worker.losses += 1
            self._deaths.update([job] if job else [])
            if worker.losses < _TRIES and self._deaths[job or ""] < _TRIES:
                return
        raise RunError(
            f"Ray workers died {_TRIES} times in a row, perhaps for lack of memory. Resume the run "
            f"with a lower --set workers, or on larger nodes. Ray says: {why.strip()}"
        )


class RayWorker:
    """One place in the crew. Each time that it gets ready, it has a new actor."""

    def __init__(self, crew: RayCrew) -> None:
        self._crew, self._pipe = crew, cast(Connection | None, None)
        self._held = defaultdict[int, set[str]](set)
        self.placed, self.losses = False, 0

    def wait_until_ready(self) -> None:
        self.hang_up()
        self._held.clear()
        self._ask("ping")
        self.placed = True
        _opened(self._ask("load", pickle.dumps(self._crew.briefing)))

    def __call__(self, bundle: Bundle) -> list[Message]:
        self._ask("ping")  # An actor that died while idle is not this job's fault.
        visits = {message.metadata.dst_node_id: self._visit(message) for message in bundle}
        job = pickle.dumps((bundle, visits), pickle.HIGHEST_PROTOCOL)
        replies, changes = _opened(self._ask("answer", job, job=bundle[0].metadata.message_id))
        self.losses = 0
        for node, visit in visits.items():
            site_files.apply(changes[node], self._crew.sites.folder(node))
            self._held[node] |= site_files.cached(visit.files | changes[node].written)
        return list(replies)

    def hang_up(self) -> None:
        if self._pipe:
            self._pipe.close()
        self._pipe = None

    def _visit(self, message: Message) -> Visit:
        sites, node = self._crew.sites, message.metadata.dst_node_id
        round_ = cast(int | None, message.content.config_records[wire.ORDERS].get("round"))
        files, parent_files = site_files.pack(sites.folder(node), round_, self._held[node]), {}
        if ENTRY not in files:
            for parent in set(sites.runs.values()) - {sites.home}:
                parent_files = site_files.pack_history(site_folder(parent, sites.names[node]))
        return Visit(files, parent_files, sites.restarts[node])

    def _ask(self, *request: object, job: str | None = None) -> Any:
        crew = self._crew
        try:
            if self._pipe is None:
                self._pipe = crew.cluster.connect()
                self._pipe.send({"num_cpus": crew.places.cpus, "num_gpus": crew.places.gpus})
            self._pipe.send(request)
            while not self.placed and not self._pipe.poll(0.5):
                crew.check_waiting()
            outcome, value = self._pipe.recv()
        except (OSError, EOFError):
            raise RunError(
                f"The connection to {crew.cluster.name} was lost. Resume the run."
            ) from None
        if outcome == "lost":
            crew.count_loss(self, job, value)
            raise WorkerLostError
        if outcome == "broken":
            raise RunError(
                f"A node of {crew.cluster.name} can't run a worker ({value}). Install the same "
                "Tailflower on every node, then resume the run."
            )
        return value


def _opened(outcome: bytes) -> Any:
    printed, value = pickle.loads(outcome)
    if printed:
        print(printed, end="")
    if isinstance(value, Failure):
        raise value.error()
    return value
