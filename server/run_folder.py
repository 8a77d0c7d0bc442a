"""A run's folder. It belongs to one process at a time, and is never overwritten."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from server.checkpoints import Checkpoints
from server.experiment import Experiment
from server.lineage import RECORD, RunRecord, check_resume, find_parent, parent_folder
from tailflower_core.config.yaml_files import dump_yaml
from tailflower_core.errors import InputError
from tailflower_core.files import read_lines, write_atomically, write_json
from tailflower_core.plan import Plan
from tailflower_core.tensor_files import load_tensors

CONFIG, MODEL, SUMMARY = "config.yaml", "model.safetensors", "summary.json"
METRICS, TRACE = "metrics.jsonl", "trace.jsonl"
_OURS_BEFORE_A_RUN = {".lock", ".deployment", f".{RECORD}.partial"}


def check_vacant(path: Path, *, resume: bool) -> None:
    """Refuse a folder that holds anything but a run which is to be resumed."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a new folder.")
    if (path / RECORD).exists():
        if not resume:
            raise InputError(
                f"{path} already holds a run. Add --resume to go on with it, or give --out a new "
                "folder."
            )
    elif path.exists() and {entry.name for entry in path.iterdir()} - _OURS_BEFORE_A_RUN:
        raise InputError(f"{path} is not empty, and holds no run. Give --out a new folder.")


class RunFolder:
    def __init__(self, path: Path, experiment: Experiment, record: RunRecord) -> None:
        self.path, self.experiment, self.record = path, experiment, record
        self.checkpoints = Checkpoints(path)
        identity = {"experiment": record.experiment, "parent": record.parent}
        self.plan = Plan.of(experiment.config, experiment.schema).model_copy(update=identity)

    @classmethod
    @contextmanager
    def open(cls, path: Path, experiment: Experiment, *, resume: bool) -> Iterator["RunFolder"]:
        """Start a run in `path`, or with `resume` go on with the one there, if there is one."""
        config, fingerprint = experiment.config, experiment.fingerprint
        check_vacant(path, resume=resume)
        branching = config.start_from is not None and not Checkpoints(path).rounds()
        source, parent = find_parent(config, fingerprint) if branching else (None, None)
        with locked(path):
            check_vacant(path, resume=resume)
            identity = secrets.token_hex(8)
            if (path / RECORD).exists():
                stored = RunRecord.read(path)
                check_resume(path, stored, config, fingerprint)
                identity, parent = stored.experiment, parent or stored.parent
            record = RunRecord(
                experiment=identity,
                parent=parent,
                fingerprint=fingerprint,
                config=config,
                data=experiment.schema,
                class_counts=tuple(experiment.class_counts or ()) or None,
            )
            write_json(path / RECORD, record.model_dump(mode="json"))
            write_atomically(path / CONFIG, dump_yaml(config.model_dump(mode="json")))
            folder = cls(path, experiment, record)
            if source and parent:
                folder._inherit(source, parent.round)
            yield folder

    @property
    def lineage(self) -> dict[str, Path]:
        """This run's folder, and that of the run which it starts from, by experiment id."""
        runs, start_from = {self.plan.experiment: self.path}, self.experiment.config.start_from
        if self.plan.parent and start_from:
            runs[self.plan.parent.experiment] = parent_folder(start_from)
        return runs

    def rewind(self, done: int) -> int:
        """Drop what was logged after this round. Returns the next round's failed attempts."""
        _copy_lines(self.path / METRICS, self.path / METRICS, lambda line: line["round"] <= done)

        def failed_next(line: dict[str, Any]) -> bool:
            return bool(line["round"] == done + 1 and not line["applied"])

        trace = self.path / TRACE
        _copy_lines(trace, trace, lambda line: line["round"] <= done or failed_next(line))
        return sum(map(failed_next, read_lines(trace)))

    def _inherit(self, source: Path, round_: int) -> None:
        checkpoint = Checkpoints(source).path(round_)
        load_tensors(checkpoint, "checkpoint")  # Refuses a damaged one.
        for log in (METRICS, TRACE):
            _copy_lines(source / log, self.path / log, lambda line: line["round"] <= round_)
        write_atomically(self.checkpoints.path(round_), checkpoint.read_bytes())


def _copy_lines(source: Path, target: Path, keep: Callable[[dict[str, Any]], bool]) -> None:
    lines = (json.dumps(line) + "\n" for line in read_lines(source) if keep(line))
    write_atomically(target, "".join(lines))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path / ".lock", blocking=False, thread_local=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{path} is in use by another process. Wait for it to end, or give --out a new folder."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Give --out a folder that can be written."
        ) from None
    try:
        yield
    finally:
        lock.release()
