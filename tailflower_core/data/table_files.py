"""Open a table of any format: delimited text, a workbook or Parquet."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailflower_core.data.delimited import open_delimited
from tailflower_core.data.folders import PARQUET, WORKBOOKS, suffix_of
from tailflower_core.data.header import (
    HEAD_ROWS,
    Block,
    TableFile,
    column_names,
    find_header,
    names_in,
)
from tailflower_core.data.names import listed, quoted
from tailflower_core.errors import InputError

MAX_WORKBOOK_BYTES = 200_000_000
_BLOCK_CELLS = 1_000_000


def open_table(path: Path, wanted: Collection[str], notes: list[str]) -> TableFile:
    """`wanted` holds the keys of columns that the header should have. Blank rows are left out."""
    if suffix_of(path) in PARQUET:
        table = _open_parquet(path)
    elif suffix_of(path) in WORKBOOKS:
        table = _open_workbook(path, wanted, notes)
    else:
        table = open_delimited(path, wanted, notes)
    return replace(table, blocks=_filled(table))


def _filled(table: TableFile) -> Iterator[Block]:
    rows = 0
    for block in table.blocks:
        blank = np.ones(len(block.lines), bool)
        for column in block.columns:
            empty = column.is_null()
            if pa.types.is_string(column.type):
                empty = pc.utf8_is_space(column).fill_null(True)
            blank &= empty.to_numpy(zero_copy_only=False)
            if not blank.any():
                break
        else:
            block = Block([column.filter(~blank) for column in block.columns], block.lines[~blank])
        if len(block.lines):
            rows += len(block.lines)
            yield block
    if not rows:
        raise InputError(f"{table.path} has a header, but no rows. Add a row for each sample.")


def _damaged(path: Path, kind: str, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as {kind} ({error}). Save or copy it again.")


def _open_parquet(path: Path) -> TableFile:
    from pyarrow.parquet import ParquetFile

    def blocks() -> Iterator[Block]:
        done = 0
        try:
            with ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(max(_BLOCK_CELLS // max(len(names), 1), 1)):
                    lines = np.arange(done, done := done + len(batch)) + 1
                    yield Block([_plain(column) for column in batch.columns], lines)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, "Parquet", error) from None

    try:
        with ParquetFile(path) as file:
            names = file.schema_arrow.names
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from None
    return TableFile(path, column_names(names, len(names)), blocks(), typed=True)


def _plain(column: pa.Array) -> pa.Array:
    """Numbers and what has no text form stay as they are; the rest becomes text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return column


def _open_workbook(path: Path, wanted: Collection[str], notes: list[str]) -> TableFile:
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_WORKBOOK_BYTES // 10**6} MB for a workbook. "
            "Save it as CSV."
        )
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except CalamineError as error:
        raise _damaged(path, "a workbook", error) from None
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}

    def rows(name: str) -> Iterator[list[str]]:
        return ([_cell_text(cell) for cell in row] for row in sheets[name].iter_rows())

    heads = {name: list(islice(rows(name), HEAD_ROWS)) for name in sheets}
    fits = {name: max(names_in(row, wanted) for row in head) for name, head in heads.items()}
    best = [name for name in fits if fits[name] == max(fits.values())] or [""]
    if len(best) > 1 and fits[best[0]]:
        # A sheet that describes the columns lists their names downwards, not in its header.
        best = [name for name in best if names_in(_header_of(heads[name]), wanted)] or best
        if len(best) > 1:
            raise InputError(
                f"{path}: the sheets {listed(best)} could each be the data. Keep one of them, "
                "or save each as a file of its own in one folder."
            )
    sheet = best[0]
    if len(sheets) > 1:
        notes.append(f"{path}: of {len(sheets)} sheets, {quoted(sheet)} was read.")
    at = find_header(path, heads.get(sheet, []), wanted, notes)
    header = column_names(heads[sheet][at], 0)

    def blocks() -> Iterator[Block]:
        body, line = islice(rows(sheet), at + 1, None), at + 2
        while batch := list(islice(body, max(_BLOCK_CELLS // len(header), 1))):
            yield Block.of_rows(batch, range(line, line := line + len(batch)))

    return TableFile(path, header, blocks(), typed=True)


def _header_of(head: list[list[str]]) -> list[str]:
    return head[find_header(Path(), head, (), [])]


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
