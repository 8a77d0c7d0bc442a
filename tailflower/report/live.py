"""Keeps a run's report current while the run goes."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from server.observer import Observer, Observers
from tailflower.report import REPORT
from tailflower.report.run_facts import read_run
from tailflower.report.run_page import run_page
from tailflower.report.tensorboard_logs import TensorBoardLogs
from tailflower.simulation.ground_truth import GroundTruth
from tailflower_core.config.settings import Config
from tailflower_core.data.federation import FederatedData
from tailflower_core.errors import RunError
from tailflower_core.files import write_atomically

_SHARE_OF_TIME = 0.005
_LEAST_PAUSE = 2.0

logger = logging.getLogger("tailflower.report")


@contextmanager
def reporting(
    folder: Path, config: Config, data: FederatedData | None = None
) -> Iterator[Observer]:
    """An observer that writes the report, and TensorBoard's logs if the config asks for them.

    `data` is a simulator's. Nothing is written unless the run starts.
    """
    with ExitStack() as stack:
        report = LiveReport(folder, None if data is None else GroundTruth(folder, data))
        observers: list[Observer] = [report]
        if config.tensorboard:
            observers.append(stack.enter_context(closing(TensorBoardLogs(folder))))
        try:
            yield Observers(*observers)
        except BaseException as error:
            report.try_to_write("failed" if isinstance(error, Exception) else "interrupted")
            raise
        try:
            report.write(None)
        except OSError as error:
            raise RunError(
                f"{error.filename or folder}: {error.strerror or error}. The model and its scores "
                f"are saved. Put that right, then run: tailflower report {folder}"
            ) from error


class LiveReport(Observer):
    """Each write is followed by a pause in proportion to its cost, however long the run grows."""

    def __init__(self, folder: Path, truth: GroundTruth | None) -> None:
        self._folder, self._truth = folder, truth
        self._done: int | None = None
        self._stale, self._due = False, 0.0

    def started(self, done: int, rounds: int) -> None:
        self._changed(done)

    def round_finished(self, metrics: dict[str, Any]) -> None:
        self._changed(metrics["round"])

    def attempt_started(self, round_: int, attempt: int) -> None:
        self._stale |= attempt > 1
        self._catch_up()

    def waiting(self, sites: Sequence[str], what: str, seconds_left: float) -> None:
        self._catch_up()

    def heard_from(self, site: str) -> None:
        self._catch_up()

    def write(self, status: str | None) -> None:
        if self._done is not None:
            if self._truth:
                self._truth.record(self._done)
            write_atomically(self._folder / REPORT, run_page(read_run(self._folder, status)))

    def try_to_write(self, status: str) -> None:
        """A report must neither stop the training nor hide why it stopped."""
        try:
            self.write(status)
        except Exception as error:
            logger.warning("%s was not brought up to date: %s", self._folder / REPORT, error)

    def _changed(self, done: int) -> None:
        self._done, self._stale = done, True
        self._catch_up()

    def _catch_up(self) -> None:
        if self._stale and (start := time.monotonic()) >= self._due:
            self.try_to_write("running")
            end = time.monotonic()
            self._stale, self._due = False, end + max(_LEAST_PAUSE, (end - start) / _SHARE_OF_TIME)
