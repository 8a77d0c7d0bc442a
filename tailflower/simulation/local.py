"""A simulation: the ServerApp and the ClientApp, joined by a Grid in this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from flwr.app import Context, RecordDict

from server.app import UNTIL, create_app
from server.experiment import Experiment
from server.lineage import RECORD, RunRecord
from server.loop import RoundLoop
from server.observer import Observer, Observers
from server.run_folder import RunFolder
from strategies.base.cohort import cohort_size
from strategies.base.registry import build_method
from strategies.base.resolving import resolve
from tailflower.simulation.bundling import Bundling
from tailflower.simulation.crew import Runtime, this_machine
from tailflower.simulation.faulty_grid import FaultyGrid, StagedServerCrash, check_faults
from tailflower.simulation.sites import SimulatedSites
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.engine.cores import available_cores
from tailflower_core.engine.devices import find_device
from tailflower_core.plan import Plan

_TOO_SMALL_FOR_THREADS = ("linear", "mlp", "cnn")


def simulated_experiment(
    config: Config, data: FederatedData, out: Path, *, trains_here: bool = True
) -> Experiment:
    """Resolve every default, and refuse what can't run before a folder is made."""
    config = resolve(config, data.schema)
    if trains_here:
        find_device(config.device)
    if data.dealt:
        config = config.changed({"partition.clients": len(data.shards)})
    if config.threads is None:
        # Threads change the arithmetic, so a resumed run keeps its own on any machine.
        stored = RunRecord.read(out).config.threads if (out / RECORD).exists() else None
        share = max(1, available_cores() // _cohort(config, data))
        if config.model.name in _TOO_SMALL_FOR_THREADS:
            share = 1
        config = config.changed({"threads": stored or share})
    if config.faults:
        check_faults(config.faults, list(data.shards), config.train.rounds)
    build_method(Plan.of(config, data.schema)).new_model()
    return Experiment(config, data.schema, data.test, data.fingerprint(), data.class_counts())


class LocalFederation:
    def __init__(
        self, folder: RunFolder, grid: FaultyGrid, names: dict[int, str], observer: Observer
    ):
        self.folder, self.grid = folder, grid
        self._names, self._observer = names, Observers(grid, observer)
        self.restart_server()

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        experiment: Experiment,
        data: FederatedData,
        out: Path,
        observer: Observer,
        *,
        resume: bool = False,
        runtime: Runtime = this_machine,
    ) -> Iterator["LocalFederation"]:
        config = experiment.config
        with (
            runtime(config, data, _cohort(config, data)) as workplace,
            RunFolder.open(out, experiment, resume=resume) as folder,
        ):
            sites = SimulatedSites(data, folder.lineage, out, config)
            samples = {node: len(data.shards[name]) for node, name in sites.names.items()}
            method = build_method(folder.plan)
            bundling = Bundling.choose(config, method, samples, on_cpu=workplace.on_cpu)
            grid = FaultyGrid(sites, workplace.crew(sites), observer.note, config, bundling)
            with contextlib.closing(grid):
                yield cls(folder, grid, sites.names, observer)

    def restart_server(self) -> None:
        """Forget all that the server holds in memory, and go on from its folder."""
        # `cuda` is a demand on the workers, which may be on other machines.
        device = "auto" if self.folder.experiment.config.device == "cuda" else None
        self.loop = RoundLoop(
            self.folder, lambda: self._names, self._observer, self.grid.clock, device
        )

    def run(self, until: int | None = None) -> None:
        context = Context(1, 1, {}, RecordDict(), {} if until is None else {UNTIL: until})
        while True:
            try:
                return create_app(self.loop)(self.grid, context)
            except StagedServerCrash:
                self._observer.note("The server crashed, as staged, and restarts.")
                self.restart_server()


def _cohort(config: Config, data: FederatedData) -> int:
    return cohort_size(sum(len(rows) > 0 for rows in data.shards.values()), config.train.fraction)
