"""Features or images, and their labels, from the arrays of an .npz or .mat file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from tailflower_core.data.array_files import FEATURES, LABELS, ArrayFile
from tailflower_core.data.degrees import to_distributions
from tailflower_core.data.names import counted, quoted
from tailflower_core.data.opened import Chunk, OwnData, Places, check_size, wrong_form
from tailflower_core.data.pixels import Size, decode_images, fit_pixels
from tailflower_core.data.scaling import CLIP, fit_scaling, scaled
from tailflower_core.data.schema import Schema, Task
from tailflower_core.errors import InputError

_CHUNK_VALUES = 4_000_000


class ArrayData(OwnData):
    def __init__(
        self, path: Path, task: Task, label: str | None, size: Size | None, part: str
    ) -> None:
        super().__init__(path, task)
        self._size, file = size, ArrayFile(path)
        names = file.find(FEATURES, part), file.find((label,) if label else LABELS, part)
        self._label = label
        features, labels = _by_rows(path, *map(file.read, names))
        if len(file.names) > 2:
            self._notes.append("{}: read the arrays {} and {}.".format(path, *map(quoted, names)))
        self._features = _Features(path, features, self._notes)
        self.names = Places([f"{path}, row"], range(1, len(labels) + 1))
        if task == "classification":
            self._read_classes(labels)
        elif labels.shape[1] < 2 or labels.dtype.kind in "US":
            raise InputError(
                f"{path}: a label distribution needs a column of degrees for each label, but "
                f"{quoted(names[1])} holds classes. Set task: classification."
            )
        else:
            distributions = to_distributions(labels.astype(np.float64), self.names, self._notes)
            self._set_distributions(
                [f"label_{n + 1}" for n in range(labels.shape[1])], distributions
            )

    def _read_classes(self, labels: NDArray[Any]) -> None:
        if labels.shape[1] > 1:
            one_hot = ((labels == 1).sum(1) == 1) & np.isin(labels, (-1, 0, 1)).all(1)
            if not one_hot.all():
                raise InputError(
                    f"{self.names[int(one_hot.argmin())]}: the labels are {labels.shape[1]} "
                    "degrees, not one class. For such data, set task: label-distribution."
                )
            labels = labels.argmax(1)
        distinct, codes = np.unique(labels.ravel(), return_inverse=True)
        texts = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in distinct]
        if distinct.dtype.kind == "f":
            texts = [text.removesuffix(".0") for text in texts]
        self._set_classes(texts, codes)

    def _fit(self, rows: NDArray[np.int64], classes: Sequence[str], scale: bool) -> dict[str, Any]:
        values = self._features.values
        fields: dict[str, Any] = {"label": self._label, "input_shape": values.shape[1:]}
        if values.ndim == 4:
            size = self._size or (values.shape[1], values.shape[2])
            return fields | fit_pixels(self._features.image, rows, size, self._notes)
        if scale:
            fits = [fit_scaling(column[rows]) for column in values.T]
            centres, scales = zip(*(fits if len(set(fits)) > 1 else fits[:1]), strict=True)
            fields |= {"centre": centres, "scale": scales, "clip": CLIP}
        return fields

    def _inputs(self, schema: Schema) -> Tensor:
        return self._features.encode(range(len(self)), schema)


def stream_arrays(path: Path, schema: Schema, notes: list[str]) -> Iterator[Chunk]:
    file = ArrayFile(path)
    name = file.names[0] if len(file.names) == 1 else file.find(FEATURES, "test")
    if len(file.names) > 2:
        notes.append(f"{path}: read the array {quoted(name)}.")
    values = file.read(name)
    if len(labels := file.matching(LABELS, "test")) == 1 and labels != [name]:
        values = _by_rows(path, values, file.read(labels[0]))[0]
    features = _Features(path, values, notes)
    rows, step = range(len(values)), max(_CHUNK_VALUES // math.prod(schema.input_shape), 1)
    for start in rows[::step]:
        yield Chunk(features.encode(rows[start : start + step], schema), {})


def _by_rows(
    path: Path, features: NDArray[Any], labels: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both with the samples first, and the labels as a matrix. MATLAB often has them last."""
    matrix = labels.reshape(len(labels), -1)
    for inputs in (features, np.moveaxis(features, -1, 0)):
        for targets in (matrix, matrix.T):
            if len(inputs) == len(targets):
                return inputs, targets
    raise InputError(
        f"{path}: the features have shape {features.shape} and the labels {labels.shape}. "
        "Give each a row for every sample."
    )


class _Features:
    """`values` are images, n x height x width x channels, or rows of numbers, n x d."""

    def __init__(self, path: Path, values: NDArray[Any], notes: list[str]) -> None:
        self.path = path
        if values.dtype.kind in "US":
            raise InputError(f"{path}: the features are text. Save numbers, or use a CSV file.")
        if (images := _as_images(values)) is not None:
            self.values = images
            return
        if values.ndim > 2:
            notes.append(
                f"Each sample of shape {values.shape[1:]} was flattened to a row. To have them "
                "read as images, save them as uint8 with 1 or 3 channels."
            )
        self.values = values.reshape(len(values), -1)
        check_size(path, *self.values.shape)
        if (infinite := np.isinf(self.values).any(1)).any():
            raise InputError(
                f"{path}, row {infinite.argmax() + 1}: a feature is infinite. "
                "Correct it, or write NaN for a missing value."
            )
        if missing := int(np.isnan(self.values).sum()):
            notes.append(f"{counted(missing, 'value')} missing, and filled with the centre.")

    def image(self, row: int) -> Image.Image:
        pixels = self.values[row]
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    def encode(self, rows: range, schema: Schema) -> Tensor:
        values = self.values[rows.start : rows.stop]
        if values.ndim == 4:
            if not schema.holds_images:
                raise wrong_form(self.path, "images", schema)
            if (planes := values.transpose(0, 3, 1, 2)).shape[1:] == schema.input_shape:
                return torch.from_numpy(np.ascontiguousarray(planes))
            return decode_images(self.image, rows, schema.input_shape)
        if schema.columns or values.shape[1:] != schema.input_shape:
            raise wrong_form(self.path, f"arrays of {values.shape[1]:,} features", schema)
        inputs = np.empty(values.shape, np.float32)
        step = max(_CHUNK_VALUES // values.shape[1], 1)
        for start in range(0, len(values), step):
            block = scaled(values[start : start + step], schema.centre, schema.scale, schema.clip)
            inputs[start : start + step] = np.nan_to_num(block, copy=False)
        return torch.from_numpy(inputs)


def _as_images(values: NDArray[Any]) -> NDArray[Any] | None:
    if values.dtype != np.uint8 or values.ndim not in (3, 4):
        return None
    if values.ndim == 3:
        return values[..., None]
    if values.shape[3] in (1, 3):
        return values
    return values.transpose(0, 2, 3, 1) if values.shape[1] in (1, 3) else None
