"""Read users' own tables, arrays and image folders. Each format's library is loaded on use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tailflower_core.data.folders import ARRAYS, IMAGES, TABLES, suffix_of, tables_in
from tailflower_core.data.names import listed
from tailflower_core.data.opened import Chunk, Groups, OwnData, wrong_form
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema, Task
from tailflower_core.errors import InputError

__all__ = ["Chunk", "Groups", "OwnData", "open_data", "read_with_schema", "stream_inputs"]


def open_data(
    path: Path | str,
    *,
    task: Task,
    label: str | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    site: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    part: str = "train",
) -> OwnData:
    """Read a table, a folder of tables (one a site), an .npz or .mat, or class folders of images.

    `keep` names columns that are features although they look like an identifier or a site.
    `part` picks "train" or "test" from a file of arrays that holds both.
    """
    path = Path(path).expanduser()
    with _reading(path):
        if tables := _tables(path):
            from tailflower_core.data.tables import TableData

            labels = [label] if isinstance(label, str) else list(label or ())
            return TableData(path, tables, task, labels, ignore=ignore, keep=keep, site=site)
        if columns := [name for name in (site, *ignore, *keep) if name]:
            raise InputError(
                f"{path} is not a table, so it has no column {listed(columns)}. "
                "Remove that setting."
            )
        size = (image_size, image_size) if isinstance(image_size, int) else image_size
        if path.is_file():
            from tailflower_core.data.arrays import ArrayData

            if suffix_of(path) in IMAGES:
                raise InputError(
                    f"{path} is one image. Give a folder with a folder for each class."
                )
            return ArrayData(path, task, label if isinstance(label, str) else None, size, part)
        from tailflower_core.data.image_folders import ImageFolder

        return ImageFolder(path, task, size)


def read_with_schema(
    path: Path | str, schema: Schema, *, part: str = "train"
) -> tuple[Samples, list[str]]:
    """Labelled samples in the schema's encoding, and notes for the user."""
    path = Path(path).expanduser()
    data: OwnData
    with _reading(path):
        if tables := _tables_for(path, schema):
            from tailflower_core.data.tables import TableData

            data = TableData(path, tables, schema.task, schema.label_columns, schema=schema)
        else:
            data = open_data(path, task=schema.task, label=schema.label, part=part)
        return data.encode(schema), data.notes


def stream_inputs(
    path: Path | str, schema: Schema, notes: list[str] | None = None
) -> Iterator[Chunk]:
    """Unlabelled inputs, in order and in bounded memory. `notes` is complete after the last."""
    path, notes = Path(path).expanduser(), [] if notes is None else notes
    with _reading(path):
        if tables := _tables_for(path, schema):
            from tailflower_core.data.table_stream import stream_tables

            yield from stream_tables(path, tables, schema, notes)
        elif path.is_file() and suffix_of(path) in ARRAYS:
            from tailflower_core.data.arrays import stream_arrays

            yield from stream_arrays(path, schema, notes)
        else:
            from tailflower_core.data.image_folders import stream_images

            yield from stream_images(path, schema, notes)


def _tables(path: Path) -> list[Path]:
    if path.is_dir():
        return tables_in(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if not path.is_file() or suffix_of(path) not in TABLES | ARRAYS | IMAGES:
        raise InputError(
            f"{path}: this kind of file cannot be read. Give a folder, or a file that ends in "
            f"{', '.join(sorted(TABLES | ARRAYS))}."
        )
    return [path] if suffix_of(path) in TABLES else []


def _tables_for(path: Path, schema: Schema) -> list[Path]:
    if schema.holds_images and path.is_dir():
        return []
    tables = _tables(path)
    if bool(tables) != bool(schema.columns):
        raise wrong_form(path, "a table" if tables else "no table", schema)
    return tables


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read: {error.strerror or error}. "
            "Check the file and its permissions."
        ) from None
