"""The job of the worker under `tailflower server`."""

import logging
from pathlib import Path

from server.deployment.resident import serve
from server.deployment.settings import load_server_config
from server.observer import Observers
from tailflower.display.closing import show_result
from tailflower.display.progress import Progress
from tailflower.report.live import reporting
from tailflower.result import Result
from tailflower_core.deployment.kits import ServerKit
from tailflower_core.deployment.post import Post
from tailflower_core.engine.allocator import keep_freed_memory
from tailflower_core.text import printable


class _Logged(Progress):
    """A server runs for long and unwatched, so its progress is lines with the time on them."""

    def note(self, text: str) -> None:
        logging.getLogger("tailflower").info("%s", printable(text))


def run(
    post: Post, kit: str, config: str, changes: list[str], listen: str | None, health: str
) -> None:
    keep_freed_memory()
    settings = load_server_config(Path(config), changes)
    with reporting(post.out, settings) as report:
        observer = Observers(_Logged(post.out, quiet=True), report)
        serve(post, ServerKit.open(Path(kit)), settings, observer, listen, health)
    show_result(Result(post.out))
