"""The files through which a running server or client is seen and stopped.

They are files, not a port or a process id, so the folder's permissions decide who may use them,
and they work across the boundary of a container.
"""

import fcntl
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from tailflower_core.errors import InputError
from tailflower_core.files import write_json

STATUS_VERSION = 1
ENDED = ("completed", "stopped", "failed")
_CLAIM_SECONDS = 3.0  # The worker of a killed launcher takes a moment to follow it.


class Post:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / ".deployment"
        self.stop_request = self.folder / "stop"
        self._status_file = self.folder / "status.json"
        self._lock_file = self.folder / "lock"
        self._writing = threading.Lock()

    def exists(self) -> bool:
        return self._status_file.is_file()

    def claim(self) -> int:
        """Return a descriptor that keeps others out until every process holding it has ended."""
        # A site's folder holds its re-labels, and a log that can quote its data.
        for folder in (self.out, self.folder):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor = os.open(self._lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        deadline = time.monotonic() + _CLAIM_SECONDS
        while not _try_lock(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise InputError(
                    f"{self.out} is in use by a running Tailflower. End it with "
                    f"`tailflower stop {self.out}`, or choose another folder with --out."
                )
            time.sleep(0.05)
        self.stop_request.unlink(missing_ok=True)
        self._status_file.unlink(missing_ok=True)
        return descriptor

    def is_running(self) -> bool:
        with self._lock_file.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)

    def read(self) -> dict[str, Any]:
        try:
            status: dict[str, Any] = json.loads(self._status_file.read_bytes())
        except FileNotFoundError:
            return {}
        return status

    def update(self, **changes: object) -> None:
        with self._writing:
            status = self.read()
            changed = {"version": STATUS_VERSION, **status, **changes}
            if changed != status:
                write_json(self._status_file, changed)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
