"""Every Ray here runs in a network namespace that has only loopback."""

import json
import os
import subprocess
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tailflower.simulation.on_ray.janitor import Janitor
from tailflower_core.files import read_lines


class Island:
    """A network namespace, and the processes that the test starts in it."""

    def __init__(self):
        user = ["--map-root-user"] if os.geteuid() else []
        self._holder = subprocess.Popen(
            ["unshare", "--net", *user, "sh", "-c", "ip link set lo up && echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._holder.stdout.readline() != b"up\n":
            raise OSError("unshare or ip failed")
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--net"]
        self._enter += ["--user", "--preserve-credentials"] if user else []
        self._janitor, self._started = Janitor("/tmp"), []
        self.folder = self._janitor.folder

    def start(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        options.setdefault("env", {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"})
        process = subprocess.Popen(
            [*self._enter, *map(str, command)], text=True, start_new_session=True, **options
        )
        self._janitor.also_kill(process.pid)
        self._started.append(process)
        return process

    def run(self, *command, status=0, **options):
        process = self.start(*command, **options)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == status, output
        return output

    def processes(self):
        ours, found = Path(f"/proc/{self._holder.pid}/ns/net").readlink(), []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "ns/net").readlink() == ours:
                    found.append(int(process.name))
        return [pid for pid in found if pid != self._holder.pid]

    def close(self):
        self._janitor.clear_up()
        for process in self._started:
            process.wait()
        self._holder.communicate()


@pytest.fixture
def island():
    if find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    try:
        made = Island()
    except OSError as error:
        pytest.skip(f"no network namespace can be made: {error}")
    yield made
    made.close()


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        for _ in range(2400):
            if condition():
                return
            time.sleep(0.05)
        pytest.fail("it never happened")

    return wait


@pytest.fixture(scope="session")
def assert_same_run(assert_same_bits):
    """The same files with the same content, but for times, the experiment's id and the config."""

    def content(path):
        if path.suffix == ".jsonl" or path.name in ("site.json", "summary.json"):
            lines = read_lines(path) if path.suffix == ".jsonl" else [json.loads(path.read_text())]
            timed = ("time", "joined", "seconds")
            return [{k: v for k, v in line.items() if k not in timed} for line in lines]
        return path.read_bytes()

    def check(first, second):
        names = sorted(path.relative_to(first) for path in first.rglob("*"))
        assert names == sorted(path.relative_to(second) for path in second.rglob("*"))
        for name in names:
            if name.parent.name == "checkpoints":
                assert_same_bits(load_file(first / name), load_file(second / name))
            elif (first / name).is_file() and name.stem not in ("run", "config", "report"):
                assert content(first / name) == content(second / name), name

    return check
