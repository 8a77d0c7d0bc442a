"""Find the data in a folder, among the files that systems and people leave there."""

from collections.abc import Iterator
from pathlib import Path

from tailflower_core.data.names import natural_order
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
