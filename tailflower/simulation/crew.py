"""Who answers a Grid's messages."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from flwr.app import Message

from tailflower.simulation.sites import SimulatedSites
from tailflower.simulation.worker import Parcel, Worker, end_head_start
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.engine.cores import available_cores
from tailflower_core.engine.devices import CPU, find_device

Bundle = list[Message]


class Hand(Protocol):
    """One worker. Either call raises `WorkerLostError` if it died; any other error ends the run."""

    def wait_until_ready(self) -> None: ...

    def __call__(self, bundle: Bundle, /) -> list[Message]: ...


class Crew(Protocol):
    @property
    def stands_in(self) -> bool:
        """Whether the Grid's process works too, and takes over from a worker that is lost.

        If not, that worker is asked to get ready again.
        """

    @property
    def workers(self) -> Sequence[Hand]: ...

    def stop(self) -> None:
        """End the workers, and with them every call that waits for one."""

    def close(self) -> None:
        """Called after `stop`, when no call is left."""


class Workplace(NamedTuple):
    """Where a run's workers will be. It is found before the run's folder is touched."""

    on_cpu: bool
    crew: Callable[[SimulatedSites], Crew]


Runtime = Callable[[Config, FederatedData, int], contextlib.AbstractContextManager[Workplace]]
"""Takes the size of a round's cohort too."""


@contextlib.contextmanager
def this_machine(config: Config, data: FederatedData, cohort: int) -> Iterator[Workplace]:
    on_cpu = find_device(config.device) == CPU
    cores = available_cores() if on_cpu else 1
    size = min(config.workers or max(1, cores // (config.threads or 1)), cohort)
    yield Workplace(on_cpu, lambda sites: ProcessCrew(sites, size))


class ProcessCrew:
    """This process, and a new one for each further worker."""

    stands_in = True

    def __init__(self, sites: SimulatedSites, size: int) -> None:
        self._parcel = Parcel(sites if size > 1 else None)
        self.workers = [Worker(self._parcel) for _ in range(size - 1)]
        end_head_start()

    def stop(self) -> None:
        for worker in self.workers:
            worker.kill()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self._parcel.file.close()
