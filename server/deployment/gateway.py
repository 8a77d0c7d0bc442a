"""The server's one port: TLS, the Fleet API alone, and registered keys alone."""

import base64
import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Iterator

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from strategies.base.flower_private.superlink import FLEET_PATHS, KEY_HEADER
from tailflower_core.deployment.kits import ServerKit, require_private
from tailflower_core.errors import InputError

LARGEST_REQUEST = 16 * 2**20  # Flower sends arrays in chunks of 5 MiB.


class Gateway:
    """Turns a request away on its headers, before the SuperLink reads any of its body."""

    def __init__(self, superlink: ASGIApp, is_admitted: Callable[[bytes], bool]) -> None:
        self._superlink, self._is_admitted = superlink, is_admitted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._superlink
        if refusal := self._refusal(scope):
            status, detail = refusal
            answer = JSONResponse({"detail": detail}, status)
        await answer(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if scope["method"] != "POST" or scope["path"] not in FLEET_PATHS:
            return 404, "Only Flower's Fleet API is served here."
        headers = Headers(scope=scope)
        try:
            key = base64.b64decode(headers.get(KEY_HEADER, ""))
        except ValueError:
            key = b""
        if not self._is_admitted(key):
            return 401, "This key is not registered."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal():
            return 411, "A request must state its length."
        if int(length) > LARGEST_REQUEST:
            return 413, f"A request may hold {LARGEST_REQUEST} bytes at most."
        return None


@contextlib.contextmanager
def serving(gateway: Gateway, kit: ServerKit, listen: str | None) -> Iterator[None]:
    require_private(kit.key_file)
    config = uvicorn.Config(
        gateway,
        ssl_certfile=kit.certificate_file,
        ssl_keyfile=kit.key_file,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError):
        raise InputError(
            f"{kit.certificate_file} and {kit.key_file.name} are missing, damaged or not a pair. "
            "Copy the kit again from where it was made."
        ) from None
    server = uvicorn.Server(config)
    with _listen(kit, listen) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            # Idle sites keep a call open, so there is no waiting for calls to end.
            server.should_exit = server.force_exit = True
            thread.join(timeout=1)


def _listen(kit: ServerKit, host: str | None) -> socket.socket:
    card = kit.card
    if host is None and card.is_local:
        host = card.hosts[0].replace("localhost", "127.0.0.1")
    elif host is None:
        host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, card.port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {card.port}: {error.strerror}. Free the port, or give "
            "an address of this machine with --listen."
        ) from None
