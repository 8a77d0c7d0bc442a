"""Data in memory goes through a file, so that one reader encodes everything."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError


@contextmanager
def as_file(data: Any, schema: Schema) -> Iterator[Path]:
    if isinstance(data, str | PathLike):
        yield Path(data).expanduser()
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("data.parquet" if schema.columns else "data.npz")
        try:
            (_write_table if schema.columns else _write_array)(data, path)
        except (TypeError, ValueError) as error:
            raise InputError(f"data: give a path, or {_wanted(schema)}.") from error
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), "data")) from None


def _wanted(schema: Schema) -> str:
    if schema.columns:
        return "named columns: a data frame, a dict of lists, or a list of dicts"
    if schema.holds_images:
        return "a batch of uint8 images, n x height x width (x channels); for one, image[None]"
    return f"an array of n x {schema.input_shape[0]} numbers"


def _write_table(data: Any, path: Path) -> None:
    import pyarrow.parquet

    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        data = {key: [row.get(key) for row in data] for key in {k: 0 for row in data for k in row}}
    pyarrow.parquet.write_table(pyarrow.table(data), path)


def _write_array(data: Any, path: Path) -> None:
    array = np.asarray(data)
    # One colour image has the shape of many narrow grey ones.
    one_image = array.ndim == 3 and array.shape[2] <= 4 and array.dtype == np.uint8
    if array.dtype.kind not in "biuf" or array.ndim < 2 or one_image:
        raise ValueError(f"an array of {array.dtype}, {array.shape}")
    np.savez(path, x=array)
