"""Read the sheet of a workbook that holds the data."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from tailflower_core.data.cells import DecimalMark, decimal_marks
from tailflower_core.data.header import (
    BLOCK_CELLS,
    HEAD_ROWS,
    Block,
    TableFile,
    column_names,
    damaged,
    find_header,
    names_in,
)
from tailflower_core.data.names import listed, quoted
from tailflower_core.errors import InputError

MAX_WORKBOOK_BYTES = 200_000_000


def open_workbook(path: Path, wanted: Collection[str], notes: list[str]) -> TableFile:
    sheet = _choose_sheet(path, _sheets(path), wanted, notes)
    head = _head(sheet)
    at = find_header(path, head, wanted, notes)
    header = column_names(head[at], 0)
    # Only numbers that were typed or pasted as text say anything of the decimal mark.
    columns = zip(*islice(sheet.iter_rows(), at, at + 1000), strict=True)
    marks = decimal_marks(
        [pa.array([c if isinstance(c, str) else "" for c in cells]) for cells in columns]
    )

    def blocks() -> Iterator[Block]:
        body, line = islice(sheet.iter_rows(), at + 1, None), at + 2
        while batch := list(islice(body, max(BLOCK_CELLS // len(header), 1))):
            rows = [list(map(_text, row, marks)) for row in batch]
            yield Block.of_rows(rows, range(line, line := line + len(rows)))

    return TableFile(path, header, blocks(), marks)


def _sheets(path: Path) -> list[CalamineSheet]:
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_WORKBOOK_BYTES // 10**6} MB for a workbook. "
            "Save it as CSV."
        )
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
    except CalamineError as error:
        raise damaged(path, "a workbook", error) from None
    if filled := [sheet for sheet in sheets if sheet.height]:
        return filled
    raise InputError(f"{path} is empty. It needs a header row, and a row for each sample.")


def _choose_sheet(
    path: Path, sheets: Sequence[CalamineSheet], wanted: Collection[str], notes: list[str]
) -> CalamineSheet:
    if len(sheets) == 1:
        return sheets[0]

    def fit(head: list[list[str]]) -> tuple[int, int]:
        # A sheet that describes the columns has their names too, but not in its header.
        header = (
            head[find_header(path, head, (), [])]
            if any("".join(row).strip() for row in head)
            else []
        )
        return max(names_in(row, wanted) for row in head), names_in(header, wanted)

    fits = [fit(_head(sheet)) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, fits, strict=True) if score == max(fits)]
    if len(best) > 1 and any(max(fits)):
        raise InputError(
            f"{path}: the sheets {listed(sheet.name for sheet in best)} could each be the data. "
            "Keep one of them, or save each as a file of its own in one folder."
        )
    notes.append(f"{path}: of {len(sheets)} sheets, {quoted(best[0].name)} was read.")
    return best[0]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [[_text(cell, None) for cell in row] for row in islice(sheet.iter_rows(), HEAD_ROWS)]


def _text(cell: object, mark: DecimalMark) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark or ".")
    return str(cell)
