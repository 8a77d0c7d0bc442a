"""The standard gRPC health service (grpc.health.v1), and a check of it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tailflower_core.deployment.post import Post
from tailflower_core.errors import InputError

_Answer = health_pb2.HealthCheckResponse
_CHECK_SECONDS = 5.0


class HealthService:
    """Serves at `address` (port 0 takes a free one), and notes where in the post's status."""

    def __init__(self, post: Post, address: str) -> None:
        self._post, self._address = post, address
        self._servicer = health.HealthServicer()
        self._server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, self._server)
        self.set_serving(False)

    def __enter__(self) -> Self:
        try:
            port = self._server.add_insecure_port(self._address)
        except RuntimeError:
            raise InputError(
                f"--health: cannot listen on {self._address}. Give a free HOST:PORT."
            ) from None
        self._server.start()
        host = self._address.rpartition(":")[0]
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        self._post.update(health=f"{host}:{port}")
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop(grace=None)

    def set_serving(self, serving: bool) -> None:
        self._servicer.set("", _Answer.SERVING if serving else _Answer.NOT_SERVING)


def is_serving(address: str) -> bool:
    with grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        try:
            check = health_pb2_grpc.HealthStub(channel).Check
            answer = check(health_pb2.HealthCheckRequest(), timeout=_CHECK_SECONDS)
        except grpc.RpcError:
            return False
    return bool(answer.status == _Answer.SERVING)
