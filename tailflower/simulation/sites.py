"""The simulated sites, behind the real ClientApp."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from client.app import create_app
from client.site import Site
from client.together import train_ahead
from client.workbench import Workbench
from strategies.base import wire
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.engine.devices import find_device

_FIRST_NODE_ID = 1001
_UNSAFE = re.compile(r'^\.|[%/\\:*?"<>|\x00-\x1f]')


def site_folder(run: Path, name: str) -> Path:
    """A site's name can come from the user's data, and must not lead out of the folder."""
    return run / "clients" / _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


class SimulatedSites:
    """Answers a message as the site that it is for. Each worker process gets a copy."""

    def __init__(
        self, data: FederatedData, runs: dict[str, Path], home: Path, config: Config
    ) -> None:
        """`runs` gives the run folder of this experiment, and of its parent, by id."""
        self._data, self.runs, self.home, self._config = data, runs, home, config
        self.names = dict(enumerate(data.shards, start=_FIRST_NODE_ID))
        self.restarts = Counter[int]()
        self._sites: dict[int, Site] = {}

    def __call__(self, bundle: Sequence[Message]) -> list[Message]:
        """The replies to some messages. If they order training, their sites train together."""
        nodes = [message.metadata.dst_node_id for message in bundle]
        if len(bundle) > 1 and bundle[0].metadata.message_type == wire.TRAIN:
            train_ahead([self._site(node) for node in nodes], bundle[0])
        return [
            self._app(message, Context(message.metadata.run_id, node, {}, RecordDict(), {}))
            for node, message in zip(nodes, bundle, strict=True)
        ]

    def restart(self, node: int) -> None:
        self._sites.pop(node, None)
        self.restarts[node] += 1

    def folder(self, node: int) -> Path:
        return site_folder(self.home, self.names[node])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._data, self.runs, self.home, self._config)

    @cached_property
    def _app(self) -> ClientApp:
        return create_app(lambda context: self._site(context.node_id), raise_errors=True)

    @cached_property
    def _workbench(self) -> Workbench:
        config, device = self._config, find_device(self._config.device)
        return Workbench(config.threads or 1, None, None, engine=config.engine, device=device)

    def _site(self, node: int) -> Site:
        if node not in self._sites:
            name = self.names[node]
            self._sites[node] = Site(
                name,
                lambda schema: self._data.site(name),
                self.folder(node),
                self._workbench,
                folders=lambda experiment: site_folder(self.runs[experiment], name),
                simulated=True,
            )
        return self._sites[node]
