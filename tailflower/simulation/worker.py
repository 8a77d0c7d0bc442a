"""A process that answers messages for its parent, and never outlives it.

It is a fresh interpreter. A fork would be unsafe once torch has started threads, and
`multiprocessing`'s spawn would run the user's script again. What passes between the two is
pickled; it is never stored and never leaves the machine.
"""

import contextlib
import io
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

_SHARED_FROM_BYTES = 2**20


class WorkerLostError(EOFError):
    """A worker died, and its work is still to be done."""


class Parcel:
    """An object for workers. Its large tensors lie in one unnamed file, which they all map."""

    def __init__(self, value: object) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        # At once, since the caller goes on to use the value, and may change it.
        self.pickled = self._pickle(value)

    def _pickle(self, whole: object) -> bytes:
        import torch

        file, places = self.file, dict[int, object]()

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> object:
                if not isinstance(value, torch.Tensor):
                    return None
                array = value.contiguous().numpy()
                if array.nbytes < _SHARED_FROM_BYTES:
                    return array
                if id(value) not in places:
                    places[id(value)] = (
                        file.seek(-(-file.tell() // 64) * 64),
                        array.dtype,
                        array.shape,
                    )
                    file.write(array.data)
                return places[id(value)]

        stream = io.BytesIO()
        Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(whole)
        file.flush()
        return stream.getvalue()


def open_parcel(pickled: bytes, mapped: Any) -> Any:
    """Set up a worker's process, and give it the parcel's value. `mapped` has its file's bytes."""
    from tailflower_core.engine.allocator import heavy_imports

    with heavy_imports():
        import numpy as np
        import torch

    torch.set_num_threads(1)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: Any) -> object:
            if isinstance(place, tuple):
                offset, dtype, shape = place
                place = np.frombuffer(mapped, dtype, int(np.prod(shape)), offset).reshape(shape)
            return torch.from_numpy(place)

    with heavy_imports():
        return Unpickler(io.BytesIO(pickled)).load()


_started_early: list[tuple[subprocess.Popen[bytes], Connection]] = []


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start the first worker's process now, so that it imports torch while this one does."""
    _started_early.append(_start())
    try:
        yield
    finally:
        end_head_start()


def end_head_start() -> None:
    """End that process, if no worker has taken it."""
    while _started_early:
        process, pipe = _started_early.pop()
        with process, pipe:
            process.kill()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        ours.send(sys.path)
    return process, ours


class Worker:
    """Calls the parcel's function in another process. Raises `WorkerLostError` if that died."""

    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel
        self._process, self._pipe = _started_early.pop() if _started_early else _start()

    def wait_until_ready(self) -> None:
        with _noticing_loss():
            self._pipe.send(sys.path)  # Again, as it may have gained the folder of the user's code.
            send_handle(self._pipe, self._parcel.file.fileno(), self._process.pid)
            self._pipe.send_bytes(self._parcel.pickled)
            self._pipe.recv()

    def __call__(self, argument: object) -> Any:
        with _noticing_loss():
            self._pipe.send(argument)
            return self._pipe.recv()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.communicate()
        self._pipe.close()


@contextlib.contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        raise WorkerLostError from error


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _serve(pipe: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.path[:] = pipe.recv()
    from tailflower_core.engine.allocator import heavy_imports

    with heavy_imports():
        import client.app  # noqa: F401
    sys.path[:] = pipe.recv()
    shared = recv_handle(pipe)
    size = os.fstat(shared).st_size
    mapped = mmap.mmap(shared, size, access=mmap.ACCESS_COPY) if size else b""
    function = open_parcel(pipe.recv_bytes(), mapped)
    pipe.send(None)
    while True:
        pipe.send(function(pipe.recv()))


if __name__ == "__main__":
    try:
        _serve(Connection(int(sys.argv[1])))
    finally:
        # Silently: the parent does the work again itself, and so meets any error first hand.
        os._exit(1)
