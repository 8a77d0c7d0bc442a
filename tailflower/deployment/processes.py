"""The `processes` runtime: the deployed stack on loopback, with a process for each site.

The server runs in the calling process. Keys and partitions last for one run, in a private
temporary folder. The run's folder is laid out as the local runtime's, so either resumes the other.
"""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from server.clock import Clock
from server.deployment.fleet import Fleet
from server.deployment.resident import conduct
from server.exchange import Wait
from server.experiment import Experiment
from server.loop import RoundLoop
from server.observer import Observer
from server.run_folder import RunFolder
from tailflower.deployment.dealing import PARTITION, deal, kit_names
from tailflower.deployment.provisioning import free_port, provision
from tailflower.deployment.simulated_site import save_origin
from tailflower.simulation.sites import site_folder
from tailflower_core.data.federation import FederatedData
from tailflower_core.deployment.kits import ServerKit, SiteKit, node_id
from tailflower_core.deployment.post import Post
from tailflower_core.deployment.supervisor import Supervisor
from tailflower_core.errors import InputError, RunError
from tailflower_core.text import listing

MOST_SITES = 64
_START_SECONDS = 900.0
_ORIGIN = "origin.json"


def run(
    experiment: Experiment, data: FederatedData, out: Path, observer: Observer, *, resume: bool
) -> None:
    if experiment.config.faults:
        raise InputError("faults: they are staged by the local runtime. Use it, or remove the key.")
    if len(data.shards) > MOST_SITES:
        raise InputError(
            f"--runtime processes loads torch once for each site, and takes {MOST_SITES} at most; "
            f"this run has {len(data.shards):,}. Use the local runtime, or fewer clients."
        )
    kits = kit_names(data)
    names = {node_id(kit): name for kit, name in kits.items()}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(RunFolder.open(out, experiment, resume=resume))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailflower-")))
        provision(scratch, hosts=["127.0.0.1"], port=free_port(), sites=list(kits))
        fleet = Fleet(ServerKit.open(scratch / "server"), Post(scratch / "server"))
        stack.enter_context(_flower_kept_quiet())
        stack.enter_context(fleet.open())
        sites = [
            stack.enter_context(_site(folder, deal(scratch, kit, data, name), data, name))
            for kit, name in kits.items()
        ]
        clock = _SupervisingClock(sites)
        # However slowly they start, all take part in round 1, as they do in the local runtime.
        wait = Wait(_START_SECONDS, "to start", clock, observer)
        while absent := sorted(names[node] for node in names.keys() - fleet.grid.get_node_ids()):
            if wait.over:
                raise RunError(f"{listing(absent)} did not start. Try with fewer clients.")
            wait.pause(absent)
        conduct(RoundLoop(folder, lambda: names, observer, clock), fleet)


class _SupervisingClock(Clock):
    """Whenever the server waits, it restarts a site that has crashed, or fails with it."""

    def __init__(self, sites: list[Supervisor]) -> None:
        self._sites = sites

    def wait(self, until: float) -> None:
        for site in self._sites:
            site.has_completed()
        super().wait(until)


def _site(folder: RunFolder, kit: SiteKit, data: FederatedData, name: str) -> Supervisor:
    save_origin(kit.folder / _ORIGIN, data.site(name).train)
    config, runs = folder.experiment.config, folder.lineage
    arguments = {
        "kit": str(kit.folder),
        "name": name,
        "data": str(kit.folder / PARTITION),
        "origin": str(kit.folder / _ORIGIN),
        "home": str(site_folder(folder.path, name)),
        "folders": {experiment: str(site_folder(run, name)) for experiment, run in runs.items()},
        "threads": config.threads or 1,
        "engine": config.engine,
        "device": config.device,
    }
    direct = dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
    entry = "tailflower.deployment.simulated_site:run"
    return Supervisor(name, entry, arguments, Post(kit.folder), environment=direct)


@contextlib.contextmanager
def _flower_kept_quiet() -> Iterator[None]:
    log = logging.getLogger("flwr")
    level = log.level
    log.setLevel(level if "FLWR_LOG_LEVEL" in os.environ else logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
