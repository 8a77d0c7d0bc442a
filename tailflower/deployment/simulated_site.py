"""The job of each site's worker in the `processes` runtime."""

import json
import logging
from pathlib import Path

import torch

from client.deployment.resident import serve
from client.site import Site
from client.workbench import Workbench
from tailflower_core.data.deployed import read_site_data
from tailflower_core.data.federation import SiteData
from tailflower_core.data.samples import Samples
from tailflower_core.deployment import DEFAULT_HEALTH, DEFAULT_PATIENCE
from tailflower_core.deployment.kits import SiteKit
from tailflower_core.deployment.post import Post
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
) -> None:
    """`folders` gives the site's folder in this experiment, and in its parent, by id."""
    logging.getLogger("tailflower").setLevel(logging.WARNING)
    site = Site(
        name,
        lambda schema: _at_origin(read_site_data(Path(data), schema)[0], Path(origin)),
        Path(home),
        Workbench(threads, own_code=None),
        folders=lambda experiment: Path(folders[experiment]),
        keeps_global_model=False,
    )
    serve(site, SiteKit.open(Path(kit)), post, DEFAULT_PATIENCE, DEFAULT_HEALTH)


def save_origin(path: Path, samples: Samples) -> None:
    """Note where a partition's rows lie in the user's data, which its re-labels must refer to."""
    rows = samples.rows.tolist()
    names = None if samples.names is None else [samples.names[row] for row in rows]
    write_json(path, {"rows": rows, "names": names})


def _at_origin(data: SiteData, path: Path) -> SiteData:
    origin, train = json.loads(path.read_bytes()), data.train
    rows = torch.tensor(origin["rows"], dtype=torch.int64)
    length = max(origin["rows"], default=-1) + 1
    # The other sites' rows are never touched, so they take no memory.
    inputs = train.inputs.new_empty((length, *train.inputs.shape[1:]))
    inputs[rows] = train.inputs
    names = None
    if origin["names"] is not None:
        known = dict(zip(origin["rows"], origin["names"], strict=True))
        names = [known.get(row, "") for row in range(length)]
    return data._replace(train=Samples(inputs, train.targets, rows, names))
