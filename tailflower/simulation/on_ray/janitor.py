"""A temporary folder that goes when its owner does, even if the owner is killed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Janitor:
    """A small process waits for the end of a pipe that only the owner holds, and then clears up."""

    def __init__(self, inside: str | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tailflower-", dir=inside))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def also_kill(self, group: int) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(f"{group}\n".encode())

    def clear_up(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()


def _clear_up_later(folder: Path) -> None:
    if os.fork():  # Ray kills the children of a worker that it ends, so this must not be one.
        return
    for group in sys.stdin.read().split():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(int(group), signal.SIGKILL)
    for _ in range(50):  # A process that is dying may still add a file.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    _clear_up_later(Path(sys.argv[1]))
