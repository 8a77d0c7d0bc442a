"""Label-distribution data as the arrays that estimators take."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from tailflower_core.array_types import Floats, Indices
from tailflower_core.config.section import Section
from tailflower_core.data.own_data import OwnData, open_data
from tailflower_core.data.schema import Schema
from tailflower_core.data.sources import read_test_set, training_and_test
from tailflower_core.errors import InputError


class Columns(Section):
    """Which of a table's columns are degrees, and which are or are not features."""

    label: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    features: Floats
    degrees: Floats

    def __len__(self) -> int:
        return len(self.degrees)

    def take(self, index: Indices) -> Self:
        return type(self)(self.features[index], self.degrees[index])


class Source:
    """A file of labelled rows, and the test rows that it holds or that were named beside it."""

    def __init__(self, path: Path, columns: Columns, test: Path | None = None) -> None:
        with _in_terms_of_options():
            self.path, own_test = training_and_test(path)
            self._data: OwnData = open_data(
                self.path, task="label-distribution", **columns.model_dump()
            )
        self.test_path = test or own_test
        self._test_notes: Sequence[str] = ()
        if len(self._data) < 2:
            raise InputError(f"{path} has one row, and learning takes two or more. Add rows.")

    def __len__(self) -> int:
        return len(self._data)

    @property
    def notes(self) -> list[str]:
        return [_as_options(note) for note in dict.fromkeys([*self._data.notes, *self._test_notes])]

    def schema(self, rows: Indices | None = None) -> Schema:
        """The encoding that these rows give, or all of them."""
        with _in_terms_of_options():
            schema = self._data.draft_schema(None if rows is None else torch.from_numpy(rows))
        if schema.holds_images:
            raise InputError(
                f"{self.path} holds images, and these methods take rows of features. Save features "
                "as floats, or use `tailflower simulate` with task: label-distribution."
            )
        return schema

    def rows(self, schema: Schema) -> Rows:
        with _in_terms_of_options():
            features = self._data.encode(schema).inputs
        # Not the rounded targets: a sampling rule's threshold may turn on the last digit.
        assert self._data.degrees is not None
        return Rows(features.numpy(), self._data.degrees.numpy())

    def test_rows(self, schema: Schema) -> Rows:
        assert self.test_path is not None
        with _in_terms_of_options():
            samples, self._test_notes = read_test_set(self.test_path, schema)
        return Rows(samples.fetch().numpy(), samples.targets.numpy())


def _as_options(message: str) -> str:
    """The readers name a config's keys, which are options here."""
    return re.sub(r"(?<=\s)data\.(label|ignore|keep)\b", r"--\1", message)


@contextmanager
def _in_terms_of_options() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_as_options(str(error))) from None
