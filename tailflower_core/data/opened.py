"""What every reader of users' data gives: labels at once, and inputs once there is a schema."""

from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.data.names import (
    NO_VALUE,
    counted,
    key_of,
    listed,
    natural_order,
    quoted,
    tidy,
)
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import MismatchError, Schema, Task
from tailflower_core.errors import InputError

MAX_CLASSES = 10_000
MAX_VALUES = 2_000_000_000
"""Rows times inputs that may be held in memory: 8 GB as float32."""


class Groups(NamedTuple):
    """Names in their natural order, and each row's index into them."""

    names: tuple[str, ...]
    of_row: Tensor

    @classmethod
    def merge(cls, spellings: Sequence[str], codes: NDArray[Any], notes: list[str]) -> Self:
        """Join the spellings of one name under the commonest. `codes` index `spellings`."""
        counts = np.bincount(codes, minlength=len(spellings))
        keys = [key_of(spelling) for spelling in spellings]
        chosen: dict[str, str] = {}
        for at in sorted(
            np.flatnonzero(counts).tolist(), key=lambda at: (-counts[at], spellings[at])
        ):
            name = chosen.setdefault(keys[at], tidy(spellings[at]))
            if name != tidy(spellings[at]):
                notes.append(f"{quoted(spellings[at])} was read as {quoted(name)}.")
        position = {key: at for at, key in enumerate(sorted(chosen, key=natural_order))}
        renumbered = np.array([position.get(key, -1) for key in keys], np.int64)
        return cls(tuple(chosen[key] for key in position), torch.from_numpy(renumbered[codes]))


@dataclass(frozen=True)
class Chunk:
    """Consecutive unlabelled rows or images, encoded as in `Samples`."""

    inputs: Tensor
    identifiers: dict[str, list[str]]


@dataclass(frozen=True)
class Places(Sequence[str]):
    """The rows' names, made when asked for."""

    prefixes: Sequence[str]
    """For each file, what stands before a number, as in "leeds.csv, line"."""
    numbers: NDArray[np.int64] | range
    file_starts: Sequence[int] = (0,)

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> list[str]: ...
    def __getitem__(self, row: int | slice) -> str | list[str]:
        picked = range(len(self))[row]
        if isinstance(picked, range):
            return [self[each] for each in picked]
        return f"{self.prefixes[bisect(self.file_starts, picked) - 1]} {self.numbers[picked]}"


class OwnData(ABC):
    """Labelled data that has been read, but to which nothing has been fitted yet."""

    classes: tuple[str, ...]
    """Those found, in their natural order; a distribution's labels, in the order given."""
    labels: Tensor
    """Each row's index into `classes`; for a distribution, its dominant label."""
    names: Sequence[str]
    sites: Groups | None = None
    degrees: Tensor | None = None
    """Each row's label distribution, n x labels; None for classification."""

    def __init__(self, path: Path, task: Task) -> None:
        self.path, self.task = path, task
        self._notes: list[str] = []

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def notes(self) -> list[str]:
        """Lines for the user. `draft_schema` and `encode` add to them."""
        return list(dict.fromkeys(self._notes))

    def draft_schema(
        self,
        rows: Tensor | None = None,
        classes: Sequence[str] | None = None,
        *,
        scale: bool = True,
    ) -> Schema:
        """Fit an encoding to these training rows. `scale=False` leaves numbers as they are."""
        if classes is None:
            classes = self.classes
            if self.degrees is None:
                classes = [name for name in classes if key_of(name) not in NO_VALUE]
        if not classes:
            raise InputError(f"{self.path}: every label is missing. Check data.label.")
        training = np.arange(len(self)) if rows is None else np.sort(rows.numpy())
        if not len(training):
            raise InputError(f"{self.path}: no rows are left to train on. Hold out fewer.")
        fitted = self._fit(training, classes, scale)
        return Schema.parse(
            {"task": self.task, "classes": classes, **fitted}, source=f"The schema of {self.path}"
        )

    def encode(self, schema: Schema) -> Samples:
        if schema.task != self.task:
            raise mismatch(self.path, f"it was read for {self.task}, not for {schema.task}")
        if self.degrees is None:
            targets = self._class_indices(schema)
        else:
            targets = self.degrees[:, self._degree_order(schema)].float()
        return Samples.whole(self._inputs(schema), targets, self.names)

    @abstractmethod
    def _fit(self, rows: NDArray[np.int64], classes: Sequence[str], scale: bool) -> dict[str, Any]:
        """The schema's fields, other than its task and classes."""

    @abstractmethod
    def _inputs(self, schema: Schema) -> Tensor: ...

    def _set_classes(self, spellings: Sequence[str], codes: NDArray[Any]) -> None:
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"{self.path}: there are {len(spellings):,} different labels, and the limit is "
                f"{MAX_CLASSES:,} classes. Check that the label is a class, not a measurement."
            )
        self.classes, self.labels = Groups.merge(spellings, codes, self._notes)

    def _set_distributions(self, names: Sequence[str], distributions: NDArray[np.float64]) -> None:
        self.classes, self.degrees = tuple(names), torch.from_numpy(distributions)
        self.labels = self.degrees.argmax(1)

    def _degree_order(self, schema: Schema) -> list[int]:
        if len(schema.classes) != len(self.classes):
            raise mismatch(
                self.path,
                f"it has {len(self.classes)} labels, and the schema {len(schema.classes)}",
            )
        return list(range(len(self.classes)))

    def _class_indices(self, schema: Schema) -> Tensor:
        position = {key_of(name): at for at, name in enumerate(schema.classes)}
        targets = torch.tensor([position.get(key_of(n), -1) for n in self.classes])[self.labels]
        if (targets >= 0).all():
            return targets
        row = int(targets.argmin())
        label = self.classes[int(self.labels[row])]
        unknown = [name for name in self.classes if key_of(name) not in position]
        if key_of(label) in NO_VALUE:
            fault = f"label {quoted(label)} stands for a missing value. Label or remove the row"
        else:
            fault = (
                f"label {quoted(label)} is not one of this federation's classes "
                f"({listed(schema.classes, 20)}). Correct it"
            )
        others = f" Unknown labels: {listed(unknown)}." if len(unknown) > 1 else ""
        raise MismatchError(
            f"{self.names[row]}: {fault}, or start a run with the class in data.classes.{others}",
            f"the data has {counted(len(unknown), 'class', 'classes')} that the schema lacks",
        )


def mismatch(
    path: Path, summary: str, remedy: str = "Use data of the schema's form."
) -> MismatchError:
    return MismatchError(f"{path} does not fit the schema: {summary}. {remedy}", summary)


def wrong_form(path: Path, found: str, schema: Schema) -> MismatchError:
    if schema.holds_images:
        wanted = "images of {} x {} x {}".format(*schema.input_shape)
    else:
        wanted = "a table" if schema.columns else f"arrays of {schema.input_shape[0]:,} features"
    return mismatch(path, f"it holds {found}, and the schema is for {wanted}")


def check_size(path: Path, rows: int, width: int) -> None:
    if rows * width > MAX_VALUES:
        raise InputError(
            f"{path}: {rows:,} rows of {width:,} inputs are over the limit of {MAX_VALUES:,} "
            "values. Use fewer rows or columns."
        )
