"""The resident server: the ServerApp runs beside its SuperLink, and resumes whatever it finds."""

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
        was_complete = loop.method.rounds == loop.done and (post.out / SUMMARY).exists()
        if was_complete and loop.done:
            observer.note("This run is complete. Raise train.rounds to go on with it.")
        heard = conduct(loop, fleet)
        if was_complete:
            _send_home(fleet, heard, observer, min(_LINGER_SECONDS, resolved.policy.join_wait))


def conduct(loop: RoundLoop, fleet: Fleet) -> set[str]:
    """Run the ServerApp, and let the sites end as it did. After a stop or a crash they wait.

    Returns the sites that have heard that the run is complete.
    """
    try:
        create_app(loop)(fleet.grid, fleet.grid.context)
    except TailflowerError:
        fleet.dismiss(completed=False)
        raise
    return fleet.dismiss(completed=True)


def _send_home(fleet: Fleet, heard: set[str], observer: Observer, seconds: float) -> None:
    """Sites that were started again with the server would otherwise wait for it in vain."""
    wait = Wait(seconds, "to hear that it is over", Clock(), observer)
    left = set(fleet.names.values()) - heard
    while left and not wait.over:
        wait.pause(sorted(left))
        left -= fleet.dismiss(completed=True)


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
