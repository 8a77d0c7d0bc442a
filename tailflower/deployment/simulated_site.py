"""The job of each site's worker in the `processes` runtime."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from client.deployment.resident import serve
from client.site import Site
from client.workbench import Workbench
from tailflower_core.data.deployed import read_site_data
from tailflower_core.data.federation import SiteData
from tailflower_core.data.samples import Samples
from tailflower_core.deployment import DEFAULT_HEALTH, DEFAULT_PATIENCE
from tailflower_core.deployment.kits import SiteKit
from tailflower_core.deployment.post import Post
from tailflower_core.engine.devices import find_device
from tailflower_core.files import write_json


def run(
    post: Post,
    kit: str,
    name: str,
    data: str,
    origin: str,
    home: str,
    folders: dict[str, str],
    threads: int,
    engine: str,
    device: str,
) -> None:
    """`folders` gives the site's folder in this experiment, and in its parent, by id."""
    logging.getLogger("tailflower").setLevel(logging.WARNING)
    site = Site(
        name,
        lambda schema: _at_origin(read_site_data(Path(data), schema)[0], Path(origin)),
        Path(home),
        Workbench(threads, None, None, engine=engine, device=find_device(device)),
        folders=lambda experiment: Path(folders[experiment]),
        simulated=True,
    )
    serve(site, SiteKit.open(Path(kit)), post, DEFAULT_PATIENCE, DEFAULT_HEALTH)


def save_origin(path: Path, samples: Samples) -> None:
    """Note the names that a partition's rows have in the user's data, for its re-label record."""
    names = samples.names
    write_json(path, [] if names is None else [(row, names[row]) for row in samples.rows.tolist()])


def _at_origin(data: SiteData, path: Path) -> SiteData:
    if not (known := dict(json.loads(path.read_bytes()))):
        return data
    names = [known.get(row, "") for row in range(max(known) + 1)]
    return data._replace(train=replace(data.train, names=names))
