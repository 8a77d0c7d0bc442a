"""Flower's own commands, on loopback, with the keys and certificates of Tailflower's kits."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tailflower.deployment.provisioning import free_port
from tailflower_core.deployment.kits import ServerKit, SiteKit


class StockFlower(contextlib.ExitStack):
    """Stock processes for the federation in `kits`. On exit it ends all that it has started."""

    def __init__(self, kits: Path) -> None:
        super().__init__()
        self._kits, self._server = kits, ServerKit.open(kits / "server")
        self._home = kits / "flower"
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(self._home),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        }

    def start_superlink(self) -> None:
        server, port = self._server, self._server.card.port
        self._home.mkdir()
        (self._home / "config.toml").write_text(
            f'[superlink.stock]\naddress = "{server.card.address}"\n'
            f"root-certificates = {json.dumps(str(server.authority_file))}\n"
        )
        self._start(
            *("flower-superlink", "--host", "127.0.0.1", "--port", port),
            *("--enable-supernode-auth", "--ssl-ca-certfile", server.authority_file),
            *("--ssl-certfile", server.certificate_file, "--ssl-keyfile", server.key_file),
        )
        for _ in range(1200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        for site in server.site_names():
            self._flwr("supernode", "register", server.public_key_file(site), "stock")

    def start_supernode(self, site: str) -> None:
        kit = SiteKit.open(self._kits / "sites" / site)
        self._start(
            *("flower-supernode", "--superlink", kit.card.address),
            *("--root-certificates", kit.authority_file),
            *("--auth-supernode-private-key", kit.key_file),
            *("--host", "127.0.0.1", "--port", free_port()),
        )

    def run(self, app: Path, **config: object) -> None:
        """Run the app to its end."""
        settings = " ".join(f"{key}={json.dumps(value)}" for key, value in config.items())
        self._flwr("run", app, "stock", "--stream", *(["--run-config", settings] if config else []))

    def _flwr(self, *arguments: object) -> None:
        with self._log() as log:
            command = ["flwr", *map(str, arguments)]
            subprocess.run(
                command, env=self._environment, stdout=log, stderr=log, check=True, timeout=3600
            )

    def _start(self, *command: object) -> None:
        with self._log() as log:
            process = subprocess.Popen(
                list(map(str, command)), env=self._environment, stdout=log, stderr=log
            )
        self.enter_context(process)
        self.callback(process.terminate)

    def _log(self):
        return (self._kits / "flower.log").open("ab")
