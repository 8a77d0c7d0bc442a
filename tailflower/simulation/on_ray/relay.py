"""The process that is Ray's driver. It passes bytes between sockets and actors.

Ray reads its settings from the environment once, takes over signals, and ends its driver when the
cluster goes away. None of that may happen to the user's process. Started by `cluster.py`.
"""

import contextlib
import importlib
import os
import sys
import threading
from multiprocessing.connection import Connection, Listener
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError


class Trainer:
    """The actor. Ray sends this class to the nodes; all else is installed there."""

    def ping(self) -> None:
        pass

    def load(self, request: bytes, pickled: bytes, tensors: Any) -> bytes:
        importlib.import_module("tailflower.shadowing").check_nothing_is_in_the_way()
        self._node = importlib.import_module("tailflower.simulation.on_ray.node").Node()
        return bytes(self._node.load(request, pickled, tensors))

    def answer(self, job: bytes) -> bytes:
        return bytes(self._node.answer(job))


def _serve(pipe: Connection, actors: Any, parcel: list[Any]) -> None:
    """A connection has one actor, and each ends with the other."""
    with pipe, contextlib.suppress(OSError, EOFError):
        actor = actors.options(**pipe.recv()).remote()
        try:
            while True:
                method, *arguments = pipe.recv()
                arguments += parcel if method == "load" else []
                pipe.send(("done", ray.get(getattr(actor, method).remote(*arguments))))
        except RayTaskError as error:
            pipe.send(("broken", f"{type(error.cause).__name__}: {error.cause}"))
        except RayError as error:
            pipe.send(("lost", str(error)))
        finally:
            ray.kill(actor)


def _main(control: Connection, shared: int) -> None:
    options, socket, pickled = control.recv()
    try:
        ray.init(log_to_driver=False, **options)
    except Exception as error:
        control.send(str(error))
        return
    listener = Listener(socket, backlog=1024)
    control.send([node["Resources"] for node in ray.nodes() if node["Alive"]])

    # Each node's store gets one copy of the large tensors, which its workers map.
    with open(shared, "rb") as file:
        filled = os.fstat(shared).st_size > 0
        tensors = np.asarray(np.memmap(file, np.uint8, "r")) if filled else b""
        parcel = [ray.put(pickled), ray.put(tensors)]
    del tensors
    actors = ray.remote(Trainer)
    while True:
        threading.Thread(target=_serve, args=[listener.accept(), actors, parcel]).start()


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])), int(sys.argv[2]))
