"""A run's progress: a bar on a terminal, and plain lines anywhere else."""

import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from rich import progress as bars
from rich.table import Column

from server.observer import Observer
from tailflower.display.terminal import duration, plain_console, written_scores
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.text import listing, printable


class Progress(Observer):
    def __init__(self, folder: Path, *, quiet: bool = False) -> None:
        self._folder = folder
        self._console = plain_console()
        self._console.quiet = quiet
        self._on_terminal = self._console.is_terminal and not quiet
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=12),
            bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._rounds, self._relabel_round = 0, 0
        self._ends: deque[float] = deque(maxlen=21)

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._on_terminal:
            self._bar.stop()
        if kind and not issubclass(kind, Exception) and self._ends:
            self.note(f"Stopped. To go on: tailflower simulate --out {self._folder} --resume")

    def introduce(self, config: Config, data: FederatedData) -> None:
        for note in data.notes:
            self.note(note)
        sizes, counts = [len(rows) for rows in data.shards.values()], data.class_counts()
        kind = "classes" if config.task == "classification" else "dominant labels"
        self.note(
            f"{Path(str(config.data.source)).name}: {len(data.train):,} training rows in "
            f"{len(counts)} {kind} of {max(counts):,} to {min(counts):,}; "
            f"{len(data.test):,} test rows."
        )
        self.note(
            f"{config.strategy.name}, {config.model.name}: {len(sizes):,} clients with "
            f"{min(sizes):,} to {max(sizes):,} rows."
        )
        if config.relabel and config.relabel.quantile:
            self._relabel_round = config.relabel.round

    def started(self, done: int, rounds: int) -> None:
        self._rounds = rounds
        self._ends.append(time.monotonic())
        self._bar.update(self._task, total=rounds or None, completed=done)
        self.note(f"Follow it in {self._folder / 'report.html'}")
        if done:
            self.note(f"Going on after round {done}.")

    def attempt_started(self, round_: int, attempt: int) -> None:
        if round_ == self._relabel_round and attempt == 1:
            self.note(f"Round {round_}: the clients re-label with FedReLa.")

    def waiting(self, sites: Sequence[str], what: str, seconds_left: float) -> None:
        self.note(f"Waiting up to {duration(seconds_left)} for {listing(list(sites))} {what}.")

    def note(self, text: str) -> None:
        self._console.print(printable(text))

    def round_finished(self, metrics: dict[str, Any]) -> None:
        self._ends.append(time.monotonic())
        round_, pace = metrics["round"], (self._ends[-1] - self._ends[0]) / (len(self._ends) - 1)
        scores = written_scores(metrics.get("test") or metrics.get("sites") or {})
        shown = (name for name in ("accuracy", "tail", "Chebyshev", "KL") if name in scores)
        parts = [
            f"round {round_:>{len(str(self._rounds))}}/{self._rounds}",
            *([f"loss {metrics['loss']:.3f}"] if "loss" in metrics else []),
            *(f"{name} {scores[name]:>5}" for name in shown),
            f"{duration(pace * (self._rounds - round_))} left",
        ]
        if self._on_terminal:
            self._bar.update(self._task, completed=round_, description="  ".join(parts))
        else:
            self.note("  ".join(parts))

    def closing(self) -> None:
        self._bar.update(self._task, description="the sites make and score their own models")
