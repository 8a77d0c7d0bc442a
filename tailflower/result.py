"""A run's folder, read from Python."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from tailflower_core.errors import InputError
from tailflower_core.files import read_lines


class Result:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / "config.yaml").exists():
            raise InputError(f"{self.folder} holds no run. Give a run's folder.")

    def __repr__(self) -> str:
        return f"Result({str(self.folder)!r})"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return dict(json.loads((self.folder / "summary.json").read_bytes()))

    @property
    def rounds(self) -> int:
        return int(self.summary["rounds"])

    @property
    def test(self) -> dict[str, Any]:
        """The last round's scores."""
        return dict(self.summary["test"])

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A record for each round."""
        return list(read_lines(self.folder / "metrics.jsonl"))

    @property
    def trace(self) -> list[dict[str, Any]]:
        """A record for each attempt at a round: who was sampled, accepted and left out."""
        return list(read_lines(self.folder / "trace.jsonl"))

    @cached_property
    def simulation(self) -> dict[str, Any] | None:
        """The sites' class counts and the labels moved; None for a deployed run."""
        path = self.folder / "simulation.json"
        return dict(json.loads(path.read_bytes())) if path.exists() else None
