"""What a site remembers between rounds, on its own disk."""

import json
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path

from torch import Tensor

from tailflower_core.files import write_atomically, write_json
from tailflower_core.tensor_files import FORMAT_VERSION, load_tensors, save_tensors

ENTRY = "site.json"
KINDS = ("personal", "labels")


class History:
    """One kind of state, as a file for each round in which it changed.

    A round starts from the newest file of an earlier round. So playing a round again gives the
    same result, and the server can fall back to any checkpoint that it keeps.
    """

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder, self._kind = folder / "state", kind

    def path(self, round_: int) -> Path:
        return self._folder / f"{self._kind}-{round_:06d}.safetensors"

    def rounds(self) -> list[int]:
        if not self._folder.exists():
            return []
        files = self._folder.glob(f"{self._kind}-{'[0-9]' * 6}.safetensors")
        return sorted(int(file.stem[-6:]) for file in files)

    def newest(self, up_to: int) -> int | None:
        return max((round_ for round_ in self.rounds() if round_ <= up_to), default=None)

    def load(self, round_: int) -> dict[str, Tensor]:
        return load_tensors(self.path(round_), f"site's {self._kind} state")[0]

    def save(self, round_: int, tensors: Mapping[str, Tensor]) -> None:
        save_tensors(self.path(round_), f"site's {self._kind} state", tensors)

    def keep_only(self, checkpoints: Collection[int]) -> None:
        """Delete what none of these rounds needs."""
        rounds = self.rounds()
        needed = {max((r for r in rounds if r <= kept), default=None) for kept in checkpoints}
        for round_ in set(rounds) - needed:
            self.path(round_).unlink()

    def forget_from(self, round_: int) -> list[int]:
        """Delete what an earlier try at this round, or at later ones, left behind."""
        forgotten = [later for later in self.rounds() if later >= round_]
        for later in forgotten:
            self.path(later).unlink()
        return forgotten


def relabel_record(folder: Path, round_: int) -> Path:
    return folder / f"relabeled-{round_:06d}.csv"


def stored_fingerprint(folder: Path) -> str | None:
    """The fingerprint of the data with which the site entered this experiment, if it has."""
    path = folder / ENTRY
    entry = path.read_bytes() if path.exists() else b""
    return str(json.loads(entry)["data"]) if entry else None


def enter(folder: Path, fingerprint: str, parent: tuple[Path, int] | None, *, sync: bool) -> None:
    """Start an experiment's folder, with the state that the site had in the parent experiment."""
    if parent and stored_fingerprint(parent[0]) == fingerprint:
        source, round_ = parent
        for kind in KINDS:
            old, new = History(source, kind), History(folder, kind)
            for stored in old.rounds():
                if stored <= round_:
                    write_atomically(new.path(stored), old.path(stored).read_bytes())
        for record in source.glob("relabeled-*.csv"):
            if record.name <= relabel_record(source, round_).name:
                write_atomically(folder / record.name, record.read_bytes())
    joined = datetime.now(UTC).isoformat(timespec="microseconds")
    entry = {"version": FORMAT_VERSION, "data": fingerprint, "joined": joined}
    write_json(folder / ENTRY, entry, sync=sync)


def last_joined(home: Path) -> Path | None:
    """The folder of the experiment that the site entered last."""
    entries = [(json.loads(p.read_bytes())["joined"], p.parent) for p in home.glob(f"*/{ENTRY}")]
    return max(entries)[1] if entries else None
