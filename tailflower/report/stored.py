"""The files that a report is made from, and what it needs of each."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from tailflower_core.tensor_files import read_versioned

SIMULATION, GALLERY = "simulation.json", "gallery.json"
GALLERY_SIZE = 24
Scores = dict[str, Any]


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        if not path.is_file():
            return None
        return read_versioned(path, cls.model_validate)


class SiteMeans(Stored):
    """The scores that the sites sent at the end, by model."""

    each: dict[str, dict[str, Scores]] = {}
    missed: list[str] = []


class Summary(Stored):
    status: str
    rounds: int
    groups: dict[str, list[str]] | None
    scored_on: str
    scored_round: int | None
    test: Scores
    sites: SiteMeans | None


class Truth(Stored):
    class_counts: dict[str, list[int]]
    moved: list[list[int]] | None
    share_moved: float
    degree_totals: dict[str, list[float]] | None = None
    baseline: Scores | None = None
    """The test scores of always predicting the training rows' mean distribution."""


class Moved(Stored):
    """One re-labeled sample."""

    name: str
    original: str
    new: str
    probability: float
    site: str | None = None
    png: str | None = None


class Gallery(Stored):
    samples: list[Moved]


def numbers_of(scores: Scores | None) -> dict[str, float]:
    return {k: v for k, v in (scores or {}).items() if isinstance(v, int | float)}


def list_of(scores: Scores, key: str, length: int) -> list[Any] | None:
    """A value for each class, if the scores have one. Those that sites send never do."""
    values = scores.get(key)
    return values if isinstance(values, list) and len(values) == length else None


def evenly_spaced(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [(2 * step + 1) * count // (2 * taken) for step in range(taken)]
