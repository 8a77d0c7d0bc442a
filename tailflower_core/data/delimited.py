"""Read CSV and TSV files a block at a time, knowing the line of every row."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from tailflower_core.data.header import (
    HEAD_ROWS,
    Block,
    TableFile,
    column_names,
    find_header,
    is_blank,
)
from tailflower_core.errors import InputError

BLOCK_CHARACTERS = 8_000_000
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NOT_TEXT = '{} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8".'


def open_delimited(path: Path, wanted: Collection[str], notes: list[str]) -> TableFile:
    encoding = _encoding(path)
    if encoding == "cp1252":
        notes.append(f"{path} is not UTF-8, and was read as Windows-1252.")
    with path.open(encoding=encoding, errors="replace") as file:
        lines = list(islice(StringIO(file.read(BLOCK_CHARACTERS)), HEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda mark: _commonest_width(_head(lines, mark)[0])[1])
    rows, ends = _head(lines, separator)
    at = find_header(path, rows, wanted, notes)
    header = column_names(rows[at], _commonest_width(rows[at:])[0])
    named = max(column for column, cell in enumerate(rows[at]) if cell.strip()) + 1
    reader = _Reader(path, encoding, separator, len(header), named)
    return TableFile(path, header[:named], reader.blocks(skip=ends[at]))


def _encoding(path: Path) -> str:
    """Judge by the first stretch that is not plain ASCII, since only that can tell."""
    with path.open("rb") as file:
        while (sample := file.read(1 << 16)) and sample.isascii() and b"\0" not in sample:
            pass
        # End on a whole character.
        sample += file.readline(1 << 22)
        sample += file.read(len(sample) % 2 if b"\0" in sample else 0)
    fitting = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
    # The library ranks by resemblance to prose, which tables lack; valid UTF-8 is no accident.
    valid = [m for m in fitting if m.encoding == "utf_8" and sample.count(0) <= len(sample) // 8]
    match = valid[0] if valid else fitting.best()
    if match is None:
        raise InputError(_NOT_TEXT.format(path))
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line that each ends on. Faults are reported when they are read."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _commonest_width(rows: list[list[str]]) -> tuple[int, int]:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


class _Reader:
    def __init__(self, path: Path, encoding: str, separator: str, width: int, named: int) -> None:
        self.path, self.encoding, self.separator = path, encoding, separator
        self.width, self.named = width, named
        self.lines_read = 0

    def blocks(self, skip: int) -> Iterator[Block]:
        try:
            with self.path.open(encoding=self.encoding) as file:
                self.lines_read = len(list(islice(file, skip)))
                while text := file.read(BLOCK_CHARACTERS):
                    text += file.readline(BLOCK_CHARACTERS)
                    text += "" if text.endswith("\n") else "\n"
                    block = self._regular(text) or self._row_by_row(text, file)
                    if len(block.lines):
                        yield block
        except UnicodeError:
            raise InputError(_NOT_TEXT.format(self.path)) from None

    def _regular(self, text: str) -> Block | None:
        """Arrow's fast parser serves where each line is one whole row."""
        if '"' in text and f'{self.separator} "' in text:
            return None
        names, count = [str(at) for at in range(self.width)], text.count("\n")
        # A quote that is still open swallows the added line, and so shows in the count.
        content = text.encode() + b"\n"
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks()[:count] for column in table.columns]
        if len(table) != count + 1 or any(c.null_count < count for c in columns[self.named :]):
            return None
        self.lines_read += count
        return Block(columns[: self.named], np.arange(self.lines_read - count, self.lines_read) + 1)

    def _row_by_row(self, text: str, rest: Iterable[str]) -> Block:
        reader = csv.reader(
            chain(StringIO(text), rest),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        rows, lines, count = [], [], text.count("\n")
        while reader.line_num < count:
            line = self.lines_read + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}: a quotation mark is not closed where its cell "
                    f'ends ({error}). Close it, and write a mark inside a quoted cell as "".'
                ) from None
            if is_blank(row):
                continue
            if len(row) < self.named or not is_blank(row[self.named :]):
                raise InputError(
                    f"{self.path}, line {line}: the header names {self.named} columns, but this "
                    f"line has {len(row)}. Give each column a name and a cell, put a cell that "
                    f"contains {self.separator!r} in quotes, or remove the line if it is not data."
                )
            rows.append(row[: self.named])
            lines.append(line)
        self.lines_read += reader.line_num
        return Block.of_rows(rows, lines)
