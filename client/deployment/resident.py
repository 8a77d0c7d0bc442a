"""The resident trainer: torch, the model and the data are loaded once, and serve every round."""

import logging
from functools import partial
from pathlib import Path

from client.app import create_app, record_sent
from client.deployment.connection import Connection
from client.deployment.settings import SiteSettings
from client.site import Site
from client.workbench import Workbench
from tailflower_core.data.deployed import read_site_data
from tailflower_core.data.federation import SiteData
from tailflower_core.data.schema import Schema
from tailflower_core.deployment.health import HealthService
from tailflower_core.deployment.kits import SiteKit
from tailflower_core.deployment.post import Post
from tailflower_core.engine.allocator import keep_freed_memory
from tailflower_core.engine.cores import available_cores
from tailflower_core.engine.devices import find_device
from tailflower_core.text import printable

log = logging.getLogger("tailflower")


def run(post: Post, kit: str, settings: str, patience: float, health: str) -> Path | None:
    """Take part in a run. Returns the site's folder for it, unless it was already over."""
    site_kit, own = SiteKit.open(Path(kit)), SiteSettings.read(Path(settings))
    used: list[Path] = []

    def folder_of(experiment: str) -> Path:
        used[:] = [post.out / experiment]
        return used[0]

    site = Site(
        site_kit.name,
        partial(_read, own),
        post.out,
        Workbench(
            own.threads or available_cores(),
            own.allow_code,
            own.share.disclosures,
            device=find_device(own.device),
        ),
        folders=folder_of,
        shares_scores=own.share.scores,
        shares_class_counts=own.share.class_counts,
    )
    serve(site, site_kit, post, patience, health)
    return used[0] if used else None


def serve(site: Site, kit: SiteKit, post: Post, patience: float, health: str) -> None:
    keep_freed_memory()
    with HealthService(post, health) as service:
        connection = Connection(
            kit,
            post,
            create_app(lambda context: site),
            set_serving=service.set_serving,
            record_sent=partial(record_sent, site),
        )
        connection.serve(patience)


def _read(settings: SiteSettings, schema: Schema) -> SiteData:
    data, notes = read_site_data(
        settings.data, schema, test=settings.test, holdout=settings.holdout
    )
    for note in notes:
        log.info("%s", printable(note))
    log.info("Read %d rows for training, and %d held out.", len(data.train), len(data.held_out))
    return data
