"""`metrics.jsonl`, as TensorBoard reads it."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from server.observer import Observer
from server.run_folder import METRICS
from tailflower.report.run_facts import scores_in
from tailflower.report.stored import numbers_of
from tailflower_core.errors import InputError
from tailflower_core.files import read_lines

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class TensorBoardLogs(Observer):
    def __init__(self, run: Path) -> None:
        if find_spec("tensorboard") is None:
            raise InputError(
                "tensorboard: TensorBoard is not installed. Run "
                "`pip install 'tailflower[tensorboard]'`, or set tensorboard=false."
            )
        self._run = run
        self._writer: SummaryWriter | None = None

    def started(self, done: int, rounds: int) -> None:
        """Write the logs anew, so that they hold each round that counts, and hold it once."""
        from torch.utils.tensorboard import SummaryWriter

        self.close()
        logs = self._run / "tensorboard"
        for earlier in logs.glob("events.out.tfevents.*"):
            earlier.unlink()
        # purge_step makes a TensorBoard that is already open forget the earlier file too.
        self._writer = SummaryWriter(str(logs), purge_step=0, flush_secs=5)
        for metrics in read_lines(self._run / METRICS):
            self.round_finished(metrics)

    def round_finished(self, metrics: dict[str, Any]) -> None:
        assert self._writer is not None
        train = {name: value for name, value in metrics.items() if name != "round"}
        for group, round_, values in [("train", metrics["round"], train), *scores_in(metrics)]:
            for name, value in numbers_of(values).items():
                self._writer.add_scalar(f"{group}/{name}", value, round_)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
