"""Labelled tables: their labels and sites, and which of their columns become features."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.data import column_roles
from tailflower_core.data.cells import distinct_texts
from tailflower_core.data.column_roles import NotANumberError, Role, role_by_name
from tailflower_core.data.degrees import to_distributions
from tailflower_core.data.encoding import RowEncoder, fit_categories, fit_numbers
from tailflower_core.data.folders import check_site_files
from tailflower_core.data.names import key_of, listed, natural_order, quoted, tidy
from tailflower_core.data.opened import Groups, OwnData, check_size, mismatch, wrong_form
from tailflower_core.data.scaling import CLIP
from tailflower_core.data.schema import Column, Schema, Task
from tailflower_core.data.table_columns import (
    FIT_THE_SCHEMA,
    HeldColumns,
    require_columns,
)
from tailflower_core.data.table_files import open_table
from tailflower_core.errors import InputError

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "summe", "gesamt"}
_USUAL_LABELS = ("label", "class", "target")


class TableData(OwnData):
    def __init__(
        self,
        path: Path,
        files: Sequence[Path],
        task: Task,
        labels: Sequence[str],
        *,
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        site: str | None = None,
        schema: Schema | None = None,
    ) -> None:
        """With a `schema`, only its columns are read."""
        super().__init__(path, task)
        if path.is_dir():
            check_site_files(path, files, self._notes)
        features = [column.name for column in schema.columns] if schema else []
        wanted = {key_of(name) for name in (*(labels or _USUAL_LABELS), *features)}
        self._tables = [open_table(file, wanted, self._notes) for file in files]
        self._header: dict[str, str] = {}
        for table in self._tables:
            self._header |= {k: n for n in table.header if (k := key_of(n)) not in self._header}
        labels = self._check_labels(labels)
        for table in self._tables:
            require_columns(table, labels, "Rename the column, or correct data.label.")
            require_columns(table, [site] if site else [], "Correct partition.by.")
            require_columns(table, features, FIT_THE_SCHEMA)
        self._labels = [self._header[key_of(name)] for name in labels]
        self._drafted = False
        self._keep = set(map(key_of, keep))
        if unknown := [name for name in (*ignore, *keep) if key_of(name) not in self._header]:
            raise InputError(
                f"{path} has no column {listed(unknown)} to ignore or keep. Its columns are "
                f"{listed(self._header.values(), 20)}. Correct the name."
            )
        taken = {key_of(name) for name in (*labels, *ignore, *([site] if site else []))}
        self._candidates = [key for key in self._header if key not in taken]
        everywhere = set.intersection(*(set(table.positions()) for table in self._tables))
        as_cells = list(map(key_of, features)) or [k for k in self._candidates if k in everywhere]
        as_text = [key_of(site)] if site else []
        (as_text if task == "classification" else as_cells).extend(map(key_of, labels))
        self._held = HeldColumns(path, self._tables, as_text, as_cells, self._notes)
        self.names = self._held.places
        if task == "classification":
            self._set_classes(*self._filled_texts(self._labels[0], "label"))
        else:
            self._read_degrees()
        if site:
            self.sites = Groups.merge(*self._filled_texts(site, "site"), self._notes)
            self._notes.append(f"Column {quoted(site)} names the sites, and is not a feature.")
        elif path.is_dir():
            self.sites = Groups.merge([f.stem for f in files], self._held.file_of_row, self._notes)

    def _check_labels(self, labels: Sequence[str]) -> Sequence[str]:
        columns = f"Its columns are {listed(self._header.values(), 20)}."
        if self.task == "label-distribution":
            if len(set(map(key_of, labels))) < max(len(labels), 2):
                raise InputError(
                    f"{self.path}: a label distribution needs two or more different degree "
                    f"columns. List them under data.label. {columns}"
                )
            return labels
        chosen = labels or [self._header[key] for key in _USUAL_LABELS if key in self._header]
        if len(chosen) != 1:
            raise InputError(f"{self.path}: name the one label column as data.label. {columns}")
        if not labels:
            self._notes.append(f"Column {quoted(chosen[0])} was taken as the label.")
        return chosen

    def _filled_texts(self, name: str, what: str) -> tuple[list[str], NDArray[Any]]:
        texts, codes = distinct_texts(self._held.text[key_of(name)])
        empty = np.array([not tidy(text) for text in texts])[codes]
        if empty.any():
            others = f" (nor have {empty.sum() - 1:,} more)" if empty.sum() > 1 else ""
            raise InputError(
                f"{self.names[int(empty.argmax())]}: the row has no {what} in column "
                f"{quoted(name)}{others}. Fill it in, or remove the row if it is a total or a note."
            )
        return texts, codes

    def _read_degrees(self) -> None:
        columns = [self._held.cells[key_of(name)] for name in self._labels]
        for name, cells in zip(self._labels, columns, strict=True):
            if cells.strays().any():
                fault = NotANumberError(cells, name)
                raise InputError(f"{self.names[fault.row]}: {fault}.")
        degrees = np.column_stack([cells.numbers for cells in columns])
        self._set_distributions(self._labels, to_distributions(degrees, self.names, self._notes))

    def _degree_order(self, schema: Schema) -> list[int]:
        position = {key_of(name): at for at, name in enumerate(self._labels)}
        if position.keys() != set(map(key_of, schema.label_columns)):
            raise mismatch(self.path, f"its degree columns are not {listed(schema.label_columns)}")
        return [position[key_of(name)] for name in schema.label_columns]

    def _role(self, key: str) -> Role:
        name, starts = self._header[key], self._held.file_starts
        if key not in self._keep and (role := role_by_name(name)):
            return role
        if key not in self._held.cells:
            for table in self._tables:
                require_columns(table, [name], "Other sites have it. Add it, or see data.ignore.")
        cells = self._held.cells[key]
        try:
            role = column_roles.role_by_values(name, cells, starts)
        except NotANumberError as fault:
            if key not in self._keep:
                raise InputError(
                    f"{self.names[fault.row]}: {fault}. To leave the column out, list it under "
                    "data.ignore; to read it as categories, under data.keep."
                ) from None
            role = Role.CATEGORY
        if key in self._keep:
            return Role.CATEGORY if cells.strays().any() else Role.NUMBER
        if role is Role.NUMBER and column_roles.all_different_and_whole(cells.numbers):
            self._notes.append(
                f"Column {quoted(name)} is a feature, with another whole number in every row. "
                "If it is an identifier, list it under data.ignore."
            )
        return Role.SITE if column_roles.follows_the_file(cells, starts) else role

    def _check_classes(self) -> None:
        if len(self.classes) > max(len(self) / 2, 50):
            raise InputError(
                f"{self.path}: column {quoted(self._labels[0])} has {len(self.classes):,} values "
                f"in {len(self):,} rows, so they are not classes. Correct data.label."
            )
        last_rows = [start - 1 for start in (*self._held.file_starts[1:], len(self))]
        for at, name in enumerate(self.classes):
            if key_of(name) in _TOTALS:
                rows = (self.labels == at).nonzero().ravel().tolist()
                if set(rows) <= set(last_rows):
                    raise InputError(
                        f"{self.names[rows[0]]}: {quoted(name)} in the last row is a summary of "
                        "the table, not a class. Remove the row."
                    )

    def _fit(self, rows: NDArray[np.int64], classes: Sequence[str], scale: bool) -> dict[str, Any]:
        if self.task == "classification":
            self._check_classes()
        self._drafted = True
        columns: list[Column] = []
        named: defaultdict[Role, list[str]] = defaultdict(list)
        # In the order of their names, so that the order in the file does not change the model.
        for key in sorted(self._candidates, key=natural_order):
            name, role = self._header[key], self._role(key)
            if role is Role.NUMBER:
                columns.append(fit_numbers(name, self._held.cells[key], rows, scale))
            elif role is Role.CATEGORY:
                if column := fit_categories(name, self._held.cells[key], rows, self._notes):
                    columns.append(column)
                else:
                    role = Role.EMPTY
            named[role].append(name)
        named.pop(Role.NUMBER, None)
        for role, names in named.items():
            if role is Role.CATEGORY:
                self._notes.append(f"Read as categories: {listed(names, 20)}.")
            else:
                self._notes.append(
                    f"Not a feature, being {role.value}: {listed(names, 100)} (see data.keep)."
                )
        if not columns:
            raise InputError(f"{self.path} has no feature columns. {' '.join(self.notes)}".strip())
        label: str | list[str] = self._labels[0]
        if self.task == "label-distribution":
            # The classes either reorder the degree columns or rename them.
            same = set(map(key_of, classes)) == set(map(key_of, self._labels))
            label = list(classes) if same else self._labels
        return {
            "label": label,
            "columns": columns,
            "identifiers": named[Role.IDENTIFIER],
            "clip": CLIP if scale else None,
        }

    def _unused(self, schema: Schema) -> list[str]:
        used = {*map(key_of, schema.identifiers), *(key_of(c.name) for c in schema.columns)}
        return [self._header[key] for key in self._candidates if key not in used]

    def _inputs(self, schema: Schema) -> Tensor:
        if not schema.columns:
            raise wrong_form(self.path, "a table", schema)
        features = [column.name for column in schema.columns]
        for table in self._tables:
            require_columns(table, features, FIT_THE_SCHEMA)
        if aside := [name for name in features if key_of(name) not in self._held.cells]:
            raise mismatch(
                self.path,
                f"the schema's feature {listed(aside)} is ignored, or is the label or the site",
                "Remove it from the schema, or from that setting.",
            )
        check_size(self.path, len(self), schema.input_shape[0])
        encoder = RowEncoder(schema)
        inputs = encoder.encode(lambda name: self._held.cells[key_of(name)], self.names)
        self._notes += encoder.notes()
        if not self._drafted and (unused := self._unused(schema)):
            self._notes.append(f"Not in the schema, and so not used: {listed(unused, 20)}.")
        return inputs
