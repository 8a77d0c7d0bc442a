"""Open a table of any format: delimited text, a workbook or Parquet."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailflower_core.data.delimited import open_delimited
from tailflower_core.data.folders import PARQUET, WORKBOOKS, suffix_of
from tailflower_core.data.header import (
    BLOCK_CELLS,
    Block,
    TableFile,
    column_names,
    damaged,
)
from tailflower_core.errors import InputError


def open_table(path: Path, wanted: Collection[str], notes: list[str]) -> TableFile:
    """`wanted` holds the keys of columns that the header should have. Blank rows are left out."""
    if suffix_of(path) in PARQUET:
        return _open_parquet(path)
    if suffix_of(path) in WORKBOOKS:
        from tailflower_core.data.workbooks import open_workbook

        table = open_workbook(path, wanted, notes)
    else:
        table = open_delimited(path, wanted, notes)
    return replace(table, blocks=_filled(table))


def _filled(table: TableFile) -> Iterator[Block]:
    rows = 0
    for block in table.blocks:
        blank = np.ones(len(block.lines), bool)
        for column in block.columns:
            blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
            if not blank.any():
                break
        else:
            block = Block([column.filter(~blank) for column in block.columns], block.lines[~blank])
        if len(block.lines):
            rows += len(block.lines)
            yield block
    if not rows:
        raise _no_rows(table.path)


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path} has a header, but no rows. Add a row for each sample.")


def _open_parquet(path: Path) -> TableFile:
    from pyarrow.parquet import ParquetFile

    def blocks() -> Iterator[Block]:
        done = 0
        try:
            with ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(max(BLOCK_CELLS // max(len(names), 1), 1)):
                    lines = np.arange(done, done := done + len(batch)) + 1
                    yield Block([_plain(column) for column in batch.columns], lines)
        except (pa.ArrowException, OSError) as error:
            raise damaged(path, "Parquet", error) from None

    try:
        with ParquetFile(path) as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
    except (pa.ArrowException, OSError) as error:
        raise damaged(path, "Parquet", error) from None
    if not rows:
        raise _no_rows(path)
    return TableFile(path, column_names(names, 0), blocks(), [None] * len(names))


def _plain(column: pa.Array) -> pa.Array:
    """Numbers and what has no text form stay as they are; the rest becomes text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return column
