"""A comparison's folder: what it compares, and where each run lies."""

from pathlib import Path
from typing import Self

from pydantic import Field

from tailflower.comparison.arms import Arm
from tailflower.report.stored import Stored
from tailflower_core.errors import InputError
from tailflower_core.files import write_json
from tailflower_core.tensor_files import FORMAT_VERSION

RECORD = "comparison.json"
_OURS_BEFORE_A_COMPARISON = {".lock", f".{RECORD}.partial"}


class Design(Stored):
    """`comparison.json`."""

    version: int = FORMAT_VERSION
    arms: list[Arm] = Field(min_length=1)
    seeds: list[int] = Field(min_length=1)

    @classmethod
    def found_in(cls, folder: Path, *, resume: bool) -> Self | None:
        """Refuses a folder that holds anything but a comparison which is to be resumed."""
        if (folder / RECORD).exists():
            if not resume:
                raise InputError(
                    f"{folder} already holds a comparison. Add --resume to go on with it, or give "
                    "--out a new folder."
                )
        elif folder.exists() and (
            not folder.is_dir()
            or {entry.name for entry in folder.iterdir()} - _OURS_BEFORE_A_COMPARISON
        ):
            raise InputError(
                f"{folder} is neither an empty folder nor a comparison. Give --out a new folder."
            )
        return cls.read(folder / RECORD)

    @property
    def varied(self) -> list[str]:
        return list(self.arms[0].values)

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, self.model_dump(mode="json"))


def run_folder(comparison: Path, arm: Arm, seed: int) -> Path:
    return comparison / "runs" / arm.folder / f"seed-{seed}"
