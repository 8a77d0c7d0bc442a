"""Where the commands write: the terminal, and a folder that held nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tailflower_core.config.yaml_files import dump_yaml
from tailflower_core.errors import InputError
from tailflower_core.text import printable


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


@contextmanager
def claimed(folder: Path, config: Mapping[str, object]) -> Iterator[None]:
    """Take `folder` by writing config.yaml in it, and give it back if nothing else gets written."""
    taken = InputError(f"{folder} is not an empty folder. Give --out a new one.")
    existed, claim = folder.exists(), folder / "config.yaml"
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise taken
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with claim.open("x", encoding="utf-8") as file:
            file.write(dump_yaml(dict(config)))
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise InputError(
            f"{folder}: {error.strerror}. Give --out a folder that can be written."
        ) from None
    try:
        yield
    except BaseException:
        if list(folder.iterdir()) == [claim]:
            claim.unlink()
            if not existed:
                folder.rmdir()
        raise
