"""Images in a folder for each class, and unlabelled images for prediction."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.data.folders import IMAGES, entries, files_under, suffix_of
from tailflower_core.data.names import counted, key_of, listed
from tailflower_core.data.opened import Chunk, OwnData, wrong_form
from tailflower_core.data.pixels import Size, decode_images, fit_pixels, load_image
from tailflower_core.data.schema import Schema, Task
from tailflower_core.errors import InputError

_CHUNK_BYTES = 1 << 23


class ImageFolder(OwnData):
    def __init__(self, path: Path, task: Task, size: Size | None) -> None:
        super().__init__(path, task)
        self._size = size
        self.names = _image_names(path, files_under(path), self._notes)
        if loose := [name for name in self.names if "/" not in name]:
            if len(loose) == len(self.names):
                raise InputError(
                    f"{path}: the images have no classes. Put each in a folder named for its class."
                )
            self._notes.append(f"Skipped, being in no class's folder: {listed(loose)}.")
            self.names = [name for name in self.names if "/" in name]
        if task != "classification":
            raise InputError(
                f"{path}: image folders give each image one class. For label distributions, "
                "save the images and their degrees as arrays in an .npz file."
            )
        folders, codes = np.unique([n.partition("/")[0] for n in self.names], return_inverse=True)
        if {"train", "test"} <= set(map(key_of, folders)) and all(
            name.count("/") > 1 for name in self.names
        ):
            raise InputError(f"{path} holds train and test sets, not classes. Give one of them.")
        self._set_classes(folders.tolist(), codes)
        if empty := [f.name for f in entries(path) if f.is_dir() and f.name not in folders]:
            self._notes.append(f"Not a class, having no images: {listed(empty)}.")

    def _fit(self, rows: NDArray[np.int64], classes: Sequence[str], scale: bool) -> dict[str, Any]:
        return fit_pixels(
            lambda row: load_image(self.path / self.names[row]), rows, self._size, self._notes
        )

    def _inputs(self, schema: Schema) -> Tensor:
        if not schema.holds_images:
            raise wrong_form(self.path, "images", schema)
        return _decode(self.path, self.names, schema)


def stream_images(path: Path, schema: Schema, notes: list[str]) -> Iterator[Chunk]:
    if not schema.holds_images:
        raise wrong_form(path, "images", schema)
    folder, files = (path, files_under(path)) if path.is_dir() else (path.parent, iter([path]))
    names = _image_names(folder, files, notes)
    step = max(_CHUNK_BYTES // math.prod(schema.input_shape), 1)
    for start in range(0, len(names), step):
        part = names[start : start + step]
        yield Chunk(_decode(folder, part, schema), {"file": part})


def _decode(folder: Path, names: Sequence[str], schema: Schema) -> Tensor:
    shape = schema.input_shape
    return decode_images(
        lambda row: load_image(folder / names[row], max(shape)), range(len(names)), shape
    )


def _image_names(folder: Path, files: Iterable[Path], notes: list[str]) -> list[str]:
    """Paths within the folder, with forward slashes."""
    images: list[str] = []
    others: list[str] = []
    depth = len(folder.parts)
    for file in files:
        (images if suffix_of(file) in IMAGES else others).append("/".join(file.parts[depth:]))
    if not images:
        found = f"only {listed(others, 3)}" if others else "nothing else"
        raise InputError(
            f"{folder} has no images ({', '.join(sorted(IMAGES))}), and {found}. Give one data "
            "file, a folder of tables, or a folder with a folder of images for each class."
        )
    if others:
        notes.append(f"Skipped {counted(len(others), 'file')} of other kinds: {listed(others, 3)}.")
    return images
