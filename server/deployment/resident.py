"""The resident server: the ServerApp runs beside its SuperLink, and resumes whatever it finds."""

import json
import time
from collections.abc import Sequence
from typing import Any

from server.app import create_app
from server.clock import Clock
from server.deployment.fleet import Fleet
from server.exchange import Wait
from server.experiment import Experiment
from server.loop import RoundLoop
from server.observer import Observer, Observers
from server.run_folder import SUMMARY, RunFolder
from strategies.base.resolving import resolve, resolve_strategy
from tailflower_core.config.settings import Config
from tailflower_core.data.deployed import read_server_data
from tailflower_core.deployment.health import HealthService
from tailflower_core.deployment.kits import ServerKit
from tailflower_core.deployment.post import Post
from tailflower_core.errors import TailflowerError
from tailflower_core.text import listing

_LINGER_SECONDS = 30.0


def serve(
    post: Post, kit: ServerKit, config: Config, observer: Observer, listen: str | None, health: str
) -> None:
    data = read_server_data(resolve_strategy(config))
    for note in data.notes:
        observer.note(note)
    resolved = resolve(config, data.schema)
    experiment = Experiment(resolved, data.schema, data.test, data.fingerprint())
    fleet, observer = Fleet(kit, post), Observers(observer, _Status(post))
    # The port is taken first, so that a server that cannot listen leaves no run behind.
    with (
        HealthService(post, health) as service,
        fleet.open(listen),
        RunFolder.open(post.out, experiment, resume=True) as folder,
    ):
        loop = RoundLoop(folder, lambda: fleet.names, observer)
        observer.note(f"Serving {listing(sorted(fleet.names.values()))} at {kit.card.address}.")
        service.set_serving(True)
        if loop.done == loop.method.rounds and _all_have_finished(folder, fleet, loop.done):
            observer.note("This run is complete. Raise train.rounds to go on with it.")
            _send_home(fleet, observer, min(_LINGER_SECONDS, resolved.policy.join_wait))
        else:
            conduct(loop, fleet)


def conduct(loop: RoundLoop, fleet: Fleet) -> None:
    """Run the ServerApp, and let the sites end as it did. After a stop or a crash they wait."""
    try:
        create_app(loop)(fleet.grid, fleet.grid.context)
    except TailflowerError:
        fleet.dismiss(completed=False)
        raise
    fleet.dismiss(completed=True)


def _all_have_finished(folder: RunFolder, fleet: Fleet, rounds: int) -> bool:
    try:
        summary = json.loads((folder.path / SUMMARY).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    is_final = summary["status"] == "finished" and summary["rounds"] == rounds
    return is_final and set(fleet.names.values()) <= summary["sites"]["each"].keys()


def _send_home(fleet: Fleet, observer: Observer, seconds: float) -> None:
    """Sites that were started again with the server would otherwise wait for it in vain."""
    wait = Wait(seconds, "to hear that it is over", Clock(), observer)
    left = set(fleet.names.values())
    while (left := left - fleet.dismiss(completed=True)) and not wait.over:
        wait.pause(sorted(left))
        time.sleep(0.2)


class _Status(Observer):
    def __init__(self, post: Post) -> None:
        self._post = post

    def started(self, done: int, rounds: int) -> None:
        self._post.update(state="gathering", round=done, rounds=rounds)

    def attempt_started(self, round_: int, attempt: int) -> None:
        self._post.update(state="training", detail="")

    def waiting(self, sites: Sequence[str], what: str, seconds_left: float) -> None:
        whom = listing(list(sites))
        self._post.update(detail=f"Waiting up to {seconds_left:.0f} s for {whom} {what}.")

    def round_finished(self, metrics: dict[str, Any]) -> None:
        self._post.update(round=metrics["round"], detail="")

    def closing(self) -> None:
        self._post.update(state="closing", detail="")
