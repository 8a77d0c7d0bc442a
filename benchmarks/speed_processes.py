"""Running a command or a function in other processes, and leaving none behind. Needs Linux."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from threading import Event

PR_SET_CHILD_SUBREAPER = 36


def descendants(pid: int) -> list[int]:
    children = []
    with contextlib.suppress(OSError):
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):  # The thread has just ended.
                children += map(int, path.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def kill_descendants() -> None:
    for pid in descendants(os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def owning_descendants():
    """Orphans come to this process and not to init, so they are measured and ended too."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        with contextlib.suppress(ChildProcessError):
            while True:
                kill_descendants()
                os.wait()


def apart(function, *arguments, timeout: float | None = None):
    """Call it in a fork, so that its imports, threads and crashes stay out of this process."""
    fork = multiprocessing.get_context("fork")
    with owning_descendants(), ProcessPoolExecutor(1, mp_context=fork) as pool:
        try:
            return pool.submit(function, *arguments).result(timeout)
        finally:
            kill_descendants()


def proportional_mebibytes(pid: int) -> float:
    with contextlib.suppress(OSError, IndexError):
        return (
            int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
        )
    return 0.0


def peak_memory(ended: Event) -> float:
    """Reading a process's pages takes time, so the pauses keep this to 2 % of one core."""
    peak, pause = 0.0, 0.2
    while not ended.wait(pause):
        before = time.thread_time()
        peak = max(peak, sum(map(proportional_mebibytes, descendants(os.getpid()))))
        pause = max(0.2, 50 * (time.thread_time() - before))
    return peak


def measure(command: list, folder: Path, log: Path) -> dict[str, float]:
    """Its seconds, and the peak PSS of all its processes together."""
    ended = Event()
    with owning_descendants(), log.open("wb") as output, ThreadPoolExecutor(1) as watcher:
        peak, started = watcher.submit(peak_memory, ended), time.perf_counter()
        try:
            subprocess.run(command, cwd=folder, stdout=output, stderr=output, check=True)
        finally:
            ended.set()
        return {"seconds": time.perf_counter() - started, "mebibytes": peak.result()}
