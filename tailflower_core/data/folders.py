"""Find the data in a folder, among the files that systems and people leave there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tailflower_core.data.names import key_of, listed, natural_order
from tailflower_core.errors import InputError

WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
PARQUET = frozenset({".parquet", ".pq"})
TABLES = frozenset({".csv", ".tsv", ".tab", ".txt"}) | WORKBOOKS | PARQUET
ARRAYS = frozenset({".npz", ".mat"})
IMAGES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
)
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}


def suffix_of(path: Path) -> str:
    return path.suffix.lower()


def entries(folder: Path) -> list[Path]:
    """The folder's content in natural order, without hidden, system and lock files."""
    visible = (
        path
        for path in folder.iterdir()
        if not path.name.startswith((".", "~$")) and path.name.lower() not in _SYSTEM_FILES
    )
    return sorted(visible, key=lambda path: (natural_order(path.name), path.name))


def files_under(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in parents:
        raise InputError(f"{folder} is a link to a folder that it lies in. Remove the link.")
    for path in entries(folder):
        if suffix_of(path) not in IMAGES and path.is_dir():
            yield from files_under(path, parents | {real})
        else:
            yield path


def tables_in(folder: Path) -> list[Path]:
    """The folder's tables; none if it has folders of images, which they merely accompany."""
    content = entries(folder)
    tables = [path for path in content if suffix_of(path) in TABLES - {".txt"} and path.is_file()]
    below = (file for path in content if path.is_dir() for file in files_under(path))
    return [] if tables and any(suffix_of(file) in IMAGES for file in below) else tables


def check_site_files(folder: Path, tables: Sequence[Path], notes: list[str]) -> None:
    """Refuse a folder whose tables are evidently not one for each site."""
    sites = {key_of(table.stem) for table in tables}
    if len(sites) < len(tables):
        raise InputError(
            f"{folder}: two tables have the same name ({listed(t.name for t in tables)}), so one "
            "may be a copy. Keep one file for each site."
        )
    if {"train", "test"} <= sites:
        raise InputError(
            f"{folder} holds a training and a test table, not a table for each site. "
            "Give one as data.source, and the other as data.test."
        )
    if others := [path.name for path in entries(folder) if path not in tables]:
        notes.append(f"Skipped, not being a site's table: {listed(others)}.")
