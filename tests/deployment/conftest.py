import contextlib
import subprocess
import time
from pathlib import Path

import pytest

from tailflower_core.deployment.post import Post
from tailflower_core.deployment.supervisor import Supervisor


@pytest.fixture(scope="session")
def eventually():
    """Returns the condition's first true value. The limit only keeps a failure from hanging."""

    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def toy_worker(tmp_path):
    """Starts a function of toy_workers.py under a supervisor."""
    with contextlib.ExitStack() as stack:

        def start(function, out="out", **arguments):
            supervisor = Supervisor(
                out,
                f"toy_workers:{function}",
                arguments,
                Post(tmp_path / out),
                environment={"PYTHONPATH": str(Path(__file__).parent)},
            )
            return stack.enter_context(supervisor)

        yield start


class Deployment:
    """Starts `tailflower server` and `tailflower client` from the kits in `folder`/kits."""

    def __init__(self, folder, executable):
        self.kits, self.run = folder / "kits", folder / "kits/server/run"
        self._folder, self._executable = folder, executable
        self.processes = {}

    def server(self, *arguments):
        self._start("server", "server", self.kit("server"), *arguments)

    def client(self, name, *arguments):
        self._start(name, "client", self.kit(name), *arguments)

    def kit(self, name):
        return self.kits / ("server" if name == "server" else f"sites/{name}")

    def status(self, name):
        return Post(self.kit(name) / "run").read()

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def stop(self, name):
        subprocess.run([self._executable, "stop", self.kit(name)], check=True)
        self.expect_exit(name, 0)

    def expect_exit(self, name, status):
        assert self.processes[name].wait(300) == status, self.log(name)

    def _start(self, name, *arguments):
        with (self._folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [self._executable, *arguments], cwd=self._folder, stdout=log, stderr=log
            )


@pytest.fixture
def deployment(tmp_path, executable):
    deployment = Deployment(tmp_path, executable)
    yield deployment
    for name in deployment.processes:
        deployment.kill(name)
