"""Where a run goes when the user names no folder."""

import itertools
from datetime import datetime
from pathlib import Path


def new_folder(purpose: str) -> Path:
    """A name under `runs/` that is not taken. The folder is not made."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{purpose}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := Path("runs", name)).exists())
