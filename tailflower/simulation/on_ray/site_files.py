"""A site's files on their way to a worker that can't see the run's folder, and back."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from client import state
from client.app import LOG, SENT
from client.site import GLOBAL_MODEL, PERSONAL_MODEL, SCORES
from tailflower_core.files import append_line, read_lines, write_atomically

FEATURES = "features/"
"""A cache, whose files never change. A worker keeps those that it has had."""
_NEVER_READ = (SENT, LOG, GLOBAL_MODEL, PERSONAL_MODEL, SCORES)

Files = dict[str, bytes]
"""By their path in the site's folder."""


class Changes(NamedTuple):
    written: Files
    deleted: list[str]
    sent: list[dict[str, Any]]
    """The new lines of the site's list of what it sent."""


def pack(folder: Path, round_: int | None, held: Collection[str]) -> Files:
    """What the site can read in this round. What it can only delete goes as an empty file."""
    unread = set(folder.glob("relabeled-*.csv"))
    for kind in state.KINDS:
        history = state.History(folder, kind)
        read = () if round_ is None else (history.newest(round_ - 1), history.newest(round_))
        unread |= {history.path(stored) for stored in history.rounds() if stored not in read}
    return {
        name: b"" if path in unread else path.read_bytes()
        for name, path in _listed(folder).items()
        if name not in _NEVER_READ and name not in held
    }


def pack_history(folder: Path) -> Files:
    """What a site may take over from the run that its own starts from."""
    return {
        name: path.read_bytes()
        for name, path in _listed(folder).items()
        if name not in _NEVER_READ and not name.startswith(FEATURES)
    }


def lay_out(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def gather(folder: Path, given: Files, held: Collection[str]) -> Changes:
    """What the site did to the files that it was given. Only the feature cache stays behind."""
    sent, found, written = list(read_lines(folder / SENT)), _listed(folder), Files()
    for name, path in found.items():
        if name != SENT and name not in held and (content := path.read_bytes()) != given.get(name):
            written[name] = content
        if not name.startswith(FEATURES):
            path.unlink()
    return Changes(written, [name for name in given if name not in found], sent)


def apply(changes: Changes, folder: Path) -> None:
    """In an order that may break off anywhere.

    A record of re-labeling never stands without its state, and the entry vouches for all the rest.
    """
    for name in sorted(changes.written, key=lambda name: (name == state.ENTRY, "/" not in name)):
        write_atomically(folder / name, changes.written[name])
    for name in sorted(changes.deleted, key=lambda name: "/" in name):
        (folder / name).unlink(missing_ok=True)
    for line in changes.sent:
        append_line(folder / SENT, line, sync=False)


def cached(files: Files) -> set[str]:
    return {name for name in files if name.startswith(FEATURES)}


def _listed(folder: Path) -> dict[str, Path]:
    """Hidden files are writes that broke off."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}
