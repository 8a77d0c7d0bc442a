"""Fit a table's columns, and turn their cells into the model's inputs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.data.cells import Cells, distinct_texts
from tailflower_core.data.column_roles import NotANumberError
from tailflower_core.data.names import NO_VALUE, counted, key_of, listed, quoted
from tailflower_core.data.opened import Groups
from tailflower_core.data.scaling import fit_scaling, on_another_scale, scaled
from tailflower_core.data.schema import Column, MismatchError, Schema

MAX_CATEGORIES = 200
_MISSING, _UNSEEN = -1, -2


def fit_numbers(name: str, cells: Cells, rows: NDArray[np.int64], scale: bool) -> Column:
    values = cells.numbers[rows]
    centre, spread = fit_scaling(values) if scale else (0.0, 1.0)
    return Column(name=name, centre=centre, scale=spread, flag_missing=bool(np.isnan(values).any()))


def fit_categories(
    name: str, cells: Cells, rows: NDArray[np.int64], notes: list[str]
) -> Column | None:
    """None if the training rows have no value in the column."""
    found = Groups.merge(*distinct_texts(cells.text().take(rows)), notes)
    counts = found.of_row.bincount().tolist()
    present = [at for at, text in enumerate(found.names) if key_of(text) not in NO_VALUE]
    kept = sorted(sorted(present, key=lambda at: -counts[at])[:MAX_CATEGORIES])
    if len(kept) < len(present):
        notes.append(
            f"Column {quoted(name)} has {len(present):,} categories; "
            f"the commonest {MAX_CATEGORIES} are told apart."
        )
    categories = tuple(found.names[at] for at in kept)
    missing = len(present) < len(found.names)
    return Column(name=name, categories=categories, flag_missing=missing) if kept else None


class RowEncoder:
    """Encodes rows, all at once or block by block, and keeps count of what the user should know."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._slots = {c.name: _slots(c.categories) for c in schema.columns if c.categories}
        self._missing: Counter[str] = Counter()
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._sums: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(3))

    def encode(self, cells_of: Callable[[str], Cells], places: Sequence[str]) -> Tensor:
        inputs = np.zeros((len(places), *self.schema.input_shape), np.float32)
        start = 0
        for column in self.schema.columns:
            cells, out = cells_of(column.name), inputs[:, start : start + column.width]
            if column.categories:
                missing = self._put_categories(column, cells, out)
            else:
                missing = self._put_numbers(column, cells, out, places)
            if column.flag_missing:
                out[:, -1] = missing
            self._missing[column.name] += int(missing.sum())
            start += column.width
        return torch.from_numpy(inputs)

    def notes(self) -> list[str]:
        lines = [
            f"Column {quoted(name)} has categories that the schema lacks, such as "
            f"{listed(self._examples[name])}, in {counted(count, 'row')}; they count as none."
            for name, count in self._unseen.items()
        ]
        if missing := +self._missing:
            lines.append(
                f"{counted(missing.total(), 'value')} missing in {listed(missing)}: a number is "
                "filled with its column's centre, and a category counts as none."
            )
        odd = [name for name, sums in self._sums.items() if on_another_scale(*sums)]
        if odd and self.schema.clip:
            lines.append(
                f"The numbers in {listed(odd)} lie far from the schema's. Check the units."
            )
        return lines

    def _put_numbers(
        self, column: Column, cells: Cells, out: NDArray[np.float32], places: Sequence[str]
    ) -> NDArray[np.bool_]:
        if cells.strays().any():
            fault = NotANumberError(cells, column.name)
            raise MismatchError(
                f"{places[fault.row]}: {fault}.",
                f"column {quoted(column.name)} holds something other than numbers",
            )
        values = scaled(cells.numbers, column.centre, column.scale, self.schema.clip)
        missing: NDArray[np.bool_] = np.isnan(values)
        values[missing] = 0
        out[:, 0] = values
        self._sums[column.name] += (len(values) - missing.sum(), values.sum(), (values**2).sum())
        return missing

    def _put_categories(
        self, column: Column, cells: Cells, out: NDArray[np.float32]
    ) -> NDArray[np.bool_]:
        texts, codes = distinct_texts(cells.text())
        known = self._slots[column.name]
        slot_of_text = np.array([known.get(key_of(text), _UNSEEN) for text in texts])
        slots = slot_of_text[codes]
        rows = np.flatnonzero(slots >= 0)
        out[rows, slots[rows]] = 1
        if unseen := int((slots == _UNSEEN).sum()):
            self._unseen[column.name] += unseen
            examples = [texts[at] for at in np.flatnonzero(slot_of_text == _UNSEEN)[:3]]
            self._examples.setdefault(column.name, examples)
        return np.asarray(slots == _MISSING)


def _slots(categories: Sequence[str]) -> dict[str, int]:
    """By key. Categories are spelled as cells are, so that "01" in a schema meets 1 in a file."""
    spelled = Cells.parse(pa.array(categories, pa.string()), ".").text().fill_null("").to_pylist()
    return dict.fromkeys(NO_VALUE, _MISSING) | {key_of(text): at for at, text in enumerate(spelled)}
