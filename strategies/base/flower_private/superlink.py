"""Flower's SuperLink as an ASGI application, with node authentication on and no SuperExec."""

import asyncio
import contextlib
import time

from fastapi import HTTPException
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.logger import update_console_handler
from flwr.superlink.main import create_app
from flwr.superlink.routers.fleet.router import router
from starlette.middleware import Middleware
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from strategies.base.flower_private.link_state import ResidentLinkState

KEY_HEADER: str = FLEET_HTTP_PUBLIC_KEY_HEADER
FLEET_PATHS = frozenset(
    route.path
    for route in router.routes
    if isinstance(route, Route) and not route.path.endswith("register-node")
)
"""The Fleet API, less the two calls with which a node would register or remove itself."""

_HOLD_SECONDS = 25.0  # A SuperNode gives up on a call after 30 s.


def create_superlink(state: ResidentLinkState) -> ASGIApp:
    """The result also serves the Control and Runtime APIs: put a gateway in front of it."""
    update_console_handler(colored=False)
    app = create_app()
    app.state.linkstate_factory.state_instance = state
    app.state.enable_supernode_auth = True
    # Last is innermost: these calls have been parsed, and their node has been authenticated.
    app.user_middleware.append(Middleware(_AuthenticatedCalls, state=state))
    return app


class _AuthenticatedCalls:
    """Holds an idle node's call until it has work, and keeps a node from replying as another."""

    def __init__(self, app: ASGIApp, state: ResidentLinkState) -> None:
        self._app, self._state = app, state
        self._held: dict[int, asyncio.Event] = {}
        # Starlette builds its middleware at the first call, within the server's event loop.
        self._loop = asyncio.get_running_loop()
        state.wake = self._wake

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = scope["state"].get("protobuf_request")
        if node := getattr(request, "node", None):
            self._state.last_contact[node.node_id] = time.time()
        about = [message.metadata for message in getattr(request, "messages_list", ())]
        run_id = self._state.run_id
        if any(getattr(part, "run_id", run_id) != run_id for part in (request, *about)):
            raise HTTPException(403, "That run ended when the server was last started.")
        if isinstance(request, PullMessagesRequest):
            await self._hold(request.node.node_id)
        elif isinstance(request, PushMessagesRequest):
            senders = [message.src_node_id for message in about]
            ids = [message.message_id for message in about]
            roots = [tree.object_id for tree in request.message_object_trees]
            if senders != [request.node.node_id] or ids != roots:
                raise HTTPException(400, "A node sends one reply at a time, under its own id.")
        await self._app(scope, receive, send)

    async def _hold(self, node_id: int) -> None:
        # A SuperNode that is told there is no work sleeps for 3 s, which would dominate a round.
        self._release(node_id)
        held = self._held[node_id] = asyncio.Event()
        node = self._state.nodes.get(node_id)
        self._state.on_idle(node_id)
        if not self._state.has_work(node_id):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(held.wait(), _HOLD_SECONDS)
        if self._held[node_id] is not held:
            raise HTTPException(409, "A newer call by this node has taken over.")
        if node is None or self._state.nodes.get(node_id) is not node:
            raise HTTPException(410, "This key has been revoked.")

    def _wake(self, node_id: int) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._release_if_due, node_id)

    def _release_if_due(self, node_id: int) -> None:
        if self._state.has_work(node_id) or node_id not in self._state.get_nodes(
            self._state.run_id
        ):
            self._release(node_id)

    def _release(self, node_id: int) -> None:
        if held := self._held.get(node_id):
            held.set()
