"""site.yaml: where a site's data is, and what it allows to leave."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from tailflower_core.config.section import Section
from tailflower_core.config.settings import Device, Names
from tailflower_core.config.yaml_files import read_mapping
from tailflower_core.errors import InputError

TEMPLATE = Path(__file__).with_name("site.yaml")


class Share(Section):
    scores: bool = True
    class_counts: bool = False
    disclosures: Names = ()


class SiteSettings(Section):
    data: Path
    test: Path | None = None
    holdout: float = Field(0.2, gt=0, lt=1)
    share: Share = Share()
    allow_code: Names = ()
    device: Device = "cpu"
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_mapping(path)
        if values.get("data") in (None, ""):
            raise InputError(f"{path}: data: give the path of this site's data here.")
        for key in ("data", "test"):
            if isinstance(given := values.get(key), str | int):
                values[key] = (path.parent / Path(str(given)).expanduser()).absolute()
                if not values[key].exists():
                    raise InputError(f"{path}: {key}: {values[key]} doesn't exist. Correct it.")
        return cls.parse(values, source=str(path))
