"""The worker's side of supervision: run the job, report its outcome, and die with the launcher."""

import contextlib
import json
import logging
import os
import pkgutil
import signal
import socket
import sys
import threading
from pathlib import Path

from tailflower_core.deployment.post import Post
from tailflower_core.errors import TailflowerError

_LONGEST_ERROR = 4000  # The launcher reads the outcome after we end, so it must fit a buffer.


def main(lifeline: socket.socket, job: str) -> None:
    threading.Thread(target=_follow_launcher, args=(lifeline,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    show_log()
    order = json.loads(job)
    post = Post(Path(order["out"]))
    exit_status, text = 0, ""
    try:
        post.update(worker_pid=os.getpid())
        pkgutil.resolve_name(order["entry"])(post, **order["arguments"])
    except TailflowerError as error:
        exit_status, text = error.exit_status, str(error)
    except OSError as error:
        exit_status, text = 1, f"{error}."
    lifeline.sendall(json.dumps([exit_status, text[:_LONGEST_ERROR]]).encode())


def show_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("tailflower")
    log.handlers = [handler]
    log.setLevel(logging.INFO)


def _follow_launcher(lifeline: socket.socket) -> None:
    # However the launcher ends, the kernel closes its end. All state is written atomically.
    with contextlib.suppress(OSError):
        lifeline.recv(1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    with contextlib.suppress(SystemExit):
        main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
    sys.stdout.flush()
    os._exit(0)  # Unloading torch takes a second, and a stray thread would take for ever.
