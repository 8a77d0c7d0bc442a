"""Seeing and stopping a server or a client that runs in another process."""

import time
from pathlib import Path
from typing import Any

from tailflower_core.deployment import DEFAULT_OUT
from tailflower_core.deployment.post import ENDED, Post
from tailflower_core.deployment.supervisor import POLL_SECONDS, STOP_SECONDS
from tailflower_core.errors import InputError, RunError


def find_post(folder: Path) -> Post:
    """`folder` is what was given to --out, or else the kit."""
    for out in (folder, folder / DEFAULT_OUT):
        if (post := Post(out)).exists():
            return post
    raise InputError(
        f"No server or client has been started in {folder}. Give its kit, or the folder that was "
        "given to its --out."
    )


def read_status(post: Post) -> dict[str, Any]:
    running, status = post.is_running(), post.read()
    if not running:
        for site in status.get("sites", {}).values():
            site["online"] = False
        if status.get("state") not in ENDED:
            status |= {"state": "killed", "health": None, "detail": "Start it again to resume."}
    return status


def describe(status: dict[str, Any]) -> str:
    headline = f"{status['name']}: {status['state']}"
    if "rounds" in status:
        headline += f", {status.get('round', 0)} of {status['rounds']} rounds done"
    elif "round" in status:
        headline += f", round {status['round']}"
    if "last_contact" in status:
        headline += f", last contact {_ago(status['last_contact'])}"
    lines = [headline, *filter(None, [status.get("detail")])]
    sites = status.get("sites", {})
    width = max(map(len, ["site", *sites]))
    if sites:
        lines += ["", f"{'site':{width}}  state    last contact"]
    for name, site in sites.items():
        state = "online" if site["online"] else "offline"
        lines.append(f"{name:{width}}  {state:7}  {_ago(site['last_contact'])}")
    return "\n".join(lines)


def is_healthy(status: dict[str, Any]) -> bool:
    from tailflower_core.deployment.health import is_serving

    return bool(status.get("health")) and is_serving(status["health"])


def stop(post: Post) -> bool:
    """Ask the launcher to end, and wait until it has. Return whether it was running."""
    if not post.is_running():
        return False
    post.stop_request.touch()
    limit = 2 * STOP_SECONDS
    deadline = time.monotonic() + limit
    while post.is_running():
        if time.monotonic() > deadline:
            raise RunError(
                f"Waited {limit:g} s for the launcher in {post.out} to end. Kill it (process "
                f"{post.read().get('launcher_pid')} where it runs); no finished round is lost."
            )
        time.sleep(POLL_SECONDS)
    return True


def _ago(moment: float | None) -> str:
    if moment is None:
        return "none since the server started"
    seconds = max(0.0, time.time() - moment)
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"
