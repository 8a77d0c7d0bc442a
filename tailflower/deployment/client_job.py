"""The job of the worker under `tailflower client`."""

import logging

from client.app import LOG
from client.deployment import resident
from client.site import SCORES
from tailflower.report import write_site_report
from tailflower_core.deployment.post import Post
from tailflower_core.errors import RunError


def run(post: Post, kit: str, settings: str, patience: float, health: str) -> None:
    folder = resident.run(post, kit, settings, patience, health)
    log = logging.getLogger("tailflower")
    if folder and (folder / SCORES).exists():
        write_site_report(folder)
        log.info("The run is complete. This site's models and its report are in %s", folder)
    elif folder:
        raise RunError(
            f"The run has ended without this site, which has no final model. Put right what "
            f"{post.out / LOG} says, then start the server and this site again."
        )
    else:
        log.info("The run is complete. What this site has kept of it is in %s", post.out)
