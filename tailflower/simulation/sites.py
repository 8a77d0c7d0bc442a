"""The simulated sites, behind the real ClientApp."""

import re
from functools import cached_property
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from client.app import create_app
from client.site import Site
from client.workbench import Workbench
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData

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
        self._data, self._runs, self._home, self._config = data, runs, home, config
        self.names = dict(enumerate(data.shards, start=_FIRST_NODE_ID))
        self._sites: dict[int, Site] = {}

    def __call__(self, message: Message) -> Message:
        node = message.metadata.dst_node_id
        return self._app(message, Context(message.metadata.run_id, node, {}, RecordDict(), {}))

    def restart(self, node: int) -> None:
        self._sites.pop(node, None)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._data, self._runs, self._home, self._config)

    @cached_property
    def _app(self) -> ClientApp:
        workbench = Workbench(self._config.threads or 1, None, None, self._config.engine)

        def site_of(context: Context) -> Site:
            if context.node_id not in self._sites:
                name = self.names[context.node_id]
                self._sites[context.node_id] = Site(
                    name,
                    lambda schema: self._data.site(name),
                    site_folder(self._home, name),
                    workbench,
                    folders=lambda experiment: site_folder(self._runs[experiment], name),
                    keeps_global_model=False,
                )
            return self._sites[context.node_id]

        return create_app(site_of, raise_errors=True)
