import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tailflower.deployment.watching import describe, is_healthy, read_status, stop
from tailflower_core.deployment.health import HealthService
from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError, RunError

LAUNCHER = """
import pathlib, sys
from tailflower_core.deployment.post import Post
from tailflower_core.deployment.supervisor import Supervisor
Supervisor("toy", "toy_workers:idle_with_a_child", {}, Post(pathlib.Path(sys.argv[1]))).run()
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.fixture
def launcher(tmp_path, eventually):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen([sys.executable, "-c", LAUNCHER, tmp_path], env=environment) as process:
        eventually(lambda: Post(tmp_path).read().get("state") == "idle")
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("number", "state"), [(signal.SIGKILL, "killed"), (signal.SIGTERM, "stopped")]
)
def test_no_descendant_outlives_its_launcher(launcher, tmp_path, eventually, number, state):
    post = Post(tmp_path)
    pids = [post.read()[key] for key in ("worker_pid", "child_pid")]
    assert all(map(is_alive, pids))
    launcher.send_signal(number)
    launcher.wait()
    eventually(lambda: not any(map(is_alive, pids)), 30)
    assert read_status(post)["state"] == state


def test_stop_ends_a_launcher_cleanly_and_only_once(launcher, tmp_path):
    post = Post(tmp_path)
    assert stop(post)
    assert launcher.wait() == 0
    assert describe(read_status(post)) == "toy: stopped"
    assert not stop(post)


def test_a_folder_serves_one_launcher_at_a_time(launcher, tmp_path):
    with pytest.raises(InputError, match="tailflower stop"):
        Post(tmp_path).claim()
    assert read_status(Post(tmp_path))["state"] == "idle"


def test_a_crashed_worker_is_started_again(toy_worker, tmp_path, eventually):
    eventually(toy_worker("crash", times=2).has_completed)
    assert (tmp_path / "out/starts").read_text() == "xxx"


def test_a_worker_that_keeps_crashing_fails_the_run(toy_worker, eventually):
    with pytest.raises(RunError, match="ended 4 times"):
        eventually(toy_worker("crash", times=99).has_completed)


def test_a_workers_error_becomes_the_launchers_and_shows_in_the_status(toy_worker, eventually):
    supervisor = toy_worker("refuse")
    with pytest.raises(InputError, match="no such file"):
        eventually(supervisor.has_completed)
    assert describe(read_status(supervisor.post)) == "out: failed\ndata.csv: no such file."


def test_health_follows_the_worker(tmp_path):
    post = Post(tmp_path)
    with HealthService(post, "127.0.0.1:0") as health:
        assert not is_healthy(post.read())
        health.set_serving(True)
        assert is_healthy(post.read())
    assert not is_healthy(post.read())
