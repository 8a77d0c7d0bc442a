"""A worker on a Ray node: the simulated sites, on copies of their files."""

import contextlib
import io
import os
import pickle
import shutil
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from flwr.app import Message

from tailflower.simulation.on_ray import site_files
from tailflower.simulation.on_ray.janitor import Janitor
from tailflower.simulation.on_ray.site_files import Changes, Files
from tailflower.simulation.sites import SimulatedSites, site_folder
from tailflower.simulation.worker import open_parcel
from tailflower_core.config.settings import Config
from tailflower_core.errors import RunError, TailflowerError


class Briefing(NamedTuple):
    config: Config
    runs: dict[str, Path]
    """The driver's folders of this experiment, `home`, and of its parent, by id."""
    home: Path
    working_folder: Path
    user_home: Path | None
    """For a worker of our own Ray, which has a private one: pretrained weights are cached there."""


class Visit(NamedTuple):
    """What a worker needs to answer as one site."""

    files: Files
    parent_files: Files
    restarts: int


class Failure(NamedTuple):
    pickled: bytes
    trace: str

    def error(self) -> Exception:
        try:
            error: Exception = pickle.loads(self.pickled)
        except Exception:
            return RunError(f"A Ray worker failed:\n{self.trace}")
        if not isinstance(error, TailflowerError):
            error.add_note(f"In a Ray worker:\n{self.trace}")
        return error


class Node:
    """Both calls return a pickle of what was printed, and of their value or a `Failure`."""

    def __init__(self) -> None:
        self._janitor = Janitor()
        self._home, self._parent = self._janitor.folder / "run", self._janitor.folder / "parent"
        self._originals: dict[Path, Path] = {}
        self._held = defaultdict[int, set[str]](set)

    def load(self, briefing: bytes, pickled: bytes, tensors: Any) -> bytes:
        return self._outcome(lambda: self._load(pickle.loads(briefing), pickled, tensors))

    def answer(self, job: bytes) -> bytes:
        return self._outcome(lambda: self._answer(*pickle.loads(job)))

    def _load(self, briefing: Briefing, pickled: bytes, tensors: Any) -> None:
        with contextlib.suppress(OSError):  # A node need not have it.
            os.chdir(briefing.working_folder)
        if briefing.user_home:
            os.environ["HOME"] = str(briefing.user_home)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            data = open_parcel(pickled, tensors)
        runs = {
            experiment: self._home if folder == briefing.home else self._parent
            for experiment, folder in briefing.runs.items()
        }
        self._originals = {runs[key]: folder for key, folder in briefing.runs.items()}
        self._sites = SimulatedSites(data, runs, self._home, briefing.config)

    def _answer(
        self, bundle: list[Message], visits: dict[int, Visit]
    ) -> tuple[list[Message], dict[int, Changes]]:
        sites = self._sites
        for node, visit in visits.items():
            site_files.lay_out(visit.files, sites.folder(node))
            site_files.lay_out(visit.parent_files, site_folder(self._parent, sites.names[node]))
            while sites.restarts[node] < visit.restarts:
                sites.restart(node)
        replies, changes = sites(bundle), {}
        shutil.rmtree(self._parent, ignore_errors=True)
        for node, visit in visits.items():
            changes[node] = site_files.gather(sites.folder(node), visit.files, self._held[node])
            self._held[node] |= site_files.cached(visit.files | changes[node].written)
        return replies, changes

    def _outcome(self, work: Callable[[], object]) -> bytes:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                value = work()
            except Exception as error:
                value = self._failure(error)
        return pickle.dumps((printed.getvalue(), value), pickle.HIGHEST_PROTOCOL)

    def _failure(self, error: Exception) -> Failure:
        trace = traceback.format_exc().rstrip()
        if isinstance(error, TailflowerError):
            for copy, original in self._originals.items():
                error.args = (str(error).replace(str(copy), str(original)),)
        try:
            return Failure(pickle.dumps(error), trace)
        except Exception:
            return Failure(b"", trace)
