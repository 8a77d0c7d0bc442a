"""The federation that a test scripts and steps."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from server.observer import Observer
from strategies.base import wire
from strategies.base.method import Method
from strategies.base.registry import lend
from tailflower.result import Result
from tailflower.simulation.local import LocalFederation, simulated_experiment
from tailflower.simulation.sites import site_folder
from tailflower.testing.arrays import Labelled, from_arrays
from tailflower.testing.records import Client, Round, SeenMessage
from tailflower_core.config.faults import Faults
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate
from tailflower_core.engine.flat import GLOBAL
from tailflower_core.errors import InputError, suggest

Rounds = Iterable[int] | None

_SMALL = {
    "data": {"source": "digits", "imbalance": {"factor": 10}},
    "partition": {"alpha": 1.0},
    "model": {"name": "mlp"},
    "workers": 1,
    "threads": 1,
}


class Federation(Observer):
    """Sites `site-1` to `site-N` with skewed digits, or `sites` with arrays of the test's own.

    Other keywords are config sections, laid over the defaults key by key.
    """

    def __init__(
        self,
        *,
        rounds: int = 3,
        clients: int = 3,
        strategy: str | type[Method] | dict[str, Any] = "fedavg",
        sites: dict[str, Labelled] | None = None,
        test: Labelled | None = None,
        out: str | Path | None = None,
        resume: bool = False,
        **sections: Any,
    ) -> None:
        self.notes: list[str] = []
        self.messages: list[SeenMessage] = []
        self.rounds: list[Round] = []
        with ExitStack() as stack:
            choice: dict[str, Any] = {"name": strategy}
            if isinstance(strategy, dict):
                choice = dict(strategy)
            if isinstance(method := choice.get("name"), type):
                choice["name"] = f"{method.__name__}-{id(method):x}"
                stack.enter_context(lend(choice["name"], method))
            changes = {"train.rounds": rounds, "partition.clients": clients, "strategy": choice}
            for section, value in sections.items():
                inner = value.items() if isinstance(value, dict) else ()
                changes |= {f"{section}.{key}": v for key, v in inner} or {section: value}
            config = load_config(_SMALL, changes)
            self._data = from_arrays(config.seed, sites, test) if sites else federate(config)
            self.folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory()))
            experiment = simulated_experiment(config, self._data, self.folder)
            self._local = stack.enter_context(
                LocalFederation.open(experiment, self._data, self.folder, self, resume=resume)
            )
            self._local.grid.tap = lambda *event: self.messages.append(SeenMessage(*event))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    # Faults. Without `rounds`, one happens in every round.

    def drop(self, site: str, rounds: Rounds = None, *, attempts: Rounds = None) -> Self:
        """The message never reaches the site."""
        return self._script("drop", site, rounds, attempts)

    def delay(
        self,
        site: str,
        rounds: Rounds = None,
        *,
        seconds: float | None = None,
        attempts: Rounds = None,
    ) -> Self:
        """The site trains, and replies after `seconds`; by default, past the deadline."""
        return self._script("delay", site, rounds, attempts, seconds=seconds)

    def crash(self, site: str, rounds: Rounds = None, *, attempts: Rounds = None) -> Self:
        """The site trains and writes its state, then dies before it replies."""
        return self._script("crash", site, rounds, attempts)

    def duplicate(self, site: str, rounds: Rounds = None, *, attempts: Rounds = None) -> Self:
        return self._script("duplicate", site, rounds, attempts)

    def stale(self, site: str, rounds: Rounds = None, *, attempts: Rounds = None) -> Self:
        """The reply is for the round before."""
        return self._script("stale", site, rounds, attempts)

    def corrupt(
        self, site: str, rounds: Rounds = None, *, how: str = "nan", attempts: Rounds = None
    ) -> Self:
        """`how` is nan, inf, keys, shape, dtype, samples or size."""
        return self._script("corrupt", site, rounds, attempts, how=how)

    def restart_client(self, site: str, rounds: Rounds = None) -> Self:
        """The site loses its memory just before the round, and keeps its disk."""
        return self._script("restart", site, rounds, None)

    def join(self, site: str, round: int) -> Self:
        """The site first connects in this round."""
        return self._stage(join=self._local.grid.faults.join | {site: round})

    def restart_server(self, rounds: Rounds = None) -> Self:
        """Now; or in each of `rounds`, after the sites trained and before the round is applied."""
        if rounds is None:
            self._local.restart_server()
            return self
        return self._stage(server_restarts=[*self._local.grid.faults.server_restarts, *rounds])

    # Running

    def step(self) -> Round:
        """Play the next round. Raises `RunError` if it stays below the quorum."""
        if (done := self._local.loop.done) >= self._local.loop.method.rounds:
            raise InputError(f"All {done} rounds are played. Make the federation with more rounds.")
        self._local.run(until=done + 1)
        return self.rounds[-1]

    def run(self) -> Self:
        """Play the remaining rounds, and close the run as `simulate` does."""
        self._local.run()
        return self

    # Looking

    def round(self, number: int) -> Round:
        for played in self.rounds:
            if played.number == number:
                return played
        raise InputError(f"Round {number} has not been played here. Call step() or run() first.")

    def client(self, name: str) -> Client:
        if name not in self._data.shards:
            raise InputError(f"{name!r} is not a site. {suggest(name, self._data.shards)}")
        labels = self._data.train.targets[self._data.shards[name]]
        return Client(name, site_folder(self.folder, name), labels)

    @property
    def clients(self) -> list[Client]:
        return [self.client(name) for name in self._data.shards]

    @property
    def model(self) -> dict[str, Any]:
        """A copy of the global model's tensors, by name."""
        model = self._local.loop.model
        return {name: value.clone() for name, value in model.named(model.weights(GLOBAL)).items()}

    @property
    def now(self) -> float:
        """Seconds on the virtual clock, which moves only while the server waits."""
        return self._local.grid.clock.now()

    @property
    def result(self) -> Result:
        return Result(self.folder)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def round_finished(self, metrics: dict[str, Any]) -> None:
        number = metrics["round"]
        attempts = [line for line in self.result.trace if line["round"] == number]
        messages = [m for m in self.messages if m.round == number and m.type == wire.TRAIN]
        replies = {m.site: m.message for m in messages if m.is_reply}
        updates = {
            site: self._local.loop.model.named(
                wire.unpack(replies[site].content.array_records[wire.WEIGHTS])
            )
            for site in attempts[-1]["accepted"]
        }
        relabeled = [client.name for client in self.clients if number in client.relabeled_at]
        self.rounds.append(
            Round(number, attempts, metrics, self.model, updates, messages, relabeled)
        )

    def _script(self, kind: str, site: str, rounds: Rounds, attempts: Rounds, **more: Any) -> Self:
        fault = {"kind": kind, "site": site, "rounds": rounds, "attempts": attempts, **more}
        return self._stage(script=[*self._local.grid.faults.script, fault])

    def _stage(self, **changes: Any) -> Self:
        grid = self._local.grid
        grid.stage(Faults.parse(grid.faults.model_dump() | changes, prefix="faults."))
        return self
