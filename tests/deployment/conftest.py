import contextlib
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
