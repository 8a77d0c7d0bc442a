"""The launcher's side of supervision: start a worker, restart it after a crash, and stop it."""

import contextlib
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from typing import IO, Self

from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError, RunError

MOST_RESTARTS = 3
RESTART_WINDOW_SECONDS = 600.0
STOP_SECONDS = 8.0  # Within the 10 s that a container engine allows before it kills.
POLL_SECONDS = 0.05

log = logging.getLogger("tailflower")


class Supervisor:
    """Keeps `entry` ("module:function") running in a worker that cannot outlive this process.

    The function is called with the post and `arguments`. If it returns, or raises one of our
    errors, that is the outcome. Any other end is a crash, and the worker is started again.
    """

    def __init__(
        self,
        name: str,
        entry: str,
        arguments: Mapping[str, object],
        post: Post,
        *,
        output: IO[bytes] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.post = name, post
        self._job = {"entry": entry, "out": str(post.out), "arguments": dict(arguments)}
        self._output = output
        self._environment = {
            "FLWR_LOG_LEVEL": "ERROR",
            **os.environ,
            **(environment or {}),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_HOME": str(post.folder / "flower"),
        }
        self._crashes: list[float] = []
        self._ended = False

    def __enter__(self) -> Self:
        self._claim = self.post.claim()
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            self._clear_away()
            if not self._ended:
                self._end("stopped")
        finally:
            self._lifeline.close()
            os.close(self._claim)

    def has_completed(self) -> bool:
        """Restart the worker if it has crashed, and raise its error if it has failed."""
        if self._ended or self._process.poll() is None:
            return self._ended
        self._clear_away()
        outcome = self._outcome() or self._restart()
        if outcome is None:
            return False
        exit_status, error = outcome
        self._end("failed" if exit_status else "completed", error)
        if exit_status:
            raise (InputError if exit_status == InputError.exit_status else RunError)(error)
        return True

    def run(self) -> bool:
        """Supervise until the work is complete (True) or a stop is asked for (False)."""
        with _stop_signals() as signalled, self:
            while not self.has_completed():
                time.sleep(POLL_SECONDS)
                if signalled or self.post.stop_request.exists():
                    return False
        return True

    def _start(self) -> None:
        self.post.update(name=self.name, state="starting", health=None, launcher_pid=os.getpid())
        self._cleared = False
        self._lifeline, theirs = socket.socketpair()
        # -P keeps a user's own server.py or client.py from hiding our packages.
        command = [sys.executable, "-P", "-m", "tailflower_core.deployment.worker"]
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), json.dumps(self._job)],
                pass_fds=(theirs.fileno(), self._claim),
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=self._environment,
                start_new_session=True,
            )

    def _clear_away(self) -> None:
        """End the worker and whatever it has started."""
        if not self._cleared:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._cleared = True

    def _outcome(self) -> tuple[int, str] | None:
        try:
            exit_status, error = json.loads(self._lifeline.recv(1 << 20, socket.MSG_DONTWAIT))
        except (ValueError, OSError):
            return None
        return exit_status, error

    def _restart(self) -> tuple[int, str] | None:
        now, code = time.monotonic(), self._process.returncode
        self._crashes = [*(at for at in self._crashes if now - at < RESTART_WINDOW_SECONDS), now]
        how = f"signal {-code}" if code < 0 else f"exit status {code}"
        if len(self._crashes) > MOST_RESTARTS:
            hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
            return 1, (
                f"{self.name}: its worker ended {len(self._crashes)} times in "
                f"{RESTART_WINDOW_SECONDS / 60:.0f} minutes, last with {how}.{hint} "
                "Remove the cause shown in its log, and start it again to resume."
            )
        log.warning("%s: its worker ended with %s. Starting it again.", self.name, how)
        self._lifeline.close()
        self._start()
        return None

    def _end(self, state: str, error: str = "") -> None:
        self._ended = True
        with contextlib.suppress(OSError):  # A full disk must not hide the outcome.
            self.post.update(state=state, detail=error, health=None)


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(each, lambda number, _: received.append(number)) for each in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
