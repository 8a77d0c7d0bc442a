"""Starting a private Ray on this machine, or reaching the one at RAY_ADDRESS."""

import contextlib
import math
import os
import secrets
import site
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from tailflower.simulation.on_ray.janitor import Janitor
from tailflower.simulation.worker import Parcel
from tailflower_core.errors import InputError, RunError

WAIT = "TAILFLOWER_RAY_WAIT"
_USUAL_WAIT, _WAIT_FOR_A_HEAD = 300, 90
# A socket's path has about 100 bytes, of which the folder's name and Ray's part take 85.
_LONGEST_TEMP = 16


def check_ray() -> None:
    found = find_spec("ray")
    if found is None or found.origin is None:
        raise InputError(
            "--runtime ray: Ray is not installed. Run `pip install 'tailflower[ray]'`, or leave "
            "out --runtime."
        )
    patience()


def patience() -> float:
    """How many seconds a run waits while Ray has no place for any worker."""
    given = os.environ.get(WAIT) or _USUAL_WAIT
    with contextlib.suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"{WAIT}: {given!r} is not a time. Give seconds, such as {_USUAL_WAIT}.")


def private_ray(home: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """The environment and the `ray.init` options of a Ray that keeps to this machine."""
    # Without this file Ray asks the clouds' metadata addresses where it is, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Ray's keys in lower case only tune it. The others can name further servers.
    kept = {k: v for k, v in os.environ.items() if not (k.startswith("RAY_") and k.isupper())}
    environment = kept | {
        "HOME": str(home),
        "TMPDIR": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system: listen on 127.0.0.1 alone.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",
    }
    # Where Ray finds a TPU, it asks a metadata address about that too.
    options = {"address": "local", "include_dashboard": False, "resources": {"TPU": 0}}
    return environment, options | {"_temp_dir": str(home)}


class Cluster:
    """A Ray that holds the parcel for its workers. One that we start is told of `cpus` CPUs."""

    def __init__(self, parcel: Parcel, cpus: int) -> None:
        address = os.environ.get("RAY_ADDRESS")
        self.address = None if address in ("", "local") else address
        self.name = f"the Ray cluster at {self.address}" if self.address else "the local Ray"
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP
        self._janitor = Janitor(None if short else "/tmp")
        self._socket = str(self._janitor.folder / "relay")
        self._relay: subprocess.Popen[bytes] | None = None
        try:
            self.nodes = self._start(parcel, cpus)
            """The resources of each."""
        except BaseException:
            self.close()
            raise

    def connect(self) -> Connection:
        """A line to a new actor. Raises `OSError` if Ray has gone."""
        return Client(self._socket)

    def close(self) -> None:
        self._janitor.clear_up()
        if self._relay:
            self._relay.kill()
            self._relay.wait()

    def _start(self, parcel: Parcel, cpus: int) -> list[dict[str, float]]:
        home, log = self._janitor.folder, self._janitor.folder / "relay.log"
        if self.address:
            environment, options = dict(os.environ), dict[str, Any](address=self.address)
            # Ray's usual 20 tries make a wrong token take a minute to show.
            environment.setdefault("RAY_NUM_REDIS_GET_RETRIES", "3")
        else:
            environment, options = private_ray(home)
            options["num_cpus"] = cpus
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(part).absolute()) for part in sys.path)
        environment["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"

        control, theirs = Pipe()
        descriptors = theirs.fileno(), parcel.file.fileno()
        script = Path(__file__).with_name("relay.py")
        with theirs, log.open("wb") as output:
            self._relay = subprocess.Popen(
                [sys.executable, "-P", script, *map(str, descriptors)],
                # Ray puts this first on the workers' path, where a user's server.py hides ours.
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._janitor.also_kill(self._relay.pid)
        seconds = _WAIT_FOR_A_HEAD
        with control:
            try:
                control.send((options, self._socket, parcel.pickled))
                answer = control.recv() if control.poll(seconds) else f"no answer in {seconds:g} s"
            except (OSError, EOFError):
                answer = log.read_text(errors="replace").strip().rpartition("\n")[2]
        if isinstance(answer, list):
            return answer
        why = answer.strip().rstrip(".")
        if self.address:
            raise RunError(
                f"RAY_ADDRESS: can't use {self.name} ({why}). Run this on one of its nodes, with "
                "its token if it has one; or unset RAY_ADDRESS to get a local Ray."
            )
        raise RunError(
            f"A local Ray could not start ({why}). Put that right, or leave out --runtime."
        )
