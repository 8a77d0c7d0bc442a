"""Collect named columns from one table file or several, in whatever order each has them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa

from tailflower_core.data.cells import Cells, DecimalMark, decimal_marks, has_text_form
from tailflower_core.data.header import Block, TableFile
from tailflower_core.data.names import key_of, listed, quoted
from tailflower_core.data.opened import Places, check_size
from tailflower_core.data.schema import MismatchError
from tailflower_core.errors import InputError

FIT_THE_SCHEMA = "Rename or add the column; its cells may be empty."


@dataclass(frozen=True)
class NamedBlock:
    """Some rows of a file, whose columns are found by name."""

    table: TableFile
    block: Block
    positions: dict[str, list[int]]
    marks: Sequence[DecimalMark]

    @property
    def places(self) -> Places:
        return Places([self.table.prefix], self.block.lines)

    def cells(self, name: str) -> Cells:
        return Cells.parse(self._column(name), self.marks[self.positions[key_of(name)][0]])

    def text(self, name: str) -> pa.Array:
        return self._column(name).cast(pa.string())

    def _column(self, name: str) -> pa.Array:
        first, *others = self.positions[key_of(name)]
        column = self.block.columns[first]
        if not all(column.equals(self.block.columns[other]) for other in others):
            raise InputError(
                f"{self.table.path}: columns {first + 1} and {others[0] + 1} are both called "
                f"{quoted(name)}, case and spaces aside. Rename one of them."
            )
        if not has_text_form(column):
            raise InputError(
                f"{self.table.path}: column {quoted(name)} holds {column.type}, not numbers or "
                "text. Split it into plain columns, or list it under data.ignore."
            )
        return column


def named_blocks(
    table: TableFile, notes: list[str], most_rows: int = 1 << 30
) -> Iterator[NamedBlock]:
    positions = table.positions()
    marks = table.marks
    for block in _read_ahead(table.blocks):
        if marks is None:
            marks = decimal_marks(block.columns)
            if "," in marks:
                notes.append(f"{table.path}: numbers were read with decimal commas.")
        for start in range(0, len(block.lines), most_rows):
            rows = slice(start, start + most_rows)
            part = Block([column[rows] for column in block.columns], block.lines[rows])
            yield NamedBlock(table, part, positions, marks)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parse the next block on another core, while this one is converted."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while block := coming.result():
            coming = pool.submit(next, blocks, None)
            yield block


def require_columns(table: TableFile, names: Sequence[str], remedy: str) -> None:
    present = {key_of(name): name for name in table.header}
    if absent := [name for name in names if key_of(name) not in present]:
        spare = present.keys() - set(map(key_of, names))
        near = get_close_matches(key_of(absent[0]), spare, n=1)
        hint = f" Is {quoted(present[near[0]])} meant?" if near else ""
        raise MismatchError(
            f"{table.path} has no column {listed(absent)}. Its columns are "
            f"{listed(table.header, 20)}.{hint} {remedy}",
            f"the table has no column {listed(absent)}",
        )


class HeldColumns:
    """Whole columns in memory, by key: as exact text, or parsed, which takes less room."""

    def __init__(
        self,
        path: Path,
        tables: Sequence[TableFile],
        as_text: Collection[str],
        as_cells: Collection[str],
        notes: list[str],
    ) -> None:
        texts: dict[str, list[pa.Array]] = {key: [] for key in as_text}
        cells: dict[str, list[Cells]] = {key: [] for key in as_cells}
        lines, rows = [], 0
        self.file_starts: list[int] = []
        for table in tables:
            self.file_starts.append(rows)
            for named in named_blocks(table, notes):
                lines.append(named.block.lines)
                rows += len(named.block.lines)
                check_size(path, rows, len(cells))
                for key, text_parts in texts.items():
                    text_parts.append(named.text(key))
                for key, parts in cells.items():
                    parts.append(named.cells(key))
        self.text = {key: pa.concat_arrays(parts) for key, parts in texts.items()}
        self.cells = {}
        for key in as_cells:
            self.cells[key] = Cells.join(cells.pop(key))
        pa.default_memory_pool().release_unused()
        self.file_of_row = np.repeat(np.arange(len(tables)), np.diff([*self.file_starts, rows]))
        self.places = Places([t.prefix for t in tables], np.concatenate(lines), self.file_starts)
