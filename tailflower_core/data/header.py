"""A table file as named columns in blocks of rows, and the search for its header."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailflower_core.data.cells import DecimalMark
from tailflower_core.data.names import counted, key_of, quoted, tidy
from tailflower_core.errors import InputError

HEAD_ROWS = 100
BLOCK_CELLS = 1_000_000
MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Block:
    columns: Sequence[pa.Array]
    lines: NDArray[np.int64]
    """Where each row starts in its file, counted from 1."""

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> "Block":
        columns = [
            pa.array([cell or None for cell in c], pa.string()) for c in zip(*rows, strict=True)
        ]
        return cls(columns, np.array(lines))


@dataclass(frozen=True)
class TableFile:
    path: Path
    header: Sequence[str]
    blocks: Iterator[Block]
    marks: Sequence[DecimalMark] | None = None
    """Each column's decimal mark; None for delimited text, whose first block will tell."""

    @property
    def prefix(self) -> str:
        return f"{self.path}, {'line' if self.marks is None else 'row'}"

    def positions(self) -> dict[str, list[int]]:
        """The columns that bear each name, by its key."""
        if len(self.header) > MAX_COLUMNS:
            raise InputError(
                f"{self.path}: {len(self.header):,} columns are over the limit of "
                f"{MAX_COLUMNS:,}. Save such wide data as arrays in an .npz file."
            )
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.header):
            found.setdefault(key_of(name), []).append(at)
        return found


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip(" \t\r\n\u00a0\x1a")


def names_in(row: Sequence[str], wanted: Collection[str]) -> int:
    return len({key_of(cell) for cell in row}.intersection(wanted))


def find_header(
    path: Path, head: Sequence[Sequence[str]], wanted: Collection[str], notes: list[str]
) -> int:
    """The first well-filled row with the most of the `wanted` keys. Titles may stand above it."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled):
        raise InputError(f"{path} is empty. It needs a header line, and a line for each sample.")
    half = max(filled) / 2
    scores = [
        (names_in(row, wanted), count > half) if count >= half else (-1, False)
        for row, count in zip(head, filled, strict=True)
    ]
    at = scores.index(max(scores))
    if above := [row for row in head[:at] if not is_blank(row)]:
        notes.append(
            f"{path}: skipped {counted(len(above), 'line')} above the header, "
            f"starting with {quoted(tidy(' '.join(above[0])))}."
        )
    return at


def column_names(row: Sequence[str], width: int) -> list[str]:
    """Tidy names; a column without one is called as pandas calls it."""
    cells = [*row, *[""] * (width - len(row))]
    return [tidy(cell) or f"Unnamed: {at}" for at, cell in enumerate(cells)]


def damaged(path: Path, kind: str, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as {kind} ({error}). Save or copy it again.")
